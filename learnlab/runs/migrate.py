"""Turns what earlier releases stored into today's form, as it is read. Nothing is written back here.

A config says its own format, so the same migration serves a run, a sweep, a comparison and a suite.
"""

import copy
import itertools
import json
import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from learnlab.config.plain import CONFIG_FORMAT, Config, foreign_targets, leaves

if TYPE_CHECKING:  # a single run does without it
    import pandas as pd

# Each package below `learnlab`, with the modules that have moved into it from the package above.
_MOVED = {
    "data.builtin": "cifar digits mnist tfds",
    "data.files": "image_folder libsvm npz tabular text",
    "data.synthetic": "halfspaces least_squares parity teacher",
    "optimizers.accelerated": "acc_sgd acc_sgd_strong nesterov",
    "optimizers.boosting": "adaboost selfieboost",
    "optimizers.finite_sum": "catalyst sag saga sdca svrg",
    "optimizers.first_order": "by_name sgd",
    "optimizers.preconditioned": "adam muon schedule_free",
}
_MODULES = {
    f"learnlab.{package.partition('.')[0]}.{module}": f"learnlab.{package}.{module}"
    for package, modules in _MOVED.items()
    for module in modules.split()
} | {"learnlab.optimizers.geco": "learnlab.optimizers.geco.method"}

# What each dataset did where a config of format 1 lacks these keys.
_FILE = {"rules": 1, "max_gb": 4.0}
_TABLE = _FILE | {"scale_target": False, "missing": "refuse", "sparse": False}
_DATASET_DEFAULTS: dict[str, Config] = {
    "learnlab.data.files.tabular.Csv": _TABLE,
    "learnlab.data.files.text.Text": _TABLE,
    "learnlab.data.files.libsvm.Libsvm": _FILE | {"scale_target": False, "sparse": False},
    "learnlab.data.files.npz.Npz": _FILE | {"scale_target": False},
    "learnlab.data.files.image_folder.ImageFolder": _FILE,
    "learnlab.data.tokens.corpus.Corpus": {"rules": 1},
    "learnlab.data.builtin.shakespeare.TinyShakespeare": {"rules": 1},
}
# The same for each optimizer.
_OPTIMIZER_DEFAULTS: dict[str, Config] = {
    "learnlab.optimizers.preconditioned.muon.Muon": {
        "variant": "optax",
        "coefficients": "jordan",
        "adam_b1": 0.9,
        "adam_b2": 0.999,
        "adam_eps": 1e-8,
        "adam_weight_decay": 0.0,
    },
    "learnlab.optimizers.preconditioned.soap.Soap": {"convolutions": "matrix"},
    "learnlab.optimizers.preconditioned.prodigy.Prodigy": {"bias_correction": True},
}
# A user's option that took a built-in's YAML was stored with these, whether or not its class has them.
_IGNORED = {"spare_vectors": False, "matrices": "auto", "first_kernel": None, "shrink": None}
_WITH_ENCODING = tuple(f"learnlab.data.files.{module}." for module in ("tabular", "text", "libsvm", "npz"))

# The settings that are on by default, and were off in each dataset of a config before format 4.
_LATER_CHECKS = {
    "learnlab.data.tokens.corpus.Corpus": ("find_copies", "refuse_raw_json"),
    "learnlab.data.tokens.pretokenized.Tokens": ("find_copies", "skip_padding", "hash_content"),
    "learnlab.data.builtin.fineweb.Fineweb": ("hash_content",),
    "learnlab.data.files.image_folder.ImageFolder": ("find_copies", "hash_content"),
    "learnlab.data.builtin.tfds.Prepared": ("find_copies", "hash_content"),
}
_OF_TOKENIZERS = ("read_tokenizer_config", "exact_bits_per_byte")  # where it has a tokenizer's file
_TEXTS = (
    "learnlab.data.tokens.corpus.Corpus",
    "learnlab.data.builtin.shakespeare.TinyShakespeare",
    "learnlab.data.builtin.novels.EnglishNovels",
)

