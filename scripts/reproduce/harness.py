"""What the figures' scripts share: the command line, the stored tables, the picture and the verdict.

A figure has three steps. `measure` trains and returns tables. `draw` and `judge` see only those tables, as
they are read back from CSV, so the picture and the verdict follow from the stored data.
"""

import argparse
import enum
import shutil
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from matplotlib import rc_context
from matplotlib.axes import Axes
from PIL import Image

import learnlab
from learnlab._system.files import read_json, write_json, write_table
from learnlab.cli.process import fuse_small_loops
from learnlab.report.style import paper_panels

Tables = dict[str, pd.DataFrame]

PNG_WIDTH = 1400
GAIN = 1.25  # the least ratio at which one error or cost counts as lower than another
SLACK = 2  # the factor by which a measurement may miss a number that the lectures quote
TITLES: Any = {"axes.titlelocation": "left", "axes.titlesize": 8}


class Verdict(enum.StrEnum):
    HOLDS = "holds"
    CONDITIONS = "holds with conditions"
    FAILS = "does not hold"
    UNTESTED = "not tested by this"

    @staticmethod
    def of(plainly: Any, with_conditions: Any = False) -> "Verdict":
        return Verdict.HOLDS if plainly else Verdict.CONDITIONS if with_conditions else Verdict.FAILS


class Finding(NamedTuple):
    claim: str
    measured: str
    verdict: Verdict
    conditions: str = ""  # under which the claim is met, for the verdict that needs them
    ours: bool = False  # about a variant of ours, and not the lectures' method and claim as stated

    def ruling(self, emphasis: str = "") -> str:
        """The verdict, with its conditions."""
        conditions = f": {self.conditions}" if self.verdict is Verdict.CONDITIONS else ""
        return f"{emphasis}{self.verdict}{emphasis}{conditions}"


class Lab(NamedTuple):
    """Where a figure's runs go, and whether to make them small."""

    folder: Path
    quick: bool

    def sized(self, full: Any, quick: Any) -> Any:
        return quick if self.quick else full

    @property
    def mnist(self) -> str:
        """The quick mode needs no download."""
        return self.sized("dataset=mnist", "dataset=digits")

    def train(self, name: str, overrides: str) -> Any:
        """One run."""
        return learnlab.train([*overrides.split(), f"hydra.run.dir={self.folder / name}"], quiet=True)

    def sweep(self, name: str, overrides: str) -> pd.DataFrame:
        """A sweep's metrics, a row an evaluation, beside `trial`, `status` and the swept keys."""
        return learnlab.train(["-m", *overrides.split(), f"hydra.sweep.dir={self.folder / name}"], quiet=True)

    def summary(self, name: str) -> pd.DataFrame:
        """The final metrics of an earlier sweep, a row a trial."""
        return pd.read_csv(self.folder / name / "summary.csv")


class Figure(NamedTuple):
    title: str
    setup: str  # the caption: what was run, and what the bands show
    panels: int
    measure: Callable[[Lab], Tables]
    draw: Callable[[Tables, list[Axes]], None]
    judge: Callable[[Tables], list[Finding]]


def listed(values: Any) -> str:
    """Values as a sweep spells them."""
    return ",".join(f"{value:.4g}" if isinstance(value, float) else str(value) for value in values)


def spread(table: pd.DataFrame, by: Sequence[str], column: str) -> pd.DataFrame:
    """A column's `mean` over seeds, with `low` and `high` at the 10th and 90th percentiles."""
    groups = table.groupby(list(by), sort=False)[column]
    parts = {"mean": groups.mean(), "low": groups.quantile(0.1), "high": groups.quantile(0.9)}
    return pd.DataFrame(parts | {"seeds": groups.count()}).reset_index()


def band(axes: Axes, table: pd.DataFrame, x: str, **style: Any) -> None:
    """Draw one curve of what `spread` returned."""
    (line,) = axes.plot(table[x], table["mean"], **style)
    axes.fill_between(table[x], table["low"], table["high"], color=line.get_color(), alpha=0.2, linewidth=0)


