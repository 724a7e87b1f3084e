"""From Hydra's configs and sweep overrides to plain requests."""

import contextlib
import glob
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, cast

from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import OverrideType
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from learnlab.config.arguments import Loader, arguments_of
from learnlab.config.defaults import resolve_defaults
from learnlab.config.hydra_private import get_overrides_dirname
from learnlab.config.overrides import parsed, split
from learnlab.config.plain import MAX_TRIALS, Request
from learnlab.errors import Refusal
from learnlab.files import absolute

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


def run_request(config: DictConfig) -> Request:
    HydraConfig.instance().set_config(config)  # for ${hydra:...} in the user's values
    path = absolute(config.hydra.run.dir)
    overrides = task_overrides(config.hydra)
    return Request(
        path, resolve_defaults(plain(config), overrides), overrides, arguments_of(config).config_dir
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


def sweep_requests(
    loader: Loader, master: DictConfig, jobs: Sequence[Sequence[str]], first: int
) -> list[Request]:
    """Composing takes a tenth of a second, so do it once for each choice of options, and patch the values."""
    groups = {group.partition("@")[0] for group in master.hydra.runtime.choices} | set(loader.list_groups(""))

    def is_value(text: str) -> bool:
        override = parsed(text)
        is_plain = override.type != OverrideType.DEL and override.package is None
        return is_plain and override.key_or_group not in groups and not isinstance(override.value(), dict)

    root, config_dir = absolute(master.hydra.sweep.dir), arguments_of(master).config_dir
    composed: dict[tuple[str, ...], tuple[DictConfig, bool]] = {}
    requests = []
    for number, job in enumerate(jobs, first):
        values = [parsed(text) for text in job if is_value(text)]
        # A deletion or a merged dictionary may undo a value that stands before it: no patching then.
        ordered = any(text.startswith("~") or isinstance(parsed(text).value(), dict) for text in job)
        shape = tuple(split(text)[0] if is_value(text) and not ordered else text for text in job)
        if shape not in composed:
            config = loader.load_sweep_config(master, list(job))
            composed[shape] = (
                config,
                "${hydra:"
                in OmegaConf.to_yaml(OmegaConf.masked_copy(config, [str(k) for k in config if k != "hydra"])),
            )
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
        path = absolute(root / str(config.hydra.sweep.subdir))
        resolved = resolve_defaults(plain(config), job, is_sent_to_gpu=requests_gpu(master))
        requests.append(Request(path, resolved, list(job), config_dir))
    return requests
