"""transformer.py's work in PyTorch: eager, or with the loss compiled once for all the trials."""

import json
import statistics
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

MASKED, EVALUATED_TOKENS = -2, 4096
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"

Weights = dict[str, Tensor]
Config = dict[str, Any]


def gpt2_logits(model: Config, w: Weights, x: Tensor) -> Tensor:
    def norm(name: str, h: Tensor) -> Tensor:
        return functional.layer_norm(h, h.shape[-1:], w[f"{name}/scale"], w[f"{name}/bias"])

    def dense(name: str, h: Tensor) -> Tensor:
        return functional.linear(h, w[f"{name}/kernel"], w[f"{name}/bias"])

    h = functional.embedding(x, w["inputs/embedding"]) + w["positions/embedding"]
    for block in (f"blocks/{number}" for number in range(model["layers"])):
        parts = dense(f"{block}/qkv", norm(f"{block}/attention_norm", h)).chunk(3, dim=2)
        q, k, v = (part.view(*x.shape, model["heads"], -1).transpose(1, 2) for part in parts)
        mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        h = h + dense(f"{block}/projection", mixed.transpose(1, 2).reshape(h.shape))
        inner = functional.gelu(dense(f"{block}/up", norm(f"{block}/mlp_norm", h)), approximate="tanh")
        h = h + dense(f"{block}/down", inner)
    return functional.linear(norm("norm", h), w["inputs/embedding"])


def llama_logits(model: Config, w: Weights, x: Tensor) -> Tensor:
    """For the defaults of model=llama, at any size."""
    size, eps = model["width"] // model["heads"], model["norm_eps"]

    def norm(name: str, h: Tensor) -> Tensor:
        return functional.rms_norm(h, h.shape[-1:], w[f"{name}/scale"], eps)

    def dense(name: str, h: Tensor) -> Tensor:
        return functional.linear(h, w[f"{name}/kernel"])

    def positioned(part: Tensor) -> Tensor:
        first, second = functional.rms_norm(part, (size,), eps=eps).chunk(2, dim=-1)
        return torch.cat([first * cos - second * sin, second * cos + first * sin], dim=-1).type_as(part)

    frequencies = model["rope_base"] ** -(torch.arange(0, size, 2, device=DEVICE) / size)
    angles = torch.outer(torch.arange(x.shape[1], device=DEVICE), frequencies)
    cos, sin = angles.cos(), angles.sin()
    h = functional.embedding(x, w["inputs/embedding"])
    for block in (f"blocks/{number}" for number in range(model["layers"])):
        normal = norm(f"{block}/attention_norm", h)
        q, k, v = (
            dense(f"{block}/{name}", normal).view(*x.shape, -1, size).transpose(1, 2)
            for name in ("query", "key", "value")
        )
        mixed = functional.scaled_dot_product_attention(
            positioned(q), positioned(k), v, is_causal=True, enable_gqa=k.shape != q.shape
        )
        h = h + dense(f"{block}/projection", mixed.transpose(1, 2).reshape(h.shape))
        normal = norm(f"{block}/mlp_norm", h)
        inner = functional.silu(dense(f"{block}/gate", normal)) * dense(f"{block}/up", normal)
        h = h + dense(f"{block}/down", inner)
    return dense("output", norm("norm", h))


def optimizers(own: Config, w: Weights, rate: float) -> list[torch.optim.Optimizer]:
    if "ns_steps" not in own:
        return [torch.optim.AdamW(w.values(), rate, weight_decay=own["weight_decay"], fused=True)]
    hidden = {name for name in w if name.startswith("blocks/") and name.endswith("kernel")}
    rest, betas = [w[name] for name in w if name not in hidden], (own["adam_b1"], own["adam_b2"])
    return [
        torch.optim.Muon([w[name] for name in sorted(hidden)], rate, weight_decay=own["weight_decay"]),
        torch.optim.AdamW(rest, own["adam_lr"], betas, own["adam_eps"], weight_decay=0, fused=True),
    ]


def now() -> float:
    if DEVICE == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


def main(style: str, folder: Path, rates: list[float]) -> None:
    start, work = (dict(np.load(folder / name)) for name in ("start.npz", "work.npz"))
    config, schedule = json.loads((folder / "config.json").read_text()), work.pop("schedule")
    data = {name: torch.tensor(own, device=DEVICE).long() for name, own in work.items()}
    logits_of = llama_logits if "rope_base" in config["model"] else gpt2_logits

    def total_loss(w: Weights, x: Tensor, y: Tensor) -> Tensor:
        with torch.autocast(DEVICE, torch.bfloat16, enabled=config["train"]["precision"] == "bfloat16"):
            logits = logits_of(config["model"], w, x).flatten(0, 1)
            return functional.cross_entropy(logits, y.flatten(), ignore_index=MASKED, reduction="sum")

    def fresh() -> Weights:
        arrays = {name: own.T.copy() if name.endswith("kernel") else own for name, own in start.items()}
        return {name: torch.tensor(own, device=DEVICE, requires_grad=True) for name, own in arrays.items()}

    @torch.no_grad()
    def evaluate(w: Weights, split: str) -> float:
        x, y = data[f"{split}_x"], data[f"{split}_y"]
        rows = max(1, EVALUATED_TOKENS // x.shape[1])
        blocks = zip(x.split(rows), y.split(rows), strict=True)
        return float(sum(total_loss(w, *block) for block in blocks) / (y != MASKED).sum())

    loss = torch.compile(total_loss) if style == "compiled" else total_loss
    loss(fresh(), data["x"][0], data["y"][0]).backward()  # compiling is no part of the steady rate
    seconds, losses = 0.0, []
    for rate in rates:
        w = fresh()
        steppers = optimizers(config["optimizer"], w, rate)
        groups = [(group, group["lr"]) for one in steppers for group in one.param_groups]
        evaluate(w, "train"), evaluate(w, "val")
        began = now()
        for x, y, share in zip(data["x"], data["y"], schedule, strict=True):
            for group, peak in groups:
                group["lr"] = peak * float(share)
            (loss(w, x, y) / y.numel()).backward()
            torch.nn.utils.clip_grad_norm_(w.values(), 1.0, foreach=True)
            for stepper in steppers:
                stepper.step()
                stepper.zero_grad()
        seconds += now() - began
        evaluate(w, "train")
        losses.append(evaluate(w, "val"))
    (folder / "answer.json").write_text(json.dumps([seconds, statistics.mean(losses)]))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), list(map(float, sys.argv[3:])))
