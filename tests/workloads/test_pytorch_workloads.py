"""A PyTorch module trains in learnlab as it does in a plain PyTorch loop."""

import runpy
from pathlib import Path

import jax
import numpy as np
import pytest
from support import assert_identical, command, trial_of

import learnlab
from learnlab.engine.group import TrialGroup
from learnlab.engine.loader import BatchSampler
from learnlab.engine.step import key_of
from learnlab.errors import Refusal
from learnlab.interfaces import Stream

torch = pytest.importorskip("torch")

ZOO = Path(__file__).parent / "files/zoo.py"
KINDS = ["cnn", "lstm", "unet", "pinn", "vae", "teacher", "encoder", "gpt2", "timm", "peft"]
# It sees each tensor's own shape.
ADAFACTOR = "from torch.optim import Adafactor\n"
LINEAR = """
import torch
def model(): return torch.nn.Linear(2, 1)
def batch(size): return torch.randn(size, 2)
def loss(model, batch): return (model(batch) - batch[:, :1]).square()
"""

pytestmark = pytest.mark.long


def line(kind, more=""):
    return f"workload={ZOO} workload.kind={kind} train.batch_size=16 train.steps=20 optimizer.lr=0.003 {more}"


def seed_pytorch(key):
    torch.manual_seed(int(jax.random.randint(key, (), 0, 2**31 - 1)))


def plain_loop(trial, kind, make_optimizer, micro_batches=1):
    """From the same seeds and on the same rows. Returns the losses, the module and the file's names."""
    zoo, losses, seed = runpy.run_path(ZOO), [], trial.parts.seed
    torch.manual_seed(0)
    data = zoo["data"]()
    seed_pytorch(key_of(seed, Stream.MODEL))
    module = zoo["model"](kind).train()
    optimizer = make_optimizer([own for own in module.parameters() if own.requires_grad])
    for step, rows in enumerate(BatchSampler([trial]).rows(0, 20, 20)[0]):
        optimizer.zero_grad()
        key, total = jax.random.fold_in(key_of(seed, Stream.STEP), step), 0
        for number, part in enumerate(np.split(rows, micro_batches)):
            seed_pytorch(jax.random.fold_in(key, number * len(part)) if micro_batches > 1 else key)
            loss = zoo["loss"](module, {name: own[part] for name, own in data["train"].items()}, kind).mean()
            (loss / micro_batches).backward()
            total += loss.item() / micro_batches
        optimizer.step()
        losses.append(total)
    return losses, module, zoo | {"splits": data}


def losses_in_learnlab(trial):
    group = TrialGroup.started(trial)
    return [group.take_steps(1) or group.loss[0] for _ in range(20)]


def adamw(params):
    return torch.optim.AdamW(params, 0.003)


@pytest.mark.parametrize("kind", KINDS)
def test_it_follows_a_plain_loop_under_adamw_and_under_a_pytorch_optimizer(kind):
    if kind == "timm":  # of the extra `benchmark`: it needs a torchvision that was built for this PyTorch
        pytest.importorskip("timm")
    Path("adafactor.py").write_text(ADAFACTOR)
    optimizers = {
        "adamw": adamw,
        "adafactor.py optimizer.lr=0.1": lambda own: torch.optim.Adafactor(own, 0.1),
    }
    for option, make in optimizers.items():
        trial = trial_of(line(kind, f"optimizer={option} seed=3"))
        expected = plain_loop(trial, kind, make)[0]
        np.testing.assert_allclose(losses_in_learnlab(trial), expected, rtol=0, atol=1e-4)
        assert (
            np.abs(expected - np.array(plain_loop(trial, kind, lambda own: torch.optim.SGD(own, 0))[0])).max()
            > 1e-3
        )


def test_a_pytorch_optimizer_skips_a_parameter_that_a_step_does_not_use():
    Path("mine.py").write_text("from torch.optim import AdamW\n")
    trial = trial_of(line("layer_drop", "optimizer=mine.py"))
    np.testing.assert_allclose(
        losses_in_learnlab(trial), plain_loop(trial, "layer_drop", adamw)[0], atol=1e-4
    )


@pytest.mark.parametrize(("kind", "micro_batches"), [("cnn", 1), ("cnn", 2), ("lstm", 1), ("peft", 1)])
def test_the_saved_weights_and_the_scores_are_those_of_the_plain_loop(train, kind, micro_batches):
    from safetensors.torch import load_file

    words = line(kind, f"train.accumulate={micro_batches}" * (micro_batches > 1))
    run, (_, module, zoo) = train(words), plain_loop(trial_of(words), kind, adamw, micro_batches)
    assert run.results["test_loss"] == pytest.approx(
        zoo["loss"](module.eval(), zoo["splits"]["test"], kind).item(), abs=1e-4
    )
    assert command(f"export run={run.path} output=w.safetensors trust=true").returncode == 0
    (fresh := zoo["model"](kind)).load_state_dict(load_file("w.safetensors"))
    torch.testing.assert_close(fresh.state_dict(), module.state_dict(), atol=2e-4, rtol=0)


def test_frozen_parameters_are_in_no_checkpoint(train):
    checkpoint = train(line("peft")).checkpoint
    assert all("lora_" in name for name in checkpoint.model) and len(checkpoint.model) == 4
    assert sum(own.size for own in checkpoint.state.values()) < 3 * (2 * 32 + 2 * 48) + 10


