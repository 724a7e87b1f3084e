"""Older configs. Each says its own format, so one migration serves runs, sweeps, studies and suites."""

from learnlab.config.plain import CONFIG_FORMAT, Config, foreign_targets, leaves
from learnlab.data.reader import COPIES
from learnlab.options import with_option_names

# What each dataset did where a config of format 1 lacks these keys.
_FILE = {"rules": 1, "max_gb": 4.0}
_TABLE = _FILE | {"scale_target": False, "missing": "refuse", "sparse": False}
_FILE_DEFAULTS: dict[str, Config] = {
    "csv": _TABLE,
    "text": _TABLE,
    "libsvm": _FILE | {"scale_target": False, "sparse": False},
    "npz": _FILE | {"scale_target": False},
    "image_folder": _FILE,
}
_DATASET_DEFAULTS = _FILE_DEFAULTS | {"corpus": {"rules": 1}, "tiny_shakespeare": {"rules": 1}}
# The same for each optimizer.
_MUON = {"variant": "optax", "coefficients": "jordan", "adam_b1": 0.9, "adam_b2": 0.999, "adam_eps": 1e-8}
_OPTIMIZER_DEFAULTS: dict[str, Config] = {
    "muon": _MUON | {"adam_weight_decay": 0.0},
    "soap": {"convolutions": "matrix"},
    "prodigy": {"bias_correction": True},
}
# A user's option that took a built-in's YAML was stored with these, whether or not its class has them.
_IGNORED = {"spare_vectors": False, "matrices": "auto", "first_kernel": None, "shrink": None}

# The settings that are on by default, and were off in each dataset of a config before format 4.
_LATER_CHECKS = {
    "corpus": ("find_copies",),
    "tokens": ("find_copies", "skip_padding", "hash_content"),
    "fineweb": ("hash_content",),
    "image_folder": ("find_copies", "hash_content"),
    "tfds": ("find_copies", "hash_content"),
}
_TEXTS = ("corpus", "tiny_shakespeare", "english_novels")

# These keys tell a migrated config from a new one, though the two may give the same results.
BEHAVIOUR_KEYS = {"dataset.earlier_rules", "model.earlier_rules", "dataset.infer_next_token", "train.roles"}
BEHAVIOUR_KEYS |= {f"dataset.{key}" for keys in _LATER_CHECKS.values() for key in keys}


def migrate_config(stored: Config) -> Config:
    """Return a config that trains as the stored one did. A damaged one stays so, to be refused later."""
    if stored.get("format") == CONFIG_FORMAT:
        return stored
    config = with_option_names(stored) | {"format": CONFIG_FORMAT}
    if stored.get("format") not in (2, 3):
        _migrate_first_format(config)
    if stored.get("format") != 3:
        _migrate_second_format(config)
    _migrate_data_and_weights(config)
    _node(config, "train").setdefault("metric", "auto")
    return config


def _migrate_data_and_weights(config: Config) -> None:
    """What today's settings cannot say is left to `earlier_rules`, which selects a class of `readers`."""
    dataset, model = _node(config, "dataset"), _node(config, "model")
    target, has_weights = str(dataset.get("_target_")), bool(model.get("pretrained"))
    dataset.update(dict.fromkeys(_LATER_CHECKS.get(target, ()), False))
    rules = dataset.pop("rules", 3) if target in _DATASET_DEFAULTS else 3
    if target in _FILE_DEFAULTS and rules != 3:
        _migrate_file(dataset, rules)
    has_other_tokenizer = has_weights or bool(_node(config, "train").get("init_from"))
    has_other_tokenizer |= dataset.get("tokenizer") not in ("auto", "characters", "bytes")
    if target in _TEXTS and (target == "corpus" or rules == 1 or has_other_tokenizer):
        dataset.update(earlier_rules=rules)
    if target == "corpus" and rules == 1:  # every file was plain text
        dataset.update(field=None)
    if has_weights and not foreign_targets(model):
        model.update(earlier_rules=3, tied_head=model.get("tied_head", True))


def _migrate_file(dataset: Config, rules: int) -> None:
    dataset.update(earlier_rules=rules, find_copies=False)
    if rules != 1:
        return
    if dataset.get("sparse") == "auto":
        dataset["sparse"] = False
    if dataset["_target_"] in ("csv", "text") and dataset.get("no_label") is None:
        dataset["no_label"] = []
    if isinstance(dataset.get("max_gb"), int | float):  # it counted one copy of the data
        dataset["max_gb"] *= COPIES


def _migrate_second_format(config: Config) -> None:
    if _node(config, "dataset").get("_target_") in _FILE_DEFAULTS:
        _node(config, "dataset").setdefault("rules", 2)
    if f1 := _node(_node(config, "monitor"), "f1"):
        f1.setdefault("of", "positive")


def _migrate_first_format(config: Config) -> None:
    _drop_ignored(config)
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
    if optimizer.get("_target_") == "muon":
        optimizer.setdefault("matrices", "all" if has_own_model else "auto")
    spares_vectors = any(key.endswith(".spare_vectors") and value for key, value in leaves(config))
    if has_own_model and (spares_vectors or optimizer.keys() & {"ns_steps", "max_size"}):
        train["roles"] = "shapes"  # for a built-in model, shapes and layers give the same


def _drop_ignored(node: Config) -> None:
    if foreign_targets({"_target_": node.get("_target_", "")}):
        for key in [key for key, value in _IGNORED.items() if key in node and node[key] == value]:
            del node[key]
    for child in node.values():
        if isinstance(child, dict):
            _drop_ignored(child)


def _node(config: Config, group: str) -> Config:
    return node if isinstance(node := config.get(group), dict) else {}
