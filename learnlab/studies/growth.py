"""Fits a new plan into a folder that may hold an earlier one. A comparison can grow, but not change."""

import itertools
import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from learnlab.config.plain import difference
from learnlab.errors import Refusal
from learnlab.studies.folder import ComparisonFolder
from learnlab.studies.plan import UNNAMED, Extent, Plan, Workload


def fitted_to(folder: ComparisonFolder, plan: Plan) -> Plan:
    """The plan with a folder for each method and workload: the one that it has already, or a new one.

    Refuses a plan that would change what a stored result means, or leave part of a finished table out.
    """
    if not folder.exists():
        folder.require_unused()
        return _with_folders(plan, [])
    stored = _with_its_workload_named(folder.plan(), plan)
    if stored.first_format == 1:
        raise Refusal(
            f"{folder.path} holds a comparison of format 1, which tuned fewer settings and cannot grow. "
            "Finish it with `learnlab resume`, or choose another folder."
        )
    for key in ("tuning", "tuning_seeds", "first_seed", "halving"):
        _require_equal(folder.path, key.removeprefix("first_"), stored.settings, plan.settings, key)
    finished = stored.extent if folder.is_finished() else stored.finished
    if finished:
        _require_no_less(folder.path, finished, plan.extent)
    earlier = {workload.name: workload for workload in stored.workloads}
    for new in plan.workloads:
        _require_same_methods(folder.path, earlier.get(new.name, new), new)
    return _with_folders(replace(plan, first_format=stored.first_format, finished=finished), stored.workloads)


def _with_its_workload_named(stored: Plan, plan: Plan) -> Plan:
    """A comparison that named no workload is continued by a named one that has the same configs."""
    old = stored.workloads[0]
    if old.name != UNNAMED or UNNAMED in plan.extent.workloads:
        return stored
    for new in plan.workloads:
        configs = {method.name: method.config for method in new.methods}
        if not any(difference(method.config, configs.get(method.name, {})) for method in old.methods):
            finished = stored.finished and replace(stored.finished, workloads=[new.name])
            return replace(stored, workloads=[replace(old, name=new.name)], finished=finished)
    return stored


def _require_no_less(path: Path, finished: Extent, extent: Extent) -> None:
    lacking = [
        *(f"the method {name}" for name in finished.methods if name not in extent.methods),
        *(f"the workload {name}" for name in finished.workloads if name not in extent.workloads),
        *([f"seeds={finished.seeds}"] if extent.seeds < finished.seeds else []),
        *([f"budget={finished.budget}"] if extent.budget < finished.budget else []),
    ]
    if lacking:
        raise Refusal(
            f"{path} holds another comparison: it has {', '.join(lacking)}, and a comparison can only grow. "
            "Give at least that, or choose another folder."
        )


def _require_same_methods(path: Path, old: Workload, new: Workload) -> None:
    where = "" if new.name == UNNAMED else f"on {new.name}, "
    for key in ("metric", "grad_evals"):
        _require_equal(path, where + key, old, new, key)
    earlier = {method.name: method.config for method in old.methods}
    for method in new.methods:
        if changed := difference(earlier.get(method.name, method.config), method.config):
            _refuse(path, f"{where}for {method.name}, {changed[:200]}")


def _require_equal(path: Path, label: str, old: object, new: object, key: str) -> None:
    if getattr(old, key) != getattr(new, key):
        _refuse(path, f"{label} is {getattr(old, key)} there and {getattr(new, key)} here")


def _refuse(path: Path, reason: str) -> NoReturn:
    raise Refusal(f"{path} holds another comparison: {reason}. Choose another folder.")


def _with_folders(plan: Plan, stored: list[Workload]) -> Plan:
    of_methods = {method.name: method.folder for workload in stored for method in workload.methods}
    for name in plan.extent.methods:
        of_methods.setdefault(name, _new_folder(name, of_methods.values()))
    of_workloads = {workload.name: workload.folder for workload in stored} or {UNNAMED: ""}
    for name in plan.extent.workloads:
        of_workloads.setdefault(name, _new_folder(name, of_workloads.values()))
    workloads = [
        replace(
            workload,
            folder=of_workloads[workload.name],
            methods=[replace(method, folder=of_methods[method.name]) for method in workload.methods],
        )
        for workload in plan.workloads
    ]
    return replace(plan, workloads=workloads)


def _new_folder(name: str, taken: Collection[str]) -> str:
    """Safe on any file system, one that ignores case too."""
    stem = re.sub(r"^\+|[^\w+]", "_", name)[:60]
    names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    return next(folder for folder in names if folder.casefold() not in map(str.casefold, taken))
