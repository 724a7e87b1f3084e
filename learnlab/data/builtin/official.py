"""A dataset's official files: found in LEARNLAB_DATA_DIR or downloaded, and verified."""

import gzip
import hashlib
import zlib
from abc import abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from learnlab.cache import entries
from learnlab.data.builtin.tfds import import_tfds, offline
from learnlab.data.cache import cached
from learnlab.data.dataset import Dataset, Stored
from learnlab.errors import Refusal
from learnlab.files import cache_folder, data_folder

if TYPE_CHECKING:
    import requests

SILENT_SECONDS = (5, 30)  # how long a host may take to connect, and then to send more
RETRIES = 3  # of a host that answers 429 or 5xx
BACKOFF_SECONDS = 1.0  # the first retry is at once, and the others wait 2, 4, ... times this


class OfficialFiles(Dataset):
    """A dataset for whose files TFDS supplies URLs and checksums."""

    tfds_name: ClassVar[str]
    # Each file's name, and the SHA-256 of its unzipped content where a repacked copy is accepted.
    files: ClassVar[Mapping[str, str | None]]
    # TFDS's checksums of the files as they are published. With these, a local copy needs no import of TFDS.
    published: ClassVar[Mapping[str, str]] = {}

    def verified_files(self) -> dict[str, Path]:
        local = self._local_files()
        return self._gather(local, {name: _sha256(path) for name, path in local.items()})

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
        return {**local, **(self._download(missing) if missing else {})}

    def _repacked(self, name: str, path: Path) -> bool:
        try:
            return hashlib.sha256(unzipped(path)).hexdigest() == self.files[name]
        except (gzip.BadGzipFile, EOFError, zlib.error):
            return False

    def _download(self, infos: Mapping[str, Any]) -> dict[str, Path]:
        cache, folder = cache_folder(), f"downloads/{self.tfds_name}"
        (cache / folder).mkdir(parents=True, exist_ok=True)
        try:
            return {info.filename: _fetch(url, info, cache, folder) for url, info in infos.items()}
        except (OSError, Refusal) as error:
            root = data_folder()
            place = root / self.tfds_name if root else f"DIR/{self.tfds_name} and set LEARNLAB_DATA_DIR=DIR"
            listing = "".join(f"\n  {url}" for url in infos)
            raise Refusal(
                f"Could not download {self.tfds_name} ({_reason(error)}). Try again, or put these files in "
                f"{place}:{listing}"
            ) from error


class OfficialDataset(OfficialFiles):
    """A subclass decodes the files, which needs no TensorFlow."""

    @abstractmethod
    def decode(self, paths: Mapping[str, Path]) -> Stored: ...

    def read(self) -> Stored:
        local = self._local_files()
        digests = {name: _sha256(path) for name, path in local.items()}
        return cached(self.tfds_name, lambda: self.decode(self._gather(local, digests)), digests.values())


def _fetch(url: str, info: Any, cache: Path, folder: str) -> Path:
    """TFDS's own download has no time limit, and would wait for ever on a connection that stalls."""
    from rich.console import Console
    from rich.progress import track

    entry = f"{folder}/{info.filename}"
    path, block = cache / entry, 2**16
    entries.mark_used(cache, entry)
    if path.is_file() and _sha256(path) == info.checksum:
        return path
    with (
        entries.writing(cache, entry) as draft,
        _session() as session,
        session.get(url, stream=True, timeout=SILENT_SECONDS) as response,
    ):
        if not response.ok:
            raise Refusal(f"{url} answered {response.status_code} {response.reason}".strip())
        with draft.open("wb") as file:
            blocks = response.iter_content(block)
            file.writelines(track(blocks, info.filename, info.size / block, console=Console(stderr=True)))
        if _sha256(draft) != info.checksum:
            raise Refusal(f"what came as {info.filename} has another checksum")
    return path


def _session() -> "requests.Session":
    """Asks a busy or failing host again. One that does not answer gets no second try."""
    import requests
    from requests.adapters import HTTPAdapter, Retry

    retry = Retry(
        total=RETRIES,
        connect=0,
        read=False,
        other=0,
        status_forcelist=[429, *range(500, 600)],
        backoff_factor=BACKOFF_SECONDS,
        respect_retry_after_header=False,  # it may ask for hours
        raise_on_status=False,
    )
    session = requests.Session()
    for scheme in ("http://", "https://"):
        session.mount(scheme, HTTPAdapter(max_retries=retry))
    return session


def _reason(error: OSError | Refusal) -> str:
    return str(error) if isinstance(error, Refusal) else error.strerror or type(error).__name__


def unzipped(path: Path) -> bytes:
    return gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
