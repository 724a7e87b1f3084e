"""Runs the main job, a resume, the contract suite and the benchmarks on the device at hand, in 25 minutes.

It writes what each printed to outputs/gpu-report.md, and exits with 1 if any failed or ran out of time. On a
CPU everything is made small, which shows that the script works and measures nothing of note. This process
never imports JAX, so each part has the device to itself.
"""

import argparse
import csv
import functools
import importlib.util
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

SECONDS = 1500
LEARNLAB, BENCHMARKS = [sys.executable, "-m", "learnlab"], Path(__file__).resolve().parent / "benchmark"
DEVICE = """
import jax
first = jax.devices()[0]
print(f"{first.platform}: {jax.device_count()} x {first.device_kind}, JAX {jax.__version__}")
"""
CHECK = """
import sys
from learnlab.cli.main import main
for line in sys.argv[1:]:
    print(line, flush=True)
    sys.argv[1:] = ["check", *line.split()]
    main()
"""
# One of each kind of step: accelerated, an optax adapter, a factorization, a table, rounds, a convolution.
CHECKED = [
    "optimizer=acc_sgd",
    "optimizer=adam",
    "optimizer=soap",
    "optimizer=sdca",
    "optimizer=svrg",
    "model=cnn",
]


class Failed(Exception):
    pass


class Part:
    """Runs commands in a folder, until a deadline."""

    def __init__(self, folder: str, seconds: float) -> None:
        self.folder, self._deadline = Path(folder), time.monotonic() + seconds

    def run(self, *words: object, kill_when: Callable[[], bool] = lambda: False) -> str:
        with tempfile.TemporaryFile("w+") as log:
            process = subprocess.Popen(
                list(map(str, words)), cwd=self.folder, stdout=log, stderr=log, start_new_session=True
            )
            is_due = False
            try:
                while (
                    process.poll() is None
                    and not (is_due := kill_when())
                    and time.monotonic() < self._deadline
                ):
                    time.sleep(0.02)
            finally:
                if is_killed := process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)
                    process.wait()
            log.seek(0)
            output = log.read()
        if process.returncode and not is_due:
            raise Failed(f"{output}\n{'It ran out of time.' if is_killed else 'It failed.'}")
        return output


def resume(part: Part, is_small: bool) -> str:
    data = "train.steps=3000 train.eval_every=500" if is_small else "dataset=mnist model=cnn train.epochs=8"
    line = [*LEARNLAB, "train", *data.split(), "train.deterministic=true", "train.checkpoint_every=256"]
    part.run(*line, "hydra.run.dir=whole")
    part.run(
        *line, "hydra.run.dir=killed", kill_when=lambda: any(part.folder.glob("killed/checkpoints/[0-9]*"))
    )
    if '"finished"' in (part.folder / "killed/run.json").read_text():
        raise Failed("The run ended before it could be killed.")
    part.run(*LEARNLAB, "resume", "run=killed")
    whole, resumed = (
        [
            row | {"seconds": ""}
            for row in csv.DictReader((part.folder / name / "metrics.csv").read_text().splitlines())
        ]
        for name in ("whole", "killed")
    )
    if whole != resumed:
        raise Failed(f"The resumed run differs:\n{whole[-1]}\n{resumed[-1]}")
    return f"After a SIGKILL, all {len(whole)} rows of metrics.csv are those of an undisturbed run."


def language_model(model: str, optimizer: str, has_torch: bool, part: Part) -> str:
    """60 steps of 16 x 1,024 tokens, beside the same model under torch.compile."""
    line = f"--size 124m --model {model} --optimizer {optimizer} --trials 1 --repeats 1 --steps 60 --peers"
    return part.run(sys.executable, BENCHMARKS / "transformer.py", *line.split(), *["compiled"] * has_torch)


def parts(is_small: bool) -> dict[str, tuple[float, Callable[[Part], str]]]:
    """Each has its share of the time, and gets more if earlier ones leave some."""
    has_torch = importlib.util.find_spec("torch") is not None
    sweeps = "--models mlp --repeats 1 --epochs 1 --trials " + ("2" if is_small else "1 64")
    peers = ["JAX", "resident", "vmap"] if has_torch else ["JAX"]
    steps = f"--trials 1 --repeats 1 --steps {10 if is_small else 500} --peers" + " eager" * has_torch
    job = [*LEARNLAB, "train", "optimizer=acc_sgd", "dataset=mnist", *["train.epochs=1"] * is_small]
    cifar = [*LEARNLAB, "train", "experiment=cifar10_fast"]
    return {
        "The main job": (1, lambda part: part.run(*job)),
        "A resume": (2, lambda part: resume(part, is_small)),
        "The contract suite": (
            3,
            lambda part: part.run(sys.executable, "-c", CHECK, *CHECKED[: 2 if is_small else None]),
        ),
        "A transformer": (
            2,
            lambda part: part.run(sys.executable, BENCHMARKS / "transformer.py", *steps.split()),
        ),
        **{
            f"{title} with {optimizer}": (
                3,
                functools.partial(language_model, model, optimizer.lower(), has_torch),
            )
            for title, model in {"GPT-2 124M": "transformer", "A Llama of that size": "llama"}.items()
            for optimizer in ("AdamW", "Muon")
            if not is_small
        },
        **({} if is_small else {"CIFAR-10": (2, lambda part: part.run(*cifar))}),
        "Sweeps": (
            5,
            lambda part: part.run(
                sys.executable, BENCHMARKS / "sweeps.py", *sweeps.split(), "--peers", *peers
            ),
        ),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("outputs/gpu-report.md"))
    parser.add_argument("--only", default="", help="run the parts whose titles have this text")
    options = parser.parse_args()
    output, end, failures = options.output, time.monotonic() + SECONDS, []
    output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder, output.open("w") as report:

        def say(text: str) -> None:
            for stream in (sys.stdout, report):
                print(text, file=stream, flush=True)

        device = Part(folder, 60).run(sys.executable, "-c", DEVICE).splitlines()[-1]
        is_small = device.startswith("cpu")
        say(
            f"# learnlab on {device}\n"
            + "\nNo accelerator was found, so this is the small form.\n" * is_small
        )
        left = {title: own for title, own in parts(is_small).items() if options.only in title}
        for title, (share, work) in list(left.items()):
            began = time.monotonic()
            # Twice its share of what is left, since most parts end well within theirs.
            seconds = (end - began) * min(1, 2 * share / sum(own for own, _ in left.values()))
            del left[title]
            try:
                text = work(Part(folder, seconds))
            except Failed as failure:
                text = str(failure)
                failures.append(title)
            say(f"## {title}: {'FAILED' if title in failures else 'ok'}, {time.monotonic() - began:.0f} s\n")
            say(f"```\n{text.strip()}\n```\n")
    print(f"Written to {output}.")
    if failures:
        sys.exit(f"Failed: {', '.join(failures)}.")


if __name__ == "__main__":
    main()
