"""Runs a workload's file, and makes a class whose keys are its functions' arguments."""

import dataclasses
import functools
import importlib
import importlib.util
import inspect
import json
import re
import sys
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar

import jax

from learnlab._system.files import CONF, is_file_target, split_file_target
from learnlab._system.generators import seeded_with
from learnlab._system.user_files import REQUIRED, add_key, annotation_of, is_plain, module_of, returned
from learnlab.data.own_splits import OwnSplits, read_splits
from learnlab.errors import Refusal
from learnlab.interfaces import Declaring, Precision, Regularizer
from learnlab.settings import ANNOTATIONS
from learnlab.workloads.from_file.backend import Backend
from learnlab.workloads.from_file.functions import SUPPLIED, Functions
from learnlab.workloads.from_file.in_jax import InJax
from learnlab.workloads.from_file.workload import FileWorkload

SHIPPED = CONF / "workload"  # a config knows the files there by their names alone


class WorkloadFile(Declaring):
    """The option `workload`. A subclass for each file has that file's keys."""

    module: ClassVar[ModuleType]
    _extra: dict[str, Any] = dataclasses.field(default_factory=dict)

    def workload(
        self, regularizers: tuple[Regularizer, ...], precision: Precision, batch_size: int | None
    ) -> FileWorkload:
        functions, splits = Functions(self.module, json.dumps(self._extra, sort_keys=True)), None
        if functions.has("data"):
            splits = _splits(functions.for_data())
        elif batch_size is None:
            raise Refusal("This workload draws its examples, so train.batch_size must be a number.")
        backend = _backend(functions, splits, precision)
        return FileWorkload(
            backend=backend,
            data=backend.arrays,
            regularizers=tuple(one.prepare(None).with_roles(backend.roles) for one in regularizers),
            precision=precision,
            drawn_batch_size=None if splits else batch_size,
        )


def _splits(functions: Functions) -> OwnSplits:
    if functions not in returned:
        returned[functions] = read_splits(functions.data)
        returned[functions].report_overlap()
    return returned[functions]


@functools.lru_cache(maxsize=8)
def _backend(functions: Functions, splits: OwnSplits | None, precision: Precision) -> Backend:
    if not {"rngs", "key"} & functions.arguments("model").keys():
        built: list[Any] = []
        with seeded_with(0):
            jax.eval_shape(lambda: built.append(functions.call("model")))
        if "torch" in sys.modules and isinstance(built.pop(), sys.modules["torch"].nn.Module):
            from learnlab.workloads.from_file.in_pytorch import InPyTorch

            return InPyTorch(functions, splits, precision)
    return InJax(functions, splits, precision)


def option(path: Path, name: str | None) -> dict[str, Any]:
    """What a workload's YAML file would hold."""
    if name:
        raise Refusal(f"A workload is a whole file. Give workload={path.name}, without :{name}.")
    module = _module(path)
    target = path.stem if path.parent == SHIPPED else f"{path}:workload"
    length = {"epochs": "auto"} if hasattr(module, "data") else {"epochs": 1000, "eval_every": 100}
    unset = [{f"override /{group}": None} for group in ("dataset", "model", "loss")]
    return {
        "defaults": [*unset, {"override /optimizer": "adamw"}, "_self_"],
        "workload": {"_target_": target, **_defaults(module)},
        "train": length | {"eval_examples": 2048},
    }


def component_class(target: str) -> type[WorkloadFile]:
    return _class_for(
        _module(split_file_target(target)[0] if is_file_target(target) else SHIPPED / f"{target}.py")
    )


@functools.lru_cache(maxsize=64)
def _class_for(module: ModuleType) -> type[WorkloadFile]:
    keys = {key: annotation_of(value) for key, value in _defaults(module).items()}
    return type("workload", (WorkloadFile,), {"module": module, "extra_keys": keys, "__module__": __name__})


def _module(path: Path) -> ModuleType:
    """What the file draws as it is run, such as a teacher's weights, is the same in every process."""
    if path.is_file() and re.search(rb"(import|from) torch", path.read_bytes()):
        importlib.util.find_spec("torch") and importlib.import_module("torch")  # so that it is seeded too
    with seeded_with(0):
        return module_of(path, "workload")


def _defaults(module: ModuleType) -> dict[str, Any]:
    """Each key's default. Refuses a file that lacks a function."""
    functions, found = Functions(module), dict[str, Any]()
    if not (
        functions.has("model") and functions.has("loss") and functions.has("data") != functions.has("batch")
    ):
        own = ", ".join(filter(functions.has, SUPPLIED)) or "none of these"
        raise Refusal(
            f"{functions.file} must define the functions model, loss, and either data or batch. It has {own}."
        )
    for function in filter(functions.has, SUPPLIED):
        for name, default in functions.arguments(function).items():
            default = REQUIRED if default is inspect.Parameter.empty else default
            if name in SUPPLIED[function] or not is_plain(default):
                continue
            if name in ANNOTATIONS or (default == REQUIRED and function in ("loss", "metrics")):
                raise Refusal(
                    f"{function} in {functions.file} has an argument `{name}`, which learnlab cannot give. "
                    f"It gives {', '.join(SUPPLIED[function])}. Any other needs a default, and may not be "
                    f"named {' or '.join(ANNOTATIONS[1:])}."
                )
            add_key(found, name, default, functions.file)
    return found
