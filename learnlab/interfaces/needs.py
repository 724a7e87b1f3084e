"""What a component may need of the data. The needs of a whole problem are in workloads/needs.py."""

from collections.abc import Callable

from learnlab.interfaces.declarations import Need
from learnlab.interfaces.types import Schema


def _of_examples(what: str, lack: Callable[[Schema], str | None]) -> Need:
    return Need(what, lambda context: lack(context.schema) if context.schema else _NO_EXAMPLES)


def _not_images(schema: Schema) -> str | None:
    if len(schema.shape) == 3:
        return None
    return f"these inputs have shape {schema.shape}. For tables there are mlp, noise, dropout and mixup."


def _not_classes(schema: Schema) -> str | None:
    if schema.classifies:
        return None
    return f"the task is {schema.task}. Choose another option (for values, loss=squared), or dataset.task."


def _many_classes(schema: Schema) -> str | None:
    if schema.task != "multiclass":
        return None
    if schema.next_token:
        return f"the text has {schema.outputs:,} kinds of token. Choose another option."
    return f"the data has {len(schema.classes)} classes. Make the task binary with dataset.positive."


def _tokens(schema: Schema) -> str | None:
    return "these are token ids. Choose an option that takes them." if schema.vocabulary else None


def _positions(schema: Schema) -> str | None:
    return (
        f"these have {schema.positions} each. Choose an option that takes them." if schema.positions else None
    )


def _not_text(schema: Schema) -> str | None:
    return None if schema.next_token else "this is other data. Train on dataset=corpus or tiny_shakespeare."


_NO_EXAMPLES = "this workload has no examples with logits and targets. Try a dataset and a model."

EXAMPLES = _of_examples("data to train on", lambda schema: None)
IMAGES = _of_examples("images", _not_images)
CLASSES = _of_examples("classes", _not_classes)
ONE_OUTPUT = _of_examples("two classes at most", _many_classes)
REAL_INPUTS = _of_examples("inputs that are real numbers", _tokens)
ONE_TARGET = _of_examples("one target per example", _positions)
TEXT = _of_examples("a text whose next token is predicted", _not_text)
