"""A scaling study's answer in words: a sentence a method, its warnings, and its table's cells."""

import math
from collections.abc import Iterator

import pandas as pd

from learnlab.report.tables import Row
from learnlab.studies.plan import Plan
from learnlab.studies.scaling.estimates import HOLDS_WITHIN, UNTOLD
from learnlab.studies.scaling.findings import changes_ratio
from learnlab.studies.scaling.folder import LadderPlan, ScalingTables, Speedups
from learnlab.studies.scaling.ladder import EPOCHS

AXIS_LABELS = {"parameters": "parameters", "batch_size": "batch size", "tokens": "tokens", EPOCHS: "epochs"}
_GROWING = {
    "parameters": "the model",
    "batch_size": "the batch",
    "tokens": "the run",
    EPOCHS: "the number of epochs",
}
_HOLDING = f"It holds if it changes by less than {HOLDS_WITHIN - 1:.0%}."


def gain_name(tables: Speedups) -> str:
    """What the column `speedup` is called in words."""
    return "data efficiency" if tables.trends["axis"].iloc[0] == EPOCHS else "speed-up"


def loss_name(tables: Speedups) -> str:
    """Of runs made elsewhere, which have no settings, the split is unknown."""
    return "test loss" if "settings" in tables.scaling else "loss"


def estimate_text(row: Row, name: str, unit: str = "", form: str = ".2f") -> str:
    """A column with its interval. One that is open on a side is given as a bound."""
    value, low, high = (row.get(name + end, math.nan) for end in ("", "_low", "_high"))
    if math.isnan(value):
        return ""
    if low == high or math.isnan(low):
        return f"{value:{form}}{unit}"
    if low == 0 and high == math.inf:
        return "unbounded"
    if low == 0 or high == math.inf:
        return f"at most {high:{form}}{unit}" if low == 0 else f"at least {low:{form}}{unit}"
    return f"{value:{form}}{unit} ({low:{form}}, {high:{form}})"


def cells(tables: Speedups) -> pd.DataFrame:
    """scaling.csv, as it is shown."""
    axis = tables.trends["axis"].iloc[0]
    gains = {"speed-up in tokens": "speedup", "in seconds": "wall_speedup"}
    gains = {gain_name(tables): "speedup"} if axis == EPOCHS else gains
    has_ratios = axis in ("parameters", "tokens") and changes_ratio(tables.scaling)
    return pd.DataFrame(
        {
            "method": row["method"],
            "rung": row["rung"],
            AXIS_LABELS[axis]: f"{row[axis]:,}",
            "tokens": f"{row['tokens']:,}",
            **({"per parameter": _ratio_text(row["tokens"] / row["parameters"])} if has_ratios else {}),
            loss_name(tables): estimate_text(row, "loss", form="#.4g"),
            **{heading: estimate_text(row, name) for heading, name in gains.items() if name in row},
            "verdict": row["verdict"],
        }
        for row in tables.scaling.to_dict("records")
    )


def on_ratio(rungs: pd.DataFrame) -> str:
    """State the tokens per parameter of these runs."""
    ratios = rungs["tokens"] / rungs["parameters"]
    if not changes_ratio(rungs):
        return f"Every rung has {_ratio_text(ratios.median())} tokens per parameter."
    span = (
        f"The runs have from {_ratio_text(ratios.min())} to {_ratio_text(ratios.max())} tokens per parameter"
    )
    return (
        f"{span}, so a trend in size is mixed with one in length."
        if rungs["parameters"].nunique() > 1
        else f"{span}."
    )


def _ratio_text(ratio: float) -> str:
    return f"{ratio:.2g}" if ratio < 10 else f"{ratio:,.0f}"


def answers(tables: Speedups, reference: str | None) -> Iterator[str]:
    for trend in tables.trends.to_dict("records"):
        name, rows = trend["method"], tables.scaling[tables.scaling["method"] == trend["method"]]
        clauses = []
        if trend["trend"] != "reference":
            clauses.append(f"its {gain_name(tables)} over {reference} is {_on_rungs(rows)}")
            clauses.append(_on_trend(trend, rows) if len(rows) > 1 else "one rung shows no trend in size")
        if trend["axis"] != EPOCHS and len(rows) > 1:
            clauses.append(_on_batch(trend) if trend["axis"] == "batch_size" else _on_forecast(trend))
        if trend.get("coordinate_check") == "failed":
            slope = trend["coordinate_slope"]
            how = f"change as width^{slope:.2f}" if math.isfinite(slope) else "diverge"
            clauses.append(
                f"its coordinate check FAILED, as activations {how}, so its settings may not transfer"
            )
        if clauses:
            yield f"{name}{' (the reference)' * (trend['trend'] == 'reference')}: {'; '.join(clauses)}."


