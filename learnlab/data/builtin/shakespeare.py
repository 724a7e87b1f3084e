"""Tiny Shakespeare: 1,115,394 characters of the plays, as Karpathy gathered them for char-rnn."""

import types
from collections.abc import Mapping
from typing import Any, ClassVar

from learnlab.data.builtin.official import OfficialFiles
from learnlab.data.tokens.documents import Text
from learnlab.data.tokens.texts import TokenizedText

# As TFDS lists them. Its builder takes a second to import.
URL = "https://raw.githubusercontent.com/karpathy/char-rnn/master/data/tinyshakespeare/input.txt"
CHECKSUM = "86c4e6aa9db7c042ec79f339dcb96d42b0075e16b8fc2e86bf0ca57e2dc565ed"


class TinyShakespeare(TokenizedText, OfficialFiles):
    tfds_name = "tiny_shakespeare"
    files: ClassVar = {"input.txt": CHECKSUM}

    def url_infos(self) -> Mapping[str, Any]:
        return {URL: types.SimpleNamespace(filename="input.txt", checksum=CHECKSUM, size=1_115_394)}

    def text(self) -> Text:
        return Text([self.verified_files()["input.txt"]])
