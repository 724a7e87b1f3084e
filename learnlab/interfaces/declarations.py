"""What a component needs of the rest of a run, and when its settings have no effect.

Refusals, warnings and docs/reference/pairings.md are all made from these declarations.
"""

import re
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, Literal, NamedTuple

from learnlab.errors import Refusal
from learnlab.interfaces.types import Budget, Schema
from learnlab.settings import Component


class Context(NamedTuple):
    """What a need may look at. Only an optimizer and an analysis come late enough to see the problem."""

    schema: Schema | None  # None for a dataset with no examples
    problem: object = None
    budget: Budget | None = None


class Need(NamedTuple):
    what: str  # completes "NAME needs ..."
    lack: Callable[[Context], str | None]  # what stands in the way, with the remedy; None if the need is met


class Unused(NamedTuple):
    """Settings that have no effect under some condition."""

    keys: tuple[str, ...]  # dotted
    reason: str
    when: Callable[..., object]  # of what the component's `unused_keys` is given, after the component itself


class Declaring(Component):
    """A component with declarations. A subclass has its parents' as well as its own."""

    requires: ClassVar[tuple[Need, ...]] = ()
    unused_settings: ClassVar[tuple[Unused, ...]] = ()

    @classmethod
    def option_name(cls) -> str:
        """The class's name in snake case, as its YAML file is usually named."""
        return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", cls.__name__).lower()

    @classmethod
    def declared(cls, name: Literal["requires", "unused_settings"]) -> list[Any]:
        """Each once, the parents' first."""
        return list(dict.fromkeys(one for base in reversed(cls.__mro__) for one in vars(base).get(name, ())))

    def check_needs(self, name: str, context: Context) -> None:
        require(self.declared("requires"), name, context)

    def unused_keys(self, *context: Any) -> dict[str, str]:
        """The keys that have no effect here, each with the reason.

        A part of a run is given the problem and the budget, after `prepare`; an analysis, its subject.
        """
        declared = self.declared("unused_settings")
        return {key: one.reason for one in declared if one.when(self, *context) for key in one.keys}


def require(needs: Iterable[Need], name: str, context: Context) -> None:
    """Refuse by the first need that is not met."""
    for need in needs:
        if lack := need.lack(context):
            raise Refusal(f"{name} needs {need.what}, and {lack}")
