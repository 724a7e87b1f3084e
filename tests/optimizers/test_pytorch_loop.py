"""A PyTorch optimizer gets the loop that it was written for, or is refused."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest
from plain_loops import NETWORK, in_pytorch, start_and_batches
from support import SMALL, TINY_MODEL, assert_identical, command, flat, trial_of, write_words

import learnlab
from learnlab.errors import Refusal

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.long

PROBLEM, STEPS = f"{NETWORK} train.precision=float64", 24
HEAD = """
import torch

class Mine(torch.optim.Optimizer):
    def __init__(self, params, lr=0.05):
        super().__init__(params, {"lr": lr})
        self.count = 0
        self.weights = [w for group in self.param_groups for w in group["params"]]

    def descend(self, factor=1):
        for group in self.param_groups:
            for w in group["params"]:
                w.data.sub_(w.grad.detach(), alpha=factor * group["lr"])
"""
# Each with the style in which its author's loop calls it.
FILES = {
    "momentum in .grad, by its own zero_grad": ("step", """
    def zero_grad(self, set_to_none=True):
        for w in self.weights:
            w.grad = None if w.grad is None else 0.9 * w.grad
    def step(self): self.descend()
"""),
    "momentum in .grad, which the loop must leave": ("keep_gradients", """
    def step(self, closure=None):
        if closure: closure()
        self.descend()
        for w in self.weights: w.grad.mul_(0.9)
"""),
    "scales its gradient before using it": ("step", """
    def step(self):
        for w in self.weights: w.grad.mul_(0.9)
        self.descend()
"""),
    "its own learning rate, from all of the gradient": ("step", """
    def step(self):
        for group in self.param_groups:
            group["lr"] *= 1 + 0.01 * float(sum(w.grad.square().sum() for w in group["params"]))
        self.descend()
"""),
    "evaluates an average": ("step", """
    def eval(self):
        for w in self.weights: w.data, self.state[w]["other"] = self.state[w]["other"], w.data
        self.count = 1
    def train(self):
        if self.count: self.eval()
        self.count = 0
    def step(self):
        self.descend()
        for w in self.weights: self.state[w].setdefault("other", w.data.clone()).lerp_(w.data, 0.2)
"""),
    "wraps another, and keys a dictionary by tensor and by id": ("step", """
    def step(self):
        if not self.count:
            self.inner = torch.optim.Adam(self.param_groups)
            self.anchors = {w: w.data.clone() for w in self.weights}
            self.ages = {id(w): 0 for w in self.weights}
        self.inner.step()
        self.descend(0.1)
        self.count += 1
        for w in self.weights if self.count % 5 == 0 else ():
            self.ages[id(w)] += 1
            w.data.copy_(self.anchors[w].lerp_(w.data, 1 / (1 + self.ages[id(w)])))
"""),
    "a second gradient from the closure": ("both", """
    @torch.no_grad()
    def step(self, closure):
        before = [w.clone() for w in self.weights]
        self.descend(-1)
        closure()
        for w, was in zip(self.weights, before): w.copy_(was)
        self.descend()
"""),
    "a Hessian-vector product": ("create_graph", """
    def step(self):
        grads = [w.grad for w in self.weights]
        products = torch.autograd.grad(grads, self.weights, [g.detach() for g in grads])
        for w, product in zip(self.weights, products): w.grad = w.grad.detach() + 0.1 * product
        self.descend()
"""),
    "a process group": ("step", """
    def step(self):
        if __name__ != "<run_path>":
            for w in self.weights: torch.distributed.all_reduce(w.grad)
            assert torch.distributed.get_world_size() == 1
        self.descend()
"""),
    "an initializer, and NumPy's random numbers": ("step", """
    def init(self):
        for w in self.weights: w.data.normal_(std=0.1)
    def step(self): self.descend(__import__("numpy").random.rand())
