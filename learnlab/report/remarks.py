"""The sentences that explain and qualify a comparison's verdicts, on the terminal and on the page alike."""

import math
from collections.abc import Iterator

import pandas as pd

from learnlab.config.plain import leaves
from learnlab.report.labels import is_share, metric_label, sentence_case, split_of
from learnlab.report.precision import SCORE_PRECISION, Precision
from learnlab.report.tables import Row, cell
from learnlab.report.verdicts import BASES, Verdicts
from learnlab.studies.plan import Method, Plan, Settings
from learnlab.studies.profiles import MAX_RATIO
from learnlab.studies.search import LEARNING_RATE
from learnlab.studies.statistics import MAX_REPEATS, POWER, REFERENCE_FAILED, SPREAD_UNKNOWN, TIE
from learnlab.studies.store.files import StoredResults

COST_TOLERANCE = 0.1  # how far a method's cost may be from the allowance without a warning
SECONDS_TOLERANCE = 0.25
_FAILURES = {
    "diverged": "scores what its untrained model does",
    "collapsed": "ended no better than the trivial predictor",
}


def on_metrics(metrics: Row, name: str | None) -> str:
    """State the metric that ranks a run or a setting, on validation and on test data."""
    if name is None or pd.isna(metrics.get(name)):
        return ""
    split, kind = split_of(name)
    names = [name, f"test_{kind}"] if split == "val" and pd.notna(metrics.get(f"test_{kind}")) else [name]
    texts = [f"{metric_label(key)} {cell(metrics[key], is_share(key)).text}" for key in names]
    return f"{sentence_case(', '.join(texts))}."


def on_score(settings: Settings) -> str:
    cost = "seconds" if settings.seconds else "gradient evaluations"
    return (
        f"The overall score is for speed to each workload's target: 1 for the fewest {cost} on all of them, "
        f"0 for {MAX_RATIO:g} times the fewest or more, or for missing the targets."
    )


def on_step_time(timings: pd.DataFrame) -> str:
    text = "Step time is a multiple of the quickest method's."
    is_mixed = timings["stored"].any() and not timings["stored"].all()
    text += " The stored methods' is scaled to this machine, and rough." if is_mixed else ""
    hosted = ", ".join(timings["method"][timings["on_host"]].unique())
    return text + (f" PyTorch steps {hosted} uncompiled, which is slow on a small model." if hosted else "")


def on_search(settings: Settings) -> str:
    seeds = "one seed" if settings.tuning_seeds == 1 else f"{settings.tuning_seeds} seeds"
    way = "with halving" if settings.halving else f"by the {settings.tuner} tuner"
    return f"up to {settings.budget} candidates on {seeds} {way}"


def on_confirmation(settings: Settings) -> str:
    """Of one search's choice."""
    seeds = settings.confirming_seeds * settings.seeds // settings.searches
    return "a fresh seed" if seeds == 1 else f"{seeds} fresh seeds"


def on_gain(settings: Settings) -> str:
    if settings.tuner == "adaptive":
        return (
            "Tuning gain is the tuner's estimate of what a larger budget could add to the validation score."
        )
    return "Tuning gain is what the second half of the budget added to the validation score."


def on_intervals(settings: Settings) -> str:
    pairs = (
        "all pairs"
        if settings.reference is None
        else f"the number of methods compared with {settings.reference}"
    )
    paired = f"Differences and ratios are paired, and corrected for {pairs}."
    intervals = f"{100 * settings.level:g}% confidence intervals over {settings.seeds}"
    if settings.tuning == "each":
        return f"{intervals} repeats, each tuned afresh, so they include tuning variance. {paired}"
    return (
        f"{intervals} seeds. {paired} Each method was tuned once, so a verdict is about its tuned "
        "hyperparameters: another search may give another."
    )


def on_provenance(stored: StoredResults) -> str:
    made = stored.provenance
    return f"They were made on {made.hardware}, with JAX {made.versions.get('jax')}."


