"""`learnlab list`: each option with the first comment of its YAML file."""

from pathlib import Path

from omegaconf import DictConfig

from learnlab.config.composition import plain
from learnlab.errors import Refusal


def task(config: DictConfig) -> None:
    for key in plain(config):
        raise Refusal(f"{key} is not a setting: `learnlab list` has none.")
    sources = [Path(source.path) for source in config.hydra.runtime.config_sources if source.schema == "file"]
    options = {
        (path.parent.name, path.stem): description(path)
        for source in reversed(sources)  # the user's folder comes first, and wins
        for path in source.glob("*/*.yaml")
        if path.parent.name != "hydra"
    }
    width = max(len(group) + len(name) for group, name in options) + 3
    previous = None
    for (group, name), text in sorted(options.items()):
        if previous not in (None, group):
            print()
        print(f"{f'{group}={name}':<{width}}{text}".rstrip())
        previous = group


def description(path: Path) -> str:
    comments = (
        line[1:].strip() for line in path.read_text(encoding="utf-8-sig").splitlines() if line.startswith("#")
    )
    return next((comment for comment in comments if not comment.startswith("@package")), "")
