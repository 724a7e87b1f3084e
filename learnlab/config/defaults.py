"""Settles what one option of a command implies for another's keys, and each `auto` that depends on that.

The stored config holds the result, so that a run is known by its config alone. No rule asks what was typed,
only what differs from its default, so typing a default changes nothing.
"""

import contextlib
import zipfile
from collections.abc import Collection, Mapping

import yaml

from learnlab._system import hardware
from learnlab._system.files import CONF
from learnlab.config.overrides import UNLISTED
from learnlab.config.plain import CONFIG_FORMAT, Config, foreign_targets, leaves
from learnlab.config.user_code import code_checksums
from learnlab.data.dataset import Dataset
from learnlab.data.tokens.windows import Windows
from learnlab.interfaces import Optimizer
from learnlab.models import pretrained
from learnlab.optimizers.first_order.by_name import factories, usual_rate
from learnlab.options import YamlLoader, options, with_option_names
from learnlab.settings import Component, keys_of, locate

# Their `auto` becomes a value that no option has.
RESOLVED_KEYS = ("model.linear_start", "train.limit_lr", "train.parameterization")
VALIDATION_INPUTS = ("x_val", "x_valid", "x_validation")  # in an .npz file
_USUAL_PARTS = {
    "dataset": "csv",
    "model": "mlp",
    "optimizer": "acc_sgd",
    "loss": "auto",
}  # for a linear start


def fair_values(config: Config, swept: Collection[str]) -> dict[str, bool]:
    """Turn off each `auto` that would favour the one trial of a sweep that has the default."""
    can_start = _node(with_option_names(config), "dataset").get("_target_") == _USUAL_PARTS["dataset"]
    varied = {
        "train.limit_lr": ["optimizer.lr"],
        "model.linear_start": [*_USUAL_PARTS, "regularizer", "experiment"] if can_start else [],
    }
    return {
        key: False for key, own in leaves(config) if own == "auto" and set(swept) & set(varied.get(key, ()))
    }


def resolve_defaults(
    config: Config,
    changed: Collection[str],
    choices: Mapping[str, str | None],
    in_comparison: bool = False,
    is_sent_to_gpu: bool = False,
) -> Config:
    """Return the config that is trained and stored.

    `changed` has the keys that differ from their defaults, under the `choices` of each group's option. In a
    comparison every method gets the plain model and 30 epochs, and is scored at the end. `is_sent_to_gpu`
    says that a launcher will run it on a GPU, whatever this machine has.
    """
    config = with_option_names(config) | {"format": CONFIG_FORMAT}
    _resolve_parts(config, changed)
    if not in_comparison:  # a comparison does the same with overrides, which its commands show
        _drop_preset_leftovers(config, changed, choices)
    dataset, model, optimizer, train = (
        _node(config, key) for key in ("dataset", "model", "optimizer", "train")
    )
    for key, default in UNLISTED.items():
        group, name = key.split(".")
        if _node(config, group).get(name) == default:
            del config[group][name]
    if train.get("precision") == "auto":
        is_language_model = _is_a(config, "dataset", Windows) or model.get("_target_") == "llama"
        has_bfloat16 = is_language_model and (is_sent_to_gpu or hardware.has_bfloat16())
        train["precision"] = "bfloat16" if has_bfloat16 else "float32"
    if "train.tokens" in changed and "train.steps" not in changed and train.get("tokens"):
        train["steps"] = None  # a preset's
    if dataset.get("_target_") == "npz" and dataset.get("normalize") == "auto":
        # As for a LIBSVM file: centring a sparse matrix would touch every feature.
        is_sparse = {"format", "shape", "data"} <= _array_names(str(dataset["path"]))
        dataset["normalize"] = "none" if is_sparse else "standard"
    if dataset.get("_target_") == "npz" and dataset.get("validation") == "auto":
        is_named = dataset.get("input") or dataset.get("target")
        has_own = not is_named and not _array_names(str(dataset["path"])).isdisjoint(VALIDATION_INPUTS)
        dataset |= {"validation": 0.0, "own_validation": True} if has_own else {"validation": 0.1}
    if dataset.get("positive") is not None and (f1 := _node(_node(config, "monitor"), "f1")):
        f1["of"] = "positive"
    # Unless it is on, the key goes: a user's model may have taken mlp.yaml's keys without knowing this one.
    if model.get("linear_start") == "auto":
        del model["linear_start"]
        is_usual = all(_node(config, group).get("_target_") == own for group, own in _USUAL_PARTS.items())
        is_usual &= not (config.get("regularizer") or in_comparison or choices.get("experiment"))
        model |= {"linear_start": True} if is_usual else {}
    has_length = any(f"train.{key}" in changed for key in ("epochs", "steps", "tokens"))
    if train.get("keep") == "auto" and (in_comparison or (has_length and not model.get("linear_start"))):
        train["keep"] = "last"
    if train.get("epochs") == "auto" and in_comparison:
        train["epochs"] = 30
    if train.get("parameterization") == "auto":  # a ladder makes it mup
        train["parameterization"] = "standard"
    if train.get("limit_lr") == "auto":
        usual = options("optimizer").get(choices.get("optimizer") or "", {})
        is_usual = "lr" in usual and optimizer.get("lr") == usual["lr"] and not foreign_targets(optimizer)
        train["limit_lr"] = is_usual and train.get("parameterization") != "mup"
    return config


