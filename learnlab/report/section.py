"""A part of a report, described as data, and the pieces that several kinds of result share."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from learnlab._system.files import is_file_target
from learnlab.config.plain import foreign_targets
from learnlab.report.analyses import Analysed, analysis_folders, read_analysis
from learnlab.report.axes import AXES
from learnlab.report.bands import Band
from learnlab.report.curves import band_columns, draw_bands
from learnlab.report.records import DAMAGE, StoredTrial, explain
from learnlab.report.style import Canvas, Palette
from learnlab.report.tables import Table

MAX_ANALYSES = 12
MAX_FAULTS = 5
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

    def add_bands(
        self, bands: Sequence[Band | None], caption: str, x: str = "step", why_untimed: str = UNTIMED
    ) -> None:
        """The main columns against each axis, and the remaining ones against `x`."""
        if not (drawn := [band for band in bands if band]):
            return
        untimed = [band.label for band in drawn if not band.timed]
        for axis in (axis for axis in AXES if axis != "tokens" or all(axis in band.mean for band in drawn)):
            draw = functools.partial(draw_bands, bands=drawn, x=axis)
            chart = Chart(f"curves-{axis}", caption, draw, axis, drawn)
            if axis == "seconds" and len(untimed) == len(drawn):
                chart = chart._replace(caption=why_untimed, draw=None)
            elif axis == "seconds" and untimed:
                chart = chart._replace(caption=f"{caption} Left out: {'; '.join(untimed)}. {why_untimed}")
            self.charts.append(chart)
        if others := band_columns(drawn)[1]:
            draw = functools.partial(draw_bands, bands=drawn, x=x, names=others)
            self.charts.append(
                Chart("more-curves", "The other columns of metrics.csv, drawn likewise.", draw)
            )

    def add_damage(self, text: str) -> None:
        self.notes.append(text)
        self.damage.append(text)

    def describe(self, trials: Sequence[StoredTrial]) -> None:
        """Add the trials' faults, environment and analyses. Call it after reading their histories."""
        faults = [f"{trial.name}: {trial.fault}" for trial in trials if trial.fault]
        self.notes += faults[:MAX_FAULTS]
        self.damage += [trial.damage for trial in trials if trial.damage]
        if len(faults) > MAX_FAULTS:
            self.notes.append(f"{len(faults) - MAX_FAULTS:,} more trials failed or are damaged.")
        if targets := sorted({name for trial in trials for name in foreign_targets(trial.spec.config)}):
            remedy = " To reproduce it, add --config-dir with the folder of its YAML files."
            is_remembered = all(map(is_file_target, targets)) or any(
                trial.spec.config_dir for trial in trials
            )
            self.notes.append(
                f"This uses code outside learnlab: {', '.join(targets)}.{'' if is_remembered else remedy}"
            )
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
