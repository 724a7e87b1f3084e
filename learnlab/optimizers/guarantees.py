"""What `optimizer.lyapunov=true` needs of a problem: its constants, and the conditions of the theorems."""

from typing import Any, NoReturn

import optax

from learnlab.errors import Refusal
from learnlab.interfaces import Params, Problem

ROUNDING = 1 + 1e-9  # so that a limit holds when met exactly

_NEEDED = {
    "smoothness": "smoothness L",
    "convexity": "convexity",
    "optimum": "least value",
    "minimizer": "minimizer",
    "start_gap": "gap at the start",
    "start_distance": "distance from the start to the minimizer",
}


def constants(problem: Problem) -> Any:
    """The `Facts` of a problem that has passed `require_smooth_convex`, so that none of them is None."""
    return problem.facts


def refuse(need: str, remedy: str) -> NoReturn:
    raise Refusal(f"optimizer.lyapunov=true needs {need}. {remedy}, or leave optimizer.lyapunov=false.")


def require_smooth_convex(problem: Problem, lr: float) -> None:
    for name, meaning in _NEEDED.items():
        if getattr(problem.facts, name) is None:
            refuse(
                f"the problem's {meaning}, which is not known here",
                "Use dataset=quadratic, or model=linear with a smooth loss and regularizer=l2",
            )
    if problem.facts.noise is None:
        refuse("the variance of the gradients, which is not known here", "Set train.batch_size=full")
    smoothness = constants(problem).smoothness
    if lr * smoothness > ROUNDING:
        refuse(f"optimizer.lr={lr:g} to be at most 1/L = {1 / smoothness:g}", "Set optimizer.lr=auto")


def require_strongly_convex(problem: Problem, mu: float, key: str) -> None:
    convexity = constants(problem).convexity
    if mu > convexity * ROUNDING:
        remedy = f"Set {key}=auto" if convexity else "Add regularizer=l2"
        refuse(f"{key}={mu:g} to be at most the problem's strong convexity, {convexity:g}", remedy)


def gap(problem: Problem, params: Params) -> Any:
    objective: Any = problem.measure(params)["objective"]
    return objective - problem.facts.optimum


def squared_distance(problem: Problem, params: Params) -> Any:
    return optax.tree.norm(optax.tree.sub(params, problem.facts.minimizer), squared=True)
