"""All that learnlab takes from Hydra's private modules. Check this file before raising Hydra's version."""

import contextlib
from collections.abc import Iterator

from hydra._internal.callbacks import Callbacks
from hydra._internal.config_loader_impl import ConfigLoaderImpl, get_overrides_dirname
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path, get_args_parser

__all__ = [
    "Callbacks",
    "ConfigLoaderImpl",
    "create_config_search_path",
    "get_args_parser",
    "get_overrides_dirname",
    "without_mode",
]


@contextlib.contextmanager
def without_mode() -> Iterator[None]:
    """For a command with -m. Hydra would compose its config once more, just to read hydra.mode."""
    get_mode, Hydra.get_mode = Hydra.get_mode, lambda *_, **__: None  # type: ignore[method-assign]
    try:
        yield
    finally:
        Hydra.get_mode = get_mode  # type: ignore[method-assign]
