"""`learnlab export`."""

from omegaconf import DictConfig

from learnlab.api.export import export


def task(config: DictConfig) -> None:
    option = export(str(config.run), str(config.output), name=config.name, trust=config.trust is True)
    if option.suffix == ".safetensors":
        return print(f"Weights: {option}")
    print(f"Use it with: {option.parent.name}={option.stem} --config-dir {option.parents[1]}")
