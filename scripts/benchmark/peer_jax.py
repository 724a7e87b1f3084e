"""The workload as a plain JAX loop: the data on the device, one compiled call a step, trials in turn."""

import sys
import time
from pathlib import Path

import jax
import jax.numpy as jnp
from jax import Array
from workload import BETA, BLOCK, Workload

jax.config.update("jax_default_matmul_precision", "highest")

Params = list[Array]


def scores(params: Params, x: Array) -> Array:
    for number, (kernel, bias) in enumerate(zip(params[::2], params[1::2], strict=True), 1):
        if kernel.ndim == 4:
            x = jax.lax.conv_general_dilated(
                x, kernel, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
            )
            count, height, width, channels = x.shape
            x = (
                jax.nn.relu(x + bias)
                .reshape(count, height // 2, 2, width // 2, 2, channels)
                .mean(axis=(2, 4))
            )
        else:
            x = x.reshape(len(x), -1) @ kernel + bias
            x = jax.nn.relu(x) if 2 * number < len(params) else x
    return x


@jax.jit
def totals(params: Params, x: Array, y: Array) -> Array:
    found = scores(params, x)
    losses = -jnp.take_along_axis(jax.nn.log_softmax(found), y[:, None], axis=1)
    return jnp.stack([losses.sum(), (found.argmax(axis=1) == y).sum()])


@jax.jit(donate_argnums=(0, 1))
def step(
    params: Params, buffers: Params, lr: float, x: Array, y: Array, rows: Array
) -> tuple[Params, Params]:
    gradients = jax.grad(lambda params: totals(params, x[rows], y[rows])[0] / len(rows))(params)
    buffers = jax.tree.map(lambda buffer, gradient: BETA * buffer + gradient, buffers, gradients)
    return jax.tree.map(lambda layer, buffer: layer - lr * buffer, params, buffers), buffers


def main(folder: str) -> None:
    work, blocks = Workload.read(Path(folder)), {}
    for name in ("test", "val", "train"):
        x, y = work.split(name)
        blocks[name] = jax.device_put([(x[i : i + BLOCK], y[i : i + BLOCK]) for i in range(0, len(y), BLOCK)])
    x, y = jax.device_put((x, y))

    def evaluate(params: Params, *names: str) -> list[float]:
        return [float(sum(totals(params, *block) for block in blocks[name])[0]) for name in names]

    spare = [jnp.array(array) for array in work.start(0)]
    jax.block_until_ready(step(spare, jax.tree.map(jnp.zeros_like, spare), 0.0, x, y, work.rows(0)[0, 0]))
    seconds, losses = 0.0, []
    for lr, seed in work.trials:
        params = [jnp.array(array) for array in work.start(seed)]
        buffers = jax.tree.map(jnp.zeros_like, params)
        evaluate(params, "train", "val")
        for epoch in work.rows(seed):
            began = time.perf_counter()
            for rows in epoch:
                params, buffers = step(params, buffers, lr, x, y, rows)
            jax.block_until_ready(params)
            seconds += time.perf_counter() - began
            total, _ = evaluate(params, "train", "val")
        evaluate(params, "test")
        losses.append(total / len(y))
    work.answer(seconds, losses)


if __name__ == "__main__":
    main(*sys.argv[1:])
