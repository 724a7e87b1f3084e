"""Writes one trial's folder while it trains."""

import datetime
import functools
import hashlib
import math
import platform
import subprocess
from collections.abc import Callable
from importlib import metadata
from typing import Any

import jax

from learnlab.config.plain import length_of
from learnlab.engine import multihost
from learnlab.engine.device import computing_in
from learnlab.engine.evaluate import Measurement, Position
from learnlab.engine.sharding import Named, rebuilt
from learnlab.runs.checkpoints import Owner
from learnlab.runs.folder import RunFolder
from learnlab.runs.saved_model import blank_network
from learnlab.training.assessment import assess, has_grown, likely_cause
from learnlab.training.failure import Failure
from learnlab.training.jobs import Job
from learnlab.training.live_logs import LiveLogs, Logging
from learnlab.training.throughput import throughput
from learnlab.workloads.risk import risk_of
from learnlab.workloads.symptoms import is_constant
from learnlab.workloads.trivial import errors_in_users_units

_SPLITS = ("train", "val", "test")
_PACKAGES = ("learnlab", "jax", "jaxlib", "optax", "flax", "orbax-checkpoint", "numpy", "hydra-core")


class Recorder:
    def __init__(self, job: Job, step: int, group_size: int, devices: int, logging: Logging) -> None:
        """Open the folder at `step`. `group_size` trials share its device, or `devices` share its steps."""
        self.job, self._devices = job, devices
        self.folder = RunFolder(job.spec.path)
        now = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
        self._started = (self.folder.sound_record() or {}).get("started", now)
        # The seconds so far stay in the total, and with them any doubt about whose they are.
        self._group_size = max(group_size, self.folder.origin().get("group_size", 1) if step else 1)
        self._rows: list[dict[str, float]] = []
        self.metrics: dict[str, float] = {}
        self._copies = self.folder.write_spec(job.spec)
        self.set_status("running", Position(step, 0, 0.0, {}))
        if job.encoding:
            self.folder.write_encoding(job.encoding)
        earlier = self.folder.read_history().rewind(step, job.trial.eval_every)
        self._objectives = {row["step"]: row["objective"] for row in earlier}
        self._least, self._waited = math.inf, 0  # for train.patience: the best score, and its age
        self._logs = LiveLogs(job, logging)
        for row in earlier:
            self._note_validation(row)
            self._logs.write(row)

    def add(self, evaluation: Measurement, finished: bool) -> bool:
        """Note an evaluation, and return whether the trial is still sound."""
        self._rows.append(evaluation.row)
        self._logs.write(evaluation.row)
        self.metrics = evaluation.metrics
        self._note_validation(self.metrics)
        self._objectives[evaluation.row["step"]] = objective = self.metrics["objective"]
        is_last = finished or self.is_out_of_patience
        return math.isfinite(objective) and not (
            is_last and has_grown(self.job, objective, self._objectives[0])
        )

    @property
    def is_out_of_patience(self) -> bool:
        return self._waited >= (self.job.trial.patience or math.inf)

    def _note_validation(self, row: dict[str, float]) -> None:
        watched = self.job.trial.watched
        loss = -watched.sign * row.get(watched.column(), math.nan)
        self._least, self._waited = (loss, 0) if loss < self._least else (self._least, self._waited + 1)

    def flush(self) -> None:
        if self._rows:
            self.folder.append(self._rows)
            self._rows = []

    def owner(self, position: Position) -> Owner:
        origin = {"checksums": self.job.checksums, "group_size": self._group_size}
        return Owner(self.folder.path, position, origin, self.job.trial.stable_until)

    def set_diverged(self, position: Position, failure: Failure | None = None) -> None:
        cause = likely_cause(self.job, position.step, self.metrics, failure)
        self.set_status(
            "diverged", position, cause=cause, **({"failure": failure._asdict()} if failure else {})
        )

    def set_completed(self, position: Position, memory: dict[str, int], model: Callable[[], Named]) -> None:
        """Judge and record a run that has reached its end. `model` fetches its arrays, if they are needed."""
        job, last = self.job, self.metrics.get("kept_step", position.step)
        objectives = [objective for step, objective in self._objectives.items() if step <= last]
        status, cause, warning = assess(job, self.metrics, objectives, lambda: _has_died(job, model))
        if status == "diverged":
            return self.set_diverged(position)
        trivial = job.trivial()
        extra: dict[str, Any] = {
            "metrics": _as_json(
                self.metrics | errors_in_users_units(job.trial.problem, job.data, self.metrics)
            ),
            "trivial": _as_json(trivial.metrics if trivial else {}),
            "memory": memory,
        }
        extra |= {"cause": cause} if cause else {"warning": warning}
        if position.step < job.trial.budget.steps:
            extra["stopped_early"] = True
        self.set_status(status, position, **extra)

    def set_status(self, status: str, position: Position, **extra: Any) -> None:
        self.flush()
        job = self.job
        checksums = dict(zip(("data_checksum", "code_checksum"), job.checksums, strict=True))
        facts = {
            name: fact for name, fact in job.trial.problem.facts._asdict().items() if isinstance(fact, float)
        }
        record = {
            "status": status,
            "step": position.step,
            "steps": job.trial.budget.steps,
            "eval_every": job.trial.eval_every,
            "length": length_of(job.spec.config),
            "metrics": {},
            "ranked_by": job.trial.ranked_by.column(),
            "maximized": [
                own.column(s) for own in job.trial.metrics.values() if own.maximize for s in _SPLITS
            ],
            "trivial": {},
            "cause": "",
            "seconds": {"load": job.load_seconds} | position.seconds,
            "group_size": self._group_size,
            "on_host": job.trial.parts.optimizer.runs_on_host,
            "has_model": job.spec.wants == "model",
            "started": self._started,
            **throughput(job.trial, position, environment()["device"], self._devices),
            "resolved": job.resolved(),
            "problem": job.trial.problem.describe() | {"facts": facts},
            "environment": environment() | checksums,
            "config_dir": job.spec.config_dir,
            "has_encoding": job.encoding is not None,
            "copies": self._copies,
        }
        self.folder.write_record(record | extra)
        if status != "running":
            self._logs.close(status, extra.get("metrics", {}))


