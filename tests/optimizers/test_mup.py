"""muP, against its table of learning rates written out by hand, and by coordinate checks."""

from pathlib import Path

import jax
import numpy as np
import optax
import pytest
from support import OWN, TUTORIAL, assert_identical, flat, trial_of, write_words

import learnlab
from learnlab.interfaces import Stream
from learnlab.monitors.coordinates import COLUMNS
from learnlab.optimizers.mup_rule import measured_powers
from learnlab.studies.scaling.tables import MAX_SLOPE

MUP = "train.parameterization=mup train.base_width=16"
DIGITS = "dataset.limit=128 train.batch_size=full"
TEXT = "dataset=corpus dataset.path=words.txt dataset.context=8 train.batch_size=8 train.eval_examples=8"
KEY = jax.random.key(0)


def test_at_the_base_width_it_changes_nothing(train):
    line = f"{DIGITS} model.hidden=[16,16] optimizer=adamw train.steps=5"
    assert_identical(train(line), train(f"{line} {MUP}"))


def test_weights_start_at_the_base_models_deviation_over_their_growth():
    base, wide = (
        trial_of(f"model.hidden=[{width},{width}] train.parameterization=mup train.base_width=64").problem
        for width in (64, 256)
    )
    first, second = (
        [np.std(layer["kernel"]) for layer in own.init(KEY)["layers"].values()] for own in (base, wide)
    )
    np.testing.assert_allclose(np.divide(second, first), [1, 1 / 2, 1 / 4], rtol=0.08)


def by_hand(name, m):
    """The transformation of each array of an MLP that is `m` times as wide as its base."""

    def made(grows_in, grows_out):
        fan_in, fan_out = m**grows_in, m**grows_out
        if name == "momentum":
            return optax.sgd(0.1 * fan_out / fan_in, 0.9)
        return optax.adamw(0.1 / fan_in, eps=0.01 / fan_out, weight_decay=0.5 * fan_in)

    sides = {0: (0, 1), 1: (1, 1), 2: (1, 0)}
    kinds = {
        f"{n}{part}": made(i * (part == "kernel"), o)
        for n, (i, o) in sides.items()
        for part in ("kernel", "bias")
    }
    labels = {"layers": {n: {part: f"{n}{part}" for part in ("kernel", "bias")} for n in sides}}
    return optax.partition(kinds, labels)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("momentum", "optimizer=momentum"),
        ("adamw", "optimizer=adamw optimizer.eps=0.01 optimizer.weight_decay=0.5"),
        ("adamw", "optimizer=bare.py"),
        pytest.param("adamw", "optimizer=torched.py", marks=pytest.mark.long),
    ],
)
def test_it_steps_as_the_table_of_learning_rates_epsilons_and_decays_says(name, words, train):
    Path("bare.py").write_text(
        "import optax\ndef bare(lr): return optax.adamw(lr, eps=0.01, weight_decay=0.5)"
    )
    if "torch" in words:
        pytest.importorskip("torch")
        code = "def torched(params, lr): return torch.optim.AdamW(params, lr, eps=0.01, weight_decay=0.5)"
        Path("torched.py").write_text(f"import torch\n{code}")
    line = f"{DIGITS} model.hidden=[64,64] {MUP} {words} optimizer.lr=0.1 train.steps=4"
    trained, problem = train(line), trial_of(line).problem
    params = problem.init(jax.random.fold_in(KEY, int(Stream.MODEL)))
    transformation = by_hand(name, 4)
    state = transformation.init(params)

    @jax.jit
    def step(params, state):
        updates, state = transformation.update(
            jax.grad(problem.loss)(params, problem.batch(None), KEY), state, params
        )
        return optax.apply_updates(params, updates), state

    for _ in range(4):
        params, state = step(params, state)
    np.testing.assert_allclose(flat(trained.params), flat(params), atol=2e-5)


def slopes(train, line, sizes):
    """The power of the size by which each activation's change grows, between sizes a factor of 8 apart."""
    small, large = (train(f"{line} {size} monitor=coordinates train.steps=10").results for size in sizes)
    return np.array([np.log(large[name] / small[name]) / np.log(8) for name in COLUMNS if name in small])


