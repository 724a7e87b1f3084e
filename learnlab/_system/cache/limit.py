"""Keeps the cache folder within LEARNLAB_CACHE_GB, by removing the entries that were used longest ago.

It takes no lock. An entry is read whole from an open file, which outlives its name, and one that is gone is
made again. JAX's own limit is not used: it locks for each read, and reads the whole folder for each write.
"""

import contextlib
import json
import os
import time
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from learnlab._system.cache import entries
from learnlab._system.files import cache_folder, read_json
from learnlab.errors import Refusal

DEFAULT_GB = 5.0
ABANDONED_SECONDS = 3600  # since a draft was last written to
DOWNLOADING_SECONDS = 600  # since a download was last touched, for which its dataset's files count as in use
# Checks on exit take at most this share of the time, unless that would leave them over an hour apart.
CHECK_SHARE, LONGEST_PAUSE_SECONDS = 0.001, 3600

_STARTED = time.time() - 2  # file systems round their times down


@contextlib.contextmanager
def trimming_the_cache() -> Iterator[None]:
    """Trim it after a command. Before, that would remove what the command is about to use."""
    limit = limit_bytes()
    try:
        yield
    finally:
        trim_if_due(cache_folder(), limit)


def limit_bytes() -> float:
    text = os.environ.get("LEARNLAB_CACHE_GB") or str(DEFAULT_GB)
    with contextlib.suppress(ValueError):
        if float(text) > 0:
            return 1e9 * float(text)
    raise Refusal(
        f"LEARNLAB_CACHE_GB={text} is not allowed: it should be a number of gigabytes above 0, such as 0.5 "
        f"or 20, or inf for no limit. Unset, it is {DEFAULT_GB:g}."
    )


def trim(root: Path, limit: float) -> None:
    """Remove abandoned drafts, then old entries until the rest fit in `limit` bytes or are all in use.

    An entry is in use if any process has used it since this one started.
    """
    now, kept = time.time(), []
    for entry in entries.listed(root):
        if entry.is_draft and entry.used < now - ABANDONED_SECONDS:
            entries.remove(root, entry)
        else:
            kept.append(entry)
    # A dataset's first files wait, unopened, while its last ones arrive.
    downloading = {
        PurePosixPath(entry.name).parent
        for entry in kept
        if entry.name.startswith("downloads/") and entry.used > now - DOWNLOADING_SECONDS
    }
    size = sum(entry.size for entry in kept)
    for entry in sorted(kept, key=lambda entry: entry.used):
        if size <= limit or entry.used >= _STARTED:
            break
        if not entry.is_draft and PurePosixPath(entry.name).parent not in downloading:
            entries.remove(root, entry)
            size -= entry.size


def trim_if_due(root: Path, limit: float) -> None:
    """Trim, unless the last check was too recent for what it cost. A changed limit applies at once."""
    record, began = root / entries.RECORDS / "check.json", time.time()
    with contextlib.suppress(OSError, Refusal, KeyError, TypeError):  # none yet, or a damaged one
        last = read_json(record)
        if last["limit"] == str(limit) and 0 <= began - last["time"] < last["pause"]:
            return
    trim(root, limit)
    pause = min((time.time() - began) / CHECK_SHARE, LONGEST_PAUSE_SECONDS)
    with contextlib.suppress(OSError):
        record.parent.mkdir(exist_ok=True)
        record.write_text(json.dumps({"limit": str(limit), "time": began, "pause": pause}))
