"""Weights & Biases."""

import uuid
from collections.abc import Mapping
from typing import Any, Literal

from flax.traverse_util import unflatten_dict

from learnlab._system.files import write_text
from learnlab.loggers.interface import LoggedRun, Logger, Row
from learnlab.settings import Positive


class Wandb(Logger):
    """Logs each run or trial as one W&B run, which a resume continues. A sweep's trials share a group.

    W&B cannot replace steps, so extending a run under schedule=wsd starts a new W&B run with the whole curve.
    """

    project: str | None = None
    entity: str | None = None
    group: str | None = None
    tags: tuple[str, ...] = ()
    mode: Literal["online", "offline"] | None = None
    timeout: Positive = 30.0

    def open(self, run: LoggedRun) -> "WandbRun":
        import wandb

        id_file = run.path / "wandb" / "id"
        id_file.parent.mkdir(exist_ok=True)
        if not id_file.exists():
            write_text(id_file, uuid.uuid4().hex[:12])
        suffix = "" if run.decay_start is None else f"-{run.decay_start}"
        settings = wandb.Settings(
            console="off",
            silent=run.group is not None,
            init_timeout=self.timeout,
            login_timeout=self.timeout,
            finish_timeout=self.timeout,
            finish_timeout_raises=True,
        )
        return WandbRun(
            wandb.init(
                id=id_file.read_text(encoding="utf-8").strip() + suffix,
                resume="allow",
                reinit="create_new",
                dir=run.path,
                name=run.path.relative_to((run.group or run.path).parent).as_posix(),
                group=self.group or (run.group.name if run.group else None),
                project=self.project,
                entity=self.entity,
                tags=self.tags,
                mode=self.mode,
                config=unflatten_dict(dict(run.settings), sep="."),  # W&B keeps dots for nesting
                allow_val_change=True,  # an extended run has another length
                settings=settings,
            )
        )


class WandbRun:
    def __init__(self, run: Any) -> None:
        self._run, self._first_new_step = run, run.step

    def write(self, row: Row) -> None:
        if (step := int(row["step"])) >= self._first_new_step:
            self._run.log({key: value for key, value in row.items() if key != "step"}, step=step, commit=True)

    def close(self, status: str, metrics: Mapping[str, float | None]) -> None:
        self._run.summary.update({**metrics, "status": status})
        self._run.finish(exit_code=0 if status == "finished" else 1)
