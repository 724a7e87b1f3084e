"""Lists the runs under a folder, with the settings in which they differ and their results."""

import datetime
import difflib
import fnmatch
import operator
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from learnlab._system.files import is_file_target
from learnlab.config.plain import Config, is_setting, leaves, spelled
from learnlab.errors import Refusal
from learnlab.options import import_path, options
from learnlab.report.labels import value_text
from learnlab.report.records import DAMAGE, KINDS, Found, StoredTrial, find, read_trial, read_trials
from learnlab.studies.imported.folder import ImportedFolder

OWN_COLUMNS = ("folder", "kind", "started", "status", "step", "steps", "result")
_GROUPS = ("workload", "dataset", "model", "optimizer", "schedule", "loss", "posterior")
_COMBINED_GROUPS = ("regularizer", "monitor")  # a run may have several options of each
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class Entry(NamedTuple):
    facts: dict[str, Any]  # by OWN_COLUMNS
    settings: dict[str, Any]  # each group's option, and every key of the config
    typed: list[str]  # the keys of `settings` that its command gave
    metrics: dict[str, Any]

    @property
    def values(self) -> dict[str, Any]:
        return self.settings | self.metrics | self.facts


class Listing(NamedTuple):
    table: pd.DataFrame
    differences: list[dict[str, Any]]  # of each row: the differing settings that were not left at a default


def listing(root: Path, filters: Sequence[str] = (), sort: str | None = None) -> Listing:
    """List the runs at or below `root` that pass every filter, newest first or by the key `sort`."""
    entries = [entry for found in find(root) for entry in _entries(found, root)]
    known = {key for entry in entries for key in entry.values} | {*OWN_COLUMNS}
    tests = [_filter(text, known) for text in filters]
    entries = [entry for entry in entries if all(test(entry.values) for test in tests)]
    for order in dict.fromkeys(["-started", sort or "-started"]):
        _require_known(key := order.removeprefix("-"), known)
        values = pd.Series([entry.values.get(key) for entry in entries])
        values = values.map(str, na_action="ignore") if values.dtype == object else values
        entries = [entries[n] for n in values.sort_values(ascending=key == order, kind="stable").index]
    chosen, hidden = _differing(entries)
    rows = [e.facts | {key: e.settings.get(key) for key in chosen + hidden} | e.metrics for e in entries]
    columns = dict.fromkeys([*OWN_COLUMNS, *chosen, *hidden, *(key for e in entries for key in e.metrics)])
    differences = [
        {key: e.settings[key] for key in chosen + hidden if key in e.settings and key in (*e.typed, *hidden)}
        for e in entries
    ]
    return Listing(pd.DataFrame(rows, columns=list(columns)), differences)


def _entries(found: Found, root: Path) -> Iterator[Entry]:
    """A sweep gives its trials. A comparison or a scaling study is one entry, unless it is `root` itself."""
    try:
        if found.kind == "run":
            yield _of_run(read_trial(found.path, found.name), "run")
        elif found.kind == "sweep":
            yield from (_of_run(trial, "trial") for trial in read_trials(found.path))
        elif found.kind == "results":
            result = f"{ImportedFolder(found.path).record().rows['runs']:,} runs made elsewhere"
            yield Entry(_facts(found.path, found.kind, "finished") | {"result": result}, {}, [], {})
        elif found.path == root:
            for manifest in sorted(root.rglob("sweep.json")):
                yield from _entries(Found(manifest.parent, "sweep", ""), root)
        else:
            yield _of_study(found)
    except DAMAGE:
        yield Entry(_facts(found.path, found.kind, "damaged"), {}, [], {})


def _of_run(trial: StoredTrial, kind: str) -> Entry:
    spec, outcome = trial.spec, trial.outcome
    metrics = {name: value for name, value in outcome.metrics.items() if value is not None}
    result = ""
    if (name := outcome.ranked_by or "") in metrics:
        result = f"{name}={value_text(name, metrics[name])}"
    facts = _facts(spec.path, kind, trial.status, outcome.started)
    typed = spec.typed
    settings = _settings(spec.config, typed)
    if code := outcome.environment.get("code_checksum"):
        settings["code"] = "+".join(checksum[:6] for checksum in code.values())
    settings |= {key: value for key, value in typed.items() if key == "experiment"}
    facts |= {"step": outcome.step, "steps": outcome.steps, "result": result}
    return Entry(facts, settings, [key for key in typed if key in settings], metrics)


