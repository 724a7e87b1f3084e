"""verdict.py's work without learnlab: Optuna's TPE over an eager PyTorch loop, a process to a core."""

import json
import multiprocessing
import os
import statistics
import sys
from pathlib import Path

import numpy as np
import optuna
import torch
from torch import Tensor
from torch.nn import functional

CANDIDATES = 24
RANGES = {"lr": (1e-4, 0.1), "1 - b1": (0.02, 0.5), "1 - b2": (0.001, 0.1), "weight_decay": (1e-3, 1.0)}
FUSED = {"qkv": ("query", "key", "value"), "gate_up": ("gate", "up")}

Weights = dict[str, Tensor]


class Workload:
    def __init__(self, folder: Path) -> None:
        self.folder, self.about = folder, json.loads((folder / "about.json").read_text())
        arrays = {name: torch.tensor(own) for name, own in np.load(folder / "data.npz").items()}
        self.data = {name: own if own.is_floating_point() else own.long() for name, own in arrays.items()}
        self.model = self.about["model"]
        if "heads" in self.model:
            pairs = self.model["width"] // self.model["heads"] // 2
            positions = torch.arange(self.data["train_x"].shape[1])
            angles = torch.outer(positions, self.model["rope_base"] ** -(torch.arange(pairs) / pairs))
            self.cos, self.sin = angles.cos().tile(2), torch.cat([-angles.sin(), angles.sin()], 1)

    def start(self, seed: int) -> Weights:
        """learnlab's first weights for this seed, with the matrices that share an input joined."""
        w = {name.removeprefix("head/"): own for name, own in np.load(self.folder / f"{seed}.npz").items()}
        for block in (f"blocks/{number}" for number in range(self.model.get("layers", 0))):
            for name, parts in FUSED.items():
                w[f"{block}/{name}/kernel"] = np.hstack([w.pop(f"{block}/{part}/kernel") for part in parts])
        w = {name: own.T.copy() if name.endswith("kernel") else own for name, own in w.items()}
        return {name: torch.tensor(own, requires_grad=True) for name, own in w.items()}

    def mlp(self, w: Weights, x: Tensor) -> Tensor:
        for number in range(len(w) // 2):
            layer = w[f"layers/{number}/kernel"], w[f"layers/{number}/bias"]
            x = functional.linear(x.relu() if number else x, *layer)
        return x

    def llama(self, w: Weights, x: Tensor) -> Tensor:
        heads, eps = self.model["heads"], self.model["norm_eps"]

        def normed_linear(norm: str, layer: str, h: Tensor) -> Tensor:
            normal = functional.rms_norm(h, h.shape[-1:], w[f"{norm}/scale"], eps)
            return functional.linear(normal, w[f"{layer}/kernel"])

        h = functional.embedding(x, w["inputs/embedding"])
        for block in (f"blocks/{number}" for number in range(self.model["layers"])):
            qkv = normed_linear(f"{block}/attention_norm", f"{block}/qkv", h)
            qkv = qkv.view(*x.shape, 3, heads, -1).permute(2, 0, 3, 1, 4)
            normal = functional.rms_norm(qkv[:2], qkv.shape[-1:], eps=eps)
            rotated = normal * self.cos + normal.roll(normal.shape[-1] // 2, -1) * self.sin
            mixed = functional.scaled_dot_product_attention(*rotated, qkv[2], is_causal=True)
            h = h + functional.linear(mixed.transpose(1, 2).reshape(h.shape), w[f"{block}/projection/kernel"])
            gate, up = normed_linear(f"{block}/mlp_norm", f"{block}/gate_up", h).chunk(2, -1)
            h = h + functional.linear(functional.silu(gate) * up, w[f"{block}/down/kernel"])
        return normed_linear("norm", "output", h).flatten(0, 1)

    def loss(self, w: Weights, x: Tensor, y: Tensor) -> Tensor:
        outputs = (self.llama if "heads" in self.model else self.mlp)(w, x)
        if y.is_floating_point():
            return functional.mse_loss(outputs[:, 0], y) / 2
        return functional.cross_entropy(outputs, y.flatten().clamp(min=-1), ignore_index=-1)

    def run(self, candidate: dict[str, float], seed: int, split: str) -> float:
        w, x, y, size = self.start(seed), self.data["train_x"], self.data["train_y"], self.about["batch_size"]
        betas = 1 - candidate["1 - b1"], 1 - candidate["1 - b2"]
        optimizer = torch.optim.AdamW(
            w.values(), 1.0, betas, weight_decay=candidate["weight_decay"], fused=True
        )
        torch.manual_seed(seed)
        batches: list[Tensor] = []
        for share in self.about["schedule"]:
            batches = batches or list(torch.randperm(len(x))[: len(x) // size * size].view(-1, size))
            rows, optimizer.param_groups[0]["lr"] = batches.pop(), candidate["lr"] * share
            self.loss(w, x[rows], y[rows]).backward()
            optimizer.step()
            optimizer.zero_grad()
        with torch.no_grad():
            return float(self.loss(w, self.data[f"{split}_x"], self.data[f"{split}_y"]))


def repeat(folder: Path, tuning_seed: int, confirming_seeds: list[int]) -> float:
    torch.set_num_threads(1)
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    workload = Workload(folder)

    def objective(trial: optuna.Trial) -> float:
        candidate = {name: trial.suggest_float(name, *ends, log=True) for name, ends in RANGES.items()}
        return workload.run(candidate, tuning_seed, "val")

    search = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=tuning_seed))
    search.optimize(objective, CANDIDATES)
    return statistics.fmean(workload.run(search.best_params, seed, "test") for seed in confirming_seeds)


if __name__ == "__main__":
    place = Path(sys.argv[1])
    seeds = json.loads((place / "about.json").read_text())["seeds"]
    with multiprocessing.get_context("fork").Pool(os.cpu_count()) as pool:
        scores = pool.starmap(repeat, [(place, *own) for own in seeds], chunksize=1)
    (place / "answer.json").write_text(json.dumps(scores))
