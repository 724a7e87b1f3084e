"""Finds the loop that an optimizer needs, by trying each on a small problem before any training."""

import contextlib
import functools
import inspect
import itertools
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from learnlab.errors import Refusal, described
from learnlab.optimizers.from_file.pytorch import state
from learnlab.optimizers.from_file.pytorch.loop import Loop, Manner, nested
from learnlab.optimizers.from_file.pytorch.recipe import Recipe, code_of
from learnlab.optimizers.from_file.pytorch.surroundings import GroupOfOne, seeded

STEPS = 12  # past the work that many do at every tenth step
LONGEST = 32  # of a weight's axes
_GIVEN = ("closure", "loss", "hessian")  # arguments of `step`. Under create_graph it finds the last itself.

Shapes = Sequence[tuple[str, tuple[int, ...]]]  # each weight's role, and its shape


class Rehearsal:
    """A recipe's optimizers, on a quartic bowl."""

    def __init__(self, recipe: Recipe, shapes: Shapes, dtype: torch.dtype, manner: Manner) -> None:
        self._group = GroupOfOne.joined() if manner.is_distributed else None
        self._like, self._definitions = torch.ones((), dtype=dtype), code_of(recipe.source).definitions
        with self._at(-1):
            weights = {
                torch.nn.Parameter(torch.randn([min(side, LONGEST) for side in shape]) / 4): role
                for role, shape in shapes
            }
            self.loop: Loop = recipe.loop(weights, manner)  # type: ignore[arg-type]

    def run(self, steps: range = range(STEPS), share: float = 1.0, height: float = 1.0) -> list[Tensor]:
        """Returns the weights. `share` multiplies the learning rates, and `height` the loss."""
        for step in steps:
            with self._at(step):
                centres = [torch.randn_like(weight) / 8 for weight in self.loop.weights]
                self.loop.step(functools.partial(_bowl, self.loop.weights, centres, height), lambda: share)
                with self.loop.evaluating():
                    pass
        return [weight.detach().clone() for weight in self.loop.weights]

    def continue_from(self, other: "Rehearsal") -> None:
        state.restore(self.loop, state.saved(other.loop, self._definitions), self._definitions)

    def keeps_gradients(self) -> bool:
        """Whether a step ends by shrinking gradients that nothing then reads, as momentum in `.grad` does."""
        with _LastUses() as uses:
            self.run(range(STEPS, STEPS + 1))
        held = state.storages(self.loop, self._definitions)
        places = [own.grad.untyped_storage().data_ptr() for own in self.loop.weights if own.grad is not None]
        return any(uses.is_shrunk.get(place) and place not in held for place in places)

    @contextlib.contextmanager
    def _at(self, step: int) -> Iterator[None]:
        with seeded(0, step, self._like), warnings.catch_warnings(), torch.compiler.set_stance("force_eager"):
            warnings.simplefilter("ignore")
            yield


def _bowl(weights: list[Tensor], centres: list[Tensor], height: float) -> Tensor:
    pairs = zip(weights, centres, strict=True)
    offsets = torch.cat([(weight - centre).flatten() for weight, centre in pairs])
    return height * (offsets**2 + offsets**4).mean()


