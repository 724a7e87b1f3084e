"""100 English novels of 1839 to 1937, as the Computational Stylistics Group gathered them.

Whole authors are held out, so the validation and test losses are those of unseen writers.
"""

import hashlib
import zipfile
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import Any, ClassVar

from learnlab._system.cache import entries
from learnlab._system.files import cache_folder, data_folder
from learnlab.data.builtin.download import download, refusing_failure
from learnlab.data.tokens.documents import Text
from learnlab.data.tokens.texts import TokenizedText
from learnlab.errors import Refusal

NAME = "english_novels"
URL = (
    "https://github.com/computationalstylistics/100_english_novels/archive/"
    "143e601875d70e195f2cc5ebd8b034609271194d.zip"
)
# Of the novels' names and contents. That of a generated archive may change.
CHECKSUM = "81d8964408b391fbb4eeb12d3af675dc9b97107224cd7be98977690f92e39e7e"
VALIDATION_AUTHORS, TEST_AUTHORS = ("Forster", "Gaskell"), ("Doyle", "Eliot")


class EnglishNovels(TokenizedText):
    # No keys: the splits are fixed.
    validation: ClassVar[Any] = 0.0  # type: ignore[misc]
    test: ClassVar[Any] = 0.0  # type: ignore[misc]

    def text(self) -> Text:
        authors = {path: path.name.partition("_")[0] for path in _local_novels() or _downloaded_novels()}
        val, test = (
            [path for path in authors if authors[path] in own] for own in (VALIDATION_AUTHORS, TEST_AUTHORS)
        )
        return Text([path for path in authors if path not in (*val, *test)], val, test, find_copies=True)


def _local_novels() -> list[Path]:
    """Those in LEARNLAB_DATA_DIR, where a clone of the source serves too."""
    root = data_folder()
    paths = (_novels_in(root / NAME / "corpus") or _novels_in(root / NAME)) if root else []
    if paths and not _are_the_novels((path.name, path.read_bytes()) for path in paths):
        raise Refusal(
            f"The {len(paths)} files in {paths[0].parent} are not the 100 novels: their checksum differs. "
            f"Replace them with the folder corpus/ of {URL}"
        )
    return paths


def _downloaded_novels() -> list[Path]:
    cache, folder = cache_folder(), f"downloads/{NAME}"
    paths = _novels_in(cache / folder)
    if _are_the_novels((path.name, path.read_bytes()) for path in paths):
        for path in paths:
            entries.mark_used(cache, f"{folder}/{path.name}")
        return paths
    with refusing_failure(NAME, f"the folder corpus/ of {URL}"):
        novels = _unzipped(download(URL, f"{folder}/source.zip", _unzipped))
    for name, content in novels.items():
        with entries.writing(cache, f"{folder}/{name}") as draft:
            draft.write_bytes(content)
    return [cache / folder / name for name in novels]


def _unzipped(path: Path) -> dict[str, bytes]:
    """The novels by name. Refuses an archive that holds any others."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = sorted(name for name in archive.namelist() if PurePosixPath(name).match("corpus/*.txt"))
            novels = {PurePosixPath(name).name: archive.read(name) for name in members}
    except zipfile.BadZipFile as error:
        raise Refusal("what came is no zip archive") from error
    if not _are_the_novels(novels.items()):
        raise Refusal("the novels that came have another checksum")
    return novels


def _novels_in(folder: Path) -> list[Path]:
    return sorted(folder.glob("[!.]*.txt"), key=lambda path: path.name)


def _are_the_novels(files: Iterable[tuple[str, bytes]]) -> bool:
    """With whichever line ends a checkout gave them."""
    digest = hashlib.sha256()
    for name, content in files:
        digest.update(name.encode() + content.replace(b"\r", b""))
    return digest.hexdigest() == CHECKSUM
