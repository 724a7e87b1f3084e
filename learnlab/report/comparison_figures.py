"""A comparison's figures. `palette` gives each method its look, the same in all of them."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from learnlab.report.axes import finite, legend_below, mark_diverged, named_ticks, tick, y_axis
from learnlab.report.labels import is_share, key_label, metric_label
from learnlab.report.precision import Precision
from learnlab.report.style import Canvas, Palette, literal, wants_log_scale
from learnlab.report.verdicts import Verdicts, failure_word
from learnlab.studies.measure import Measure
from learnlab.studies.profiles import MAX_RATIO
from learnlab.studies.search import Choices, Range, Space
from learnlab.studies.tuning.surrogate import Surrogate

MARKERS = "os^DvPX<>*"  # since colours repeat among many methods
LEAST_RUNS, MODEL_RUNS = 8, 200  # the fewest sound runs that a model is fitted to, and the most runs


def draw_differences(
    canvas: Canvas, rows: pd.DataFrame, precision: Precision, base: str, palette: Palette
) -> None:
    """One workload's means, and their paired differences from `base` or ratios to it, with intervals."""
    metric, by_ratio = rows["metric"].iloc[0], rows["ratio"].notna().any()
    unit, points = (", %", ", points") if precision.scale == 100 else ("", "")
    paired = "ratio" if by_ratio else "difference"
    against = f"ratio to {base}" if by_ratio else f"difference from {base}{points}"
    columns = {
        metric_label(metric) + unit: ["mean", "ci_low", "ci_high"],
        against: [paired, f"{paired}_low", f"{paired}_high"],
    }
    # What a failed run scores would squeeze the others into a sliver.
    shown = rows[[name for names in columns.values() for name in names]].where(rows["failed"] == 0)
    colours, places = [palette[name].colour for name in rows["method"]], np.arange(len(rows))
    with canvas(2) as (first, second):
        for ax, (label, names) in zip((first, second), columns.items(), strict=True):
            centre, low, high = (precision.scale * finite(shown[name]) for name in names)
            ax.hlines(places, low, high, color=colours)
            ax.scatter(centre, places, s=16, color=colours, zorder=3)
            ax.set(xlabel=literal(label), ylim=(len(rows) - 0.5, -0.5))
            ax.locator_params(axis="x", nbins=5)
            if by_ratio and wants_log_scale(centre if ax is first else [*low, *high]):
                ax.set_xscale("log")
        marks = [f" ({failure_word(row)})" if row["failed"] else "" for row in rows.to_dict("records")]
        names = [tick(name) + mark for name, mark in zip(rows["method"], marks, strict=True)]
        first.set_yticks(places, names)
        second.set_yticks(places, [])
        second.axvline(1 if by_ratio else 0, color="0.4", linewidth=0.8)


def draw_trade_offs(canvas: Canvas, verdicts: Verdicts, palette: Palette) -> None:
    """The chosen metric, with its confidence interval, against each of the others."""
    rows, scale = [row for row in verdicts.records if not row["failed"]], verdicts.precision.scale
    with canvas(len(verdicts.others)) as axes:
        for ax, name in zip(axes, verdicts.others, strict=True):
            for row, marker in zip(rows, itertools.cycle(MARKERS), strict=False):
                x, colour = row[name] * (100 if is_share(name) else 1), palette[row["method"]].colour
                ax.vlines(x, scale * row["ci_low"], scale * row["ci_high"], color=colour, linewidth=0.8)
                ax.plot(x, scale * row["mean"], marker, color=colour, markersize=4)
            ax.set(
                xlabel=literal(metric_label(name) + " (%)" * is_share(name)), ylabel=literal(verdicts.heading)
            )
            ax.locator_params(axis="x", nbins=5)
        legend_below(axes, zip((row["method"] for row in rows), axes[0].lines, strict=True))