class _LastUses(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.is_shrunk: dict[int, bool] = {}  # for each tensor's memory: whether that was its last use

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        multiplies = func.__name__.startswith(("mul_.", "_foreach_mul_."))
        shrinks = multiplies and isinstance(args[1], float) and 0 < args[1] < 1
        for value in () if func.is_view else tree_leaves((args, kwargs)):
            if isinstance(value, Tensor) and not value.is_sparse:
                self.is_shrunk[value.untyped_storage().data_ptr()] = shrinks
        return func(*args, **kwargs or {})


def working_manner(recipe: Recipe, shapes: Shapes, dtype: torch.dtype, by_role: bool) -> Manner:
    """The plainest loop in which the optimizer trains. Refuses with its own error if there is none."""
    groups = ["none", "role"]
    if by_role or "role" in code_of(recipe.source).strings:
        groups = ["role", "none"]
    elif recipe.flags or recipe.role_factors or recipe.signature.rate is None:
        groups = ["flag", "none"]
    gradients = [{}, {"create_graph": True}, {"own_backward": True}]
    for is_distributed in (False, True):
        errors = []
        for grouping, options in itertools.product(groups, gradients):
            manner = Manner(grouping, is_distributed=is_distributed, **options)
            try:
                tried = Rehearsal(recipe, shapes, dtype, manner)
                start, end = tried.run(range(0)), tried.run()
            except Exception as error:
                errors.append(error)
                continue
            # An optimizer passes over a weight that has no gradient, so a wrong loop may raise nothing.
            if not errors or not any(map(torch.equal, start, end)):
                return manner
    raise refusal(recipe, errors[0])


def refusal(recipe: Recipe, error: Exception) -> Refusal:
    if isinstance(error, Refusal):
        return error
    remedy = (
        " It may take only one learning rate: leave optimizer.lr_scale unset." if recipe.role_factors else ""
    )
    return Refusal(
        f"The optimizer {recipe.source.__name__} fails on a small problem: {described(error)}{remedy}"
    )


def require_nothing_more(rehearse: Callable[[], Rehearsal], recipe: Recipe, unneeded: Sequence[str]) -> None:
    """Refuse an optimizer whose author's loop calls another method, or passes `step` something more."""
    name, loop = recipe.source.__name__, rehearse().loop
    uncalled = code_of(recipe.source, *recipe.own_calls, *unneeded).uncalled_methods()
    methods = [method for method in uncalled if _may_matter(rehearse, method)]
    arguments = [
        own.name
        for optimizer in loop.optimizers
        for own in inspect.signature(optimizer.step).parameters.values()
        if own.name not in (*_GIVEN, *unneeded) and own.kind not in (own.VAR_POSITIONAL, own.VAR_KEYWORD)
    ]
    needs = [*(f"call {one}()" for one in methods), *(f"pass `{one}` to step()" for one in arguments)]
    if needs:
        raise Refusal(
            f"{name} expects its training loop to {' and '.join(needs)}, and learnlab's does not. Do that in "
            "a subclass's step(), so that it runs as its authors meant. If it is whole without, give "
            f"'optimizer.unneeded=[{','.join([*unneeded, *methods, *arguments])}]'."
        )


def _may_matter(rehearse: Callable[[], Rehearsal], method: str) -> bool:
    """False if calling it after each step changes no weight, whether the gradients are small or large."""
    try:
        for height in (1.0, 1e4):
            plain, calling = rehearse(), rehearse()
            for step in range(STEPS):
                expected, found = (one.run(range(step, step + 1), height=height) for one in (plain, calling))
                getattr(nested(calling.loop.optimizers, lambda one: hasattr(one, method))[0], method)()
            if not are_equal(expected, found):
                return True
    except Exception:  # it takes arguments, or needs something else that the loop lacks
        return True
    return False


def require_exact_resume(rehearse: Callable[[], Rehearsal], name: str) -> list[Tensor]:
    """Returns the weights at the end of a rehearsal."""
    whole, resumed = rehearse(), rehearse()
    whole.run(range(STEPS // 2 + 1))
    resumed.continue_from(whole)
    expected, found = (one.run(range(STEPS // 2 + 1, STEPS)) for one in (whole, resumed))
    if not are_equal(expected, found):
        raise Refusal(
            f"{name} would not resume exactly: it remembers something outside its own "
            "attributes, such as a global variable. Keep that in self.state."
        )
    return expected


def are_equal(some: list[Tensor], others: list[Tensor]) -> bool:
    return all(a.nan_to_num().equal(b.nan_to_num()) for a, b in zip(some, others, strict=True))
