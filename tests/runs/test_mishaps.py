"""Odd folder names, outputs that name inputs, half-extended sweeps, huge values, and early signals."""

import os
import shlex
import shutil
import signal
import subprocess
import threading
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hydra.types import RunMode
from omegaconf import OmegaConf
from support import LEARNLAB, assert_identical, command, contents, process

import learnlab
from learnlab._system.files import CONF
from learnlab.cli import predict
from learnlab.config.arguments import parse_arguments
from learnlab.engine.group import TrialGroup
from learnlab.errors import Interrupted, Refusal
from learnlab.runs import checkpoints
from learnlab.training import execution

TINY = (
    "model=linear optimizer=sgd dataset.limit=64 train.batch_size=32 train.eval_every=2 train.optimum=false"
)
NAMES = [
    "exp [v2]",
    "a?b#c%20d*",
    "{x},y=(z) 'q' \"r\" $HOME\\",
    "007",
    "[v2]",
    " 实验;&|\n ",
    "~nobody-here",
]


@pytest.mark.parametrize(
    "name", [*NAMES, "${oc.env:HOME}", os.fsdecode(b"caf\xe9"), "null.orbax-checkpoint-tmp"]
)
def test_any_folder_name_works(train, tmp_path, name):
    expected = train(f"{TINY} train.steps=6", tmp_path / "plain")
    Path(name).mkdir()
    run = learnlab.train([*TINY.split(), "train.steps=4", f"hydra.run.dir={name}"], quiet=True)
    assert run.path == tmp_path / name
    arguments = parse_arguments([f"run={name}"])
    assert arguments.loader().load_configuration("resume", arguments.overrides, RunMode.RUN).run == name
    assert_identical(resumed := learnlab.resume(run.path, steps=6, quiet=True), expected)
    assert resumed.metrics["seconds"][1] == run.metrics["seconds"][1]  # it did not begin again
    assert resumed.predict(np.zeros((1, 64))) == expected.predict(np.zeros((1, 64)))
    assert set(os.listdir()) == {"plain", name}  # noqa: PTH208


def test_a_path_that_is_too_long_is_refused_before_training(train, tmp_path):
    for folder in (tmp_path / ("x" * 300), tmp_path.joinpath(*["x" * 200] * 20)):
        for line in (TINY, f"-m {TINY} seed=0,1"):
            with pytest.raises(Refusal, match="too long"):
                train(line, folder)
        with pytest.raises(Refusal, match="too long"):
            learnlab.compare(["optimizers=[sgd,adam]", f"hydra.run.dir={folder}"])


def test_an_older_checkpoint_goes_only_after_the_newer_is_read_back_and_synced(train, monkeypatch):
    run = train(f"{TINY} train.steps=4 train.checkpoint_every=2")
    synced, fsync, discard = set(), os.fsync, checkpoints._discard
    before = contents(run.path / "checkpoints")
    with monkeypatch.context() as patch:
        write = checkpoints._write
        patch.setattr(
            checkpoints, "_write", lambda draft, arrays: write(draft, arrays | {"state": arrays["model"]})
        )
        with pytest.raises(OSError, match="does not read back"):
            learnlab.resume(run.path, steps=6, quiet=True)
    assert before.items() <= contents(run.path / "checkpoints").items()

    def checked_discard(path):
        needed = [*contents(run.path / "checkpoints/6"), run.path / "checkpoints", run.path / "metrics.csv"]
        assert len(needed) > 8 and {file.stat().st_ino for file in needed} <= synced
        discard(path)

    monkeypatch.setattr(
        os, "fsync", lambda descriptor: (synced.add(os.fstat(descriptor).st_ino), fsync(descriptor))
    )
    monkeypatch.setattr(checkpoints, "_discard", checked_discard)
    learnlab.resume(run.path, quiet=True)
    assert sorted(path.name for path in (run.path / "checkpoints").iterdir()) == ["4", "6"]


def write_table(path, x, y):
    pd.DataFrame({"x": x, "z": x[::-1], "y": y}).to_csv(path, index=False)
    return f"dataset=csv dataset.path={path}"