"""),
}  # fmt: skip


def write(body, head=HEAD):
    Path("mine.py").write_text(head + body)
    return runpy.run_path("mine.py").get("Mine")


def distance(run, expected):
    return np.linalg.norm(flat(run.params) - expected)


@pytest.mark.filterwarnings("ignore:Using backward")
@pytest.mark.parametrize("name", FILES)
def test_it_follows_its_authors_loop_and_resumes_exactly(train, name):
    style, body = FILES[name]
    cls, line = write(body), f"{PROBLEM} optimizer=mine.py train.eval_every=8 train.steps="
    run, (expected, passes) = (
        train(f"{line}{STEPS}"),
        in_pytorch(cls, *start_and_batches(PROBLEM, STEPS), style),
    )
    assert distance(run, expected) < 1e-9
    # A product is a derivative of the forward and the backward pass, with those made again.
    assert run.metrics["grad_evals"].iloc[-1] == 32 * passes + STEPS * round(32 * 7 / 3) * (
        style == "create_graph"
    )
    assert_identical(learnlab.resume(train(f"{line}16").path, steps=STEPS, trust=True, quiet=True), run)


def test_the_schedule_multiplies_a_learning_rate_that_the_optimizer_changes(train):
    cls = write(FILES["its own learning rate, from all of the gradient"][1])
    run = train(f"{PROBLEM} optimizer=mine.py train.steps={STEPS} schedule=cosine")
    expected, _ = in_pytorch(
        cls,
        *start_and_batches(PROBLEM, STEPS),
        scheduler=lambda optimizer: torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, STEPS),
    )
    assert distance(run, expected) < 1e-9


def test_two_steps_and_a_closure_that_only_evaluates(train):
    line, (start, batches) = (
        f"{PROBLEM} train.steps={STEPS} optimizer=mine.py",
        start_and_batches(PROBLEM, STEPS),
    )
    expected, _ = in_pytorch(write(FILES["a second gradient from the closure"][1]), start, batches, "both")
    write("""
    def first_step(self):
        self.before = [w.data.clone() for w in self.weights]
        self.descend(-1)
    def second_step(self):
        for w, was in zip(self.weights, self.before): w.data.copy_(was)
        self.descend()
""")
    assert distance(train(line), expected) < 1e-9
    write("""
    def step(self, closure):
        (loss := closure()).backward()
        self.descend()
        with torch.no_grad():
            assert closure() < loss
""")
    run = train(line)
    assert distance(run, in_pytorch(lambda own: torch.optim.SGD(own, 0.05), start, batches)[0]) < 1e-9
    assert run.metrics["grad_evals"].iloc[-1] == STEPS * (32 + round(32 / 3))


def test_flags_and_lists_of_weights_follow_from_the_roles(train):
    write(
        """
class Mine(torch.optim.SGD):
    def __init__(self, param_groups):
        for group in param_groups:
            group.setdefault("lr", 0.02 if group["use_muon"] else 0.0003)
            assert set(group) == {"params", "lr", "use_muon"}
        seen = {str(g["use_muon"]): [g["lr"], [list(w.shape) for w in g["params"]]] for g in param_groups}
        pathlib.Path("seen.json").write_text(json.dumps(seen))
        super().__init__(param_groups)
""",
        "import json, pathlib, torch",
    )
    train(f"{SMALL} train.steps=1 optimizer=mine.py optimizer.lr=0.5")
    seen = json.loads(Path("seen.json").read_text())
    assert seen == {"True": [0.5, [[16, 64]]], "False": [0.0003, [[16], [10], [10, 16]]]}
    write(
        """
class Mine(torch.optim.SGD):
    def __init__(self, lr=0.1, muon_params=None, adamw_params=None):
        assert [w.ndim for w in muon_params] == [2]
        super().__init__(muon_params + adamw_params, lr)
""",
        "import torch",
    )
    found, expected = (
        train(f"{SMALL} train.steps=8 optimizer={name} optimizer.lr=0.1") for name in ("mine.py", "sgd")
    )
    assert distance(found, flat(expected.params)) < 1e-5


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            """
    def update_hessian(self):
        self.count += 1
    def step(self): self.descend(1 / (1 + self.count))
