"""How a user's class or function is turned into optimizers, for some weights with roles."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.optim import Optimizer

from learnlab.errors import Refusal, suggest
from learnlab.optimizers.from_file.arguments import BASE_OPTIMIZER, BY_ROLE, Signature
from learnlab.optimizers.from_file.pytorch.loop import Loop, Manner
from learnlab.optimizers.from_file.pytorch.reading import Code

ADAM_BETAS, ADAM_EPS = (0.9, 0.95), 1e-10  # for what a method of matrices leaves, as in optimizer=muon
FLAGS = {"use_muon", "is_muon", "use_soap", "use_shampoo"}  # a group's, which are true of hidden matrices

Weights = dict[Tensor, str]  # each with the name of its role

code_of = functools.lru_cache(maxsize=64)(Code)


class Recipe(NamedTuple):
    source: Callable[..., Any]
    signature: Signature
    lr: float | None
    settings: dict[str, Any]  # of the source's other arguments
    role_factors: dict[str, Any]  # optimizer.lr_scale
    # For the weights that are not hidden matrices, if the source has no key for it.
    adam_lr: float | None = None
    hidden_only: bool = False  # whether Adam moves those weights

    @property
    def flags(self) -> set[str]:
        return FLAGS & code_of(self.source).strings

    @property
    def own_calls(self) -> list[str]:
        """The methods that nothing in the source calls, and that the loop does."""
        uncalled = set(code_of(self.source).uncalled_methods())
        two_steps = {"first_step", "second_step"}
        return sorted(uncalled & {"init"} | (two_steps if two_steps <= uncalled else set()))

    def loop(self, weights: Weights, manner: Manner) -> Loop:
        own = {weight: role for weight, role in weights.items() if role == "hidden" or not self.hidden_only}
        optimizers = self._constructed(own, manner) if own else []
        if rest := {weight: role for weight, role in weights.items() if weight not in own}:
            groups = self._groups(rest, manner._replace(groups="role" if manner.groups == "role" else "flag"))
            optimizers.append(torch.optim.Adam(groups, self.adam_lr or 0, ADAM_BETAS, ADAM_EPS))
        loop = Loop(optimizers, weights, manner, "first_step" in self.own_calls)
        if left := [weights[weight] for weight in weights.keys() - set(loop.weights)]:
            raise Refusal(f"{self.source.__name__} leaves parameters of the role {left[0]} out.")
        for group in loop.groups if self.role_factors else ():
            factors = {self.role_factors.get(weights.get(weight, ""), 1.0) for weight in group["params"]}
            if len(factors) > 1:
                raise Refusal(
                    "optimizer.lr_scale needs a parameter group for each role, and these are joined."
                )
            group["lr"] = group["lr"] * max(factors, default=1.0)
        if self.role_factors and not loop.groups:
            raise Refusal(f"{self.source.__name__} has no learning rate for optimizer.lr_scale to multiply.")
        return loop

    def initialize(self, loop: Loop) -> None:
        """Let an optimizer that has an initializer of its own, as Scion does, draw the weights."""
        for optimizer in loop.optimizers if "init" in self.own_calls else ():
            with torch.no_grad():
                getattr(optimizer, "init", lambda: None)()

    def _constructed(self, weights: Weights, manner: Manner) -> list[Optimizer]:
        settings, first = dict(self.settings), self.signature.first
        given: Any = list(weights) if manner.groups == "none" else self._groups(weights, manner)
        for name in BY_ROLE.keys() & inspect.signature(self.source).parameters.keys():
            settings[name] = [
                weight for weight, role in weights.items() if (role == "hidden") == BY_ROLE[name]
            ]
        if BASE_OPTIMIZER in settings:
            settings[BASE_OPTIMIZER] = _base_class(settings[BASE_OPTIMIZER])
        if first in ("optimizer", BASE_OPTIMIZER):  # it wraps one that has been made
            wrapped = settings.pop(BASE_OPTIMIZER)(given, self.lr)
            made = self.signature.call(self.source, self.lr, settings, wrapped)
        else:
            made = self.signature.call(self.source, self.lr, settings, *([given] if first else []))
        optimizers = list(made) if isinstance(made, list | tuple) else [made]
        if not all(isinstance(one, Optimizer) for one in optimizers):
            raise Refusal(f"{self.source.__name__} must return a torch.optim.Optimizer, or a list of them.")
        return optimizers

    def _groups(self, weights: Weights, manner: Manner) -> list[dict[str, Any]]:
        """By `role`, one for each. By `flag`, no more than the flags and the learning rates call for."""
        groups: dict[Any, dict[str, Any]] = {}
        for weight, role in weights.items():
            options: dict[str, Any] = dict.fromkeys(sorted(self.flags), role == "hidden")
            options |= {"role": role} if manner.groups == "role" else {}
            if self.signature.rate is None and self.lr:
                options["lr"] = self.adam_lr if self.adam_lr and role != "hidden" else self.lr
            key = options.get("role"), repr(options), self.role_factors.get(role, 1.0)
            groups.setdefault(key, {"params": []} | options)["params"].append(weight)
        return [groups[key] for key in (sorted(groups) if manner.groups == "role" else groups)]


def _base_class(name: str) -> Any:
    classes = {
        key: own for key, own in vars(torch.optim).items() if isinstance(own, type) and own is not Optimizer
    }
    if name not in classes:
        raise Refusal(
            f"optimizer.{BASE_OPTIMIZER}={name} is not a class of torch.optim. {suggest(name, classes)}"
        )
    return classes[name]
