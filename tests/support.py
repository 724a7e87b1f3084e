"""Helpers that several test files share."""

import contextlib
import io
import json
import logging
import os
import signal
import struct
import subprocess
import sys
from pathlib import Path
from unittest import mock

import jax
import numpy as np
import pandas as pd
import pytest
from hydra.types import RunMode

import learnlab
from learnlab._system.files import CONF
from learnlab._system.stopping import SIGNALS
from learnlab.cli.main import main
from learnlab.config.arguments import parse_arguments
from learnlab.config.composition import run_spec
from learnlab.training.jobs import make_jobs

SMALL = "model.hidden=[16] dataset.limit=256 train.batch_size=32"
TINY_MODEL = "model.layers=1 model.width=16 model.heads=2 dataset.context=16"
OWN = f"--config-dir {Path(__file__).parent / 'own'}"
TUTORIAL = Path(__file__).parents[1] / "docs/tutorial"
LEARNLAB = [sys.executable, "-m", "learnlab"]


def options(group):
    return sorted(path.stem for path in (CONF / group).glob("*.yaml"))


def process(line, timeout=300, **kwargs):
    """Run learnlab as a process. `line` is a list of words, or text to split at spaces."""
    return subprocess.run(
        [*LEARNLAB, *_words(line)], capture_output=True, text=True, timeout=timeout, **kwargs
    )


def command(line, **environment):
    """Like `process`, in this one, which spares the imports. What the command changes here is put back."""
    words, output, errors, status = ["learnlab", *_words(line)], io.StringIO(), io.StringIO(), 0
    with contextlib.ExitStack() as stack:
        for number in SIGNALS:
            stack.callback(signal.signal, number, signal.getsignal(number))
        for change in (
            mock.patch.dict(os.environ, environment),
            mock.patch.multiple(sys, argv=words, path=list(sys.path), unraisablehook=sys.unraisablehook),
            mock.patch.object(logging.root, "handlers", []),
            contextlib.redirect_stdout(output),
            contextlib.redirect_stderr(errors),
        ):
            stack.enter_context(change)
        try:
            main()
        except SystemExit as stop:
            status = stop.code or 0
    return subprocess.CompletedProcess(words, status, output.getvalue(), errors.getvalue())


def _words(line):
    return line.split() if isinstance(line, str) else [str(word) for word in line]


def at_full_speed(line):
    """Train in a process of its own, with the compiler's optimizations on as users have them."""
    result = process(f"train {line} hydra.run.dir=run", env=os.environ | {"XLA_FLAGS": ""})
    assert result.returncode == 0, result.stderr
    return learnlab.load("run")


def trial_of(line):
    """The trial that a line of overrides describes, ready to compile."""
    arguments = parse_arguments(line.split())
    config = arguments.loader().load_configuration("train", arguments.overrides, RunMode.RUN)
    return make_jobs([run_spec(config)])[0].trial


def flat(params):
    return np.concatenate([np.ravel(np.asarray(leaf)) for leaf in jax.tree.leaves(params)])


def assert_identical(one, other):
    """Two runs agree in every bit, times aside."""
    assert one.status == other.status and one.status in ("finished", "collapsed")
    pd.testing.assert_frame_equal(
        one.metrics.drop(columns="seconds"), other.metrics.drop(columns="seconds"), check_exact=True
    )
    assert one.results == other.results
    np.testing.assert_array_equal(flat(one.params), flat(other.params))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def trained(folder):
    """Each run under a study's folder, with what would change if it were trained again."""
    found = {path.parent: path.stat().st_mtime_ns for path in Path(folder).rglob("run.json")}
    for path in Path(folder).rglob("rows.jsonl"):
        found |= {
            path.parent / str(json.loads(line)["trial"]): line for line in path.read_text().splitlines()
        }
    return found


def assert_resumes_to(folder, expected):
    learnlab.resume(folder, quiet=True)
    records = list(expected.rglob("run.json"))
    assert len(records) == len(list(folder.rglob("run.json"))) > 0
    for record in (record for record in records if "pilot" not in record.parts):  # which keeps no model
        assert_identical(
            learnlab.load(folder / record.parent.relative_to(expected)), learnlab.load(record.parent)
        )
    for table in (*expected.rglob("summary.csv"), *expected.glob("comparison.csv")):
        pd.testing.assert_frame_equal(pd.read_csv(folder / table.relative_to(expected)), pd.read_csv(table))


def read_events(path):
    """The step, wall time and scalars of each event in a TensorBoard file."""
    messages = pytest.importorskip("tensorboardX.proto.event_pb2")
    data, events = path.read_bytes(), []
    while data:  # a record is its length, a checksum, the message and a checksum
        (length,) = struct.unpack_from("<Q", data)
        events.append(messages.Event.FromString(data[12 : 12 + length]))
        data = data[16 + length :]
    return [(e.step, e.wall_time, {v.tag: v.simple_value for v in e.summary.value}) for e in events[1:]]


def write_tokenizer(path, **more):
    """A tokenizer.json of GPT-2's kind, with 260 tokens: the bytes, and four merges."""
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    merges = [["t", "o"], ["Ġ", "to"], ["b", "e"], ["a", "t"]]
    tokens = [*map(chr, [*printable, *range(256, 324)]), *map("".join, merges)]
    bytewise = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
    model = {"type": "BPE", "vocab": {token: n for n, token in enumerate(tokens)}, "merges": merges}
    parts = {
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": bytewise,
        "decoder": bytewise,
        "model": model,
    }
    Path(path).write_text(json.dumps(parts | more))


def write_words(path):
    """Sentences of 60 invented words, on which a tiny model soon beats the letters' frequencies."""
    rng = np.random.RandomState(0)
    words = ["".join(rng.choice(list("abcdefghijklmnopqrstuvwxyz"), rng.randint(2, 8))) for _ in range(60)]
    text = "".join(" ".join(rng.choice(words, 8)) + ".\n" for _ in range(300))
    Path(path).write_text(text)
    return text
