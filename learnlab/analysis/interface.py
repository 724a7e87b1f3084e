"""What an analysis is."""

from abc import ABC, abstractmethod
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

import pandas as pd
import pydantic

from learnlab.analysis.pictures import Picture
from learnlab.analysis.subject import Subject
from learnlab.interfaces import Declaring, Need
from learnlab.interfaces.needs import ONE_TARGET, REAL_INPUTS

Probability = Annotated[float, pydantic.Field(gt=0, lt=1)]
Draws = Annotated[int, pydantic.Field(gt=0, le=10**8)]  # for each example


class Findings(NamedTuple):
    summary: dict[str, Any]  # for summary.json
    examples: pd.DataFrame  # for examples.csv
    pictures: dict[str, Picture]  # by file name, without the suffix
    warnings: tuple[str, ...] = ()


class Analysis(Declaring, ABC):
    requires: ClassVar[tuple[Need, ...]] = (REAL_INPUTS, ONE_TARGET)
    reads_data: ClassVar[bool] = True  # whether it needs the run's data, and not its model alone
    tasks: ClassVar[tuple[str, ...]] = ("binary", "multiclass", "regression")  # others are refused

    @classmethod
    def declared(cls, name: Literal["requires", "unused_settings"]) -> list[Any]:
        """One that reads no data has none of the usual needs of it."""
        found = super().declared(name)
        return found if cls.reads_data else [one for one in found if one not in Analysis.requires]

    @property
    def name(self) -> str:
        return self.option_name()

    @abstractmethod
    def __call__(self, subject: Subject) -> Findings:
        """Examine a run, or refuse it before any long computation. JAX is set to the run's precision."""
