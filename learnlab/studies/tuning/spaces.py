"""Decides a method's search space: which hyperparameters are tuned, and which ends of their ranges expand."""

import functools
import re
from collections.abc import Collection
from dataclasses import replace

import jax
import yaml

from learnlab._system.files import CONF
from learnlab.config.components import Load, build_optimizer
from learnlab.config.methods import ComposedMethod
from learnlab.config.plain import LENGTH_KEYS, leaves
from learnlab.engine.profile import profile
from learnlab.errors import Refusal
from learnlab.interfaces.roles import role_names
from learnlab.options import import_path
from learnlab.studies.search import ENDS, LEARNING_RATE, Choices, Range, Space, search_space
from learnlab.training.jobs import trial_of

_SEARCHED_GROUPS = ("optimizer", "model", "regularizer")
_SCALED_ROLES = ("embedding", "head")
ROLE_FACTOR = 10.0  # how far a role's first range lies, either way, from the factor that the config gives


def tuned_space(method: ComposedMethod, is_adaptive: bool) -> dict[str, Range | Choices]:
    """What is tuned: the optimizer or solver, the parts that the method chooses, and any typed range.

    A regularizer or a model that the workload chooses is part of the problem. A key that is set is fixed.
    """

    def is_tuned(key: str, span: Range | Choices) -> bool:
        for keys in (method.own, method.given):  # a method's own range wins over a shared value
            if key in keys or has_range(keys, key):
                return key not in keys
        is_own = any(key.startswith(f"{part}.") for part in method.parts)
        return is_own and (is_adaptive or not getattr(span, "adaptive_only", False))

    given = search_space(method.spec.config)
    space = {key: span for key, span in given.items() if is_tuned(key, span)}
    for key, span in given.items():
        if isinstance(span, Range) and span.replaces:
            other = f"{key.rpartition('.')[0]}.{span.replaces}"
            is_chosen = other in method.given or has_range(method.given, other)
            space.pop(key if is_chosen else other, None)
    if timing := [key for key in space if key in (*LENGTH_KEYS, "train.eval_every", "seed")]:
        raise Refusal(f"{timing[0]} cannot be searched: the comparison sets it for every run.")
    for key, span in space.items():
        if isinstance(span, Range):
            ends = _expanding_ends(method, key, span) if is_adaptive else ()
            space[key] = replace(span, expands=ends, adaptive_only=False)
    return space


def role_ranges(method: ComposedMethod, space: Space, load: Load) -> dict[str, Range]:
    """For a model with an embedding: factors on the learning rates of the embedding and the head.

    There are none where the learning rate is fixed, or the optimizer cannot scale its updates by role.
    """
    config = method.spec.config
    if LEARNING_RATE not in space or not config.keys() & {"model", "workload"}:
        return {}
    first = {key: span.value(0.0) for key, span in space.items() if key.startswith("optimizer.")}
    node = config["optimizer"] | {key.split(".")[1]: own for key, own in first.items() if key.count(".") == 1}
    factors = node.get("lr_scale") or {}
    try:
        problem = trial_of(config | {"optimizer": node}, load).problem
        present = set(jax.tree.leaves(role_names(problem.roles())))
        roles = [role for role in _SCALED_ROLES if role in present and "embedding" in present]
        unequal = {role: 2.0 + number for number, role in enumerate(roles)}  # which some optimizers refuse
        scaled = config | {"optimizer": node | {"lr_scale": unequal | factors}}
        trial = trial_of(scaled, load)
        if roles and build_optimizer(node).scaled_by == "engine":
            profile(trial.signature)  # tracing a step refuses an optimizer whose updates cannot be reached
    except Refusal:  # any other cause is refused again when the candidates are checked
        return {}
    keys = {f"optimizer.lr_scale.{role}": factors.get(role, 1.0) for role in roles}
    typed = {*space, *method.given}
    return {
        key: Range(low=factor / ROLE_FACTOR, high=factor * ROLE_FACTOR, expands=ENDS)
        for key, factor in keys.items()
        if factor > 0 and not typed & {key, "optimizer.lr_scale"} and not has_range(method.given, key)
    }


def has_range(given: Collection[str], key: str) -> bool:
    """Whether one of the `given` keys is `key`'s range, a part of it, or a whole `search` that holds it."""
    paths = [own.replace(".search", "").split(".") for own in given if "search" in own.split(".")]
    return any(all(a == b for a, b in zip(path, key.split("."), strict=False)) for path in paths)


def _expanding_ends(method: ComposedMethod, key: str, span: Range) -> tuple[str, ...]:
    """Those that are learnlab's own, or that the range says may expand. An end that was typed stays."""
    if has_range([own for own in method.given if own.endswith(".expands")], key):
        return span.expands
    owner, _, name = key.rpartition(".")
    owners = owner, import_path(owner, method.spec.value(f"{owner}._target_") or "")
    untyped = tuple(end for end in ENDS if not has_range(method.given, f"{key}.{end}"))
    is_built_in = all(
        any((own, name, end, getattr(span, end)) in _built_in_ends() for own in owners) for end in untyped
    )
    return tuple(end for end in untyped if is_built_in or end in span.expands)


@functools.cache
def _built_in_ends() -> set[tuple[str, str, str, float]]:
    """For each end of a range in conf/: the component's class or key, the setting, the end, its value."""
    found = set()
    for path in (path for group in _SEARCHED_GROUPS for path in (CONF / group).glob("*.yaml")):
        if "search:" in (text := path.read_text(encoding="utf-8")):
            config = dict(leaves(yaml.safe_load(text)))
            for key, value in config.items():
                if match := re.fullmatch(r"(.*)search\.(\w+)\.(low|high)", key):
                    prefix, name, end = match.groups()
                    found.add((config.get(f"{prefix}_target_", prefix.rstrip(".")), name, end, value))
    return found
