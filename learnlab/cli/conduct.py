"""Carries out prepared work, here or through a launcher, and closes it with a picture and a table."""

import contextlib
import shlex
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from omegaconf import DictConfig

from learnlab.cli.arguments import arguments_of
from learnlab.report import closing
from learnlab.report.progress import ProgressDisplay
from learnlab.runs.config import Config, foreign_targets
from learnlab.runs.folder import RunFolder, locked
from learnlab.runs.idle import typed_keys, warn_of
from learnlab.runs.sweep import SweepFolder, Sweeps
from learnlab.runs.training import Work, execute

_LOCAL = ("batch", "basic")


class Conductor:
    def __init__(self, quiet: bool = False, config: DictConfig | None = None, here: bool = False) -> None:
        """The command's own `config` names any config folder, and a launcher to use unless `here`."""
        self.quiet, self._config = quiet, config
        self._launches = not here and config and config.hydra.runtime.choices["hydra/launcher"] not in _LOCAL
        if config and not self._launches and "train.per_job" in typed_keys(arguments_of(config).overrides):
            warn_of("train.per_job", "the trials are not sent in jobs")

    def train(self, work: Work, path: Path, sweeps: Sweeps = ()) -> None:
        """Train `work`. For each sweep that it belongs to, `sweeps` lists all the trials so far."""
        with contextlib.ExitStack() as stack:
            for folder, trials in sweeps:
                stack.enter_context(locked(folder.path))
                folder.write(trials)
                stack.enter_context(_summarized_on_failure(folder))
            if self._config and self._launches:
                from learnlab.cli.launching import launch

                return launch(self._config, work, path, self.quiet)
            with ProgressDisplay(self.quiet) as progress:
                execute(work, progress)

    def run(self, work: Work) -> RunFolder:
        request = work.jobs[0].request
        folder = RunFolder(request.path)
        with self.resumable(folder.path, [request.config]):
            self.train(work, folder.path)
            from learnlab.report.curves import plot_run

            plot_run(folder.history(), folder.path / "curves.png")
        if not self.quiet:
            closing.print_run(folder.record(), folder.path)
        return folder

    def sweep(self, work: Work, folder: SweepFolder) -> None:
        trials = [job.request for job in work.jobs]
        with self.resumable(folder.path, [trial.config for trial in trials]):
            self.train(work, folder.path, [(folder, trials)])
            self.close_sweep(folder)

    def close_sweep(self, folder: SweepFolder) -> None:
        from learnlab.report.curves import plot_sweep

        summary = folder.write_summary()
        plot_sweep(summary, folder.history(), folder.path / "curves.png")
        if not self.quiet:
            closing.print_sweep(summary, folder.path)

    @contextlib.contextmanager
    def resumable(self, path: Path, configs: Sequence[Config]) -> Iterator[None]:
        """Say how to go on, if a signal, a full disk or a lost job stops the enclosed work."""
        try:
            yield
        except (KeyboardInterrupt, OSError):
            if any(path.glob("*.json")):
                print(f"Stopped. Continue with:\n  {self._resume_command(path, configs)}", file=sys.stderr)
            raise

    def _resume_command(self, path: Path, configs: Sequence[Config]) -> str:
        words = ["learnlab", "resume", f"run={path}"]
        if self._config and self._launches:
            words += [w for w in self._config.hydra.overrides.hydra if "launcher" in w.partition("=")[0]]
        if any(map(foreign_targets, configs)):
            user_conf = self._config and arguments_of(self._config).user_conf
            words += ["trust=true", *(["--config-dir", str(user_conf)] if user_conf else [])]
        return shlex.join(words)


@contextlib.contextmanager
def _summarized_on_failure(folder: SweepFolder) -> Iterator[None]:
    try:
        yield
    except (Exception, KeyboardInterrupt):
        with contextlib.suppress(OSError):
            folder.write_summary()
        raise
