"""Where a report goes: report.html, and report/ beside it. Only an earlier report is ever replaced."""

import contextlib
from pathlib import Path

from learnlab._system.files import read_json, require_writable, write_json
from learnlab.errors import Refusal

SIGNATURE = '<meta name="generator" content="learnlab">'


class Destination:
    def __init__(self, path: Path) -> None:
        self.page = path / "report.html"
        self.folder = path / "report"
        self._manifest = self.folder / ".learnlab.json"  # the files that the last report wrote
        self._written: list[str] = []
        self.damage: list[str] = []  # the files that the report could not read, each in a sentence

    def check(self) -> None:
        require_writable(self.page.parent, "output")
        remedy = "Choose another folder for the report with output=DIR."
        if self.page.exists() and not (self.page.is_file() and SIGNATURE.encode() in self.page.read_bytes()):
            raise Refusal(f"{self.page} was not written by learnlab. Move it. {remedy}")
        if self.folder.exists() and not self._manifest.is_file():
            raise Refusal(
                f"{self.folder} was not written by learnlab, or has lost {self._manifest.name}. Move it. "
                + remedy
            )
        if self.folder.exists():
            read_json(self._manifest)  # refuses a damaged one before anything is drawn

    def open(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        if not self._manifest.exists():
            write_json(self._manifest, [])

    def file(self, name: str) -> Path:
        """The path at which to write `name`, which is relative to report/."""
        path = self.folder / name
        if path.resolve() != self.page.parent / "report" / name:
            raise Refusal(f"{path} is reached through a link. Remove the link, or use output=DIR.")
        path.parent.mkdir(parents=True, exist_ok=True)
        self._written.append(name)
        return path

    def close(self) -> None:
        """Delete what the last report wrote and this one did not, lest a stale figure reach a paper."""
        stale = set(map(str, read_json(self._manifest))) - set(self._written)
        for path in sorted(self.folder.rglob("*"), reverse=True):
            if path.relative_to(self.folder).as_posix() in stale and path.is_file():
                path.unlink()
                with contextlib.suppress(OSError):  # a folder that still holds something stays
                    path.parent.rmdir()
        write_json(self._manifest, self._written)
