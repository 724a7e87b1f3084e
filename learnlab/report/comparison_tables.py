"""A comparison's tables for a report: all columns for the page and CSV, and a paper's form for LaTeX."""

import re

import pandas as pd

from learnlab.report.labels import key_label, metric_label
from learnlab.report.precision import (
    SCORE_PRECISION,
    Precision,
    gain_text,
    has_ratios,
    multiple_text,
    ratio_text,
)
from learnlab.report.remarks import Row, failure_word, verdict_text
from learnlab.report.tables import Cell, Table, escape

_MEAN = ("mean", "ci_low", "ci_high")
_DIFFERENCE = ("difference", "difference_low", "difference_high")
_SCORE = ("score", "score_low", "score_high")


def verdicts_table(rows: pd.DataFrame) -> Table:
    """For one workload's rows of comparison.csv. Under each method stand its chosen settings."""
    metric, precision, records = rows["metric"].iloc[0], Precision.of_verdicts(rows), rows.to_dict("records")
    leads = [place == 0 and not row["failed"] for place, row in enumerate(records)]
    paper = pd.DataFrame(
        {
            "Method": [_text(row["method"], bold) for row, bold in zip(records, leads, strict=True)],
            _heading(metric): [
                _estimate(row, _MEAN, precision, b) for row, b in zip(records, leads, strict=True)
            ],
            "Ratio" if has_ratios(rows) else "Difference": [_difference(row, precision) for row in records],
            "Verdict": [verdict_text(row) for row in records],
            "Gradients\nto target": [_cost(row["grad_evals_to_target"]) for row in records],
        }
    )
    if rows["tuning_gain"].notna().any():
        paper.insert(3, "Tuning\ngain", [gain_text(row, precision) for row in records])
    in_percent = [*_MEAN, *_DIFFERENCE, "target", "detectable", "tuning_gain"]
    shares = in_percent if metric.endswith("accuracy") else []
    details = [_settings(row["settings"]) for row in records]
    return Table("comparison", f"Verdicts on {metric_label(metric)}", rows, shares, paper, details=details)


def workloads_table(verdicts: pd.DataFrame, overall: pd.DataFrame, step_costs: dict[str, float]) -> Table:
    """A row a method and a column a workload, with each column's leader in bold, and the overall score."""
    methods, columns = list(overall["method"]), {}
    for name, rows in verdicts.groupby("workload", sort=False):
        precision, cells = Precision.of_verdicts(rows), {}
        for place, row in enumerate(rows.to_dict("records")):
            cell = _estimate(row, _MEAN, precision, bold=place == 0)
            cells[row["method"]] = Cell(failure_word(row)) if row["failed"] else cell
        columns[f"{name}\n{_heading(rows['metric'].iloc[0]).lower()}"] = [cells[method] for method in methods]
    records, failed = overall.to_dict("records"), set(verdicts["method"][verdicts["failed"] > 0])
    leads = [
        place == 0 and row["score"] > 0 and row["method"] not in failed for place, row in enumerate(records)
    ]
    paper = pd.DataFrame(
        {"Method": [_text(name, bold) for name, bold in zip(methods, leads, strict=True)]}
        | columns
        | {
            "Overall\nscore": [
                _estimate(r, _SCORE, SCORE_PRECISION, b) for r, b in zip(records, leads, strict=True)
            ]
        }
    )
    if step_costs:
        paper["Step time"] = [Cell(multiple_text(step_costs.get(method))) for method in methods]
    frame = paper.map(lambda cell: cell.text).rename(columns=lambda name: name.replace("\n", ": ", 1))
    frame = frame.rename(
        columns={"Method": "method", "Overall: score": "overall score", "Step time": "step time"}
    )
    frame["verdict"] = list(overall["verdict"])
    return Table("comparison", "Each method on each workload", frame, paper=paper)


def overall_table(overall: pd.DataFrame) -> Table:
    records = overall.to_dict("records")
    paper = pd.DataFrame(
        {
            "Method": [_text(row["method"], row["verdict"] == "best") for row in records],
            "Overall score": [_estimate(r, _SCORE, SCORE_PRECISION, r["verdict"] == "best") for r in records],
            "Difference": [_difference(row, SCORE_PRECISION) for row in records],
            "Verdict": overall["verdict"],
        }
    )
    return Table("overall", "Overall scores", overall, paper=paper)


def _heading(metric: str) -> str:
    return metric_label(metric).capitalize() + (" (%)" if metric.endswith("accuracy") else "")


def _text(text: str, bold: bool) -> Cell:
    return Cell(text, latex=rf"\textbf{{{escape(text)}}}" if bold else None)


def _estimate(
    row: Row, names: tuple[str, str, str], precision: Precision, bold: bool = False, signed: bool = False
) -> Cell:
    centre, low, high = (row[name] for name in names)
    formula = precision.plus_minus(centre, low, high, signed)
    latex = formula and (rf"{{\boldmath${formula}$}}" if bold else f"${formula}$")
    return Cell(precision.interval(centre, low, high, signed), centre, latex)


def _difference(row: Row, precision: Precision) -> Cell:
    if row["verdict"] in ("best", "reference"):
        return Cell("")
    if pd.notna(row.get("ratio")):
        return Cell(ratio_text(row), row["ratio"])
    return _estimate(row, _DIFFERENCE, precision, signed=True)


def _cost(cost: float) -> Cell:
    return Cell("not reached") if pd.isna(cost) else Cell(f"{cost:,.0f}", cost, f"{cost:,.0f}")


def _settings(listed: str) -> str:
    """`optimizer.lr=0.002645 optimizer.b1=0.7944` as "learning rate 0.002645, b1 0.7944"."""
    pairs = re.findall(r"([\w.]+)=(.*?)(?= [\w.]+=|$)", listed)
    return ", ".join(f"{key_label(key)} {value}" for key, value in pairs)
