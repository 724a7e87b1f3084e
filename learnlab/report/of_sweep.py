"""A sweep's part of a report. It is ranked without test data, which is shown for the winner alone."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable
from typing import Any

import pandas as pd

from learnlab.config.commands import train_command
from learnlab.errors import Refusal
from learnlab.report.bands import band
from learnlab.report.labels import metric_label
from learnlab.report.learning_curve import EXAMPLES, draw_learning_curve, learning_curve
from learnlab.report.records import Found, StoredTrial, read_trials, tally
from learnlab.report.remarks import on_metrics
from learnlab.report.scaling_figures import draw_transfer
from learnlab.report.section import LISTED, Result, Section
from learnlab.report.sensitivity import draw_sensitivity, is_numeric, method_names
from learnlab.report.style import COLOURS, DASHES, Look, Palette
from learnlab.report.tables import Table, cell
from learnlab.runs.sweep import (
    Ranking,
    Summary,
    ranking_warnings,
    swept_settings,
    unless_missing,
)
from learnlab.studies.search import LEARNING_RATE

MAX_BANDS = len(COLOURS)
MAX_KEYS = 6
MAX_CHOICES = 24  # of a key whose values are not numbers
_ON_BANDS = "Lines are means over seeds; bands run from the lowest seed to the highest."
_WIDTHS = ("model.width", "model.hidden")
_TESTS = ("test_accuracy", "test_loss", "test_bits_per_byte")


class SweepResult(Result):
    def __init__(self, found: Found, metric: str | None = None) -> None:
        """`metric` is that of a comparison that the sweep is part of, which shows no test metric of it."""
        if not (trials := read_trials(found.path)):
            raise Refusal(f"{found.path / 'sweep.json'} lists no trials.")
        specs = [trial.spec for trial in trials]
        super().__init__(found, trials, train_command(specs))
        self._values = values = swept_settings(specs)
        self.keys = [key for key in values[0] if key != "seed"]
        labels = [
            {"trial": int(trial.name) if trial.name.isdecimal() else trial.name, "status": trial.status} | own
            for trial, own in zip(self.trials, values, strict=True)
        ]
        outcomes = [vars(trial.outcome) for trial in self.trials]
        ranking = Ranking.of(outcomes)
        for name in {metric, f"val_{metric}"} & {name for own in outcomes for name in own["metrics"]}:
            ranking = Ranking(name, any(name in own["maximized"] for own in outcomes))
        columns = [ranking.column or LISTED[0], *filter(None, (own["ranked_by"] for own in outcomes))]
        self._tests = [] if metric else [*_TESTS, *(f"test_{name.removeprefix('val_')}" for name in columns)]
        # A perplexity marks a language model.
        wanted = dict.fromkeys([*LISTED, *columns, *self._tests, "val_perplexity"])
        metrics = pd.DataFrame([trial.outcome.metrics for trial in trials], columns=[*wanted], dtype=float)
        metrics = metrics.dropna(axis="columns", how="all")
        self.summary = Summary(pd.DataFrame(labels).join(metrics), list(values[0]), ranking, outcomes)

        # A setting is the trials that differ only in their seed. Its number is that of its first trial.
        firsts: dict[tuple[Any, ...], int] = {}
        self._setting_of = [
            firsts.setdefault(tuple(own[key] for key in self.keys), number)
            for number, own in enumerate(values)
        ]
        self._seeds: dict[int, list[StoredTrial]] = defaultdict(list)
        for setting, trial in zip(self._setting_of, self.trials, strict=True):
            self._seeds[setting].append(trial)
        self._metrics = metrics.groupby(self._setting_of)
        self._means = self.summary.seed_means()
        self._problems = self.summary.by_problem()
        means = [part._replace(table=part.seed_means()) for part in self._problems.values()]
        self._ranking = _best_first(means)
        self._winners = {winner: part for part in means for winner in part.ranked().index[:1]}
        self.ranked_by = self.summary.criterion
        if self._winners and len(means) == 1:
            self.scores = self._means.loc[self._ranking[0]].to_dict()

    def fill(self) -> None:
        if criteria := dict.fromkeys(part.criterion for part in self._problems.values() if part.criterion):
            has_validation = any(name.startswith("val_") for name in self._means)
            self.facts["ranked by"] = ", ".join(criteria) + (
                "" if has_validation else " (no validation data)"
            )
        if len(self._problems) > 1:
            self.notes.append("Each workload or dataset is ranked by itself.")
        for winner, part in self._winners.items():
            seeds = len(self._seeds[winner])
            which = f"The best of {len(part.table):,} settings is {self._label(winner)}. "
            means = f" These are means over {seeds} seeds." if seeds > 1 else ""
            scores = on_metrics(part.table.loc[winner].to_dict(), part.criterion)
            self.answers.append((which if self.keys else "") + scores + means)
        self.notes += ranking_warnings(self.summary)
        if not self.command:
            self.notes.append("The trials are not a grid, so each row has a command of its own.")
        has_seeds = len(self._seeds) < len(self.trials)
        if has_seeds:
            self.tables.append(self.settings_table())
        self.tables.append(self._trials_table()._replace(folded=has_seeds))
        best = self._ranking[:MAX_BANDS]
        caption = _ON_BANDS if has_seeds else ""
        if len(best) < len(self._ranking):
            caption = f"The best {len(best)} of {len(self._ranking):,} settings. {caption}"
        looks = self._looks(best)
        self.add_bands([band(self._label(s), self._seeds[s], looks.get(s)) for s in best], caption)
        caption = (
            "The final result against each swept key. A dot is a trial, and a line a method's mean over "
            "seeds, at the best of its other keys."
        )
        self.add_sensitivity(self, "sensitivity", caption, self.palette)
        self._add_transfer()
        if self.keys == [EXAMPLES] and not (curve := learning_curve(self.trials)).empty:
            caption = f"The learning curve, with any bounds from `learnlab eval analysis=bound`. {_ON_BANDS}"
            self.add_chart("learning-curve", caption, draw_learning_curve, curve=curve)

    def settings_table(self) -> Table:
        frame = self.summary.table.loc[self._ranking, self.keys]
        frame["seeds"] = [tally(self._seeds[setting]) for setting in self._ranking]
        spreads = unless_missing(self._metrics, "std")
        for name in self._means:
            shown = list(self._winners) if name in self._tests else self._ranking
            frame[name] = self._means.loc[shown, name]
            if name in (self.ranked_by, "test_accuracy"):
                frame[f"{name} sd"] = spreads.loc[shown, name]
        frame["command"] = [
            train_command([trial.spec for trial in self._seeds[setting]]) for setting in self._ranking
        ]
        return Table("settings", "Settings, best first: means over seeds", frame, page=self._labelled(frame))

    def add_sensitivity(
        self, section: Section, name: str, caption: str, palette: Palette, only: Container[str] | None = None
    ) -> None:
        table, wanted = self.summary.table, [key for key in self.keys if only is None or key in only]
        keys = [k for k in wanted if is_numeric(table[k]) or table[k].nunique() <= MAX_CHOICES]
        keys = keys[:MAX_KEYS]
        if not keys or self.ranked_by is None:
            return
        if left := [key for key in wanted if key not in keys]:
            caption += f" Not drawn: {', '.join(left)}."
        section.add_chart(name, caption, draw_sensitivity, summary=self.summary, keys=keys, palette=palette)

    def _add_transfer(self) -> None:
        """For a sweep over width and learning rate: a line a width, and a panel for each method."""
        key = next((key for key in _WIDTHS if key in self.keys), None)
        loss = next((name for name in ("val_loss", "objective") if name in self._means), None)
        rates = self.summary.table.get(LEARNING_RATE)
        if not key or not loss or rates is None or not is_numeric(rates):
            return
        others = self.summary._replace(swept=[own for own in self.summary.swept if own != key])
        rows = self.summary.table.assign(loss=self._means[loss], method=method_names(others))
        panels = {
            str(method): own.pivot_table("loss", LEARNING_RATE, key, "min", sort=False)
            .sort_index()
            .rename(columns=lambda width: f"width {width}")
            for method, own in rows.dropna(subset="loss").groupby("method", sort=False)
        }
        if not panels or rows[key].nunique() > MAX_CHOICES:
            return
        caption = "Loss against learning rate, at the best of any other keys. A ring marks each width's best."
        labels = {"x_label": "learning rate", "y_label": metric_label(loss)}
        self.add_chart("transfer", caption, draw_transfer, panels=panels, **labels)

    def _looks(self, settings: list[int]) -> dict[int, Look]:
        """Where methods are swept, a setting has its method's colour, and dashes of its own."""
        methods, drawn, looks = method_names(self.summary), Counter[str](), {}
        self.palette.add(filter(None, methods))
        for setting in settings if methods.any() else ():
            colour = self.palette[methods[setting]].colour
            looks[setting] = Look(colour, DASHES[drawn[colour]])
            drawn[colour] += 1
        return looks

    def _trials_table(self) -> Table:
        frame = self.summary.table.copy()
        others = [setting not in self._winners for setting in self._setting_of]
        frame.loc[others, [name for name in frame if name in self._tests]] = float("nan")
        if any(trial.timed for trial in self.trials):
            frame["seconds"] = pd.Series([trial.seconds for trial in self.trials], dtype=float)
        frame["command"] = [train_command([trial.spec]) for trial in self.trials]
        frame = frame.loc[_best_first(self._problems.values())]
        return Table("trials", "Trials, best first", frame, page=self._labelled(frame))

    def _labelled(self, frame: pd.DataFrame) -> pd.DataFrame:
        return frame.rename(columns=lambda name: name if name in self.keys else metric_label(name))

    def _label(self, setting: int) -> str:
        values = self._values[setting]
        return ", ".join(f"{key}={cell(values[key]).text}" for key in self.keys) or "all seeds"


def _best_first(parts: Iterable[Summary]) -> list[int]:
    """The rows' labels, a part at a time: its best first, and last those with nothing to rank by."""
    return [row for part in parts for row in dict.fromkeys([*part.ranked().index, *part.table.index])]