def _of_study(found: Found) -> Entry:
    folder = KINDS[found.kind](found.path)
    methods, is_finished = folder.plan().extent.methods, folder.is_finished()
    result = f"{len(methods)} methods"
    if found.kind == "comparison" and (tables := folder.tables()):
        first = (tables.comparison if tables.overall is None else tables.overall).iloc[0]
        if first["verdict"] not in ("diverged", "collapsed") and not first.get("failed"):
            result = f"{first['method']} leads {result}"
    facts = _facts(found.path, found.kind, "finished" if is_finished else "unfinished")
    return Entry(facts | {"result": result}, {}, [], {})


def _facts(path: Path, kind: str, status: str, started: datetime.datetime | None = None) -> dict[str, Any]:
    """Without a recorded start, the date is that of the folder's last change. Either is in local time."""
    changed = next(place for place in (path, *path.parents) if place.exists()).stat().st_mtime
    date = datetime.datetime.fromtimestamp(started.timestamp() if started else int(changed))
    return {"folder": str(path), "kind": kind, "started": date, "status": status}


def _settings(config: Config, typed: dict[str, str]) -> dict[str, Any]:
    values = {key: value for key, value in leaves(config) if is_setting(key) and "_target_" not in key}
    chosen = {
        group: _option_name(group, config[group], typed.get(group)) for group in _GROUPS if config.get(group)
    }
    chosen |= {group: "+".join(config.get(group) or ["none"]) for group in _COMBINED_GROUPS}
    return chosen | {
        key: spelled(value) if isinstance(value, list) else value
        for key, value in values.items()
        if key not in ("format", *chosen) and not key.startswith("logger.")
    }


def _option_name(group: str, node: Config, typed: str | None) -> str:
    """Name the built-in option that has this class, or else the user's option, file or class."""
    target = str(node.get("_target_"))
    if target in options(group):
        return typed if typed and import_path(group, typed) == import_path(group, target) else target
    if is_file_target(target):
        return Path(target).name.partition(":")[0]
    return typed or target.rpartition(".")[2].lower()


def _differing(entries: Sequence[Entry]) -> tuple[list[str], list[str]]:
    """Find the options and typed keys that differ, and any other key that tells runs equal in those apart."""
    runs = [entry for entry in entries if entry.settings]

    def varies(key: str, among: Sequence[Entry]) -> bool:
        return len({repr(entry.settings.get(key)) for entry in among}) > 1

    chosen = ["experiment", *_GROUPS, *_COMBINED_GROUPS, *(key for entry in runs for key in entry.typed)]
    keys = [key for key in dict.fromkeys(chosen) if varies(key, runs)]
    alike: dict[str, list[Entry]] = {}
    for entry in runs:
        alike.setdefault(repr([entry.settings.get(key) for key in keys]), []).append(entry)
    others = dict.fromkeys(key for entry in runs for key in entry.settings if key not in keys)
    return keys, [key for key in others if any(varies(key, group) for group in alike.values())]


def _filter(text: str, known: set[str]) -> Callable[[dict[str, Any]], bool]:
    """Parse KEY=A,B (with * and ? as wildcards), KEY!=A,B, or KEY<X with <, <=, > or >=."""
    if not (match := re.fullmatch(r"\s*([\w./]+)\s*(!=|<=|>=|==?|<|>)\s*(.+)", text)):
        raise Refusal(
            f"Cannot read the filter {text}. Write KEY=VALUE, KEY!=VALUE or, in quotes, 'KEY<VALUE'."
        )
    key, sign, wanted = match.groups()
    _require_known(key, known)
    if sign not in _ORDERS:
        choices = re.findall(r"(?:\[[^]]*\]|[^,])+", wanted)
        return lambda values: any(_matches(values.get(key), one) for one in choices) != (sign == "!=")
    try:
        bound: Any = pd.Timestamp(wanted).tz_localize(None) if key == "started" else _number(wanted)
    except ValueError:
        kind = "a date" if key == "started" else "a number"
        raise Refusal(f"In {text}, {wanted} must be {kind}.") from None
    kinds = datetime.datetime | int | float
    return lambda values: isinstance(values.get(key), kinds) and _ORDERS[sign](values[key], bound)


def _matches(value: Any, pattern: str) -> bool:
    if isinstance(value, datetime.datetime):
        return str(value).startswith(pattern)
    if type(value) in (int, float):
        return bool(value == pd.to_numeric(pattern, errors="coerce"))
    text = value if isinstance(value, str) else spelled(value)
    return fnmatch.fnmatchcase(text, pattern.replace("[", "[[]"))


def _number(text: str) -> float:
    return float(text.removesuffix("%")) / 100 if text.endswith("%") else float(text)


def _require_known(key: str, known: set[str]) -> None:
    if key not in known:
        nearest = ", ".join(difflib.get_close_matches(key, known, n=5, cutoff=0.4)) or "none"
        raise Refusal(f"None of these runs has the key {key}. The nearest are: {nearest}.")
