"""Every optimizer of pytorch-optimizer, imported by a one-line file, against a plain PyTorch loop."""

import functools
from pathlib import Path

import numpy as np
import pytest
from plain_loops import NETWORK, gradients_of, in_pytorch, start_and_batches
from support import assert_identical, flat

import learnlab
from learnlab.errors import Refusal

torch = pytest.importorskip("torch")
package = pytest.importorskip("pytorch_optimizer")

STEPS = 24
CLASSES = {cls.__name__: cls for cls in package.optimizer.OPTIMIZERS.values()}
WRAPPERS = {name: getattr(package, name) for name in ("SAM", "Lookahead", "TRAC", "ScheduleFreeWrapper")}
AWKWARD = [
    *("AdaHessian", "AliG", "BSAM", "DeMo", "GaLore", "Kron", "LBFGS", "Lookahead"),
    *("Muon", "Ranger21", "SAM", "SCIONLight", "ScheduleFreeAdamW"),
]
REFUSED = {
    **dict.fromkeys(("AdaLOMO", "AdamMini", "LOMO"), "takes a torch.nn.Module"),
    "LoRARite": "fails on a small problem",  # it takes the weights for pairs of LoRA factors
    "MuonClip": "pass `attention_max_logits` to step",
}
# How the package's documentation has each called, where that is not backward() and then step().
STYLES = {
    **dict.fromkeys(("AdaHessian", "SophiaH"), "create_graph"),
    **dict.fromkeys(("AliG", "EmoFact", "EmoLynx", "EmoNavi", "LBFGS"), "closure"),
    **dict.fromkeys(("BSAM", "SAM", "SSAM"), "both"),
    "SCIONLight": "keep_gradients",
}
FLAGGED = ("AdaGO", "AdaMuon", "DistributedMuon", "Muon", "NorMuon")
WRAPS_CLASS, WRAPS_INSTANCE = ("SAM",), ("Magma", "Lookahead", "TRAC", "ScheduleFreeWrapper")
FLOAT32_ONLY = ("FAdam", "Magma")
# These take eigenvectors of singular matrices, which the last bit of a gradient turns. So they get JAX's.
CHAOTIC = ("KLShampoo", "KLSOAP", "SOAP")
SETTINGS = {
    # At their defaults these diverge here.
    "AdaHessian": {"lr": 0.01},
    "BSAM": {"lr": 0.01},
    "LBFGS": {"line_search_fn": "strong_wolfe", "max_iter": 2},
    "Ranger21": {"num_iterations": STEPS},
}


def as_its_authors_make_it(name, weights):
    cls = (CLASSES | WRAPPERS)[name]
    if name in FLAGGED:
        hidden = [weights[1], weights[3]]
        others = [weights[number] for number in (0, 2, 4, 5)]
        return cls([{"params": others, "use_muon": False}, {"params": hidden, "use_muon": True}])
    if name in WRAPS_CLASS:
        return cls(weights, torch.optim.AdamW, lr=0.001)
    if name in WRAPS_INSTANCE:
        return cls(torch.optim.AdamW(weights, 0.001))
    if name == "SpectralSphere":  # for matrices alone
        adam = torch.optim.Adam([weights[number] for number in (0, 2, 4, 5)], 0.001, (0.9, 0.95), 1e-10)
        (own := cls([weights[1], weights[3]])).register_step_post_hook(
            lambda *_: (adam.step(), adam.zero_grad())
        )
        return own
    return cls(weights, **SETTINGS.get(name, {}), **({"num_data": 256} if name == "BSAM" else {}))


@pytest.fixture
def process_group(monkeypatch):
    def join():
        monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
        if not torch.distributed.is_initialized():
            torch.distributed.init_process_group(
                "gloo", store=torch.distributed.HashStore(), rank=0, world_size=1
            )
            joined.append(True)

    joined = []
    yield join
    if joined:
        torch.distributed.destroy_process_group()


@pytest.mark.filterwarnings("ignore:Using backward")
@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=pytest.mark.long if name in AWKWARD else pytest.mark.slow)
        for name in CLASSES | WRAPPERS
    ],
)
def test_it_follows_a_plain_loop_and_resumes_exactly(train, process_group, name):
    cls = (CLASSES | WRAPPERS)[name]
    Path("theirs.py").write_text(f"from {cls.__module__} import {name}")
    problem = f"{NETWORK} train.precision={'float32' if name in FLOAT32_ONLY else 'float64'}"
    line = f"{problem} train.steps={STEPS} train.eval_every=8 train.checkpoint_every=8 optimizer=theirs.py"
    line += " optimizer.base_optimizer=AdamW" * (name in (*WRAPS_CLASS, *WRAPS_INSTANCE))
    line += " optimizer.unneeded=[backup_and_load_cache,clear_and_load_backup]" * (name == "Lookahead")
    line += "".join(f" optimizer.{key}={value}" for key, value in SETTINGS.get(name, {}).items())
    if name in REFUSED:
        with pytest.raises(Refusal, match=REFUSED[name]):
            train(line)
        return
    run = train(line)
    if name in ("DeMo", "DistributedMuon"):
        process_group()
    start, batches = start_and_batches(problem, STEPS)
    make, style = functools.partial(as_its_authors_make_it, name), STYLES.get(name, "step")
    expected, passes = in_pytorch(
        make, start, batches, style, gradients_of(problem) if name in CHAOTIC else None
    )
    moved = np.linalg.norm(expected - flat(start))
    assert (
        np.linalg.norm(flat(run.params) - expected) <= (1e-5 if name in FLOAT32_ONLY else 1e-9) * moved != 0
    )
    if name not in ("AdaHessian", "SophiaH"):
        assert run.metrics["grad_evals"].iloc[-1] == 32 * passes
    halted = train(f"{line} train.steps=16")
    assert_identical(learnlab.resume(halted.path, steps=STEPS, trust=True, quiet=True), run)
