"""A comparison's verdicts as tables, for the page, LaTeX and the terminal alike. CSV has all the columns."""

import re
from collections.abc import Sequence

import pandas as pd

from learnlab.config.plain import spelled
from learnlab.report.labels import is_share, key_label, metric_label, sentence_case, split_of
from learnlab.report.precision import SCORE_PRECISION, Precision
from learnlab.report.tables import Cell, Row, Table, cell, escape
from learnlab.studies.folder import Tables
from learnlab.studies.measure import Measure
from learnlab.studies.plan import WorkloadPlan
from learnlab.studies.profiles import step_costs
from learnlab.studies.search import Choices, Range
from learnlab.studies.statistics import ALONE

FAILURES = ("diverged", "collapsed")
BASES = ("best", "reference", ALONE)  # the verdicts of the method from which the differences are

RESOURCES = {"step_seconds": "Step", "peak_bytes": "Peak memory", "state_bytes": "Optimizer state"}


class Verdicts:
    """One workload's part of a comparison's tables, best method first."""

    def __init__(self, tables: Tables, workload: WorkloadPlan) -> None:
        rows, self.budgets, timings = (
            table[table["workload"] == workload.name]
            for table in (tables.comparison, tables.budgets, tables.timings)
        )
        if sorted(rows["method"]) != sorted(method.name for method in workload.methods):
            raise ValueError("its methods are not those of comparison.json")
        rows = rows.assign(step_seconds=rows["method"].map(timings.set_index("method")["step_seconds"]))
        self.workload, self.rows, self.records = workload, rows, rows.to_dict("records")
        metric = rows["metric"].iloc[0]
        self.measure = Measure.of_verdicts(rows)._replace(is_share=is_share(metric))
        self.precision = Precision.of(metric, rows["mean"], rows["ci_high"] - rows["mean"])
        self.heading = metric_label(metric) + (" (%)" if is_share(metric) else "")
        self.by_ratio = bool(rows["ratio"].notna().any())  # ratios are then shown in place of differences
        self.leader = None if self.records[0]["failed"] else self.records[0]["method"]
        # The other metrics that its runs log, of which the table has the means.
        self.others = [name for name in rows if split_of(name)[0] and rows[name].notna().any()]
        self.table = self._table(step_costs(timings))

    def _table(self, costs: dict[str, float]) -> Table:
        """LaTeX has each method's hyperparameters and resources too."""
        paper = pd.DataFrame(
            {
                "Method": _name(row, self.leader),
                sentence_case(self.heading): self.mean(row),
                "Ratio" if self.by_ratio else "Difference": difference_cell(row, self.precision),
                **{_heading(name): _other(name, row[name]) for name in self.others},
                "Tuning\ngain": self._gain(row["tuning_gain"]),
                "Verdict": verdict_text(row),
                "Gradients\nto target": _cost(row["grad_evals_to_target"]),
            }
            for row in self.records
        )
        if self.rows["tuning_gain"].isna().all():
            paper = paper.drop(columns="Tuning\ngain")
        page = paper.assign(**_step_times(self.records, costs))
        paper = pd.concat([paper, _resources(self.rows)], axis="columns")
        details = [_settings(row["settings"]) for row in self.records]
        title = f"Verdicts on {metric_label(self.measure.reporting)}, with confidence intervals"
        return Table("comparison", title, self.rows, paper=paper, details=details, page=page)

    def mean(self, row: Row) -> Cell:
        return self.precision.cell(row["mean"], row["ci_low"], row["ci_high"], row["method"] == self.leader)

    def _gain(self, gain: float) -> Cell:
        """What more tuning is expected to gain, in the units of the scores beside it."""
        return Cell("") if pd.isna(gain) else Cell(f"{self.precision.scale * gain:.2g}", gain)


def hyperparameters_table(rows: pd.DataFrame) -> Table:
    """Tabulate each method's tuned hyperparameters, and the command that trains with them."""
    frame = rows[["method"]].assign(hyperparameters=rows["settings"].map(_settings), command=rows["command"])
    return Table("hyperparameters", "Hyperparameters of each median repeat", frame, folded=True)


def resources_table(rows: pd.DataFrame) -> Table:
    """Tabulate each method's step time and memory."""
    frame, shown = rows[["method", *RESOURCES]], _resources(rows)
    shown.insert(0, "Method", list(rows["method"]))
    return Table("resources", "Step time and memory", frame, paper=shown, folded=True, page=shown)


def ranges_table(workload: WorkloadPlan) -> Table:
    """Tabulate each method's search space, as a paper's appendix has it."""
    rows = [
        (method.name, key_label(key), *_range(span))
        for method in workload.methods
        for key, span in method.dimensions.items()
    ]
    frame = pd.DataFrame(rows, columns=["Method", "Hyperparameter", "Range", "Scale", "May expand"])
    # LaTeX has a row for each method, so that a suite's fit on one page.
    scales = frame["Scale"].map(lambda scale: "" if scale == "log" else f" ({scale})")
    stars = frame["May expand"].map(lambda ends: "*" if ends else "")
    texts = frame["Hyperparameter"] + " " + frame["Range"] + stars + scales
    heading = "Search ranges, on a log scale unless marked (* may expand)"
    paper = texts.groupby(frame["Method"], sort=False).agg(", ".join).rename(heading).reset_index()
    return Table("ranges", "Search ranges", frame, paper=paper, folded=True)


