"""The keys under `train`."""

from typing import Annotated, Literal

import pydantic

from learnlab.engine.sharding import Shard
from learnlab.errors import Refusal
from learnlab.interfaces import Budget, Precision
from learnlab.settings import Auto, Component, Count, Positive

MAX_STEPS = 2**31 - 4
AUTO_EXAMPLES = 128 * 1_000, 128 * 20_000  # the fewest and the most that train.epochs=auto aims to show


class Train(Component):
    epochs: Count | Auto | None
    steps: Count | None
    batch_size: Count | Literal["full"]
    eval_every: Count | None
    precision: Precision
    checkpoint_every: Count | Auto
    width: Count | Auto
    optimum: bool | Auto
    shard: Shard | Auto = "auto"
    stream: bool = False
    per_job: Count = 16
    running_statistics: bool = False
    keep: Literal["last", "best"] | Auto = "last"
    limit_lr: bool | Auto = False
    clip: Positive | None = None
    accumulate: Count | None = None
    average: Annotated[float, pydantic.Field(gt=0, lt=1)] | None = None
    patience: Count | None = None
    init_from: str | None = None
    eval_examples: Count | None = None
    deterministic: bool = False
    roles: Literal["layers", "shapes"] = "layers"  # what gives the parameters' roles; see runs.migrate

    def budget(self, size: int | None) -> Budget:
        """For a training split of this size; None where there are no examples."""
        batch_size, steps_per_epoch = None, 1
        if self.batch_size != "full":
            if size is None:
                raise Refusal("This dataset has no examples to batch. Leave train.batch_size unset.")
            if self.batch_size < size:
                batch_size, steps_per_epoch = self.batch_size, size // self.batch_size
        steps = self.steps or self._epochs(size or 1) * steps_per_epoch
        if steps > MAX_STEPS:
            raise Refusal(
                f"The run would take {steps:,} steps, and the limit is {MAX_STEPS:,}. "
                "Lower train.epochs or train.steps."
            )
        return Budget(steps, batch_size, steps_per_epoch)

    def _epochs(self, size: int) -> int:
        """`auto` is 30; but up to 1,000 for a small split, and down to 3 for a large one."""
        if self.epochs != "auto":
            return self.epochs or 0
        fewest, most = AUTO_EXAMPLES
        return max(3, min(max(30, fewest // size), most // size, 1000))
