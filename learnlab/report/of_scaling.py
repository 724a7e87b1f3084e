"""A scaling study's part of a report: its answer, its table and its figures."""

from typing import cast

from learnlab.config.commands import command
from learnlab.monitors.coordinates import COLUMNS
from learnlab.report import remarks
from learnlab.report import scaling_figures as figures
from learnlab.report import scaling_text as text
from learnlab.report.records import DAMAGE, Found, explain
from learnlab.report.section import Result, Section
from learnlab.report.tables import Table
from learnlab.studies.scaling.folder import LadderPlan, ScalingFolder, ScalingTables, Speedups
from learnlab.studies.scaling.ladder import EPOCHS


class ScalingResult(Result):
    def __init__(self, found: Found) -> None:
        self._folder = ScalingFolder(found.path)
        self._plan = plan = cast(LadderPlan, self._folder.plan())
        super().__init__(found, command=command("scale", plan.overrides, plan.config_dir))
        self.status = "finished" if self._folder.is_finished() else "unfinished"

    def fill(self) -> None:
        if self.status != "finished":
            return self.notes.append("It has no answer yet. `learnlab resume` finishes it.")
        try:
            self._fill(self._folder.finished_tables())
        except DAMAGE as error:
            self.add_damage(explain(error, self.path / "scaling.csv"))

    def _fill(self, tables: ScalingTables) -> None:
        plan, palette = self._plan, self.palette
        palette.add(plan.extent.methods)
        self.remarks.append(text.on_method(plan))
        add_speedups(self, tables.speedups, str(plan.settings.reference), "Extend ladder.lengths.")
        self.notes += [*text.warnings(tables, plan), *remarks.on_versions(plan)]
        settings = tables.scaling[["method", "rung", "lr_factor", "settings"]]
        brief = settings.replace({"settings": r"\boptimizer\."}, "", regex=True)
        title = "Hyperparameters of each median repeat"
        self.tables.append(Table("settings", title, settings, paper=brief, folded=True))
        if panels := figures.transfer_panels(tables):
            caption = "Loss against learning rate, with a line for each rung and a ring at its best."
            labels = {"x_label": "learning rate / tuned", "y_label": "validation loss"}
            self.add_chart("transfer", caption, figures.draw_transfer, panels=panels, **labels)
        if tables.scaling[list(COLUMNS)].notna().any(axis=None):
            caption = (
                "The coordinate check: how far tiny steps move the activations. Under muP lines are level."
            )
            self.add_chart("coordinates", caption, figures.draw_coordinates, tables=tables, palette=palette)


def add_speedups(section: Section, tables: Speedups, reference: str, remedy: str) -> None:
    """Add the answers, the table and the figures of speed-ups and losses. `remedy` is that for a bound."""
    shown, axis, palette = text.cells(tables), tables.trends["axis"].iloc[0], section.palette
    section.answers += reversed(list(text.answers(tables, reference)))  # the added methods lead
    section.notes += text.on_bounds(tables, remedy)
    section.remarks += [ratio := text.on_ratio(tables.scaling), *text.backtests(tables)]
    title, caption = "Speed-ups", f"Triangles are bounds, and hollow points forecasts. {ratio}"
    if axis == EPOCHS:
        title, caption = "Data efficiency", "Triangles are bounds."
    paper = shown.drop(columns=["rung", "verdict", *(["tokens"] if axis != "tokens" else [])])
    section.tables.append(Table("scaling", title, shown, paper=paper))
    caption = f"{title}, with confidence intervals. {caption}"
    section.add_chart(
        "speedup", caption, figures.draw_speedups, tables=tables, reference=reference, palette=palette
    )
    if axis in ("parameters", "tokens") and tables.scaling["loss"].notna().any():
        caption = "Loss against the model's FLOPs, with the fit E + A C^-a. A hollow point is a forecast."
        section.add_chart("compute", caption, figures.draw_compute, tables=tables, palette=palette)
