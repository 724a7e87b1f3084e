"""Older checkpoints."""

import itertools
import json
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from learnlab._system.files import read_json


def stored_checksums(path: Path) -> Any:
    """The content of a checkpoint's checksums.json, which version 0.1 did not write."""
    return read_json(path) if path.exists() else {}


def migrate_state(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Take a checkpoint's state. Version 0.2 listed a PyTorch optimizer's state by its groups' weights."""
    if "host/outline" not in arrays:
        return arrays
    numbers = itertools.count()

    def dictionary(items: Iterable[Iterable[Any]]) -> list[Any]:
        return ["dict", next(numbers), "dict", None, [list(item) for item in items]]

    def node(old: Any) -> Any:
        kind, *parts = old if isinstance(old, list) else (None,)
        if kind == "tensor":
            name, dtype, shape, _, is_on_cpu = parts
            strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
            return [
                kind,
                next(numbers),
                name,
                ["dtype", dtype],
                [0, shape, strides],
                [False, False, is_on_cpu],
            ]
        if kind == "dict":
            return dictionary(map(node, item) for item in parts)
        if kind == "tuple":
            return [kind, kind, list(map(node, parts[1:]))]
        return ["items", next(numbers), kind, parts[0], list(map(node, parts[1:]))] if kind else old

    def entries(old: dict[str, Any]) -> list[Any]:
        return [[name, node(value)] for name, value in old.items()]

    optimizers, first = [], itertools.count()
    for states, groups, attributes, others in json.loads(arrays["host/outline"].tobytes()):
        state = ["update", [*([["weight", next(first)], node(own)] for own in states), *entries(others)]]
        # Their `lr` was the schedule's at the last step, and the constructor gives the optimizer's own.
        updates = [["update", [item for item in entries(group) if item[0] != "lr"]] for group in groups]
        own = dict(entries(attributes)) | {
            "state": state,
            "param_groups": ["items", next(numbers), "list", None, updates],
        }
        optimizers.append(["update", list(own.items())])
    outline = json.dumps([["tuple", "tuple", optimizers], ["tuple", "tuple", []]])
    rest = {name: array for name, array in arrays.items() if name != "host/outline"}
    return rest | {"host/objects": np.frombuffer(outline.encode(), np.uint8)}
