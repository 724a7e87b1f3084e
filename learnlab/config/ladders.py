"""What a ladder's YAML says, and the runs that it stands for."""

from collections.abc import Collection
from typing import Annotated, Any

import pydantic
from omegaconf import DictConfig

from learnlab.config.arguments import Arguments
from learnlab.config.composition import Specs, plain
from learnlab.config.overrides import group_of, typed_keys
from learnlab.config.plain import Config
from learnlab.config.plans import checked_overrides
from learnlab.config.spec import RunSpec
from learnlab.errors import Refusal
from learnlab.interfaces import Model, Optimizer
from learnlab.settings import Component, Count, Positive, build, construct, locate


class Ladder(Component):
    rungs: dict[Any, Any]
    overrides: Any = None
    lengths: Annotated[tuple[Positive, ...], pydantic.Field(max_length=12)] = (0.25, 0.5, 1.0, 2.0, 4.0)
    methods: dict[Any, Any] | None = None  # baselines, whose results may be stored
    seeds: Count | None = None
    budget: Count | None = None
    reference: str | None = None
    repeats_text: bool = False  # see LadderPlan

    def workloads(self) -> dict[Any, list[str]]:
        """Each rung's overrides, after the ladder's."""
        if len(self.rungs) < 2 or not set(self.lengths) - {1}:
            raise Refusal("A ladder needs two or more rungs, and among its lengths one other than 1.")
        shared = checked_overrides(self.overrides or [], "ladder.overrides")
        return {
            name: shared + checked_overrides(own, f"ladder.rungs.{name}") for name, own in self.rungs.items()
        }


def ladder_of(config: DictConfig) -> Ladder:
    return construct(Ladder, plain(config, only=["ladder"])["ladder"], "ladder")


def mup_values(first: Config, config: Config, changed: Collection[str]) -> dict[str, Any]:
    """Those that put a rung's run under muP, from the `first` rung's model. Keys that were `changed` stay."""
    if not first.get("model"):
        return {}
    size = build(Model, first["model"], "model").mup_size()
    if not size.width or (
        "train.parameterization" in changed and config["train"]["parameterization"] != "mup"
    ):
        return {}
    values = {"train.parameterization": "mup"} | {f"train.base_{k}": own for k, own in size._asdict().items()}
    return {key: value for key, value in values.items() if value and key not in changed}


def rung_specs(config: DictConfig, arguments: Arguments) -> list[RunSpec]:
    """A run on each rung of the config's ladder, with the command's other overrides, as `scale` makes it."""
    made, specs = Specs(arguments), list[RunSpec]()
    for overrides in ladder_of(config).workloads().values():
        words = [*overrides, *arguments.without("ladder")]
        optimizer = locate(Optimizer, made.defaults(words)["optimizer"], "optimizer")
        if optimizer.scheduled or "optimizer" not in typed_keys(words):
            spec = made.composed(["schedule=cosine", *words])
        else:
            spec = made.composed([word for word in words if group_of(word) != "schedule"])
        specs.append(spec.derived(mup_values((specs or [spec])[0].config, spec.config, spec.changed)))
    return specs
