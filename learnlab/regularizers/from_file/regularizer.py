"""A file's `augment`, `loss` and `penalty` in a regularizer's slots.

The functions see a classifier's labels as distributions, and a logit for each class, even of two. For
regression, outputs and targets have one shape.
"""

import dataclasses
import inspect
import json
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from learnlab._system.user_files import returned
from learnlab.errors import Refusal, described
from learnlab.interfaces import Batch, Budget, Params, Probe, Regularizer, Scalar, Schema
from learnlab.interfaces.types import class_logits, one_hot

POSITIONAL = {"augment": ("x", "y", "key"), "loss": ("logits", "y"), "penalty": ("model", "x", "y", "key")}
PROGRESS = "progress"
_FUNCTIONS = {"perturb": "augment", "loss": "loss", "example_penalty": "penalty"}  # by slot
TRIED_EXAMPLES = 16  # in the batch on which the functions are checked, unless the run's is smaller


class Model(NamedTuple):
    """What `penalty` is given. Each call draws its own dropout masks."""

    probe: Probe

    def __call__(self, x: Array) -> Array:
        return _outputs(self.probe.scores(x), self.probe.schema.classifies)

    def features(self, x: Array) -> Array:
        return self.probe.features(x)

    @property
    def params(self) -> Params:
        return self.probe.params


class FileRegularizer(Regularizer):
    """A subclass for each file has that file's keys."""

    stage = 25  # after the built-in changes of geometry, and before mixup and attacks
    takes_distributions = True
    module: ClassVar[ModuleType]

    _extra: dict[str, Any] = dataclasses.field(default_factory=dict)
    _compiled_in: str = "{}"  # `_extra` as JSON, if the functions cannot take traced numbers
    _classifies: bool = True
    _steps: float | None = None  # of the run, if a function takes `progress`
    _progress: Scalar = 0.0

    def fills(self, slot: str) -> bool:
        if slot == "at_step":
            return any(PROGRESS in self._arguments(name) for name in POSITIONAL if self._has(name))
        return self._has(_FUNCTIONS[slot]) if slot in _FUNCTIONS else super().fills(slot)

    def prepare(self, schema: Schema | None) -> Self:
        super().prepare(schema)
        assert schema
        return replace(self, _classifies=schema.classifies)

    def for_run(self, problem: Any, budget: Budget) -> Self:
        """Try the functions on the run's model, and refuse what would fail or be wrong in training."""
        own = replace(self, _steps=float(budget.steps)) if self.fills("at_step") else self
        compiled_in = replace(own, _extra={}, _compiled_in=json.dumps(self._extra))
        static = {name: value for name, value in self._extra.items() if not isinstance(value, float)}
        case: Any = type(self), repr(static), problem.schema, problem.network.graph
        if case not in returned:
            count = min(budget.batch_size or problem.size, TRIED_EXAMPLES)
            try:
                own._check(problem, count)
                returned[case] = "traced"
            except Refusal:
                compiled_in._check(problem, count)
                returned[case] = "compiled in"
        return own if returned[case] == "traced" else compiled_in

    def at_step(self, step: Array) -> Self:
        return self if self._steps is None else replace(self, _progress=step / self._steps)

    def perturb(self, batch: Batch, model: Probe, key: Array) -> Batch:
        if not self._has("augment"):
            return batch
        labels = self._labels(batch, model.schema)
        found = self._call("augment", batch.x, labels, key)
        shapes = [jnp.shape(part) for part in found] if isinstance(found, tuple | list) else None
        if shapes != [batch.x.shape, labels.shape]:
            raise Refusal(
                f"augment in {self._file} must return x and y in the shapes that it is given, "
                f"{batch.x.shape} and {labels.shape}."
            )
        x, y = found
        if model.schema.vocabulary and x.dtype.kind == "f":
            raise Refusal(f"augment in {self._file} makes real numbers of token ids.")
        batch = batch._replace(x=x.astype(batch.x.dtype))
        if y is labels:
            return batch
        return batch._replace(soft=y, blend=None) if self._classifies else batch._replace(y=y, blend=None)

    def loss(self, logits: Array, y: Array) -> Array:
        if self._classifies and y.ndim == 1:
            y = one_hot(y, logits.shape[1], logits.dtype)
        return self._each("loss", len(y), self._call("loss", _outputs(logits, self._classifies), y))

    def example_penalty(self, batch: Batch, model: Probe, key: Array) -> Scalar:
        if not self._has("penalty"):
            return 0.0
        found = self._call("penalty", Model(model), batch.x, self._labels(batch, model.schema), key)
        return self._each("penalty", len(batch.x), found)

    @property
    def _file(self) -> str:
        return Path(str(self.module.__file__)).name

    def _has(self, function: str) -> bool:
        return callable(getattr(self.module, function, None))

    def _arguments(self, function: str) -> list[str]:
        return list(inspect.signature(getattr(self.module, function)).parameters)

    def _call(self, function: str, *given: Any) -> Any:
        keys = self._extra | json.loads(self._compiled_in) | {PROGRESS: self._progress}
        names = self._arguments(function)
        own = dict(zip((name for name in names if name != PROGRESS), given, strict=False))
        return getattr(self.module, function)(**{name: keys[name] for name in names if name in keys} | own)

    def _labels(self, batch: Batch, schema: Schema) -> Array:
        if self._classifies:
            return batch.distribution(schema.outputs, "float32" if schema.vocabulary else batch.x.dtype)
        return sum((share * y for y, share in batch.weighted_labels()), jnp.zeros_like(batch.y))

    def _each(self, function: str, count: int, value: Any) -> Array:
        if value is None or isinstance(value, tuple) or jnp.shape(value) not in ((), (count,)):
            found = f"the shape {value.shape}" if hasattr(value, "shape") else type(value).__name__
            raise Refusal(
                f"{function} in {self._file} must return a mean, or one value for each of {count} examples. "
                f"It returns {found}."
            )
        return jnp.broadcast_to(value, (count,))

    def _check(self, problem: Any, count: int) -> None:
        """Trace a gradient twice. The programs differ if the file has drawn numbers on the host."""
        reals = {name: value for name, value in self._extra.items() if isinstance(value, float)}

        def program() -> str:
            def gradient(reals: dict[str, Array], key: Array, step: Array) -> Params:
                own = replace(self, _extra=self._extra | reals).at_step(step)
                return problem.blank_gradient((own,), count, key)

            with jax.enable_x64(problem.precision == "float64"):
                return jax.jit(gradient).lower(reals, jax.random.key(0), 0).as_text()

        try:
            first, second = program(), program()
        except Refusal:
            raise
        except Exception as error:
            raise Refusal(f"{self._file} fails on this workload: {described(error)}") from error
        if first != second:
            raise Refusal(
                f"{self._file} draws random numbers other than from `key`. They would be drawn once, and be "
                "the same at every step. Use jax.random with that key."
            )


def _outputs(scores: Array, classifies: bool) -> Array:
    return class_logits(scores) if classifies else scores[..., 0]
