"""What a report needs of a run, a sweep or a comparison."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from learnlab.report.reading import Found, Trial, tally
from learnlab.report.section import Section

# A folder's overview lists these, and no test metric, so that sorting it cannot select on test data.
LISTED = ("val_accuracy", "val_loss", "gap", "objective")


class Result(ABC):
    """Making one reads its records, and raises if it is damaged as a whole. Only `fill` reads curves."""

    trials: Sequence[Trial] = ()
    command = ""

    def __init__(self, found: Found) -> None:
        self.found = found

    @property
    def status(self) -> str:
        return tally(self.trials)

    def scores(self) -> dict[str, Any]:
        """The final metrics of the run, or of the setting that validation chose."""
        return {}

    @abstractmethod
    def fill(self, section: Section) -> None: ...

    def section(self) -> Section:
        section = Section(self.found.name, self.found.kind, self.status, self.command)
        self.fill(section)
        section.describe(self.trials)
        return section


class Damaged(Result):
    def __init__(self, found: Found, reason: str) -> None:
        super().__init__(found)
        self._reason = reason

    @property
    def status(self) -> str:
        return "damaged"

    def fill(self, section: Section) -> None:
        section.notes.append(self._reason)
