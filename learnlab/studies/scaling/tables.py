"""From a scaling study's finished runs to its tables."""

import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from learnlab.config.spec import RunSpec
from learnlab.engine.trial import Trial
from learnlab.monitors.coordinates import COLUMNS
from learnlab.studies.entry import Entry
from learnlab.studies.measure import Measure
from learnlab.studies.plan import Settings
from learnlab.studies.scaling import estimates
from learnlab.studies.scaling.estimates import Interval, Reached
from learnlab.studies.scaling.folder import LadderPlan, ScalingTables
from learnlab.studies.scaling.ladder import EPOCHS, sizes, width_of
from learnlab.studies.scaling.transfer import DIVERGED, FACTOR, Transfer
from learnlab.studies.search import listed
from learnlab.studies.statistics import REFERENCE_FAILED, TIE
from learnlab.studies.store.results import step_seconds
from learnlab.studies.tables import Confirmed, Outcome, Repeat, StoredSeconds, mark_collapsed, timings
from learnlab.studies.tuning.tuner import Tuner

MAX_FORECAST = 10  # times the largest rung
MAX_SLOPE = 1 / 3  # a coordinate check fails if an activation's change goes as a greater power of the width
CHECK_FAILED = "coordinate check failed"


class Climbed(NamedTuple):
    """One method on one rung. The keys are lengths, as multiples of the rung's."""

    entry: Entry
    measure: Measure
    tuned: Tuner  # on the first rung
    transfers: dict[float, list[Transfer]]  # of each search
    runs: dict[float, list[Confirmed]]  # of each repeat
    checks: list[RunSpec]
    repeats_text: bool

    @property
    def losses(self) -> np.ndarray:
        """Of each repeat at the rung's length. NaN for a run that failed."""
        return np.array([_loss(run) for run in self.runs[1]])

    @property
    def timing_noise(self) -> float:
        """The median run's time for a step, over the quickest's. It is 1 for stored results."""
        times = [step_seconds(run.history) for run in self.runs[1] if run.ran_alone_on and not run.diverged]
        return float(np.median(times) / min(times)) if times else 1.0

    @property
    def tokens(self) -> int:
        return sizes(self.entry.jobs[0].trial)["tokens"]

    def reaching(self, targets: np.ndarray, tokens: int) -> list[Reached]:
        """For each repeat: the multiple of `tokens` at which this method reaches that repeat's target."""
        unit = _steps(self.runs[1][0]) * (tokens / self.tokens)
        lengths = [_steps(own[0]) / unit for own in self.runs.values()]
        lengths = list(self.runs) if self.repeats_text else lengths
        repeats = zip(*self.runs.values(), strict=True)
        return [
            estimates.length_to_reach(lengths, list(map(_loss, runs)), target)
            for runs, target in zip(repeats, targets, strict=True)
        ]


def _loss(run: Confirmed) -> float:
    return math.nan if run.failed else run.score


def _steps(run: Confirmed) -> int:
    return run.spec.config["train"]["steps"]


