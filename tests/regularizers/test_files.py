"""regularizer=FILE.py: the manual's examples against plain loops, and what a file may get wrong."""

import re
import shutil
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import SMALL, TINY_MODEL, TUTORIAL, assert_identical, flat, trial_of, write_words

import learnlab
from learnlab.engine.profile import gradient_cost
from learnlab.engine.step import key_of
from learnlab.errors import Refusal
from learnlab.interfaces import Stream

PLAIN = "model.hidden=[12] dataset.limit=48 dataset.normalize=none train.batch_size=full optimizer=sgd"
PLAIN += " optimizer.lr=0.2 train.steps=4 train.precision=float64"
EXAMPLES = ("cutmix", "smoothing", "rdrop", "trades", "decov")


@pytest.fixture(autouse=True)
def examples(offline_in_an_empty_folder):
    for name in EXAMPLES:
        shutil.copy(TUTORIAL / f"{name}.py", ".")


def write(code):
    Path("own.py").write_text(f"import jax, jax.numpy as jnp, numpy as np, optax\n{code}\n")


def slot_key(key, slot, number=0):
    return jax.random.split(jax.random.fold_in(key, number), 3)[slot]


def hidden(params, x):
    first = params["layers"][0]
    return jnp.maximum(x.reshape(len(x), -1) @ first["kernel"] + first["bias"], 0)


def log_chances(params, x, mask=1.0):
    logits = (hidden(params, x) * mask) @ params["layers"][1]["kernel"] + params["layers"][1]["bias"]
    return logits - jnp.log(jnp.exp(logits).sum(axis=1, keepdims=True))


def cross_entropy(logs, y):
    return -logs[jnp.arange(len(y)), y].mean()


def divergence(p, q):
    return (jnp.exp(p) * (p - q)).sum() / len(p)


def cutmix(params, x, y, key):
    size, place, order = jax.random.split(slot_key(key, 0), 3)
    half, (row, column) = 4 * np.sqrt(jax.random.beta(size, 1.0, 1.0)), 8 * jax.random.uniform(place, (2,))
    partner, mixed, pasted = np.asarray(jax.random.permutation(order, len(x))), np.array(x), 0
    for i, j in np.ndindex(8, 8):
        if abs(i + 0.5 - row) < half and abs(j + 0.5 - column) < half:
            mixed[:, i, j], pasted = x[partner, i, j], pasted + 1 / 64
    logs = log_chances(params, mixed)
    return (1 - pasted) * cross_entropy(logs, y) + pasted * cross_entropy(logs, y[partner])


def smoothing(params, x, y, key):
    return 0.9 * cross_entropy(log_chances(params, x), y) - 0.1 * log_chances(params, x).mean()


def rdrop(params, x, y, key):
    def dropped(key):
        draws = jax.random.uniform(jax.random.fold_in(slot_key(key, 1, 1), 0), (len(x), 12), jnp.float32)
        return log_chances(params, x, (draws >= 0.25) / 0.75)

    p, q = (dropped(jax.random.fold_in(key, 2**16 + call)) for call in (1, 2))
    return cross_entropy(dropped(key), y) + (divergence(p, q) + divergence(q, p)) / 2


def trades(params, x, y, key):
    fixed, moved = jax.lax.stop_gradient(params), x + 0.001 * jax.random.normal(slot_key(key, 2), x.shape)
    for _ in range(5):
        slope = jax.grad(lambda own: divergence(log_chances(fixed, x), log_chances(fixed, own)))(moved)
        moved = jnp.clip(x + jnp.clip(moved + 0.05 * jnp.sign(slope) - x, -0.1, 0.1), 0, 1)
    clean = log_chances(params, x)
    return cross_entropy(clean, y) + 6 * divergence(clean, log_chances(params, moved))


def decov(params, x, y, key):
    centred = hidden(params, x) - hidden(params, x).mean(axis=0)
    squares = jnp.triu(centred.T @ centred / len(x), 1) ** 2
    return cross_entropy(log_chances(params, x), y) + 30 * squares.sum()


