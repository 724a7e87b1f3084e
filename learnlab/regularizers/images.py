"""What the regularizers of images ask of a dataset."""

from learnlab.errors import Refusal
from learnlab.interfaces import Schema


def require_images(schema: Schema | None, name: str) -> None:
    if schema is None or len(schema.shape) != 3:
        found = f"these inputs have shape {schema.shape}" if schema else "this dataset has no examples"
        raise Refusal(f"{name} acts on images, and {found}. For tables there are noise, dropout and mixup.")
