"""`train.init_from`: another run's weights, as a problem's start."""

import hashlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax import traverse_util

from learnlab._system.files import read_json
from learnlab.data.dataset import Data
from learnlab.engine.sharding import Named
from learnlab.errors import Damage, Refusal
from learnlab.interfaces import Workload
from learnlab.runs import checkpoints
from learnlab.workloads.risk import EmpiricalRisk, risk_of

_MEANING = ("task", "shape", "classes", "vocabulary")  # of a schema: what the first and last layers stand for
_UNITS = (
    "inputs",
    "categories",
    "words",
    "alphabet",
    "tokenizer",
)  # of an encoding: what each input stands for


def started_from(name: str, workload: Workload, data: Data | None) -> tuple[Workload, str]:
    """The problem, and a checksum of the weights that it now starts from."""
    if data is None or not (problem := risk_of(workload)):
        raise Refusal(
            "train.init_from needs a dataset, and a model that an optimizer trains. Leave it unset."
        )
    try:
        arrays, checksum = data.remembered(("init_from", name), lambda: _read(Path(name), problem, data))
        graph = problem.network.graph
        start, state = _fitted(graph.params, arrays, "params/"), _fitted(graph.state, arrays, "statistics/")
    except Refusal as refusal:
        raise Refusal(f"train.init_from={name} cannot be used. {refusal}") from refusal
    return replace(problem, start=start, start_state=state or None), checksum


def _read(folder: Path, problem: EmpiricalRisk, data: Data) -> tuple[Named, str]:
    if not (folder / "run.json").is_file():
        raise Refusal("It holds no run.json. Give the folder of one run, or of one trial of a sweep.")
    record = read_json(folder / "run.json")
    try:
        status, step, schema = record["status"], record["step"], record["problem"].get("schema", {})
    except (KeyError, TypeError, AttributeError) as error:
        raise Damage("Its run.json is damaged. `learnlab resume` makes that again.") from error
    if status != "finished":
        raise Refusal(f"That run's status is {status}, and only a finished one has final weights.")
    if problem.schema.next_token:
        _require_same_units(folder, data.encoding or {}, " Leave dataset.tokenizer=auto, to use that run's.")
    for key in _MEANING:
        theirs, ours = schema.get(key), getattr(problem.schema, key)
        if (tuple(theirs) if isinstance(theirs, list) else theirs) != ours:
            raise Refusal(f"Its data has the {key} {theirs!s:.60}, and this run's has {ours!s:.60}.")
    _require_same_units(folder, data.encoding or {})
    arrays, digest = checkpoints.read(folder, step).model, hashlib.sha256()
    for name in sorted(arrays):
        digest.update(arrays[name].tobytes())
    return arrays, digest.hexdigest()


def _require_same_units(folder: Path, encoding: dict[str, Any], remedy: str = "") -> None:
    path = folder / "inputs.json"
    theirs = read_json(path) if path.exists() else {}
    for key in _UNITS:
        if jax.tree.leaves(theirs.get(key)) != jax.tree.leaves(encoding.get(key)):
            raise Refusal(
                f"The two runs differ in what their inputs stand for: see `{key}` in inputs.json.{remedy}"
            )


def _fitted(shapes: Any, arrays: Named, prefix: str) -> Any:
    """The arrays under `prefix`, nested as `shapes` is. Parameters must all be used."""
    wanted = traverse_util.flatten_dict(shapes)
    names = {path: prefix + "/".join(map(str, path)) for path in wanted}
    for path, name in names.items():
        held = arrays[name].shape if name in arrays else None
        if held != wanted[path].shape:
            raise Refusal(
                f"{name} has the shape {wanted[path].shape} here, and {held or 'none'} there. Give this run "
                "the same model keys."
            )
    if prefix == "params/" and (extra := {n for n in arrays if n.startswith(prefix)} - set(names.values())):
        raise Refusal(f"It also has {min(extra)}. Give this run the same model keys.")
    return traverse_util.unflatten_dict({path: np.asarray(arrays[name]) for path, name in names.items()})
