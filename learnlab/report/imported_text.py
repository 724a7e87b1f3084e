"""What the terminal and the page say of runs that were made elsewhere."""

from collections.abc import Iterator

import pandas as pd

from learnlab.report import scaling_text
from learnlab.report.labels import is_share
from learnlab.report.precision import Precision
from learnlab.report.tables import Cell
from learnlab.report.verdicts import difference_cell, verdict_text
from learnlab.studies.imported.folder import Record
from learnlab.studies.scaling.estimates import UNTOLD
from learnlab.studies.scaling.folder import Speedups

_SPREADS = {
    "paired": "are over the file's seeds, and runs of one seed are paired",
    "unpaired": "are over the file's seeds. Runs that do not share their seeds are taken as independent",
    "pooled": "take every run to vary as those with several seeds do",
    "scatter": "cover only the scatter of the losses about smooth curves, and may be too narrow",
}


def on_unknowns(record: Record, tables: dict[str, pd.DataFrame]) -> Iterator[str]:
    """What a table of results cannot show."""
    yield (
        "These runs were made elsewhere. The file cannot show whether the methods were tuned equally, or on "
        "test data, and no interval covers the luck of a tuning that all seeds share."
    )
    rows = tables.get("lengths", tables.get("comparison"))
    assert rows is not None
    if single := int((rows["seeds"] == 1).sum()):
        what = "Every result is" if single == len(rows) else f"{single} of {len(rows)} results are"
        yield f"{what} from a single seed, whose spread cannot be known."
    failed = tables["runs"][tables["runs"]["score"].isna()]
    if len(failed):
        yield (
            f"{len(failed)} run(s) of {', '.join(failed['method'].unique())} have no finite result, and "
            "count as diverged. If they are only unfinished, leave their rows out."
        )


def on_intervals(record: Record) -> str:
    if record.spread == "unknown":
        return "There are no confidence intervals. Add runs on other seeds."
    text = f"The {100 * record.level:g}% confidence intervals {_SPREADS[record.spread]}."
    if record.command == "scale":
        return f"{scaling_text.on_speedup(record.reference)} {text} FLOPs are 6 x parameters x tokens."
    pairs = f"the number of methods compared with {record.reference}" if record.reference else "all pairs"
    return f"{text} Those of differences and ratios are corrected for {pairs}."


def precision_of(rows: pd.DataFrame) -> Precision:
    """Of one workload's rows. An accuracy may already be a percentage."""
    metric = rows["metric"].iloc[0] if rows["mean"].max() <= 1 else ""
    return Precision.of(metric, rows["mean"], rows["ci_high"] - rows["mean"])


def verdict_cells(rows: pd.DataFrame) -> pd.DataFrame:
    """One workload's rows of comparison.csv, as they are shown."""
    precision, metric = precision_of(rows), rows["metric"].iloc[0]
    heading = f"mean {metric}{' (%)' * (is_share(metric) and precision.scale == 100)}"
    return pd.DataFrame(
        {
            "method": Cell(row["method"]),
            "seeds": Cell(str(row["seeds"]), row["seeds"]),
            heading: precision.cell(row["mean"], row["ci_low"], row["ci_high"]),
            "ratio" if rows["ratio"].notna().any() else "difference": difference_cell(row, precision),
            "verdict": Cell(verdict_text(row)),
        }
        for row in rows.to_dict("records")
    )


def speedups_of(tables: dict[str, pd.DataFrame]) -> Speedups:
    return Speedups(tables["scaling"], tables["trends"])


def on_lengths(trends: pd.DataFrame) -> Iterator[str]:
    """A sentence for each method that has several lengths on a rung. `trends` is length_trends.csv."""
    for method, rows in trends.groupby("method", sort=False):
        clauses = []
        for word, own in rows.groupby("trend", sort=False):
            factors = (
                (row["rung"], scaling_text.estimate_text(row, "change", "x"))
                for row in own.to_dict("records")
            )
            places = ", ".join(f"{rung} [{text}]" if text else rung for rung, text in factors)
            clauses.append(f"{'its trend' if word == UNTOLD else 'its speed-up'} {word} on {places}")
        yield f"{method}, from its shortest run to its longest: {'; '.join(clauses)}."