# These keys tell a migrated config from a new one, though the two may give the same results.
BEHAVIOUR_KEYS = {"dataset.rules", "dataset.infer_next_token", "train.roles"}
BEHAVIOUR_KEYS |= {f"dataset.{key}" for keys in (*_LATER_CHECKS.values(), _OF_TOKENIZERS) for key in keys}
BEHAVIOUR_KEYS |= {"model.check_pretrained"}


def migrate_config(stored: Config) -> Config:
    """Return a config that trains as the stored one did. A damaged one stays so, to be refused later."""
    if stored.get("format") == CONFIG_FORMAT:
        return stored
    config = copy.deepcopy(stored) | {"format": CONFIG_FORMAT}
    if stored.get("format") not in (2, 3):
        _migrate_first_format(config)
    if stored.get("format") != 3:
        _migrate_second_format(config)
    _migrate_data_and_weights(config)
    return config


def _migrate_data_and_weights(config: Config) -> None:
    """Turn off what changes how files of text, tokens, images and pretrained weights are read."""
    dataset, model = _node(config, "dataset"), _node(config, "model")
    target, has_weights = str(dataset.get("_target_")), bool(model.get("pretrained"))
    dataset.update(dict.fromkeys(_LATER_CHECKS.get(target, ()), False))
    if target in _TEXTS and (has_weights or dataset.get("tokenizer") not in ("auto", "characters", "bytes")):
        dataset.update(dict.fromkeys(_OF_TOKENIZERS, False))
    elif target in _TEXTS and _node(config, "train").get("init_from"):  # whose tokenizer it takes
        dataset.update(exact_bits_per_byte=False)
    if has_weights and not foreign_targets(model):
        model.update(check_pretrained=False, tied_head=model.get("tied_head", True))


def _migrate_second_format(config: Config) -> None:
    if str(_node(config, "dataset").get("_target_")).startswith("learnlab.data.files."):
        _node(config, "dataset").setdefault("rules", 2)
    if f1 := _node(_node(config, "monitor"), "f1"):
        f1.setdefault("of", "positive")


def _migrate_first_format(config: Config) -> None:
    _migrate_components(config)
    dataset, optimizer, model, train = (
        _node(config, key) for key in ("dataset", "optimizer", "model", "train")
    )
    for key, value in _DATASET_DEFAULTS.get(str(dataset.get("_target_")), {}).items():
        dataset.setdefault(key, value)
    for key, value in _OPTIMIZER_DEFAULTS.get(str(optimizer.get("_target_")), {}).items():
        optimizer.setdefault(key, value)
    if dataset.get("rules") == 2:
        del dataset["rules"]
    train.setdefault("keep", "last")
    has_own_model = bool(foreign_targets(model))
    if optimizer.get("_target_") == "learnlab.optimizers.preconditioned.muon.Muon":
        optimizer.setdefault("matrices", "all" if has_own_model else "auto")
    spares_vectors = any(key.endswith(".spare_vectors") and value for key, value in leaves(config))
    if has_own_model and (spares_vectors or optimizer.keys() & {"ns_steps", "max_size"}):
        train["roles"] = "shapes"  # for a built-in model, shapes and layers give the same


def had_encoding(config: Config) -> bool:
    """Whether a run whose record does not say so wrote an inputs.json."""
    return str(config["dataset"]["_target_"]).startswith(_WITH_ENCODING)


def may_lack_divisor(record: dict[str, Any], config: Config) -> bool:
    """Whether a record is from before it said that a user's dataset of `uint8` is divided by 255."""
    schema = record["problem"].get("schema")
    is_silent = bool(schema) and not schema["pixel_max"] and "divisor" not in schema
    return is_silent and "has_encoding" not in record and bool(foreign_targets(config["dataset"]))


