"""Fits a new plan into a folder that may hold an earlier one.

A comparison can grow, and its methods can be edited, renamed or dropped. A method's runs are found by its
config and its code, so an edited one starts a folder of its own. What the methods share cannot change.
"""

import itertools
import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from learnlab.config.plain import Config, difference
from learnlab.errors import Refusal
from learnlab.runs.migrations.records import changed_since
from learnlab.runs.migrations.studies import why_cannot_grow
from learnlab.studies.folder import ComparisonFolder
from learnlab.studies.plan import UNNAMED, Extent, Method, Plan, WorkloadPlan


def fitted_to(folder: ComparisonFolder, plan: Plan) -> Plan:
    """The plan with a folder for each method and workload: the one that it has already, or a new one.

    Refuses a plan that would change what a stored result means, or leave part of a finished table out.
    """
    if not folder.exists():
        folder.require_unused()
        return _with_folders(folder, plan, [])
    stored = _with_its_workload_named(folder.plan(), plan)
    if reason := why_cannot_grow(stored.first_format):
        raise Refusal(
            f"{folder.path} holds {reason} and cannot grow. Finish it with `learnlab resume`, or choose "
            "another folder."
        )
    for key in (
        "tuning",
        "tuning_seeds",
        "first_seed",
        "halving",
        "tuner",
        "seconds",
        "confirming_seeds",
        "lr_backoff",
    ):
        _require_equal(folder.path, key.removeprefix("first_"), stored.settings, plan.settings, key)
    finished = stored.extent if folder.is_finished() else stored.finished
    if finished:
        _require_no_less(folder.path, finished, plan.extent)
    earlier = {workload.name: workload for workload in stored.workloads}
    for new in plan.workloads:
        _require_same_methods(folder.path, earlier.get(new.name, new), new)
    grown = replace(plan, first_format=stored.first_format, finished=finished)
    return _with_folders(folder, grown, stored.workloads)


def changes_since(folder: ComparisonFolder, plan: Plan) -> list[str]:
    """A line for each method that this fitted plan edits, renames or drops."""
    earlier = {w.folder: w for w in folder.plan().workloads} if folder.exists() else {}
    lines: dict[str, None] = {}
    for new in plan.workloads:
        now = {method.folder: method.name for method in new.methods}
        for old in earlier[new.folder].methods if new.folder in earlier else ():
            if old.folder in now:
                line = "" if now[old.folder] == old.name else f"{old.name} is now {now[old.folder]}."
            elif old.name in now.values():
                line = (
                    f"{old.name} has changed, so it is tuned again; the unchanged methods keep their runs. "
                    "Its earlier runs stay on the disk, out of the tables."
                )
            else:
                line = f"{old.name} is dropped from the tables. Its runs stay on the disk."
            lines[line] = None
    return list(filter(None, lines))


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
        *(f"the workload {name}" for name in finished.workloads if name not in extent.workloads),
        *([f"seeds={finished.seeds}"] if extent.seeds < finished.seeds else []),
        *([f"budget={finished.budget}"] if extent.budget < finished.budget else []),
    ]
    if lacking:
        raise Refusal(
            f"{path} holds another comparison: it has {', '.join(lacking)}, and that can only grow. "
            "Give at least that, or choose another folder."
        )


def _require_same_methods(path: Path, old: WorkloadPlan, new: WorkloadPlan) -> None:
    where = "" if new.name == UNNAMED else f"on {new.name}, "
    for key in ("metric", "grad_evals"):
        _require_equal(path, where + key, old, new, key)
    earlier = {method.name: method.config for method in old.methods}
    changes = {
        method.name: difference(_shared_part(earlier[method.name]), _shared_part(method.config))
        for method in new.methods
        if method.name in earlier
    } or {"every method": difference(*(_source(own.methods[0].config) for own in (old, new)))}
    if all(changes.values()):  # a change to all of them is one to the workload
        name, changed = next(iter(changes.items()))
        _refuse(path, f"{where}for {name}, {str(changed)[:200]}")


def _source(config: Config) -> Config:
    return config.get("workload") or config["dataset"]


def _shared_part(config: Config) -> Config:
    return {group: node for group, node in config.items() if group != "optimizer"}


def _require_equal(path: Path, label: str, old: object, new: object, key: str) -> None:
    if getattr(old, key) != getattr(new, key):
        _refuse(path, f"{label} is {getattr(old, key)} there and {getattr(new, key)} here")


def _refuse(path: Path, reason: str) -> NoReturn:
    raise Refusal(f"{path} holds another comparison: {reason}. Choose another folder.")


def _with_folders(folder: ComparisonFolder, plan: Plan, stored: list[WorkloadPlan]) -> Plan:
    of_workloads = {workload.name: workload.folder for workload in stored} or {UNNAMED: ""}
    for name in plan.extent.workloads:
        of_workloads.setdefault(name, _new_folder(name, of_workloads.values()))
    known = {workload.name: [*workload.methods, *workload.retired] for workload in stored}
    workloads = [
        _with_method_folders(folder, replace(own, folder=of_workloads[own.name]), known.get(own.name, []))
        for own in plan.workloads
    ]
    return replace(plan, workloads=workloads)


def _with_method_folders(
    folder: ComparisonFolder, workload: WorkloadPlan, known: list[Method]
) -> WorkloadPlan:
    """Each method takes the folder of an equal one that is `known`, first by its own name; or a new one."""
    free, chosen = list(known), dict[str, str]()
    for must_share_name, method in itertools.product((True, False), workload.methods):
        candidates = [old for old in free if (old.name == method.name) == must_share_name]
        same = (old for old in candidates if _is_same(folder, workload, old, method))
        if method.name not in chosen and (old := next(same, None)):
            chosen[method.name] = old.folder
            free.remove(old)
    for method in workload.methods:
        chosen.setdefault(
            method.name, _new_folder(method.name, [*chosen.values(), *(m.folder for m in known)])
        )
    return replace(
        workload,
        methods=[replace(method, folder=chosen[method.name]) for method in workload.methods],
        retired=[replace(old, candidates=[]) for old in free if folder.first_origin(workload, old)],
    )


def _is_same(folder: ComparisonFolder, workload: WorkloadPlan, old: Method, new: Method) -> bool:
    """In its config and its code. The dataset's code is the workload's, and a change in it is refused."""
    if difference(old.config, new.config):
        return False
    origin, own = folder.first_origin(workload, old), new.config | {"dataset": None}
    return origin is None or not changed_since(origin[1][1], own)


def _new_folder(name: str, taken: Collection[str]) -> str:
    """Safe on any file system, one that ignores case too."""
    stem = re.sub(r"^\+|[^\w+]", "_", name)[:60]
    names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    return next(folder for folder in names if folder.casefold() not in map(str.casefold, taken))
