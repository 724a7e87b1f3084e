"""From Hydra's configs and sweep overrides to plain specs."""

import contextlib
import functools
import glob
import itertools
import math
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, cast

from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import OverrideType
from hydra.types import RunMode
from omegaconf import MISSING, DictConfig, OmegaConf

from learnlab._system.files import absolute
from learnlab.config.arguments import Arguments, Loader, arguments_of, compose, explained
from learnlab.config.hydra_private import get_overrides_dirname
from learnlab.config.overrides import key_of, parsed, parses, split
from learnlab.config.plain import MAX_TRIALS, Config, leaves
from learnlab.config.spec import RunSpec
from learnlab.errors import Refusal

_PATHS = (
    *(
        ("dataset", key)
        for key in ("path", "val_path", "test_path", "labels_path", "test_labels_path", "tokenizer")
    ),
    ("model", "pretrained"),
    ("train", "init_from"),
)
_TOKENIZERS = ("auto", "characters", "bytes")


def plain(config: DictConfig, only: Sequence[str] | None = None) -> dict[str, Any]:
    """The task's own keys, resolved. Paths are made absolute, so that a run resumes from anywhere."""

    def resolved(value: Any) -> Any:
        is_node = OmegaConf.is_config(value)
        return OmegaConf.to_container(value, resolve=True, throw_on_missing=True) if is_node else value

    keys = {str(key): resolved(config[key]) for key in only or config if key != "hydra"}
    for group, key in _PATHS:
        node = keys.get(group)
        name = node.get(key) if isinstance(node, dict) else None
        # What names nothing on disk stays as typed: a mistake to report, a URL, or a name on a hub.
        is_name = isinstance(name, str | int) and name not in (
            "",
            *(_TOKENIZERS if key == "tokenizer" else ()),
        )
        is_pattern = is_name and key.endswith("path") and any(glob.iglob(str(name)))  # noqa: PTH207
        if is_pattern or (is_name and absolute(str(name)).exists()):
            keys[group][key] = str(absolute(str(name)))
    return keys


def hydra_config() -> DictConfig:
    """Inside a task: the part of the command's config that Hydra keeps from it."""
    return cast(DictConfig, HydraConfig.instance().cfg)


@contextlib.contextmanager
def restoring_hydra_config() -> Iterator[None]:
    """The caller may be a Hydra application itself, and must get its own config back."""
    callers = HydraConfig.instance().cfg
    try:
        yield
    finally:
        HydraConfig.instance().cfg = callers


def is_multirun(config: DictConfig) -> bool:
    return config.hydra.mode == RunMode.MULTIRUN


def choice(config: DictConfig, group: str) -> str | None:
    """The option that a composed config has from a group, such as hydra/launcher."""
    return config.hydra.runtime.choices.get(group)


def requests_gpu(config: DictConfig) -> bool:
    """By any of submitit's keys for that."""
    launcher = config.hydra.launcher
    given = {key: launcher.get(key) for key in ("gpus_per_node", "gpus_per_task", "gres")}
    given |= dict(launcher.get("additional_parameters") or {})
    return any(
        value and ("gpus" in key or (key == "gres" and "gpu" in value)) for key, value in given.items()
    )


def task_overrides(hydra: Any) -> list[str]:
    """The overrides as they were typed, with interpolations left as they are."""
    return cast(list[str], OmegaConf.to_container(hydra.overrides.task))


def _is_choice(loader: Loader, override: str) -> bool:
    """Whether it chooses from a group, where others set a value."""
    if not parses(override):
        return False
    read = parsed(override)
    is_group = read.key_or_group.partition("/")[0] in _groups(loader) and "." not in read.key_or_group
    return read.package is not None or (is_group and not isinstance(read.value(), dict))


@functools.lru_cache(maxsize=4)
def _groups(loader: Loader) -> set[str]:
    return set(loader.list_groups(""))


class Specs:
    """Makes specs of the configs that one command composes."""

    def __init__(
        self, arguments: Arguments, in_comparison: bool = False, is_sent_to_gpu: bool = False
    ) -> None:
        self._arguments, self._loader = arguments, arguments.loader()
        self._context = in_comparison, is_sent_to_gpu
        self._compose_once = functools.cache(self._compose)  # composing takes a tenth of a second

    def of(
        self, config: DictConfig, overrides: Sequence[str], path: Path = Path(), swept: Collection[str] = ()
    ) -> RunSpec:
        """`config` was composed from `overrides`, in a sweep over any `swept` keys."""
        # It imports JAX, which must wait until hydra.job.env_set has been applied.
        from learnlab.config.defaults import fair_values, resolve_defaults

        changed = []
        if not all(_is_choice(self._loader, word) for word in overrides):
            defaults = dict(leaves(self.defaults(overrides, config.hydra.job.config_name)))
            changed = [key for key, own in leaves(_written(config)) if own != defaults.get(key, MISSING)]
        task = plain(config)
        spec = RunSpec(path, task, overrides, self._arguments.config_dir, changed)
        spec = spec.derived(fair_values(task, swept) if swept else {})
        resolved = resolve_defaults(spec.config, changed, config.hydra.runtime.choices, *self._context)
        return spec._replace(config=resolved)

    def composed(self, overrides: Sequence[str]) -> RunSpec:
        """The spec of `learnlab train` with these overrides."""
        with explained("train", self._arguments._replace(overrides=list(overrides), config_name=None)):
            return self.of(self._compose_once("train", *overrides), overrides)

    def defaults(self, overrides: Sequence[str], name: str = "train") -> Config:
        """The config that their choices of options give, before any value is set."""
        choices = [word for word in overrides if _is_choice(self._loader, word)]
        with explained("train", self._arguments._replace(overrides=choices, config_name=None)):
            return _written(self._compose_once(name, *choices))

    def _compose(self, name: str, *overrides: str) -> DictConfig:
        return compose(self._loader, name, overrides)


