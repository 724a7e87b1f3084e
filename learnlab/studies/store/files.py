"""A suite's stored results: what each run of its baselines scored, with no checkpoints.

about.json   the command, versions and hardware; the protocol; what each baseline's runs depend on
runs.csv     a row a run: the keys in which it differs from its method's config, and its final metrics
curves.csv   the evaluations of the pilots, the confirming runs and the runs that diverged
"""

import dataclasses
import functools
import hashlib
import json
import math
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from flax import traverse_util

from learnlab._system.files import read_table, write_json, write_table, write_text
from learnlab.config.plain import Config, leaves
from learnlab.errors import Damage
from learnlab.runs.folder import read_versioned
from learnlab.runs.migrations.configs import migrate_config
from learnlab.runs.migrations.studies import migrate_protocol, migrate_runs
from learnlab.settings import Component, Count, construct
from learnlab.studies.plan import Method, Settings
from learnlab.studies.search import Candidate
from learnlab.studies.store.results import RunResult

FORMAT = 3
ABOUT, TABLES = "about.json", ("runs.csv", "curves.csv")
_OF_EVERY_RUN = ("seed", "train.steps", "train.eval_every")


class Baseline(Component):
    """One method on one workload, as it was when its runs were stored."""

    workload: str
    method: str
    metric: str
    grad_evals: Count
    config: dict[str, Any]  # by dotted key
    space: dict[str, dict[str, Any]]
    data_checksum: str | None
    code_checksums: dict[str, str]
    probe_settings: Candidate
    method_probe: list[float]  # see learnlab.studies.store.probes
    workload_probe: list[float]
    device: str | None = None
    step_seconds: float | None = None  # of its quickest confirming run
    probe_seconds: float | None = None  # of a step of the workload's probe, by which machines are compared
    mup_factors: list[float] | None = None  # see Probes.mup_factors


class Provenance(Component):
    command: str
    hardware: str
    versions: dict[str, str]


class StoredRun(NamedTuple):
    # pilot, tuning, final, replicate, a ladder's transfer or check; or choice, which only names a candidate
    stage: str
    values: dict[str, Any]  # see `own_values`
    result: RunResult


class StoredSearch(NamedTuple):
    candidates: list[Candidate]  # in the order in which they were tried
    chosen: Candidate | None  # None if it was chosen by another rule
    gain: float  # see `Tuner.gains`


class StoredResults:
    def __init__(self, path: Path) -> None:
        self.path, where = path, str(path / ABOUT)
        about = read_versioned(path / ABOUT, FORMAT)
        self.provenance = construct(Provenance, about.get("provenance"), f"{where}: provenance")
        self.protocol = stored_protocol(path)
        baselines = [construct(Baseline, node, f"{where}: baselines") for node in about.get("baselines", ())]
        self.baselines = {(baseline.workload, baseline.method): _migrated(baseline) for baseline in baselines}
        runs = read_table(path / "runs.csv", dtype=str, keep_default_na=False)
        self._curves = read_table(path / "curves.csv")
        for name in TABLES:
            if _checksum(path / name) != about.get("checksums", {}).get(name):
                raise Damage(f"{path / name} is damaged: it is not the table that {ABOUT} describes.")
        self._runs = migrate_runs(runs, dataclasses.asdict(self.protocol))

    @staticmethod
    def exist_in(path: Path) -> bool:
        return (path / ABOUT).is_file()

    def runs_of(self, baseline: Baseline) -> list[StoredRun]:
        is_own = (self._runs["workload"] == baseline.workload) & (self._runs["method"] == baseline.method)
        rows, runs = self._runs[is_own], []
        for row in rows.drop(columns=["workload", "method"]).to_dict("records"):
            number, stage = int(row.pop("run")), row.pop("stage")
            cells = {str(name): json.loads(cell) for name, cell in row.items() if cell}
            values = {key: value for key, value in cells.items() if key == "seed" or "." in key}
            metrics = {name: value for name, value in cells.items() if name not in values}
            collapsed, useless = (bool(metrics.pop(name, 0)) for name in ("collapsed", "useless"))
            history = functools.partial(self._history, number)
            result = RunResult(metrics, history, stored_run=number, collapsed=collapsed, useless=useless)
            runs.append(StoredRun(stage, values, result))
        return runs

    def copy_to(self, path: Path) -> None:
        path.mkdir(exist_ok=True)
        for name in (*TABLES, ABOUT):  # the last one says that they are there
            write_text(path / name, (self.path / name).read_text(encoding="utf-8"))

    def _history(self, run: int) -> pd.DataFrame:
        rows = self._curves[self._curves["run"] == run]
        return rows.drop(columns="run").dropna(axis="columns", how="all").reset_index(drop=True)


