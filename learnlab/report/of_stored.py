"""A suite's stored runs, in the forms that a comparison's report draws."""

from typing import Any

import pandas as pd

from learnlab.config.plain import leaves
from learnlab.report.records import Outcome, StoredTrial
from learnlab.report.verdicts import failure_word
from learnlab.studies.measure import Measure
from learnlab.studies.plan import Method, Plan, WorkloadPlan
from learnlab.studies.store.files import StoredResults, StoredRun


class StoredBaseline:
    """The stored runs that a finished comparison took for one method on one workload."""

    def __init__(
        self, stored: StoredResults, plan: Plan, workload: WorkloadPlan, method: Method, repeats: pd.DataFrame
    ) -> None:
        self._plan, self._method = plan, method
        self._runs = stored.runs_of(stored.baselines[workload.name, method.name])
        rows = repeats.dropna(subset="stored_run").to_dict("records")
        statuses = {row["stored_run"]: failure_word(row) or "finished" for row in rows}
        self.confirming = [
            self._trial(run, statuses[run.result.stored_run])
            for run in self._runs
            if run.stage == "final" and run.result.stored_run in statuses
        ]

    def tuning_rows(self, measure: Measure) -> list[dict[str, Any]]:
        """The settings and score of each stored run that tried one of the plan's candidates.

        The plan lists only an adaptive search's first round, and the rest of it is known by its seed.
        """
        rows, usual, settings = [], dict(leaves(self._method.config)), self._plan.settings
        searches = range(settings.searches if settings.tuner == "adaptive" else 0)
        seeds = {seed for search in searches for seed in settings.search_seeds(search)}
        for run in (run for run in self._runs if run.stage == "tuning"):
            candidate = {key: run.values.get(key, usual.get(key)) for key in self._method.space}
            if run.values["seed"] in seeds or any(candidate in search for search in self._method.candidates):
                score = run.result.metrics.get(measure.selecting)
                rows.append(candidate | {"score": score, "diverged": score is None})
        return rows

    def _trial(self, run: StoredRun, status: Any) -> StoredTrial:
        spec = self._method.spec(run.values)._replace(config_dir=self._plan.config_dir)
        name = f"stored run {run.result.stored_run}"
        return StoredTrial(name, spec, Outcome(status=status), curve=run.result.history())
