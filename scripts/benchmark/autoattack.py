"""`analysis=autoattack` beside the authors' code, as packaged in pyautoattack, on three MNIST models.

Both run Auto-PGD on the cross-entropy, targeted Auto-PGD and the Square attack, with the standard settings,
on the same images. learnlab's time holds compiling with no cache. Loading is left out on both sides.
"""

import argparse
import tempfile
import time
from typing import Any

import jax
import numpy as np
import torch
from pyautoattack import AutoAttack
from torch.nn import functional

import learnlab
from learnlab.analysis.autoattack import Autoattack
from learnlab.analysis.subject import Subject
from learnlab.engine.device import computing_in

TRAINING = "dataset=mnist optimizer=momentum schedule=cosine train.epochs=2 train.eval_every=10000"
# Each model's overrides, and the attack's norm and eps.
MODELS = {
    "MLP, adversarial training": ("regularizer=adversarial regularizer.adversarial.eps=0.2", "linf", 0.2),
    "MLP, noise": ("regularizer=noise", "l2", 1.5),
    "CNN, plain": ("model=cnn model.channels=[8,16] model.hidden=[32]", "linf", 0.1),
}


class Copy(torch.nn.Module):
    """The run's MLP or CNN, in PyTorch."""

    def __init__(self, subject: Subject) -> None:
        super().__init__()
        params, normalizer = subject.predictor.fitted.params, subject.predictor.normalizer
        self.mean, self.scale = normalizer.mean.item(), normalizer.scale.item()
        self.convolutions = _tensors(params.get("convolutions", {}), (3, 2, 0, 1))
        self.layers = _tensors(params.get("head", params)["layers"], (1, 0))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = (x - self.mean) / self.scale
        for kernel, bias in self.convolutions:
            x = functional.avg_pool2d(functional.conv2d(x, kernel, bias, padding="same").relu(), 2)
        x = x.permute(0, 2, 3, 1).flatten(1)
        for kernel, bias in self.layers[:-1]:
            x = functional.linear(x, kernel, bias).relu()
        return functional.linear(x, *self.layers[-1])


def _tensors(layers: dict[Any, Any], axes: tuple[int, ...]) -> list[tuple[torch.Tensor, torch.Tensor]]:
    return [
        (
            torch.tensor(np.array(layer["kernel"]).transpose(axes).copy()),
            torch.tensor(np.array(layer["bias"])),
        )
        for _, layer in sorted(layers.items())
    ]


def ours(subject: Subject, norm: Any, eps: float, limit: int) -> float:
    keys = {"steps": 100, "targets": 9, "queries": 5000, "points": 1, "split": "test", "seed": 0}
    with computing_in("float32"):
        return Autoattack(eps=eps, norm=norm, limit=limit, **keys)(subject).summary["robust_accuracy"]


def theirs(subject: Subject, norm: str, eps: float, limit: int) -> float:
    split, model = subject.split("test", limit), Copy(subject).eval()
    x, y = (
        torch.tensor(split.x / np.float32(255)).permute(0, 3, 1, 2).contiguous(),
        torch.tensor(split.y).long(),
    )
    attack = AutoAttack(model, norm=norm.capitalize(), eps=eps, seed=0, device="cpu")
    attack.attacks_to_run = ["apgd-ce", "apgd-t", "square"]
    found = attack.run_standard_evaluation(x, y, batch_size=500)[0]
    return (model(found).argmax(dim=1) == y).float().mean().item()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--limit", type=int, default=1000)
    parser.add_argument("--only", default="", help="the models whose names hold this")
    options = parser.parse_args()
    jax.config.update("jax_enable_compilation_cache", False)
    print("| model | threat | learnlab | seconds | pyautoattack | seconds |\n" + "|---" * 6 + "|")
    for name in filter(lambda name: options.only in name, MODELS):
        line, norm, eps = MODELS[name]
        with tempfile.TemporaryDirectory() as folder:
            run = learnlab.train([*TRAINING.split(), *line.split(), f"hydra.run.dir={folder}"], quiet=True)
            subject, cells = Subject(run, False), [name, f"{norm} {eps}"]
            subject.split("test")  # loads the data
            for attack in (ours, theirs):
                began = time.perf_counter()
                cells += [
                    f"{attack(subject, norm, eps, options.limit):.1%}",
                    f"{time.perf_counter() - began:.0f}",
                ]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
