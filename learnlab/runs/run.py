"""Stored runs and sweeps, as Python objects."""

import functools
import importlib.util
import os
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd
from flax import traverse_util
from omegaconf import DictConfig, OmegaConf

from learnlab._system.files import absolute
from learnlab.config.plain import literal
from learnlab.config.trust import importing_user_code, require_trust
from learnlab.config.user_code import other_code
from learnlab.data.dataset import Encoding
from learnlab.data.inputs import Inputs, new_inputs, restore_encoding
from learnlab.data.normalization import raw_inputs
from learnlab.data.sparse import SparseMatrix
from learnlab.engine.device import computing_in
from learnlab.errors import Damage, Refusal
from learnlab.interfaces import storage_dtype
from learnlab.runs import checkpoints
from learnlab.runs.folder import RunFolder
from learnlab.runs.history import COMPLETED
from learnlab.runs.migrations.records import changed_since, require_divisor
from learnlab.runs.saved_model import restore_predictor, restore_workload, wraps_its_model
from learnlab.runs.sweep import SweepFolder
from learnlab.workloads.blocks import block_rows, host_blocks
from learnlab.workloads.predictor import Predictor, sparse_scores


class Run:
    """A stored run: its config, metrics and trained model. `learnlab.train` and `learnlab.load` return one.

    Attributes:
        path: The run's folder.
        record: The contents of run.json.
    """

    def __init__(self, folder: RunFolder, trust: bool) -> None:
        self.path = folder.path
        self.record = folder.record()
        self._history = folder.read_history()
        self._config = folder.spec().config
        self._folder = folder
        self._trust = trust

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r}, status={self.status!r})"

    @functools.cached_property
    def metrics(self) -> pd.DataFrame:
        """metrics.csv: a row for each evaluation."""
        return self._history.table()

    @property
    def status(self) -> str:
        """`finished`, `diverged`, `collapsed`, `interrupted`, `failed`, `running` or `killed`."""
        return RunFolder(self.path).status(self.record)

    @property
    def results(self) -> dict[str, float]:
        """The final metrics, test ones included; empty unless the run finished or collapsed."""
        return self.record["metrics"]

    @functools.cached_property
    def config(self) -> DictConfig:
        """The resolved config."""
        return OmegaConf.create(literal(self._config))

    @functools.cached_property
    def params(self) -> Any:
        """The iterate that the optimizer reports, as NumPy arrays nested by name."""
        return traverse_util.unflatten_dict(self.checkpoint.model, sep="/")["params"]

    @functools.cached_property
    @importing_user_code()
    def predictor(self) -> Predictor:
        """The model as a JAX function from raw inputs to logits."""
        if self._config.get("workload"):
            raise Refusal(
                f"{self.path} trained a workload's file. For its model, use `Run.module` or `export`."
            )
        if "schema" not in self.record["problem"]:
            raise Refusal(f"{self.path} minimized an objective with no model, so it cannot predict.")
        # Where it is trusted, an optimizer of the user's is imported too: it may wrap the model.
        needed = self._config if self._trust else {"model": self._config["model"]}
        require_trust(needed, self.path, self._trust, self.record.get("config_dir"))
        self.require_same_code("model")
        if self._trust and wraps_its_model(self._config):
            self.require_same_code("optimizer")
        return restore_predictor(self._config, self.record, self.checkpoint.model, self._trust)

    @functools.cached_property
    def module(self) -> Any:
        """Of a run on a workload's file: that file's module, with the trained weights, in evaluation mode."""
        return self._file_workload.backend.module(*self._file_workload.restored(self.checkpoint.model))

    def save_weights(self, path: str | os.PathLike[str]) -> None:
        """Write all the weights of `module` as safetensors, under their own names."""
        if importlib.util.find_spec("safetensors") is None:
            raise Refusal("Writing safetensors needs learnlab's extra `pretrained`. Install that.")
        absolute(path).parent.mkdir(parents=True, exist_ok=True)
        self._file_workload.backend.save(self.module, str(absolute(path)))

    @functools.cached_property
    @importing_user_code()
    def _file_workload(self) -> Any:
        if not self._config.get("workload"):
            raise Refusal(f"{self.path} did not train a workload's file. Use its `params` or `predict`.")
        require_trust({"workload": self._config["workload"]}, self.path, self._trust)
        self.require_same_code("workload")
        workload = restore_workload(self._config)
        if workload.checksum != self.record["environment"]["data_checksum"]:
            raise Refusal(f"{self.path} was made with other data or frozen weights than its file now gives.")
        return workload

    def require_same_code(self, *groups: str) -> None:
        """Refuse if the user's code that these config groups reach has changed since training."""
        config = {group: self._config.get(group) for group in groups}
        if changed := changed_since(self.record["environment"]["code_checksum"], config):
            raise other_code(self.path, changed)

    def inputs(self, x: Any, **options: Any) -> Inputs:
        """Encode raw inputs as the training data was encoded.

        `x` is an array, a SciPy sparse matrix, a DataFrame, a list of messages or of image files, or the
        path of a file or a folder. `options` are the keys with which `learnlab predict` reads a file, such as
        `encoding`.
        """
        found = self.encoded(x, **options)
        return found._replace(x=np.asarray(found.x))

    def encoded(self, x: Any, **options: Any) -> Inputs:
        """Like `inputs`, but rows that are sparse stay so."""
        found = new_inputs(x, self.predictor.schema, self.encoding, **options)
        require_divisor(self.record, self.path, found.x, self.predictor.normalizer.mean)
        return found

    def scores(self, x: Any, **options: Any) -> np.ndarray:
        """Return the logits, or a regression's outputs, for anything that `inputs` takes."""
        scores = self._outputs(self.encoded(x, **options).x)
        return self._in_users_units(scores) if self.encoding and self.encoding.scores_too else scores

    def predict(self, x: Any, **options: Any) -> np.ndarray:
        """Return the predicted label or value of each raw input, in the training data's own terms."""
        answers = self.predictor.answers(self._outputs(self.encoded(x, **options).x))
        return self._in_users_units(answers) if self.predictor.schema.task == "regression" else answers

    def _sparse_outputs(self, x: SparseMatrix) -> np.ndarray:
        if self.encoding and (offsets := self.encoding.offsets):
            x = x.minus(np.bincount(list(offsets), list(offsets.values()), x.width))
        with np.errstate(over="ignore"), computing_in(self.predictor.precision):
            x = x.with_values(x.values / (self.predictor.schema.divisor or 1))
            return sparse_scores(self._apply, self.predictor, x)

    def _outputs(self, x: Any) -> np.ndarray:
        predictor = self.predictor
        if isinstance(x, SparseMatrix):
            return self._sparse_outputs(x)
        if self.encoding and (offsets := self.encoding.offsets):
            x = x.astype(np.float64)
            x[..., list(offsets)] -= list(offsets.values())
        with np.errstate(over="ignore"):
            x = raw_inputs(
                x / predictor.schema.divisor if predictor.schema.divisor else x,
                storage_dtype(predictor.precision),
            )
        if np.isinf(x).any():
            raise Refusal(
                f"Example {np.argwhere(np.isinf(x))[0, 0] + 1} has a value too large for {x.dtype}."
            )
        with computing_in(predictor.precision):
            blocks = host_blocks(len(x), block_rows(predictor.schema))
            return np.concatenate([np.asarray(self._apply(x[rows]))[:real] for rows, real in blocks])

    def _in_users_units(self, values: np.ndarray) -> np.ndarray:
        encoding = self.encoding
        if encoding is None or (encoding.target_mean, encoding.target_scale) == (0, 1):
            return values
        return values.astype(np.float64) * encoding.target_scale + encoding.target_mean

    @functools.cached_property
    def encoding(self) -> Encoding | None:
        """How raw inputs become the model's, where they are not plain arrays."""
        return restore_encoding(self._folder.encoding(), self.path / "inputs.json")

    @functools.cached_property
    def _apply(self) -> Any:
        return jax.jit(lambda x: self.predictor(x))

    @functools.cached_property
    def checkpoint(self) -> checkpoints.Checkpoint:
        """The final one, or the newest of a run that has not finished."""
        if self.status == "diverged":
            raise Refusal(f"{self.path} diverged at step {self.record['step']}, so it has no model.")
        try:
            return checkpoints.read(self.path, self.record["step"] if self.status in COMPLETED else None)
        except Damage as damage:
            raise Damage(
                f"{self.path} has no readable checkpoint of its model: {damage} `learnlab resume` on this "
                "folder makes it again."
            ) from damage


def open_folder(path: Path) -> RunFolder | SweepFolder:
    for folder in (RunFolder(path), SweepFolder(path)):
        if folder.exists():
            return folder
    problem = "holds no run.json, sweep.json or comparison.json" if path.exists() else "does not exist"
    raise Refusal(f"{path} {problem}. Give the folder that `learnlab train` printed.")


def load_run(path: str, trust: bool) -> Run:
    """For commands that need one trained model."""
    folder = open_folder(absolute(path))
    if isinstance(folder, SweepFolder):
        folder.require_models()
        raise Refusal(
            f"{folder.path} is a sweep. Give one trial's folder, such as run={folder.specs()[0].path}"
        )
    return Run(folder, trust)
