"""Sets a file's optimizer in learnlab against the same one in a loop that is written out by hand.

Both train a small network from the same weights, on the same batches. For a PyTorch optimizer the network and
its gradients are PyTorch's own.
"""

import inspect
import itertools
import warnings
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from learnlab.config.plain import Config, with_values
from learnlab.engine.device import computing_in
from learnlab.engine.group import TrialGroup
from learnlab.engine.loader import BatchSampler
from learnlab.engine.step import key_of
from learnlab.engine.trial import Trial
from learnlab.interfaces import Params, Stream
from learnlab.interfaces.roles import role_names
from learnlab.optimizers.adapter import reseeded
from learnlab.optimizers.iterates import evaluation_iterate
from learnlab.training.jobs import trial_of

STEPS = 20
ROUNDING_GROWTH = 1000  # how much further than the plain loop's own sensitivity to rounding a run may stray

# The rest of the run.
OVERRIDES = ("model.hidden=[12,12]", "model.activation=tanh", "dataset.limit=256", "train.batch_size=32")

Batches = list[tuple[np.ndarray, np.ndarray]]


def distance_from_plain_loop(config: Config) -> tuple[float, float]:
    """How far the two loops' weights end apart, and how far rounding could take them.

    Both are shares of the distance trained. `config` has an optimizer's file, and `OVERRIDES`.
    """
    config = with_values(config, {"optimizer.lr_scale": None, "train.steps": STEPS})
    model = TrialGroup.started(trial := trial_of(config)).run().snapshot()["model"]
    found = np.concatenate([own.ravel() for name, own in model.items() if "params/" in name])
    with computing_in(trial.problem.precision):
        start = jax.jit(trial.problem.init)(key_of(trial.parts.seed, Stream.MODEL))
        rounded = jax.tree.map(lambda own: own * (1 + jnp.finfo(own.dtype).eps * jnp.sin(1e3 * own)), start)
        loop = _in_pytorch if trial.parts.optimizer.runs_on_host else _in_jax
        expected, other = (_flat(loop(trial, params, _batches(trial))) for params in (start, rounded))
    trained = np.linalg.norm(expected - _flat(start)) or 1.0
    noise = np.linalg.norm(other - expected) + np.finfo(found.dtype).eps * np.linalg.norm(expected)
    return float(np.linalg.norm(found - expected) / trained), float(ROUNDING_GROWTH * noise / trained)


def _flat(params: Params) -> np.ndarray:
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(params)])


def _batches(trial: Trial) -> Batches:
    problem: Any = trial.problem
    batches = (
        problem.batch(jnp.asarray(BatchSampler([trial]).rows(step, 1, 1)[0, 0])) for step in range(STEPS)
    )
    return [
        (np.array(problem.data.normalizer(one.x)).reshape(len(one.y), -1), np.array(one.y)) for one in batches
    ]


def _logits(layers: list[tuple[Any, Any]], x: Any, tanh: Callable[[Any], Any]) -> Any:
    for kernel, bias in layers[:-1]:
        x = tanh(x @ kernel + bias)
    return x @ layers[-1][0] + layers[-1][1]


def _in_jax(trial: Trial, params: Params, batches: Batches) -> Params:
    method: Any = trial.parts.optimizer
    made = optax.with_extra_args_support(method._transformation(trial.problem, method.lr))

    def loss(params: Params, x: Any, y: Any) -> jax.Array:
        leaves = jax.tree.leaves(params)
        logits = _logits(list(zip(leaves[1::2], leaves[::2], strict=True)), x, jnp.tanh)
        return optax.softmax_cross_entropy_with_integer_labels(logits, y).mean()

    @jax.jit
    def step(params: Params, state: Any, x: Any, y: Any) -> tuple[Params, Any]:
        value, gradient = jax.value_and_grad(loss)(params, x, y)
        updates, state = made.update(
            gradient, state, params, **method.extras(value, gradient, lambda p: loss(p, x, y))
        )
        return optax.apply_updates(params, updates), state

    state = reseeded(made.init(params), key_of(trial.parts.seed, Stream.OPTIMIZER))
    for x, y in batches:
        params, state = step(params, state, x, y)
    return evaluation_iterate(state, params)


def _in_pytorch(trial: Trial, params: Params, batches: Batches) -> Params:
    import torch

    from learnlab.optimizers.from_file.pytorch.surroundings import GroupOfOne, seeded

    method: Any = trial.parts.optimizer
    manner, roles = method._manner, jax.tree.leaves(role_names(trial.problem.roles()))
    weights = [
        torch.nn.Parameter(torch.tensor(np.array(leaf).T).contiguous()) for leaf in jax.tree.leaves(params)
    ]
    _group = manner.is_distributed and GroupOfOne.joined()

    def evaluate(x: Any, y: Any) -> Any:
        layers = [(kernel.T, bias) for kernel, bias in zip(weights[1::2], weights[::2], strict=True)]
        return torch.nn.functional.cross_entropy(
            _logits(layers, torch.tensor(x), torch.tanh), torch.tensor(y).long()
        )

    @torch.enable_grad()
    def differentiate(x: Any, y: Any) -> Any:
        for optimizer in loop.optimizers if manner.zero_grad else ():
            optimizer.zero_grad()
        loss = evaluate(x, y)
        if not manner.own_backward:
            loss.backward(create_graph=manner.create_graph)
        return loss

    def step(optimizer: Any, x: Any, y: Any, loss: Any) -> None:
        start, arguments = (
            [weight.clone() for weight in weights],
            inspect.signature(optimizer.step).parameters,
        )

        def closure() -> Any:
            if manner.own_backward:
                return evaluate(x, y)
            has_gradient = all(
                own.grad is not None and own.equal(was) for own, was in zip(weights, start, strict=True)
            )
            return loss if has_gradient and not next(calls) else differentiate(x, y)

        calls = itertools.count()
        if "first_step" in method.recipe.own_calls:
            optimizer.first_step()
            differentiate(x, y)
            optimizer.second_step()
        elif "closure" in arguments:
            optimizer.step(closure=closure)
        else:
            optimizer.step(**({"loss": loss} if "loss" in arguments else {}))

    with seeded(trial.parts.seed, -1, weights[0]):
        loop = method.recipe.loop(dict(zip(weights, roles, strict=True)), manner)
    with seeded(trial.parts.seed, -1, weights[0]):
        method.recipe.initialize(loop)
    for number, (x, y) in enumerate(batches):
        with seeded(trial.parts.seed, number, weights[0]), warnings.catch_warnings(action="ignore"):
            loss = differentiate(x, y)
            for optimizer in loop.optimizers:
                step(optimizer, x, y, loss)
    for optimizer in loop.with_modes:
        optimizer.eval()
    return [weight.detach().numpy().T for weight in weights]
