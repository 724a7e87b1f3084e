"""Training loops written out by hand, on a run's first weights and batches."""

import random

import jax
import numpy as np
from support import trial_of

from learnlab.engine.loader import BatchSampler

NETWORK = "model.hidden=[12,12] model.activation=tanh dataset.limit=256 train.batch_size=32"


def start_and_batches(line, steps):
    """The first weights, as biases and kernels in turn, and each step's inputs and labels."""
    trial = trial_of(f"{line} optimizer=sgd")
    problem, size = trial.problem, trial.budget.batch_size
    with jax.enable_x64(problem.precision == "float64"):
        params = jax.jit(problem.init)(jax.random.fold_in(jax.random.key(0), 0))
        x = np.array(problem.data.normalizer(problem.batch(None).x)).reshape(problem.size, -1)
    y, each = np.asarray(problem.data.train.y, np.int64), problem.size // size
    epochs = [
        np.random.RandomState([0, 2, epoch]).permutation(problem.size) for epoch in range(steps // each + 1)
    ]
    rows = np.concatenate([order[: each * size] for order in epochs])[: steps * size].reshape(steps, size)
    return [np.array(leaf) for leaf in jax.tree.leaves(params)], [(x[own], y[own]) for own in rows]


def gradients_of(line):
    """A function from the weights and a step's number to JAX's gradient in float64, to the last bit."""
    trial = trial_of(f"{line} optimizer=sgd")
    structure, sampler = jax.tree.structure(trial.problem.parameter_shapes()), BatchSampler([trial])

    @jax.jit
    def gradient(arrays, params, rows):
        problem = trial.signature.join(arrays, trial.traced).problem
        return problem.gradient(structure.unflatten(params), problem.batch(rows), jax.random.key(0))[1]

    def at(params, step):
        with jax.enable_x64(True):
            return list(
                map(
                    np.array,
                    jax.tree.leaves(gradient(trial.arrays(), params, sampler.rows(step, 1, 1)[0, 0])),
                )
            )

    return at


def in_pytorch(make, start, batches, style="step", gradients=None, scheduler=None):
    """Return the trained weights, flat, and the number of backward passes.

    `style` is how the optimizer's authors call it: step, closure, both, create_graph or keep_gradients.
    """
    import torch

    def seed(step):
        number = int(np.random.SeedSequence([0, step + 1]).generate_state(1)[0])
        torch.manual_seed(number), np.random.seed(number), random.seed(number)  # noqa: NPY002

    def closure():
        passes.append(1)
        if style != "keep_gradients":
            optimizer.zero_grad()
        hidden = torch.tensor(x)
        for number, (bias, weight) in enumerate(zip(weights[::2], weights[1::2], strict=True)):
            hidden = torch.nn.functional.linear(hidden.tanh() if number else hidden, weight, bias)
        loss = torch.nn.functional.cross_entropy(hidden, torch.tensor(y))
        loss.backward(create_graph=style == "create_graph")
        for weight, own in zip(
            weights,
            gradients([w.detach().numpy().T for w in weights], step) if gradients else (),
            strict=False,
        ):
            weight.grad = torch.tensor(own.T.copy())
        return loss

    weights, passes = [torch.nn.Parameter(torch.tensor(own.T.copy())) for own in start], []
    usual = torch.get_default_dtype()
    torch.set_default_dtype(weights[0].dtype)
    try:
        seed(-1)
        optimizer = make(weights)
        if hasattr(optimizer, "init"):
            seed(-1)
            optimizer.init()
        schedule = scheduler and scheduler(optimizer)
        getattr(optimizer, "train", list)()
        for step, (x, y) in enumerate(batches):  # noqa: B007 - the closure reads them
            seed(step)
            if style != "closure":
                closure()
            optimizer.step(torch.enable_grad()(closure)) if style in ("closure", "both") else optimizer.step()
            if schedule:
                schedule.step()
        getattr(optimizer, "eval", list)()
    finally:
        torch.set_default_dtype(usual)
    return np.concatenate([own.detach().numpy().T.ravel() for own in weights]), len(passes)
