"""The tables that end a run and a sweep, on stdout."""

import textwrap
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console, JustifyMethod
from rich.table import Table
from rich.text import Text

from learnlab.report.labels import SPLITS, metric_label, split_of, value_text
from learnlab.runs.folder import Record
from learnlab.runs.sweep import Summary, ranking_warnings

SHOWN_TRIALS = 10
_TEST_METRICS = ("accuracy", "loss", "bits_per_byte", "rmse", "r2")
_FIRST_METRICS = ("loss", "perplexity", "bits_per_byte", "accuracy")
_TITLES = {"rmse": "RMSE", "r2": "R²"}


def print_run(record: Record, path: Path) -> None:
    metrics = {name: value for name, value in record["metrics"].items() if "/" not in name}
    kinds, trivial = [kind for split, kind in map(split_of, metrics) if split], record["trivial"]
    columns = [("", kind, metrics) for kind in dict.fromkeys([*_FIRST_METRICS, *kinds]) if kind in kinds]
    if kind := next((kind for kind in ("accuracy", "rmse", "loss") if f"train_{kind}" in trivial), None):
        columns.append(("trivial ", kind, trivial))
    rows = [
        [split, *(value_text(kind, found.get(f"{split}_{kind}", "")) for _, kind, found in columns)]
        for split in SPLITS
        if any(f"{split}_{kind}" in metrics for kind in kinds)
    ]
    if rows:
        titles = [whose + _TITLES.get(kind, metric_label(kind)) for whose, kind, _ in columns]
        print_table(["", *titles], rows)
    found = {name: value for name, value in metrics.items() if not split_of(name)[0]}
    found |= record["resolved"]
    if found:
        print(_listing(found))
    seconds = ", ".join(f"{name} {value:.1f} s" for name, value in record["seconds"].items())
    device = record["environment"]["device"]
    if record.get("stopped_early"):
        print(f"Stopped before step {record['steps']}, since the validation score no longer improved.")
    print(f"{record['status'].capitalize()} at step {record['step']} on {device}: {seconds}")
    if rate := record.get("tokens_per_second"):
        mfu = f", MFU {record['mfu']:.1%}" if record["mfu"] else ""
        print(
            f"{record['parameters']:,} parameters, {record['tokens']:,} tokens, {record['flops']:.3g} FLOPs, "
            f"{rate:,.0f} tokens/s{mfu}"
        )
    print(f"Run folder: {path}")


def print_sweep(summary: Summary, path: Path) -> None:
    for name, part in summary.by_problem().items():
        if name:
            print(f"\n{name}")
        _print_ranking(part)
    for text in ranking_warnings(summary):
        print(text)
    counts = ", ".join(
        f"{count} {status}" for status, count in summary.table["status"].value_counts().items()
    )
    print(f"Trials: {counts}")
    print(f"Sweep folder: {path}")


def _print_ranking(summary: Summary) -> None:
    table, criterion, ranked = summary.table, summary.criterion, summary.ranked()
    if criterion is not None and len(ranked):
        # Test metrics appear for the chosen trial alone, so that the eye cannot select on them either.
        metrics = [name for name in dict.fromkeys([criterion, "val_loss", "objective"]) if name in table]
        columns = ["trial", *summary.swept, *metrics]
        shown = ranked.head(SHOWN_TRIALS).to_dict("records")
        print_table(columns, [[value_text(name, row[name]) for name in columns] for row in shown])
        if len(ranked) > SHOWN_TRIALS:
            print(f"The other {len(ranked) - SHOWN_TRIALS} are in summary.csv.")
        best = shown[0]
        names = [criterion, *(f"test_{kind}" for kind in (*_TEST_METRICS, split_of(criterion)[1]))]
        scores = ranked.iloc[0].reindex(list(dict.fromkeys(names))).dropna().to_dict()
        settings = {key: best[key] for key in summary.swept if key not in summary.keys_without_effect()}
        label = (
            f"Best trial by {criterion}: {best['trial']}" if settings or not summary.swept else "Every trial"
        )
        print(f"{label} ({_listing(settings | scores)})")
        if "seed" in summary.swept and len(summary.swept) > 1:
            for first, means in summary._replace(table=summary.seed_means()).ranked().head(1).iterrows():
                values = table.loc[[first], [key for key in summary.swept if key != "seed"]]
                setting = values.to_dict("records")[0] | {criterion: means[criterion]}
                print(f"Best mean over seeds: {_listing(setting)}")


def print_table(columns: list[str], rows: list[list[str]], justify: JustifyMethod = "right") -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for name in columns:
        table.add_column(Text(name), justify=justify if name else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(Text, row))  # as Text, so that brackets in a value are not read as markup
    console = Console()
    console.width = console.width if console.is_terminal else 200
    console.print(table)


def print_paragraphs(*paragraphs: list[str]) -> None:
    """Each that has any sentences comes after an empty line."""
    for sentences in filter(None, paragraphs):
        print()
        for sentence in sentences:
            print(textwrap.fill(sentence, 110, subsequent_indent="  ", break_on_hyphens=False))


def _listing(values: dict[Any, Any]) -> str:
    return ", ".join(f"{name}={value_text(name, value)}" for name, value in values.items())
