"""MNIST (LeCun, Cortes and Burges) and Fashion-MNIST (Xiao, Rasul and Vollgraf), in the IDX format."""

from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

import numpy as np

from learnlab.data.builtin.official import OfficialDataset, unzipped
from learnlab.data.dataset import Split, Stored


class Mnist(OfficialDataset):
    tfds_name = "mnist"
    files: ClassVar = {
        "train-images-idx3-ubyte.gz": "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
        "train-labels-idx1-ubyte.gz": "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
        "t10k-images-idx3-ubyte.gz": "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
        "t10k-labels-idx1-ubyte.gz": "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
    }
    published: ClassVar = {
        "train-images-idx3-ubyte.gz": "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
        "train-labels-idx1-ubyte.gz": "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
        "t10k-images-idx3-ubyte.gz": "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
        "t10k-labels-idx1-ubyte.gz": "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
    }

    def decode(self, paths: Mapping[str, Path]) -> Stored:
        def split(prefix: str) -> Split:
            images = np.frombuffer(unzipped(paths[f"{prefix}-images-idx3-ubyte.gz"]), np.uint8, offset=16)
            labels = np.frombuffer(unzipped(paths[f"{prefix}-labels-idx1-ubyte.gz"]), np.uint8, offset=8)
            return Split(images.reshape(-1, 28, 28, 1), labels)

        return Stored(split("train"), split("t10k"), pixel_max=255)


class FashionMnist(Mnist):
    tfds_name = "fashion_mnist"
    files: ClassVar = {
        "train-images-idx3-ubyte.gz": "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888",
        "train-labels-idx1-ubyte.gz": "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9",
        "t10k-images-idx3-ubyte.gz": "5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b",
        "t10k-labels-idx1-ubyte.gz": "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34",
    }
    published: ClassVar = {}  # not MNIST's
