"""Search spaces, as an option's YAML gives them, and the candidates drawn from them."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import scipy

from learnlab.errors import Refusal
from learnlab.runs.config import Config
from learnlab.settings import Component, construct

EDGE = 0.05  # the share of a range, at either end, that counts as its edge

# Each scale's map to the line on which draws are uniform, and back.
_SCALES: dict[str, tuple[Any, Any]] = {
    "linear": (float, float),
    "log": (np.log, np.exp),
    "complement": (lambda value: -np.log1p(-value), lambda place: -np.expm1(-place)),  # log(1 - value)
}


class Range(Component):
    low: float
    high: float
    scale: Literal["log", "linear", "complement"] = "log"

    def value(self, share: float) -> float:
        """The value that far along the range, to four digits, so that it can be typed again."""
        forth, back = _SCALES[self.scale]
        exact = back((1 - share) * forth(self.low) + share * forth(self.high))
        return (
            round(1 - float(f"{1 - exact:.4g}"), 12) if self.scale == "complement" else float(f"{exact:.4g}")
        )

    def share(self, value: float) -> float:
        forth = _SCALES[self.scale][0]
        return (forth(value) - forth(self.low)) / (forth(self.high) - forth(self.low))


Space = dict[str, Range]
Candidate = dict[str, float]


def search_space(config: Config, prefix: str = "") -> Space:
    """The ranges under every `search` key of a config, by the dotted key that each is for."""
    space = {}
    for name, node in (config.get("search") or {}).items():
        key = f"{prefix}search.{name}"
        if name not in config:
            raise Refusal(f"{key} gives a range for {prefix}{name}, which is not a setting.")
        if node is not None:
            space[prefix + name] = found = construct(Range, node, key)
            undefined = (found.scale == "log" and found.low <= 0) or (
                found.scale == "complement" and found.high >= 1
            )
            if found.low >= found.high or undefined:
                raise Refusal(
                    f"{key} needs low < high, above 0 on a log scale and below 1 on a complement one."
                )
    for name, node in config.items():
        if name != "search" and isinstance(node, Mapping):
            space |= search_space(dict(node), f"{prefix}{name}.")
    return space


def candidates(space: Space, budget: int, seed: int) -> list[Candidate]:
    """Scrambled Halton points, which cover each range evenly. With nothing to tune, there is one."""
    if not space:
        return [{}]
    points = scipy.stats.qmc.Halton(len(space), seed=seed).random(budget)
    return [{key: space[key].value(u) for key, u in zip(space, point, strict=True)} for point in points]


def at_edge(space: Space, tried: list[Candidate], chosen: Candidate) -> list[str]:
    """The keys whose chosen value is the least or greatest tried, or lies close to an end of its range."""
    edges = []
    for key, span in space.items():
        values, share = [candidate[key] for candidate in tried], span.share(chosen[key])
        if chosen[key] in (min(values), max(values)) or min(share, 1 - share) < EDGE:
            edges.append(key)
    return edges
