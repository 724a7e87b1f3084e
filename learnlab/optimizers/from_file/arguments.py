"""The arguments of a user's optimizer as config keys, and the ranges that their names suggest."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax

from learnlab._system.user_files import REQUIRED, is_number, is_plain, whole_where_it_fits
from learnlab.errors import Refusal, suggest
from learnlab.interfaces import Budget, Problem
from learnlab.settings import ANNOTATIONS

LEARNING_RATES = ("learning_rate", "lr", "step_size", "stepsize", "eta", "max_learning_rate", "max_lr")
USUAL_RATE = 0.001  # where the function gives no default
BASE_OPTIMIZER = "base_optimizer"  # the key for the class of torch.optim that an optimizer wraps
BY_ROLE = {"muon_params": True, "adamw_params": False}  # lists of weights: the hidden matrices, and the rest
# Arguments that, with no default, are the run's length or the number of training examples.
_STEPS = ("num_iterations", "total_steps", "num_steps", "max_steps", "num_training_steps", "t_total")
_EXAMPLES = ("num_data", "num_examples", "dataset_size")
_RESERVED = (*ANNOTATIONS, "zero_grad", "parameter_groups", "unneeded")

_FIRST_MOMENT = {"low": 0.5, "high": 0.98, "scale": "complement"}
_MOMENTUM = {"low": 0.7, "high": 0.99, "scale": "complement"}
_SECOND_MOMENT = {"low": 0.9, "high": 0.999, "scale": "complement", "adaptive_only": True}
_DECAY = {"low": 1e-3, "high": 1.0}
_USUAL_RANGES: dict[str, dict[str, Any]] = {
    **dict.fromkeys(("b1", "beta1", "beta_1"), _FIRST_MOMENT),
    **dict.fromkeys(("beta", "momentum"), _MOMENTUM),
    **dict.fromkeys(("b2", "beta2", "beta_2"), _SECOND_MOMENT),
    **dict.fromkeys(("weight_decay", "wd"), _DECAY),
}
_BETAS = ("beta1", "beta2")  # keys for the entries of an argument `betas`, so that each can be searched


class Signature(NamedTuple):
    rate: str | None  # the name of the learning rate's argument. None if the source itself takes none.
    is_rate_positional: bool
    defaults: dict[str, Any]  # by key. The learning rate's is `lr`.
    takes_roles: bool
    splits_betas: bool
    first: str | None = None  # the name of the argument through which PyTorch's parameters come

    @classmethod
    def of(cls, source: Callable[..., Any], name: str, is_for_torch: bool) -> "Signature":
        """An argument whose default a config cannot hold, such as a function, gets no key."""
        arguments = _arguments(source)
        takes_roles = any(one.name == "roles" for one in arguments)
        has_first = is_for_torch and arguments and arguments[0].name not in (*LEARNING_RATES, *BY_ROLE)
        first = arguments.pop(0).name if has_first else None
        arguments = [one for one in arguments if one.name not in ("roles", *BY_ROLE)]
        rate = next((one for key in LEARNING_RATES for one in arguments if one.name == key), None)
        wraps_class = any(one.name == BASE_OPTIMIZER and one.default is one.empty for one in arguments)
        wraps = wraps_class or first in ("optimizer", BASE_OPTIMIZER)
        if not rate and arguments and not wraps:
            is_usual = isinstance(arguments[0].default, float) or arguments[0].default is arguments[0].empty
            rate = arguments[0] if is_usual or not is_for_torch else None
        if not rate and not is_for_torch:
            raise Refusal(f"The optimizer {name} must take a learning rate.")
        usual = None if is_for_torch and not wraps and (not rate or rate.default is None) else USUAL_RATE
        defaults: dict[str, Any] = {"lr": float(rate.default) if rate and is_number(rate.default) else usual}
        defaults |= {BASE_OPTIMIZER: REQUIRED} if wraps and is_for_torch else {}
        for one in arguments:
            if one.name in _RESERVED:
                raise Refusal(
                    f"The optimizer {name} has an argument `{one.name}`, a reserved key. Rename it."
                )
            if one is not rate and one.default is one.empty:
                defaults[one.name] = "auto" if one.name in (*_STEPS, *_EXAMPLES) else REQUIRED
            elif one is not rate and is_plain(one.default):
                defaults[one.name] = list(one.default) if isinstance(one.default, tuple) else one.default
        splits_betas = isinstance(defaults.get("betas"), list) and defaults.keys().isdisjoint(_BETAS)
        defaults |= dict.fromkeys(_BETAS[: len(defaults["betas"])]) if splits_betas else {}
        is_positional = rate is not None and rate.kind == rate.POSITIONAL_ONLY
        key = rate.name if rate else "lr" if wraps_class else None  # a wrapper passes it on to its base
        return cls(key, is_positional, defaults, takes_roles, splits_betas, first)

    def call(self, source: Callable[..., Any], lr: Any, settings: Mapping[str, Any], *first: Any) -> Any:
        """Call `source` with the values of its keys, after any `first` arguments."""
        given = {
            name: tuple(own) if isinstance(own, list) and name not in BY_ROLE else own
            for name, own in settings.items()
        }
        if self.splits_betas:
            entries = [given.pop(name, None) for name in _BETAS]
            betas = zip(given["betas"], entries + [None] * len(given["betas"]), strict=False)
            given["betas"] = tuple(old if new is None else new for old, new in betas)
        if self.is_rate_positional:
            return source(*first, lr, **given)
        return source(*first, **({self.rate: lr} if self.rate else {}), **given)


def with_run_values(settings: dict[str, Any], problem: Problem, budget: Budget) -> dict[str, Any]:
    """Replace `auto` for the run's length and its number of examples."""
    known = dict.fromkeys(_STEPS, budget.steps) | dict.fromkeys(_EXAMPLES, problem.size or 1)
    return {name: known.get(name, own) if own == "auto" else own for name, own in settings.items()}


