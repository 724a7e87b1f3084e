"""Plain words for metrics and config keys, as a figure's axis or a table's heading has them."""

from typing import Any

SPLITS = ("train", "val", "test")
_WORDS = {"train": "training", "val": "validation", "auc": "AUC", "f1": "F1", "ece": "ECE", "nll": "NLL"}
_METRICS = {
    "gradient_noise": "gradient noise scale",
    "nonzeros": "weights that are not zero",
    "first_layer_change": "change in the first layer",
    "last_layer_change": "change in the last layer",
    "logit_change": "change in the logits",
    "gap": "gap to the optimum",
    "grad_evals": "gradient evaluations",
    "lyapunov": "Lyapunov function",
    "seconds": "seconds of training",
}


def metric_label(name: str) -> str:
    return _METRICS.get(name) or " ".join(_WORDS.get(word, word) for word in name.split("_"))


def sentence_case(text: str) -> str:
    return text[:1].upper() + text[1:]


def is_share(name: str) -> bool:
    """Whether a metric, or its deviation over seeds, is shown as a percentage."""
    return name.removesuffix(" sd").endswith(("accuracy", "memorized"))


def value_text(name: str, value: Any) -> str:
    """A metric or a setting, for the terminal."""
    if not isinstance(value, float):
        return str(value)
    return format(value, ".2%" if is_share(name) else ".4f" if name.endswith("r2") else ".5g")


def split_of(column: str) -> tuple[str, str]:
    """`val_loss` is ("val", "loss"), and `objective`, which is of no split, ("", "objective")."""
    split, _, name = column.partition("_")
    return (split, name) if name and split in SPLITS else ("", column)


def key_label(key: str) -> str:
    """`optimizer.weight_decay` is "weight decay", and `regularizer.l2.weight` is "l2 weight"."""
    if key == "optimizer.lr":
        return "learning rate"
    if key.startswith("optimizer.lr_scale."):
        return f"{key.rpartition('.')[2]} lr scale"
    group, _, name = key.partition(".")
    return (name if name and group in ("optimizer", "regularizer", "train") else key).translate(
        str.maketrans("._", "  ")
    )
