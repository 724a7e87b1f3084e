"""All that a user implements: workloads, metrics, optimizers, regularizers, models, losses and monitors."""

from learnlab.interfaces.declarations import Context, Declaring, Need, Unused
from learnlab.interfaces.loss import Loss
from learnlab.interfaces.metric import Metric
from learnlab.interfaces.model import Fitted, Model
from learnlab.interfaces.monitor import Monitor, View
from learnlab.interfaces.optimizer import Info, Optimizer, Schedule, Tick
from learnlab.interfaces.problem import Facts, Problem, known
from learnlab.interfaces.regularizer import Probe, Regularizer
from learnlab.interfaces.roles import Role, Roles
from learnlab.interfaces.types import (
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
from learnlab.interfaces.workload import Labelled, Streamed, Workload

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
    "Metric",
    "Metrics",
    "Model",
    "ModelState",
    "Monitor",
    "Need",
    "Optimizer",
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
    "Workload",
    "has_target",
    "known",
    "storage_dtype",
]