def search_space(defaults: Mapping[str, Any], rate: str | None, given: Mapping[str, Any]) -> dict[str, Any]:
    """The usual range of each key that has a usual name, which may expand, and over those the file's own."""
    space: dict[str, Any] = {}
    for key, default in defaults.items():
        is_entry = key in _BETAS and default is None and isinstance(defaults.get("betas"), list)
        default = defaults["betas"][_BETAS.index(key)] if is_entry else default
        if (key == "lr" or key.endswith("_lr")) and is_number(default) and default > 0:
            space[key] = {"low": float(f"{default / 10:.3g}"), "high": max(0.1, float(f"{10 * default:.3g}"))}
        elif key in _USUAL_RANGES and (span := _holding(_USUAL_RANGES[key], default)):
            space[key] = span | ({"replaces": "betas"} if is_entry else {})
    space = {key: span | {"expands": ["low", "high"]} for key, span in space.items()}
    for name, span in given.items():
        if (key := "lr" if name == rate else name) not in (*defaults, "lr_scale"):
            raise Refusal(f"SEARCH names {name}, which is not an argument. {suggest(name, defaults)}")
        space[key] = whole_where_it_fits(span, defaults.get(key))
    return space


def _holding(span: dict[str, Any], default: Any) -> dict[str, Any] | None:
    """A usual range, widened to hold a default. None if it cannot be: the name then means another thing."""
    if default is None or default == REQUIRED:
        return span
    if not is_number(default) or default < 0 or (span.get("scale") == "complement" and default >= 1):
        return None
    return span | {"low": min(span["low"], float(default)), "high": max(span["high"], float(default))}


def _arguments(source: Callable[..., Any]) -> list[inspect.Parameter]:
    """A class that passes *args and **kwargs on has its parent's arguments too, but not those it sets."""
    found, fixed = dict[str, inspect.Parameter](), set[str]()
    for owner in source.__mro__ if isinstance(source, type) else [source]:
        own = inspect.signature(owner).parameters.values()
        named = [one for one in own if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)]
        if not found or "defaults" not in inspect.signature(owner).parameters:  # not PyTorch's base class
            found |= {one.name: one for one in named[bool(found) :] if one.name not in (*found, *fixed)}
        constants = getattr(getattr(owner.__init__, "__code__", None), "co_consts", ())
        fixed |= {name for name in jax.tree.leaves(list(constants)) if isinstance(name, str)}
        if len(named) == len(own):
            break
    return list(found.values())
