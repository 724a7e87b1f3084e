"""transformer.py's work in PyTorch: eager, or with the loss compiled once for all the trials."""

import json
import statistics
import sys
import time
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

LAYERS, HEADS, MASKED, BLOCK = 4, 4, -2, 16
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"

Weights = dict[str, Tensor]


def total_loss(w: Weights, x: Tensor, y: Tensor) -> Tensor:
    def norm(name: str, h: Tensor) -> Tensor:
        return functional.layer_norm(h, h.shape[-1:], w[f"{name}/scale"], w[f"{name}/bias"])

    def dense(name: str, h: Tensor) -> Tensor:
        return functional.linear(h, w[f"{name}/kernel"], w[f"{name}/bias"])

    h = functional.embedding(x, w["inputs/embedding"]) + w["positions/embedding"]
    for block in (f"blocks/{number}" for number in range(LAYERS)):
        parts = dense(f"{block}/qkv", norm(f"{block}/attention_norm", h)).chunk(3, dim=2)
        q, k, v = (part.view(*x.shape, HEADS, -1).transpose(1, 2) for part in parts)
        mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        h = h + dense(f"{block}/projection", mixed.transpose(1, 2).reshape(h.shape))
        inner = functional.gelu(dense(f"{block}/up", norm(f"{block}/mlp_norm", h)), approximate="tanh")
        h = h + dense(f"{block}/down", inner)
    scores = functional.linear(norm("norm", h), w["inputs/embedding"])
    return functional.cross_entropy(scores.flatten(0, 1), y.flatten(), ignore_index=MASKED, reduction="sum")


def now() -> float:
    if DEVICE == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


def main(style: str, folder: Path, rates: list[float]) -> None:
    start, work = (dict(np.load(folder / name)) for name in ("start.npz", "work.npz"))
    schedule = work.pop("schedule")
    data = {name: torch.tensor(own, device=DEVICE).long() for name, own in work.items()}
    loss = torch.compile(total_loss) if style == "compiled" else total_loss

    def fresh() -> Weights:
        arrays = {name: own.T.copy() if name.endswith("kernel") else own for name, own in start.items()}
        return {name: torch.tensor(own, device=DEVICE, requires_grad=True) for name, own in arrays.items()}

    @torch.no_grad()
    def evaluate(w: Weights, split: str) -> float:
        x, y = data[f"{split}_x"], data[f"{split}_y"]
        blocks = zip(x.split(BLOCK), y.split(BLOCK), strict=True)
        return float(sum(total_loss(w, *block) for block in blocks) / (y != MASKED).sum())

    loss(fresh(), data["x"][0], data["y"][0]).backward()  # compiling is no part of the steady rate
    seconds, losses = 0.0, []
    for rate in rates:
        w = fresh()
        optimizer = torch.optim.AdamW(w.values(), weight_decay=0.01, fused=True)
        evaluate(w, "train"), evaluate(w, "val")
        began = now()
        for x, y, share in zip(data["x"], data["y"], schedule, strict=True):
            optimizer.param_groups[0]["lr"] = rate * float(share)
            optimizer.zero_grad()
            (loss(w, x, y) / y.numel()).backward()
            torch.nn.utils.clip_grad_norm_(w.values(), 1.0, foreach=True)
            optimizer.step()
        seconds += now() - began
        evaluate(w, "train")
        losses.append(evaluate(w, "val"))
    (folder / "answer.json").write_text(json.dumps([seconds, statistics.mean(losses)]))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), list(map(float, sys.argv[3:])))
