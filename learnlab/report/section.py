"""A part of a report, described as data."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from learnlab._system.files import is_file_target
from learnlab.config.plain import foreign_targets
from learnlab.report.analyses import Analysed, analysis_folders, analysis_tables, read_analysis
from learnlab.report.axes import AXES
from learnlab.report.bands import Band
from learnlab.report.curves import band_columns, draw_bands
from learnlab.report.records import DAMAGE, Found, StoredTrial, explain, tally
from learnlab.report.style import Canvas, Palette
from learnlab.report.tables import Table

MAX_ANALYSES = 12
MAX_FAULTS = 5
# A folder's overview lists these, and no test metric, so that sorting it cannot select on test data.
LISTED = ("val_accuracy", "val_loss", "val_bits_per_byte", "gap", "objective")
UNTIMED = (
    "These trials ran together, so their seconds are the group's and say nothing of one method's speed. "
    "To time them, train with train.width=1. A PyTorch optimizer is never timed against compiled ones."
)


class Chart(NamedTuple):
    name: str  # of its files
    caption: str
    draw: Callable[[Canvas], None] | None  # None leaves the caption, which says why
    axis: str | None = None  # the page shows it only while this axis is chosen
    bands: Sequence[Band] = ()  # from which any one column can be drawn against `axis`, as a single panel


@dataclasses.dataclass
class Section:
    title: str
    kind: str
    status: str
    command: str = ""
    facts: dict[str, str] = dataclasses.field(default_factory=dict)
    answers: list[str] = dataclasses.field(default_factory=list)  # the findings, which come first
    notes: list[str] = dataclasses.field(default_factory=list)  # warnings, above the tables
    damage: list[str] = dataclasses.field(default_factory=list)  # those of the notes that name a damaged file
    remarks: list[str] = dataclasses.field(default_factory=list)  # explanations, below them
    tables: list[Table] = dataclasses.field(default_factory=list)
    charts: list[Chart] = dataclasses.field(default_factory=list)
    analyses: list[Analysed] = dataclasses.field(default_factory=list)
    palette: Palette = dataclasses.field(default_factory=Palette)  # one for a whole report
    folder: str = ""  # of its files, inside that of the section which it is a part of

    def add_chart(self, name: str, caption: str, draw: Callable[..., None], /, **arguments: Any) -> None:
        """`draw` takes a canvas and these arguments."""
        self.charts.append(Chart(name, caption, functools.partial(draw, **arguments)))

    def add_curves(
        self, bands: Sequence[Band], caption: str, draw: Callable[..., None], why_untimed: str = UNTIMED
    ) -> None:
        """A chart against each axis that the bands have. `draw` takes a canvas, and the axis as `x`."""
        untimed = [band.label for band in bands if not band.timed]
        for axis in (axis for axis in AXES if axis != "tokens" or all(axis in band.mean for band in bands)):
            chart = Chart(f"curves-{axis}", caption, functools.partial(draw, x=axis), axis, bands)
            if axis == "seconds" and len(untimed) == len(bands):
                chart = chart._replace(caption=why_untimed, draw=None)
            elif axis == "seconds" and untimed:
                chart = chart._replace(caption=f"{caption} Left out: {'; '.join(untimed)}. {why_untimed}")
            self.charts.append(chart)

    def add_bands(
        self, bands: Sequence[Band | None], caption: str, x: str = "step", why_untimed: str = UNTIMED
    ) -> None:
        """The main columns against each axis, and the remaining ones against `x`."""
        if not (drawn := [band for band in bands if band]):
            return
        self.add_curves(drawn, caption, functools.partial(draw_bands, bands=drawn), why_untimed)
        if others := band_columns(drawn)[1]:
            caption = "The other columns of metrics.csv, drawn likewise."
            self.add_chart("more-curves", caption, draw_bands, bands=drawn, x=x, names=others)

    def add_damage(self, text: str) -> None:
        self.notes.append(text)
        self.damage.append(text)


class Result(Section):
    """A run, a sweep or a study. Making one reads its records, and raises if it is damaged as a whole."""

    ranked_by: str | None = None

    def __init__(self, found: Found, trials: Sequence[StoredTrial] = (), command: str = "") -> None:
        super().__init__(found.name, found.kind, tally(trials), command)
        self.path, self.trials = found.path, trials
        self.scores: dict[str, Any] = {}  # the final metrics of a run, or of a sweep's best setting
        self.parts: list[Section] = []

    def fill(self) -> None:
        """Add its tables, charts and parts. Only this reads curves."""

    def in_full(self, palette: Palette) -> list[Section]:
        """Complete it, once, for a page that shows more than its status. Return it and its parts."""
        self.palette = palette
        self.fill()
        try:
            self.tables += analysis_tables(self.path)
        except DAMAGE as error:
            self.add_damage(explain(error, self.path / "eval"))
        self._describe(self.trials)
        return [self, *self.parts]

    def _describe(self, trials: Sequence[StoredTrial]) -> None:
        """Add the trials' faults, environment and analyses. Call it after reading their histories."""
        faults = [f"{trial.name}: {trial.fault}" for trial in trials if trial.fault]
        self.notes += faults[:MAX_FAULTS]
        self.damage += [trial.damage for trial in trials if trial.damage]
        if len(faults) > MAX_FAULTS:
            self.notes.append(f"{len(faults) - MAX_FAULTS:,} more trials failed or are damaged.")
        if targets := sorted({name for trial in trials for name in foreign_targets(trial.spec.config)}):
            remedy = " To reproduce it, add --config-dir with the folder of its YAML files."
            if all(map(is_file_target, targets)) or any(trial.spec.config_dir for trial in trials):
                remedy = ""
            self.notes.append(f"This uses code outside learnlab: {', '.join(targets)}.{remedy}")
        for name in ("device", "git_commit"):
            if found := {str(value) for trial in trials if (value := trial.outcome.environment.get(name))}:
                self.facts[name.replace("_", " ")] = ", ".join(sorted(found))
        folders = [(trial, path) for trial in trials for path in analysis_folders(trial.spec.path)]
        for trial, path in folders[:MAX_ANALYSES]:
            title = path.name if len(trials) == 1 else f"{path.name}, trial {trial.name}"
            try:
                self.analyses.append(read_analysis(path, title))
            except DAMAGE as error:
                self.add_damage(explain(error, path / "summary.json"))
        if len(folders) > MAX_ANALYSES:
            self.notes.append(f"Only the first {MAX_ANALYSES} of {len(folders):,} analyses are shown.")
