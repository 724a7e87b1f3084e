"""The workload in eager PyTorch: `loader`, `resident`, or `vmap`, which uses CUDA graphs on a GPU."""

import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.data import DataLoader, TensorDataset
from workload import BETA, BLOCK, Workload

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
torch.backends.cudnn.allow_tf32 = False
torch.backends.cudnn.benchmark = True
torch.set_flush_denormal(True)  # as XLA does; the momentum of a dead unit would slow a CPU down

Split = tuple[Tensor, Tensor]


def scores(params: list[Tensor], x: Tensor) -> Tensor:
    for number, (weight, bias) in enumerate(zip(params[::2], params[1::2], strict=True), 1):
        if weight.ndim == 4:
            x = functional.avg_pool2d(functional.conv2d(x, weight, bias, padding=1).relu(), 2)
        else:
            x = functional.linear(x.flatten(1), weight, bias)
            x = x.relu() if 2 * number < len(params) else x
    return x


def loss(params: list[Tensor], x: Tensor, y: Tensor) -> Tensor:
    return functional.cross_entropy(scores(params, x), y)


def totals(params: list[Tensor], x: Tensor, y: Tensor) -> Tensor:
    found = scores(params, x)
    return torch.stack([functional.cross_entropy(found, y, reduction="sum"), (found.argmax(1) == y).sum()])


def start(work: Workload, seed: int) -> list[Tensor]:
    """In PyTorch's order of axes, which puts channels before pixels."""
    arrays = work.start(seed)
    if work.model == "cnn":
        arrays[4] = arrays[4].reshape(49, 64, -1).swapaxes(0, 1).reshape(49 * 64, -1)
    arrays = [array.transpose(3, 2, 0, 1) if array.ndim == 4 else array.T for array in arrays]
    return [torch.tensor(np.ascontiguousarray(array), device=DEVICE) for array in arrays]


def now() -> float:
    if DEVICE == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


def in_turn(work: Workload, splits: dict[str, Split], use_loader: bool) -> None:
    def batches(name: str, rows: np.ndarray | None = None) -> Iterable[Split]:
        x, y = splits[name]
        if use_loader:
            order = {"batch_size": BLOCK} if rows is None else {"batch_sampler": rows.tolist()}
            loader = DataLoader(TensorDataset(x, y), pin_memory=DEVICE == "cuda", **order)
            return ((x.to(DEVICE, non_blocking=True), y.to(DEVICE, non_blocking=True)) for x, y in loader)
        if rows is None:
            return zip(x.split(BLOCK), y.split(BLOCK), strict=True)
        return ((x.index_select(0, batch), y[batch]) for batch in torch.tensor(rows, device=DEVICE))

    @torch.no_grad()
    def evaluate(params: list[Tensor], *names: str) -> list[float]:
        return [sum(totals(params, *batch) for batch in batches(name))[0].item() for name in names]

    seconds, losses = 0.0, []
    for lr, seed in work.trials:
        params = [tensor.requires_grad_() for tensor in start(work, seed)]
        optimizer = torch.optim.SGD(params, lr, BETA, fused=True)
        evaluate(params, "train", "val")
        for rows in work.rows(seed):
            began = now()
            for batch in batches("train", rows):
                optimizer.zero_grad()
                loss(params, *batch).backward()
                optimizer.step()
            seconds += now() - began
            total, _ = evaluate(params, "train", "val")
        evaluate(params, "test")
        losses.append(total / len(splits["train"][1]))
    work.answer(seconds, losses)


def side_by_side(work: Workload, splits: dict[str, Split]) -> None:
    rates, seeds = zip(*work.trials, strict=True)
    params = [
        torch.stack(layer).requires_grad_() for layer in zip(*(start(work, s) for s in seeds), strict=True)
    ]
    buffers = [torch.zeros_like(layer) for layer in params]
    lr = torch.tensor(rates, device=DEVICE)
    epochs = torch.tensor(np.stack([work.rows(seed) for seed in seeds], axis=2), device=DEVICE)
    x, y = splits["train"]
    rows = epochs[0, 0].clone()

    def step() -> None:
        images = x.index_select(0, rows.flatten()).unflatten(0, rows.shape)
        gradients = torch.autograd.grad(torch.func.vmap(loss)(params, images, y[rows]).sum(), params)
        with torch.no_grad():
            for layer, buffer, gradient in zip(params, buffers, gradients, strict=True):
                torch.add(gradient, buffer, alpha=BETA, out=buffer)
                layer.addcmul_(buffer, lr.view(-1, *[1] * (layer.ndim - 1)), value=-1)

    @torch.no_grad()
    def evaluate(*names: str) -> list[list[float]]:
        each = torch.func.vmap(totals, in_dims=(0, None, None))
        blocks = (zip(*(array.split(BLOCK) for array in splits[name]), strict=True) for name in names)
        return [sum(each(params, *block) for block in split)[:, 0].tolist() for split in blocks]

    run, seconds = captured(step, params + buffers) if DEVICE == "cuda" else step, 0.0
    evaluate("train", "val")
    for epoch in epochs:
        began = now()
        for batch in epoch:
            rows.copy_(batch)
            run()
        seconds += now() - began
        sums, _ = evaluate("train", "val")
    evaluate("test")
    work.answer(seconds, [total / len(y) for total in sums])


def captured(step: Callable[[], None], state: list[Tensor]) -> Callable[[], None]:
    """A CUDA graph of the step. Capturing needs a few real steps first, which are then undone."""
    before, stream, graph = (
        [tensor.detach().clone() for tensor in state],
        torch.cuda.Stream(),
        torch.cuda.CUDAGraph(),
    )
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            step()
    torch.cuda.current_stream().wait_stream(stream)
    with torch.cuda.graph(graph):
        step()
    for tensor, value in zip(state, before, strict=True):
        tensor.detach().copy_(value)
    return graph.replay


def main(style: str, folder: str) -> None:
    work, splits = Workload.read(Path(folder)), {}
    for name in ("train", "val", "test"):
        x, y = map(torch.from_numpy, work.split(name))
        place = "cpu" if style == "loader" else DEVICE
        splits[name] = x.view(-1, 1, 28, 28).to(place), y.long().to(place)
    if style == "vmap":
        side_by_side(work, splits)
    else:
        in_turn(work, splits, style == "loader")


if __name__ == "__main__":
    main(*sys.argv[1:])
