"""Typing a key's default changes nothing."""

import dataclasses
import random
from pathlib import Path

import pytest
from omegaconf import OmegaConf
from support import options

from learnlab.api import compare, scale
from learnlab.config.arguments import parse_arguments
from learnlab.config.composition import Specs
from learnlab.config.plain import leaves, spelled
from learnlab.config.plans import KEYS

TABLE = ["dataset=csv", "dataset.path=table.csv"]
# Where a rule settles one key by another. The other cases are drawn.
KNOWN = [
    [],
    TABLE,
    [*TABLE, "train.epochs=3"],
    [*TABLE, "optimizer=momentum", "train.parameterization=mup"],
    ["dataset=npz", "dataset.path=arrays.npz"],
    ["dataset=tiny_shakespeare", "model=llama", "train.tokens=4096"],
    ["optimizer=optax", "optimizer.name=adam", "monitor=f1", "dataset.positive=[0]"],
    *([f"experiment={name}", "optimizer=acc_sgd"] for name in options("experiment")[:3]),
]


def drawn(seed):
    rng = random.Random(seed)
    datasets = [["dataset=digits"], ["dataset=mnist"], ["dataset=teacher"], TABLE]
    groups = [f"{group}={rng.choice(options(group))}" for group in ("optimizer", "schedule", "regularizer")]
    return [*rng.choice(datasets), *groups, f"model={rng.choice(['mlp', 'linear', 'cnn'])}"]


def as_typed(values):
    return [f"{key}={spelled(value)}" for key, value in values.items() if value != "???"]


@pytest.mark.parametrize("line", KNOWN + [drawn(seed) for seed in range(12)], ids=" ".join)
def test_a_run_is_the_same_with_any_of_its_defaults_typed(line):
    specs, rng = Specs(parse_arguments([])), random.Random(" ".join(line))
    untyped = specs.composed(line)
    words = as_typed({k: v for k, v in leaves(specs.defaults(line)) if k not in untyped.typed})
    assert len(words) > 30
    for typed in (words, *(rng.sample(words, len(words) // 2) for _ in range(2))):
        spec = specs.composed([*line, *typed])
        assert (spec.config, spec.changed) == (untyped.config, untyped.changed)


def described(api, line):
    arguments = parse_arguments(line)
    plan = api.planned(arguments.compose(api.__name__.rpartition(".")[2], arguments.overrides)).plan
    methods = [dataclasses.replace(method, overrides=[]) for method in plan.methods]
    return plan.settings, [(own.metric, own.grad_evals, own.target) for own in plan.workloads], methods


@pytest.mark.long
@pytest.mark.parametrize(
    ("api", "line"),
    [
        (compare, "optimizers=[sgd,adam] dataset=digits"),
        (compare, "suite=pair optimizers=[adam]"),
        (scale, "ladder=toy optimizers=[sgd]"),
    ],
)
def test_a_study_is_the_same_with_its_defaults_typed(api, line):
    for group in ("suite", "ladder"):
        Path("conf", group).mkdir(parents=True)
    Path("conf/suite/pair.yaml").write_text("methods: {sgd: [optimizer=sgd]}")
    Path("conf/ladder/toy.yaml").write_text(
        "overrides: [dataset=teacher, train.steps=2]\n"
        "rungs: {a: ['model.hidden=[8]'], b: ['model.hidden=[16]']}"
    )
    words = [*line.split(), "--config-dir", "conf"]
    arguments, name = parse_arguments(words), api.__name__.rpartition(".")[2]
    config = OmegaConf.to_container(arguments.compose(name, arguments.overrides))
    own = {key: config[key] for key in KEYS if key in config.keys() - {*arguments.keys, "suite", "methods"}}
    own |= {f"train.{key}": value for key, value in config["train"].items() if key not in ("steps", "epochs")}
    assert described(api, [*words, *as_typed(own)]) == described(api, words)
