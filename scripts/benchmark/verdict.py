"""The time to tune and confirm AdamW: `learnlab compare` beside Optuna and PyTorch, each a whole process.

Both have the same splits, first weights, schedule and seeds, in five repeats of a search and three
confirming runs. The peer tries 24 candidates, on ready-made data. learnlab starts with nothing compiled.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import jax
import numpy as np
import pandas as pd
from processes import timed

from learnlab.api.compare import planned
from learnlab.config.arguments import parse_arguments
from learnlab.engine.sharding import named
from learnlab.engine.step import key_of
from learnlab.interfaces import Stream
from learnlab.studies.statistics import Estimate
from learnlab.training.jobs import trial_of

PEER = Path(__file__).parent / "peer_verdict.py"
WORKLOADS = {name: f"workloads=[{name}]" for name in ("quick_mlp", "quick_transformer", "quick_regression")}
WORKLOADS["larger_llama"] = (
    "dataset=tiny_shakespeare dataset.context=64 dataset.validation=0.004 dataset.test=0.004 model=llama "
    "model.layers=2 schedule.warmup_fraction=0.1 train.batch_size=64 train.steps=16 "
    "train.eval_examples=32 metric=loss"
)


def write_work(folder: Path, words: list[str]) -> float:
    """Write the peer's inputs, and return the factor from its losses to the reported ones."""
    comparison = planned(
        parse_arguments([*words, f"hydra.run.dir={folder}/unused"]).compose_command("compare")
    )
    job, settings = comparison.entries[0].jobs[0], comparison.plan.settings
    trial, model, arrays = job.trial, job.spec.config["model"], {}
    for name, size in trial.problem.sizes.items():
        split, rows = getattr(trial.problem.data, name), np.arange(size)
        x, arrays[f"{name}_y"] = np.asarray(split.x[rows]), np.asarray(split.y[rows])
        if "heads" not in model:
            x = trial.problem.data.normalizer.on_host(
                (x / 255 if x.dtype == np.uint8 else x).astype("float32")
            )
        if side := model.get("shrink"):
            x = x.reshape(size, x.shape[1] // side, side, -1, side).mean(axis=(2, 4)).reshape(size, -1)
        arrays[f"{name}_x"] = x
    arrays = {name: own.astype("float32") if own.dtype.kind == "f" else own for name, own in arrays.items()}
    np.savez(folder / "data.npz", **arrays)
    replicates = range(settings.confirming_seeds)
    seeds = [
        (settings.search_seeds(repeat)[0], [settings.confirming_seed(repeat, n) for n in replicates])
        for repeat in range(settings.seeds)
    ]
    for seed in jax.tree.leaves(seeds):
        np.savez(folder / f"{seed}.npz", **named(trial.problem.init(key_of(seed, Stream.MODEL))))
    whole = comparison.entries[0].method.spec({"train.steps": trial.budget.steps})  # with its warm-up
    shares = trial_of(whole.config).parts.schedule(1.0, np.arange(trial.budget.steps)).tolist()
    about = {"model": model, "seeds": seeds, "batch_size": trial.budget.batch_size, "schedule": shares}
    (folder / "about.json").write_text(json.dumps(about))
    return trial.loss_scale


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--budgets", nargs="+", type=int, default=[12, 24], help="learnlab's")
    options = parser.parse_args()
    print("| workload | runner | seconds | times as fast | test loss | over the peer's, 95% interval |")
    print("|---" * 6 + "|")
    for workload in options.workloads:
        with tempfile.TemporaryDirectory() as name:
            folder, words = Path(name), ["optimizers=[adamw]", *WORKLOADS[workload].split()]
            scale, peers_seconds = write_work(folder, words), timed([sys.executable, PEER, folder]).seconds
            peers = scale * np.array(json.loads((folder / "answer.json").read_text()))
            print(f"| {workload} | peer | {peers_seconds:.0f} | | {peers.mean():.4g} | |", flush=True)
            for budget in options.budgets:
                own = [*words, f"budget={budget}", f"hydra.run.dir={folder / f'budget_{budget}'}"]
                seconds = timed([sys.executable, "-m", "learnlab", "compare", *own]).seconds
                scores = pd.read_csv(folder / f"budget_{budget}/repeats.csv")["score"]
                low, high = np.exp(Estimate.of(np.log(scores / peers), 0.05).interval)
                print(
                    f"| | budget={budget} | {seconds:.0f} | {peers_seconds / seconds:.1f} "
                    f"| {scores.mean():.4g} | {low:.3f} to {high:.3f} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
