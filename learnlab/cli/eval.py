"""`learnlab eval`."""

from omegaconf import DictConfig

from learnlab.api.evaluate import evaluate_folder
from learnlab.config.composition import plain


def task(config: DictConfig) -> None:
    evaluate_folder(plain(config), quiet=False)
