"""What Hydra does around each job, for trials that learnlab runs itself: callbacks, and hydra.job.env_set."""

import contextlib
import copy
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import JobReturn, JobStatus, env_override, run_job
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig, OmegaConf, flag_override
from omegaconf.errors import OmegaConfBaseException

from learnlab.config.arguments import arguments_of
from learnlab.config.composition import choice, restoring_hydra_config
from learnlab.config.hydra_private import Callbacks
from learnlab.config.spec import RunSpec
from learnlab.errors import Refusal

LOCAL_LAUNCHERS = ("batch", "basic")

Caller = tuple[HydraContext, TaskFunction]  # as Hydra gives them to a sweeper or a launcher


def shared_environment(config: DictConfig) -> dict[str, str]:
    """The variables of hydra.job.env_set that all trials share.

    One that differs from job to job is left to the launcher, or refused if the trials run in this process.
    """
    choices, variables = config.hydra.runtime.choices, {}
    launcher, is_grid = choices["hydra/launcher"], choices["hydra/sweeper"] == "grid"
    with _as_hydras_config(copy.deepcopy(config)) if config.hydra.job.env_set else contextlib.nullcontext():
        for name in config.hydra.job.env_set:
            try:
                variables[name] = config.hydra.job.env_set[name]
            except OmegaConfBaseException as error:
                if launcher == "batch" or (launcher == "basic" and is_grid):
                    raise Refusal(
                        f"hydra.job.env_set.{name} needs one value for all trials, which share a process: "
                        f"{str(error).splitlines()[0]}"
                    ) from error
    return variables


def job_environment(config: DictConfig) -> contextlib.AbstractContextManager[None]:
    """Set `shared_environment` for the enclosed code."""
    return env_override(shared_environment(config))


def run_as_job(config: DictConfig, task: Callable[[], object]) -> None:
    """Call `task` with what the user has asked Hydra to do around it: callbacks, logging and hydra.job.chdir.

    Hydra makes the job's folder first, so this comes after every check.
    """
    logs = choice(config, "hydra/job_logging") != "none" or bool(config.hydra.verbose)
    if not (has_callbacks(config) or logs or config.hydra.job.chdir):
        task()
        return
    config = copy.deepcopy(config)
    OmegaConf.set_readonly(config.hydra, False)
    config.hydra.job.chdir = bool(config.hydra.job.chdir)
    name, context = (
        config.hydra.job.config_name,
        HydraContext(arguments_of(config).loader(), Callbacks(config)),
    )
    context.callbacks.on_run_start(config=config, config_name=name)
    job = run_job(lambda _: task(), config, "hydra.run.dir", None, context, configure_logging=logs)
    context.callbacks.on_run_end(config=config, config_name=name, job_return=job)
    if job.status == JobStatus.FAILED:
        raise job._return_value


def has_callbacks(config: DictConfig) -> bool:
    """Any of the user's."""
    return bool(set(config.hydra.callbacks) - {"learnlab"})


def completed(spec: RunSpec, score: float) -> JobReturn:
    """What a launcher tells a sweeper of one trial."""
    return JobReturn(
        overrides=spec.overrides,
        working_dir=str(spec.path),
        status=JobStatus.COMPLETED,
        _return_value=score,
    )


class JobCallbacks:
    """Calls the user's `on_job_start` and `on_job_end` for each trial of a sweep, one call at a time."""

    def __init__(
        self,
        context: HydraContext,
        task: TaskFunction,
        config: DictConfig,
        numbers: Mapping[Path, int],
        score: Callable[[Path], float],
    ) -> None:
        self._context, self._task, self._config = context, task, config
        self._numbers, self._score, self._calling = numbers, score, threading.Lock()

    @contextlib.contextmanager
    def around(self, specs: Sequence[RunSpec]) -> Iterator[None]:
        """Enclose the training of these runs."""
        callbacks, configs, failure = self._context.callbacks, [], None
        with self._calling:
            for spec in specs:
                configs.append(config := self._job_config(spec))
                with _as_hydras_config(config):
                    callbacks.on_job_start(config=config, task_function=self._task)
        try:
            yield
        except Exception as error:
            failure = error
            raise
        finally:
            with self._calling:
                for spec, config in zip(specs, configs, strict=True):
                    with _as_hydras_config(config):
                        callbacks.on_job_end(config=config, job_return=self._result(spec, config, failure))

    def _job_config(self, spec: RunSpec) -> DictConfig:
        config = self._context.config_loader.load_sweep_config(self._config, list(spec.overrides))
        with flag_override(config.hydra, ["readonly", "struct"], False):
            config.hydra.job.num = number = self._numbers[spec.path]
            config.hydra.job.id, config.hydra.runtime.output_dir = str(number), str(spec.path)
        return config

    def _result(self, spec: RunSpec, config: DictConfig, failure: Exception | None) -> JobReturn:
        return JobReturn(
            overrides=spec.overrides,
            cfg=OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"]),
            hydra_cfg=OmegaConf.masked_copy(config, "hydra"),
            working_dir=str(Path.cwd()),
            task_name=config.hydra.job.name,
            status=JobStatus.FAILED if failure else JobStatus.COMPLETED,
            _return_value=failure or self._score(spec.path),
        )


@contextlib.contextmanager
def _as_hydras_config(config: DictConfig) -> Iterator[None]:
    """For ${hydra:...} and `HydraConfig.get()`."""
    with restoring_hydra_config():
        HydraConfig.instance().set_config(config)
        yield
