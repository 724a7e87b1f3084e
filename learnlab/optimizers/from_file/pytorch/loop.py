"""The training loop that PyTorch's optimizers are written for.

    optimizer.train();  optimizer.zero_grad();  loss.backward();  optimizer.step(closure);  optimizer.eval()

Between steps each group's `lr` is the optimizer's own. For a step, the schedule multiplies it.
"""

import contextlib
import inspect
from collections.abc import Callable, Container, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.optim import Optimizer

Forward = Callable[[], Tensor]  # the batch's loss at the present weights, which autograd can differentiate


class Manner(NamedTuple):
    """The ways in which one optimizer's loop differs from another's."""

    groups: str = "none"  # what it is given: a list of weights, or parameter groups by `role` or by `flag`
    create_graph: bool = False  # whether it differentiates the gradients
    own_backward: bool = False  # whether its closure only evaluates the loss, which it differentiates itself
    is_distributed: bool = False  # whether it needs a process group
    zero_grad: bool = True


def nested(optimizers: Sequence[Optimizer], has: Callable[[Any], bool]) -> list[Any]:
    """The outermost optimizers that have something, among these and the ones that they wrap."""
    found, seen, waiting = [], set[int](), list(optimizers)
    while waiting:
        if id(one := waiting.pop(0)) in seen:
            continue
        seen.add(id(one))
        if has(one):
            found.append(one)
            continue
        for value in vars(one).values():
            if isinstance(value, dict):
                value = list(value.values())
            parts = value if isinstance(value, list | tuple) else [value]
            waiting += [part for part in parts if isinstance(part, Optimizer)]
    return found


class Loop:
    def __init__(
        self, optimizers: list[Any], weights: Container[Tensor], manner: Manner, two_steps: bool
    ) -> None:
        """With `two_steps`, `first_step` and `second_step` take the place of `step`, as in SAM's recipe."""
        self.optimizers, self.manner, self._two_steps = optimizers, manner, two_steps
        held = (weight for one in optimizers for group in one.param_groups for weight in group["params"])
        # In the order in which the groups have them.
        self.weights = [weight for weight in dict.fromkeys(held) if weight in weights]
        self.with_modes = nested(optimizers, lambda one: hasattr(one, "train") and hasattr(one, "eval"))
        self._with_rates = nested(optimizers, lambda one: any("lr" in group for group in one.param_groups))
        self._arguments = [inspect.signature(one.step).parameters for one in optimizers]
        for one in self.with_modes:
            one.train()

    @property
    def groups(self) -> list[dict[str, Any]]:
        """Those that have a learning rate."""
        groups = {id(group): group for one in self._with_rates for group in one.param_groups}
        return [group for group in groups.values() if group.get("lr") is not None]

    def step(self, forward: Forward, share: Callable[[], float]) -> None:
        """`share` gives the schedule's factor on the learning rates, once the loss has been evaluated."""
        loss = self._evaluate(forward)
        with self._scheduled(share()):
            for optimizer, arguments in zip(self.optimizers, self._arguments, strict=True):
                if self._two_steps and hasattr(optimizer, "second_step"):
                    optimizer.first_step()
                    self._evaluate(forward)
                    optimizer.second_step()
                elif "closure" in arguments:
                    optimizer.step(closure=self._closure(forward, loss))
                else:
                    optimizer.step(**({"loss": loss} if "loss" in arguments else {}))

    @contextlib.contextmanager
    def evaluating(self) -> Iterator[None]:
        """The weights are those to evaluate. They are put back to the last bit, which `train` may not do."""
        kept = [weight.detach().clone() for weight in self.weights] if self.with_modes else []
        for one in self.with_modes:
            one.eval()
        yield
        for one in self.with_modes:
            one.train()
        for weight, values in zip(self.weights, kept, strict=False):
            weight.data.copy_(values)

    @torch.enable_grad()
    def _evaluate(self, forward: Forward) -> Tensor:
        for optimizer in self.optimizers if self.manner.zero_grad else ():
            optimizer.zero_grad()
        loss = forward()
        if self.manner.own_backward:
            return loss
        loss.backward(create_graph=self.manner.create_graph)
        return loss.detach()

    def _closure(self, forward: Forward, loss: Tensor) -> Callable[[], Any]:
        """Most optimizers begin by calling it. If nothing has changed by then, that work is done."""
        before = [
            (own.detach().clone(), own.grad, own.grad is None or own.grad._version) for own in self.weights
        ]

        def closure() -> Tensor:
            is_unchanged = before and all(
                weight.grad is grad and (grad is None or grad._version == version) and weight.equal(values)
                for weight, (values, grad, version) in zip(self.weights, before, strict=True)
            )
            before.clear()
            if is_unchanged:
                return loss
            return forward() if self.manner.own_backward else self._evaluate(forward)

        return closure

    @contextlib.contextmanager
    def _scheduled(self, share: float) -> Iterator[None]:
        rates = [(group["lr"], group["lr"] * share) for group in self.groups]
        for group, (_, scheduled) in zip(self.groups, rates, strict=True):
            group["lr"] = scheduled
        yield
        for group, (own, scheduled) in zip(self.groups, rates, strict=False):
            is_kept = not share or (isinstance(own, float) and group["lr"] == scheduled)
            group["lr"] = own if is_kept else group["lr"] / share