def test_predictions_never_replace_an_input(train):
    x = np.linspace(-1, 1, 40)
    for name in ("train.csv", "sibling.csv", "test.csv", "new.csv"):
        write_table(name, x, x > 0)
    line = "-m dataset=csv dataset.path=train.csv,sibling.csv dataset.test_path=test.csv model=naive_bayes"
    run = train(line, Path("sweep"))[0]
    Path("link.csv").symlink_to("train.csv")
    Path("hard.csv").hardlink_to("train.csv")
    before, keys = contents(Path()), OmegaConf.to_container(OmegaConf.load(CONF / "predict.yaml"))
    del keys["defaults"]
    inputs = (
        "train.csv",
        "sweep/../train.csv",
        "link.csv",
        "hard.csv",
        "test.csv",
        "sibling.csv",
        "./new.csv",
    )
    for output in (*inputs, "sweep/summary.csv", "sweep/1/metrics.csv"):
        with pytest.raises(Refusal, match="would overwrite an input"):
            predict.task(
                OmegaConf.create(keys | {"run": str(run.path), "input": "new.csv", "output": output})
            )
    assert contents(Path()) == before


@pytest.mark.parametrize("value", [3e38, 1e300])
def test_scores_that_are_not_finite_give_no_answer(train, value):
    x = np.linspace(-0.01, 0.01, 60)
    run = train(f"{write_table('t.csv', x, np.repeat(list('abc'), 20))} model=linear train.steps=5")
    with pytest.raises(Refusal, match=r"(?i)example 2"):
        run.predict([[0, 0], [value, value]])


def test_a_sweep_stopped_while_being_extended_is_not_ranked_until_all_are_as_long(train, monkeypatch, capsys):
    line, folder = "-m dataset=quadratic optimizer=sgd optimizer.lr=0.01,0.1,0.5 train.width=1", Path("sweep")
    train(f"{line} train.epochs=3", folder)
    run_piece = execution._train_group

    def then_stop(work, piece, placer, progress, logs, signals, *rest):
        run_piece(work, piece, placer, progress, logs, signals, *rest)
        signals.append(signal.SIGINT)

    with monkeypatch.context() as patch, pytest.raises(Interrupted):
        patch.setattr(execution, "_train_group", then_stop)
        learnlab.resume(folder, epochs=30, quiet=True)
    assert shlex.split(capsys.readouterr().err.splitlines()[-1])[-1] == "train.epochs=30"
    summary = pd.read_csv("sweep/summary.csv")
    assert (
        summary["status"].tolist() == ["finished", "other length", "other length"]
        and summary["gap"].count() == 1
    )
    learnlab.resume(folder, quiet=True)  # even without the length
    for number, expected in enumerate(train(f"{line} train.epochs=30")):
        assert learnlab.load(folder / str(number)).results == expected.results

    learnlab.resume(folder / "0", epochs=90, quiet=True)
    learnlab.resume(folder)
    printed = capsys.readouterr().out
    assert "Best trial by gap: 2 " in printed and "such as 0, ran to another length" in printed
    assert learnlab.load(folder / "0").record["step"] == 90


