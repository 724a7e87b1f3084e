"""A scaling study's part of a report: its answer, its table and its figures."""

import functools
from typing import Any

from learnlab.config.commands import command
from learnlab.monitors.coordinates import COLUMNS
from learnlab.report import remarks
from learnlab.report import scaling_figures as figures
from learnlab.report import scaling_text as text
from learnlab.report.records import DAMAGE, Found, explain
from learnlab.report.result import Result
from learnlab.report.section import Chart, Section
from learnlab.report.tables import Table
from learnlab.studies.scaling.folder import ScalingFolder, ScalingTables


class ScalingResult(Result):
    def __init__(self, found: Found) -> None:
        super().__init__(found)
        self._folder = ScalingFolder(found.path)
        self._plan = self._folder.plan()
        self.command = command("scale", self._plan.overrides, self._plan.config_dir)

    @property
    def status(self) -> str:
        return "finished" if self._folder.is_finished() else "unfinished"

    def fill(self, section: Section) -> None:
        if not self._folder.is_finished():
            return section.notes.append("It has no answer yet. `learnlab resume` finishes it.")
        try:
            self._fill(section, self._folder.finished_tables())
        except DAMAGE as error:
            section.add_damage(explain(error, self._folder.path / "scaling.csv"))

    def _fill(self, section: Section, tables: ScalingTables) -> None:
        plan, palette, shown = self._plan, section.palette, text.cells(tables)
        palette.add(plan.extent.methods)
        section.answers += reversed(list(text.answers(tables, plan)))  # the added methods lead
        section.notes += [*text.warnings(tables, plan), *remarks.on_versions(plan)]
        section.remarks += [text.on_method(plan), *text.backtests(tables)]
        settings = tables.scaling[["method", "rung", "lr_factor", "settings"]]
        brief = settings.replace({"settings": r"\boptimizer\."}, "", regex=True)
        section.tables += [
            Table("scaling", "Speed-ups", shown, paper=shown.drop(columns=["rung", "tokens", "verdict"])),
            Table("settings", "Hyperparameters of each median repeat", settings, paper=brief, folded=True),
        ]

        def add(name: str, caption: str, draw: functools.partial[None]) -> None:
            section.charts.append(Chart(name, caption, draw))

        add(
            "speedup",
            "Speed-ups in tokens, with confidence intervals. Triangles are bounds, hollow points forecasts.",
            functools.partial(
                figures.draw_speedups, tables=tables, reference=str(plan.settings.reference), palette=palette
            ),
        )
        if tables.trends["axis"].iloc[0] != "batch_size" and tables.scaling["loss"].notna().any():
            add(
                "compute",
                "Loss against the model's FLOPs, with the fit E + A C^-a. A hollow point is a forecast.",
                functools.partial(figures.draw_compute, tables=tables, palette=palette),
            )
        if panels := figures.transfer_panels(tables):
            labels: dict[str, Any] = {
                "x_label": "learning rate, over the tuned one",
                "y_label": "validation loss",
            }
            add(
                "transfer",
                "Loss against learning rate, with a line for each rung and a ring at its best.",
                functools.partial(figures.draw_transfer, panels=panels, **labels),
            )
        if tables.scaling[list(COLUMNS)].notna().any(axis=None):
            add(
                "coordinates",
                "The coordinate check: how far tiny steps move the activations. Under muP lines are level.",
                functools.partial(figures.draw_coordinates, scaling=tables.scaling, palette=palette),
            )
