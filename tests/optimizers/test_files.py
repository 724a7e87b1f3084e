"""`optimizer=FILE.py`: optax functions and PyTorch optimizers, as their authors write them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import (
    SMALL,
    TINY_MODEL,
    TUTORIAL,
    assert_identical,
    command,
    flat,
    process,
    trial_of,
    write_words,
)

import learnlab
from learnlab.config.arguments import parse_arguments
from learnlab.config.composition import plain
from learnlab.errors import Refusal
from learnlab.studies.search import search_space

SHORT = f"{SMALL} train.steps=24 schedule=cosine schedule.warmup=4"
TEXT = f"dataset=corpus dataset.path=text.txt {TINY_MODEL} train.steps=40 train.eval_every=10 schedule=linear"


def write(name, text):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(f"import jax, optax\n{text}\n")


def keys_of(option):
    return plain(parse_arguments([]).compose("train", [f"optimizer={option}"]))["optimizer"]


@pytest.mark.parametrize(
    "body",
    [
        "return optax.adam(lr, b1)",
        "assert lr > 0 and b1 < 1; return optax.adam(lr, b1)",
        "return optax.inject_hyperparams(optax.adam)(lr, b1)",
        "return optax.adam(lambda step: lr, b1)",
    ],
    ids=["plain", "inspects its floats", "keeps its first rate", "makes a schedule"],
)
def test_a_function_follows_the_schedule_as_the_built_in_does(train, body):
    write("mine.py", f"def helper(x): return x\ndef build(lr, b1=0.9, dtype=float): {body}")
    keys = f"{SHORT} optimizer.lr=0.01 optimizer.b1=0.8"
    found, expected = (train(f"optimizer={name} {keys}") for name in ("mine.py", "adam"))
    np.testing.assert_allclose(flat(found.params), flat(expected.params), atol=2e-6)
    np.testing.assert_allclose(found.metrics["step_size"], expected.metrics["step_size"], rtol=1e-6)


def test_floats_are_traced_unless_the_function_inspects_them():
    write("mine.py", "def mine(lr, b1=0.9, b2=0.99): return optax.adam(lr, b1, min(b2, 0.999))")
    base = trial_of(f"{SMALL} optimizer=mine.py").signature
    for key, is_shared in {"lr=0.1": True, "b1=0.5": True, "b2=0.9": False}.items():
        assert (trial_of(f"{SMALL} optimizer=mine.py optimizer.{key}").signature == base) == is_shared


def test_arguments_become_keys_with_usual_ranges():
    arguments = "step_size=0.02, betas=(0.9, 0.99), weight_decay=0, steps=5, period=2.0, *, roles"
    search = "SEARCH = {'steps': {'low': 2, 'high': 8}, 'beta2': None}"
    write("mine.py", f"def mine({arguments}): return optax.adam(step_size, *betas)\n{search}")
    keys = keys_of("mine.py")
    assert (keys["lr"], keys["betas"], keys["steps"], keys["period"]) == (0.02, [0.9, 0.99], 5, 2.0)
    space = search_space({"optimizer": keys})
    assert set(space) == {f"optimizer.{key}" for key in ("lr", "beta1", "weight_decay", "steps")}
    assert space["optimizer.steps"].whole and not space["optimizer.weight_decay"].whole
    assert space["optimizer.lr"].low < 0.02 < space["optimizer.lr"].high
    assert trial_of(f"{SMALL} optimizer=mine.py optimizer.beta1=0.5").period is None


def test_a_function_is_told_the_roles(train):
    labels = "{name: optax.sgd(lr * (name == 'head')) for name in ('hidden', 'head', 'vector')}"
    write("only head.py", f"def f(lr=0.1, *, roles): return optax.partition({labels}, roles)")
    early, late = (
        learnlab.train([*SMALL.split(), "optimizer=only head.py", f"train.steps={steps}"], quiet=True).params
        for steps in (1, 9)
    )
    assert np.count_nonzero(flat(early) != flat(late)) == 16 * 10


@pytest.mark.parametrize(
    ("text", "keys", "message"),
    [
        ("def a(lr): ...\ndef b(lr): ...", "", r"several optimizers: a, b.*mine\.py:a"),
        ("x = 1", "", "has no optimizer"),
        ("def mine(lr): return 3", "", "returns int, not an optax"),
        ("def mine(lr:", "", "line 2, is not Python"),
        ("import no_such_library", "", "imports no_such_library, which is not installed"),
        ("def mine(lr, b1=0.9): ...", "++optimizer.b2=0.1", "optimizer.b2 is not a setting"),
        ("def mine(lr, b1=0.9): ...", "optimizer.b1=high", "optimizer.b1=high is not allowed"),
        ("def mine(lr): ...\nSEARCH = {'b1': {}}", "", "SEARCH names b1"),
        ("", "optimizer=absent.py", r"absent\.py does not exist"),
    ],
)
def test_a_bad_file_is_refused(text, keys, message):
    write("mine.py", text)
    with pytest.raises(Refusal, match=message):
        learnlab.train(["optimizer=mine.py" if text else "seed=0", *keys.split()], quiet=True)
    assert not Path("outputs").exists()


def test_files_of_one_name_stay_apart_and_edits_count(train):
    for folder, factor in {"v1": 1, "v2": 2}.items():
        write(f"{folder}/optax.py", f"def up(lr): return optax.sgd({factor} * lr)\ndef down(lr): ...")
    runs = train(f"-m {SHORT} optimizer=v1/optax.py:up,v2/optax.py:up optimizer.lr=0.1,0.2")
    np.testing.assert_allclose(flat(runs[1].params), flat(runs[2].params), atol=1e-6)
    assert runs[0].results != runs[2].results
    with pytest.raises(Refusal, match="pass trust=true"):
        learnlab.resume(runs[0].path, quiet=True)
    write("v1/optax.py", "# A comment.\ndef up(lr): return optax.sgd(1 * lr)\ndef down(lr): ...")
    assert learnlab.resume(runs[0].path, trust=True, quiet=True).status == "finished"
    write("v1/optax.py", "def up(lr): return optax.sgd(2 * lr)\ndef down(lr): ...")
    with pytest.raises(Refusal, match=r"optax\.py changed"):
        learnlab.resume(runs[0].path, trust=True, quiet=True)
    assert train(f"{SHORT} optimizer=v1/optax.py:up optimizer.lr=0.1").results == runs[2].results


def test_a_file_may_import_its_neighbour_which_is_part_of_its_code(train):
    write("lab/rates.py", "FACTOR = 1")
    write("lab/mine.py", "from rates import FACTOR\ndef mine(lr): return optax.sgd(FACTOR * lr)")
    run = train(f"{SHORT} optimizer=lab/mine.py")
    assert set(run.record["environment"]["code_checksum"]) == {"mine.py", "rates.py"}
    shutil.copytree("lab", "other")
    with pytest.raises(Refusal, match="Rename one"):
        train(f"-m {SHORT} optimizer=lab/mine.py,other/mine.py")


@pytest.mark.long
def test_the_tutorials_file_passes_the_contract_suite_and_runs_in_a_launchers_job():
    assert command(["check", f"optimizer={TUTORIAL / 'mine.py'}"]).returncode == 0
    words = ["train", "-m", *SHORT.split(), f"optimizer={TUTORIAL / 'mine.py'}", "optimizer.b2=0.9,0.99"]
    assert process([*words, "hydra/launcher=submitit_local", "hydra.sweep.dir=sweep"]).returncode == 0
    assert learnlab.load("sweep/1").status == "finished"


OWN_CLASS = """
import torch

