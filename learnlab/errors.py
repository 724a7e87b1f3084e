"""The ways a command stops early without having crashed."""

import contextlib
import difflib
import logging
import sys
import traceback
from collections.abc import Iterable, Iterator
from types import FrameType

_LIBRARIES = {"learnlab", "jax", "flax", "optax", "torch", "numpy", *sys.stdlib_module_names}


class Refusal(ValueError):
    """Input that learnlab will not accept. The message names the key or file, and the remedy."""


class UsersError(Refusal):
    """An exception in the user's code. The message is its traceback, without the libraries' frames."""

    summary = ""  # in one sentence


class Damage(Refusal):
    """A file that learnlab wrote is missing, or is not as it was written. The message names it."""


class Broken(Exception):
    """A clause of `learnlab check` does not hold. The message says how."""


class UnmetRequirement(Exception):
    """A command's answer is no: a study's verdicts are not what `require` asks for, or a job does not fit."""


class Interrupted(KeyboardInterrupt):
    """Training stopped at a checkpoint because a signal asked it to."""

    def __init__(self, signal: int) -> None:
        super().__init__(signal)
        self.signal = signal


def suggest(word: str, choices: Iterable[str]) -> str:
    """The end of a message about a mistyped name: the nearest choice, then all of them."""
    names = sorted(choices)
    nearest = difflib.get_close_matches(word, names, n=1)
    guess = f"Did you mean {nearest[0]}? " if nearest else ""
    return f"{guess}Choose from: {', '.join(names)}." if names else "There is nothing to set here."


def unknown_key(key: str, known: list[str]) -> str:
    return f"{key} is not a setting. {suggest(key, known)}"


def described(error: BaseException) -> str:
    """An error of the user's code in one sentence, with the last of their lines that led to it."""
    frames = [f" ({frame.f_code.co_filename}, line {line})" for frame, line in _users_frames(error)]
    message = " ".join(str(error).strip().splitlines()[:1]).rstrip(".")
    return f"{type(error).__name__}{': ' * bool(message)}{message}{''.join(frames[-1:])}."


@contextlib.contextmanager
def showing_users_traceback() -> Iterator[None]:
    """Enclose a call of the user's code. train.debug's own exception passes."""
    try:
        yield
    except (Refusal, FloatingPointError):
        raise
    except Exception as error:
        frames = traceback.StackSummary.extract(iter(_users_frames(error))).format()
        lines = [*frames, *traceback.format_exception_only(type(error), error)]
        shown = UsersError("Your code raised an exception:\n" + "".join(lines).rstrip())
        shown.summary = described(error)
        raise shown from error


def _users_frames(error: BaseException) -> list[tuple[FrameType, int]]:
    return [
        (frame, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if str(frame.f_globals.get("__name__")).partition(".")[0] not in _LIBRARIES
    ]


def warn_of(key: str, why: str) -> None:
    logging.getLogger(__name__).warning("learnlab: warning: %s has no effect: %s.", key, why)
