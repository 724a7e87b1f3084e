"""A stored run's model, rebuilt from its config and its checkpoint."""

import jax

from learnlab.data.normalization import Normalizer
from learnlab.engine.arrays import Named, rebuilt
from learnlab.engine.device import computing_in
from learnlab.interfaces import Model, Optimizer, Schema, storage_dtype
from learnlab.models.network import FittedNetwork, make_network
from learnlab.problems.predictor import Predictor
from learnlab.runs.config import Config, foreign_targets
from learnlab.runs.folder import Record
from learnlab.settings import build, construct


def restore_predictor(config: Config, record: Record, arrays: Named, trust: bool) -> Predictor:
    precision, problem = config["train"]["precision"], record["problem"]
    schema = construct(Schema, problem["schema"], "schema")
    model = build(Model, config["model"], "model")
    # Few optimizers wrap their model, so a user's own is not imported for that without trust. If it did,
    # the checkpoint will not fit.
    if trust or not foreign_targets(config["optimizer"]):
        model = build(Optimizer, config["optimizer"], "optimizer").wrap(model)
    dtype = storage_dtype(precision)
    with computing_in(precision):
        network = make_network(model, schema, precision)
        params = jax.eval_shape(network.init, jax.random.key(0))
        statistics = jax.eval_shape(
            network.statistics, params, jax.ShapeDtypeStruct((2, *schema.shape), dtype)
        )
        moment = jax.ShapeDtypeStruct(schema.shape[-1:], dtype)
        template = {
            "params": params,
            "statistics": statistics,
            "normalizer": {"mean": moment, "scale": moment},
        }
        restored = rebuilt(template, arrays)
    normalizer = Normalizer(kind=problem["normalize"], **restored.pop("normalizer"))
    fitted = FittedNetwork(network=network, **restored)
    return Predictor(fitted=fitted, normalizer=normalizer, schema=schema, precision=precision)
