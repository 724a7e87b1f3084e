"""`learnlab runs`. Its words are filters, which Hydra's grammar cannot hold."""

import os
import re
from pathlib import Path
from typing import Any

import pandas as pd

from learnlab._system.files import absolute
from learnlab.config.plain import spelled
from learnlab.errors import Refusal

HELP = """\
Usage: learnlab runs [DIR] [FILTER ...] [sort=KEY]

Lists the runs under DIR (by default outputs), newest first: start, status, what differs, and the result.
A filter names a config key, a group, a final metric, or status, started, kind or folder:

  learnlab runs optimizer=adam,muon status=finished
  learnlab runs 'val_loss<0.1' 'started>=2026-01-15' 'dataset!=mnist'
  learnlab runs sort=-val_accuracy\
"""


def run(words: list[str]) -> None:
    if {"-h", "--help"} & set(words):
        return print(HELP)
    from learnlab.report.listing import listing
    from learnlab.report.terminal.results import print_table

    folders, filters, sort = [], [], None
    for word in words:
        if word.startswith("sort="):
            sort = word.removeprefix("sort=")
        elif word.startswith("run=") or Path(word).is_dir() or not re.search("[=<>]", word):
            folders.append(word.removeprefix("run="))
        else:
            filters.append(word)
    if len(folders) > 1:
        raise Refusal(f"Give one folder, not {folders[0]} and {folders[1]}. A filter is KEY=VALUE.")
    table, differences = listing(absolute(folders[0] if folders else "outputs"), filters, sort)
    if table.empty:
        return print("No run passes the filters.")
    rows = [
        [
            f"{row['started']:%Y-%m-%d %H:%M}",
            os.path.relpath(row["folder"]),
            _status(row),
            row["result"] if pd.notna(row["result"]) else "",
            " ".join(f"{key}={_text(value)}" for key, value in own.items())
            or ("" if row["kind"] in ("run", "trial") else row["kind"]),
        ]
        for row, own in zip(table.to_dict("records"), differences, strict=True)
    ]
    print_table(["started", "folder", "status", "result", "what differs"], rows, justify="left")


def _status(row: dict[Any, Any]) -> str:
    is_partial = row["status"] in ("diverged", "interrupted", "killed", "failed")
    return f"{row['status']} at step {row['step']:.0f}" if is_partial else row["status"]


def _text(value: object) -> str:
    return value if isinstance(value, str) else spelled(value)
