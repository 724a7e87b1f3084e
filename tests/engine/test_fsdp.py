"""FSDP and data parallelism on eight virtual devices, against one device."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from support import flat, write_words

import learnlab

pytestmark = pytest.mark.long

# A micro-batch has 16 windows, so a device has 2 of them: 64 tokens. The MLP's hidden layer is 160 wide.
LINE = (
    "dataset=corpus dataset.path=../words.txt model.layers=2 model.width=40 model.heads=2 dataset.context=32"
)
LINE += " dataset.stride=8 train.batch_size=48 train.accumulate=3 train.clip=1 train.eval_every=3"
LINE += " train.precision=float64"
OPTIMIZERS = {"adamw": "", "muon": "", "soap": "optimizer.frequency=2", "shampoo": ""}

SCRIPT = f"""
import json, re, jax, learnlab
from learnlab.engine import group
from learnlab.engine import scheduler

def train(name, line):
    learnlab.train([*"{LINE}".split(), *line.split(), "hydra.run.dir=" + name], quiet=True)
    shards = [leaf.addressable_shards[0].data.nbytes for leaf in jax.tree.leaves(made[-1]._state)]
    whole = sum(leaf.nbytes for leaf in jax.tree.leaves(made[-1]._state))
    found[name] = {{"share": sum(shards) / whole}}
    for function in ("train", "measure"):  # the compiled text is that of one device
        text = made[-1]._program.compiled[function].as_text()
        found[name][function] = sorted({{int(rows) for rows in re.findall(r"f64\\[(\\d+),160\\]", text)}})
    text = made[-1]._program.compiled["train"].as_text()
    found[name]["factorized"] = sorted(set(re.findall(r"= .(f64.[0-9,]*160,160.).*lapack_dsyevd", text)))

found, made, init = {{}}, [], group.TrialGroup.__init__
group.TrialGroup.__init__ = lambda self, *args: (init(self, *args), made.append(self))[0]
for name, keys in {OPTIMIZERS}.items():
    train(name, f"optimizer={{name}} {{keys}} train.steps=6 train.shard=fsdp")
train("batch", "train.steps=6 train.shard=batch")
train("streamed", "train.steps=6 train.shard=fsdp train.stream=true train.keep=best")
train("small", "train.steps=1")
scheduler.LARGE_STEP_BYTES = 2**20
train("large", "train.steps=1")
learnlab.resume("begun_on_one", steps=6, quiet=True)
found["resumed"] = len(jax.tree.leaves(made[-1]._state)[0].devices())
print(json.dumps(found))
"""


@pytest.fixture(scope="module")
def eight(tmp_path_factory):
    """The folder of the runs on eight devices, and what their programs hold."""
    folder = tmp_path_factory.mktemp("fsdp") / "runs"
    folder.mkdir()
    write_words(folder.parent / "words.txt")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        words = [*LINE.split(), "train.steps=3", "train.shard=fsdp", "hydra.run.dir=begun_on_one"]
        learnlab.train(words, quiet=True)
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "8"}
    result = subprocess.run(
        [sys.executable, "-c", SCRIPT], capture_output=True, text=True, env=environment, cwd=folder
    )
    assert result.returncode == 0, result.stderr
    return folder, json.loads(result.stdout)


def assert_close(run, expected):
    assert run.status == expected.status == "finished"
    np.testing.assert_allclose(flat(run.params), flat(expected.params), atol=1e-7)
    for column in ("step", "grad_evals", "objective", "val_loss"):
        np.testing.assert_allclose(run.metrics[column], expected.metrics[column], rtol=1e-7)
    assert run.results["test_loss"] == pytest.approx(expected.results["test_loss"], rel=1e-7)


def test_eight_devices(eight, train, monkeypatch):
    folder, found = eight
    monkeypatch.chdir(folder)
    alone = {
        name: train(f"{LINE} optimizer={name} {keys} train.steps=6") for name, keys in OPTIMIZERS.items()
    }
    for name, expected in alone.items():
        assert_close(learnlab.load(name), expected)
    for name in ("batch", "streamed", "begun_on_one"):
        assert_close(learnlab.load(name), alone["adamw"])
    assert found["resumed"] == 8
    assert_close(
        learnlab.resume("soap", steps=9, quiet=True), learnlab.resume(alone["soap"].path, steps=9, quiet=True)
    )

    for name in (*OPTIMIZERS, "streamed"):
        assert 1 / 8 <= found[name]["share"] < 1.05 / 8
    assert found["batch"]["share"] == 1
    # The two layers have four factors of this size. A device decomposes one of each pair of equal shapes.
    assert found["soap"]["factorized"] == found["shampoo"]["factorized"] == ["f64[1,160,160]"]
    for name in (*OPTIMIZERS, "batch", "large"):
        # Beside activations, arrays that end in 160 are weights: of 40 rows, or SOAP's factors of 160.
        assert max(set(found[name]["train"]) - {160}) == 64
        assert max(found[name]["measure"]) == 1024  # 256 windows at once, 32 on each device
    assert max(found["small"]["train"]) == 256  # half of a micro-batch, as on one CPU
