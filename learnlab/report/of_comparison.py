"""A comparison's part of a report: each workload's verdicts, curves and tuning, and the overall scores."""

import shlex
from collections.abc import Callable
from typing import Any

import pandas as pd

from learnlab.config.commands import command, train_command
from learnlab.config.plain import leaves
from learnlab.report import comparison_figures as figures
from learnlab.report import remarks
from learnlab.report.bands import band
from learnlab.report.of_stored import StoredBaseline
from learnlab.report.of_sweep import MAX_KEYS, SweepResult
from learnlab.report.records import DAMAGE, Found, StoredTrial, explain, tally
from learnlab.report.section import UNTIMED, Chart, Result, Section
from learnlab.report.style import Palette
from learnlab.report.tables import Table, file_name
from learnlab.report.verdicts import Verdicts, hyperparameters_table, overall_table, workloads_table
from learnlab.runs.sweep import SweepFolder
from learnlab.studies.folder import ComparisonFolder, Tables, stored_methods
from learnlab.studies.measure import Measure
from learnlab.studies.plan import WorkloadPlan
from learnlab.studies.profiles import ratios, step_costs
from learnlab.studies.search import listed
from learnlab.studies.store.files import StoredResults

_NO_SECONDS = (
    "Stored results have no seconds in their curves. To time the baselines here, compare with retrain=true."
)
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
        self.command = command("compare", plan.overrides, plan.config_dir)
        self._tuning = {w.name: self._sweeps(w, folder.tuning) for w in plan.workloads}
        self._final = {w.name: self._sweeps(w, folder.final) for w in plan.workloads}
        self.trials = [trial for workload in plan.workloads for trial in self._trials_of(workload)]
        self._tables: Tables | None = None
        self._verdicts: dict[str, Verdicts] = {}
        self._verdict_tables: dict[str, Table] = {}
        self._stored: dict[str, dict[str, StoredBaseline]] = {w.name: {} for w in plan.workloads}
        self._provenance = ""
        try:
            if tables := folder.tables():
                self._read_stored(folder, tables.repeats)
                verdicts = {w.name: Verdicts(tables, w) for w in plan.workloads}
                self._verdict_tables = {name: self._with_commands(own) for name, own in verdicts.items()}
                self._tables, self._verdicts = tables, verdicts
            state = "finished" if tables else "unfinished"
        except DAMAGE as error:
            self.add_damage(explain(error, found.path / "comparison.csv"))
            state = "damaged"
        untrained = "all stored" if self._provenance else "none yet"
        self.status = f"{state} (trials: {tally(self.trials) or untrained})"

    def fill(self) -> None:
        settings, workloads = self._plan.settings, self._plan.workloads
        self.palette.add(self._plan.extent.methods)
        search = remarks.on_search(settings)
        self.facts["tuning"] = f"{search}, {'in each repeat' if settings.tuning == 'each' else 'once'}"
        self.facts["confirmation"] = f"{settings.seeds} fresh seeds"
        if self._provenance:
            self.facts["stored results"] = self._provenance
        self.remarks += remarks.on_versions(self._plan)
        if self._tables is None:
            resume = shlex.quote(f"run={self.path}")
            self.notes.append(f"There are no verdicts yet. Continue with: learnlab resume {resume}")
        if len(workloads) == 1:
            return self._fill_workload(self, workloads[0])
        if self._tables:
            self._fill_overall(self._tables)
        for workload in workloads:
            untrained = "stored" if self._stored[workload.name] else "not started"
            title, status = f"{self.title}: {workload.name}", tally(self._trials_of(workload)) or untrained
            part = Section(title, "workload", status, palette=self.palette, folder=file_name(workload.name))
            self._fill_workload(part, workload)
            self.parts.append(part)

    def _fill_overall(self, tables: Tables) -> None:
        settings, repeats, overall = self._plan.settings, tables.repeats, tables.overall
        assert overall is not None
        verdicts = list(self._verdicts.values())
        self.tables += [workloads_table(verdicts, overall, tables.timings), overall_table(overall)]
        self.facts |= {"intervals": remarks.on_intervals(settings), "score": remarks.on_score(settings)}
        if step_costs(tables.timings):
            self.facts["step time"] = remarks.on_step_time(tables.timings)
        self.answers.append(remarks.on_rank(overall, settings))
        self.remarks += remarks.on_powers(overall, settings)
        for cost in ("grad_evals", "seconds"):
            name, caption = f"profile-{cost}", "Performance profiles, over all the workloads and repeats."
            if cost == "seconds" and not repeats["timed"].all():
                self.charts.append(Chart(name, _NO_SECONDS if self._provenance else UNTIMED, None))
                continue
            if cost == "seconds" and repeats["seconds_to_target"].min() < BRIEF_SECONDS:
                caption += _BRIEF
            own = ratios(repeats, f"{cost}_to_target")
            self.add_chart(name, caption, figures.draw_profiles, ratios=own, cost=cost, palette=self.palette)

    def _fill_workload(self, section: Section, workload: WorkloadPlan) -> None:
        palette = self.palette
        if verdicts := self._verdicts.get(workload.name):
            self._add_verdicts(section, verdicts)
        section.add_bands(
            [band(name, trials, palette[name]) for name, trials in self._confirming(workload).items()],
            "The tuned hyperparameters on fresh seeds. Lines are means; bands run from the lowest seed to "
            "the highest.",
            "grad_evals",
            _NO_SECONDS if self._stored[workload.name] else UNTIMED,
        )
        if verdicts:
            self._add_tuning(section, verdicts)
        for number, method in enumerate(workload.methods, 1):
            if sweep := self._tuning[workload.name].get(method.name):
                name, title = f"tuning-{number}-{file_name(method.folder)}", f"Tuning of {method.name}"
                section.tables.append(sweep.settings_table()._replace(name=name, title=title, folded=True))
                if len(self._plan.workloads) == 1:
                    sweep.add_sensitivity(
                        section, name, f"{title}.", Palette(palette[method.name]), method.space
                    )

    def _add_verdicts(self, section: Section, verdicts: Verdicts) -> None:
        rows, settings, table = (
            verdicts.rows,
            self._plan.settings,
            self._verdict_tables[verdicts.workload.name],
        )
        section.answers.append(remarks.on_rank(rows, settings))
        section.tables += [table, hyperparameters_table(table.frame)]
        section.remarks.append(remarks.on_cost(verdicts))
        if rows["tuning_gain"].notna().any():
            section.remarks.append(remarks.on_gain(settings))
        section.remarks += remarks.on_powers(rows, settings, verdicts.precision)
        for row in verdicts.records:
            section.notes += [
                f"{row['method']}: {text}" for text in remarks.warnings(row, verdicts, settings)
            ]
        if not rows["failed"].all():
            base, draw = settings.reference or rows["method"].iloc[0], figures.draw_differences
            caption = remarks.on_intervals(settings)
            section.add_chart(
                "differences", caption, draw, verdicts=verdicts, base=base, palette=self.palette
            )

    def _add_tuning(self, section: Section, verdicts: Verdicts) -> None:
        workload, measure, settings = verdicts.workload, verdicts.measure, self._plan.settings
        spaces = {method.name: method.dimensions for method in workload.methods}
        keys = list(dict.fromkeys(key for space in spaces.values() for key in space))
        rows = [
            _tuning_row(trial, keys, measure) | {"method": name}
            for name, sweep in self._tuning[workload.name].items()
            for trial in sweep.trials
        ]
        for name, stored in self._stored[workload.name].items():
            rows += [dict.fromkeys(keys) | row | {"method": name} for row in stored.tuning_rows(measure)]
        if not keys or not rows:
            return
        looks = {"measure": measure, "palette": self.palette}
        caption = (
            "Every tuning run, with each method's smoothed trend. The other hyperparameters vary too, and "
            "the worst runs are off the axis. A cross on the edge is a run that diverged."
        )
        caption += " The short runs of halving are left out." if settings.halving else ""
        caption += f" Not drawn: {', '.join(keys[MAX_KEYS:])}." if keys[MAX_KEYS:] else ""
        trials = pd.DataFrame(rows, dtype=object).astype({"score": float, "diverged": bool})
        drawn = {"trials": trials, "spaces": spaces, "keys": keys[:MAX_KEYS]}
        section.add_chart("sensitivity", caption, figures.draw_tuning, **drawn, **looks)
        if len(verdicts.budgets) and not settings.halving:
            which = "the first" if settings.tuner == "adaptive" else "a random choice of"
            caption = (
                f"The best of {which} so many of a tuning's candidates, on average. Bands run from the "
                "lowest repeat to the highest. A line that still improves asks for a larger budget."
            )
            section.add_chart("budget", caption, figures.draw_budgets, budgets=verdicts.budgets, **looks)

    def _with_commands(self, verdicts: Verdicts) -> Table:
        """The verdicts' table, with the command of the confirming runs that have each row's settings."""
        final, commands = self._confirming(verdicts.workload), []
        for row in verdicts.records:
            keys = verdicts.workload.method(row["method"]).space
            specs = [trial.spec for trial in final.get(row["method"], ())]
            specs = [own for own in specs if listed({key: own.value(key) for key in keys}) == row["settings"]]
            commands.append(train_command(specs) if specs else "")
        return verdicts.table()._replace(frame=verdicts.rows.assign(command=commands))

    def _read_stored(self, folder: ComparisonFolder, repeats: pd.DataFrame) -> None:
        plan = self._plan
        entries = [
            (w, method) for w, method in plan.entries() if method.name in stored_methods(repeats, w.name)
        ]
        if not entries:
            return
        stored = StoredResults(folder.stored)
        for workload, method in entries:
            self._stored[workload.name][method.name] = StoredBaseline(stored, plan, workload, method, repeats)
        names = ", ".join(dict.fromkeys(method.name for _, method in entries))
        self._provenance = f"Of {names}. {remarks.on_provenance(stored)}"

    def _confirming(self, workload: WorkloadPlan) -> dict[str, list[StoredTrial]]:
        """Each method's confirming runs: the stored ones, and those trained here."""
        found = {name: list(stored.confirming) for name, stored in self._stored[workload.name].items()}
        for name, sweep in self._final[workload.name].items():
            found.setdefault(name, []).extend(sweep.trials)
        return found

    def _trials_of(self, workload: WorkloadPlan) -> list[StoredTrial]:
        sweeps = (*self._final[workload.name].values(), *self._tuning[workload.name].values())
        return [trial for sweep in sweeps for trial in sweep.trials]

    def _sweeps(
        self, workload: WorkloadPlan, folder_of: Callable[..., SweepFolder]
    ) -> dict[str, SweepResult]:
        """One stage's sweep of each method that has begun it."""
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
            for trial in sweeps[method.name].trials:
                trial.name = f"{name}/{trial.name}"
        return sweeps


def _tuning_row(trial: StoredTrial, keys: list[str], measure: Measure) -> dict[str, Any]:
    config = dict(leaves(trial.spec.config))
    outcome = {"score": trial.outcome.metrics.get(measure.selecting), "diverged": trial.status == "diverged"}
    return {key: config.get(key) for key in keys} | outcome