@pytest.mark.parametrize(
    ("loss", "line"),
    [
        (cutmix, "cutmix.py"),
        (smoothing, "smoothing.py"),
        (smoothing, "label_smoothing"),
        (rdrop, "[rdrop.py,dropout] regularizer.dropout.rate=0.25 regularizer.dropout.input_rate=0"),
        (trades, "trades.py"),
        (decov, "decov.py regularizer.decov.weight=30"),
    ],
)
def test_an_example_follows_its_plain_loop(train, loss, line):
    assert len((TUTORIAL / f"{loss.__name__}.py").read_text().splitlines()) < 15
    run, problem = train(f"{PLAIN} regularizer={line}"), trial_of(PLAIN).problem
    with jax.enable_x64(True):
        params, (x, y, *_) = problem.init(key_of(0, Stream.MODEL)), problem.batch(None)
        plain = params
        for step in range(4):
            key = jax.random.fold_in(key_of(0, Stream.STEP), step)
            params = jax.tree.map(lambda w, g: w - 0.2 * g, params, jax.grad(loss)(params, x, y, key))
            slope = jax.grad(lambda own: cross_entropy(log_chances(own, x), y))(plain)
            plain = jax.tree.map(lambda w, g: w - 0.2 * g, plain, slope)
        np.testing.assert_allclose(flat(run.params), flat(params), atol=1e-7)
        assert np.abs(flat(plain) - flat(params)).max() > 1e-3


def gradient(line, step=0):
    problem = trial_of(line).problem.at_step(step)
    key = jax.random.key(0)
    return flat(jax.grad(problem.loss)(problem.init(key), problem.batch(jnp.arange(8)), key))


@pytest.mark.parametrize("task", ["", "dataset.positive=[1,2]", "loss=hinge", "text"])
def test_labels_that_a_file_smooths_are_those_of_the_built_in(task):
    if task == "text":
        write_words(Path("words.txt"))
        task = f"dataset=corpus dataset.path=words.txt {TINY_MODEL}"
    write("def augment(x, y, key, amount=0.1):\n    return x, y + amount * (y.mean(-1, keepdims=True) - y)")
    if task == "loss=hinge":  # the expectation of another loss, which labels that stay leave as it is
        found, expected = gradient(f"{task} regularizer=own.py regularizer.own.amount=0.0"), gradient(task)
    else:
        found, expected = (gradient(f"{task} regularizer={own}") for own in ("own.py", "label_smoothing"))
        np.testing.assert_allclose(gradient(f"{task} regularizer=smoothing.py"), expected, atol=1e-6)
        assert np.abs(gradient(task) - expected).max() > 1e-4
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_blends_compose():
    both = trial_of("regularizer=[cutmix.py,mixup]").problem
    key, count = jax.random.key(1), 10
    shades = jnp.broadcast_to(jnp.arange(count)[:, None, None, None] / 10, (count, 8, 8, 1))
    batch = both.batch(jnp.arange(count))._replace(x=shades, y=jnp.arange(count))
    for regularizer in both.regularizers:
        batch = regularizer.perturb(batch, both._probe(both.init(key), key, iter(range(9))), key)
    labels = batch.distribution(10, "float32")
    assert (labels > 0).sum(axis=1).max() > 2
    np.testing.assert_allclose(labels @ jnp.arange(10) / 10, batch.x.mean(axis=(1, 2, 3)), atol=1e-6)


def test_a_regressions_outputs_have_the_shape_of_its_targets():
    write("def loss(outputs, y):\n    return jnp.mean((outputs - y) ** 2) / 2")
    line = "dataset=least_squares model=mlp"
    np.testing.assert_allclose(gradient(f"{line} regularizer=own.py"), gradient(line), atol=1e-6)


