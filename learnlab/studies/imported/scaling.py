"""The speed-ups, trends and forecasts of `learnlab scale results=FILE`."""

import numpy as np
import pandas as pd

from learnlab.errors import Refusal
from learnlab.studies.imported.file import Columns
from learnlab.studies.imported.folder import Judged
from learnlab.studies.imported.noise import SETTING, mean_losses
from learnlab.studies.scaling import estimates, findings
from learnlab.studies.scaling.estimates import Speedup

COLUMNS = Columns(("method", "rung"), ("seed",), ("parameters", "tokens"))
MAX_SETTINGS = 2_000  # distinct methods, rungs and lengths
FLOPS = 6  # of training, for each parameter and token
NO_CURVE = "reference needs two lengths"


def scaled(runs: pd.DataFrame, reference: str, level: float) -> Judged:
    """`lengths` has every method, rung and length. `scaling` has one length of each method on each rung."""
    settings, alpha = _settings(runs, reference), 1 - level
    losses, spread = mean_losses(runs, settings)
    speedups, found = dict[int, Speedup](), []
    for place, row in enumerate(settings.to_dict("records")):
        curve = settings[(settings["method"] == reference) & (settings["rung"] == row["rung"])]
        if row["method"] != reference:
            multiples = list(curve["tokens"] / row["tokens"])
            speedups[place] = estimates.speedup(multiples, losses[curve.index], losses[[place]], alpha)
        failure = "diverged" if row["failed"] else NO_CURVE * (place in speedups and len(curve) < 2)
        found.append(findings.rung_columns(losses[[place]], speedups.get(place), failure, alpha))
    lengths = pd.concat([settings, pd.DataFrame(found)], axis="columns")
    if (lengths["verdict"][list(speedups)] == NO_CURVE).all():
        raise Refusal(
            f"A speed-up is read from the loss of {reference} against its tokens, and no rung has it at two "
            "lengths beside another method. Add shorter and longer runs of it under the same rung's name. "
            "For runs of one length, use `learnlab compare results=FILE`."
        )

    def of(rows: pd.DataFrame) -> list[Speedup]:
        return [speedups[place] for place in rows.index if place in speedups]

    scaling, trends = _at_one_ratio(lengths, reference), []
    for _, rows in scaling.groupby("method", sort=False):
        forecasts = findings.forecast_columns(rows, "parameters", losses[rows.index], of(rows), alpha)
        trends.append(findings.trend_columns(rows, "parameters", of(rows), alpha) | forecasts)
    by_length = [
        {"rung": rung} | findings.trend_columns(rows, "tokens", of(rows), alpha)
        for (method, rung), rows in lengths.groupby(["method", "rung"], sort=False)
        if method != reference and len(rows) > 1
    ]
    columns = ["method", "rung", "axis", "trend", "change", "change_low", "change_high"]
    tables = {"scaling": scaling, "trends": pd.DataFrame(trends), "lengths": lengths}
    return Judged(tables | {"length_trends": pd.DataFrame(by_length, columns=columns), "runs": runs}, spread)


def _settings(runs: pd.DataFrame, reference: str) -> pd.DataFrame:
    """A row for each method, rung and length: the reference first, then from the smallest and shortest."""
    sizes = runs[["method", "rung", "parameters"]].drop_duplicates()
    for keys, fault in (
        (["method", "rung"], "several numbers of parameters on the rung {rung}"),
        (["method", "parameters"], "several rungs of {parameters:,.0f} parameters"),
    ):
        if clashes := sizes[sizes.duplicated(keys)].to_dict("records"):
            raise Refusal(
                f"{clashes[0]['method']} has {fault.format_map(clashes[0])}. A rung is one size of model, at "
                "any number of lengths."
            )
    groups = runs.groupby([*SETTING, "parameters"], sort=False)["score"]
    if groups.ngroups > MAX_SETTINGS:
        raise Refusal(
            f"The file has {groups.ngroups:,} methods, rungs and lengths, and the limit is {MAX_SETTINGS:,}. "
            "Give the final loss of each run, and not its curve."
        )
    settings = groups.agg(seeds="size", failed=lambda own: own.isna().sum()).reset_index()
    order = {name: place for place, name in enumerate(dict.fromkeys([reference, *runs["method"]]))}
    settings = settings.assign(order=settings["method"].map(order))
    settings = settings.sort_values(["order", "parameters", "tokens"], ignore_index=True)
    settings["flops"] = FLOPS * settings["parameters"] * settings["tokens"]
    settings["tokens_per_parameter"] = settings["tokens"] / settings["parameters"]
    columns = ["method", "rung", "parameters", "tokens", "flops", "tokens_per_parameter", "seeds", "failed"]
    return settings[columns].astype({"parameters": "int64", "tokens": "int64"})


def _at_one_ratio(lengths: pd.DataFrame, reference: str) -> pd.DataFrame:
    """Of each method on each rung, the run nearest to the tokens per parameter that most of them have.

    Among equally common ratios it is the least. The reference's run is the one nearest to the others'.
    """
    logs, is_other = np.log(lengths["tokens_per_parameter"]), lengths["method"] != reference

    def count(ratio: float) -> int:
        is_near = abs(logs - ratio) <= np.log(findings.SAME_RATIO) / 2
        return len(lengths[is_other & is_near].drop_duplicates(["method", "rung"]))

    usual = max(np.unique(logs[is_other]), key=count)
    nearest = logs[is_other].groupby(lengths["rung"]).agg(lambda own: own[abs(own - usual).idxmin()])
    distances = abs(logs - lengths["rung"].map(nearest).fillna(usual))
    return lengths.loc[np.sort(distances.groupby([lengths["method"], lengths["rung"]]).idxmin())]