def _has_died(job: Job, model: Callable[[], Named]) -> bool:
    """A linear model cannot die, and zero weights may be its optimum."""
    if not (problem := risk_of(job.trial.problem)) or problem.is_linear:
        return False
    with computing_in(problem.precision):
        fitted = blank_network(problem.network.model, problem.schema, problem.precision).arrays()
        arrays = {name: array for name, array in model().items() if not name.startswith("normalizer/")}
        return is_constant(problem, **rebuilt(fitted, arrays))


def _as_json(metrics: dict[str, float]) -> dict[str, float | None]:
    return {name: value if math.isfinite(value) else None for name, value in metrics.items()}


@functools.cache
def environment() -> dict[str, Any]:
    device = jax.local_devices()[0]
    return {
        "versions": {"python": platform.python_version()} | versions(),
        "machine": machine(),
        "device": device.device_kind,
        "platform": device.platform,
        "devices": len(multihost.devices()),
        "git_commit": _git_commit(),
    }


@functools.cache
def versions() -> dict[str, str]:
    """Of learnlab, and of the libraries that it computes with."""
    return {name: metadata.version(name) for name in _PACKAGES}


def machine() -> str:
    """Tells this machine from others, without giving its name away."""
    return hashlib.sha256(platform.node().encode()).hexdigest()[:12]


def _git_commit() -> str | None:
    """The commit of the repository that the command ran in, with -dirty if tracked files have changed."""
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    try:
        return subprocess.run(command, capture_output=True, text=True, timeout=5).stdout.strip() or None
    except (OSError, subprocess.TimeoutExpired):
        return None
