"""Keeps the import paths of earlier releases working, for users' programs and stored configs.

An old module stands in `sys.modules` as a stand-in that finds each name where it is now.
"""

import importlib
import sys
from collections.abc import Iterator
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any


def _into(package: str, names: str) -> dict[str, tuple[str, ...]]:
    """Modules that moved into a subpackage, and kept their names."""
    return {f"{package.partition('.')[0]}.{name}": (f"{package}.{name}",) for name in names.split()}


# Below `learnlab`: each earlier module, and those that hold its contents now; a `_target_` is in the first.
MODULES = {
    **_into("data.builtin", "cifar digits mnist official tfds"),
    **_into("data.files", "labels layout libsvm npz numerals tabular text user"),
    **_into("data.synthetic", "halfspaces least_squares parity teacher"),
    **_into("optimizers.accelerated", "acc_sgd acc_sgd_strong nesterov transformations"),
    **_into("optimizers.boosting", "adaboost selfieboost"),
    **_into("optimizers.finite_sum", "catalyst sag saga sdca svrg tables"),
    **_into("optimizers.first_order", "by_name sgd"),
    **_into("optimizers.preconditioned", "adam muon schedule_free"),
    "data.table": ("data.files.table", "data.files.formats"),
    "data.image_folder": ("data.files.image_folder", "data.files.images"),
    "data.planted": ("data.synthetic.base",),
    "optimizers.accelerated": ("optimizers.accelerated.base",),
    "optimizers.boosting": ("optimizers.boosting.base",),
    "optimizers.finite_sum": ("optimizers.finite_sum.base", "problems.needs"),
    "optimizers.geco": ("optimizers.geco.method",),
    "optimizers.geco_atoms": ("optimizers.geco.atoms",),
    "optimizers.geco_refit": ("optimizers.geco.refit",),
    "optimizers.rated": ("optimizers.auto_rate",),
    "engine.cohort": ("engine.group", "engine.measuring", "runs.divergence"),
    "regularizers.images": ("contracts.needs",),
    "runs.cohorts": ("runs.placing", "runs.follower"),
    "runs.config": ("config.plain", "config.setup", "config.trust", "config.overrides"),
    "runs.idle": ("runs.unused", "contracts.declarations"),
    "report.closing": ("terminal.closing",),
    "report.progress": ("terminal.progress",),
    "report.verdicts": ("terminal.verdicts",),
    "cli.api": ("api.training", "api.comparing", "api.resuming", "api.evaluating"),
    "cli.arguments": ("config.arguments", "config.overrides"),
    "cli.composing": ("config.composing",),
    "cli.conduct": ("api.runner",),
    "cli.explain": ("config.explain",),
    "cli.launching": ("api.launching",),
    "cli.sweeping": ("api.sweeping",),
    # These remain, and have lost or renamed some of their contents.
    "cli.compare": ("api.comparing",),
    "cli.eval": ("api.evaluating",),
    "cli.main": ("cli.process",),
    "engine.device": ("engine.compilation_cache", "cli.process"),
    "models.layers": ("contracts.needs",),
    "report.curves": ("report.sensitivity", "report.comparison_figures", "report.sweep_curves"),
    "report.findings": ("terminal.analyses",),
    "report.reading": ("report.reading",),
    "studies.comparison": ("studies.measure", "studies.planning"),
    "studies.folder": ("studies.plan",),
    "models.network": ("models.network",),
    "problems.convex": ("problems.convex", "problems.design", "problems.newton"),
    "problems.examples": ("problems.blocks",),
}
RENAMED = {
    "Cohort": "TrialGroup",
    "Cohorts": "GroupPlacer",
    "Conductor": "Runner",
    "Network": "PureNetwork",
    "Planted": "Generated",
    "Rated": "AutoRate",
    "SometimesIdle": "Declaring",
    "cli.compare.conduct": "complete",
    "evaluate_run": "evaluate_folder",
    "report.reading.Trial": "StoredTrial",
    "data.table.Table": "TextTable",
    "engine.cohort.Evaluation": "Measurement",
    "optimizers.tables.Table": "GradientTable",
    "warn_of_idle_settings": "warn_of_unused_settings",
}


def present_target(target: str) -> str:
    """Where the class that a config's `_target_` names is now."""
    module, _, name = target.rpartition(".")
    if (
        not target.startswith("learnlab.")
        or (places := MODULES.get(module.removeprefix("learnlab."))) is None
    ):
        return target
    return f"learnlab.{places[0]}.{RENAMED.get(name, name)}"


def keep_old_modules(package: str) -> None:
    """A package calls this with its own name, so that the modules which left it can still be imported."""
    parent = sys.modules[package]
    for old in MODULES:
        name, (before, _, child) = f"learnlab.{old}", f"learnlab.{old}".rpartition(".")
        if before == package and PathFinder.find_spec(name, parent.__path__) is None:
            sys.modules[name] = _StandIn(name)
            setattr(parent, child, sys.modules[name])


def keep_old_names(module: str) -> None:
    """A module calls this with its own name, so that what has left it can still be imported from it."""
    vars(sys.modules[module])["__getattr__"] = lambda name: getattr(*_find(module, name))


class _StandIn(ModuleType):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        vars(self)["__spec__"] = ModuleSpec(name, None)

    def __getattr__(self, name: str) -> Any:
        if name == "__all__":
            return [
                own for module in _places(self.__name__) for own in vars(module) if not own.startswith("_")
            ]
        return getattr(*_find(self.__name__, name))

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(*_find(self.__name__, name), value)


def _places(module: str) -> Iterator[ModuleType]:
    return (
        importlib.import_module(f"learnlab.{place}") for place in MODULES[module.removeprefix("learnlab.")]
    )


def _find(module: str, name: str) -> tuple[ModuleType, str]:
    new = RENAMED.get(f"{module.removeprefix('learnlab.')}.{name}") or RENAMED.get(name, name)
    # Tools ask every module for such names as __file__. An import asks a package for its own modules.
    is_probe = name.startswith("__") or PathFinder.find_spec(
        name, vars(sys.modules[module]).get("__path__", [])
    )
    for place in () if is_probe else _places(module):
        if new in vars(place):
            return place, new
    raise AttributeError(f"module {module!r} has no attribute {name!r}")
