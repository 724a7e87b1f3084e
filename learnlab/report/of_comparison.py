"""A comparison's part of a report: each workload's verdicts, curves and tuning, and the overall scores."""

import functools
import shlex
from collections.abc import Callable, Collection
from typing import Any

import pandas as pd

from learnlab.config.commands import command, train_command
from learnlab.config.plain import leaves
from learnlab.report import comparison_figures as figures
from learnlab.report import remarks
from learnlab.report.bands import band
from learnlab.report.comparison_tables import (
    hyperparameters_table,
    overall_table,
    verdicts_table,
    workloads_table,
)
from learnlab.report.of_stored import StoredBaseline
from learnlab.report.of_sweep import MAX_KEYS, SweepResult
from learnlab.report.precision import SCORE_PRECISION, Precision
from learnlab.report.records import DAMAGE, Found, StoredTrial, explain, tally
from learnlab.report.result import Result
from learnlab.report.section import UNTIMED, Chart, Section
from learnlab.report.style import Palette
from learnlab.report.tables import Table, file_name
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
        self._faults: list[str] = []
        self._tuning = {w.name: self._sweeps(w, folder.tuning) for w in plan.workloads}
        self._final = {w.name: self._sweeps(w, folder.final) for w in plan.workloads}
        self.trials = [trial for workload in plan.workloads for trial in self._trials_of(workload)]
        self._tables: Tables | None = None
        self._verdicts: dict[str, Table] = {}
        self._stored: dict[str, dict[str, StoredBaseline]] = {w.name: {} for w in plan.workloads}
        self._provenance = ""
        try:
            if tables := folder.tables():
                self._read_stored(folder, tables)
                self._verdicts = {w.name: self._verdicts_of(w, tables) for w in plan.workloads}
            self._tables, self._state = tables, "finished" if tables else "unfinished"
        except DAMAGE as error:
            self._faults.append(explain(error, found.path / "comparison.csv"))
            self._state = "damaged"

    @property
    def status(self) -> str:
        untrained = "all stored" if self._provenance else "none yet"
        return f"{self._state} (trials: {tally(self.trials) or untrained})"

    def sections(self, palette: Palette) -> list[Section]:
        palette.add(self._plan.extent.methods)
        sections = [self.section(palette)]
        for workload in self._plan.workloads if len(self._plan.workloads) > 1 else ():
            status = tally(self._trials_of(workload)) or (
                "stored" if self._stored[workload.name] else "not started"
            )
            title = f"{self.found.name}: {workload.name}"
            section = Section(title, "workload", status, palette=palette, folder=file_name(workload.name))
            self._fill_workload(section, workload)
            sections.append(section)
        return sections

    def fill(self, section: Section) -> None:
        settings, (first, *others) = self._plan.settings, self._plan.workloads
        search = remarks.on_search(settings)
        section.facts |= {
            "tuning": f"{search}, {'in each repeat' if settings.tuning == 'each' else 'once'}",
            "confirmation": f"{settings.seeds} fresh seeds",
        }
        if self._provenance:
            section.facts["stored results"] = self._provenance
        section.remarks += remarks.on_versions(self._plan)
        for fault in self._faults:
            section.add_damage(fault)
        if self._tables is None:
            resume = shlex.quote(f"run={self.found.path}")
            section.notes.append(f"There are no verdicts yet. Continue with: learnlab resume {resume}")
        if not others:
            self._fill_workload(section, first)
        elif self._tables:
            self._fill_overall(section, self._tables)

    def _fill_overall(self, section: Section, tables: Tables) -> None:
        assert tables.overall is not None and tables.repeats is not None
        settings, repeats = self._plan.settings, tables.repeats
        costs = step_costs(tables.timings)
        section.tables += [
            workloads_table(tables.comparison, tables.overall, costs),
            overall_table(tables.overall),
        ]
        section.facts |= {"intervals": remarks.on_intervals(settings), "score": remarks.on_score(settings)}
        if costs and tables.timings is not None:
            section.facts["step time"] = remarks.on_step_time(tables.timings)
        section.answers.append(remarks.on_rank(tables.overall, settings))
        for row in tables.overall.to_dict("records"):
            if text := remarks.on_power(row, SCORE_PRECISION, settings):
                section.remarks.append(f"{row['method']}: {text}")
        caption = "Performance profiles, over all the workloads and repeats."
        untimed = _NO_SECONDS if self._provenance else UNTIMED
        for cost in ("grad_evals", "seconds"):
            own = ratios(repeats, f"{cost}_to_target")
            draw = functools.partial(figures.draw_profiles, ratios=own, cost=cost, palette=section.palette)
            is_brief = cost == "seconds" and repeats["seconds_to_target"].min() < BRIEF_SECONDS
            chart = Chart(f"profile-{cost}", caption + (_BRIEF if is_brief else ""), draw)
            is_honest = cost != "seconds" or repeats["timed"].all()
            section.charts.append(chart if is_honest else chart._replace(caption=untimed, draw=None))

    def _fill_workload(self, section: Section, workload: WorkloadPlan) -> None:
        palette = section.palette
        if verdicts := self._verdicts.get(workload.name):
            self._add_verdicts(section, workload, verdicts)
        section.add_bands(
            [band(name, trials, palette[name]) for name, trials in self._confirming(workload).items()],
            "The tuned hyperparameters on fresh seeds. Lines are means; bands run from the lowest seed to "
            "the highest.",
            "grad_evals",
            _NO_SECONDS if self._stored[workload.name] else UNTIMED,
        )
        if verdicts:
            self._add_tuning(section, workload, Measure.of_verdicts(verdicts.frame))
        for number, method in enumerate(workload.methods, 1):
            if sweep := self._tuning[workload.name].get(method.name):
                name, title = f"tuning-{number}-{file_name(method.folder)}", f"Tuning of {method.name}"
                section.tables.append(sweep.settings_table()._replace(name=name, title=title, folded=True))
                if len(self._plan.workloads) == 1:
                    section.charts += sweep.sensitivity(
                        name, f"{title}.", Palette(palette[method.name]), method.space
                    )

    def _add_verdicts(self, section: Section, workload: WorkloadPlan, verdicts: Table) -> None:
        rows, settings = verdicts.frame, self._plan.settings
        section.answers.append(remarks.on_rank(rows, settings))
        section.tables += [verdicts, hyperparameters_table(rows)]
        section.remarks.append(remarks.on_cost(rows))
        if rows["tuning_gain"].notna().any():
            section.remarks.append(remarks.on_gain(settings))
        for row in rows.to_dict("records"):
            gain = remarks.on_tuning_gain(row, rows, Precision.of_verdicts(rows))
            texts = filter(None, [gain, *remarks.warnings(row, workload, settings)])
            section.notes += [f"{row['method']}: {text}" for text in texts]
            if text := remarks.on_power(row, Precision.of_verdicts(rows), settings):
                section.remarks.append(f"{row['method']}: {text}")
        if not rows["failed"].all():
            base = settings.reference or rows["method"].iloc[0]
            draw = functools.partial(figures.draw_differences, rows=rows, base=base, palette=section.palette)
            section.charts.append(Chart("differences", remarks.on_intervals(settings), draw))

    def _add_tuning(self, section: Section, workload: WorkloadPlan, measure: Measure) -> None:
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
        looks: dict[str, Any] = {"measure": measure, "palette": section.palette}
        caption = (
            "Every tuning run, with each method's smoothed trend. The other hyperparameters vary too, and "
            "the worst runs are off the axis. A cross on the edge is a run that diverged."
        )
        caption += " The short runs of halving are left out." if self._plan.settings.halving else ""
        caption += f" Not drawn: {', '.join(keys[MAX_KEYS:])}." if keys[MAX_KEYS:] else ""
        trials = pd.DataFrame(rows, dtype=object).astype({"score": float, "diverged": bool})
        draw = functools.partial(
            figures.draw_tuning, trials=trials, spaces=spaces, keys=keys[:MAX_KEYS], **looks
        )
        section.charts.append(Chart("sensitivity", caption, draw))
        if self._tables and (budgets := self._tables.budgets) is not None and not self._plan.settings.halving:
            which = "the first" if self._plan.settings.tuner == "adaptive" else "a random choice of"
            caption = (
                f"The best of {which} so many of a tuning's candidates, on average. Bands run from the "
                "lowest repeat to the highest. A line that still improves asks for a larger budget."
            )
            own = budgets[budgets["workload"] == workload.name]
            section.charts.append(
                Chart("budget", caption, functools.partial(figures.draw_budgets, budgets=own, **looks))
            )

    def _verdicts_of(self, workload: WorkloadPlan, tables: Tables) -> Table:
        table, timings = tables.comparison, tables.timings
        rows, final = table[table["workload"] == workload.name], self._confirming(workload)
        if sorted(rows["method"]) != sorted(method.name for method in workload.methods):
            raise ValueError("its methods are not those of comparison.json")
        commands = [
            _command(final[name], workload.method(name).space, settings) if name in final else ""
            for name, settings in zip(rows["method"], rows["settings"], strict=True)
        ]
        costs = {} if timings is None else step_costs(timings[timings["workload"] == workload.name])
        return verdicts_table(rows.assign(command=commands), costs)

    def _read_stored(self, folder: ComparisonFolder, tables: Tables) -> None:
        plan, repeats = self._plan, tables.repeats
        if repeats is None or not any(stored_methods(repeats, name) for name in plan.extent.workloads):
            return
        stored = StoredResults(folder.stored)
        for workload, method in plan.entries():
            if method.name in stored_methods(repeats, workload.name):
                self._stored[workload.name][method.name] = StoredBaseline(
                    stored, plan, workload, method, repeats
                )
        names = ", ".join(dict.fromkeys(name for own in self._stored.values() for name in own))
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
            name = folder.path.relative_to(self.found.path).as_posix()
            try:
                sweeps[method.name] = SweepResult(Found(folder.path, "sweep", name), workload.metric)
            except DAMAGE as error:
                self._faults.append(explain(error, folder.path / "sweep.json"))
                continue
            for trial in sweeps[method.name].trials:
                trial.name = f"{name}/{trial.name}"
        return sweeps


def _command(final: list[StoredTrial], keys: Collection[str], settings: str) -> str:
    """That of the confirming runs which have these settings."""
    runs = [t.spec for t in final if listed({key: t.spec.value(key) for key in keys}) == settings]
    return train_command(runs) if runs else ""


def _tuning_row(trial: StoredTrial, keys: list[str], measure: Measure) -> dict[str, Any]:
    config = dict(leaves(trial.spec.config))
    outcome = {"score": trial.outcome.metrics.get(measure.selecting), "diverged": trial.status == "diverged"}
    return {key: config.get(key) for key in keys} | outcome
