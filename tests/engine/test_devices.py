"""Four virtual devices, and two processes on loopback, against one device."""

import json
import os
import socket
import subprocess
import sys

import numpy as np
import pytest
from support import LEARNLAB, SMALL, flat

import learnlab

NOISY = f"{SMALL} regularizer=[noise,dropout] train.checkpoint_every=5"
NORMED = "model=resnet model.channels=[4] model.blocks=1 dataset.limit=64 train.batch_size=16 train.steps=3"
SNAPSHOTS = f"{SMALL} optimizer=svrg optimizer.lr=0.1 regularizer=l2 train.steps=12"

ON_FOUR_DEVICES = f"""
import jax, learnlab
from learnlab.engine import compile as program

def train(name, line):
    learnlab.train([*line.split(), "hydra.run.dir=" + name], quiet=True)

def shares(name):
    # The step's compiled text is that of one device.
    step, state = made[-1].compiled["train"].as_text(), jax.tree.leaves(made[-1].state)[0]
    print(name, "all-reduce" in step, state.sharding.shard_shape((4,))[0])

made, init = [], program.Program.__init__
program.Program.__init__ = lambda self, *args: (init(self, *args), made.append(self))[0]
train("trials", "-m {NOISY} train.steps=7 seed=range(6)")
shares("trials")
learnlab.resume("trials", steps=12, quiet=True)
train("batch", "{NOISY} train.steps=12 train.shard=batch")
shares("batch")
train("normed", "{NORMED} train.shard=batch")
train("snapshots", "{SNAPSHOTS} train.shard=batch")
try:
    train("odd", "train.batch_size=30 train.shard=batch")
except learnlab.Refusal as refusal:
    print(refusal)
"""


def assert_close(run, expected):
    assert run.status == "finished"
    np.testing.assert_allclose(flat(run.params), flat(expected.params), atol=1e-5)
    for column in ("step", "grad_evals", "objective", "val_loss"):
        np.testing.assert_allclose(run.metrics[column], expected.metrics[column], rtol=1e-4)
    assert run.results["test_loss"] == pytest.approx(expected.results["test_loss"], rel=1e-4)


@pytest.mark.long
def test_four_devices(train):
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "4"}
    result = subprocess.run(
        [sys.executable, "-c", ON_FOUR_DEVICES], capture_output=True, text=True, env=environment
    )
    assert result.returncode == 0, result.stderr
    # Trials never communicate, and a device holds one in four of them. A divided batch sums its gradients.
    assert result.stdout.splitlines()[:2] == ["trials False 1", "batch True 4"]
    assert "multiple of 4 devices" in result.stdout
    alone = train(f"-m {NOISY} train.steps=12 seed=range(6)")
    for number, expected in enumerate(alone):
        run = learnlab.load(f"trials/{number}")
        assert run.record["group_size"] == 4
        assert_close(run, expected)
    assert_close(learnlab.load("batch"), alone[0])
    assert_close(learnlab.load("normed"), train(NORMED))
    assert_close(learnlab.load("snapshots"), train(SNAPSHOTS))