def _written(config: DictConfig) -> Config:
    """The task's own keys, with their values as they are written."""
    own = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
    return cast(Config, OmegaConf.to_container(own))


def run_spec(config: DictConfig) -> RunSpec:
    HydraConfig.instance().set_config(config)  # for ${hydra:...} in the user's values
    return Specs(arguments_of(config)).of(
        config, task_overrides(config.hydra), absolute(config.hydra.run.dir)
    )


def grid(loader: Loader, arguments: Sequence[str]) -> list[list[str]]:
    """Every combination of the swept values, in the order of Hydra's basic sweeper."""
    axes: dict[str, list[str]] = {}
    for override in OverridesParser.create(config_loader=loader).parse_overrides(list(arguments)):
        key = override.get_key_element()
        if not override.is_sweep_override():
            axes[key] = [str(override.input_line)]
        elif override.is_discrete_sweep():
            axes[key] = [
                f"{key}={value}"
                for value in itertools.islice(override.sweep_string_iterator(), MAX_TRIALS + 1)
            ]
        else:
            raise Refusal(
                f"{override.input_line} is continuous. List its values, or choose another hydra/sweeper."
            )
        if not axes[key]:
            raise Refusal(f"{override.input_line} has no values, so the sweep would be empty.")
    if math.prod(map(len, axes.values())) > MAX_TRIALS:
        raise Refusal(
            f"The sweep has more than {MAX_TRIALS:,} trials, which is the limit. Split it in parts."
        )
    return [list(job) for job in itertools.product(*axes.values())]


def sweep_specs(
    loader: Loader, master: DictConfig, jobs: Sequence[Sequence[str]], first: int
) -> list[RunSpec]:
    """Composing takes a tenth of a second, so do it once for each choice of options, and patch the values."""

    def is_value(text: str) -> bool:
        is_plain = parsed(text).type != OverrideType.DEL and not isinstance(parsed(text).value(), dict)
        return is_plain and not _is_choice(loader, text)

    root, made = absolute(master.hydra.sweep.dir), Specs(arguments_of(master), False, requests_gpu(master))
    composed: dict[tuple[str, ...], tuple[DictConfig, bool]] = {}
    specs, swept = [], swept_keys(master)
    for number, job in enumerate(jobs, first):
        values = [parsed(text) for text in job if is_value(text)]
        # A deletion or a merged dictionary may undo a value that stands before it: no patching then.
        ordered = any(text.startswith("~") or isinstance(parsed(text).value(), dict) for text in job)
        shape = tuple(split(text)[0] if is_value(text) and not ordered else text for text in job)
        if shape not in composed:
            config = loader.load_sweep_config(master, list(job))
            composed[shape] = config, "${hydra:" in str(_written(config))
        config, reads_hydra = composed[shape]
        OmegaConf.set_readonly(config.hydra, False)  # HydraConfig.set_config locks it
        for override in [] if ordered else values:
            OmegaConf.update(config, override.key_or_group, override.value(), force_add=True)
        details = config.hydra.job
        details.id, details.num = str(number), number
        details.override_dirname = get_overrides_dirname(
            [parsed(text) for text in job], **details.config.override_dirname
        )
        if reads_hydra or any("${hydra:" in text for text in job):
            HydraConfig.instance().set_config(config)
        specs.append(made.of(config, job, absolute(root / str(config.hydra.sweep.subdir)), swept))
    return specs


def swept_keys(config: DictConfig) -> set[str]:
    """Those to which a command gives several values."""
    typed = {own.key_or_group for own in map(parsed, config.hydra.overrides.task) if own.is_sweep_override()}
    return typed | set(config.hydra.sweeper.get("params") or ())


def launcher_overrides(config: DictConfig) -> list[str]:
    return [word for word in config.hydra.overrides.hydra if "launcher" in split(word)[0]]


def is_typed(config: DictConfig, key: str) -> bool:
    """Whether the command line has this key of its own, or of Hydra's."""
    return key in map(key_of, (*config.hydra.overrides.task, *config.hydra.overrides.hydra))
