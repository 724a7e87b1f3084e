"""path.png: a linear model's weights along a sweep over its penalty."""

from pathlib import Path

import numpy as np

from learnlab.errors import Damage
from learnlab.report.axes import evenly_spaced
from learnlab.report.labels import key_label
from learnlab.report.style import panels
from learnlab.runs import checkpoints
from learnlab.runs.folder import RunFolder
from learnlab.runs.sweep import Summary

PENALTIES = ("regularizer.l1.weight", "regularizer.l2.weight")
MOST_TRIALS, MOST_WEIGHTS = 100, 30


def plot_path(summary: Summary, folder: Path) -> None:
    """Draws nothing unless a penalty is swept. Any other swept key has its value in the best trial."""
    key, ranked = next((key for key in PENALTIES if key in summary.swept), None), summary.ranked()
    if key is None or ranked.empty:
        return
    others = [other for other in summary.swept if other != key]
    rows = ranked[(ranked[others] == ranked[others].iloc[0]).all(axis=1)]
    best = RunFolder(folder / str(ranked["trial"].iloc[0])).spec().config
    if (best.get("model") or {}).get("_target_") != "linear" or len(rows) < 2:
        return
    chosen, rows = rows[key].iloc[0], rows.sort_values(key)
    rows = rows.iloc[evenly_spaced(len(rows), MOST_TRIALS)]

    def kernels() -> "map[np.ndarray]":
        return map(_kernel, (folder / str(trial) for trial in rows["trial"]))

    try:
        largest, counts = 0, []
        for kernel in kernels():  # twice, so as never to hold them all
            largest = np.maximum(largest, np.abs(kernel))
            counts.append(np.count_nonzero(kernel))
        shown = np.argsort(np.negative(largest), kind="stable")[:MOST_WEIGHTS]
        weights = np.array([kernel[shown] for kernel in kernels()])
    except Damage:
        return  # `resume` says which checkpoint it is, and makes it again
    penalties = rows[key].to_numpy(float)
    with panels(folder / "path.png", 2) as (first, second):
        first.plot(penalties, weights, linewidth=1)
        first.set_ylabel(f"the {len(shown)} largest weights")
        second.plot(penalties, counts, marker=".")
        second.set_ylabel("weights that are not zero")
        for ax in (first, second):
            ax.axvline(chosen, color="0.4", linestyle=":", label="the best trial")
            ax.set(xlabel=key_label(key), xscale="log" if penalties.min() > 0 else "linear")
        second.legend()


def _kernel(run: Path) -> np.ndarray:
    return checkpoints.read(run, RunFolder(run).record()["step"]).model["params/output/kernel"].ravel()
