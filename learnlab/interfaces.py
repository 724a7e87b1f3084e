"""The contracts between datasets, models, regularizers, problems, optimizers and the engine."""

from learnlab.contracts.declarations import Context, Declaring, Need, Unused
from learnlab.contracts.loss import Loss
from learnlab.contracts.model import Fitted, Model
from learnlab.contracts.monitor import Monitor, View
from learnlab.contracts.optimizer import Info, Optimizer, Schedule, Tick
from learnlab.contracts.problem import Facts, Labelled, Oracle, Problem, Streamed, known
from learnlab.contracts.regularizer import Probe, Regularizer
from learnlab.contracts.roles import Role, Roles
from learnlab.contracts.types import (
    Batch,
    Budget,
    Fetched,
    Metrics,
    ModelState,
    Params,
    Precision,
    Ratio,
    Scalar,
    Schema,
    State,
    Stream,
    has_target,
    storage_dtype,
)

__all__ = [
    "Batch",
    "Budget",
    "Context",
    "Declaring",
    "Facts",
    "Fetched",
    "Fitted",
    "Info",
    "Labelled",
    "Loss",
    "Metrics",
    "Model",
    "ModelState",
    "Monitor",
    "Need",
    "Optimizer",
    "Oracle",
    "Params",
    "Precision",
    "Probe",
    "Problem",
    "Ratio",
    "Regularizer",
    "Role",
    "Roles",
    "Scalar",
    "Schedule",
    "Schema",
    "State",
    "Stream",
    "Streamed",
    "Tick",
    "Unused",
    "View",
    "has_target",
    "known",
    "storage_dtype",
]
