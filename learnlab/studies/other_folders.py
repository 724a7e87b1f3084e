"""`reuse=[DIR,...]`: finished runs in other folders, which stand in for equal runs of a comparison."""

import functools
import shutil
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from learnlab.config.plain import identity
from learnlab.errors import Refusal
from learnlab.runs import checkpoints
from learnlab.runs.folder import RunFolder
from learnlab.runs.history import COMPLETED
from learnlab.training.jobs import Job
from learnlab.training.recorder import machine, versions


class OtherFolders:
    """Two runs are equal if their configs, their data, the user's code and the libraries' versions are."""

    def __init__(self, roots: Sequence[str]) -> None:
        self._roots = roots

    def copy_equal_runs(self, jobs: Sequence[Job]) -> int:
        """Fill the folders of those jobs that have not begun, and return how many were filled."""
        copied = 0
        for job in jobs if self._roots else ():
            path = job.request.path
            if not path.exists() and (source := self._equal_to(job)):
                draft = path.with_name(f".{path.name}.copy")
                shutil.rmtree(draft, ignore_errors=True)
                shutil.copytree(source, draft, ignore=shutil.ignore_patterns(".lock", ".draft*"))
                if (record := RunFolder(draft).record())["environment"].get("machine") != machine():
                    RunFolder(draft).write_record(record | {"timed_elsewhere": True})
                draft.rename(path)
                copied += 1
        return copied

    def _equal_to(self, job: Job) -> Path | None:
        for folder in self._finished.get(identity(job.request.config), ()):
            record = folder.record()
            is_whole = record["status"] == "diverged" or checkpoints.is_whole(
                folder.path, record["step"], False
            )
            is_as_here = all(record["environment"]["versions"].get(n) == own for n, own in versions().items())
            if is_whole and is_as_here and job.has_inputs(folder.origin()["checksums"]):
                return folder.path
        return None

    @functools.cached_property
    def _finished(self) -> dict[str, list[RunFolder]]:
        """By the identity of their configs. A folder that cannot be read is passed over."""
        found = defaultdict(list)
        for path in sorted(path for root in self._roots for path in Path(root).rglob("run.json")):
            folder = RunFolder(path.parent)
            try:
                if folder.record()["status"] in (*COMPLETED, "diverged"):
                    found[identity(folder.request().config)].append(folder)
            except Refusal:
                continue
        return found
