"""Where a run first had a value that was not finite; and extending or branching a run under schedule=wsd."""

import json
from pathlib import Path

import numpy as np
import pytest
from support import SMALL, TINY_MODEL, assert_identical, command, contents, write_words

import learnlab
from learnlab.errors import Refusal

PLANTED = """\
import jax, jax.numpy as jnp, optax

def planted(lr=0.01, at=37.0):
    def update(updates, state, params):
        count = state["count"] + 1
        root = {}
        return jax.tree.map(lambda u: u * root / root, updates), {{"count": count, "root": root}}

    start = lambda params: {{"count": jnp.zeros((), int), "root": jnp.ones(())}}
    return optax.chain(optax.adam(lr), optax.GradientTransformation(start, update))
"""


@pytest.fixture
def planted():
    Path("planted.py").write_text(PLANTED.format("jnp.sqrt(at - 0.5 - count)"))
    return f"{SMALL} optimizer=planted.py train.steps=1500 train.eval_every=500"


@pytest.mark.long
@pytest.mark.parametrize("keys", ["", "train.checkpoint_every=30", "train.stream=true"])
def test_a_planted_nan_is_named_with_its_step_and_the_losses_before_it(planted, keys):
    result = command(f"train {planted} {keys} hydra.run.dir=run")
    failure = json.loads(Path("run/run.json").read_text())["failure"]
    assert result.returncode == 1 and "At step 37, inner/1/root became NaN" in result.stderr
    assert "train.debug=true" in result.stderr and "smaller optimizer.lr" not in result.stderr
    assert failure["step"] == 37 and len(failure["losses"]) >= 7 and np.isfinite(failure["losses"]).all()


@pytest.mark.long
def test_each_trial_of_a_vmapped_sweep_has_its_own_failure(train, planted):
    runs = train(f"-m {planted} optimizer.at=1,37,1203,9999 train.width=4")
    assert [run.record.get("failure", {}).get("step") for run in runs] == [1, 37, 1203, None]
    assert runs[3].status == "finished"


def test_a_run_that_blows_up_is_told_to_lower_its_learning_rate(train):
    run = train(
        "dataset=quadratic dataset.eigenvalues=[1] dataset.noise=0 "
        "optimizer=sgd optimizer.lr=11 train.steps=99 train.eval_every=99"
    )
    # x = (-10)^k, and its square leaves float32 when k is 20: in the loss of the next step.
    assert (run.record["failure"]["step"], run.record["failure"]["array"]) == (21, "loss")
    assert run.record["failure"]["losses"][-1] == pytest.approx(0.5e38, rel=1e-4)
    assert "smaller optimizer.lr" in run.record["cause"]


@pytest.mark.long
@pytest.mark.parametrize(("fault", "line"), [("jnp.sqrt(at - 0.5 - count)", 6), ("1 / (at - count)", 7)])
def test_debug_raises_from_the_users_line(train, fault, line):
    Path("planted.py").write_text(PLANTED.format(fault))
    write_words("text.txt")
    keys = (
        f"dataset=corpus dataset.path=text.txt {TINY_MODEL} model=llama optimizer=planted.py train.steps=60"
    )
    diverged = train(keys)
    with pytest.raises(FloatingPointError) as caught:
        train(f"{keys} train.debug=true", diverged.path)
    assert any(f"planted.py, line {own}" in caught.value.__notes__[-1] for own in (6, line))
    assert "planted.py" in learnlab.load(diverged.path).record["error"]


@pytest.mark.long
def test_debug_finds_a_fault_that_comes_later_without_jit(train):
    """Rounding can do that. Here the optimizer does it on purpose."""
    Path("planted.py").write_text(
        PLANTED.format("jnp.sqrt(at + 2 * jax.config.jax_disable_jit - 0.5 - count)")
    )
    with pytest.raises(FloatingPointError) as caught:
        train(f"{SMALL} optimizer=planted.py train.steps=60 train.debug=true")
    assert "planted.py, line 6" in caught.value.__notes__[-1]


WSD = f"{SMALL} optimizer=adam schedule=wsd schedule.decay_fraction=0.25"
WSD += " train.eval_every=7 train.checkpoint_every=5"


def test_a_wsd_run_is_extended_from_its_last_stable_checkpoint(train, caplog):
    short = train(f"{WSD} train.steps=44 schedule.warmup_fraction=0.25")
    assert sorted(path.name for path in (short.path / "checkpoints").iterdir()) == ["33", "40", "44"]
    extended = learnlab.resume(short.path, steps=80, quiet=True)
    assert_identical(extended, train(f"{WSD} train.steps=80 schedule.warmup=11"))
    assert "starts again" not in caplog.text
    assert extended.metrics["seconds"][:5].tolist() == short.metrics["seconds"][:5].tolist()


def test_a_wsd_run_is_branched_into_a_decay_and_stays_as_it_was(train):
    source = train(f"{WSD} train.steps=80")
    before = contents(source.path)
    for steps in (100, 40):
        branch = learnlab.resume(source.path, steps=steps, output=f"branch{steps}", quiet=True)
        assert_identical(branch, train(f"{WSD} train.steps={steps}"))
    assert contents(source.path) == before
    with pytest.raises(Refusal, match="exists already"):
        learnlab.resume(source.path, steps=90, output="branch40")
    with pytest.raises(Refusal, match="needs schedule=wsd"):
        learnlab.resume(train(f"{SMALL} train.steps=2").path, output="other")
    assert not Path("other").exists()
