"""The base of monitors that measure on a sample of the training examples."""

from learnlab.interfaces import Monitor
from learnlab.settings import Count


class OnSample(Monitor):
    examples: Count | None

    def sample_size(self) -> int | None:
        return self.examples
