"""Settles what one option of a command implies for another's keys. The stored config holds the result."""

from collections.abc import Collection, Sequence

import yaml

from learnlab import hardware
from learnlab.config.overrides import key_of, split
from learnlab.config.plain import Config, YamlLoader, foreign_targets
from learnlab.config.user_code import code_checksums
from learnlab.data.dataset import Dataset
from learnlab.data.tokens.windows import Windows
from learnlab.files import CONF
from learnlab.interfaces import Optimizer, Precision
from learnlab.models import pretrained
from learnlab.models.llama import Llama
from learnlab.models.transformer import Transformer
from learnlab.optimizers.first_order.by_name import ByName, factories, usual_rate
from learnlab.settings import Component, keys_of, locate

_CONSTANT = {"_target_": "learnlab.schedules.Constant"}


def resolve_options(config: Config, overrides: Sequence[str]) -> None:
    """Fill in, in place, the keys that pretrained weights, a user's class or an optax method determine."""
    typed = {key_of(word): split(word)[1] for word in overrides}
    model, optimizer = config.get("model"), config.get("optimizer")
    for family in (Transformer, Llama):
        if _is(model, family) and isinstance(source := config["model"].get("pretrained"), str):
            settings = pretrained.settings_for(source, family.option_name())
            config["model"] |= {name: own for name, own in settings.items() if f"model.{name}" not in typed}
    if _names_a_class(dataset := config.get("dataset")) and foreign_targets({"dataset": dataset}):
        code_checksums({"dataset": dataset})  # notes its version, before it is imported
        if issubclass(locate(Component, dataset, "dataset"), Dataset):
            config["dataset"].setdefault("infer_next_token", True)
            config["dataset"].setdefault("find_copies", True)
    if _names_a_class(optimizer) and foreign_targets({"optimizer": optimizer}):
        _drop_inherited_options(config["optimizer"], typed)
    if _is(optimizer, ByName) and config["optimizer"].get("lr") == "auto":
        name = str(config["optimizer"].get("name"))
        config["optimizer"] |= {"lr": usual_rate(name)} if name in factories() else {}


def _drop_inherited_options(node: Config, typed: Collection[str]) -> None:
    """A user's YAML may build on a built-in's, whose options its class need not have while they are off."""
    code_checksums({"optimizer": node})  # notes its version, before it is imported
    for name in node.keys() - keys_of(locate(Optimizer, node, "optimizer")):
        if (node[name] is False or node[name] is None) and f"optimizer.{name}" not in typed:
            del node[name]


def automatic_precision(config: Config, is_sent_to_gpu: bool) -> Precision:
    """bfloat16 for a language model on an accelerator that has it, and otherwise float32."""
    dataset = config.get("dataset")
    is_text = _names_a_class(dataset) and issubclass(locate(Component, dataset, "dataset"), Windows)
    is_language_model = is_text or _is(config.get("model"), Llama)
    return "bfloat16" if is_language_model and (is_sent_to_gpu or hardware.has_bfloat16()) else "float32"


def drop_preset_leftovers(config: Config, overrides: Sequence[str]) -> None:
    """A built-in preset sets keys for its own optimizer and schedule, which the user's choices may lack."""
    typed = {key_of(word): split(word)[1] for word in overrides}
    if typed.get("experiment") not in {path.stem for path in CONF.glob("experiment/*.yaml")}:
        return
    preset = yaml.load((CONF / f"experiment/{typed['experiment']}.yaml").read_text("utf-8"), YamlLoader)
    for group in typed.keys() & preset.keys() & {"optimizer", "schedule"}:
        if _names_a_class(node := config.get(group)):
            for name in preset[group].keys() - keys_of(locate(Component, node, group)):
                if f"{group}.{name}" not in typed:
                    config[group].pop(name, None)
    is_presets_schedule = not any(key.partition(".")[0] == "schedule" for key in typed)
    has_own_optimizer = "optimizer" in typed and _names_a_class(config.get("optimizer"))
    if (
        has_own_optimizer
        and is_presets_schedule
        and not locate(Optimizer, config["optimizer"], "optimizer").scheduled
    ):
        config["schedule"] = dict(_CONSTANT)


def _names_a_class(node: object) -> bool:
    return isinstance(node, dict) and "_target_" in node


def _is(node: object, cls: type) -> bool:
    return isinstance(node, dict) and node.get("_target_") == f"{cls.__module__}.{cls.__name__}"