def stored_protocol(path: Path) -> Settings:
    node = read_versioned(path / ABOUT, FORMAT).get("protocol")
    node = migrate_protocol(node) if isinstance(node, dict) else node
    return construct(Settings, node, f"{path / ABOUT}: protocol")


def searches_in(runs: list[StoredRun], method: Method, protocol: Settings) -> list[StoredSearch]:
    """The searches that made one baseline's stored runs."""
    usual, searches = dict(leaves(method.config)), []

    def settings(run: StoredRun) -> Candidate:
        return {key: run.values.get(key, usual.get(key)) for key in method.space}

    choices = {run.values["seed"]: run for run in runs if run.stage == "choice"}
    for search in range(protocol.searches if choices else 0):  # a ladder searches on its first rung alone
        seed = protocol.search_seeds(search)[0]
        tried = [settings(run) for run in runs if (run.stage, run.values["seed"]) == ("tuning", seed)]
        gain = choices[seed].result.metrics.get("tuning_gain", math.nan)
        searches.append(StoredSearch(tried, settings(choices[seed]), gain))
    return searches


def _migrated(baseline: Baseline) -> Baseline:
    config = migrate_config(traverse_util.unflatten_dict(baseline.config, sep="."))
    return dataclasses.replace(baseline, config=dict(leaves(config)))


def write_results(
    path: Path,
    provenance: Provenance,
    protocol: Settings,
    runs: list[tuple[Baseline, StoredRun]],
) -> None:
    """Each run comes with its baseline, and with only the metrics and evaluations that are to be kept."""
    names, settings, metrics, curves = [], [], [], []
    for number, (baseline, run) in enumerate(runs):
        names.append(
            {"run": number, "workload": baseline.workload, "method": baseline.method, "stage": run.stage}
        )
        settings.append({key: json.dumps(value) for key, value in run.values.items()})
        metrics.append({name: _rounded(value) for name, value in run.result.metrics.items()})
        curves += [
            {"run": number} | {name: _rounded(value) for name, value in row.items()}
            for row in run.result.history().to_dict("records")
        ]
    path.mkdir(parents=True, exist_ok=True)
    write_table(path / "runs.csv", pd.concat(map(pd.DataFrame, (names, settings, metrics)), axis="columns"))
    write_table(path / "curves.csv", pd.DataFrame(curves))
    baselines = {(baseline.workload, baseline.method): baseline for baseline, _ in runs}
    about = {
        "format": FORMAT,
        "provenance": dataclasses.asdict(provenance),
        "protocol": dataclasses.asdict(protocol),
        "checksums": {name: _checksum(path / name) for name in TABLES},
        "baselines": [dataclasses.asdict(baseline) for baseline in baselines.values()],
    }
    write_json(path / ABOUT, about)


def own_values(method: Method, config: Config) -> dict[str, Any]:
    """What sets one of a method's runs apart: its seed, its length, and any setting that is not as usual."""
    usual = dict(leaves(method.config))
    return {
        key: value
        for key, value in leaves(config)
        if key in _OF_EVERY_RUN or (value != usual.get(key) and key != "train.width")
    }


def _rounded(value: Any) -> Any:
    return float(f"{value:.6g}") if isinstance(value, float) else value


def _checksum(path: Path) -> str:
    """Of the text, so that it holds whichever line ends a checkout gives the file."""
    return hashlib.sha256(path.read_text(encoding="utf-8").encode()).hexdigest()