def workloads_table(workloads: Sequence[Verdicts], overall: pd.DataFrame, timings: pd.DataFrame) -> Table:
    """A row per method and a column per workload, with each leader in bold, and the overall score."""
    records, columns, failed = overall.to_dict("records"), {}, set[str]()
    for own in workloads:
        failures = {row["method"]: Cell(failure_word(row)) for row in own.records if row["failed"]}
        cells = {row["method"]: own.mean(row) for row in own.records} | failures
        columns[f"{own.workload.name}\n{own.heading}"] = [cells[row["method"]] for row in records]
        failed |= failures.keys()
    leader = records[0]["method"] if records[0]["score"] > 0 and records[0]["method"] not in failed else None
    paper = pd.DataFrame(
        {
            "Method": [_name(row, leader) for row in records],
            **columns,
            "Overall\nscore": [_score(row, leader) for row in records],
            **_step_times(records, step_costs(timings)),
        }
    )
    plain = {"Method": "method", "Overall\nscore": "overall score", "Step time": "step time"}
    frame = paper.map(lambda cell: cell.text).assign(verdict=overall["verdict"])
    frame = frame.rename(columns=lambda name: plain.get(name, name.replace("\n", ": ", 1)))
    # With confidence intervals in every cell, a few workloads would overflow the page.
    means = {name: [_mean_alone(cell) for cell in cells] for name, cells in columns.items()}
    page = paper.assign(**means, Verdict=overall["verdict"])
    page = page[list(dict.fromkeys(["Method", "Overall\nscore", "Verdict", *page]))]
    return Table("comparison", "Each method on each workload", frame, paper=paper, page=page)


def overall_table(overall: pd.DataFrame) -> Table:
    leader = next(iter(overall["method"][overall["verdict"] == "best"]), None)
    paper = pd.DataFrame(
        {
            "Method": _name(row, leader),
            "Overall score": _score(row, leader),
            "Difference": difference_cell(row, SCORE_PRECISION),
            "Verdict": row["verdict"],
        }
        for row in overall.to_dict("records")
    )
    return Table("overall", "Differences in overall score", overall, paper=paper, folded=True, page=paper)


def failure_word(row: Row) -> str:
    """How a row's runs failed. Empty if none did."""
    return next((kind for kind in FAILURES if row[kind]), "")


def _heading(column: str) -> str:
    split, name = split_of(column)
    return f"{sentence_case(metric_label(split))}\n{metric_label(name)}{' (%)' * is_share(column)}"


def _other(column: str, mean: float) -> Cell:
    if pd.isna(mean):
        return Cell("")
    text = f"{100 * mean:.1f}" if is_share(column) else f"{mean:#.3g}"
    return Cell(text, mean, text)


def verdict_text(row: Row) -> str:
    """With the count of its runs that diverged or collapsed."""
    if not (counts := ", ".join(f"{row[kind]} {kind}" for kind in FAILURES if row[kind])):
        return row["verdict"]
    return counts if row["verdict"] in FAILURES else f"{row['verdict']} ({counts})"


def _step_times(records: Sequence[Row], costs: dict[str, float]) -> dict[str, list[Cell]]:
    cells = {method: Cell(f"{cost:.1f}x", cost, f"{cost:.1f}x") for method, cost in costs.items()}
    return {"Step time": [cells.get(row["method"], Cell("")) for row in records]} if costs else {}


def _resources(rows: pd.DataFrame) -> pd.DataFrame:
    """Those that are known of any method, to three digits."""

    cells, in_bytes = {}, ("MB", 1e6) if rows["peak_bytes"].max() >= 1e6 else ("kB", 1e3)
    for key, heading in RESOURCES.items():
        name, unit = ("ms", 1e-3) if key == "step_seconds" else in_bytes
        if rows[key].notna().any():
            cells[f"{heading}\n({name})"] = [cell(float(f"{value / unit:.3g}")) for value in rows[key]]
    return pd.DataFrame(cells, range(len(rows)))


def _range(span: Range | Choices) -> tuple[str, str, str]:
    if isinstance(span, Choices):
        return ", ".join(map(spelled, span.choices)), "choices", ""
    scale = "log of 1 - value" if span.scale == "complement" else span.scale
    ends = {"low": span.reach[0] < 0, "high": span.reach[1] > 1}
    return f"{span.low:g} to {span.high:g}", scale, ", ".join(end for end in ends if ends[end])


def _mean_alone(cell: Cell) -> Cell:
    return cell._replace(text=cell.text.partition(" (")[0])


def _name(row: Row, leader: str | None) -> Cell:
    name = row["method"]
    return Cell(name, latex=rf"\textbf{{{escape(name)}}}" if name == leader else None)


def _score(row: Row, leader: str | None) -> Cell:
    return SCORE_PRECISION.cell(row["score"], row["score_low"], row["score_high"], row["method"] == leader)


def difference_cell(row: Row, precision: Precision) -> Cell:
    if row["verdict"] in BASES:
        return Cell("")
    if pd.notna(row.get("ratio")):  # overall scores have no ratios
        # A ratio near 1 needs more digits, or its interval would seem to hold 1.
        digits = 3 + (row["ratio_high"] - row["ratio_low"] < 0.02)
        ends = (f"{row[name]:#.{digits}g}".rstrip(".") for name in ("ratio", "ratio_low", "ratio_high"))
        return Cell(("{} ({}, {})" if pd.notna(row["ratio_low"]) else "{}").format(*ends), row["ratio"])
    return precision.cell(row["difference"], row["difference_low"], row["difference_high"], signed=True)


def _cost(cost: float) -> Cell:
    return Cell("not reached") if pd.isna(cost) else Cell(f"{cost:,.0f}", cost, f"{cost:,.0f}")


def _settings(listed: str) -> str:
    """`optimizer.lr=0.002645 optimizer.b1=0.7944` as "learning rate 0.002645, b1 0.7944"."""
    pairs = re.findall(r"([\w.]+)=(.*?)(?= [\w.]+=|$)", listed)
    return ", ".join(f"{key_label(key)} {value}" for key, value in pairs)
