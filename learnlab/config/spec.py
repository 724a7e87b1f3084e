"""The one description of a run. Hydra's overrides end here: all that follows reads and derives specs."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from learnlab.config.overrides import key_of, split
from learnlab.config.plain import Config, spelled, with_values

# What a run must leave. Each includes the ones before it.
Wanted = Literal["validation", "test", "model"]


class RunSpec(NamedTuple):
    """Its config alone decides the result. `config.components` gives that config's typed form."""

    path: Path
    config: Config  # resolved, with learnlab's classes named by their options
    overrides: Sequence[str] = ()  # the words after `learnlab train` that give this config
    config_dir: str | None = None  # the user's folder of options and code
    # Of a new spec: the keys whose values differ from the chosen options' defaults.
    changed: Sequence[str] = ()
    wants: Wanted = "model"

    @property
    def typed(self) -> dict[str, str]:
        """What its overrides give each key or group, as text."""
        return {key_of(word): split(word)[1] for word in self.overrides}

    def value(self, key: str) -> Any:
        """That of a dotted key. None if there is none."""
        node: Any = self.config
        for name in key.split("."):
            node = (node or {}).get(name)
        return node

    def derived(self, values: Mapping[str, Any]) -> "RunSpec":
        """With other values for some dotted keys."""
        kept = [word for word in self.overrides if split(word)[0].removesuffix("=") not in values]
        added = [f"{key}={spelled(value)}" for key, value in values.items()]
        return self._replace(config=with_values(self.config, values), overrides=kept + added)
