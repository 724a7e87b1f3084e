"""A file of a pretrained model or tokenizer: in a folder, or fetched from the Hugging Face hub."""

import importlib
import re
from pathlib import Path
from typing import Any

from learnlab.errors import Refusal


def extra(module: str, key: str) -> Any:
    """Import a module of the extra `pretrained`, for the sake of this key."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise Refusal(f"{key} needs {module}. Install learnlab with the extra `pretrained`.") from error


def optional_file(source: str, name: str, key: str) -> Path | None:
    """Like `hub_file`, for a file that many models lack."""
    try:
        return hub_file(source, name, key)
    except Refusal:
        return None


def hub_file(source: str, name: str, key: str) -> Path:
    """The file `name` of `source`, the value of `key`. The hub's own client keeps what it fetches."""
    if Path(source).is_dir():
        if not (path := Path(source, name)).is_file():
            raise Refusal(f"{key}={source} holds no {name}.")
        return path
    is_name = re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", source, re.ASCII)
    if Path(source).exists() or not is_name or source.endswith(".json"):
        raise Refusal(
            f"{key}={source} is neither a folder with a {name}, nor a name such as distilbert/distilgpt2."
        )
    client = extra("huggingface_hub", key)
    try:
        return Path(client.hf_hub_download(source, name))
    except Exception as error:  # the client's own errors, and those of whichever HTTP library it has
        reason = next(iter(str(error).splitlines()), type(error).__name__)
        raise Refusal(
            f"{key}={source} is no folder, and its {name} could not be fetched: {reason}"
        ) from error
