"""Training steps per second: learnlab beside eager PyTorch with the data resident, in one run.

Both train the same network on MNIST in float32, with batch 128 and heavy-ball momentum. They take turns,
so that a busy machine slows both. learnlab's time is the `seconds.train` of an ordinary run, which holds
its batch sampling and host loop; compilation and evaluation are left out on both sides.
"""

import argparse
import statistics
import tempfile
import time

import jax
import numpy as np
import torch
from torch import nn

import learnlab
from learnlab.data.mnist import Mnist

BATCH, LR, BETA = 128, 0.01, 0.9
STEPS = {"mlp": 2100, "cnn": 100}
LIMIT = {"mlp": None, "cnn": 12_800}  # fewer examples keep the CNN's untimed evaluations short


def torch_model(name: str) -> nn.Module:
    if name == "mlp":
        layers = [nn.Flatten(), nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 256)]
    else:
        layers = [nn.Conv2d(1, 32, 3, padding=1), nn.ReLU(), nn.AvgPool2d(2)]
        layers += [nn.Conv2d(32, 64, 3, padding=1), nn.ReLU(), nn.AvgPool2d(2)]
        layers += [nn.Flatten(), nn.Linear(7 * 7 * 64, 256)]
    model = nn.Sequential(*layers, nn.ReLU(), nn.Linear(256, 10))
    for layer in model:
        if isinstance(layer, nn.Linear | nn.Conv2d):  # learnlab's start, so that the losses compare
            nn.init.kaiming_normal_(layer.weight, nonlinearity="linear")
            nn.init.zeros_(layer.bias)
    return model


def time_torch(name: str, seed: int) -> tuple[float, float]:
    device = "cuda" if jax.default_backend() == "gpu" else "cpu"
    torch.backends.cudnn.allow_tf32 = False
    splits = Mnist(limit=LIMIT[name]).load().splits
    x = torch.tensor(np.asarray(splits.normalizer(splits.train.x / np.float32(255))), device=device)
    x, y = x.reshape(-1, 1, 28, 28), torch.tensor(splits.train.y, dtype=torch.long, device=device)
    torch.manual_seed(seed)
    model = torch_model(name).to(device)
    optimizer = torch.optim.SGD(model.parameters(), LR, BETA)
    for _ in range(3):  # loads the kernels, and moves no weight
        nn.functional.cross_entropy(model(x[:BATCH]), y[:BATCH]).backward()

    began, per_epoch = time.perf_counter(), len(x) // BATCH
    for step in range(STEPS[name]):
        if step % per_epoch == 0:
            order = torch.randperm(len(x), device=device)[: per_epoch * BATCH].view(per_epoch, BATCH)
        rows = order[step % per_epoch]
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(x.index_select(0, rows)), y[rows])
        loss.backward()
        optimizer.step()
    loss.item()  # waits for the device
    seconds = time.perf_counter() - began

    with torch.no_grad():
        scores = torch.cat([model(block) for block in x.split(512)])
    return STEPS[name] / seconds, nn.functional.cross_entropy(scores, y).item()


def time_learnlab(name: str, seed: int) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        overrides = (
            f"dataset=mnist dataset.limit={LIMIT[name] or 'null'} model={name} seed={seed} "
            f"optimizer=momentum optimizer.lr={LR} optimizer.beta={BETA} train.batch_size={BATCH} "
            f"train.steps={STEPS[name]} train.eval_every={STEPS[name]}"
        ).split()
        run = learnlab.train([*overrides, f"hydra.run.dir={folder}"], quiet=True)
    return STEPS[name] / run.record["seconds"]["train"], run.results["train_loss"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=list(STEPS), default=list(STEPS))
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    print(f"{jax.devices()[0].device_kind}; JAX {jax.__version__}, PyTorch {torch.__version__}")
    print("| model | runner | steps/s, median (range) | final training loss | against PyTorch |")
    print("|---|---|---|---|---|")
    for name in arguments.models:
        runners = {"PyTorch": time_torch, "learnlab": time_learnlab}
        rounds = [{key: run(name, seed) for key, run in runners.items()} for seed in range(arguments.repeats)]
        baseline = statistics.median(found["PyTorch"][0] for found in rounds)
        for key in runners:
            rates, losses = zip(*(found[key] for found in rounds), strict=True)
            rate = statistics.median(rates)
            print(
                f"| {name} | {key} | {rate:.1f} ({min(rates):.1f} to {max(rates):.1f}) "
                f"| {statistics.median(losses):.4f} | {rate / baseline:.2f} |"
            )


if __name__ == "__main__":
    main()
