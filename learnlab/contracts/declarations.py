"""What a component needs of the rest of a run, and when its settings have no effect.

Refusals, warnings and docs/pairings.md are all made from these declarations.
"""

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, Generic, Literal, NamedTuple, TypeVar

from learnlab.errors import Refusal
from learnlab.settings import Component

T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class Need(Generic[T]):
    """A condition on a T: the schema for a model or a regularizer, and the problem for an optimizer."""

    what: str  # completes "NAME needs ..."
    lack: Callable[[T], str | None]  # what stands in the way, with the remedy; None if the need is met


class Unused(NamedTuple):
    """Settings that have no effect under some condition."""

    keys: tuple[str, ...]  # dotted
    reason: str
    when: Callable[..., object]  # of what the component's `idle` is given, after the component itself


class Declaring(Component):
    """A component with declarations. A subclass has its parents' as well as its own."""

    requires: ClassVar[tuple[Need[Any], ...]] = ()
    unused_settings: ClassVar[tuple[Unused, ...]] = ()

    @classmethod
    def declared(cls, name: Literal["requires", "unused_settings"]) -> list[Any]:
        """Each once, the parents' first."""
        return list(dict.fromkeys(one for base in reversed(cls.__mro__) for one in vars(base).get(name, ())))

    def check_needs(self, name: str, subject: object) -> None:
        require(self.declared("requires"), name, subject)

    def idle(self, *context: Any) -> dict[str, str]:
        """The keys that have no effect here, each with the reason.

        A part of a run is given the problem and the budget, after `prepare`. An analysis is given its subject.
        """
        declared = self.declared("unused_settings")
        return {key: one.reason for one in declared if one.when(self, *context) for key in one.keys}


def require(needs: Iterable[Need[T]], name: str, subject: T) -> None:
    """Refuse by the first need that is not met."""
    for need in needs:
        if lack := need.lack(subject):
            raise Refusal(f"{name} needs {need.what}, and {lack}")
