"""Runs numbered jobs through the launcher that a config chooses, such as submitit_slurm."""

import copy
from collections.abc import Callable
from pathlib import Path

from hydra.core.plugins import Plugins
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf

from learnlab.config.arguments import arguments_of
from learnlab.config.hydra_private import Callbacks
from learnlab.config.job_settings import job_environment
from learnlab.config.overrides import quoted
from learnlab.config.plain import literal


def launch_jobs(config: DictConfig, folder: Path, count: int, job: Callable[[DictConfig], None]) -> None:
    """Call `job` for each number, which is the key `job` of its config. Raises what a job raised."""
    config = copy.deepcopy(config)
    OmegaConf.set_readonly(config.hydra, False)
    config.hydra.sweep.dir = literal(str(folder))
    # A launcher composes a config for each job, and makes it a folder. A job needs neither, and stays in the
    # command's directory, from which the user's code may read.
    own = [f"hydra.sweep.dir={quoted(literal(str(folder)))}", "hydra.sweep.subdir=.", "hydra.job.chdir=false"]
    context = HydraContext(arguments_of(config).loader(), Callbacks())
    launcher = Plugins.instance().instantiate_launcher(context, job, config)
    try:
        with job_environment(config):  # inherited, they are set before a job imports JAX
            results = launcher.launch([[*own, f"+job={number}"] for number in range(count)], 0)
    except RuntimeError as error:  # submitit's, for a job that was refused, cancelled or lost
        reason = str(error).partition("\n")[0]
        raise ChildProcessError(
            f"A job did not finish, and others may still be running. The logs are in {folder}. "
            f"The launcher says: {reason}"
        ) from error
    for result in results:
        _ = result.return_value  # raises what the job raised
