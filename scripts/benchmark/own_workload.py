"""Times `workload=FILE.py`: PyTorch's steps beside a plain loop's, and JAX's sweeps beside a built-in's.

The plain loop has PyTorch's own AdamW and data in memory. The runners take turns, and each time is a median.
"""

import argparse
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import pandas as pd
import torch
from processes import LEARNLAB, timed

from learnlab.config.arguments import parse_arguments
from learnlab.config.composition import Specs
from learnlab.engine.group import TrialGroup
from learnlab.training.jobs import trial_of

IMAGES = """
def data(): return {"train": (torch.randn(2048, *SHAPE), torch.randint(10, (2048,)))}
def loss(model, batch): return nn.functional.cross_entropy(model(batch[0]), batch[1])
"""
TOKENS = """
def data(): return {"train": (torch.randint(1000, (2048, 64)),)}
def loss(model, batch): return model(input_ids=batch[0], labels=batch[0]).loss
"""
PERCEPTRON = """
SHAPE = (784,)
def model():
    hidden = nn.Linear(784, 512), nn.ReLU(), nn.Linear(512, 512), nn.ReLU()
    return nn.Sequential(*hidden, nn.Linear(512, 10))
"""
CNN = """
SHAPE = (1, 28, 28)
def block(a, b): return nn.Conv2d(a, b, 3, 2, 1), nn.BatchNorm2d(b), nn.ReLU()
def model(): return nn.Sequential(*block(1, 32), *block(32, 64), nn.Flatten(), nn.Linear(3136, 10))
"""
RESNET = """
import timm
SHAPE = (3, 32, 32)
def model(): return timm.create_model("resnet18", num_classes=10)
"""
GPT2 = """
from transformers import GPT2Config, GPT2LMHeadModel
def model():
    config = GPT2Config(vocab_size=1000, n_embd=128, n_layer=4, n_head=4, bos_token_id=0, eos_token_id=0)
    return GPT2LMHeadModel(config)
"""
# Each with its batch size.
MODELS = {
    "An MLP": (256, PERCEPTRON + IMAGES),
    "A CNN with batch norm": (64, CNN + IMAGES),
    "timm's ResNet-18": (32, RESNET + IMAGES),
    "transformers' GPT-2, 4 layers": (8, GPT2 + TOKENS),
}
MLP = """
import optax, learnlab
from flax import nnx
def model(rngs):
    first, second, head = (nnx.Linear(a, b, rngs=rngs) for a, b in ((784, 256), (256, 256), (256, 10)))
    return nnx.Sequential(first, nnx.relu, second, nnx.relu, head)
def data(): return learnlab.arrays("mnist")
def logits(model, x): return model((x.reshape(len(x), -1) / 255 - 0.13) / 0.31)
def loss(model, batch):
    return optax.softmax_cross_entropy_with_integer_labels(logits(model, batch[0]), batch[1])
def metrics(model, batch): return {"accuracy": logits(model, batch[0]).argmax(1) == batch[1]}
"""
SWEEP = "-m optimizer=adamw optimizer.lr=0.001,0.003 seed=0,1,2,3 train.epochs=3 train.eval_examples=2048"
TURNS, TURN_SECONDS = 7, 0.5

Steps = Callable[[int], None]


def plain_loop(source: str, batch_size: int) -> Steps:
    exec(source, names := {})
    module, data = names["model"](), names["data"]()["train"]
    optimizer = torch.optim.AdamW(module.parameters())

    def steps(count: int) -> None:
        for rows in torch.randint(len(data[0]), (count, batch_size)):
            optimizer.zero_grad()
            names["loss"](module, [own[rows] for own in data]).backward()
            optimizer.step()

    return steps


def in_learnlab(*words: str) -> Steps:
    arguments = parse_arguments([*words, "train.steps=1000000", "train.eval_every=1000000"])
    group = TrialGroup.started(trial_of(Specs(arguments).composed(arguments.overrides).config))
    return lambda count: group.run(group.step + count).position(0) and None


def step_seconds(runners: list[Steps]) -> list[float]:
    def turn(steps: Steps, count: int) -> float:
        began = time.perf_counter()
        steps(count)
        return (time.perf_counter() - began) / count

    count = max(2, round(TURN_SECONDS / min(turn(steps, 4) for steps in runners * 2)))
    turns = [[turn(steps, count) for steps in runners] for _ in range(TURNS)]
    return list(map(statistics.median, zip(*turns, strict=True)))


def pytorch_steps(folder: Path) -> None:
    print(
        "| model | plain loop, ms | `adamw`, times that | PyTorch's AdamW as a file, times that |\n"
        + "|---" * 4
        + "|"
    )
    (optimizer := folder / "optimizer.py").write_text("from torch.optim import AdamW")
    for number, (name, (batch_size, source)) in enumerate(MODELS.items()):
        (path := folder / f"model_{number}.py").write_text(
            source := f"import torch\nfrom torch import nn\n{source}"
        )
        words = f"workload={path}", f"train.batch_size={batch_size}"
        runners = [in_learnlab(*words, f"optimizer={own}") for own in ("adamw", optimizer)]
        plain, *others = step_seconds([plain_loop(source, batch_size), *runners])
        print(
            f"| {name} | {1e3 * plain:.1f} | {' | '.join(f'{own / plain:.2f}' for own in others)} |",
            flush=True,
        )


def jax_sweep(folder: Path) -> None:
    (path := folder / "mlp.py").write_text(MLP)
    for number, choice in enumerate(["dataset=mnist", f"workload={path}"] * 2):
        seconds = timed([*LEARNLAB, choice, *SWEEP.split(), f"hydra.run.dir={folder}/{number}"]).seconds
        accuracy = pd.read_csv(folder / f"{number}/summary.csv")["val_accuracy"].mean()
        print(f"{choice.partition('=')[0]}: {seconds:.1f} s, validation accuracy {accuracy:.2%}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["pytorch_steps", "jax_sweep"])
    with tempfile.TemporaryDirectory() as name:
        for part in parser.parse_args().parts:
            getattr(sys.modules[__name__], part)(Path(name))
