"""Runs the user's file, finds the optimizer in it, and makes a class whose keys are its arguments."""

import functools
import inspect
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from learnlab._system.files import split_file_target
from learnlab._system.user_files import annotation_of, module_of
from learnlab.errors import Refusal, suggest
from learnlab.interfaces import Optimizer
from learnlab.optimizers.from_file.arguments import LEARNING_RATES, Signature, search_space
from learnlab.optimizers.from_file.optax_function import OptaxFunction
from learnlab.settings import keys_of

# How PyTorch's first argument is named.
_PARAMETERS = ("params", "parameters", "param_groups", "groups", "model")


def option(path: Path, name: str | None) -> dict[str, Any]:
    """What an optimizer's YAML file would hold: the target, the defaults, and the search space."""
    module = module_of(path, "optimizer")
    name = name or _only_candidate(module, path)
    cls = component_class(f"{path}:{name}")
    given = getattr(module, "SEARCH", {})
    if not isinstance(given, Mapping):
        raise Refusal(
            f'SEARCH in {path} must be a dictionary, as in {{"b2": {{"low": 0.9, "high": 0.999}}}}.'
        )
    search = search_space(cls.defaults, cls.signature.rate, given)
    return {"_target_": f"{path}:{name}", **cls.defaults, "search": search}


def component_class(target: str) -> Any:
    """The subclass of `Optimizer` for a target of the form PATH:NAME."""
    path, name = split_file_target(target)
    module = module_of(path, "optimizer")
    if not callable(found := getattr(module, name or "", None)):
        raise Refusal(f"{path} has no function or class {name}. {suggest(str(name), _candidates(module))}")
    if isinstance(found, type) and issubclass(found, Optimizer):
        raise Refusal(f"{name} in {path} subclasses Optimizer. Give it a YAML file, and use --config-dir.")
    return _class_for(found, path.stem, module)


@functools.lru_cache(maxsize=64)
def _class_for(source: Callable[..., Any], name: str, module: ModuleType) -> type[Optimizer]:
    base: Any = OptaxFunction
    signature = Signature.of(source, name, _is_for_torch(source))
    defaults = signature.defaults
    if _is_for_torch(source):
        from learnlab.optimizers.from_file.pytorch.optimizer import TorchOptimizer, option_defaults

        base, defaults = TorchOptimizer, option_defaults(source, signature)
    keys = {key: annotation_of(value) for key, value in defaults.items() if key not in keys_of(base)}
    namespace = {"source": staticmethod(source), "signature": signature, "defaults": defaults}
    return type(name, (base,), namespace | {"extra_keys": keys, "__module__": __name__})


def _only_candidate(module: ModuleType, path: Path) -> str:
    candidates = _candidates(module)
    named = [name for name in candidates if name.lower() == path.stem.lower().replace("-", "_")]
    if len(chosen := named or candidates) == 1:
        return chosen[0]
    if not candidates:
        raise Refusal(
            f"{path} has no optimizer. Write a function that takes a learning rate and returns an optax "
            "transformation, or a subclass of torch.optim.Optimizer."
        )
    raise Refusal(
        f"{path} has several optimizers: {', '.join(chosen)}. Choose one, as in {path.name}:{chosen[0]}."
    )


def _candidates(module: ModuleType) -> list[str]:
    """The file's own optimizers; or else those that it imports; or else any function of its own."""
    public = {name: value for name, value in vars(module).items() if callable(value) and name[0] != "_"}
    own = {name for name, value in public.items() if getattr(value, "__module__", None) == module.__name__}
    likely = [name for name, value in public.items() if _looks_like_an_optimizer(value)]
    functions = [name for name in public if name in own and inspect.isfunction(public[name])]
    return [name for name in likely if name in own] or functions or likely


def _looks_like_an_optimizer(value: Any) -> bool:
    if isinstance(value, type):
        return issubclass(value, Optimizer) or (_is_for_torch(value) and value.__name__ != "Optimizer")
    names = _argument_names(value)
    is_factory = _is_for_torch(value) and not set(names).isdisjoint(LEARNING_RATES)
    return is_factory or (bool(names) and names[0] in LEARNING_RATES)


def _is_for_torch(source: Any) -> bool:
    if (torch := sys.modules.get("torch")) is None:
        return False
    if isinstance(source, type):
        return issubclass(source, torch.optim.Optimizer)
    return next(iter(_argument_names(source)), None) in _PARAMETERS


def _argument_names(function: Any) -> list[str]:
    try:
        return list(inspect.signature(function).parameters)
    except (TypeError, ValueError):  # a built-in
        return []