def on_rank(table: pd.DataFrame, reference: str | None) -> str:
    """Sum up a table of verdicts, best method first: where the reference stands, or else which one leads."""
    names, first = list(table["method"]), table.iloc[0]
    by = "overall score" if "score" in table else metric_label(first["metric"])
    if len(names) == 1:
        sentences = [f"{names[0]} is the only method, so there is no ranking."]
    elif reference:
        sentences = [f"By {by}, {reference} ranks {1 + names.index(reference)} of {len(names)}."]
    else:
        sentences = [
            f"By {by}, {first['method']} leads." if first["verdict"] == "best" else "No method leads."
        ]
    groups = {
        "better": "Detectably better",
        TIE: "No detectable difference",
        "worse": "Detectably worse",
        REFERENCE_FAILED: f"Not ranked against it, since a run of {reference} failed",
        SPREAD_UNKNOWN: "One seed cannot tell",
        "diverged": "Diverged",
        "collapsed": "Collapsed",
    }
    for verdict, label in groups.items():
        if methods := list(table["method"][table["verdict"] == verdict]):
            sentences.append(f"{label}: {', '.join(methods)}.")
    return " ".join(sentences)


def on_cost(verdicts: Verdicts) -> str:
    name, target = verdicts.measure.selecting, verdicts.records[0]["target"]
    if pd.isna(target):
        return "Every method diverged or collapsed, so there is no leader and no target."
    value = format(target, ".2%" if is_share(name) else ".4g")
    return f"Cost is the median of the gradient evaluations until the {metric_label(name)} reaches {value}."


def on_powers(table: pd.DataFrame, settings: Settings, precision: Precision = SCORE_PRECISION) -> list[str]:
    texts = {row["method"]: on_power(row, precision, settings) for row in table.to_dict("records")}
    return [f"{method}: {text}" for method, text in texts.items() if text]


def on_power(row: Row, precision: Precision, settings: Settings) -> str:
    """For a method that has no detectable difference: the detectable effect, and the seeds needed."""
    if row["verdict"] != TIE or pd.isna(row["detectable"]):
        return ""
    if row["detectable"] == 0:
        return "Its scores are the same in every repeat as those that it is compared with."
    ratio = row.get("detectable_ratio", math.nan)  # overall scores have no ratios
    if pd.isna(ratio):
        size = f"difference of {precision.amount(row['detectable'])}"
    else:
        size = f"ratio of {ratio:.{3 if ratio >= 1.01 else 6}g}"  # one near 1 would be rounded to 1
    found = f"A {size} would be detected {POWER:.0%} of the time."
    if row["detectable"] > 1 and ("score" in row or precision.scale == 100):  # more than the whole scale
        found = f"With {settings.seeds} repeats, no difference would be detected reliably."
    if pd.isna(more := row["more_seeds"]):
        return f"{found} One as small as that seen would take over {MAX_REPEATS:,} repeats."
    total = settings.seeds + more
    return f"{found} To detect one of the size seen, raise seeds to about {total:.0f} ({more:.0f} more)."