def extremes(table: pd.DataFrame, by: Sequence[str], column: str) -> pd.DataFrame:
    """A column's `mean` over a few seeds, with `low` and `high` at the least and the greatest."""
    return table.groupby(list(by))[column].agg(mean="mean", low="min", high="max")


def beats(one: Any, other: Any, gain: float = GAIN) -> Any:
    """Whether `one` is `gain` times lower than `other` in the mean, and its band lies wholly below."""
    return (gain * one["mean"] <= other["mean"]) & (one["high"] < other["low"])


def reaches(measured: Any, quoted: float) -> Any:
    """Whether a whole band comes down to a quoted number."""
    return measured["high"] <= SLACK * quoted


def matches(measured: Any, quoted: float) -> Any:
    """Whether a whole band is near a quoted number, neither well above nor well below."""
    return reaches(measured, quoted) & (measured["low"] >= quoted / SLACK)


def stored_tables(folder: Path) -> Tables:
    return {name: pd.read_csv(folder / f"{name}.csv") for name in read_json(folder / "figure.json")["tables"]}


def main(figure: Figure, script: str) -> None:
    parser = argparse.ArgumentParser(description=f"{figure.title}. {figure.setup}".replace("%", "%%"))
    add_options(parser)
    options, name = parser.parse_args(), Path(script).stem
    fuse_small_loops()  # as the command does
    folder = output_root(options) / name
    source = Path(options.redraw or output_root(options)) / name
    if options.redraw is None:
        _measure(figure, folder, options)
    elif not (source / "figure.json").is_file():
        parser.error(
            f"{source} holds no results. Run the script first, or give --redraw docs/reference/gallery."
        )
    tables = stored_tables(source)
    folder.mkdir(parents=True, exist_ok=True)
    with (
        paper_panels(folder / "figure.pdf", folder / "figure.png", figure.panels) as axes,
        rc_context(TITLES),
    ):
        figure.draw(tables, axes)
    _compress(folder / "figure.png")
    print(f"{figure.title}: {folder / 'figure.png'}")
    if read_json(source / "figure.json")["quick"]:
        print("  These runs are too small to decide anything.")
    for finding in figure.judge(tables):
        whose = "Ours: " if finding.ours else ""
        print(f"  {whose}{finding.claim} [{finding.ruling()}]\n    {finding.measured}")


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--quick", action="store_true", help="tiny runs, with no download")
    parser.add_argument("--folder", type=Path, help="by default outputs/figures, or outputs/figures-quick")
    parser.add_argument(
        "--fresh", action="store_true", help="discard earlier runs, which are otherwise reused"
    )
    parser.add_argument(
        "--redraw", nargs="?", const="", metavar="DIR", help="only draw, from the results in DIR or --folder"
    )


def output_root(options: argparse.Namespace) -> Path:
    return options.folder or Path("outputs/figures-quick" if options.quick else "outputs/figures")


def _measure(figure: Figure, folder: Path, options: argparse.Namespace) -> None:
    runs, began = folder / "runs", time.monotonic()
    if options.fresh and runs.exists():
        shutil.rmtree(runs)
    reused = runs.exists()
    runs.mkdir(parents=True, exist_ok=True)
    tables = figure.measure(Lab(runs.absolute(), options.quick))
    for name, table in tables.items():
        # Six digits keep the committed tables small.
        write_table(
            folder / f"{name}.csv", table.map(lambda v: float(f"{v:.6g}") if isinstance(v, float) else v)
        )
    seconds = None if reused else round(time.monotonic() - began, 1)
    write_json(folder / "figure.json", {"tables": list(tables), "quick": options.quick, "seconds": seconds})


def _compress(path: Path) -> None:
    """A palette at a screen's resolution takes a fifth of the bytes. The PDF is the one to print."""
    with Image.open(path) as image:
        small = image.convert("RGB")
    small.thumbnail((PNG_WIDTH, 2 * PNG_WIDTH), Image.Resampling.LANCZOS)
    small.quantize(256, Image.Quantize.FASTOCTREE, dither=Image.Dither.NONE).save(path, optimize=True)