def on_two_hosts(line, tmp_path, **seconds_own):
    """Each host has its own working folder, so they share no disk."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        shared = {"LEARNLAB_COORDINATOR": f"127.0.0.1:{probe.getsockname()[1]}", "LEARNLAB_HOSTS": "2"}
    (tmp_path / "second").mkdir(exist_ok=True)
    processes = [
        subprocess.Popen(
            [*LEARNLAB, *line.split()],
            cwd=folder,
            env=os.environ | shared | own | {"LEARNLAB_HOST": str(number)},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        for number, (folder, own) in enumerate(((tmp_path, {}), (tmp_path / "second", seconds_own)))
    ]
    try:
        return [(process.communicate(timeout=500)[0], process.returncode) for process in processes]
    finally:
        for process in processes:
            process.kill()


@pytest.mark.long
def test_two_hosts(train, tmp_path):
    line = f"-m {NOISY} train.shard=trials,batch train.stream=false,true seed=0,1 train.steps=7"
    train(line.replace("-m", "-m train.width=1"), tmp_path / "sweep")  # begun on one device
    ends = on_two_hosts("resume run=sweep train.steps=12", tmp_path)
    assert [status for _, status in ends] == [0, 0], ends
    assert not any((tmp_path / "second").iterdir())
    alone = train(f"-m {NOISY} train.steps=12 seed=0,1")
    for number in range(8):
        run = learnlab.load(f"sweep/{number}")
        assert (run.record["environment"]["devices"], run.record["group_size"]) == (2, 2 if number < 4 else 1)
        assert_close(run, alone[number % 2])


@pytest.mark.long
def test_two_hosts_write_and_read_their_own_shards(train, tmp_path):
    line = f"{NOISY} optimizer=soap train.precision=float64"
    for command in (
        f"train {line} train.shard=fsdp train.steps=7 hydra.run.dir=run",
        "resume run=run train.steps=12",
    ):
        ends = on_two_hosts(command, tmp_path)
        assert [status for _, status in ends] == [0, 0], ends
        assert "Passing over" not in ends[0][0]
    written = [
        {path.name for path in step.glob("ocdbt.process_*")} for step in tmp_path.glob("run/checkpoints/*")
    ]
    assert written == [{"ocdbt.process_0", "ocdbt.process_1"}] * 2
    assert_close(learnlab.load("run"), train(f"{line} train.steps=12"))
    assert_close(
        learnlab.resume("run", steps=14, quiet=True), train(f"{line} train.steps=14")
    )  # on one device


@pytest.mark.long
def test_a_host_with_other_data_is_refused(tmp_path):
    (tmp_path / "second").mkdir()
    (tmp_path / "mine/dataset").mkdir(parents=True)
    (tmp_path / "mine/local.py").write_text(
        "import numpy as np\nfrom learnlab.data.dataset import Dataset, Split, Stored\n"
        "class Local(Dataset):\n"
        "    def read(self):\n"
        "        return Stored(Split(np.load('x.npy'), np.arange(40) % 2))\n"
    )
    (tmp_path / "mine/dataset/local.yaml").write_text("_target_: local.Local\n")
    for seed, folder in enumerate((tmp_path, tmp_path / "second")):
        np.save(folder / "x.npy", np.random.default_rng(seed).normal(size=(40, 3)))
    (first, one), (second, other) = on_two_hosts(
        f"train dataset=local --config-dir {tmp_path}/mine", tmp_path
    )
    assert (one, other) == (2, 2), first + second
    assert "Host 1 lacks" in first
    assert "differs from host 0's" in second


SLOW_DATA = """
import os, time
import numpy as np
from flax import nnx

def model(rngs):
    return nnx.Linear(2, 1, rngs=rngs)

def data():
    time.sleep(float(os.environ["SECONDS_TO_PREPARE"]))
    x = np.random.RandomState(0).normal(size=(96, 2))
    return {"train": (x[:64], x[:64].sum(1)), "val": (x[64:], x[64:].sum(1))}

def loss(model, batch):
    return (model(batch[0])[:, 0] - batch[1]) ** 2
"""


# Gloo gives the hosts 30 seconds to find each other, and JAX's coordinator has timeouts of 100 and 300.
@pytest.mark.long
@pytest.mark.parametrize("seconds", [40, pytest.param(320, marks=pytest.mark.slow)])
def test_the_others_wait_while_host_0_prepares_the_data(tmp_path, monkeypatch, seconds):
    (tmp_path / "slow.py").write_text(SLOW_DATA)
    monkeypatch.setenv("SECONDS_TO_PREPARE", str(seconds))
    line = f"train workload={tmp_path / 'slow.py'} train.batch_size=16 train.steps=8 hydra.run.dir=run"
    ends = on_two_hosts(line, tmp_path, SECONDS_TO_PREPARE="0")
    assert [status for _, status in ends] == [0, 0], ends
    record = json.loads((tmp_path / "run/run.json").read_text())
    assert (record["status"], record["environment"]["devices"]) == ("finished", 2)
