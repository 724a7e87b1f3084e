"""Carries out prepared work with a progress display, and closes it with a picture and a table."""

import contextlib
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from learnlab.errors import Interrupted
from learnlab.report import closing
from learnlab.report.progress import ProgressDisplay
from learnlab.runs.folder import RunFolder, locked
from learnlab.runs.jobs import Request
from learnlab.runs.sweep import SweepFolder
from learnlab.runs.training import Work, execute


class Conductor:
    def __init__(self, quiet: bool = False, resume_from: Path | None = None) -> None:
        self.quiet, self._resume_from = quiet, resume_from

    def train(self, work: Work, path: Path) -> None:
        try:
            with ProgressDisplay(self.quiet) as progress:
                execute(work, progress)
        except Interrupted:
            trust = " trust=true" if any(job.code_checksums for job in work.jobs) else ""
            command = f"learnlab resume {shlex.quote(f'run={self._resume_from or path}')}{trust}"
            print(f"Stopped at a checkpoint. Continue with:\n  {command}", file=sys.stderr)
            raise

    def run(self, work: Work) -> RunFolder:
        from learnlab.report.curves import plot_run

        folder = RunFolder(work.jobs[0].request.path)
        self.train(work, folder.path)
        plot_run(folder.history(), folder.path / "curves.png")
        if not self.quiet:
            closing.print_run(folder.record(), folder.path)
        return folder

    def sweep(self, work: Work, folder: SweepFolder, trials: Sequence[Request]) -> None:
        """Train `work`, which is all or the latest batch of a sweep's `trials`."""
        with locked(folder.path):
            folder.write(trials)
            try:
                self.train(work, folder.path)
            except (Exception, Interrupted):
                with contextlib.suppress(OSError):
                    folder.write_summary()
                raise

    def close_sweep(self, folder: SweepFolder) -> None:
        from learnlab.report.curves import plot_sweep

        summary = folder.write_summary()
        plot_sweep(summary, folder.history(), folder.path / "curves.png")
        if not self.quiet:
            closing.print_sweep(summary, folder.path)
