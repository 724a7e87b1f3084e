"""learnlab: an experiment runner for optimization and regularization, in JAX."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from learnlab.api.compare import compare as compare
    from learnlab.api.evaluate import evaluate as evaluate
    from learnlab.api.export import export as export
    from learnlab.api.resume import resume as resume
    from learnlab.api.roles import roles as roles
    from learnlab.api.runs import list_runs as list_runs
    from learnlab.api.scale import scale as scale
    from learnlab.api.train import train as train
    from learnlab.data.arrays import arrays as arrays
    from learnlab.errors import Refusal as Refusal
    from learnlab.errors import UnmetRequirement as UnmetRequirement
    from learnlab.optimizers.accelerated.transformations import acc_adam as acc_adam
    from learnlab.optimizers.accelerated.transformations import acc_muon as acc_muon
    from learnlab.optimizers.accelerated.transformations import acc_sgd as acc_sgd
    from learnlab.optimizers.accelerated.transformations import acc_sgd_strong as acc_sgd_strong
    from learnlab.optimizers.accelerated.transformations import eval_params as eval_params
    from learnlab.runs.run import Run as Run
    from learnlab.studies.load import load as load

# Imported on first use, so that `learnlab --help` does not wait for JAX.
_EXPORTS = {
    "train": "learnlab.api.train",
    "compare": "learnlab.api.compare",
    "scale": "learnlab.api.scale",
    "export": "learnlab.api.export",
    "resume": "learnlab.api.resume",
    "evaluate": "learnlab.api.evaluate",
    "load": "learnlab.studies.load",
    "list_runs": "learnlab.api.runs",
    "Run": "learnlab.runs.run",
    "roles": "learnlab.api.roles",
    "arrays": "learnlab.data.arrays",
    "Refusal": "learnlab.errors",
    "UnmetRequirement": "learnlab.errors",
    "acc_adam": "learnlab.optimizers.accelerated.transformations",
    "acc_muon": "learnlab.optimizers.accelerated.transformations",
    "acc_sgd": "learnlab.optimizers.accelerated.transformations",
    "acc_sgd_strong": "learnlab.optimizers.accelerated.transformations",
    "eval_params": "learnlab.optimizers.accelerated.transformations",
}
__all__ = list(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module 'learnlab' has no attribute {name!r}")
    return getattr(importlib.import_module(_EXPORTS[name]), name)


def __dir__() -> list[str]:
    return __all__
