"""Timing a whole process, as its user waits for it."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from typing import NamedTuple

LEARNLAB = [sys.executable, "-m", "learnlab", "train"]


class Cost(NamedTuple):
    seconds: float
    peak_gb: float  # of the host's memory


def timed(words: Sequence[object]) -> Cost:
    """Run a command with an empty compilation cache."""
    with tempfile.TemporaryDirectory() as cache, tempfile.TemporaryFile("w+") as log:
        began = time.perf_counter()
        environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": cache, "TORCHINDUCTOR_CACHE_DIR": cache}
        process = subprocess.Popen(list(map(str, words)), stdout=log, stderr=log, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        if status:
            log.seek(0)
            sys.exit(f"{' '.join(map(str, words))} failed:\n{log.read()}")
    return Cost(seconds, usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e9 / 1024))


def median_and_range(values: Sequence[float], digits: int) -> str:
    median, low, high = (
        f"{value:,.{digits}f}" for value in (statistics.median(values), min(values), max(values))
    )
    return f"{median} ({low} to {high})" if len(values) > 1 else median