def draw_budgets(canvas: Canvas, budgets: pd.DataFrame, measure: Measure, palette: Palette) -> None:
    """The expected validation score of the best of so many candidates."""
    budget = budgets["budget"].max()
    with canvas(1) as (ax,):
        for method, rows in budgets.groupby("method", sort=False):
            # A method that tunes nothing has one row, which holds for every budget.
            rows = rows.set_index("budget").reindex(range(1, budget + 1), method="ffill")
            look = palette[str(method)]
            ax.fill_between(rows.index, finite(rows["low"]), finite(rows["high"]), **look.shade)
            ax.plot(rows.index, finite(rows["expected"]), marker="." if budget < 3 else None, **look.line)
        ax.set_xlabel("candidates tried")
        ax.locator_params(axis="x", integer=True)
        # The first few candidates' scores would squeeze the rest into a sliver.
        later = finite(budgets[budgets["budget"] >= min(budget, max(2, budget // 5))][["low", "high"]])
        y_axis(ax, measure.selecting, later, later, fit=True)
        ax.set_ylabel(f"expected best\n{ax.get_ylabel()}")
        legend_below([ax], zip(budgets["method"].unique(), ax.lines, strict=True))


def draw_tuning(
    canvas: Canvas,
    trials: pd.DataFrame,
    spaces: Mapping[str, Space],
    keys: list[str],
    measure: Measure,
    palette: Palette,
) -> None:
    """The validation score against each key. `trials` has `method`, `score`, `diverged` and the keys."""
    lines, scores = {}, finite(trials["score"])
    # Runs that barely trained would squeeze the rest into a sliver. Every method's better half stays.
    merit = measure.sign * scores
    leading = scores[merit >= merit.groupby(trials["method"]).quantile(0.3).min()]
    modelled = {
        name: profiles(trials[trials["method"] == name], space, keys, measure)
        for name, space in spaces.items()
    }
    with canvas(len(keys)) as axes:
        for ax, key in zip(axes, keys, strict=True):
            spans = {name: space[key] for name, space in spaces.items() if key in space}
            choices = list(
                dict.fromkeys(repr(c) for s in spans.values() if isinstance(s, Choices) for c in s.choices)
            )
            as_names = all(isinstance(span, Choices) for span in spans.values())
            for name in spans:
                rows, look = trials[trials["method"] == name], palette[name]
                x = rows[key].map(repr).map(choices.index) if as_names else pd.to_numeric(rows[key], "coerce")
                score = finite(rows["score"])
                ax.plot(x, score, ".", color=look.colour, alpha=0.4, markersize=4, markeredgewidth=0)
                values, median, *ends = modelled[name].get(key, np.empty((4, 0)))
                ax.fill_between(values, *ends, **look.shade)
                (lines[name],) = ax.plot(values, median, **look.line)
                mark_diverged(ax, x[rows["diverged"]], measure.sign < 0, look.colour)
            _key_axis(ax, key, list(spans.values()), choices if as_names else [])
            y_axis(ax, measure.selecting, leading, leading, fit=True)
        legend_below(axes, [(name, lines[name]) for name in spaces if name in lines])


def draw_profiles(canvas: Canvas, ratios: pd.DataFrame, cost: str, palette: Palette) -> None:
    """The share of workloads and repeats in which a method is within each ratio of the least cost."""
    with canvas(1) as (ax,):
        for method, own in ratios.items():
            steps = np.unique([1.0, *own[own <= MAX_RATIO], MAX_RATIO])
            shares = [(own <= ratio).mean() for ratio in steps]
            ax.plot(steps, shares, drawstyle="steps-post", **palette[str(method)].line)
        ax.set(xlabel=f"{metric_label(cost)}, as a multiple of the least", ylabel="targets reached")
        ax.set(xlim=(1, MAX_RATIO), ylim=(-0.02, 1.02))
        ax.yaxis.set_major_formatter(PercentFormatter(1))
        legend_below([ax], zip(ratios.columns, ax.lines, strict=True))


def profiles(runs: pd.DataFrame, space: Space, keys: list[str], measure: Measure) -> dict[str, np.ndarray]:
    """Model one method's tuning `runs` as the tuner does, and vary each of the `keys` that has a range.

    The rows are the key's values, the score with the other hyperparameters at their best, and the two ends of
    its credible interval.
    """
    runs = runs.iloc[:: -(-len(runs) // MODEL_RUNS)] if len(runs) else runs
    losses = measure.as_loss(finite(runs["score"]).mask(runs["diverged"]).to_numpy())
    if np.isfinite(losses).sum() < LEAST_RUNS:
        return {}
    losses = np.minimum(losses, np.nanquantile(losses, 0.9))  # beside a vast loss the model would overshoot
    candidates: list[Any] = runs[list(space)].to_dict("records")
    model, found = Surrogate(space, candidates, losses), {}
    better = [candidates[row] for row in np.argsort(losses)[: len(losses) // 2]]
    for key in keys:
        if isinstance(span := space.get(key), Range):
            tried = span.share(runs[key][np.isfinite(losses)].to_numpy(float))
            values = sorted({span.value(share) for share in np.linspace(tried.min(), tried.max(), 30)})
            found[key] = np.array([values, *measure.as_score(model.profile(key, values, better))])
    return found


def _key_axis(ax: Axes, key: str, spans: list[Range | Choices], choices: list[str]) -> None:
    ax.set_xlabel(literal(key_label(key)))
    if choices:
        named_ticks(ax, [choice.strip("'") for choice in choices])
    elif all(span.is_logarithmic for span in spans if isinstance(span, Range)):
        ax.set_xscale("log")
        ax.tick_params(axis="x", which="minor", labelbottom=False)