def warnings(row: Row, verdicts: Verdicts, settings: Settings) -> Iterator[str]:
    workload, method = verdicts.workload, verdicts.workload.method(row["method"])
    if row["verdict"] in ("better", "worse"):  # which more tuning of the losing method might overturn
        base = next(own for own in verdicts.records if own["verdict"] in BASES)
        loser = row if row["verdict"] == "worse" else base
        if loser["tuning_gain"] > abs(row["difference"]):
            gain = verdicts.precision.amount(loser["tuning_gain"])
            yield (
                f"More tuning could gain {loser['method']} {gain}, which exceeds the difference. "
                "Raise budget."
            )
    for failure, meaning in _FAILURES.items():
        if row[failure]:
            yield (
                f"It {failure} in {row[failure]} of {settings.seeds} repeats, so it cannot lead. "
                f"Each such run {meaning}."
            )
    for key, end in zip(row["at_edge"].split(), row["widen"].split(), strict=False):
        yield (
            f"{key} chosen at the edge of the range, and scores still improve as it nears "
            f"{method.space[key][end]:g}. Widen the range: {'raise' if end == 'high' else 'lower'} "
            f"{_search_key(key)}.{end}."
        )
    if keys := ", ".join(row["undersampled"].split()):
        yield (
            f"For {keys}, the best value was among the outermost tried, and "
            f"budget={settings.budget} is too small to say whether better lies beyond. Raise budget."
        )
    if not method.config.get("optimizer"):
        yield "It fits by a solver of its own, so its cost is not held to the others'."
    elif settings.seconds:
        if not row["diverged"] and abs(row["seconds"] / settings.seconds - 1) > SECONDS_TOLERANCE:
            yield f"It trained for {row['seconds']:.3g} s, of {settings.seconds:g} allowed."
    elif not row["diverged"] and abs(row["grad_evals"] / workload.grad_evals - 1) > COST_TOLERANCE:
        yield f"It spent {row['grad_evals']:,} gradient evaluations, of {workload.grad_evals:,} allowed."
    yield from _unlike_treatment(method, workload.methods)


def _unlike_treatment(method: Method, methods: list[Method]) -> Iterator[str]:
    config, typed = dict(leaves(method.config)), method.spec({}).typed
    for key in dict.fromkeys(key for other in methods for key in other.space):
        if (
            key.startswith("optimizer.")
            and key not in {*method.space, *typed}
            and type(config.get(key)) in (int, float)
        ):
            rival = next(other.name for other in methods if key in other.space)
            yield f"{key} is tuned for {rival}, and not here. Give it a range: {_search_key(key)}."
    scaled = [other.name for other in methods if _tunes_roles(other)]
    are_fixed = any(key.startswith("optimizer.lr_scale") for key in typed)
    if scaled and LEARNING_RATE in method.space and not _tunes_roles(method) and not are_fixed:
        yield f"Learning rates by role are tuned for {scaled[0]}, and not here."
    warmed = [other.name for other in methods if _warms_up(other)]
    if warmed and method.config.get("optimizer") and not _warms_up(method):
        yield f"It has no warm-up, and {warmed[0]} has."


def _tunes_roles(method: Method) -> bool:
    return any(key.startswith("optimizer.lr_scale") for key in method.space)


def _warms_up(method: Method) -> bool:
    schedule = method.config.get("schedule") or {}
    is_set = any(key.endswith("warmup") for key in (*method.shares, *method.space))
    return is_set or bool(schedule.get("warmup") or schedule.get("warmup_fraction"))


def _search_key(key: str) -> str:
    node, _, name = key.partition(".") if key.startswith("optimizer.") else key.rpartition(".")
    return f"{node}.search.{name}"


def on_unfit_regularizers(plan: Plan) -> list[str]:
    """Which methods trained on a workload without a regularizer that they have on the others."""
    lines, used = [], {name: set[str]() for name in plan.extent.methods}
    for method in plan.methods:
        used[method.name].update(method.config.get("regularizer") or ())
    for workload in plan.workloads:
        if (plan.definition or {}).get("workloads", {}).get(workload.name, {}).get("optional_regularizers"):
            lacking = (used[own.name] - set(own.config.get("regularizer") or ()) for own in workload.methods)
            if names := ", ".join(sorted(set().union(*lacking))):
                lines.append(f"These cannot act on {workload.name}, and are left out there: {names}.")
    return lines


def on_versions(plan: Plan) -> list[str]:
    """What was tried in a comparison's folder, and is in none of its tables."""
    present = plan.extent.methods
    lines = [
        f"{count} versions of {name} were tried here. The confidence intervals do not allow for that choice."
        for name, count in plan.versions.items()
        if name in present and count > 1
    ]
    dropped = [name for name in plan.versions if name not in present]
    return lines + ([f"Tried here, and dropped from the tables: {', '.join(dropped)}."] if dropped else [])
