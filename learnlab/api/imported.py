"""`compare` and `scale` with `results=FILE`, which judge runs that were made elsewhere."""

from typing import Annotated, Any, Literal

import pandas as pd
import pydantic
from omegaconf import DictConfig

from learnlab._system.files import absolute
from learnlab.config.arguments import arguments_of
from learnlab.config.composition import plain
from learnlab.config.job_settings import run_as_job
from learnlab.config.plans import RESULTS_KEYS, Requirement
from learnlab.data.reader import Reading
from learnlab.errors import Refusal
from learnlab.report.terminal.imported import print_imported
from learnlab.settings import Component, construct
from learnlab.studies import verdict_file
from learnlab.studies.imported import comparison, file, scaling
from learnlab.studies.imported.folder import ImportedFolder, Judged, Record

_KEYS = ("results", "reading", "maximize", "metric", "reference", "level", "require")


class _Keys(Component):
    results: str
    reading: dict[str, Any]
    reference: str | int | None
    level: Annotated[float, pydantic.Field(gt=0, lt=1)]
    require: Requirement | None
    metric: str = "loss"
    maximize: bool | Literal["auto"] = "auto"


def has_results(config: DictConfig) -> bool:
    """Whether a command is about a table of results. Refuses the keys that would then have no effect."""
    groups = arguments_of(config).groups - {"hydra"}
    if config.get("results") is None:
        if idle := sorted(groups & set(RESULTS_KEYS) - {"results"}):
            raise Refusal(f"{idle[0]} applies only with results=FILE.")
        return False
    if idle := sorted(group for group in groups - set(_KEYS) if not group.startswith("hydra/")):
        raise Refusal(f"With results=FILE nothing is trained, so {idle[0]} has no effect. Leave it out.")
    return True


def judge_results(command: Literal["compare", "scale"], config: DictConfig, quiet: bool) -> pd.DataFrame:
    """Read the table, and write and print what follows from it. Returns comparison.csv or scaling.csv."""
    keys = construct(_Keys, plain(config, only=[key for key in _KEYS if key in config]), "")
    folder = ImportedFolder(absolute(config.hydra.run.dir))
    folder.require_usable()
    reading = construct(Reading, keys.reading | {"role": "results"}, "reading")
    reference, (tables, spread) = (_compared if command == "compare" else _scaled)(keys, reading)
    labels = tables["runs"].filter(["method", "workload", "rung"])
    record = Record(
        command=command,
        overrides=arguments_of(config).overrides,
        level=keys.level,
        reference=reference,
        require=keys.require,
        spread=spread,
        names=[str(name) for column in labels for name in labels[column].unique()],
        rows={name: len(table) for name, table in tables.items()},
    )
    run_as_job(config, lambda: folder.write(record, tables))
    if not quiet:
        print_imported(folder)
    verdict_file.require_met(folder.path)
    return folder.verdicts()


def _compared(keys: _Keys, reading: Reading) -> tuple[str | None, Judged]:
    table = file.open_results(absolute(keys.results), reading, [*comparison.COLUMNS.names, keys.metric])
    metric = comparison.metric_of(table, keys.metric)
    runs = file.read_runs(table, comparison.COLUMNS, metric)
    maximize = comparison.is_maximized(metric) if keys.maximize == "auto" else keys.maximize
    reference = None if keys.reference in (None, "auto") else file.method_named(str(keys.reference), runs)
    if keys.require and reference is None:
        raise Refusal(f"require={keys.require} sets every other method against one. Give reference=NAME.")
    return reference, comparison.compared(runs, metric, maximize, reference, keys.level)


def _scaled(keys: _Keys, reading: Reading) -> tuple[str, Judged]:
    table = file.open_results(absolute(keys.results), reading, [*scaling.COLUMNS.names, "loss"])
    runs = file.read_runs(table, scaling.COLUMNS, "loss")
    file.refuse_rows(table, runs["score"] <= 0, table.matches("loss")[0], "must be above 0.")
    reference = file.method_named(str(keys.reference), runs)
    return reference, scaling.scaled(runs, reference, keys.level)
