"""Measure each tuner's regret: how far its choice falls short of a dense search's, over fresh seeds.

    python scripts/benchmark/tuners.py
    python scripts/benchmark/tuners.py --workloads teacher convex --tuners adaptive random tpe

The tuners are those of `learnlab compare`, at its default budget; `tpe` is Optuna's, in the same rounds and
first ranges. The dense search is the cross-entropy method, with 240 runs over wider ranges.
Its finalists and every tuner's choices are then trained on the same fresh seeds. The best of them all on
half of those seeds is the reference for the other half, so that no luck in choosing it counts as regret.

Runs are trained in memory, and their losses kept in --folder, so the script resumes. Several copies can
run at once, on different workloads.
"""

import argparse
import functools
import json
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy

from learnlab.api.compare import planned
from learnlab.config.arguments import parse_arguments
from learnlab.engine.device import compilation_cache
from learnlab.engine.group import TrialGroup
from learnlab.studies.search import Candidate
from learnlab.studies.store.results import RunResult
from learnlab.studies.tuning.tuner import Tuner, stages
from learnlab.training.jobs import reload_data, trial_of

_TEXT = (
    "dataset.context=16 model.layers=1 model.heads=2 model.width=32 schedule.warmup_fraction=0.05 "
    "train.batch_size=8 train.steps=300 train.eval_examples=64"
)
WORKLOADS = {
    "teacher": "dataset=teacher dataset.dim=8 dataset.units=100 dataset.rows=8000 dataset.validation=0.2 "
    "model.hidden=[32,32] train.batch_size=32 train.steps=600 train.eval_examples=64",
    "convex": "dataset=digits dataset.limit=1280 model=linear regularizer=l2 regularizer.l2.weight=0.003 "
    "++optimizer.weight_decay=0 train.batch_size=64 train.epochs=32 metric=gap",
    "llama": f"dataset=tiny_shakespeare model=llama dataset.validation=0.01 dataset.test=0.01 {_TEXT}",
    "cnn": "dataset=mnist dataset.limit=6400 dataset.validation=0.02 model=cnn model.shrink=4 "
    "model.channels=[8] model.hidden=[32] train.batch_size=16 train.steps=400 train.eval_examples=64 "
    "metric=loss",
    # These two played no part in the tuner's design. Replace one that comes to.
    "mlp": "dataset=mnist dataset.limit=2000 dataset.validation=0.03 model=cnn model.shrink=4 "
    "model.channels=[] model.hidden=[48,48] train.batch_size=24 train.steps=600 train.eval_examples=64 "
    "metric=loss",
    "gpt": f"dataset=english_novels model=transformer dataset.limit=20000 dataset.eval_windows=256 {_TEXT}",
}
HELD_OUT = ("mlp", "gpt")
OPTIMIZERS = ("adamw", "momentum", "muon", "acc_sgd")
SEARCHES, GENERATIONS, POPULATION, FINALISTS = 8, 5, 48, 6
DENSE_SEED, FRESH_SEED = 1000, 2000
FRESH_SEEDS = {"teacher": 32}  # for the noisiest; the others have 8