def scaling_tables(
    plan: LadderPlan, axis: str, climbed: list[Climbed], root: Path, stored_seconds: StoredSeconds
) -> ScalingTables:
    settings = plan.settings
    for workload in plan.workloads:
        own = [one for one in climbed if one.entry.workload is workload]
        mark_collapsed([run for one in own for run in one.runs[1]], own[0].measure)
    outcomes = [
        Outcome(one.entry.workload, one.entry.method, one.tuned, [Repeat([run]) for run in one.runs[1]])
        for one in climbed
    ]
    timed = timings(outcomes, stored_seconds).set_index(["method", "workload"])
    seconds = timed["step_seconds"].mask(timed["on_host"])
    ladders = {name: [c for c in climbed if c.entry.method.name == name] for name in plan.extent.methods}
    references = ladders[str(settings.reference)]
    token_seconds = {
        name: seconds[name].to_numpy() * [_steps(own.runs[1][0]) / own.tokens for own in ladder]
        for name, ladder in ladders.items()
    }
    rows, trends = [], []
    for name, ladder in ladders.items():
        reached = [
            reference.reaching(own.losses, own.tokens)
            if own is not reference
            else [Reached(0.0)] * settings.seeds
            for own, reference in zip(ladder, references, strict=True)
        ]
        table = pd.DataFrame([_row(*own, settings) for own in zip(ladder, reached, strict=True)])
        table["step_seconds"] = seconds[name].to_numpy()
        ratios = (
            math.nan if plan.repeats_text else token_seconds[str(settings.reference)] / token_seconds[name]
        )
        noise = np.array([own.timing_noise for own in ladder]) * [own.timing_noise for own in references]
        for end, power in (("", 0), ("_low", -1), ("_high", 1)):
            widening = 1.0 if ladder is references else noise**power
            table[f"wall_speedup{end}"] = table[f"speedup{end}"] * ratios * widening
        trends.append(found := _trend(ladder, table, reached, references[0], axis, settings))
        if found["coordinate_check"] == "failed":
            table["verdict"] += f"; {CHECK_FAILED}"
        rows.append(table)
    return ScalingTables(
        pd.concat(rows, ignore_index=True),
        pd.DataFrame(trends),
        pd.DataFrame([row for one in climbed for row in _repeats(one, root)]).astype({"stored_run": "Int64"}),
        pd.DataFrame(
            [row for one in climbed for row in _transfers(one)],
            columns=["method", "rung", "length", "search", "lr_factor", "loss"],
        ),
    )


def _row(own: Climbed, reached: list[Reached], settings: Settings) -> dict[str, Any]:
    entry, runs, alpha = own.entry, own.runs[1], 1 - settings.level
    trial, is_reference = entry.jobs[0].trial, entry.method.name == settings.reference
    speedup = Interval(1.0, 1.0, 1.0) if is_reference else estimates.speedup(reached, alpha)
    if any(run.failed for run in runs):
        verdict = "diverged" if any(run.diverged for run in runs) else "collapsed"
    elif is_reference or math.isnan(speedup.value):
        verdict = "reference" if is_reference else REFERENCE_FAILED
    else:
        verdict = "better" if speedup.low > 1 else "worse" if speedup.high < 1 else TIE
    typical = sorted(range(len(runs)), key=lambda r: (runs[r].failed, runs[r].validation))[
        (len(runs) - 1) // 2
    ]
    chosen = own.transfers[1][settings.search_of(typical)].chosen()
    transfers = [one for searches in own.transfers.values() for one in searches]
    size = sizes(trial)
    return {
        "method": entry.method.name,
        "rung": entry.workload.name,
        "parameters": size["parameters"],
        "tokens": size["tokens"],
        "flops": _flops(trial, runs),
        **Interval(*np.clip(estimates.mean_interval(own.losses, alpha), 0, None)).columns("loss"),
        **speedup.columns("speedup"),
        **Interval().columns("wall_speedup"),
        "settings": listed({key: value for key, value in chosen.items() if key in entry.method.space}),
        "verdict": verdict,
        "batch_size": size["batch_size"],
        "width": width_of(trial),
        "failed": sum(run.failed for repeats in own.runs.values() for run in repeats),
        "lr_factor": FACTOR ** np.median([one.best for one in own.transfers[1]]),
        "unsettled": sum(one.is_unsettled for one in transfers),
        **_changes(own),
        **({EPOCHS: size[EPOCHS]} if own.repeats_text else {}),
    }


def _flops(trial: Trial, runs: list[Confirmed]) -> float:
    """Of a run, by the gradient evaluations that it was charged."""
    return float(max(run.history["grad_evals"].iloc[-1] for run in runs)) * (
        trial.problem.example_flops or math.nan
    )


def _changes(own: Climbed) -> dict[str, float]:
    """The coordinate check's, as geometric means over the searches. Infinite if a run of it diverged."""
    finals = [own.entry.result(spec).metrics for spec in own.checks]
    changes = dict.fromkeys(COLUMNS, math.nan)
    if finals and not all(final.get(COLUMNS[-1]) is not None for final in finals):
        return dict.fromkeys(COLUMNS, math.inf)
    for name in (name for name in COLUMNS if finals and all(final.get(name) for final in finals)):
        changes[name] = float(np.exp(np.mean(np.log([final[name] for final in finals]))))
    return changes


