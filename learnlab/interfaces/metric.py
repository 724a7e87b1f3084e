"""The contract of a metric. Tuning, `keep=best`, early stopping, verdicts and reports take any."""

from typing import Literal, NamedTuple


class Metric(NamedTuple):
    """A workload or a monitor lists those that it logs in its `metrics`."""

    name: str
    maximize: bool = False
    combine: Literal["mean", "sum", "max", "min"] = "mean"  # how the values of a split's batches become one
    is_share: bool = False  # whether it lies in [0, 1], as an accuracy does
    per_split: bool = True  # whether it is logged as val_NAME and test_NAME, and not as NAME
    of_loss: bool = False  # whether it means something else under another loss
    is_direction_assumed: bool = False  # whether it is minimized only because nobody said otherwise

    def column(self, split: str = "val") -> str:
        return f"{split}_{self.name}" if self.per_split else self.name

    @property
    def sign(self) -> int:
        """1 if higher is better, else -1."""
        return 1 if self.maximize else -1


LOSS = Metric("loss", of_loss=True)
ACCURACY = Metric("accuracy", maximize=True, is_share=True)
BITS_PER_BYTE = Metric("bits_per_byte")
PERPLEXITY = Metric("perplexity", of_loss=True)
OBJECTIVE = Metric("objective", per_split=False, of_loss=True)  # the training loss plus the penalties
GAP = Metric("gap", per_split=False, of_loss=True)  # the objective, less its least value
