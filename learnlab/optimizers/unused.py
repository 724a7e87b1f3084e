"""Declares the settings that act only on parameters of certain roles."""

import jax

from learnlab.interfaces import Unused


def unused_without(roles: tuple[str, ...], *names: str) -> Unused:
    """The optimizer's keys `names` have no effect unless some parameter has one of `roles`."""
    return Unused(
        tuple(f"optimizer.{name}" for name in names),
        f"no parameter has the role {' or '.join(roles)}",
        lambda self, problem, budget: (
            not any(role.name in roles for role in jax.tree.leaves(problem.roles()))
        ),
    )
