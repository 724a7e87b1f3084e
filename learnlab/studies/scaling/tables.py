"""From a scaling study's finished runs to its tables."""

import itertools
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
from learnlab.studies.scaling import estimates, findings
from learnlab.studies.scaling.estimates import Interval, Speedup
from learnlab.studies.scaling.folder import LadderPlan, ScalingTables
from learnlab.studies.scaling.ladder import EPOCHS, sizes, width_of
from learnlab.studies.scaling.means import Means
from learnlab.studies.scaling.transfer import DIVERGED, FACTOR, Transfer
from learnlab.studies.search import listed
from learnlab.studies.store.results import step_seconds
from learnlab.studies.tables import Confirmed, Outcome, Repeat, StoredSeconds, mark_collapsed, timings
from learnlab.studies.tuning.tuner import Tuner

MAX_SLOPE = 1 / 3  # a coordinate check fails if an activation's change goes as a greater power of the width
LEAST_DRIFT = (
    1.5  # and differs by more than this factor over the ladder, as rounded layer sizes alone may not
)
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
        """A row for each repeat, and a column for each length, the rung's first. NaN if a run failed."""
        return np.array(
            [[math.nan if run.failed else run.score for run in own] for own in self.runs.values()]
        ).T

    @property
    def loss(self) -> Means:
        """At the rung's length."""
        return Means.paired(self.losses[:, :1])

    @property
    def timing_noise(self) -> float:
        """The median run's time for a step, over the quickest's. It is 1 for stored results."""
        times = [step_seconds(run.history) for run in self.runs[1] if run.ran_alone_on and not run.diverged]
        return float(np.median(times) / min(times)) if times else 1.0

    @property
    def tokens(self) -> int:
        return sizes(self.entry.jobs[0].trial)["tokens"]

    def lengths(self, tokens: int) -> list[float]:
        """Of its runs, as multiples of `tokens`."""
        if self.repeats_text:
            return list(self.runs)
        unit = _steps(self.runs[1][0]) * (tokens / self.tokens)
        return [_steps(own[0]) / unit for own in self.runs.values()]

    def speedup_over(self, reference: "Climbed", alpha: float) -> Speedup:
        return estimates.speedup(
            reference.lengths(self.tokens), Means.paired(reference.losses), self.loss, alpha
        )

    def tokens_to_reach(self, targets: np.ndarray) -> list[float]:
        """For each repeat, which has a target of its own."""
        lengths, repeats = self.lengths(self.tokens), zip(self.losses, targets, strict=True)
        return [self.tokens * estimates.length_to_reach(lengths, *repeat) for repeat in repeats]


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
        pairs = zip(ladder, references, strict=True)
        speedups = [own.speedup_over(other, 1 - settings.level) for own, other in pairs if own is not other]
        table = pd.DataFrame([_row(*own, settings) for own in itertools.zip_longest(ladder, speedups)])
        table["step_seconds"] = seconds[name].to_numpy()
        ratios = (
            math.nan if plan.repeats_text else token_seconds[str(settings.reference)] / token_seconds[name]
        )
        noise = np.array([own.timing_noise for own in ladder]) * [own.timing_noise for own in references]
        for end, power in (("", 0), ("_low", -1), ("_high", 1)):
            widening = 1.0 if ladder is references else noise**power
            table[f"wall_speedup{end}"] = table[f"speedup{end}"] * ratios * widening
        trends.append(found := _trend(ladder, table, speedups, references[0], axis, settings))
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


def _row(own: Climbed, speedup: Speedup | None, settings: Settings) -> dict[str, Any]:
    entry, runs, trial = own.entry, own.runs[1], own.entry.jobs[0].trial
    failure = (
        "diverged" if any(run.diverged for run in runs) else "collapsed" * any(run.failed for run in runs)
    )
    found = findings.rung_columns(own.loss, speedup, failure, 1 - settings.level)
    verdict = found.pop("verdict")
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
        **found,
        **Interval().columns("wall_speedup"),
        "settings": listed({key: value for key, value in chosen.items() if key in entry.method.space}),
        "verdict": verdict,
        "batch_size": size["batch_size"],
        "width": width_of(trial),
        "failed": sum(run.failed for repeats in own.runs.values() for run in repeats),
        "lr_factor": FACTOR ** np.median([one.best for one in own.transfers[1]]),
        "unsettled": sum(one.is_unsettled for one in transfers),
        **_changes(own),
        "tokens_per_parameter": size["tokens"] / (size["parameters"] or math.nan),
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


def _check_verdict(slope: float, widths: pd.Series) -> str:
    drift = (widths.max() / widths.min()) ** abs(slope)
    return "failed" if abs(slope) > MAX_SLOPE and drift > LEAST_DRIFT else "passed"


def _trend(
    ladder: list[Climbed],
    table: pd.DataFrame,
    speedups: list[Speedup],
    first_reference: Climbed,
    axis: str,
    settings: Settings,
) -> dict[str, Any]:
    alpha, slope, tuned = 1 - settings.level, coordinate_slope(table), ladder[0].tuned
    row = findings.trend_columns(table, axis, speedups, alpha)
    row["coordinate_check"] = "" if math.isnan(slope) else _check_verdict(slope, table["width"])
    row |= {"coordinate_slope": slope, "tuning_gain": float(f"{np.mean(tuned.gains()):.3g}")}
    row["undertuned"] = " ".join(dict.fromkeys([*tuned.ends_to_widen(), *tuned.undersampled()]))
    if axis == EPOCHS:  # a loss that is held up by too little text follows no power law
        return row
    if axis == "batch_size":  # all methods have one target, since a lower loss bears a larger batch
        tokens = np.array([own.tokens_to_reach(first_reference.losses[:, 0]) for own in ladder]).T
        found = estimates.critical_batch_size(table[axis].to_numpy(float), tokens, alpha)
        return row | found.columns("critical_batch_size")
    losses = Means.joined([own.loss for own in ladder])
    return row | findings.forecast_columns(table, axis, losses, speedups, alpha)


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