@pytest.mark.parametrize("optimizer", ["muon", "acc_sgd", "mine.py"])
def test_it_resumes_exactly_with_its_buffers_and_dropout(train, optimizer):
    Path("mine.py").write_text("from torch.optim import AdamW\n")
    words = line("cnn", f"optimizer={optimizer} train.eval_every=5").replace("optimizer.lr=0.003", "")
    words += " optimizer.lr=0.003"
    half = train(f"{words} train.steps=10")
    assert_identical(learnlab.resume(half.path, steps=20, trust=True, quiet=True), train(words))


def test_trials_share_no_state_and_one_pass_serves_a_step(train):
    alone, swept = train(line("teacher", "seed=1")), train("-m " + line("teacher", "seed=0,1"))
    assert_identical(alone, swept[1])
    trial, passes = trial_of(line("cnn")), []
    group = TrialGroup.started(trial)
    hook = trial.problem.backend._module.register_forward_hook(lambda *_: passes.append(1))
    group.run()
    hook.remove()
    assert len(passes) == 20


def test_roles_come_from_the_layers():
    def roles(kind):
        found = trial_of(line(kind)).problem.roles()
        return {name: (role.name, role.input_axes, role.output_axes) for name, role in found.items()}

    assert roles("cnn") == {
        "0.weight": ("hidden", (1, 2, 3), (0,)),
        **dict.fromkeys(["1.weight", "1.bias", "5.bias"], ("vector", (), ())),
        "5.weight": ("head", (1,), (0,)),
    }
    assert roles("unet")["up.weight"] == ("hidden", (0, 2, 3), (1,))
    assert roles("unet")["down.parametrizations.weight.original"] == ("hidden", (1, 2, 3), (0,))
    assert roles("lstm")["head.weight"] == ("embedding", (0,), (1,))
    assert roles("encoder")["head.weight"][0] == "head"
    assert roles("gpt2")["transformer.h.0.mlp.c_fc.weight"] == ("hidden", (0,), (1,))
    for kind in ("lstm", "gpt2", "peft"):
        assert "head" not in [role[0] for role in roles(kind).values()]


def test_a_hessian_vector_product_is_pytorchs():
    Path("linear.py").write_text(LINEAR)
    problem = trial_of("workload=linear.py train.batch_size=20000").problem
    params, state = problem.backend.init(key := jax.random.key(0))
    gradient = jax.grad(lambda own: problem.with_state(state).loss(own, problem.batch(None), key))
    product = jax.jvp(gradient, [params], [params])[1]
    np.testing.assert_allclose(product["weight"], 2 * params["weight"], atol=0.05)  # the Hessian is 2 I


def test_a_dataset_is_read_and_transformed_at_each_step(train):
    source = """
import torch
class Noisy(torch.utils.data.Dataset):
    def __len__(self): return 40
    def __getitem__(self, row): return torch.randn(2), row % 2
def model(): return torch.nn.Linear(2, 1)
def data(): return {"train": Noisy()}
def loss(model, batch): return (model(batch[0])[:, 0] - batch[0][:, 0] - 0 * batch[1]).square()
"""
    Path("noisy.py").write_text(source)
    run = train("workload=noisy.py train.batch_size=1 train.steps=400 optimizer=sgd optimizer.lr=0.05")
    np.testing.assert_allclose(run.params["weight"], [[1, 0]], atol=1e-3)


def test_an_error_that_the_weights_cause_is_a_divergence(train):
    assert train(line("vae", "optimizer=sgd optimizer.lr=1e6")).status == "diverged"


def test_a_later_error_shows_the_users_traceback_alone():
    rare = "def loss(model, batch):\n    assert len(batch) != 7, 'seven'\n    return model(batch).square()\n"
    Path("rare.py").write_text(LINEAR + rare)
    result = command("train workload=rare.py train.batch_size=7")
    assert result.returncode == 2 and "AssertionError: seven" in result.stderr
    assert 'rare.py", line 7, in loss' in result.stderr and "in_pytorch" not in result.stderr


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("def loss(model, batch): return model(batch).detach()", "no gradient"),
        ("def loss(model, batch): return model(batch) - batch[:, 0]", r"returns the shape \(8, 8\)"),
        ("def loss(model, batch, key): return model(batch)", "PyTorch's own generator is seeded"),
        ("def batch(size): return torch.ones(size, 2)", "same examples each time"),
        ("def model(): return torch.nn.Linear(2, 1).double()", "train.precision=float64"),
        (
            "def loss(model, batch):\n  model.bias.data += 1\n  return model(batch)",
            "changes the parameter bias",
        ),
        (
            "def model():\n  (m := torch.nn.Linear(2, 1)).register_buffer('n', torch.zeros(()))\n  return m\n"
            "def loss(model, batch):\n  if len(batch) > 8: model.n += 1\n  return model(batch).square()",
            "n changed in training",
        ),
    ],
)
def test_what_could_not_run_as_meant_is_refused(train, more, message):
    Path("mine.py").write_text(LINEAR + more)
    with pytest.raises(Refusal, match=message):
        train("workload=mine.py train.steps=3")


def test_check_finds_a_generator_of_the_files_own():
    Path("mine.py").write_text(LINEAR)
    assert command("check workload=mine.py").returncode == 0
    own = "import numpy\nrng = numpy.random.default_rng()\ndef batch(size): return rng.normal(size=(size, 2))"
    Path("mine.py").write_text(LINEAR + own)
    assert "FAILED  draws from the seed alone" in command("check workload=mine.py").stdout


@pytest.mark.parametrize("precision", ["float64", "bfloat16"])
def test_other_precisions(train, precision):
    usual, other = train(line("cnn")), train(line("cnn", f"train.precision={precision}"))
    assert 0 < abs(other.results["train_loss"] - usual.results["train_loss"]) < 0.3
