"""`experiment=mnist_kernel` beside scikit-learn's SVC, in one run: fitting, then scoring the test split.

Both see the same 54,000 training images and the same Gaussian kernel. Each runs as a process of its own and
is timed whole, with its imports, and learnlab with its compilation from an empty cache. learnlab also scores
the training and validation splits, as every run does.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SVC = """
import sys
from sklearn.svm import SVC
from learnlab.data.builtin.mnist import Mnist

train, _, test, *_ = Mnist().load().splits
x, new = (split.x.reshape(len(split.y), -1) / 255 for split in (train, test))
print(SVC(C=10, gamma=float(sys.argv[1]), cache_size=3000).fit(x, train.y).score(new, test.y))
"""


def timed(*words: str) -> tuple[str, float, float]:
    """A Python process's output, seconds and peak memory in GB."""
    began = time.perf_counter()
    with subprocess.Popen([sys.executable, *words], stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{words[0]} failed with status {status}")
    return (
        output,
        time.perf_counter() - began,
        usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9,
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["JAX_COMPILATION_CACHE_DIR"] = f"{folder}/compiled"
        _, *ours = timed("-m", "learnlab", "train", "experiment=mnist_kernel", f"hydra.run.dir={folder}/run")
        metrics = json.loads(Path(folder, "run/run.json").read_text())["metrics"]
    accuracy, *theirs = timed("-c", SVC, str(metrics["gamma"]))
    print("| solver | test accuracy | seconds | peak GB |\n|---|---|---|---|")
    for name, *found in (("learnlab", metrics["test_accuracy"], *ours), ("SVC", float(accuracy), *theirs)):
        print("| {} | {:.2%} | {:.0f} | {:.1f} |".format(name, *found))
    print(f"\nlearnlab is {theirs[0] / ours[0]:.1f} times as fast.")


if __name__ == "__main__":
    main()
