"""What a comparison's report shows of one workload: its verdicts, its curves and its tuning."""

from collections.abc import Iterator

import pandas as pd

from learnlab.config.commands import train_command
from learnlab.config.plain import leaves
from learnlab.report import comparison_figures as figures
from learnlab.report import remarks
from learnlab.report.bands import band
from learnlab.report.of_sweep import MAX_KEYS, SweepResult
from learnlab.report.records import Outcome, StoredTrial
from learnlab.report.section import UNTIMED, Section
from learnlab.report.style import Palette
from learnlab.report.tables import Row, file_name
from learnlab.report.verdicts import (
    RESOURCES,
    Verdicts,
    failure_word,
    hyperparameters_table,
    ranges_table,
    resources_table,
)
from learnlab.studies.folder import Tables
from learnlab.studies.plan import Method, Plan, WorkloadPlan
from learnlab.studies.search import listed
from learnlab.studies.store.files import StoredResults, StoredRun

NO_SECONDS = (
    "Stored results have no seconds in their curves. To time the baselines here, compare with retrain=true."
)

Sweeps = dict[str, SweepResult]  # one stage's, of each method that has begun it


class WorkloadRuns:
    """Those that were trained in the comparison's folder, and those that it took from a suite."""

    def __init__(self, plan: Plan, workload: WorkloadPlan, tuning: Sweeps, final: Sweeps) -> None:
        self._plan, self.workload, self._tuning = plan, workload, tuning
        self.trained = [trial for sweep in (*final.values(), *tuning.values()) for trial in sweep.trials]
        self._confirming = {name: list(sweep.trials) for name, sweep in final.items()}
        self.stored: dict[str, list[StoredRun]] = {}  # by method

    def add_stored(self, results: StoredResults, methods: set[str], repeats: pd.DataFrame) -> None:
        rows = repeats.dropna(subset="stored_run").to_dict("records")
        statuses: Row = {row["stored_run"]: failure_word(row) or "finished" for row in rows}
        confirming: dict[str, list[StoredTrial]] = {}
        for method in (method for method in self.workload.methods if method.name in methods):
            self.stored[method.name] = results.runs_of(results.baselines[self.workload.name, method.name])
            trials = confirming[method.name] = []
            for run in self.stored[method.name]:
                if run.stage == "final" and (number := run.result.stored_run) in statuses:
                    spec = method.spec(run.values)._replace(config_dir=self._plan.config_dir)
                    outcome, curve = Outcome(status=statuses[number]), run.result.history
                    trials.append(StoredTrial(f"stored run {number}", spec, outcome, curve=curve))
            trials += self._confirming.pop(method.name, [])
        self._confirming = confirming | self._confirming

    def verdicts(self, tables: Tables) -> Verdicts:
        """With the command of each method's median repeat."""
        verdicts = Verdicts(tables, self.workload)
        rows = verdicts.rows.assign(command=[self._command(row) for row in verdicts.records])
        verdicts.table = verdicts.table._replace(frame=rows)
        return verdicts

    def fill(self, section: Section, verdicts: Verdicts | None) -> None:
        palette = section.palette
        if verdicts:
            self._add_verdicts(section, verdicts)
        section.add_bands(
            [band(name, trials, palette[name]) for name, trials in self._confirming.items()],
            "The tuned hyperparameters on fresh seeds. Lines are means; bands run from the lowest seed to "
            "the highest.",
            "grad_evals",
            NO_SECONDS if self.stored else UNTIMED,
        )
        if verdicts:
            self._add_tuning(section, verdicts)
        for number, method in enumerate(self.workload.methods, 1):
            if sweep := self._tuning.get(method.name):
                name, title = f"tuning-{number}-{file_name(method.folder)}", f"Tuning of {method.name}"
                section.tables.append(sweep.settings_table()._replace(name=name, title=title, folded=True))
                if len(self._plan.workloads) == 1:
                    own = Palette(palette[method.name])
                    sweep.add_sensitivity(section, name, f"{title}.", own, method.space)

    def _add_verdicts(self, section: Section, verdicts: Verdicts) -> None:
        rows, settings = verdicts.rows, self._plan.settings
        section.answers.append(remarks.on_rank(rows, settings.reference))
        section.tables += [verdicts.table, hyperparameters_table(verdicts.table.frame)]
        if rows[list(RESOURCES)].notna().any(axis=None):
            section.tables.append(resources_table(rows))
        if any(method.space for method in self.workload.methods):
            section.tables.append(ranges_table(self.workload))
        section.remarks.append(remarks.on_cost(verdicts))
        if rows["tuning_gain"].notna().any():
            section.remarks.append(remarks.on_gain(settings))
        section.remarks += remarks.on_powers(rows, settings, verdicts.precision)
        for row in verdicts.records:
            warnings = remarks.warnings(row, verdicts, settings)
            section.notes += [f"{row['method']}: {text}" for text in warnings]
        if len(rows) > 1 and not rows["failed"].all():
            base = settings.reference or rows["method"].iloc[0]
            drawn = {"rows": rows, "precision": verdicts.precision, "base": base, "palette": section.palette}
            section.add_chart(
                "differences", remarks.on_intervals(settings), figures.draw_differences, **drawn
            )
            if verdicts.others:
                caption = (
                    "The trade-offs: each method's means, at the hyperparameters tuned for the vertical one."
                )
                drawn = {"verdicts": verdicts, "palette": section.palette}
                section.add_chart("trade-off", caption, figures.draw_trade_offs, **drawn)

    def _command(self, row: Row) -> str:
        """That of the confirming runs which have the settings in this row of the verdicts."""
        keys = self.workload.method(row["method"]).space
        specs = [trial.spec for trial in self._confirming.get(row["method"], ())]
        specs = [own for own in specs if listed({key: own.value(key) for key in keys}) == row["settings"]]
        return train_command(specs) if specs else ""

    def _add_tuning(self, section: Section, verdicts: Verdicts) -> None:
        methods, settings = self.workload.methods, self._plan.settings
        spaces = {method.name: method.dimensions for method in methods}
        keys = list(dict.fromkeys(key for space in spaces.values() for key in space))
        rows = [
            {key: values.get(key) for key in keys}
            | {"method": own.name, "score": score, "diverged": diverged}
            for own in methods
            for values, score, diverged in self._tried(own, verdicts.measure.selecting)
        ]
        if not keys or not rows:
            return
        looks = {"measure": verdicts.measure, "palette": section.palette}
        caption = (
            "Lines are the tuner's model of the score, with the other hyperparameters at their best, and "
            "bands its 95% credible intervals. Dots are tuning runs, in which those vary too. The worst are "
            "off the axis, and a cross on the edge is a run that diverged."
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

    def _tried(self, method: Method, metric: str) -> Iterator[tuple[Row, float | None, bool]]:
        """The settings and score of each of a method's tuning runs, and whether it diverged."""
        for trial in self._tuning[method.name].trials if method.name in self._tuning else ():
            score = trial.outcome.metrics.get(metric)
            yield dict(leaves(trial.spec.config)), score, trial.status == "diverged"
        # A stored run counts if it tried one of the plan's candidates. The plan lists only an adaptive
        # search's first round, and the rest of it is known by its seed.
        usual, settings = dict(leaves(method.config)), self._plan.settings
        searches = range(settings.searches if settings.tuner == "adaptive" else 0)
        seeds = {seed for search in searches for seed in settings.search_seeds(search)}
        for run in (run for run in self.stored.get(method.name, ()) if run.stage == "tuning"):
            candidate = {key: run.values.get(key, usual.get(key)) for key in method.space}
            if run.values["seed"] in seeds or any(candidate in search for search in method.candidates):
                score = run.result.metrics.get(metric)
                yield candidate, score, score is None
