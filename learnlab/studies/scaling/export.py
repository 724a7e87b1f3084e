"""Turns a finished scaling study of a ladder's baselines into the ladder's stored results."""

import functools
from collections.abc import Iterator
from typing import cast

import pandas as pd

from learnlab.monitors.coordinates import COLUMNS
from learnlab.studies.export import Storing, kept
from learnlab.studies.results import RunResult
from learnlab.studies.scaling.study import Scaling
from learnlab.studies.stored import Baseline, StoredRun, own_values


class LadderStoring(Storing):
    """Adds the stages `transfer`, `check` and `choice`, which is the run that a search chose."""

    def _runs(self) -> Iterator[tuple[Baseline, StoredRun]]:
        study = cast(Scaling, self._comparison)
        for entry, measure, tuned, _, _, checks in study.climbed:
            baseline, values = self._timed(entry), functools.partial(own_values, entry.method)
            searched = set()
            if entry in study.rungs[0]:
                searched = {request.path for request in entry.tuning_requests(tuned.tried)}
                for search, (chosen, gain) in enumerate(zip(tuned.chosen, tuned.gains(), strict=True)):
                    request = entry.tuning_requests([*[[]] * search, [chosen]])[0]
                    result = kept(entry.result(request), "tuning", measure)
                    result.metrics["tuning_gain"] = gain
                    yield baseline, StoredRun("choice", values(request.config), result)
            for request in entry.tuning.requests() if entry.tuning.exists() else ():
                stage = "tuning" if request.path in searched else "transfer"
                yield (
                    baseline,
                    StoredRun(stage, values(request.config), kept(entry.result(request), "tuning", measure)),
                )
            for request in entry.final.requests():
                yield (
                    baseline,
                    StoredRun("final", values(request.config), kept(entry.result(request), "final", measure)),
                )
            for request in checks:
                metrics = entry.result(request).metrics
                changes = {name: metrics[name] for name in COLUMNS if metrics.get(name) is not None}
                yield baseline, StoredRun("check", values(request.config), RunResult(changes, pd.DataFrame))
