"""The tables that end a run and a sweep, on stdout."""

import math
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console, JustifyMethod
from rich.table import Table
from rich.text import Text

from learnlab.runs.folder import Record
from learnlab.runs.sweep import Summary, ranking_warnings

SHOWN_TRIALS = 10
_TEST_METRICS = ("accuracy", "loss", "bits_per_byte", "rmse", "r2")
TITLES = {
    "loss": "loss",
    "perplexity": "perplexity",
    "bits_per_byte": "bits per byte",
    "accuracy": "accuracy",
}
TITLES |= {"rmse": "RMSE", "r2": "R²"}


def print_run(record: Record, path: Path) -> None:
    metrics = record["metrics"]
    if splits := [split for split in ("train", "val", "test") if f"{split}_loss" in metrics]:
        trivial = record["trivial"]
        columns = [(title, kind, metrics) for kind, title in TITLES.items() if f"train_{kind}" in metrics]
        if kind := next((kind for kind in ("accuracy", "rmse", "loss") if f"train_{kind}" in trivial), None):
            columns.append((f"trivial {TITLES[kind]}", kind, trivial))
        rows = [
            [split, *(_format(kind, found[f"{split}_{kind}"]) for _, kind, found in columns)]
            for split in splits
        ]
        print_table(["", *(title for title, *_ in columns)], rows)
    tabled = {f"{split}_{kind}" for split in splits for kind in TITLES}
    found = {name: value for name, value in metrics.items() if name not in tabled and "/" not in name}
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
    table, criterion, ranked = summary.table, summary.criterion, summary.ranked()
    if criterion is not None and len(ranked):
        # Test metrics appear for the chosen trial alone, so that the eye cannot select on them either.
        columns = [
            "trial",
            *summary.swept,
            *dict.fromkeys(c for c in (criterion, "val_loss", "objective") if c in table),
        ]
        shown = ranked.head(SHOWN_TRIALS).to_dict("records")
        print_table(columns, [[_format(name, row[name]) for name in columns] for row in shown])
        if len(ranked) > SHOWN_TRIALS:
            print(f"The other {len(ranked) - SHOWN_TRIALS} are in summary.csv.")
        best = shown[0]
        scores = {
            name: best[name]
            for name in (
                criterion,
                *(f"test_{kind}" for kind in (*_TEST_METRICS, criterion.removeprefix("val_"))),
            )
            if best.get(name) is not None and not math.isnan(best[name])
        }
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
    for text in ranking_warnings(summary):
        print(text)
    counts = ", ".join(f"{count} {status}" for status, count in table["status"].value_counts().items())
    print(f"Trials: {counts}")
    print(f"Sweep folder: {path}")


def print_table(columns: list[str], rows: list[list[str]], justify: JustifyMethod = "right") -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for name in columns:
        table.add_column(Text(name), justify=justify if name else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(Text, row))  # as Text, so that brackets in a value are not read as markup
    console = Console()
    console.width = console.width if console.is_terminal else 200
    console.print(table)


def _listing(values: dict[Any, Any]) -> str:
    return ", ".join(f"{name}={_format(name, value)}" for name, value in values.items())


def _format(name: str, value: Any) -> str:
    if not isinstance(value, float):
        return str(value)
    if name.endswith("r2"):
        return f"{value:.4f}"
    return f"{value:.2%}" if name.endswith("accuracy") else f"{value:.5g}"
