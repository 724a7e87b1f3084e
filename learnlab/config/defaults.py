"""Resolves the defaults of a run on a user's file that depend on what else its command chose.

The stored config holds the result, so that a run is known by its config alone.
"""

import contextlib
import copy
import functools
import zipfile
from collections.abc import Collection, Sequence

import yaml

from learnlab.config.overrides import typed_keys
from learnlab.config.plain import CONFIG_FORMAT, LENGTH_KEYS, Config, YamlLoader
from learnlab.errors import Refusal
from learnlab.files import CONF

RESOLVED_KEYS = (
    "model.linear_start",
    "train.limit_lr",
)  # their `auto` becomes true, which no file in conf/ has

_MLP = "learnlab.models.mlp.Mlp"
_CSV = "learnlab.data.files.tabular.Csv"
_NPZ = "learnlab.data.files.npz.Npz"
_ACC_SGD = "learnlab.optimizers.accelerated.acc_sgd.AccSgd"
_CHOICES = {"model", "optimizer", "regularizer", "loss", "experiment"}
_OF_STORED_RUNS = {"dataset.rules", "train.roles"}  # see learnlab.runs.migrate
_INSTEAD_OF_AUTO = {"epochs": 30, "keep": "last"}  # under `train`


def resolve_defaults(
    config: Config, overrides: Sequence[str], in_comparison: bool = False, is_sent_to_gpu: bool = False
) -> Config:
    """Return the config that is trained and stored.

    In a comparison every method gets the plain model and 30 epochs, and is scored at the end.
    `is_sent_to_gpu` says that a launcher will run it on a GPU, whatever this machine has.
    """
    # It imports JAX, which must wait until hydra.job.env_set has been applied.
    from learnlab.config.presets import automatic_precision, drop_preset_leftovers, resolve_options

    config, typed = {key: copy.copy(node) for key, node in config.items()}, typed_keys(overrides)
    for key in typed & _OF_STORED_RUNS:
        raise Refusal(f"{key} belongs to runs that an earlier release stored. Leave it out.")
    config["format"] = CONFIG_FORMAT
    resolve_options(config, overrides)
    if not in_comparison:  # a comparison does the same with overrides, which its commands show
        drop_preset_leftovers(config, overrides)
    model, train = _node(config, "model"), _node(config, "train")
    if train.get("precision") == "auto":
        train["precision"] = automatic_precision(config, is_sent_to_gpu)
    if "train.tokens" in typed and "train.steps" not in typed and train.get("tokens"):
        train["steps"] = None  # a preset's
    if _holds_a_sparse_matrix(config) and "dataset.normalize" not in typed:
        config["dataset"]["normalize"] = "none"  # as for a LIBSVM file: centring would touch every feature
    if _node(config, "dataset").get("positive") is not None and (f1 := _node(_node(config, "monitor"), "f1")):
        config["monitor"]["f1"] = f1 | {"of": "positive"}
    if in_comparison:
        _drop_auto(train, {"train.epochs", "train.keep"} - typed)
    # Unless it is on, the key goes: a user's model may have taken mlp.yaml's keys without knowing this one.
    if model.get("linear_start") == "auto":
        del model["linear_start"]
        if not in_comparison and _is_first_command(config, typed):
            model["linear_start"] = True
    has_length = bool(typed.intersection(LENGTH_KEYS))
    if has_length and not model.get("linear_start"):
        _drop_auto(train, {"train.keep"} - typed)
    if train.get("limit_lr") == "auto":
        rate = _class(config, "optimizer"), str(_node(config, "optimizer").get("lr"))
        is_standard = train.get("parameterization") != "mup"
        train["limit_lr"] = is_standard and "optimizer.lr" not in typed and rate in _default_rates()
    return config


def _holds_a_sparse_matrix(config: Config) -> bool:
    if _class(config, "dataset") != _NPZ:
        return False
    with (
        contextlib.suppress(OSError, ValueError, zipfile.BadZipFile),
        zipfile.ZipFile(str(config["dataset"]["path"])) as file,
    ):
        return {"format.npy", "shape.npy", "data.npy"} <= set(file.namelist())
    return False


def _is_first_command(config: Config, typed: set[str]) -> bool:
    """Whether it trains on a table with every part left to its default."""
    classes = [_class(config, group) for group in ("dataset", "model", "optimizer")]
    has_defaults = classes == [_CSV, _MLP, _ACC_SGD] and not config.get("regularizer")
    return has_defaults and not typed & _CHOICES


def _drop_auto(train: Config, keys: Collection[str]) -> None:
    for name in (key.removeprefix("train.") for key in keys):
        if train.get(name) == "auto":
            train[name] = _INSTEAD_OF_AUTO[name]


def _node(config: Config, group: str) -> Config:
    return node if isinstance(node := config.get(group), dict) else {}


def _class(config: Config, group: str) -> str:
    return str(_node(config, group).get("_target_"))


@functools.cache
def _default_rates() -> set[tuple[str, str]]:
    """Each built-in optimizer's class, with the `lr` in its YAML file."""
    options = (
        yaml.load(path.read_text(encoding="utf-8"), YamlLoader) for path in CONF.glob("optimizer/*.yaml")
    )
    nodes = (option.get("optimizer", option) for option in options)
    return {(node["_target_"], str(node["lr"])) for node in nodes if "lr" in node}