@pytest.mark.parametrize("model", ["mlp", "cnn", "llama", "transformer"])
def test_features_are_the_inputs_of_the_head(model):
    write_words(Path("words.txt"))
    text = f"dataset=corpus dataset.path=words.txt {TINY_MODEL}" * (model in ("llama", "transformer"))
    problem, key = trial_of(f"model={model} {text}").problem, jax.random.key(0)
    params, x = problem.init(key), problem.batch(jnp.arange(40)).x
    probe, own = problem._probe(params, key, iter([])), params.get("head", params)
    head = own["layers"][len(own["layers"]) - 1] if "layers" in own else own.get("output")
    head = head or {"kernel": params["inputs"]["embedding"].T}
    np.testing.assert_allclose(
        probe.features(x) @ head["kernel"] + head.get("bias", 0), probe.scores(x), atol=1e-5
    )


def test_only_a_pass_that_differs_from_the_training_pass_is_charged():
    costs = [
        gradient_cost(trial_of(f"regularizer={own}").signature) for own in ("decov.py", "[decov.py,dropout]")
    ]
    assert costs == [1, 2] and gradient_cost(trial_of("regularizer=[rdrop.py,dropout]").signature) == 3


def test_progress_is_the_share_of_the_steps_taken(train, tmp_path):
    write(
        "def penalty(model, x, y, key, progress):\n"
        "    return progress * model.params['layers'][1]['bias'].sum()"
    )
    runs = [train(f"{PLAIN} {more}") for more in ("regularizer=own.py", "")]
    moved = np.subtract(*(list(run.params["layers"].values())[1]["bias"] for run in runs))
    np.testing.assert_allclose(moved, -0.2 * (0 + 1 + 2 + 3) / 4)  # the softmax ignores a shift
    with pytest.raises(Refusal, match="`progress`"):
        learnlab.resume(runs[0].path, steps=8, quiet=True, trust=True)


def test_a_key_that_cannot_be_traced_is_compiled_in():
    write("def augment(x, y, key, share=0.5):\n    return x.at[:, : int(share * 8)].set(0), y")
    half, none = (gradient(f"regularizer=own.py regularizer.own.share={share}") for share in (0.5, 0.01))
    assert np.array_equal(none, gradient("")) and not np.allclose(half, none)
    one, other = (trial_of(f"regularizer=decov.py regularizer.decov.weight={own}") for own in (0.1, 0.2))
    assert one.signature == other.signature


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("def regularize(x): ...", "must define at least one of augment(x, y, key)"),
        ("def augment(x, y): ...", "must take x, y, key"),
        ("def loss(logits, y, weight): ...", "needs a default"),
        ("def augment(x, y, key):\n    return x", "must return x and y"),
        ("def augment(x, y, key):\n    return x, y.argmax(1)", "in the shapes that it is given"),
        ("def loss(logits, y):\n    return logits * y", "It returns the shape (16, 10)"),
        ("def penalty(model, x, y, key):\n    model(x)", "It returns NoneType"),
        ("def penalty(model, x, y, key):\n    return model.logits", "own.py, line 3"),
        (
            "def augment(x, y, key):\n    return x * np.random.default_rng().random(), y",
            "other than from `key`",
        ),
        ("SEARCH = {'w': {}}\ndef loss(logits, y, v=1.0): ...", "SEARCH names w"),
    ],
)
def test_a_mistake_is_refused_before_training(train, code, message):
    write(code)
    with pytest.raises(Refusal, match=re.escape(message)):
        train("regularizer=own.py")


def test_two_regularizers_of_one_name_are_refused(train):
    shutil.copy("cutmix.py", "mixup.py")
    with pytest.raises(Refusal, match="one name"):
        train("regularizer=[mixup.py,mixup]")


@pytest.mark.long
def test_a_file_resumes_exactly_until_it_is_edited(train):
    Path("my files").mkdir()
    path = Path(shutil.copy("cutmix.py", "my files/cut-mix.py"))
    words = [*SMALL.split(), "optimizer=sgd", f"regularizer={path}", "regularizer.cut_mix.alpha=2.0"]
    short, whole = (learnlab.train([*words, f"train.steps={n}"], quiet=True) for n in (8, 16))
    assert_identical(learnlab.resume(short.path, steps=16, quiet=True, trust=True), whole)
    path.write_text(path.read_text().replace("side / 2", "side / 3"))
    with pytest.raises(Refusal, match=r"cut-mix\.py"):
        learnlab.resume(short.path, steps=24, quiet=True, trust=True)
