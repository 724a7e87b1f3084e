"""`learnlab report`."""

from typing import Annotated

import pydantic
from omegaconf import DictConfig

from learnlab._system.files import absolute
from learnlab.config.composition import plain
from learnlab.errors import Refusal
from learnlab.report.builder import MAX_DETAIL, write_report
from learnlab.settings import Component, construct


class _Settings(Component):
    run: str
    output: str | None
    detail: Annotated[int, pydantic.Field(ge=1, le=MAX_DETAIL)]
    tensorboard: bool
    panels: tuple[str, ...] | str | None


def task(config: DictConfig) -> None:
    settings = construct(_Settings, plain(config), "")
    root, output = absolute(settings.run), absolute(settings.output or settings.run)
    panels = [settings.panels] if isinstance(settings.panels, str) else settings.panels or ()
    destination = write_report(root, output, settings.detail, settings.tensorboard, panels)
    print(f"Report: {destination.page}")
    print(f"Tables and figures: {destination.folder}")
    if settings.tensorboard:
        print(f"TensorBoard events: {destination.folder / 'tensorboard'}")
    if damage := list(dict.fromkeys(destination.damage)):
        more = f" The page names {len(damage) - 1} more." if damage[1:] else ""
        raise Refusal(f"The report is incomplete. {damage[0]}{more}")
