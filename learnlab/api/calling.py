"""What the Python functions share: they read overrides, and leave their caller's process as it was."""

import contextlib
from collections.abc import Iterator, Sequence

from learnlab.cache.limit import trimming_the_cache
from learnlab.config.arguments import Arguments, parse_arguments
from learnlab.config.composing import restoring_hydra_config
from learnlab.config.trust import importing_user_code
from learnlab.errors import Refusal


@contextlib.contextmanager
def library_call() -> Iterator[None]:
    with restoring_hydra_config(), importing_user_code(), trimming_the_cache():
        yield


def arguments_from(overrides: Sequence[str]) -> Arguments:
    if isinstance(overrides, str):
        raise Refusal(f"Give the overrides as a list, such as {overrides.split()}.")
    return parse_arguments(overrides)
