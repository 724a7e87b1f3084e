import json
import os
from pathlib import Path

import pytest

from learnlab.data.inputs import new_inputs, restore_encoding


@pytest.fixture
def write():
    """Write text to a file in the working folder, byte for byte, and give its name."""

    def run(text, name="data.csv", encoding="utf-8"):
        Path(name).write_bytes(text.encode(encoding))
        return name

    return run


@pytest.fixture
def encode():
    """Encode new inputs as a model trained on `data` would, after a trip through JSON."""

    def run(data, source, **options):
        encoding = restore_encoding(json.loads(json.dumps(data.encoding)), Path("inputs.json"))
        return new_inputs(source, data.schema, encoding, **options).x

    return run


@pytest.fixture
def real_file():
    def find(name):
        root = os.environ.get("LEARNLAB_DATA_DIR")
        if not root or not Path(root, name).is_file():
            pytest.skip(f"LEARNLAB_DATA_DIR does not hold {name}")
        return str(Path(root, name))

    return find
