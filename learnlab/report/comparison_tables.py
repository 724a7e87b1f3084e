"""A comparison's tables for a report: all columns for CSV, and a reader's form for the page and LaTeX."""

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


def verdicts_table(rows: pd.DataFrame, step_costs: dict[str, float]) -> Table:
    """Tabulate one workload's rows of comparison.csv. LaTeX has each method's hyperparameters too."""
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
        paper.insert(3, "Tuning\ngain", [_gain(row, precision) for row in records])
    page = paper.assign(**_step_times(list(rows["method"]), step_costs))
    details = [_settings(row["settings"]) for row in records]
    title = f"Verdicts on {metric_label(metric)}, with confidence intervals"
    return Table("comparison", title, rows, paper=paper, details=details, page=page)


def hyperparameters_table(rows: pd.DataFrame) -> Table:
    """Tabulate each method's tuned hyperparameters, and the command that trains with them."""
    frame = rows[["method"]].assign(hyperparameters=rows["settings"].map(_settings), command=rows["command"])
    return Table("hyperparameters", "Hyperparameters of each median repeat", frame, folded=True)


def workloads_table(verdicts: pd.DataFrame, overall: pd.DataFrame, step_costs: dict[str, float]) -> Table:
    """A row per method and a column per workload, with each leader in bold, and the overall score."""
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
    paper = paper.assign(**_step_times(methods, step_costs))
    frame = paper.map(lambda cell: cell.text).rename(columns=lambda name: name.replace("\n", ": ", 1))
    frame = frame.rename(
        columns={"Method": "method", "Overall: score": "overall score", "Step time": "step time"}
    )
    frame["verdict"] = list(overall["verdict"])
    # With confidence intervals in every cell, a few workloads would overflow the page.
    means = {name: [_mean_alone(cell) for cell in cells] for name, cells in columns.items()}
    page = paper.assign(**means, Verdict=frame["verdict"])
    page = page[list(dict.fromkeys(["Method", "Overall\nscore", "Verdict", *page]))]
    return Table("comparison", "Each method on each workload", frame, paper=paper, page=page)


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
    return Table("overall", "Differences in overall score", overall, paper=paper, folded=True, page=paper)


def _step_times(methods: list[str], costs: dict[str, float]) -> dict[str, list[Cell]]:
    cells = [Cell(multiple_text(costs.get(method)), costs.get(method)) for method in methods]
    return {"Step time": [cell._replace(latex=cell.text) for cell in cells]} if costs else {}


def _mean_alone(cell: Cell) -> Cell:
    return cell._replace(text=cell.text.partition(" (")[0])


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


def _gain(row: Row, precision: Precision) -> Cell:
    return Cell(text, row["tuning_gain"]) if (text := gain_text(row, precision)) else Cell("")


def _cost(cost: float) -> Cell:
    return Cell("not reached") if pd.isna(cost) else Cell(f"{cost:,.0f}", cost, f"{cost:,.0f}")


def _settings(listed: str) -> str:
    """`optimizer.lr=0.002645 optimizer.b1=0.7944` as "learning rate 0.002645, b1 0.7944"."""
    pairs = re.findall(r"([\w.]+)=(.*?)(?= [\w.]+=|$)", listed)
    return ", ".join(f"{key_label(key)} {value}" for key, value in pairs)
