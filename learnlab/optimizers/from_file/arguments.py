"""The arguments of a user's optimizer as config keys, and the ranges that their names suggest."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from learnlab.errors import Refusal, suggest
from learnlab.settings import ANNOTATIONS

LEARNING_RATES = ("learning_rate", "lr", "step_size", "stepsize", "eta", "max_learning_rate")
USUAL_RATE = 0.001  # where the function gives no default
REQUIRED = "???"  # as Hydra spells it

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
    rate: str  # the name of the learning rate's argument
    is_rate_positional: bool
    defaults: dict[str, Any]  # by key. The learning rate's is `lr`.
    takes_roles: bool
    splits_betas: bool

    @classmethod
    def of(cls, source: Callable[..., Any], name: str, takes_parameters: bool) -> "Signature":
        """An argument whose default a config cannot hold, such as a function, gets no key."""
        arguments = _arguments(source)[takes_parameters:]
        takes_roles = any(one.name == "roles" for one in arguments)
        if not (arguments := [one for one in arguments if one.name != "roles"]):
            raise Refusal(f"The optimizer {name} must take a learning rate.")
        rate = next((one for one in arguments if one.name in LEARNING_RATES), arguments[0])
        defaults: dict[str, Any] = {"lr": float(rate.default) if _is_number(rate.default) else USUAL_RATE}
        for one in arguments:
            if one.name in ANNOTATIONS:
                raise Refusal(
                    f"The optimizer {name} has an argument `{one.name}`, a reserved key. Rename it."
                )
            if one is not rate and (one.default is one.empty or _is_plain(one.default)):
                value = list(one.default) if isinstance(one.default, tuple) else one.default
                defaults[one.name] = REQUIRED if value is one.empty else value
        splits_betas = isinstance(defaults.get("betas"), list) and defaults.keys().isdisjoint(_BETAS)
        defaults |= dict.fromkeys(_BETAS) if splits_betas else {}
        return cls(rate.name, rate.kind == rate.POSITIONAL_ONLY, defaults, takes_roles, splits_betas)

    def call(self, source: Callable[..., Any], lr: Any, settings: Mapping[str, Any], *first: Any) -> Any:
        """Call `source` with the values of its keys, after any `first` arguments."""
        given = {name: tuple(own) if isinstance(own, list) else own for name, own in settings.items()}
        if self.splits_betas:
            entries = [given.pop(name, None) for name in _BETAS]
            betas = zip(given["betas"], entries + [None] * len(given["betas"]), strict=False)
            given["betas"] = tuple(old if new is None else new for old, new in betas)
        return (
            source(*first, lr, **given)
            if self.is_rate_positional
            else source(*first, **{self.rate: lr}, **given)
        )


def annotation_of(default: Any) -> Any:
    """What a key accepts. Many a real number has a default such as 0."""
    return {bool: bool, float: float | None, int: int | float | None}.get(type(default), Any)


def search_space(defaults: Mapping[str, Any], rate: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """The usual range of each key that has a usual name, which may expand, and over those the file's own."""
    space: dict[str, Any] = {}
    for key, default in defaults.items():
        if (key == "lr" or key.endswith("_lr")) and _is_number(default) and default > 0:
            space[key] = {"low": float(f"{default / 10:.3g}"), "high": max(0.1, float(f"{10 * default:.3g}"))}
        elif key in _USUAL_RANGES and not isinstance(default, bool | list):
            is_entry = key in _BETAS and "betas" in defaults
            space[key] = _USUAL_RANGES[key] | ({"replaces": "betas"} if is_entry else {})
    space = {key: span | {"expands": ["low", "high"]} for key, span in space.items()}
    for name, span in given.items():
        if (key := "lr" if name == rate else name) not in (*defaults, "lr_scale"):
            raise Refusal(f"SEARCH names {name}, which is not an argument. {suggest(name, defaults)}")
        is_range = isinstance(span, Mapping) and "low" in span
        is_whole = is_range and all(
            type(own) is int for own in (defaults.get(key), span["low"], span.get("high"))
        )
        space[key] = {"whole": True, **span} if is_whole else span
    return space


def _arguments(source: Callable[..., Any]) -> list[inspect.Parameter]:
    """A class that passes *args and **kwargs on has its parent's arguments too."""
    found: dict[str, inspect.Parameter] = {}
    for owner in source.__mro__ if isinstance(source, type) else [source]:
        own = inspect.signature(owner).parameters.values()
        named = [one for one in own if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)]
        if not found or "defaults" not in inspect.signature(owner).parameters:  # not PyTorch's base class
            found |= {one.name: one for one in named[bool(found) :] if one.name not in found}
        if len(named) == len(own):
            break
    return list(found.values())


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)


def _is_plain(value: Any) -> bool:
    if isinstance(value, tuple | list):
        return all(map(_is_number, value))
    return value is None or isinstance(value, bool | str) or (_is_number(value) and abs(value) < float("inf"))