def migrate_plan(stored: dict[str, Any], unnamed: str) -> dict[str, Any]:
    """Take the content of comparison.json. Format 1 has one workload, `unnamed`, and one search a method."""
    plan = {key: value for key, value in stored.items() if key != "format"}
    if stored["format"] == 1:
        settings = dict(stored["settings"])
        workload = {
            "name": unnamed,
            "folder": "",
            "metric": settings.pop("metric"),
            "target": settings.pop("target"),
            "grad_evals": stored["grad_evals"],
            "methods": [method | {"candidates": [method["candidates"]]} for method in stored["methods"]],
        }
        plan = {
            "overrides": stored["overrides"],
            "config_dir": None,
            "settings": settings | {"tuning": "once", "reference": None},
            "workloads": [workload],
            "first_format": 1,
            "finished": None,
        }
    plan["settings"] = migrate_protocol(plan["settings"])
    for workload in plan["workloads"]:
        for method in workload["methods"]:
            method["config"] = migrate_config(method["config"])
    return plan


def migrate_protocol(settings: dict[str, Any]) -> dict[str, Any]:
    """Take a comparison's settings. Before format 4, and in stored results of format 1, tuning was random."""
    return {"tuner": "random"} | settings


def migrate_verdicts(table: "pd.DataFrame", unnamed: str) -> "pd.DataFrame":
    """Take comparison.csv. Format 1 names no workload, and formats 1 and 2 count no collapsed runs."""
    later = {"workload": unnamed, "collapsed": 0, "failed": table["diverged"], "tuning_gain": float("nan")}
    return table.assign(**{name: value for name, value in later.items() if name not in table})


def migrate_state(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Take a checkpoint's state. Version 0.2 listed a PyTorch optimizer's state by its groups' weights."""
    if "host/outline" not in arrays:
        return arrays
    numbers = itertools.count()

    def dictionary(items: Iterable[Iterable[Any]]) -> list[Any]:
        return ["dict", next(numbers), "dict", None, [list(item) for item in items]]

    def node(old: Any) -> Any:
        kind, *parts = old if isinstance(old, list) else (None,)
        if kind == "tensor":
            name, dtype, shape, _, is_on_cpu = parts
            strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
            return [
                kind,
                next(numbers),
                name,
                ["dtype", dtype],
                [0, shape, strides],
                [False, False, is_on_cpu],
            ]
        if kind == "dict":
            return dictionary(map(node, item) for item in parts)
        if kind == "tuple":
            return [kind, kind, list(map(node, parts[1:]))]
        return ["items", next(numbers), kind, parts[0], list(map(node, parts[1:]))] if kind else old

    def entries(old: dict[str, Any]) -> list[Any]:
        return [[name, node(value)] for name, value in old.items()]

    optimizers, first = [], itertools.count()
    for states, groups, attributes, others in json.loads(arrays["host/outline"].tobytes()):
        state = ["update", [*([["weight", next(first)], node(own)] for own in states), *entries(others)]]
        # Their `lr` was the schedule's at the last step, and the constructor gives the optimizer's own.
        updates = [["update", [item for item in entries(group) if item[0] != "lr"]] for group in groups]
        own = dict(entries(attributes)) | {
            "state": state,
            "param_groups": ["items", next(numbers), "list", None, updates],
        }
        optimizers.append(["update", list(own.items())])
    outline = json.dumps([["tuple", "tuple", optimizers], ["tuple", "tuple", []]])
    rest = {name: array for name, array in arrays.items() if name != "host/outline"}
    return rest | {"host/objects": np.frombuffer(outline.encode(), np.uint8)}


def _migrate_components(node: Config) -> None:
    if isinstance(target := node.get("_target_"), str):
        module, _, name = target.rpartition(".")
        if module in _MODULES:
            node["_target_"] = f"{_MODULES[module]}.{name}"
        if not target.startswith("learnlab."):
            for key in [key for key, value in _IGNORED.items() if key in node and node[key] == value]:
                del node[key]
    for child in node.values():
        if isinstance(child, dict):
            _migrate_components(child)


def _node(config: Config, group: str) -> Config:
    return node if isinstance(node := config.get(group), dict) else {}
