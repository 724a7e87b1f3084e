"""A comparison's part of a report: its protocol, its overall scores and its workloads."""

import shlex
from collections.abc import Callable

import pandas as pd

from learnlab.config.commands import command
from learnlab.report import comparison_figures as figures
from learnlab.report import remarks
from learnlab.report.of_sweep import SweepResult
from learnlab.report.of_workload import NO_SECONDS, Sweeps, WorkloadRuns
from learnlab.report.records import DAMAGE, Found, explain, tally
from learnlab.report.section import UNTIMED, Chart, Result, Section
from learnlab.report.tables import file_name
from learnlab.report.verdicts import Verdicts, overall_table, workloads_table
from learnlab.runs.rows import ROWS
from learnlab.runs.sweep import SweepFolder
from learnlab.studies.folder import ComparisonFolder, Tables, stored_methods
from learnlab.studies.plan import WorkloadPlan
from learnlab.studies.profiles import ratios, step_costs
from learnlab.studies.store.files import StoredResults

BRIEF_SECONDS = 0.5
_BRIEF = (
    f" Some targets were reached in under {BRIEF_SECONDS:g} s, where a timing is largely overhead and noise."
)


class ComparisonResult(Result):
    """With one workload it is one section. With several, the overall scores and then a section for each."""

    def __init__(self, found: Found) -> None:
        super().__init__(found)
        folder = ComparisonFolder(found.path)
        self._plan = plan = folder.plan()
        self._is_finished = folder.is_finished()
        self.command = command("compare", plan.overrides, plan.config_dir)
        self._runs = [
            WorkloadRuns(plan, own, self._sweeps(own, folder.tuning), self._sweeps(own, folder.final))
            for own in plan.workloads
        ]
        self.trials = [trial for runs in self._runs for trial in runs.trained]
        self._tables: Tables | None = None
        self._verdicts: dict[str, Verdicts] = {}
        self._provenance = ""
        try:
            if tables := folder.tables():
                self._read_stored(folder, tables.repeats)
                self._verdicts = {runs.workload.name: runs.verdicts(tables) for runs in self._runs}
                self._tables = tables
            state = "finished" if tables else "unfinished"
        except DAMAGE as error:
            self.add_damage(explain(error, found.path / "comparison.csv"))
            state = "damaged"
        untrained = "all stored" if self._provenance else "none yet"
        self.status = f"{state} (trials: {tally(self.trials) or untrained})"

    def fill(self) -> None:
        settings = self._plan.settings
        self.palette.add(self._plan.extent.methods)
        search = remarks.on_search(settings)
        self.facts["tuning"] = f"{search}, {'in each repeat' if settings.tuning == 'each' else 'once'}"
        self.facts["confirmation"] = f"{settings.seeds * settings.confirming_seeds} fresh seeds"
        if self._provenance:
            self.facts["stored results"] = self._provenance
        self.remarks += [*remarks.on_unfit_regularizers(self._plan), *remarks.on_versions(self._plan)]
        if self._tables is None:
            resume = shlex.quote(f"run={self.path}")
            self.notes.append(f"There are no verdicts yet. Continue with: learnlab resume {resume}")
        if self._tables and self._tables.overall is not None:
            self._fill_overall(self._tables, self._tables.overall)
        for runs in self._runs:
            section: Section = self
            name = runs.workload.name
            if len(self._runs) > 1:
                status = tally(runs.trained) or ("stored" if runs.stored else "not started")
                section = Section(f"{self.title}: {name}", "workload", status, palette=self.palette)
                section.folder = file_name(name)
                self.parts.append(section)
            runs.fill(section, self._verdicts.get(name))

    def _fill_overall(self, tables: Tables, overall: pd.DataFrame) -> None:
        settings, repeats, verdicts = self._plan.settings, tables.repeats, list(self._verdicts.values())
        self.tables += [workloads_table(verdicts, overall, tables.timings), overall_table(overall)]
        self.facts |= {"intervals": remarks.on_intervals(settings), "score": remarks.on_score(settings)}
        if step_costs(tables.timings):
            self.facts["step time"] = remarks.on_step_time(tables.timings)
        self.answers.append(remarks.on_rank(overall, settings.reference))
        self.remarks += remarks.on_powers(overall, settings)
        for cost in ("grad_evals", "seconds"):
            name, caption = f"profile-{cost}", "Performance profiles, over all the workloads and repeats."
            if cost == "seconds" and not repeats["timed"].all():
                self.charts.append(Chart(name, NO_SECONDS if self._provenance else UNTIMED, None))
                continue
            if cost == "seconds" and repeats["seconds_to_target"].min() < BRIEF_SECONDS:
                caption += _BRIEF
            own = ratios(repeats, f"{cost}_to_target")
            self.add_chart(name, caption, figures.draw_profiles, ratios=own, cost=cost, palette=self.palette)

    def _read_stored(self, folder: ComparisonFolder, repeats: pd.DataFrame) -> None:
        methods = [stored_methods(repeats, runs.workload.name) for runs in self._runs]
        if not any(methods):
            return
        stored = StoredResults(folder.stored)
        for runs, own in zip(self._runs, methods, strict=True):
            runs.add_stored(stored, own, repeats)
        names = ", ".join(dict.fromkeys(name for runs in self._runs for name in runs.stored))
        self._provenance = f"Of {names}. {remarks.on_provenance(stored)}"

    def _sweeps(self, workload: WorkloadPlan, folder_of: Callable[..., SweepFolder]) -> Sweeps:
        sweeps = {}
        for method in workload.methods:
            if not (folder := folder_of(workload, method)).exists():
                continue
            name = folder.path.relative_to(self.path).as_posix()
            try:
                sweeps[method.name] = SweepResult(Found(folder.path, "sweep", name), workload.metric)
            except DAMAGE as error:
                self.add_damage(explain(error, folder.path / "sweep.json"))
                continue
            lost = [trial for trial in sweeps[method.name].trials if trial.status == "not started"]
            if lost and folder.path.parent.name == "tuning" and self._is_finished:
                self.add_damage(
                    f"{folder.path / ROWS} lacks {len(lost)} trial(s). `learnlab resume` trains them."
                )
            for trial in sweeps[method.name].trials:
                trial.name = f"{name}/{trial.name}"
        return sweeps
