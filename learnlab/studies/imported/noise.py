"""How much the losses in a user's table vary from run to run, as far as the table shows."""

import numpy as np
import pandas as pd

from learnlab.studies.imported.folder import Spread
from learnlab.studies.scaling.estimates import power_law_with_floor
from learnlab.studies.scaling.means import Means

SETTING = ["method", "rung", "tokens"]  # runs that agree in these differ only in their seed
FIT_PARAMETERS = 3  # of E + A tokens^-a
LEAST_FREEDOM = 2  # of a variance that stands in for a run's own


def mean_losses(runs: pd.DataFrame, settings: pd.DataFrame) -> tuple[Means, Spread]:
    """Of each row of `settings`. NaN where a run failed."""
    places = pd.MultiIndex.from_frame(settings[SETTING]).get_indexer(pd.MultiIndex.from_frame(runs[SETTING]))
    losses = runs["score"].groupby(places)
    counts = losses.size().to_numpy()
    if counts.min() > 1 and (counts == runs["seed"].nunique()).all():
        repeats = runs.assign(place=places).pivot(index="seed", columns="place", values="score")
        return Means.paired(repeats.to_numpy()), "paired"
    means = losses.mean().where(losses.count() == counts).to_numpy()
    errors, has_own = np.nan_to_num(losses.sem().to_numpy()), counts > 1
    groups, freedom = np.arange(len(counts)), np.maximum(counts - 1, 1)
    if has_own.all():
        return Means.independent(means, errors, groups, freedom), "unpaired"
    # A single run is taken to vary by the same share of its loss as the other runs do.
    spread: Spread = "pooled"
    squares = np.nansum((runs["score"] / means[places] - 1) ** 2)
    if (shared := (counts - 1)[np.isfinite(means)].sum()) < LEAST_FREEDOM:
        spread, (squares, shared) = "scatter", _scatter(settings.assign(loss=means).dropna(subset="loss"))
    if shared < LEAST_FREEDOM:
        spread, squares, shared = "unknown", np.nan, 1
    errors = np.sqrt(squares / shared / counts) * np.nan_to_num(means)
    return Means.independent(means, errors, np.zeros_like(groups), np.array([shared])), spread


def _scatter(settings: pd.DataFrame) -> tuple[float, int]:
    """The sum of squared relative residuals about each method's curve on each rung, and its freedom."""
    squares, freedom = 0.0, 0
    for _, own in settings.groupby(["method", "rung"]):
        if len(own) > FIT_PARAMETERS:
            tokens, losses = own[["tokens", "loss"]].to_numpy(float).T
            squares += ((power_law_with_floor(tokens, losses)(tokens) / losses - 1) ** 2).sum()
            freedom += len(own) - FIT_PARAMETERS
    return squares, freedom
