"""The ways a command stops early without having crashed."""

import difflib
from collections.abc import Iterable


class Refusal(ValueError):
    """Input that learnlab will not accept. The message names the key or file, and the remedy."""


class Damage(Refusal):
    """A file that learnlab wrote is missing, or is not as it was written. The message names it."""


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
