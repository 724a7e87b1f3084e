"""`learnlab eval`."""

from omegaconf import DictConfig

from learnlab.api.evaluating import evaluate_folder
from learnlab.config.composing import plain


def task(config: DictConfig) -> None:
    evaluate_folder(plain(config), quiet=False)
