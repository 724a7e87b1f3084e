"""What an analysis is."""

import re
from abc import ABC, abstractmethod
from typing import Annotated, Any, ClassVar, NamedTuple

import pandas as pd
import pydantic

from learnlab.analysis.pictures import Picture
from learnlab.analysis.subject import Subject
from learnlab.settings import Component

Probability = Annotated[float, pydantic.Field(gt=0, lt=1)]
Draws = Annotated[int, pydantic.Field(gt=0, le=10**8)]  # for each example


class Findings(NamedTuple):
    summary: dict[str, Any]  # for summary.json
    examples: pd.DataFrame  # for examples.csv
    pictures: dict[str, Picture]  # by file name, without the suffix
    warnings: tuple[str, ...] = ()


class Analysis(Component, ABC):
    tasks: ClassVar[tuple[str, ...]] = ("binary", "multiclass", "regression")  # others are refused

    @property
    def name(self) -> str:
        return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", type(self).__name__).lower()

    def idle(self, subject: Subject) -> dict[str, str]:
        """The names of the settings that have no effect on this run, each with the reason."""
        return {}

    @abstractmethod
    def __call__(self, subject: Subject) -> Findings:
        """Examine a run, or refuse it before any long computation. JAX is set to the run's precision."""
