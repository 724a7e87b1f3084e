"""A dataset's official files: found in LEARNLAB_DATA_DIR or downloaded through TFDS, and verified."""

import gzip
import hashlib
import zlib
from abc import abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

from learnlab.data.cache import cached
from learnlab.data.dataset import Dataset, Stored
from learnlab.data.tfds import import_tfds
from learnlab.errors import Refusal
from learnlab.files import cache_folder, data_folder

CONNECT_SECONDS = 5


class OfficialDataset(Dataset):
    """TFDS supplies URLs, checksums and the download. A subclass decodes, which needs no TensorFlow."""

    tfds_name: ClassVar[str]
    # Each file's name, and the SHA-256 of its unzipped content where a repacked copy is accepted.
    files: ClassVar[Mapping[str, str | None]]

    @abstractmethod
    def decode(self, paths: Mapping[str, Path]) -> Stored: ...

    def read(self) -> Stored:
        local = self._local_files()
        digests = {name: _sha256(path) for name, path in local.items()}
        return cached(self.tfds_name, lambda: self.decode(self._gather(local, digests)), digests.values())

    def url_infos(self) -> Mapping[str, Any]:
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
        infos = {url: info for url, info in self.url_infos().items() if info.filename in self.files}
        for url, info in infos.items():
            name = info.filename
            if name in local and digests[name] != info.checksum and not self._repacked(name, local[name]):
                raise Refusal(
                    f"{local[name]} is not the official {self.tfds_name} file: its checksum differs. "
                    f"Replace it with {url}"
                )
        missing = {url: info for url, info in infos.items() if info.filename not in local}
        return {**local, **(self._download(missing) if missing else {})}

    def _repacked(self, name: str, path: Path) -> bool:
        try:
            return hashlib.sha256(unzipped(path)).hexdigest() == self.files[name]
        except (gzip.BadGzipFile, EOFError, zlib.error):
            return False

    def _download(self, infos: Mapping[str, Any]) -> dict[str, Path]:
        import requests

        tfds = import_tfds()
        try:
            # TFDS sets no time limit and retries for minutes, so learn first whether the host answers.
            requests.head(next(iter(infos)), timeout=CONNECT_SECONDS)
            manager = tfds.download.DownloadManager(
                download_dir=cache_folder() / "downloads",
                url_infos=dict(infos),
                dataset_name=self.tfds_name,
                force_checksums_validation=True,
            )
            paths = manager.download({info.filename: url for url, info in infos.items()})
        except (
            OSError,
            tfds.download.DownloadError,
            tfds.core.download.download_manager.NonMatchingChecksumError,
        ) as error:
            root = data_folder()
            place = root / self.tfds_name if root else f"DIR/{self.tfds_name} and set LEARNLAB_DATA_DIR=DIR"
            listing = "".join(f"\n  {url}" for url in infos)
            raise Refusal(
                f"Could not download {self.tfds_name} ({type(error).__name__}). "
                f"Put these files in {place}:{listing}"
            ) from error
        return {name: Path(path) for name, path in paths.items()}


def unzipped(path: Path) -> bytes:
    return gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
