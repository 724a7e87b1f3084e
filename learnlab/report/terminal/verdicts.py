"""What a comparison prints: its size before it starts, and its tables at the end."""

from collections.abc import Container
from pathlib import Path

from learnlab.report import remarks
from learnlab.report.labels import metric_label
from learnlab.report.tables import Row, Table, cell
from learnlab.report.terminal.results import print_table
from learnlab.report.verdicts import Verdicts, workloads_table
from learnlab.studies.comparison import Comparison
from learnlab.studies.folder import Tables, stored_methods
from learnlab.studies.plan import UNNAMED, Plan, Settings
from learnlab.studies.profiles import step_costs


def announcement(comparison: Comparison) -> str:
    plan, trials = comparison.plan, comparison.trials
    settings, (first, *others) = plan.settings, plan.workloads
    cost = f"{settings.seconds:g} s" if settings.seconds else f"{first.grad_evals:,} gradient evaluations"
    size = f"on {len(plan.workloads)} workloads" if others else f"of {cost} each"
    search, fresh = remarks.on_search(settings), remarks.on_confirmation(settings)
    protocol = (
        f"{settings.seeds} repeats of {search}, each with the best one on {fresh}"
        if settings.tuning == "each"
        else f"{search}, and the best one on {fresh}"
    )
    each = f"each of {len(first.methods)} methods" if first.methods[1:] else first.methods[0].name
    lines = [f"{trials} trials {size}. For {each}: a pilot, then {protocol}."]
    named = (entry.jobs[0].resolved_by_monitors().get("f1_class") for entry in comparison.entries)
    lines += [f"F1 is of the class {name}." for name in dict.fromkeys(named) if name]
    return "\n".join([*lines, *on_reuse(comparison)])


def on_reuse(study: Comparison) -> list[str]:
    """Which results a study already has, what has changed, and why others cannot be used."""
    lines = [*study.changes, *study.store.explanations()]
    if study.stored_entries and study.store.published:
        names = ", ".join(dict.fromkeys(entry.method.name for entry in study.stored_entries))
        lines.insert(
            0, f"Stored results stand in for {names}. {remarks.on_provenance(study.store.published)}"
        )
    return lines


def print_comparison(tables: Tables, plan: Plan, path: Path) -> None:
    workloads = [Verdicts(tables, workload) for workload in plan.workloads]
    for verdicts in workloads:
        if (name := verdicts.workload.name) != UNNAMED:
            print(f"\nWorkload {name}")
        _print_workload(verdicts, plan.settings, stored_methods(tables.repeats, name))
    if tables.overall is not None:
        print("\nOverall")
        _print_as_on_page(workloads_table(workloads, tables.overall, tables.timings), plan.extent.workloads)
        print(remarks.on_score(plan.settings), *remarks.on_powers(tables.overall, plan.settings), sep="\n")
    print(remarks.on_intervals(plan.settings))
    if tables.comparison["tuning_gain"].notna().any():
        print(remarks.on_gain(plan.settings))
    if step_costs(tables.timings):
        print(remarks.on_step_time(tables.timings))
    for line in [*remarks.on_unfit_regularizers(plan), *remarks.on_versions(plan)]:
        print(line)
    ranked = tables.comparison if tables.overall is None else tables.overall
    print(remarks.on_rank(ranked, plan.settings.reference))
    print(f"Comparison folder: {path}")


def _print_workload(verdicts: Verdicts, settings: Settings, stored: set[str]) -> None:
    """Of the `stored` methods, only the warnings follow the table."""
    _print_as_on_page(verdicts.table)
    print(remarks.on_cost(verdicts))
    tuned = "Tuned, in the median repeat" if settings.tuning == "each" else "Tuned"
    for row in verdicts.records:
        details = [
            f"{tuned}: {row['settings']}" if row["settings"] else "Tuned: nothing",
            f"Fixed: {row['fixed']}",
            _expected(row, verdicts),
            f"Runs that diverged in tuning: {row['tuning_diverged']}" if row["tuning_diverged"] else "",
            remarks.on_power(row, verdicts.precision, settings),
        ]
        warnings = [f"Warning: {text}" for text in remarks.warnings(row, verdicts, settings)]
        if lines := (warnings if row["method"] in stored else [*filter(None, details), *warnings]):
            print("\n  ".join([row["method"], *lines]))


def _print_as_on_page(table: Table, workloads: Container[str] = ()) -> None:
    """A heading is one line in lower case, and that of a workload's column is its name alone."""
    headings = []
    for text in table.shown.columns:
        name, _, metric = text.partition("\n")
        line = text[0].lower() + text[1:].replace("\n", " ")
        headings.append(name if metric and name in workloads else line)
    print_table(headings, table.shown.map(lambda value: cell(value).text).to_numpy().tolist())


def _expected(row: Row, verdicts: Verdicts) -> str:
    budgets, precision = verdicts.budgets, verdicts.precision
    expected = budgets["expected"][budgets["method"] == row["method"]]
    if (budget := len(expected)) < 2 or expected.isna().any():
        return ""
    sizes = sorted({max(1, budget // 4), budget // 2, budget})
    scores = [precision.number(expected.iloc[size - 1]) + "%" * (precision.scale == 100) for size in sizes]
    name = metric_label(verdicts.measure.selecting)
    return f"Best {name} with {', '.join(map(str, sizes))} candidates: {', '.join(scores)}"
