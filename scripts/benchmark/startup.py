"""`learnlab train` on the digits with warm caches, beside merely importing its three largest libraries."""

import statistics
import subprocess
import sys
import tempfile
import time

from processes import LEARNLAB, median_and_range

COMMANDS = {"learnlab train": LEARNLAB, "the imports": [sys.executable, "-c", "import jax, flax.nnx, optax"]}
REPEATS = 7


def seconds(words: list[str]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        subprocess.run(words, cwd=folder, check=True, capture_output=True)
        return time.perf_counter() - began


def main() -> None:
    _, *rounds = [[seconds(words) for words in COMMANDS.values()] for _ in range(1 + REPEATS)]
    ours, imports = zip(*rounds, strict=True)
    for name, found in zip(COMMANDS, (ours, imports), strict=True):
        print(f"{name}: {median_and_range(found, 2)} s")
    print(f"ratio: {statistics.median(ours) / statistics.median(imports):.2f}")


if __name__ == "__main__":
    main()