class Pair:
    """One optimizer on one workload."""

    def __init__(self, workload: str, optimizer: str, folder: Path) -> None:
        self._workload, self._optimizer = workload, optimizer
        self._path, self._load = folder / f"{workload}-{optimizer}.jsonl", functools.cache(reload_data)
        lines = self._path.read_text(encoding="utf-8").splitlines() if self._path.exists() else []
        self._known = dict(map(json.loads, lines))
        comparison = _comparison(workload, "adaptive")
        self._entry, self._measure = self._entry_of(comparison), comparison.measures["default"]
        self._space = self._entry.method.dimensions

    def losses(self, candidate: Candidate, seed: int) -> tuple[float | None, float]:
        """After training, or None if that diverged; and before it."""
        if (key := json.dumps([candidate, seed], sort_keys=True)) not in self._known:
            steps = self._entry.pilot_specs()[0].config["train"]["steps"]
            values = candidate | {"seed": seed, "train.steps": steps, "train.eval_every": steps}
            with compilation_cache():
                group = TrialGroup.started(trial_of(self._entry.method.spec(values).config, self._load))
            first = group.evaluate()[0].row[self._measure.selecting]
            last = group.run().evaluate()[0].row[self._measure.selecting]
            self._known[key] = [last if last is not None and last < 10 * first else None, first]
            with self._path.open("a", encoding="utf-8") as file:
                print(json.dumps([key, self._known[key]]), file=file)
        return tuple(self._known[key])

    def loss(self, candidate: Candidate, seed: int) -> float:
        """A run that diverged scores what its untrained model does, as in a comparison."""
        last, first = self.losses(candidate, seed)
        return first if last is None else last

    def choices(self, tuner: str) -> list[tuple[Candidate, float]]:
        """Each search's choice, and what the tuner expects that more budget would gain."""
        comparison = _comparison(self._workload, "random" if tuner == "random" else "adaptive")
        entry, settings = self._entry_of(comparison), comparison.plan.settings
        if tuner == "tpe":
            return [(self._by_tpe(settings, search), np.nan) for search in range(SEARCHES)]
        arguments = entry.method, settings, self._measure
        tuned = Tuner(*arguments, entry.accepts)
        for stage in stages(settings):
            searches = tuned.propose(stage.candidates)
            seeds = [settings.search_seeds(search)[0] for search in range(SEARCHES)]
            tuned.add(
                searches, [self._result(c, s) for own, s in zip(searches, seeds, strict=True) for c in own], 1
            )
        return list(zip(tuned.chosen, tuned.gains(), strict=True))

    def finalists(self) -> list[Candidate]:
        """Of the dense search: the centre of its best runs, and the very best. A generation shares a seed."""
        rng, size = np.random.default_rng(0), len(self._space)
        low, high = np.array([span.reach for span in self._space.values()]).T
        population = scipy.stats.qmc.Halton(size, seed=0).random(2 * POPULATION) * 1.6 - 0.3
        points, losses = np.empty((0, size)), []
        for generation in range(GENERATIONS - 1):
            points = np.vstack([points, population := population.clip(low, high)])
            losses += [self.loss(self._candidate(own), DENSE_SEED + generation) for own in population]
            elite = points[np.argsort(losses)[: POPULATION // 3]]
            population = rng.multivariate_normal(elite.mean(axis=0), 1.5 * np.cov(elite.T), POPULATION)
        return [self._candidate(own) for own in (elite.mean(axis=0), *elite[: FINALISTS - 1])]

    def _by_tpe(self, settings: Any, search: int) -> Candidate:
        import optuna

        warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        seed, rounds = settings.search_seeds(search)[0], [stage.candidates for stage in stages(settings)]
        sampler = optuna.samplers.TPESampler(n_startup_trials=rounds[0], multivariate=True, seed=seed)
        study = optuna.create_study(sampler=sampler)
        for count in rounds:
            trials = [study.ask() for _ in range(count)]
            points = [[trial.suggest_float(key, 0, 1) for key in self._space] for trial in trials]
            for trial, point in zip(trials, points, strict=True):
                study.tell(trial, self.loss(self._candidate(point), seed))
        return self._candidate([study.best_params[key] for key in self._space])

    def _candidate(self, shares: Any) -> Candidate:
        return {key: span.value(own) for (key, span), own in zip(self._space.items(), shares, strict=True)}

    def _result(self, candidate: Candidate, seed: int) -> RunResult:
        (last, first), name = self.losses(candidate, seed), self._measure.selecting
        trivial = self._entry.jobs[0].trivial() if name == "val_loss" else None
        useless = bool(trivial) and not trivial.is_beaten({name: last}, ["val"])
        return RunResult({name: last}, lambda: pd.DataFrame({name: [first]}), useless=useless)

    def _entry_of(self, comparison: Any) -> Any:
        return next(entry for entry in comparison.entries if entry.method.name == self._optimizer)


@functools.cache
def _comparison(workload: str, tuner: str) -> Any:
    words = [f"optimizers=[{','.join(OPTIMIZERS)}]", f"tuner={tuner}", f"seeds={SEARCHES}"]
    arguments = parse_arguments([*words, *WORKLOADS[workload].split(), "hydra.run.dir=outputs/unused"])
    return planned(arguments.compose_command("compare"))


def regrets(pair: Pair, tuners: list[str], seeds: range) -> pd.DataFrame:
    """A row for each tuner and search. Regret and the expected gain are shares of the reference's loss."""
    rows = [(tuner, *choice) for tuner in tuners for choice in pair.choices(tuner)]
    candidates = [candidate for _, candidate, _ in rows] + pair.finalists()
    losses = np.array([[pair.loss(candidate, seed) for seed in seeds] for candidate in candidates])
    first, second = (half.mean(axis=1) for half in np.hsplit(losses, 2))
    reference = (first[second.argmin()] + second[first.argmin()]) / 2
    table = pd.DataFrame(rows, columns=["tuner", "candidate", "expected"]).drop(columns="candidate")
    regret = losses[: len(rows)].mean(axis=1) / reference - 1
    return table.assign(regret=regret, expected=table["expected"] / reference)


def summarize(table: pd.DataFrame) -> None:
    pairs = table.groupby(["workload", "optimizer"], sort=False)
    medians = table.pivot_table("regret", ["workload", "optimizer"], "tuner", "median", sort=False)

    def p_worse(rows: pd.DataFrame) -> float:
        adaptive, random = (rows["regret"][rows["tuner"] == tuner] for tuner in ("adaptive", "random"))
        return scipy.stats.mannwhitneyu(adaptive, random, alternative="greater").pvalue

    print("Median regret, %; and the p-value of a test that the adaptive tuner is worse than the random")
    print((100 * medians).assign(p=pairs[["tuner", "regret"]].apply(p_worse)).round(2).to_string())
    scaled = table.join(medians["random"].rename("unit"), on=["workload", "optimizer"])
    scaled = scaled.assign(ratio=scaled["regret"] / scaled["unit"])
    is_held_out = scaled["workload"].isin(HELD_OUT)
    for name, rows in (("All", scaled), ("Design", scaled[~is_held_out]), ("Held out", scaled[is_held_out])):
        for tuner, own in rows.groupby("tuner", sort=False):
            regret, ratio, expected = own[["regret", "ratio", "expected"]].median()
            print(
                f"{name}, {tuner}: median regret {regret:.2%}; median share of its pair's random regret "
                f"{ratio:.2f}; median expected gain {expected:.2%}"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--optimizers", nargs="+", choices=OPTIMIZERS, default=list(OPTIMIZERS))
    parser.add_argument("--tuners", nargs="+", default=["adaptive", "random"])
    parser.add_argument("--folder", type=Path, default=Path("outputs/tuners"))
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    tables = []
    for workload in options.workloads:
        for optimizer in options.optimizers:
            seeds = range(FRESH_SEED, FRESH_SEED + FRESH_SEEDS.get(workload, 8))
            table = regrets(Pair(workload, optimizer, options.folder), options.tuners, seeds)
            tables.append(table.assign(workload=workload, optimizer=optimizer))
    summarize(pd.concat(tables, ignore_index=True))


if __name__ == "__main__":
    main()