""",
            r"call update_hessian\(\).*optimizer.unneeded=\[update_hessian\]",
        ),
        ("    def step(self, closure=None, bs=5120): self.descend(1 / bs)", "pass `bs` to step"),
        ("    def step(self): self.weights[0].grad.nope()", r"AttributeError.*mine\.py, line 14"),
        (
            "    def step(self):\n        COUNT.append(1); self.descend(1 / len(COUNT))\nCOUNT = []",
            "would not resume exactly",
        ),
        ("    def step(self):\n        self.descend(); self.log = iter([])", "keeps a list_iterator"),
        ("    def __init__(self, model, lr=0.1): ...", "takes a torch.nn.Module"),
        ("raise KeyError('RANK')", r"fails as it is imported: KeyError: 'RANK' \(.*mine\.py, line 14"),
    ],
)
def test_a_method_that_would_be_crippled_is_refused_by_name(body, message):
    Path("mine.py").write_text(HEAD + body)
    with pytest.raises(Refusal, match=message):
        learnlab.train([*SMALL.split(), "optimizer=mine.py"], quiet=True)
    assert not Path("outputs").exists()


def test_an_uncalled_method_may_be_harmless_or_declared_unneeded():
    write("""
    def note(self): self.noted = True
    def reset(self): self.count = 0
    def shrink(self): self.weights[0].data.mul_(0.5)
    def step(self): self.descend()
""")
    with pytest.raises(Refusal, match=r"unneeded=\[shrink\]"):
        trial_of(f"{SMALL} optimizer=mine.py")
    assert trial_of(f"{SMALL} optimizer=mine.py optimizer.unneeded=[shrink]").parts.optimizer.runs_on_host


OWN_CLOCK = """
    def __init__(self, params, lr=0.001, momentum=0.5, weight_decay=0.1):
        super().__init__(params, {"lr": lr})
        self.count, self.momentum, self.weight_decay = 0, momentum, weight_decay
    def step(self):
        self.count += 1
        for w in self.param_groups[0]["params"]:
            w.data.sub_(w.grad, alpha=self.momentum * 0.2)
            w.data.mul_(1 - 0.01 * self.weight_decay * (self.count > 28))
    descend = None
"""


def test_a_hyperparameter_without_effect_is_named_and_neither_tuned_nor_best(caplog):
    write(OWN_CLOCK)
    swept = command(f"train -m {SMALL} train.steps=8 optimizer=mine.py optimizer.lr=0.001,0.01,0.1").stdout
    assert "optimizer.lr has no effect" in swept and "Best trial" not in swept
    swept = command(
        f"train -m {SMALL} train.steps=8 optimizer=mine.py optimizer.lr=1,2 optimizer.momentum=0.1,0.9"
    ).stdout
    assert "(optimizer.momentum=0.9, val_accuracy" in swept and "momentum has no effect" not in swept
    line = f"{SMALL} train.steps=32 optimizers=[mine.py,sgd] budget=2 seeds=2"
    table = learnlab.compare(line.split(), quiet=True).set_index("method")
    assert table["tuned"]["mine"].split() == [
        "optimizer.momentum",
        "optimizer.weight_decay",
    ]  # which acts late
    assert "optimizer.lr has no effect: mine takes the same steps" in caplog.text
    checked = command("check optimizer=mine.py")
    assert checked.returncode == 1 and "optimizer.lr has no effect" in checked.stdout


def test_check_sets_a_file_against_a_plain_loop():
    write(FILES["evaluates an average"][1])
    assert "ok      follows a plain loop" in command("check optimizer=mine.py").stdout
    write("""
    def eval(self): self.count += 1
    def train(self): ...
    def step(self): self.descend(1 / (1 + self.count))
""")
    assert "FAILED  follows a plain loop" in command("check optimizer=mine.py").stdout


def test_a_file_that_takes_one_learning_rate_is_compared_on_a_llama():
    write_words("text.txt")
    write("""
    def step(self):
        if len({group["lr"] for group in self.param_groups}) > 1:
            raise RuntimeError("Groups must share one lr")
        self.descend()
""")
    line = f"dataset=corpus dataset.path=text.txt model=llama {TINY_MODEL} train.steps=6 budget=2 seeds=2"
    tuned = learnlab.compare([*line.split(), "optimizers=[adamw,mine.py]"], quiet=True).set_index("method")[
        "tuned"
    ]
    assert tuned["mine"] == "optimizer.lr" and "lr_scale.embedding" in tuned["adamw"]
