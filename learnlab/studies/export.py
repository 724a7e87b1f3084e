"""Writes a finished study as a suite or a ladder, whose stored results others can compare against."""

import dataclasses
import functools
import math
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import yaml

from learnlab._system import hardware
from learnlab._system.files import write_text
from learnlab.config.commands import command
from learnlab.engine.device import compilation_cache
from learnlab.errors import Refusal
from learnlab.monitors.coordinates import COLUMNS
from learnlab.runs.folder import RunFolder
from learnlab.runs.sweep import Sweeps
from learnlab.studies.comparison import Comparison
from learnlab.studies.entry import Entry
from learnlab.studies.measure import Measure
from learnlab.studies.plan import label_refusals
from learnlab.studies.store.files import Baseline, Provenance, StoredRun, own_values, write_results
from learnlab.studies.store.probes import Probes, evaluations
from learnlab.studies.store.results import MEMORY, RunResult, step_seconds
from learnlab.studies.store.validity import described
from learnlab.training.execution import Work, waiting
from learnlab.training.jobs import make_jobs, reload_data
from learnlab.training.recorder import environment

REPLAY_TOLERANCE = 0.01
_DRAWN = ("gap", "train_loss", "val_loss", "val_accuracy")  # in a report
_HEADER = "# Written by `learnlab export`, which may replace it.\n"


@compilation_cache()
def export_study(study: Comparison, root: Path, name: str) -> Path:
    """Write GROUP/NAME.yaml and GROUP/NAME/ under `root`. A suite's own YAML file stays as it is."""
    plan, place = study.plan, root / study.folder.group / name
    option = place.with_name(f"{name}.yaml")
    is_users = option.exists() and not option.read_text(encoding="utf-8").startswith(_HEADER)
    if is_users and name != plan.suite:
        raise Refusal(f"{option} defines another {study.folder.group}. Choose another name.")
    if plan.settings.seconds:
        raise Refusal("Runs that are equal in seconds hold for one machine, and cannot be stored.")
    if not is_users and plan.definition is None:
        raise Refusal(
            f"{study.folder.path} lacks its definition. Give its command again, which trains nothing."
        )
    study.run(_refuse_training)
    probes, runs = Probes(functools.cache(reload_data)), list[tuple[Baseline, StoredRun]]()
    for entry in study.entries:
        with label_refusals(entry.method.name, entry.workload.name):
            baseline = _baseline(study, entry, probes)
        runs += [(baseline, run) for run in _runs(study, entry)]
    words = [*plan.overrides, *(["--config-dir", Path(plan.config_dir).name] if plan.config_dir else [])]
    made = command("scale" if study.folder.group == "ladder" else "compare", words)
    provenance = Provenance(command=made, hardware=hardware.description(), versions=environment()["versions"])
    write_results(place, provenance, plan.settings, runs)
    if not is_users:
        write_text(option, _HEADER + yaml.safe_dump(plan.definition, sort_keys=False, allow_unicode=True))
    return option


def _refuse_training(title: str, work: Work, sweeps: Sweeps) -> None:
    if missing := waiting(work):
        raise Refusal(
            f"{work.jobs[missing[0]].spec.path} is not finished. `learnlab resume` finishes the study."
        )


def _baseline(study: Comparison, entry: Entry, probes: Probes) -> Baseline:
    """Probes describe today's code. So a run's start is replayed, to show that the same code trained it."""
    if not entry.method.config.get("optimizer"):
        raise Refusal("Only a method with an optimizer can be stored.")
    baseline = described(entry.workload, entry.method, probes)
    # On a ladder, runs of other lengths follow these.
    finals = [spec for stage, spec in study.log[entry].values() if stage == "final"][
        : study.plan.settings.seeds
    ]
    trained = [spec for spec in finals if not study.store.is_stored(spec)]
    for spec in [spec for spec in trained if RunFolder(spec.path).record()["status"] != "diverged"][:1]:
        now = next(evaluations(make_jobs([spec], reload_data)[0]))["objective"]
        if not math.isclose(
            now, then := entry.result(spec).history()["objective"][1], rel_tol=REPLAY_TOLERANCE
        ):
            raise Refusal(
                f"{spec.path} reached the objective {then:.5g} at its first evaluation, and now reaches "
                f"{now:.5g}. Export where and with what it was trained, or compare again in another folder."
            )
    results = [entry.result(spec) for spec in finals]
    if any(run.on_host or run.ran_alone_on != environment()["device"] for run in results):
        return baseline
    return dataclasses.replace(
        baseline,
        device=results[0].ran_alone_on,
        step_seconds=float(f"{min(step_seconds(run.history()) for run in results):.3g}"),
        probe_seconds=float(f"{probes.step_seconds(entry.method):.3g}"),
    )


def _runs(study: Comparison, entry: Entry) -> Iterator[StoredRun]:
    method, measure = entry.method, study.measures[entry.workload.name]
    for stage, spec in study.log[entry].values():
        yield StoredRun(stage, own_values(method, spec.config), _kept(entry.result(spec), stage, measure))
    if tuner := study.tuners.get(entry):
        for search, (chosen, gain) in enumerate(zip(tuner.chosen, tuner.gains(), strict=True)):
            values = chosen | {"seed": study.plan.settings.search_seeds(search)[0]}
            metrics = {"tuning_gain": gain} if math.isfinite(gain) else {}
            yield StoredRun("choice", values, RunResult(metrics, pd.DataFrame))


def _kept(result: RunResult, stage: str, measure: Measure) -> RunResult:
    """What a study reads of a run at this stage. Of a tuning run, that is no test metric."""
    stage = "final" if stage == "replicate" else stage
    names = {"final": [measure.selecting, measure.reporting, *measure.others, *MEMORY], "check": COLUMNS}.get(
        stage, [measure.selecting]
    )
    names = [*names, *(["val_loss"] if measure.is_share else [])]  # it decides between equal accuracies
    metrics = {name: result.metrics[name] for name in names if result.metrics.get(name) is not None}
    is_tuning = stage in ("tuning", "transfer")
    metrics |= {"useless": 1} if is_tuning and result.useless else {}
    metrics |= {"collapsed": 1} if stage == "final" and result.collapsed else {}
    if stage == "check" or (is_tuning and measure.selecting in metrics):
        return RunResult(metrics, pd.DataFrame)
    history = result.history()
    shown = {"pilot": [], "final": [measure.selecting, *_DRAWN]}.get(stage, [measure.selecting])
    columns = [name for name in dict.fromkeys(["step", "grad_evals", *shown]) if name in history]
    return RunResult(metrics, lambda: history[columns])
