"""Trains runs and sweeps, here or through a launcher, and shows their progress and results."""

import contextlib
import logging
import shlex
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from omegaconf import DictConfig

from learnlab._system.cache.limit import trimming_the_cache
from learnlab._system.stopping import before_exit
from learnlab.config.arguments import Arguments, arguments_of, parse_arguments
from learnlab.config.composition import choice, is_typed, launcher_overrides, restoring_hydra_config
from learnlab.config.job_settings import LOCAL_LAUNCHERS
from learnlab.config.plain import Config, foreign_targets
from learnlab.config.spec import RunSpec
from learnlab.config.trust import importing_user_code
from learnlab.engine.multihost import unused_gpu
from learnlab.errors import Damage, Refusal, warn_of
from learnlab.report.curves_process import drawing_curves
from learnlab.report.terminal import results
from learnlab.report.terminal.progress import ProgressDisplay
from learnlab.runs.folder import RunFolder, locked
from learnlab.runs.sweep import SweepFolder, Sweeps
from learnlab.training.execution import Around, Work, execute, mend, waiting
from learnlab.training.live_logs import Logging

log = logging.getLogger(__name__)


@contextlib.contextmanager
def library_call() -> Iterator[None]:
    """Enclose a public function, which leaves its caller's process as it was."""
    with restoring_hydra_config(), importing_user_code(), trimming_the_cache():
        yield


def arguments_from(overrides: Sequence[str]) -> Arguments:
    if isinstance(overrides, str):
        raise Refusal(f"Give the overrides as a list, such as {overrides.split()}.")
    return parse_arguments(overrides)


class Runner:
    def __init__(self, quiet: bool = False, config: DictConfig | None = None, here: bool = False) -> None:
        """Take the command's `config`, which names any config folder, and a launcher to use unless `here`."""
        self.quiet, self._config, self._logging = quiet, config, Logging()
        self._launches = not here and config and choice(config, "hydra/launcher") not in LOCAL_LAUNCHERS
        if config and not self._launches and is_typed(config, "train.per_job"):
            warn_of("train.per_job", "the trials are not sent in jobs")

    def train(
        self, work: Work, path: Path, sweeps: Sweeps = (), around: Around = contextlib.nullcontext
    ) -> None:
        """Train `work`. For each sweep that it belongs to, `sweeps` lists all the trials so far."""
        with contextlib.ExitStack() as stack:
            for folder, trials in sweeps:
                stack.enter_context(locked(folder.path))
                folder.write(trials)
                stack.enter_context(_summarized_on_failure(folder))
            mend(work)
            if self._config and self._launches:
                from learnlab.api.launch import launch

                sent = [work.jobs[number].spec for number in waiting(work)]
                launch(self._config, work, path, self.quiet)
                with around(sent):  # they ran elsewhere, so this can only follow them
                    return None
            if fault := unused_gpu():
                log.warning("learnlab: warning: %s", fault)
            self._logging.root = path
            with ProgressDisplay(self.quiet) as progress:
                execute(work, progress, self._logging, around)

    def run(self, work: Work, length: Sequence[str] = ()) -> RunFolder:
        """Train one run, draw its curves and print its results. `length` has any overrides that extend it."""
        spec = work.jobs[0].spec
        folder = RunFolder(spec.path)
        with (
            self.resumable(folder.path, [spec.config], length),
            drawing_curves(folder.path, work.jobs[0].trial.budget.steps),
        ):
            self.train(work, folder.path)
        if not self.quiet:
            results.print_run(folder.record(), folder.path)
        _warn_if_useless(folder, "")
        return folder

    def sweep(
        self,
        work: Work,
        folder: SweepFolder,
        listed: Sequence[RunSpec] | None = None,
        length: Sequence[str] = (),
        around: Around = contextlib.nullcontext,
    ) -> None:
        """Train a sweep and write its summary.

        `listed` is what sweep.json is to hold, where a trial that was extended alone makes that differ.
        """
        trials = listed or [job.spec for job in work.jobs]
        with self.resumable(folder.path, [trial.config for trial in trials], length):
            self.train(work, folder.path, [(folder, trials)], around)
            self.close_sweep(folder)

    def close_sweep(self, folder: SweepFolder) -> None:
        from learnlab.report.path import plot_path
        from learnlab.report.sweep_curves import plot_sweep

        summary = folder.write_summary()
        plot_sweep(summary, folder.history(), folder.path / "curves.png")
        plot_path(summary, folder.path)
        if not self.quiet:
            results.print_sweep(summary, folder.path)
        for part in summary.by_problem().values():
            for best in part.ranked()["trial"].head(1):
                _warn_if_useless(RunFolder(folder.path / str(best)), f"trial {best} is the best. ")

    @contextlib.contextmanager
    def resumable(self, path: Path, configs: Sequence[Config], length: Sequence[str] = ()) -> Iterator[None]:
        """Say how to go on, if a signal, a full disk or a lost job stops the enclosed work."""
        command = self._resume_command(path, configs, length)

        def advise() -> None:
            if any(path.glob("*.json")):
                print(f"Stopped. Continue with:\n  {command}", file=sys.stderr, flush=True)

        try:
            with before_exit(advise):
                yield
        except (KeyboardInterrupt, OSError):
            advise()
            raise

    def _resume_command(self, path: Path, configs: Sequence[Config], length: Sequence[str]) -> str:
        words = ["learnlab", "resume", f"run={path}", *length]
        if self._config and self._launches:
            words += launcher_overrides(self._config)
        if any(map(foreign_targets, configs)):
            user_conf = self._config and arguments_of(self._config).user_conf
            words += ["trust=true", *(["--config-dir", str(user_conf)] if user_conf else [])]
        return shlex.join(words)


def _warn_if_useless(folder: RunFolder, which: str) -> None:
    if warning := folder.record().get("warning"):
        log.warning("learnlab: warning: %s%s", which, warning)


@contextlib.contextmanager
def _summarized_on_failure(folder: SweepFolder) -> Iterator[None]:
    try:
        yield
    except (Exception, KeyboardInterrupt):
        with contextlib.suppress(OSError, Damage):
            folder.write_summary()
        raise
