"""The learning curve of a sweep over dataset.limit, with any bounds that `learnlab eval` has found."""

from collections.abc import Sequence

import pandas as pd

from learnlab.report.analyses import analysis_folders
from learnlab.report.axes import legend_below
from learnlab.report.records import DAMAGE, StoredTrial
from learnlab.report.style import COLOURS, Canvas
from learnlab.runs.folder import read_versioned

EXAMPLES = "dataset.limit"
_BOUNDS = {"bound": "Rademacher margin bound", "holdout_bound": "holdout bound"}  # of analysis=bound


def learning_curve(trials: Sequence[StoredTrial]) -> pd.DataFrame:
    """A row for each trial that has ended, indexed by its training examples: its errors, or else losses."""
    rows, sizes = [], []
    for trial in (trial for trial in trials if trial.outcome.metrics.get("train_loss") is not None):
        metrics, splits = trial.outcome.metrics, {"train": "training", "val": "validation", "test": "test"}
        is_error = "train_accuracy" in metrics and "train_perplexity" not in metrics
        found = {
            word: metrics.get(f"{own}_{'accuracy' if is_error else 'loss'}") for own, word in splits.items()
        }
        rows.append(
            {
                f"{word} {'error' if is_error else 'loss'}": 1 - value if is_error else value
                for word, value in found.items()
                if value is not None
            }
            | _bounds(trial)
        )
        sizes.append(trial.outcome.problem.get("examples", {}).get("train") or trial.spec.value(EXAMPLES))
    return pd.DataFrame(rows, pd.Index(sizes, name="examples"), dtype=float)


def _bounds(trial: StoredTrial) -> dict[str, float]:
    for folder in analysis_folders(trial.spec.path):
        try:
            if (summary := read_versioned(folder / "summary.json"))["analysis"] == "bound":
                return {label: summary[name] for name, label in _BOUNDS.items()}
        except DAMAGE:  # the report names it where it shows the analyses
            continue
    return {}


def draw_learning_curve(canvas: Canvas, curve: pd.DataFrame) -> None:
    by_size = curve.groupby(level=0)
    means, lows, highs = by_size.mean(), by_size.min(), by_size.max()
    with canvas(1) as (ax,):
        for name, colour in zip(curve, COLOURS, strict=False):
            ax.plot(
                means[name],
                "--" if name in _BOUNDS.values() else "-",
                marker="o",
                markersize=2.5,
                color=colour,
            )
            ax.fill_between(means.index, lows[name], highs[name], color=colour, alpha=0.2, linewidth=0)
        ax.set(xscale="log", xlabel="training examples", ylabel=str(curve.columns[0]).split()[-1])
        ax.set_ylim(bottom=0)
        legend_below([ax], zip(curve, ax.lines, strict=True))