def coordinate_slope(table: pd.DataFrame) -> float:
    """The steepest power of the width among the changes in a table's rows. NaN if none was measured."""
    changes = table[list(COLUMNS)].dropna(axis="columns").to_numpy()
    if not changes.size or np.isinf(changes).any():
        return math.inf if changes.size else math.nan
    return float(max(np.polyfit(np.log(table["width"].astype(float)), np.log(changes), 1)[0], key=abs))


def _trend(
    ladder: list[Climbed],
    table: pd.DataFrame,
    reached: list[list[Reached]],
    first_reference: Climbed,
    axis: str,
    settings: Settings,
) -> dict[str, Any]:
    name, alpha, size = ladder[0].entry.method.name, 1 - settings.level, table[axis].to_numpy(float)
    is_reference, slope, tuned = name == settings.reference, coordinate_slope(table), ladder[0].tuned
    word, change = ("reference", Interval()) if is_reference else estimates.trend(size, reached, alpha)
    row = {"method": name, "axis": axis, "trend": word, **change.columns("change")}
    row["coordinate_check"] = "" if math.isnan(slope) else "passed" if abs(slope) <= MAX_SLOPE else "failed"
    row |= {"coordinate_slope": slope, "tuning_gain": float(f"{np.mean(tuned.gains()):.3g}")}
    row["undertuned"] = " ".join(dict.fromkeys([*tuned.ends_to_widen(), *tuned.undersampled()]))
    if axis == EPOCHS:  # a loss that is held up by too little text follows no power law
        return row
    if axis == "batch_size":  # all methods have one target, since a lower loss bears a larger batch
        found = np.array([own.reaching(first_reference.losses, own.tokens) for own in ladder]).T
        tokens = np.where(found[1] == 0, np.exp(found[0]) * table["tokens"].to_numpy(), np.nan)
        return row | estimates.critical_batch_size(size, tokens, alpha).columns("critical_batch_size")
    values, beyond, _ = np.array(reached).T
    speedups = np.where((beyond == 0) & (not is_reference), np.exp(values), np.nan)
    losses, flops = np.column_stack([own.losses for own in ladder]), table["flops"].to_numpy()

    def forecasts(prefix: str, rungs: slice, at: float) -> dict[str, float]:
        compute = float(estimates.power_law(size[-2:], flops[-2:])(np.array(at)))
        of_speedup = estimates.forecast(size[rungs], speedups[:, rungs], at, estimates.power_law, alpha)
        of_loss = estimates.forecast(
            flops[rungs], losses[:, rungs], compute, estimates.power_law_with_floor, alpha
        )
        columns = of_speedup.columns(f"{prefix}_speedup") | of_loss.columns(f"{prefix}_loss")
        return {f"{prefix}_size": round(at), f"{prefix}_flops": compute} | columns

    step = size[-1] / size[-2]
    row |= forecasts("forecast", slice(None), size[-1] * min(step, MAX_FORECAST))
    return row | forecasts("backtest", slice(-1 if step <= MAX_FORECAST else 0), size[-1])


def _repeats(own: Climbed, root: Path) -> list[dict[str, Any]]:
    per_step = sizes(own.entry.jobs[0].trial)["tokens"] // _steps(own.runs[1][0])
    return [
        {
            "method": own.entry.method.name,
            "rung": own.entry.workload.name,
            "length": length,
            "repeat": repeat,
            "seed": run.spec.config["seed"],
            "tokens": _steps(run) * per_step,
            "loss": run.score,
            "validation": run.validation,
            "diverged": run.diverged,
            "collapsed": run.collapsed,
            "run": run.spec.path.relative_to(root).as_posix() if run.stored_run is None else "",
            "stored_run": run.stored_run,
        }
        for length, runs in sorted(own.runs.items())
        for repeat, run in enumerate(runs)
    ]


def _transfers(own: Climbed) -> list[tuple[Any, ...]]:
    names = own.entry.method.name, own.entry.workload.name
    return [
        (*names, length, search, float(FACTOR**power), math.nan if loss == DIVERGED else loss)
        for length, searches in sorted(own.transfers.items())
        for search, one in enumerate(searches)
        for power, loss in sorted(one.losses.items())
    ]
