"""Gathers the faults of one file, so that a single message names them all."""

import contextlib
import contextvars
from collections.abc import Iterator

from learnlab.errors import Refusal

MOST_SHOWN = 20

_gathered: contextvars.ContextVar[list[str] | None] = contextvars.ContextVar("causes", default=None)


def refuse_later(message: str) -> None:
    """Refuse when the enclosing `all_causes` ends, so that reading can go on; with none, refuse at once."""
    if (causes := _gathered.get()) is None:
        raise Refusal(message)
    causes.append(message)


@contextlib.contextmanager
def all_causes() -> Iterator[None]:
    causes: list[str] = []
    token = _gathered.set(causes)
    try:
        yield
    except Refusal as refusal:
        causes.append(str(refusal))
    finally:
        _gathered.reset(token)
    causes = list(dict.fromkeys(causes))
    if len(causes) == 1:
        raise Refusal(causes[0])
    if causes:
        more = [f"{len(causes) - MOST_SHOWN:,} more."] if len(causes) > MOST_SHOWN else []
        raise Refusal(
            "\n  - ".join([f"Found {len(causes):,} problems in the data:", *causes[:MOST_SHOWN], *more])
        )
