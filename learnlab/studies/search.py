"""Search spaces, as an option's YAML gives them, and the candidates drawn from them."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal, get_args

import numpy as np
import pydantic
import scipy

from learnlab.config.components import Train
from learnlab.config.plain import Config, spelled
from learnlab.errors import Refusal
from learnlab.interfaces.roles import RoleName
from learnlab.settings import Component, construct, locate, schemas

EDGE = 0.05  # the share of a range, at either end, that counts as its edge
ENDS = ("low", "high")
LEARNING_RATE = "optimizer.lr"
MAX_DECADES = 9  # by which an end of a logarithmic range may expand

# Each scale's map to the line on which draws are uniform, and back.
_SCALES: dict[str, tuple[Any, Any]] = {
    "linear": (np.float64, np.float64),
    "log": (np.log, np.exp),
    "complement": (lambda value: -np.log1p(-value), lambda place: -np.expm1(-place)),  # log(1 - value)
}


class Range(Component):
    low: float
    high: float
    scale: Literal["log", "linear", "complement"] = "log"
    whole: bool = False  # set for an integer setting
    capped: bool = False  # set where the optimizer accepts no value above `high`
    replaces: str | None = None  # a setting that is tuned in its place if an override gives it, or its range
    expands: tuple[str, ...] = ()  # the ends, `low` or `high`, that the adaptive tuner may search beyond
    adaptive_only: bool = False  # whether tuner=random leaves the setting as it is

    @property
    def reach(self) -> tuple[float, float]:
        """The least and the greatest share of the range that may be tried."""
        if self.scale == "log":
            low, high = self.low / 10**MAX_DECADES, self.high * 10**MAX_DECADES
        elif self.scale == "complement":
            low, high = min(self.low, 0.0), 1 - (1 - self.high) / 100
        else:
            low, high = 2 * self.low - self.high, 2 * self.high - self.low
            low = max(low, 0.0) if self.low >= 0 else low
        return (
            self.share(low) if "low" in self.expands else 0.0,
            self.share(high) if "high" in self.expands and not self.capped else 1.0,
        )

    @property
    def is_logarithmic(self) -> bool:
        return self.scale == "log" and self.low > 0

    @property
    def _maps(self) -> tuple[Any, Any]:
        """A log scale from 0 is that of the value plus a thousandth of `high`."""
        if self.scale != "log" or self.low:
            return _SCALES[self.scale]
        offset = self.high / 1000
        return (lambda value: np.log1p(value / offset)), (lambda place: offset * np.expm1(place))

    def is_last_possible(self, end: str) -> bool:
        """Whether the setting takes no value beyond this end."""
        return self.low == (1 if self.whole else 0) if end == "low" else self.capped

    def value(self, share: float) -> float:
        """The value that far along the range, to four digits, so that it can be typed again."""
        forth, back = self._maps
        low, high = self.low, self.high
        if self.whole:  # each number, the two ends too, gets the stretch that rounds to it
            low, high = math.ceil(low) - 0.499, math.floor(high) + 0.499
        exact = back((1 - share) * forth(low) + share * forth(high))
        if self.whole:
            return round(float(exact))
        is_complement = self.scale == "complement"
        rounded = round(1 - float(f"{1 - exact:.4g}"), 12) if is_complement else float(f"{exact:.4g}")
        return min(max(rounded, low), high) if 0 <= share <= 1 else rounded

    def share(self, value: Any) -> Any:
        """The inverse of `value`, for a number or an array."""
        forth = self._maps[0]
        return (forth(value) - forth(self.low)) / (forth(self.high) - forth(self.low))


class Choices(Component):
    choices: Annotated[list[Any], pydantic.Field(min_length=1)]

    def value(self, share: float) -> Any:
        return self.choices[int(share * len(self.choices))]


Space = Mapping[str, Range | Choices]
Candidate = dict[str, Any]


def search_space(config: Config, prefix: str = "") -> dict[str, Range | Choices]:
    """The ranges and choices under every `search` key of a config, by the dotted key that each is for."""
    space = _searched(config, config.get("search") or {}, prefix, f"{prefix}search")
    for name, node in config.items():
        if name != "search" and isinstance(node, Mapping):
            space |= search_space(dict(node), f"{prefix}{name}.")
    return space


def dimension(node: Any, key: str) -> Range | Choices:
    """One entry of a search space. Choices replace a range, which an override cannot take away."""
    if isinstance(node, Mapping) and node.get("choices") is not None:
        of_range = ("low", "high", "scale", "expands", "adaptive_only")
        return construct(Choices, {k: v for k, v in node.items() if k not in of_range}, key)
    found = construct(Range, node, key)
    undefined = (found.scale == "log" and found.low < 0) or (found.scale == "complement" and found.high >= 1)
    if found.low >= found.high or undefined:
        raise Refusal(
            f"{key} needs low < high, not negative on a log scale, and below 1 on a complement one."
        )
    if not set(found.expands) <= set(ENDS):
        raise Refusal(f"{key}.expands must list ends of the range, as in [low,high].")
    if found.whole and (found.scale == "complement" or math.ceil(found.low) > found.high):
        raise Refusal(f"{key} is for whole numbers. Give a range that holds some, on a log or linear scale.")
    return found


def as_node(span: Range | Choices) -> dict[str, Any]:
    """The inverse of `dimension`."""
    return {
        key: list(value) if key == "expands" else value
        for key, value in dataclasses.asdict(span).items()
        if key not in ("capped", "replaces", "expands", "adaptive_only") or value
    }


def size(space: Space) -> float:
    """How many different candidates there are: infinitely many, unless every hyperparameter is discrete."""

    def values(span: Range | Choices) -> float:
        if isinstance(span, Choices):
            return len(set(map(repr, span.choices)))
        return (
            math.floor(span.high) - math.ceil(span.low) + 1 if span.whole and not span.expands else math.inf
        )

    return math.prod(map(values, space.values()))


def primary_keys(space: Space) -> set[str]:
    """Those to which a score is presumed sensitive: all but an optimizer's other hyperparameters."""
    return {key for key in space if key == LEARNING_RATE or not key.startswith("optimizer.")} or set(space)


