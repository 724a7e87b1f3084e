"""A run's size and speed: its parameters, FLOPs, tokens per second and model FLOPs utilization (MFU).

FLOPs are the model's, as in the PaLM paper: three times the forward pass's matrix multiplications for each
gradient, with attention counted as if it were not causal. Rematerialization and the optimizer add nothing.
"""

from learnlab._system import hardware
from learnlab.engine.evaluate import Position
from learnlab.engine.profile import gradient_cost
from learnlab.engine.trial import Trial


def step_flops(trial: Trial) -> int | None:
    """Those of one gradient of a batch."""
    each = trial.problem.example_flops
    examples = trial.step_examples * (gradient_cost(trial.signature) or 1)
    return each and round(each * examples)


def throughput(trial: Trial, position: Position, device_kind: str, devices: int) -> dict[str, float | None]:
    """The entries of run.json. `devices` is the number that share the trial's steps."""
    seconds, each, peak = (
        position.seconds.get("train"),
        trial.problem.example_flops,
        hardware.peak_flops(device_kind),
    )
    tokens = position.step * trial.step_tokens if trial.step_tokens else None
    flops = each and each * position.grad_evals
    return {
        "parameters": trial.problem.parameters,
        "tokens": tokens,
        "flops": flops,
        "tokens_per_second": tokens / seconds if tokens and seconds else None,
        "mfu": flops / (seconds * devices * peak) if flops and seconds and peak else None,
    }
