"""What a report needs of a run, a sweep or a comparison."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from learnlab.report.analyses import analysis_tables
from learnlab.report.records import DAMAGE, Found, StoredTrial, explain, tally
from learnlab.report.section import Section
from learnlab.report.style import Palette

# A folder's overview lists these, and no test metric, so that sorting it cannot select on test data.
LISTED = ("val_accuracy", "val_loss", "val_bits_per_byte", "gap", "objective")


class Result(ABC):
    """Making one reads its records, and raises if it is damaged as a whole. Only `fill` reads curves."""

    trials: Sequence[StoredTrial] = ()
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

    def sections(self, palette: Palette) -> list[Section]:
        """Its own section, then any parts of it."""
        return [self.section(palette)]

    def section(self, palette: Palette | None = None) -> Section:
        section = Section(
            self.found.name, self.found.kind, self.status, self.command, palette=palette or Palette()
        )
        self.fill(section)
        try:
            section.tables += analysis_tables(self.found.path)
        except DAMAGE as error:
            section.add_damage(explain(error, self.found.path / "eval"))
        section.describe(self.trials)
        return section


class Damaged(Result):
    def __init__(self, found: Found, reason: str) -> None:
        super().__init__(found)
        self.reason = reason

    @property
    def status(self) -> str:
        return "damaged"

    def fill(self, section: Section) -> None:
        section.add_damage(self.reason)
