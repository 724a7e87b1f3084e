"""The 1,797 8x8 digits of Alpaydin and Kaynak (UCI), which scikit-learn embeds."""

import numpy as np

from learnlab.data.cache import cached
from learnlab.data.dataset import Dataset, Split, Stored


class Digits(Dataset):
    def read(self) -> Stored:
        return cached("digits", _read)  # spares later runs the import of scikit-learn


def _read() -> Stored:
    from sklearn.datasets import load_digits

    digits = load_digits()
    return Stored(Split((digits.images[..., None] / 16).astype(np.float32), digits.target), pixel_max=16)
