"""Past each limit of docs/reference/limits.md comes a refusal, before the memory is asked for.

One process tries them all, with its address space capped far below what any of them would take.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from learnlab._system import memory

CAP = 4 * 10**9
BIG = 2 * 10**9
TALL = "dataset=halfspaces dataset.dim=4 dataset.rows=200000"
WIDE = "dataset=halfspaces dataset.rows=40 dataset.test_rows=4 dataset.dim=20000"
BINARY = "dataset.positive=[0] train.steps=256"
TEXT = "dataset=corpus dataset.path=long.txt"

CASES = {
    f"train -m seed=range(0,{BIG})": "more than 20,000 trials",
    "train -m seed=range(0,200) train.epochs=range(1,200)": "more than 20,000 trials",
    f"compare optimizers=[sgd,adam] budget={BIG}": "more than 20,000 trials",
    f"train train.epochs={BIG}": "limit is 2,147,483,644",
    f"train model.hidden=[{BIG},{BIG}]": "parameters, and the limit is 4,294,967,296",
    f"train model=cnn model.kernel={BIG}": "parameters, and the limit is 4,294,967,296",
    f"train model=resnet model.channels=[{BIG}]": "parameters, and the limit is 4,294,967,296",
    f"train model=polynomial model.width={BIG}": "parameters, and the limit is 4,294,967,296",
    f"train optimizer=adaboost {BINARY} optimizer.max_rounds={BIG}": "the limit is 4,294,967,296",
    f"train model.hidden=[{'2,' * 1000}2]": "1,001 layers, and the limit is 1,000",
    "train model=resnet model.blocks=1000000": "3,000,000 blocks, and the limit is 1,000",
    "train model.hidden=[30000,30000]": "optimizer's state need 14.4 GB, and the device has 4.0 GB",
    f"train {TALL} model.hidden=[50000] train.batch_size=full": "A training step needs",
    f"train {TEXT} dataset.context=16384": "A training step needs at least",
    f"train {TEXT} dataset.context=4096": "A training step needs at least",
    "train optimizer=selfieboost train.steps=100000000 optimizer.round_steps=100000000": "state need",
    "train optimizer=saga optimizer.lr=0.1 train.batch_size=1 model.hidden=[999,999]": "The table of 1,294",
    "train optimizer=geco model=polynomial model.width=20000 dataset.positive=[0]": "limit is 16,384",
    "train optimizer=muon optimizer.ns_steps=1001": "equal to 1000.",
    "train regularizer=adversarial regularizer.adversarial.steps=1000001": "equal to 1000000.",
    f"train {TALL} model=kernel_ridge model.centres={BIG}": "180,000 centres, and the limit is 100,000",
    f"train {TALL} model=kernel_svm model.centres=10000": "10,000 centres needs 5.6 GB",
    "train model=monomials model.degree=3": "47,905 monomials up to model.degree=3, and the limit is 12,000",
    f"train model=monomials model.degree={BIG}": "limit of 64",
    f"train {WIDE} model=svm": "up to 12,000 dense features",
    f"train {WIDE} model=pca": "The covariance of 20,000 inputs needs",
    f"train {TALL} model=kmeans model.clusters={BIG}": "more than 65,536",
    "train model=kmeans model.starts=100001": "equal to 100000.",
    f"train dataset=teacher dataset.rows={BIG}": "limit is 268,435,456",
    f"train dataset=teacher dataset.units={BIG}": "limit is 268,435,456",
    "train dataset=parity dataset.bits=1 dataset.dim=1 dataset.rows=200000000": "the machine has 4.0 GB",
    f"train dataset=least_squares dataset.rows={BIG}": "the machine has 4.0 GB",
    f"train dataset=quadratic dataset.dim={BIG}": "equal to 100000000.",
    "train dataset=csv dataset.path=huge.csv": "Raise dataset.max_gb",
    "train dataset=libsvm dataset.path=sparse": "the limit is 10,000,000",
    f"train dataset=libsvm dataset.path=sparse dataset.max_index={BIG}": "Raise dataset.max_gb",
    "train dataset=image_folder dataset.path=images dataset.size=1000000": "Raise dataset.max_gb",
    "evaluate analysis=certify analysis.samples=100000001": "equal to 100000000.",
    "evaluate analysis=certify analysis.selection=100000001": "equal to 100000000.",
    "evaluate analysis=implicit_regularizer analysis.samples=100000001": "equal to 100000000.",
    f"evaluate analysis=fgsm analysis.points={BIG}": "equal to 10000.",
    "evaluate analysis=pgd analysis.steps=1000001": "equal to 1000000.",
    "evaluate analysis=pgd analysis.restarts=10001": "equal to 10000.",
    "evaluate analysis=bound analysis.sign_examples=10001": "equal to 10000.",
    "evaluate analysis=bound analysis.sign_steps=10000001": "equal to 10000000.",
    "evaluate analysis=landscape analysis.points=105": "equal to 101.",
}

SCRIPT = f"""
import json, resource, sys
resource.setrlimit(resource.RLIMIT_AS, ({CAP}, {CAP}))
import learnlab

for line in json.load(sys.stdin):
    name, *words = line.split()
    try:
        getattr(learnlab, name)(*["run"] * (name == "evaluate"), words, quiet=True)
    except Exception as error:
        print(json.dumps([line, type(error).__name__, str(error)]), flush=True)
"""

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")


@pytest.mark.long
def test_each_limit_is_refused_under_a_memory_cap():
    with Path("huge.csv").open("wb") as file:
        file.truncate(BIG)  # a hole, which takes no room on the disk
    Path("long.txt").write_text("to be or not " * 30_000)
    Path("sparse").write_text(f"1 1:1\n-1 {BIG}:1\n")
    for name in "ab":
        Path("images", name).mkdir(parents=True)
        Image.fromarray(np.zeros((2, 2), np.uint8)).save(f"images/{name}/0.png")
    # Each thread's stack and heap count against the cap, and a large machine would start many.
    frugal = {"JAX_PLATFORMS": "cpu", "MALLOC_ARENA_MAX": "1", "OMP_NUM_THREADS": "1", "NPROC": "2"}
    process = subprocess.run(
        [sys.executable, "-c", SCRIPT],
        input=json.dumps(list(CASES)),
        env=os.environ | frugal,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert process.returncode == 0, process.stderr
    found = {line: (kind, text) for line, kind, text in map(json.loads, process.stdout.splitlines())}
    assert list(found) == list(CASES)
    wrong = [
        f"{line}: {kind}: {text}"
        for line, (kind, text) in found.items()
        if kind != "Refusal" or CASES[line] not in text
    ]
    assert not wrong, "\n".join(wrong)
    assert not Path("outputs").exists()


@pytest.mark.parametrize("cap", [-1, 2**62])
def test_a_cap_above_the_machines_memory_changes_nothing(monkeypatch, cap):
    monkeypatch.setattr(memory.psutil.Process, "rlimit", lambda self, kind: (cap, cap))
    monkeypatch.setattr(memory.cgroups, "memory_cap", lambda: 2**63 - 4096)
    assert memory.host_memory_bytes() == memory.psutil.virtual_memory().total
