"""The part of a report that is about runs made elsewhere."""

import pandas as pd

from learnlab.config.commands import command
from learnlab.config.plans import UNNAMED
from learnlab.report import imported_text as text
from learnlab.report import remarks, scaling_figures, scaling_text
from learnlab.report.comparison_figures import draw_differences
from learnlab.report.of_scaling import add_speedups
from learnlab.report.records import Found
from learnlab.report.section import Result, Section
from learnlab.report.tables import Table, file_name
from learnlab.studies.imported.folder import ImportedFolder
from learnlab.studies.scaling.folder import Speedups


class ImportedResult(Result):
    def __init__(self, found: Found) -> None:
        folder = ImportedFolder(found.path)
        self._record, self._tables = folder.record(), folder.tables()
        super().__init__(found, command=command(self._record.command, self._record.overrides))
        self.status = f"{len(self._tables['runs']):,} runs made elsewhere"

    def fill(self) -> None:
        self.palette.add(self._tables["runs"]["method"].unique())
        self.notes += text.on_unknowns(self._record, self._tables)
        self.remarks.append(text.on_intervals(self._record))
        if self._record.command == "scale":
            return self._fill_scaling()
        for workload, rows in self._tables["comparison"].groupby("workload", sort=False):
            section: Section = self
            if workload != UNNAMED:
                section = Section(f"{self.title}: {workload}", "workload", "", palette=self.palette)
                section.folder = f"{len(self.parts) + 1}-{file_name(str(workload))}"
                self.parts.append(section)
            self._fill_workload(section, rows)
        return None

    def _fill_workload(self, section: Section, rows: pd.DataFrame) -> None:
        shown, reference = text.verdict_cells(rows), self._record.reference
        section.answers.append(remarks.on_rank(rows, reference))
        title = "Verdicts, with confidence intervals"
        section.tables.append(Table("comparison", title, rows, paper=shown, page=shown))
        drawn = {
            "rows": rows,
            "precision": text.precision_of(rows),
            "base": reference or rows["method"].iloc[0],
        }
        caption = "Means and differences, with confidence intervals."
        section.add_chart("differences", caption, draw_differences, **drawn, palette=self.palette)

    def _fill_scaling(self) -> None:
        speedups, reference = text.speedups_of(self._tables), str(self._record.reference)
        lengths, trends = self._tables["lengths"], self._tables["length_trends"]
        add_speedups(self, speedups, reference, "Add longer or shorter runs of the reference.")
        if trends.empty:
            return
        self.remarks += text.on_lengths(trends)
        shown = scaling_text.cells(Speedups(lengths, speedups.trends))
        self.tables.append(Table("lengths", "Speed-ups at every length", shown, folded=True))
        caption = "Speed-ups against the length of the run, on each rung. Triangles are bounds."
        drawn = {"lengths": lengths[lengths["rung"].isin(trends["rung"])], "reference": reference}
        self.add_chart("lengths", caption, scaling_figures.draw_lengths, **drawn, palette=self.palette)
