"""Downloads a file into the cache folder, and continues from where an earlier attempt was cut off."""

import contextlib
import hashlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from learnlab._system.cache import entries
from learnlab._system.files import cache_folder, data_folder
from learnlab.errors import Refusal

if TYPE_CHECKING:
    import requests

SILENT_SECONDS = (5, 30)  # how long a host may take to connect, and then to send more
RETRIES = 3  # of a host that answers 429 or 5xx
BACKOFF_SECONDS = 1.0  # the first retry is at once, and the others wait 2, 4, ... times this
_BLOCK = 2**16


def download(url: str, name: str, verify: Callable[[Path], object]) -> Path:
    """Fetch `url` to the cache entry `name`, unless that is there. `verify` refuses a wrong file.

    A broken transfer is continued for as long as each attempt adds to it. What has come is kept for the next
    call. Raises OSError or Refusal.
    """
    root = cache_folder()
    path, partial = root / name, entries.partial(root, name)
    lock = root / entries.RECORDS / f"{name}.lock"
    for folder in (path.parent, lock.parent):
        folder.mkdir(parents=True, exist_ok=True)
    with FileLock(lock):  # the jobs of a sweep may all want it at once
        with contextlib.suppress(OSError, Refusal):
            verify(path)
            entries.mark_used(root, name)
            return path
        entries.claim_draft(root, name)
        with _session() as session:
            while not _attempt(session, url, partial, path.name):
                pass
        try:
            verify(partial)
        except Refusal:
            partial.unlink()
            raise
        partial.replace(path)
        entries.claim(root, name)
    return path


@contextlib.contextmanager
def refusing_failure(dataset: str, *wanted: str) -> Iterator[None]:
    """Say why a download failed, and where the `wanted` files can be put by hand."""
    try:
        yield
    except (OSError, Refusal) as error:
        why = str(error).rstrip(".") if isinstance(error, Refusal) else error.strerror or type(error).__name__
        root = data_folder()
        place = root / dataset if root else f"DIR/{dataset} and set LEARNLAB_DATA_DIR=DIR"
        message = f"Could not download {dataset} ({why}). Try again, or put these files in {place}:"
        raise Refusal("\n  ".join([message, *wanted])) from error


def file_checksum(path: Path, algorithm: str = "sha256") -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()


def _attempt(session: "requests.Session", url: str, partial: Path, title: str) -> bool:
    """Return whether the file is now whole. Raises if it is not, and no longer than it was."""
    from requests import RequestException
    from rich.console import Console
    from rich.progress import track

    held = partial.stat().st_size if partial.exists() else 0
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={held}-"} if held else {})
    with session.get(url, headers=headers, stream=True, timeout=SILENT_SECONDS) as response:
        if response.status_code == 416 and held:  # there is nothing beyond what is held
            return True
        if not response.ok:
            raise Refusal(f"{url} answered {response.status_code} {response.reason}".strip())
        blocks = int(response.headers.get("Content-Length", 0)) / _BLOCK or None
        try:
            with partial.open("ab" if response.status_code == 206 else "wb") as file:
                file.writelines(
                    track(response.iter_content(_BLOCK), title, blocks, console=Console(stderr=True))
                )
        except RequestException:
            if partial.stat().st_size <= held:
                raise
            return False
    return True


def _session() -> "requests.Session":
    """Asks a busy or failing host again. One that does not answer gets no second try."""
    import requests
    from requests.adapters import HTTPAdapter, Retry

    retry = Retry(
        total=RETRIES,
        connect=0,
        read=False,
        other=0,
        status_forcelist=[429, *range(500, 600)],
        backoff_factor=BACKOFF_SECONDS,
        respect_retry_after_header=False,  # it may ask for hours
        raise_on_status=False,
    )
    session = requests.Session()
    for scheme in ("http://", "https://"):
        session.mount(scheme, HTTPAdapter(max_retries=retry))
    return session
