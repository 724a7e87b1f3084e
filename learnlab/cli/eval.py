"""`learnlab eval`."""

from omegaconf import DictConfig

from learnlab.api.evaluating import evaluate_folder
from learnlab.config.composing import plain
from learnlab.moved import keep_old_names


def task(config: DictConfig) -> None:
    evaluate_folder(plain(config), quiet=False)


keep_old_names(__name__)