def _on_rungs(rows: pd.DataFrame) -> str:
    return ", ".join(
        f"{estimate_text(row, 'speedup', 'x') or 'none (' + row['verdict'] + ')'} on {row['rung']}"
        for row in rows.to_dict("records")
    )


def _on_trend(trend: Row, rows: pd.DataFrame) -> str:
    growing, factor = _GROWING[trend["axis"]], estimate_text(trend, "change")
    change = f": over the ladder it is multiplied by {factor}" if factor not in ("", "unbounded") else ""
    if trend["axis"] == "parameters" and changes_ratio(rows):
        ratios = ", ".join(map(_ratio_text, rows["tokens"] / rows["parameters"]))
        change += f", but size and length are mixed, since its rungs have {ratios} tokens per parameter"
    if trend["trend"] == UNTOLD:
        return f"whether it grows, holds or fades {UNTOLD}{change}"
    return f"it {trend['trend']} as {growing} grows{change}"


def _on_forecast(trend: Row) -> str:
    speedup, loss = (
        estimate_text(trend, "forecast_speedup", "x"),
        estimate_text(trend, "forecast_loss", form="#.4g"),
    )
    found = [text for text in (speedup, loss and f"a loss of {loss}") if text]
    if not found:
        return "a forecast takes three rungs without a failed run"
    return f"the forecast at {trend['forecast_size']:,} {trend['axis']} is {' and '.join(found)}"


def _on_batch(trend: Row) -> str:
    size = estimate_text(trend, "critical_batch_size", form=".3g")
    if size in ("", "unbounded", "inf"):
        return f"its critical batch size {UNTOLD} from these batch sizes and lengths"
    return f"its critical batch size is {size} examples"


def backtests(tables: Speedups) -> Iterator[str]:
    """Each method's forecast from all the rungs but the top one, beside what that rung gave."""
    top = tables.scaling.groupby("method").tail(1).merge(tables.trends, on="method")
    for row in top.to_dict("records"):
        texts = [
            f"{label} {forecast}, measured {estimate_text(row, name, form=form)}"
            for name, label, form in (("speedup", "speed-up", ".2f"), ("loss", "loss", "#.4g"))
            if (forecast := estimate_text(row, f"backtest_{name}", form=form)) and pd.notna(row[name])
        ]
        if texts:
            yield f"{row['method']}, forecast for {row['rung']} from the rungs below: {'; '.join(texts)}."


def on_bounds(tables: Speedups, remedy: str = "Extend ladder.lengths.") -> Iterator[str]:
    rows = tables.scaling[(tables.scaling["speedup_low"] == 0) | (tables.scaling["speedup_high"] == math.inf)]
    if places := ", ".join(rows["method"] + " on " + rows["rung"]):
        yield (
            f"The {gain_name(tables)} is only a bound for {places}: its confidence interval goes beyond the "
            f"reference's runs. {remedy}"
        )


def warnings(tables: ScalingTables, plan: Plan) -> Iterator[str]:
    for row in tables.scaling.to_dict("records"):
        where = f"{row['method']} on {row['rung']}"
        if row["failed"]:
            yield f"{where} diverged or collapsed in {row['failed']} confirming run(s)."
        if row["unsettled"]:
            yield f"{where}: in {row['unsettled']} test(s) the best learning rate was the outermost allowed."
    for row in tables.trends.to_dict("records"):
        if row["undertuned"]:
            yield f"{row['method']} may be undertuned in {row['undertuned']}. Raise budget, or its range."
    if standard := [
        m.name for m in plan.workloads[0].methods if m.config["train"]["parameterization"] != "mup"
    ]:
        yield f"{', '.join(standard)} ran under the standard parameterization, and not muP."


def on_speedup(reference: str | None) -> str:
    meaning = f"A speed-up is the tokens that {reference} needs for the method's loss, over the method's."
    return f"{meaning} {_HOLDING}"


def on_method(plan: LadderPlan) -> str:
    settings = plan.settings
    covered = "seeds, tuning" if settings.tuning == "each" else "seeds, but not the one tuning,"
    meaning = on_speedup(settings.reference)
    if plan.repeats_text:
        meaning = (
            f"Data efficiency is how many times as much text {settings.reference} needs for the method's "
            f"loss, in the same steps. {_HOLDING}"
        )
    intervals = f"The {settings.level:.0%} confidence intervals"
    return f"{meaning} {intervals} cover {covered} and interpolation, each by itself."
