"""A run's size and speed: its parameters, FLOPs, tokens per second and model FLOPs utilization (MFU).

FLOPs are the model's, as in the PaLM paper: three times the forward pass's matrix multiplications for each
gradient, with attention counted as if it were not causal. Rematerialization and the optimizer add nothing.
"""

import math

import jax

from learnlab import hardware
from learnlab.contracts.passes import PASSES_PER_GRADIENT
from learnlab.engine.evaluate import Position
from learnlab.engine.profile import gradient_cost
from learnlab.engine.trial import Trial
from learnlab.problems.examples import OnExamples
from learnlab.problems.risk import EmpiricalRisk


def model_size(trial: Trial) -> int | None:
    """The number of parameters. None for a model whose solver decides that."""
    problem = trial.problem
    if isinstance(problem, EmpiricalRisk):
        return problem.network.parameters
    if isinstance(problem, OnExamples):
        return None
    return sum(math.prod(leaf.shape) for leaf in jax.tree.leaves(problem.parameter_shapes()))


def step_flops(trial: Trial) -> int | None:
    """Those of one gradient of a batch."""
    each = example_flops(trial)
    examples = (trial.budget.batch_size or trial.problem.size or 1) * (gradient_cost(trial.signature) or 1)
    return each and round(each * examples)


def throughput(trial: Trial, position: Position, device_kind: str, devices: int) -> dict[str, float | None]:
    """The entries of run.json. `devices` is the number that share the trial's steps."""
    seconds, each, peak = (
        position.seconds.get("train"),
        example_flops(trial),
        hardware.peak_flops(device_kind),
    )
    tokens = position.step * trial.step_tokens if trial.step_tokens else None
    flops = each and each * position.grad_evals
    return {
        "parameters": model_size(trial),
        "tokens": tokens,
        "flops": flops,
        "tokens_per_second": tokens / seconds if tokens and seconds else None,
        "mfu": flops / (seconds * devices * peak) if flops and seconds and peak else None,
    }


def example_flops(trial: Trial) -> int | None:
    """Those of one gradient evaluation. None without a network, and for sparse rows, whose entries decide."""
    problem = trial.problem
    if not isinstance(problem, EmpiricalRisk) or problem.sparse_batches:
        return None
    return PASSES_PER_GRADIENT * problem.network.graph.behaviour.flops
