"""A scaling study's part of a report: its answer, its table and its figures."""

from typing import cast

from learnlab.config.commands import command
from learnlab.monitors.coordinates import COLUMNS
from learnlab.report import remarks
from learnlab.report import scaling_figures as figures
from learnlab.report import scaling_text as text
from learnlab.report.records import DAMAGE, Found, explain
from learnlab.report.section import Result
from learnlab.report.tables import Table
from learnlab.studies.scaling.folder import LadderPlan, ScalingFolder, ScalingTables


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
        plan, palette, shown = self._plan, self.palette, text.cells(tables)
        palette.add(plan.extent.methods)
        self.answers += reversed(list(text.answers(tables, plan)))  # the added methods lead
        self.notes += [*text.warnings(tables, plan), *remarks.on_versions(plan)]
        self.remarks += [text.on_method(plan), *text.backtests(tables)]
        settings = tables.scaling[["method", "rung", "lr_factor", "settings"]]
        brief = settings.replace({"settings": r"\boptimizer\."}, "", regex=True)
        title = "Data efficiency" if plan.repeats_text else "Speed-ups"
        self.tables += [
            Table("scaling", title, shown, paper=shown.drop(columns=["rung", "tokens", "verdict"])),
            Table("settings", "Hyperparameters of each median repeat", settings, paper=brief, folded=True),
        ]
        caption = (
            "Speed-ups in tokens, with confidence intervals. Triangles are bounds, hollow points forecasts."
        )
        if plan.repeats_text:
            caption = "Data efficiency, with confidence intervals. Triangles are bounds."
        reference = plan.settings.reference
        self.add_chart(
            "speedup", caption, figures.draw_speedups, tables=tables, reference=reference, palette=palette
        )
        if tables.trends["axis"].iloc[0] in ("parameters", "tokens") and tables.scaling["loss"].notna().any():
            caption = "Loss against the model's FLOPs, with the fit E + A C^-a. A hollow point is a forecast."
            self.add_chart("compute", caption, figures.draw_compute, tables=tables, palette=palette)
        if panels := figures.transfer_panels(tables):
            caption = "Loss against learning rate, with a line for each rung and a ring at its best."
            labels = {"x_label": "learning rate, over the tuned one", "y_label": "validation loss"}
            self.add_chart("transfer", caption, figures.draw_transfer, panels=panels, **labels)
        if tables.scaling[list(COLUMNS)].notna().any(axis=None):
            caption = (
                "The coordinate check: how far tiny steps move the activations. Under muP lines are level."
            )
            self.add_chart("coordinates", caption, figures.draw_coordinates, tables=tables, palette=palette)
