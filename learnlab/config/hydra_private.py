"""All that learnlab takes from Hydra's private modules. Check this file before raising Hydra's version."""

from hydra._internal.callbacks import Callbacks
from hydra._internal.config_loader_impl import ConfigLoaderImpl, get_overrides_dirname
from hydra._internal.utils import create_config_search_path, get_args_parser

__all__ = [
    "Callbacks",
    "ConfigLoaderImpl",
    "create_config_search_path",
    "get_args_parser",
    "get_overrides_dirname",
]
