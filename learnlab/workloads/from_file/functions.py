"""Calls the functions of a workload's file, each with the arguments that it names."""

import functools
import inspect
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple, get_args, get_type_hints

import jax
from flax import nnx

from learnlab.errors import Refusal, showing_users_traceback, suggest
from learnlab.interfaces.metric import GAP, LOSS, OBJECTIVE, Metric

_RANDOM = ("key", "rngs")
SUPPLIED = {
    "model": _RANDOM,
    "data": _RANDOM,
    "batch": ("size", *_RANDOM),
    "loss": ("model", "batch", *_RANDOM),
    "metrics": ("model", "batch", *_RANDOM),
}


class Functions(NamedTuple):
    module: ModuleType
    settings: str = "{}"  # the values of the keys workload.NAME, as JSON

    @property
    def file(self) -> str:
        return Path(str(self.module.__file__)).name

    def has(self, name: str) -> bool:
        return callable(getattr(self.module, name, None))

    def arguments(self, name: str) -> dict[str, Any]:
        """Their defaults, by name."""
        return _arguments(getattr(self.module, name))

    def call(self, name: str, key: Any = None, **supplied: Any) -> Any:
        """Without a `key`, the call is for PyTorch."""
        named = self.arguments(name)
        if key is None and (wanted := named.keys() & _RANDOM):
            raise Refusal(
                f"{name} in {self.file} takes `{min(wanted)}`, which is JAX's. Leave it out: PyTorch's own "
                "generator is seeded for you."
            )
        given = json.loads(self.settings) | supplied | {"key": key}
        given |= {"rngs": nnx.Rngs(jax.random.fold_in(key, 1))} if "rngs" in named else {}
        own = {n: tuple(v) if isinstance(named[n], tuple) else v for n, v in given.items() if n in named}
        with showing_users_traceback():
            return getattr(self.module, name)(**own)

    def for_data(self) -> "Functions":
        """With only the settings that `data` takes."""
        own = {name: own for name, own in json.loads(self.settings).items() if name in self.arguments("data")}
        return self._replace(settings=json.dumps(own))

    def data(self) -> Any:
        return self.call("data", jax.random.key(0, impl="threefry2x32"))

    def scores(self, key: Any, model: Any, batch: Any) -> dict[str, Any]:
        """The values of `loss` and of `metrics` on one batch, as they are returned."""
        found = self.call("metrics", key, model=model, batch=batch) if self.has("metrics") else {}
        if not isinstance(found, Mapping) or not all(str(name).isidentifier() for name in found):
            raise Refusal(f"metrics in {self.file} must return a dictionary, whose keys are identifiers.")
        if taken := found.keys() & {LOSS.name, OBJECTIVE.name, GAP.name}:
            raise Refusal(
                f"metrics in {self.file} returns `{min(taken)}`, a name that learnlab logs. Rename it."
            )
        return {LOSS.name: self.loss(key, model, batch), **found}

    def loss(self, key: Any, model: Any, batch: Any) -> Any:
        value = self.call("loss", key, model=model, batch=batch)
        if not hasattr(value, "mean") or value.ndim - tuple(value.shape).count(1) > 1:
            found = f"the shape {tuple(value.shape)}" if hasattr(value, "shape") else type(value).__name__
            raise Refusal(
                f"loss in {self.file} returns {found}. Return an array: the batch's mean, or one value for "
                "each example."
            )
        return value.mean()

    def metrics(self, names: list[str]) -> tuple[Metric, ...]:
        """Those of `scores`, as the file declares them. METRIC comes first."""
        constants = vars(self.module)
        first, maximized = constants.get("METRIC", LOSS.name), constants.get("MAXIMIZE", ())
        maximized, combined = (
            [maximized] if isinstance(maximized, str) else maximized,
            constants.get("COMBINE", {}),
        )
        declared = {"METRIC": [first], "MAXIMIZE": maximized, "COMBINE": combined}
        for constant, own in declared.items():
            allowed = [name for name in names if name != LOSS.name or constant == "METRIC"]
            for name in set(own) - set(allowed):
                raise Refusal(
                    f"{constant} in {self.file} names {name}, which is no metric. {suggest(name, allowed)}"
                )
        if not set(combined.values()) <= set(ways := get_args(get_type_hints(Metric)["combine"])):
            raise Refusal(f"COMBINE in {self.file} may give only {', '.join(ways)}.")
        is_assumed = "MAXIMIZE" not in constants
        return tuple(
            LOSS
            if name == LOSS.name
            else Metric(name, name in maximized, combined.get(name, "mean"), is_direction_assumed=is_assumed)
            for name in dict.fromkeys([first, *names])
        )


@functools.lru_cache(maxsize=256)
def _arguments(function: Callable[..., Any]) -> dict[str, Any]:
    own = inspect.signature(function).parameters.values()
    return {one.name: one.default for one in own if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)}
