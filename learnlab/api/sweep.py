"""What the `grid` sweeper and the `batch` launcher do."""

import contextlib
import math
from collections.abc import Sequence
from typing import Any

from omegaconf import DictConfig

from learnlab._system.files import absolute
from learnlab.api.runner import Runner
from learnlab.config.arguments import arguments_of
from learnlab.config.composition import grid, sweep_specs, swept_keys
from learnlab.config.job_settings import Caller, JobCallbacks, completed, has_callbacks
from learnlab.config.spec import RunSpec
from learnlab.runs.folder import RunFolder
from learnlab.runs.sweep import SweepFolder
from learnlab.training.execution import Around, prepare

TIE_BREAK = 1e-9  # the most weight that the validation loss has beside an accuracy


def sweep_grid(
    config: DictConfig, overrides: Sequence[str], quiet: bool = False, hydra: Caller | None = None
) -> SweepFolder:
    """Check every trial before any starts; then train them."""
    loader, params = arguments_of(config).loader(), config.hydra.sweeper.params or {}
    jobs = grid(loader, [*(f"{key!s}={values}" for key, values in params.items()), *overrides])
    folder = SweepFolder(absolute(config.hydra.sweep.dir))
    specs = sweep_specs(loader, config, jobs, 0)
    folder.check(specs)
    Runner(quiet, config).sweep(prepare(specs), folder, around=_callbacks(hydra, config, specs, 0))
    return folder


def launch_batch(
    config: DictConfig,
    jobs: Sequence[Sequence[str]],
    first: int,
    hydra: Caller | None = None,
) -> list[Any]:
    """Train one batch of another sweeper's trials."""
    folder = SweepFolder(absolute(config.hydra.sweep.dir))
    specs = sweep_specs(arguments_of(config).loader(), config, jobs, first)
    if not first:
        folder.check(specs)
    earlier = folder.specs()[:first] if first else []
    runner = Runner(config=config)
    with runner.resumable(folder.path, [spec.config for spec in specs]):
        runner.train(
            prepare(specs),
            folder.path,
            [(folder, [*earlier, *specs])],
            _callbacks(hydra, config, specs, first),
        )
    return [completed(spec, score(RunFolder(spec.path), config)) for spec in specs]


def _callbacks(hydra: Caller | None, config: DictConfig, specs: Sequence[RunSpec], first: int) -> Around:
    """They need a composed config for each trial, which is slow, so only callbacks of the user's get one."""
    if hydra is None or not has_callbacks(config):
        return contextlib.nullcontext
    numbers = {spec.path: number for number, spec in enumerate(specs, first)}
    return JobCallbacks(*hydra, config, numbers, lambda path: score(RunFolder(path), config)).around


def close_other_sweep(config: DictConfig) -> None:
    """Give a summary to the sweep of any sweeper but `grid`, which closes its own."""
    if config.hydra.runtime.choices["hydra/sweeper"] == "grid":
        return
    folder = SweepFolder(absolute(config.hydra.sweep.dir))
    if not folder.exists():
        folder.write([RunFolder(path.parent).spec() for path in sorted(folder.path.rglob("run.json"))])
    Runner().close_sweep(folder)


def score(folder: RunFolder, command: DictConfig) -> float:
    """What a trial tells its sweeper: a number that puts the trials in the order of the sweep's own ranking.

    It is the ranking metric, which for an accuracy is minimized as the error and for a loss is maximized as
    its negative. A trial that failed, or that cannot be ranked, has the worst score.
    """
    record, maximizes = folder.record(), _maximizes(command.hydra.sweeper)
    metrics = record["metrics"] if record["status"] == "finished" else {}
    is_per_byte = "val_perplexity" in metrics and "dataset.tokenizer" in swept_keys(command)
    name = "val_bits_per_byte" if is_per_byte else record["ranked_by"]
    if (value := metrics.get(name)) is None:
        return -math.inf if maximizes else math.inf
    if name not in record["maximized"]:
        return -value if maximizes else value
    value -= TIE_BREAK * math.atan(math.inf if (loss := metrics.get("val_loss")) is None else loss)
    return value if maximizes else 1 - value


def _maximizes(sweeper: DictConfig) -> bool:
    """By the key that Optuna's sweeper has for it."""
    return "maximize" in str(sweeper.get("direction", "")).lower()
