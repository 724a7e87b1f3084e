"""learnlab's PGD beside Foolbox's, on the same MNIST network, test images and number of gradient steps.

The network is an adversarially trained MLP, whose weights are copied into PyTorch. Each attack makes one run
on the cross-entropy. Foolbox runs with its own default step and random start, and with learnlab's, at two
batch sizes; its parameters need no gradients. The rounds take turns, so that a busy machine slows all.
learnlab's time holds tracing, compiling or reading the compilation cache, and checking the constraint;
loading the data and drawing are left out on both sides.
"""

import argparse
import functools
import statistics
import time

import foolbox
import jax
import numpy as np
import torch
from torch import nn

import learnlab
from learnlab.analysis.pgd import Pgd
from learnlab.analysis.subject import Subject
from learnlab.engine.device import computing_in, use_compilation_cache

EPS, STEPS = 0.1, 40
TRAINING = (
    "dataset=mnist optimizer=momentum optimizer.lr=0.05 schedule=cosine schedule.warmup=100 "
    "regularizer=adversarial train.epochs=2 train.eval_every=10000"
)
DEVICE = "cuda" if jax.default_backend() == "gpu" else "cpu"


def torch_copy(subject: Subject) -> foolbox.PyTorchModel:
    layers: list[nn.Module] = [nn.Flatten()]
    for _, stored in sorted(subject.predictor.fitted.params["layers"].items()):
        layer = nn.Linear(*stored["kernel"].shape)
        layer.weight.data = torch.tensor(np.array(stored["kernel"]).T).contiguous()
        layer.bias.data = torch.tensor(np.array(stored["bias"]))
        layers += [layer, nn.ReLU()]
    normalizer = subject.predictor.normalizer
    return foolbox.PyTorchModel(
        nn.Sequential(*layers[:-1]).eval().requires_grad_(False),
        bounds=(0, 1),
        device=DEVICE,
        preprocessing={"mean": normalizer.mean.item(), "std": normalizer.scale.item()},
    )


def ours(subject: Subject, limit: int) -> float:
    attack = Pgd(
        eps=EPS,
        norm="linf",
        steps=STEPS,
        step="auto",
        losses=("cross_entropy",),
        restarts=1,
        targets=0,
        points=1,
        split="test",
        limit=limit,
        seed=0,
    )
    with computing_in("float32"):
        return attack(subject).summary["robust_accuracy"]


def theirs(
    model: foolbox.PyTorchModel, x: torch.Tensor, y: torch.Tensor, batch: int, **keys: object
) -> float:
    torch.manual_seed(0)
    attack = foolbox.attacks.LinfPGD(steps=STEPS, **keys)
    broken = [
        attack(model, a, b, epsilons=EPS)[2] for a, b in zip(x.split(batch), y.split(batch), strict=True)
    ]
    return 1 - torch.cat(broken).double().mean().item()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--run", help="an MLP already trained on MNIST, in place of the default")
    parser.add_argument("--limit", type=int, default=10_000)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    run = learnlab.load(arguments.run) if arguments.run else learnlab.train(TRAINING.split(), quiet=True)
    use_compilation_cache()  # as `learnlab eval` does
    subject = Subject(run, trust=False)
    model, split = torch_copy(subject), subject.split("test", arguments.limit)
    x = torch.tensor(split.x / np.float32(255), device=DEVICE)
    y = torch.tensor(split.y, dtype=torch.long, device=DEVICE)
    np.testing.assert_allclose(model(x).cpu(), subject.scores(split), atol=1e-3)
    attacks = {
        "learnlab": functools.partial(ours, subject, arguments.limit),
        "Foolbox, its defaults, batch 1000": functools.partial(theirs, model, x, y, 1000),
        "Foolbox, learnlab's step and start, batch 500": functools.partial(
            theirs, model, x, y, 500, rel_stepsize=2.5 / STEPS, random_start=False
        ),
    }
    seconds: dict[str, list[float]] = {name: [] for name in attacks}
    accuracy = {}
    for _ in range(arguments.repeats):
        for name, attack in attacks.items():
            began = time.perf_counter()
            accuracy[name] = attack()
            seconds[name].append(time.perf_counter() - began)
    print(f"{jax.devices()[0].device_kind}; JAX {jax.__version__}, PyTorch {torch.__version__}, ", end="")
    print(f"Foolbox {foolbox.__version__}; {len(y)} images")
    print("| attack | robust accuracy | seconds, median (range) |\n|---|---|---|")
    for name, times in seconds.items():
        spread = f"{statistics.median(times):.2f} ({min(times):.2f} to {max(times):.2f})"
        print(f"| {name} | {accuracy[name]:.2%} | {spread} |")


if __name__ == "__main__":
    main()