def _resolve_parts(config: Config, changed: Collection[str]) -> None:
    """Fill in the keys that pretrained weights, a user's class or an optax method determine."""
    dataset, model, optimizer = (_node(config, group) for group in ("dataset", "model", "optimizer"))
    if model.get("_target_") in ("transformer", "llama") and isinstance(model.get("pretrained"), str):
        settings = pretrained.settings_for(model["pretrained"], model["_target_"])
        model |= {name: own for name, own in settings.items() if f"model.{name}" not in changed}
    code_checksums({"dataset": dataset, "optimizer": optimizer})  # notes their versions, before any import
    if foreign_targets(dataset) and _is_a(config, "dataset", Dataset):
        dataset |= {"infer_next_token": True, "find_copies": True} | dataset
    if foreign_targets(
        optimizer
    ):  # it may build on a built-in's YAML, whose options it need not have while off
        _drop_unknown(
            config, "optimizer", [k for k, own in optimizer.items() if own is False or own is None], changed
        )
    if optimizer.get("_target_") == "optax" and optimizer.get("lr") == "auto":
        optimizer |= {"lr": usual_rate(name)} if (name := str(optimizer.get("name"))) in factories() else {}


def _drop_preset_leftovers(
    config: Config, changed: Collection[str], choices: Mapping[str, str | None]
) -> None:
    """A built-in preset sets keys for its own optimizer and schedule, which the user's choices may lack."""
    if not (path := CONF / f"experiment/{choices.get('experiment')}.yaml").is_file():
        return
    preset = yaml.load(path.read_text(encoding="utf-8"), YamlLoader)
    for group in preset.keys() & {"optimizer", "schedule"}:
        _drop_unknown(config, group, preset[group], changed)
    is_presets = {"override /schedule": choices.get("schedule")} in preset.get("defaults", ())
    is_presets &= not any(key.startswith("schedule.") for key in changed)
    has_optimizer = _is_a(config, "optimizer", Optimizer)
    if is_presets and has_optimizer and not locate(Optimizer, config["optimizer"], "optimizer").scheduled:
        config["schedule"] = {"_target_": "constant"}


def _drop_unknown(config: Config, group: str, names: Collection[str], changed: Collection[str]) -> None:
    """Drop those of these keys that the group's class lacks, unless they were set."""
    if _is_a(config, group, Component):
        for name in set(names) - keys_of(locate(Component, config[group], group)):
            if f"{group}.{name}" not in changed:
                config[group].pop(name, None)


def _array_names(path: str) -> set[str]:
    """In lower case. Reading the file will say what is wrong with one that has none."""
    with contextlib.suppress(OSError, ValueError, zipfile.BadZipFile), zipfile.ZipFile(path) as file:
        return {name.lower().removesuffix(".npy") for name in file.namelist()}
    return set()


def _node(config: Config, group: str) -> Config:
    return node if isinstance(node := config.get(group), dict) else {}


def _is_a(config: Config, group: str, kind: type) -> bool:
    return "_target_" in _node(config, group) and issubclass(locate(Component, config[group], group), kind)
