"""A stored run's model, rebuilt from its config and its checkpoint."""

from dataclasses import replace

import jax
from flax import traverse_util

from learnlab.config.components import FromFile, build_optimizer, build_train
from learnlab.config.plain import Config, foreign_targets
from learnlab.config.user_code import code_checksums
from learnlab.data.normalization import Normalizer
from learnlab.engine.device import computing_in
from learnlab.engine.sharding import Named, rebuilt
from learnlab.interfaces import Fitted, Model, Optimizer, Precision, Schema, Workload, storage_dtype
from learnlab.models.network import FittedNetwork, make_network
from learnlab.runs.folder import Record
from learnlab.settings import Component, build, construct, locate
from learnlab.workloads.predictor import Predictor
from learnlab.workloads.solver import Solver


def restore_predictor(config: Config, record: Record, arrays: Named, trust: bool) -> Predictor:
    precision, problem = config["train"]["precision"], record["problem"]
    schema = construct(Schema, problem["schema"], "schema")
    model = build((Model, Solver), config["model"], "model")
    moment = jax.ShapeDtypeStruct(schema.shape[-1:], storage_dtype(precision))
    with computing_in(precision):
        if isinstance(model, Solver):
            # Its shapes depend on the data that it was fitted to, so they are the checkpoint's own.
            params = traverse_util.unflatten_dict(arrays, sep="/")["params"]
            blank = model.fitted(params)
        else:
            # Few optimizers wrap their model, so a user's own is not imported for that without trust.
            # If it did wrap, the checkpoint will not fit.
            if trust or not foreign_targets(config["optimizer"]):
                model = build_optimizer(config["optimizer"]).wrap(model)
            blank = blank_network(build_train(config["train"]).parameterized(model), schema, precision)
        restored = rebuilt(blank.arrays() | {"normalizer": {"mean": moment, "scale": moment}}, arrays)
    normalizer = Normalizer(kind=problem["normalize"], **restored.pop("normalizer"))
    return Predictor(
        fitted=replace(blank, **restored), normalizer=normalizer, schema=schema, precision=precision
    )


def restore_workload(config: Config) -> Workload:
    """That of a run on a workload's file."""
    return FromFile(build(Component, config["workload"], "workload")).problem(
        (), build_train(config["train"])
    )[0]


def wraps_its_model(config: Config) -> bool:
    """Whether the optimizer is the user's, and is part of what predicts, as an ensemble's is."""
    node = config.get("optimizer")
    if not node or not code_checksums(node):
        return False
    return locate(Optimizer, node, "optimizer").wrap is not Optimizer.wrap


def blank_network(model: Model, schema: Schema, precision: Precision) -> Fitted:
    """With shapes in place of its arrays. They are the same however batch norm got its statistics."""
    network, key = make_network(model, schema, precision, running_statistics=True), jax.random.key(0)
    params, statistics = jax.eval_shape(lambda: (network.init(key), network.init_state(key)))
    return FittedNetwork(network=network, params=params, statistics=statistics)