def candidates(space: Space, budget: int, seed: int) -> list[Candidate]:
    """Scrambled Halton points, which cover each range evenly. With nothing to tune, there is one.

    A larger budget gives the same points first.
    """
    if not space:
        return [{}]
    points = scipy.stats.qmc.Halton(len(space), seed=seed).random(budget)
    return [{key: space[key].value(u) for key, u in zip(space, point, strict=True)} for point in points]


def at_edge(space: Space, tried: list[Candidate], chosen: Candidate) -> list[str]:
    """The keys whose chosen value is the least or greatest tried, or lies close to an end of its range."""
    edges = []
    for key, span in space.items():
        if isinstance(span, Range):
            values, share = [candidate[key] for candidate in tried], span.share(chosen[key])
            if chosen[key] in (min(values), max(values)) or min(share, 1 - share) < EDGE:
                edges.append(key)
    return edges


def _searched(settings: Config, search: Any, prefix: str, where: str) -> dict[str, Range | Choices]:
    if not isinstance(search, Mapping):
        raise Refusal(f"{where} must give settings their ranges, as in lr: {{low: 0.01, high: 1}}.")
    space: dict[str, Range | Choices] = {}
    if prefix == "optimizer." and isinstance(factors := settings.get("lr_scale") or {}, Mapping):
        settings = settings | {"lr_scale": dict.fromkeys(get_args(RoleName), 1.0) | dict(factors)}
    for name, node in search.items():
        if name not in settings:
            raise Refusal(f"{where}.{name} gives a range for {prefix}{name}, which is not a setting.")
        if node is None:
            continue
        if isinstance(settings[name], Mapping):  # such as optimizer.args
            space |= _searched(settings[name], node, f"{prefix}{name}.", f"{where}.{name}")
            continue
        if isinstance(node, Mapping) and node.get("choices") is None:
            node = {"whole": _is_integer(settings, name, prefix), **node}
        space[prefix + name] = dimension(node, f"{where}.{name}")
    return space


def _is_integer(settings: Config, name: str, prefix: str) -> bool:
    """By the setting's annotation where it has one, since YAML writes many a real number as 0 or 1."""
    if prefix == "train.":
        schema = schemas(Train).get(name, {})
    elif "_target_" in settings:
        schema = schemas(locate(Component, settings, prefix.rstrip("."))).get(name, {})
    else:
        return type(settings[name]) is int and prefix != "optimizer.lr_scale."
    kinds = {option.get("type") for option in schema.get("anyOf", [schema])}
    return "integer" in kinds and "number" not in kinds


def listed(values: Candidate) -> str:
    return " ".join(f"{key}={spelled(value)}" for key, value in values.items())