@pytest.mark.parametrize(
    ("scales", "line", "cause"),
    [
        (
            (1, 1e30),
            "model=linear dataset.scale_target=false",
            "before any step. The targets reach 1e+30: set dataset.scale_target=true.",
        ),
        ((1, 1), "model.hidden=[4,4] model.init_scale=1e30", "before any step. Lower model.init_scale"),
        (
            (1e9, 1),
            "model=linear optimizer=sgd optimizer.lr=0.2 dataset.normalize=none",
            "The inputs reach 1e+09",
        ),
        ((1e37, 1), "model=svm train.precision=float32 dataset.normalize=none", "The inputs reach 1e+37"),
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_divergence_is_put_down_to_its_cause(train, scales, line, cause):
    x = np.random.default_rng(0).normal(size=(80, 3)).clip(-1, 1)
    np.savez("t.npz", x=scales[0] * x, y=scales[1] * np.sign(x[:, 0]))
    task = "classification" if "svm" in line else "regression"
    data = f"dataset=npz dataset.path=t.npz dataset.task={task} dataset.test=0 dataset.validation=0"
    record = train(f"{data} {line} train.optimum=false").record
    assert record["status"] == "diverged" and cause in record["cause"]
    assert ("optimizer.lr" in record["cause"]) == ("sgd" in line)


CALLBACK = """
import os, sys
from hydra.core.hydra_config import HydraConfig
from hydra.experimental.callback import Callback

class Say(Callback):
    def on_job_start(self, config, **kwargs):
        print("START", HydraConfig.get().job.num, config.optimizer.c, os.environ["JAX_DEBUG_INFS"],
              sys.modules["jax"].config.jax_debug_infs)

    def on_job_end(self, config, job_return, **kwargs):
        print("END", config.hydra.job.num, job_return.return_value, config.hydra.runtime.output_dir)
"""


@pytest.mark.long
def test_a_sweep_calls_hydras_job_callbacks_and_sets_its_environment_before_jax_reads_it(tmp_path):
    (tmp_path / "say.py").write_text(CALLBACK)
    line = "-m dataset=quadratic train.steps=3 optimizer.c=0.1,0.2 train.width=1 hydra.sweep.dir=sweep"
    hydra = "+hydra.callbacks.say._target_=say.Say +hydra.job.env_set.JAX_DEBUG_INFS=1"
    result = process(f"train {line} {hydra} --config-dir .")
    assert result.returncode == 0, result.stderr
    expected = []
    for number, c in enumerate((0.1, 0.2)):
        run = learnlab.load(f"sweep/{number}")
        expected += [f"START {number} {c} 1 True", f"END {number} {run.results['objective']} {run.path}"]
    assert result.stdout.splitlines()[:4] == expected
    with pytest.raises(Refusal, match="one value for all trials"):
        learnlab.train([*line.split(), "+hydra.job.env_set.CUDA_VISIBLE_DEVICES=${hydra:job.num}"])


def test_a_single_run_calls_hydras_callbacks_once_it_is_accepted(tmp_path):
    (tmp_path / "note.py").write_text(
        "import os\nfrom hydra.experimental.callback import Callback\n"
        "class Note(Callback):\n"
        "    def on_job_start(self, config, **kwargs):\n"
        "        print('START', os.path.basename(os.getcwd()))\n"
        "    def on_run_end(self, config, **kwargs):\n"
        "        print('END')\n"
    )
    line = "train dataset=quadratic train.steps=3 hydra.run.dir=run hydra.job.chdir=true --config-dir ."
    line += " +hydra.callbacks.note._target_=note.Note"
    assert (command(f"{line} optimizer.lr=-1").stdout, Path("run").exists()) == ("", False)
    lines = command(line).stdout.splitlines()
    assert (lines[0], lines[-1], learnlab.load("run").status) == ("START run", "END", "finished")


def test_training_goes_on_while_a_checkpoint_is_written(train, monkeypatch):
    has_stepped, publish, advance = threading.Event(), checkpoints._publish, TrialGroup.advance

    def publish_later(*args):
        assert has_stepped.wait(60)
        publish(*args)

    def advance_and_tell(group):
        advance(group)
        if group.step > 2:
            has_stepped.set()

    monkeypatch.setattr(checkpoints, "_publish", publish_later)
    monkeypatch.setattr(TrialGroup, "advance", advance_and_tell)
    run = train(f"{TINY} train.steps=4 train.checkpoint_every=2")
    assert {path.name for path in run.path.glob("checkpoints/*")} == {"2", "4"}


@pytest.mark.parametrize(
    "tenths",
    [pytest.param((3, 8, 13), id="some"), pytest.param(range(1, 81), id="all", marks=pytest.mark.slow)],
)
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_during_start_up_stops_the_command(number, tenths):
    for tenth in tenths:
        words = [*LEARNLAB, "train", "train.epochs=100000", "hydra.run.dir=run"]
        with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as process:
            time.sleep(tenth / 10)
            process.send_signal(number)
            try:
                errors = process.communicate(timeout=60)[1]
            finally:
                process.kill()
        assert process.returncode in (128 + number, -number) and "Traceback" not in errors, (tenth, errors)
        shutil.rmtree("run", ignore_errors=True)


def test_resume_removes_what_follows_the_last_row_of_a_finished_run(train):
    history = train("dataset=quadratic train.steps=2").path / "metrics.csv"
    whole = history.read_bytes()
    history.write_bytes(whole + b"\xb3\x00x")
    learnlab.resume(history.parent, quiet=True)
    assert history.read_bytes() == whole
