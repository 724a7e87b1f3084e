"""Any classification dataset that TFDS has already prepared on this machine."""

import contextlib
import hashlib
import math
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from PIL import Image

from learnlab._system.memory import host_memory_bytes
from learnlab.data.cache import cached
from learnlab.data.dataset import Dataset, Split, Stored
from learnlab.data.files.image_folder import height_and_width
from learnlab.data.files.images import pixels
from learnlab.data.records import Records, digest
from learnlab.errors import Refusal, suggest
from learnlab.settings import Count


def import_tfds() -> ModuleType:
    """It takes seconds. Use it inside `offline`."""
    import tensorflow_datasets as tfds

    return tfds


@contextlib.contextmanager
def offline() -> Iterator[None]:
    """Switch off TFDS's look-ups in cloud storage and community indexes, for the enclosed code."""
    from tensorflow_datasets.core import visibility
    from tensorflow_datasets.core.utils import gcs_utils

    earlier, gcs_utils._is_gcs_disabled = gcs_utils._is_gcs_disabled, True
    try:
        with visibility.set_availables_tmp([visibility.DatasetType.TFDS_PUBLIC]):
            yield
    finally:
        gcs_utils._is_gcs_disabled = earlier


class Prepared(Dataset):
    name: str
    path: str | None
    input: str | None
    target: str | None
    train_split: str
    test_split: str | None
    size: Count | tuple[Count, Count] | None = None
    find_copies: bool = True
    hash_content: bool = True  # whether streamed records are identified by it, or by their name and size

    def read(self) -> Stored:
        folder = self._folder()
        choice = repr((str(folder), self.input, self.target, self.train_split, self.test_split, self.size))
        stamps = [f"{file.name} {file.stat().st_size} {file.stat().st_mtime_ns}" for file in folder.iterdir()]
        return cached(
            f"tfds-{hashlib.sha256(choice.encode()).hexdigest()[:16]}",
            lambda: self._stored(folder, stream=False),
            stamps,
        )

    def open(self) -> Stored:
        return self._stored(self._folder(), stream=True)

    def _folder(self) -> Path:
        root = self.path or os.environ.get("TFDS_DATA_DIR") or "~/tensorflow_datasets"
        parts = re.fullmatch(r"(\w+(?:/\w[\w.-]*)?)(?::(\d+\.\d+\.\d+))?", self.name)
        if not parts or "://" in root:
            raise Refusal(
                f"dataset=tfds reads local data only: dataset.name={self.name} must have the form "
                f"NAME[/CONFIG][:VERSION], and dataset.path={root} must be a folder."
            )
        place = Path(root).expanduser().absolute() / parts[1]
        versions = [info.parent for info in place.glob(f"{parts[2] or '[0-9]*.*[0-9]'}/dataset_info.json")]
        if not versions:
            configs = sorted({info.parts[-3] for info in place.glob("*/*/dataset_info.json")})
            remedy = (
                f"Name a config, as in dataset.name={parts[1]}/{configs[0]}; it has {', '.join(configs)}."
                if configs
                else f"Run `tfds build {parts[1]} --file_format=array_record`, or set dataset.path."
            )
            raise Refusal(f"dataset.name={self.name} is not prepared in {place}. {remedy}")
        return max(versions, key=lambda folder: [int(n) for n in re.findall(r"\d+", folder.name)])

    @offline()
    def _stored(self, folder: Path, stream: bool) -> Stored:
        builder = import_tfds().builder_from_directory(folder)
        info = builder.info
        x_key, y_key = self._feature_names(info)
        shape, dtype = self._layout(info, x_key, y_key)

        def inputs(examples: Iterable[Any], count: int) -> np.ndarray:
            x = np.empty((count, *shape), dtype)
            for row, example in enumerate(examples):
                found = example[x_key]
                x[row] = (
                    pixels(Image.fromarray(found.squeeze(2) if shape[2] == 1 else found), shape)
                    if self.size
                    else found
                )
            return x

        def split(name: str, key: str) -> Split:
            if name not in info.splits:
                raise Refusal(
                    f"dataset.{key}={name} is not a split of {self.name}. {suggest(name, info.splits)}"
                )
            count = info.splits[name].num_examples
            size = count * math.prod(shape) * dtype.itemsize
            if not stream and 3 * size > host_memory_bytes():
                raise Refusal(
                    f"The {name} split of {self.name} takes {size / 1e9:.1f} GB, over a third of memory. "
                    "Set train.stream=true."
                )
            examples = _examples(builder, name, stream)
            undecoded = _examples(
                builder, name, stream, decoders={x_key: import_tfds().decode.SkipDecoding()}
            )
            y, digests = np.empty(count, np.int64), np.zeros(count, "<u8")
            for row, example in enumerate(undecoded):
                y[row], digests[row] = example[y_key], stream and digest(np.asarray(example[x_key]).tobytes())
            if y.min() < 0:
                raise Refusal(f"The {name} split of {self.name} has unlabelled examples. Set dataset.{key}.")
            if not stream:
                return Split(inputs(examples, count), y)

            def read(rows: np.ndarray) -> np.ndarray:
                return inputs(map(examples.__getitem__, rows), len(rows))

            if self.hash_content:
                return Split(Records.hashed((count, *shape), dtype, digests, read), y)
            source = f"{info.full_name} {name} {x_key} {info.splits[name].num_bytes}"
            return Split(Records((count, *shape), dtype, source, read), y)

        test_name = "test" if self.test_split == "auto" and "test" in info.splits else self.test_split
        test = split(test_name, "test_split") if test_name and test_name != "auto" else None
        pixel_max = 255 if dtype == np.uint8 else None
        return Stored(split(self.train_split, "train_split"), test, pixel_max=pixel_max)

    def _layout(self, info: Any, x_key: str, y_key: str) -> tuple[tuple[int, ...], np.dtype]:
        """The shape and dtype of one input."""
        kinds, feature = import_tfds().features, info.features[x_key]
        if not isinstance(info.features[y_key], kinds.ClassLabel):
            raise Refusal(f"The feature {y_key} of {self.name} is not a class label. Set dataset.target.")
        if not isinstance(feature, kinds.Tensor | kinds.Image) or feature.np_dtype in (object, str):
            raise Refusal(
                f"The feature {x_key} of {self.name} is no image or numeric array. Set dataset.input."
            )
        is_image = len(feature.shape) == 3 and feature.np_dtype == np.uint8
        if self.size and not (is_image and feature.shape[2] in (1, 3)):
            raise Refusal(f"dataset.size resizes grey or RGB images, and the feature {x_key} is neither.")
        shape = (*height_and_width(self.size), feature.shape[2]) if self.size else feature.shape or (1,)
        if None in shape:
            raise Refusal(
                f"The feature {x_key} of {self.name} varies in size, and a model needs one shape. Resize "
                "images with dataset.size=N."
            )
        return shape, np.dtype(np.uint8 if is_image else np.float64)

    def _feature_names(self, info: Any) -> tuple[str, str]:
        default_x, default_y = (info.supervised_keys or (None, None))[:2]
        names = list(info.features.keys())
        chosen: dict[str, Any] = {"input": self.input or default_x, "target": self.target or default_y}
        for key, name in chosen.items():
            if name not in names:
                raise Refusal(
                    f"dataset.{key} must name a feature of {self.name}. {suggest(str(name), names)}"
                )
        return chosen["input"], chosen["target"]


def _examples(builder: Any, split: str, by_row: bool, **options: Any) -> Any:
    tfds = import_tfds()
    if builder.info.file_format in tfds.core.FileFormat.with_random_access():
        return builder.as_data_source(split, **options)
    if by_row:
        raise Refusal(
            f"{builder.data_dir} holds TFRecord files, which can only be read in order. For "
            "train.stream=true, "
            "prepare the dataset with --file_format=array_record."
        )
    try:
        import tensorflow
    except ImportError as error:
        raise Refusal(
            f"{builder.data_dir} holds TFRecord files, which need TensorFlow. Install tensorflow-cpu, "
            "or prepare the dataset with --file_format=array_record."
        ) from error
    with tensorflow.device("CPU"):
        return tfds.as_numpy(builder.as_dataset(split=split, **options))