class Noisy(torch.optim.Optimizer):
    '''AdamW, with its step counter outside its state, lazy buffers, and optional noise.'''

    def __init__(self, params, lr=1e-3, betas=(0.9, 0.999), weight_decay=0.01, noise=0.0):
        super().__init__(params, dict(lr=lr, betas=betas, weight_decay=weight_decay, noise=noise))
        self.count = 0

    @torch.no_grad()
    def step(self):
        self.count += 1
        for group in self.param_groups:
            (b1, b2), lr = group["betas"], group["lr"]
            for p in group["params"]:
                state, g = self.state[p], p.grad
                m, v = state.get("moments", (0, 0))
                state["moments"] = m, v = b1 * m + (1 - b1) * g, b2 * v + (1 - b2) * g * g
                d = m / (1 - b1**self.count) / ((v / (1 - b2**self.count)).sqrt() + 1e-8)
                if self.count >= 15:
                    state.setdefault("late", [torch.randn_like(p).bfloat16()])
                    d += group["noise"] * (state["late"][0] + torch.randn_like(p))
                p.mul_(1 - lr * group["weight_decay"]).sub_(lr * d)
                g.zero_()
"""
TORCH = {
    "adamw": ("from torch.optim import AdamW", "adamw", 1e-5),
    "muon": ("from torch.optim import Muon", "muon", 0.01),  # PyTorch's iteration is in bfloat16
    "own": (OWN_CLASS, "adamw", 1e-5),
}


@pytest.fixture
def torch():
    write_words("text.txt")
    return pytest.importorskip("torch")


@pytest.mark.long
@pytest.mark.parametrize("name", TORCH)
def test_a_pytorch_optimizer_follows_its_twin_and_resumes_exactly(train, torch, name):
    source, twin, tolerance = TORCH[name]
    Path("theirs.py").write_text(source)
    keys = f"{TEXT} model=llama schedule.steps=40 optimizer.lr=0.01 optimizer.weight_decay=0.1"
    keys += " optimizer.lr_scale.embedding=3"
    found, expected = train(f"{keys} optimizer=theirs.py"), train(f"{keys} optimizer={twin}")
    np.testing.assert_allclose(found.metrics["val_loss"], expected.metrics["val_loss"], atol=tolerance)
    assert found.results["val_loss"] < found.metrics["val_loss"][0] - 0.1
    keys += " optimizer=theirs.py" + " optimizer.noise=0.5" * (name == "own")
    whole, before = train(keys) if name == "own" else found, torch.get_rng_state()
    for steps in (10, 20):
        halted = train(f"{keys} train.steps={steps}")
        assert_identical(learnlab.resume(halted.path, steps=40, trust=True, quiet=True), whole)
    assert torch.equal(torch.get_rng_state(), before) and whole.record["on_host"]


def test_pytorch_sees_its_own_layouts_in_a_group_for_each_role(train, torch):
    Path("spy.py").write_text(
        "import json, pathlib, torch\n"
        "def spy(params, lr=0.1):\n"
        "    shapes = {group['role']: [list(p.shape) for p in group['params']] for group in params}\n"
        "    pathlib.Path('seen.json').write_text(json.dumps(shapes))\n"
        "    return [torch.optim.SGD([group], lr) for group in params]\n"
    )
    line = "model=cnn model.channels=[4] model.hidden=[6] dataset.limit=64 train.batch_size=32 train.steps=3"
    found, expected = (train(f"{line} optimizer={name} optimizer.lr=0.1") for name in ("spy.py", "sgd"))
    np.testing.assert_allclose(flat(found.params), flat(expected.params), atol=1e-6)
    seen = json.loads(Path("seen.json").read_text())
    assert sorted(seen["hidden"]) == [[4, 1, 3, 3], [6, 64]] and seen["head"] == [[10, 6]]


@pytest.mark.long
def test_a_pytorch_optimizer_is_checked_and_ranked_but_not_timed(torch):
    Path("theirs.py").write_text("from torch.optim import AdamW")
    assert command("check optimizer=theirs.py").returncode == 0
    line = f"{SMALL} optimizers=[theirs.py,adamw] budget=2 seeds=2 train.epochs=2 hydra.run.dir=study"
    assert len(learnlab.compare(line.split(), quiet=True)) == 2
    assert ",False," in (text := Path("study/repeats.csv").read_text()) and ",True," not in text
    with pytest.raises(Refusal, match="Invalid beta"):
        trial_of(f"{SMALL} optimizer=theirs.py optimizer.beta1=2")
