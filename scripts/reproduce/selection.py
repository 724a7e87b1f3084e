"""Choose one setting from a grid on seed 0, then run it on fresh seeds."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import pandas as pd
from harness import Lab, listed

import learnlab


class Repeats(NamedTuple):
    history: pd.DataFrame  # a row an evaluation
    final: pd.DataFrame  # a row a seed, with the test metrics, and `chosen` and `at_edge` after tuning
    runs: list[Any]


def repeated(lab: Lab, name: str, overrides: str, seed: str = "seed") -> Repeats:
    """Three runs, on seeds that no tuning has seen."""
    history = lab.sweep(name, f"{overrides} {seed}={lab.sized('1,2,3', '1')}")
    final = lab.summary(name)
    return Repeats(history, final, [learnlab.load(lab.folder / name / str(trial)) for trial in final.trial])


def chosen(lab: Lab, name: str, overrides: str, key: str, grid: Sequence[float], by: str) -> float:
    """The value of `key` with the best final `by`, which is a validation or a training metric."""
    if lab.quick and len(grid) > 2:  # a search costs a compilation, so the quick mode makes only the shortest
        return grid[1]
    lab.sweep(f"{name}-tuning", f"{overrides} {key}={listed(grid)} train.eval_every=1000000000")
    scores = lab.summary(f"{name}-tuning")[by]
    return grid[scores.idxmax() if by.endswith("accuracy") else scores.idxmin()]


def tuned(
    lab: Lab, name: str, overrides: str, key: str, grid: Sequence[float], by: str, then: str = ""
) -> Repeats:
    """`then` holds overrides for the fresh seeds alone."""
    value = chosen(lab, name, overrides, key, grid, by)
    repeats = repeated(lab, name, f"{overrides} {key}={value} {then}")
    return repeats._replace(final=repeats.final.assign(chosen=value, at_edge=value in (grid[0], grid[-1])))


def edge_note(final: pd.DataFrame) -> str:
    """A sentence to append, naming each method whose grid may have been too narrow."""
    names = final.method[final.at_edge.eq(True)].unique()
    return f" The best setting lay at an end of the grid for {', '.join(names)}." if len(names) else ""


def stacked(parts: dict[Any, pd.DataFrame], *names: str) -> pd.DataFrame:
    """One table, with the keys of `parts` in the columns `names`."""
    return pd.concat(parts, names=names).reset_index(list(names)).reset_index(drop=True)
