"""What a comparison prints: its size before it starts, and its tables at the end."""

from pathlib import Path

import pandas as pd

from learnlab.report import remarks
from learnlab.report.labels import metric_label
from learnlab.report.precision import (
    SCORE_PRECISION,
    Precision,
    gain_text,
    has_ratios,
    multiple_text,
    ratio_text,
)
from learnlab.report.terminal.results import print_table
from learnlab.studies.comparison import Comparison
from learnlab.studies.folder import Tables, stored_methods
from learnlab.studies.measure import Measure
from learnlab.studies.plan import UNNAMED, Plan, Settings, WorkloadPlan
from learnlab.studies.profiles import step_costs

_OPTIONAL = ("tuning gain", "step time")


def announcement(comparison: Comparison) -> str:
    plan, trials, stored = comparison.plan, comparison.trials, comparison.stored_entries
    settings, (first, *others) = plan.settings, plan.workloads
    cost = f"{settings.seconds:g} s" if settings.seconds else f"{first.grad_evals:,} gradient evaluations"
    size = f"on {len(plan.workloads)} workloads" if others else f"of {cost} each"
    search = remarks.on_search(settings)
    protocol = (
        f"{settings.seeds} repeats of {search}, each with the best one on a fresh seed"
        if settings.tuning == "each"
        else f"{search}, and the best one on {settings.seeds} fresh seeds"
    )
    lines = [f"{trials} trials {size}. For each of {len(first.methods)} methods: a pilot, then {protocol}."]
    if stored and comparison.store.published:
        names = ", ".join(dict.fromkeys(entry.method.name for entry in stored))
        lines.append(
            f"Stored results stand in for {names}. {remarks.on_provenance(comparison.store.published)}"
        )
    named = (entry.jobs[0].resolved_by_monitors().get("f1_class") for entry in comparison.entries)
    lines += [f"F1 is of the class {name}." for name in dict.fromkeys(named) if name]
    return "\n".join([*lines, *comparison.changes, *comparison.store.explanations()])


def print_comparison(tables: Tables, plan: Plan, path: Path) -> None:
    assert tables.budgets is not None and tables.repeats is not None and tables.timings is not None
    for workload in plan.workloads:
        if workload.name != UNNAMED:
            print(f"\nWorkload {workload.name}")
        rows, budgets = (t[t["workload"] == workload.name] for t in (tables.comparison, tables.budgets))
        stored = stored_methods(tables.repeats, workload.name)
        costs = step_costs(tables.timings[tables.timings["workload"] == workload.name])
        _print_workload(rows, budgets, costs, workload, plan.settings, stored)
    if tables.overall is not None:
        print("\nOverall")
        _print_overall(tables.comparison, tables.overall, step_costs(tables.timings), plan)
    print(remarks.on_intervals(plan.settings))
    if tables.comparison["tuning_gain"].notna().any():
        print(remarks.on_gain(plan.settings))
    if step_costs(tables.timings):
        print(remarks.on_step_time(tables.timings))
    for line in remarks.on_versions(plan):
        print(line)
    print(remarks.on_rank(tables.comparison if tables.overall is None else tables.overall, plan.settings))
    print(f"Comparison folder: {path}")


def _print_workload(
    rows: pd.DataFrame,
    budgets: pd.DataFrame,
    costs: dict[str, float],
    workload: WorkloadPlan,
    settings: Settings,
    stored: set[str],
) -> None:
    """Of the `stored` methods, only the warnings follow the table."""
    precision, metric = Precision.of_verdicts(rows), rows["metric"].iloc[0]
    cells = [
        [
            row["method"],
            precision.interval(row["mean"], row["ci_low"], row["ci_high"]),
            _difference(row, precision),
            gain_text(row, precision),
            remarks.verdict_text(row),
            "not reached" if pd.isna(cost := row["grad_evals_to_target"]) else f"{cost:,.0f}",
            multiple_text(costs.get(row["method"])),
        ]
        for row in rows.to_dict("records")
    ]
    heading = metric_label(metric) + (", %" if metric.endswith("accuracy") else "")
    difference = "ratio" if has_ratios(rows) else "difference"
    _print_filled(
        ["method", heading, difference, "tuning gain", "verdict", "cost to target", "step time"], cells
    )
    print(remarks.on_cost(rows))
    selecting = metric_label(Measure.of_verdicts(rows).selecting)
    for row in rows.to_dict("records"):
        tuned = "Tuned, in the median repeat" if settings.tuning == "each" else "Tuned"
        details = [
            f"{tuned}: {row['settings']}" if row["settings"] else "Tuned: nothing",
            f"Fixed: {row['fixed']}",
            _expected(budgets[budgets["method"] == row["method"]], selecting, precision),
            f"Runs that diverged in tuning: {row['tuning_diverged']}" if row["tuning_diverged"] else "",
            remarks.on_power(row, precision, settings),
        ]
        texts = [remarks.on_tuning_gain(row, rows, precision), *remarks.warnings(row, workload, settings)]
        warnings = [f"Warning: {text}" for text in texts if text]
        if lines := (warnings if row["method"] in stored else [*filter(None, details), *warnings]):
            print("\n  ".join([row["method"], *lines]))


def _print_filled(headings: list[str], cells: list[list[str]]) -> None:
    """Without the columns of `_OPTIONAL` in which no method has a value."""
    kept = [n for n, name in enumerate(headings) if name not in _OPTIONAL or any(row[n] for row in cells)]
    print_table([headings[n] for n in kept], [[row[n] for n in kept] for row in cells])


def _expected(rows: pd.DataFrame, name: str, precision: Precision) -> str:
    if (budget := len(rows)) < 2 or rows["expected"].isna().any():
        return ""
    sizes = sorted({max(1, budget // 4), budget // 2, budget})
    scores = [
        precision.number(rows["expected"].iloc[size - 1]) + ("%" if precision.scale == 100 else "")
        for size in sizes
    ]
    return f"Best {name} with {', '.join(map(str, sizes))} candidates: {', '.join(scores)}"


def _print_overall(
    verdicts: pd.DataFrame, overall: pd.DataFrame, costs: dict[str, float], plan: Plan
) -> None:
    means = {}
    for name, rows in verdicts.groupby("workload", sort=False):
        precision = Precision.of_verdicts(rows)
        for row in rows.to_dict("records"):
            means[name, row["method"]] = remarks.failure_word(row) or precision.number(row["mean"])
    names, records = plan.extent.workloads, overall.to_dict("records")
    cells = [
        [
            row["method"],
            *(means[name, row["method"]] for name in names),
            SCORE_PRECISION.interval(row["score"], row["score_low"], row["score_high"]),
            multiple_text(costs.get(row["method"])),
            row["verdict"],
        ]
        for row in records
    ]
    _print_filled(["method", *names, "overall score", "step time", "verdict"], cells)
    print(remarks.on_score(plan.settings))
    for row in records:
        if text := remarks.on_power(row, SCORE_PRECISION, plan.settings):
            print(f"{row['method']}: {text}")


def _difference(row: remarks.Row, precision: Precision) -> str:
    if row["verdict"] in ("best", "reference"):
        return ""
    if pd.notna(row["ratio"]):
        return ratio_text(row)
    return precision.interval(row["difference"], row["difference_low"], row["difference_high"], signed=True)
