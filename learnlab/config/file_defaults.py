"""Settles the defaults of a run on a user's file that depend on what else its command chose.

The stored config holds the result, so that a run is known by its config alone.
"""

import copy
import functools
from collections.abc import Collection, Sequence

import yaml

from learnlab.config.overrides import typed_keys
from learnlab.config.plain import Config, Request, YamlLoader, difference, leaves
from learnlab.files import CONF
from learnlab.moved import present_target

FIRST_RULES = "dataset.rules=1"

_MLP = "learnlab.models.mlp.Mlp"
_CSV = "learnlab.data.files.tabular.Csv"
_ACC_SGD = "learnlab.optimizers.accelerated.acc_sgd.AccSgd"
_CHOICES = {"model", "optimizer", "regularizer", "loss", "experiment"}
# Each default that the second rules brought, and what the first have in its place.
_FIRST = {
    "dataset.missing": ("fill", "refuse"),
    "dataset.scale_target": ("auto", False),
    "model.linear_start": ("auto", False),
    "train.epochs": ("auto", 30),
    "train.keep": ("auto", "last"),
    "train.limit_lr": ("auto", False),
}


def settled(config: Config, overrides: Sequence[str], in_comparison: bool = False) -> Config:
    """In a comparison every method gets the plain model and 30 epochs, and is scored at the end."""
    config, typed = (
        config | {key: copy.copy(config[key]) for key in ("dataset", "model", "train") if key in config},
        typed_keys(overrides),
    )
    dataset, model, train = (
        node if isinstance(node := config.get(key), dict) else {} for key in ("dataset", "model", "train")
    )
    if dataset.get("rules") == 1:
        _as_first(config, _FIRST.keys() - typed)
    if in_comparison:
        _as_first(config, {"model.linear_start", "train.epochs", "train.keep"} - typed)
    if model.get("linear_start") == "auto":
        is_first_command = not typed & _CHOICES and not config.get("regularizer")
        classes = [_class(config, group) for group in ("dataset", "model", "optimizer")]
        model["linear_start"] = is_first_command and classes == [_CSV, _MLP, _ACC_SGD]
    has_length = bool(typed & {"train.epochs", "train.steps"})
    if (
        train.get("keep") == "auto"
        and "train.keep" not in typed
        and has_length
        and not model.get("linear_start")
    ):
        train["keep"] = "last"
    if train.get("limit_lr") == "auto":
        rate = _class(config, "optimizer"), str((config.get("optimizer") or {}).get("lr"))
        train["limit_lr"] = "optimizer.lr" not in typed and rate in _default_rates()
    return config


def follows_first_rules(config: Config) -> bool:
    """Whether this is a stored config on a user's file, from before the key dataset.rules."""
    dataset = config.get("dataset")
    return _class(config, "dataset").startswith("learnlab.data.files.") and "rules" not in (dataset or {})


def continuing(stored: Config | None, request: Request) -> Request:
    """The request with the stored config, if its command is the one that made that under the first rules."""
    if stored is None or not follows_first_rules(stored) or "dataset.rules" in typed_keys(request.overrides):
        return request
    defaults = {"dataset.rules", *_FIRST} - typed_keys(request.overrides)
    old, new = (
        {key: value for key, value in leaves(config) if key not in defaults}
        for config in (stored, request.config)
    )
    return request if difference(old, new) else request._replace(config=stored)


def _as_first(config: Config, keys: Collection[str]) -> None:
    for key in keys:
        group, name = key.split(".")
        if isinstance(node := config.get(group), dict) and node.get(name) == _FIRST[key][0]:
            node[name] = _FIRST[key][1]


def _class(config: Config, group: str) -> str:
    return present_target(str(node.get("_target_"))) if isinstance(node := config.get(group), dict) else ""


@functools.cache
def _default_rates() -> set[tuple[str, str]]:
    """Each built-in optimizer's class, with the `lr` in its YAML file."""
    options = (
        yaml.load(path.read_text(encoding="utf-8"), YamlLoader) for path in CONF.glob("optimizer/*.yaml")
    )
    nodes = (option.get("optimizer", option) for option in options)
    return {(node["_target_"], str(node["lr"])) for node in nodes if "lr" in node}
