"""Time the first load of the novels and of two image folders, as the least CPU time of several tries.

It needs english_novels/ in LEARNLAB_DATA_DIR. To time another version, put its checkout on PYTHONPATH.
"""

import os
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from learnlab.data.builtin.novels import EnglishNovels
from learnlab.data.dataset import Dataset
from learnlab.data.files.image_folder import ImageFolder

TRIES = 7


def seconds(dataset: Dataset, stream: bool = False) -> float:
    times = []
    for _ in range(TRIES):
        with tempfile.TemporaryDirectory() as cache:
            os.environ["LEARNLAB_CACHE_DIR"], began = cache, time.process_time()
            dataset.load(stream)
            times.append(time.process_time() - began)
    return min(times)


def main() -> None:
    print(f"The novels: {seconds(EnglishNovels(context=64, tokenizer='bytes')):.3f} s")
    for count, side, suffix in ((5000, 32, "png"), (500, 224, "jpg")):
        with tempfile.TemporaryDirectory() as root:
            for number, pixels in enumerate(np.random.RandomState(0).randint(256, size=(count, 16, 16, 3))):
                (path := Path(root, str(number % 10), f"{number}.{suffix}")).parent.mkdir(exist_ok=True)
                Image.fromarray(pixels.astype(np.uint8)).resize((side, side)).save(path)
            resident, streamed = (seconds(ImageFolder(path=root), stream) for stream in (False, True))
            print(
                f"{count} {suffix} files of {side} pixels a side: {resident:.3f} s; streamed {streamed:.3f} s"
            )


if __name__ == "__main__":
    main()