@pytest.mark.long
@pytest.mark.parametrize(
    "optimizer", ["adamw", "momentum", "muon", TUTORIAL / "mine.py"], ids=lambda own: Path(own).stem
)
def test_the_coordinate_check_fails_under_the_standard_parameterization_and_passes_under_mup(
    optimizer, train
):
    line = f"{DIGITS} optimizer={optimizer} optimizer.lr=3e-4 train.base_width=32"
    sizes = "model.hidden=[32,32]", "model.hidden=[256,256]"
    assert abs(slopes(train, line, sizes)).max() > MAX_SLOPE
    assert abs(slopes(train, f"{line} train.parameterization=mup", sizes)).max() < 0.2


@pytest.mark.long
@pytest.mark.parametrize(
    ("model", "sizes"),
    [
        (
            "model=llama model.layers=1 model.heads=1 train.base_heads=1",
            ("model.width=16", "model.width=128"),
        ),
        ("model.width=16 model.heads=1 train.base_depth=1", ("model.layers=1", "model.layers=8")),
        (f"model=wide {OWN}", ("model.width=16", "model.width=128")),
    ],
    ids=["llama-width", "gpt-depth", "users-tied"],
)
def test_language_models_pass_it_across_width_and_depth(model, sizes, train):
    write_words("words.txt")
    found = slopes(train, f"{TEXT} {model} {MUP} optimizer.lr=1e-4", sizes)
    assert len(found) == 3 and abs(found).max() < 0.25


@pytest.mark.long
def test_a_stored_run_predicts_and_resumes_with_its_multipliers(train):
    write_words("words.txt")
    line = f"{TEXT} model.width=32 model.heads=1 model.layers=2 {MUP} train.base_depth=1 train.base_heads=1"
    line += " optimizer.lr=0.01 train.clip=0.1"
    whole, half = train(f"{line} train.steps=20"), train(f"{line} train.steps=10")
    np.testing.assert_array_equal(
        flat(learnlab.resume(half.path, steps=20, quiet=True).params), flat(whole.params)
    )
    x, y = map(np.asarray, trial_of(line).problem.data.val)
    losses = optax.softmax_cross_entropy_with_integer_labels(whole.scores(x), y.clip(0))
    assert losses[y >= 0].mean() == pytest.approx(whole.results["val_loss"], rel=1e-4)


def test_gradient_clipping_limits_the_same_norm_at_any_width():
    def norm(width):
        trial = trial_of(
            f"{DIGITS} model.hidden=[{width},{width}] train.parameterization=mup train.base_width=64"
        )
        problem = trial.parts.optimizer._seen(trial.problem)
        return float(
            jax.jit(
                lambda: problem.gradient_norm(
                    problem.gradient(problem.init(KEY), problem.batch(None), KEY)[1]
                )
            )()
        )

    assert norm(1024) == pytest.approx(norm(256), rel=0.3)


@pytest.mark.long
@pytest.mark.parametrize(
    ("optimizer", "hidden", "head"), [("adam", 1, 0.5), ("muon", 0, 0), ("soap", 0.5, 0)]
)
def test_a_measured_rule_is_the_declared_one(optimizer, hidden, head):
    trial = trial_of(f"model.hidden=[64,64] {MUP} optimizer={optimizer}")
    powers = measured_powers(trial.parts.optimizer.inner, trial.problem)
    assert (powers["hidden", True, True], powers["head", True, False]) == (hidden, head)
    for own in trial.problem.widening.arrays:
        if own.fan_in > 1:
            gain, base = (
                trial.parts.optimizer.inner.update_gain(own.role, *f) for f in (own.fans, own.base_fans)
            )
            assert gain / base == pytest.approx(4 ** powers[own.role.name, True, own.fan_out > 1])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("model=linear", "needs a model with a width"),
        ("dataset=quadratic", "needs a network"),
        ("train.base_depth=2", "no rule for train.base_depth"),
        ("optimizer=svrg optimizer.lr=0.1", "no rule for muP"),
        ("optimizer=adamw optimizer.hyperball=true", "no rule for muP"),
    ],
)
def test_what_has_no_rule_is_refused(line, message):
    with pytest.raises(learnlab.Refusal, match=message):
        trial_of(f"{line} {MUP}")
