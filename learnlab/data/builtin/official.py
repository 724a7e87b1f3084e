"""A dataset's official files: found in LEARNLAB_DATA_DIR or downloaded, and verified."""

import functools
import gzip
import hashlib
import zlib
from abc import abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

from learnlab._system.files import data_folder
from learnlab.data.builtin.download import download, file_checksum, refusing_failure
from learnlab.data.builtin.tfds import import_tfds, offline
from learnlab.data.cache import cached
from learnlab.data.dataset import Dataset, Stored
from learnlab.errors import Refusal


class OfficialFiles(Dataset):
    """A dataset for whose files TFDS supplies URLs and checksums."""

    tfds_name: ClassVar[str]
    # Each file's name, and the SHA-256 of its unzipped content where a repacked copy is accepted.
    files: ClassVar[Mapping[str, str | None]]
    # TFDS's checksums of the files as they are published. With these, a local copy needs no import of TFDS.
    published: ClassVar[Mapping[str, str]] = {}

    def verified_files(self) -> dict[str, Path]:
        local = self._local_files()
        return self._gather(local, {name: file_checksum(path) for name, path in local.items()})

    def url_infos(self) -> Mapping[str, Any]:
        with offline():
            return import_tfds().builder_cls(self.tfds_name).url_infos

    def _local_files(self) -> dict[str, Path]:
        root = data_folder()
        if root is None:
            return {}
        return {
            name: path
            for name in self.files
            for spelling in (name.removesuffix(".gz"), name)  # browsers unzip what they download
            if (path := root / self.tfds_name / spelling).is_file()
        }

    def _gather(self, local: Mapping[str, Path], digests: Mapping[str, str]) -> dict[str, Path]:
        if digests == self.published and digests.keys() == self.files.keys():
            return dict(local)
        infos = {url: info for url, info in self.url_infos().items() if info.filename in self.files}
        for url, info in infos.items():
            name = info.filename
            if name in local and digests[name] != info.checksum and not self._repacked(name, local[name]):
                raise Refusal(
                    f"{local[name]} is not the official {self.tfds_name} file: its checksum differs. "
                    f"Replace it with {url}"
                )
        missing = {url: info for url, info in infos.items() if info.filename not in local}
        found = dict(local)
        # TFDS's own download has no time limit, and would wait for ever on a connection that stalls.
        with refusing_failure(self.tfds_name, *missing):
            for url, info in missing.items():
                name = f"downloads/{self.tfds_name}/{info.filename}"
                found[info.filename] = download(url, name, functools.partial(_verify, info))
        return found

    def _repacked(self, name: str, path: Path) -> bool:
        try:
            return hashlib.sha256(unzipped(path)).hexdigest() == self.files[name]
        except (gzip.BadGzipFile, EOFError, zlib.error):
            return False


class OfficialDataset(OfficialFiles):
    """A subclass decodes the files, which needs no TensorFlow."""

    @abstractmethod
    def decode(self, paths: Mapping[str, Path]) -> Stored: ...

    def read(self) -> Stored:
        local = self._local_files()
        digests = {name: file_checksum(path) for name, path in local.items()}
        return cached(self.tfds_name, lambda: self.decode(self._gather(local, digests)), digests.values())


def _verify(info: Any, path: Path) -> None:
    if file_checksum(path) != info.checksum:
        raise Refusal(f"what came as {info.filename} has another checksum")


def unzipped(path: Path) -> bytes:
    return gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
