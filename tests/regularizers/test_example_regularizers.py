import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import ndimage, special
from support import SMALL, flat

import learnlab
from learnlab.data.builtin.digits import Digits
from learnlab.engine.compile import program
from learnlab.errors import Refusal
from learnlab.interfaces import Batch, Probe, Schema
from learnlab.losses import CrossEntropy, Logistic, Squared
from learnlab.models.linear import Linear
from learnlab.regularizers.adversarial import Adversarial
from learnlab.regularizers.augment import Augment
from learnlab.regularizers.bishop import Bishop
from learnlab.regularizers.cutout import Cutout
from learnlab.regularizers.dropout import Dropout
from learnlab.regularizers.input_gradient import InputGradient
from learnlab.regularizers.mixup import Mixup
from learnlab.regularizers.noise import Noise
from learnlab.regularizers.total_variation import TotalVariation
from learnlab.workloads.risk import empirical_risk

W, X = np.array([1, -2, 0.5]), np.array([[0.2, 0.1, 0.4]])
TABLE = Schema(task="binary", shape=(3,), classes=(-1, 1), pixel_max=None)
IMAGES = Schema(task="binary", shape=(9, 11, 2), classes=(-1, 1), pixel_max=255)


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64():
        yield


def probe(f=lambda x: x @ W, loss=Logistic, schema=TABLE, mean=0.0):
    def scores(x):
        return f(x)[:, None]

    return Probe(scores, lambda batch: loss()(scores(batch.x), batch.y), schema, jnp.asarray(mean))


def examples(x, y=1.0):
    return Batch(jnp.asarray(x), jnp.asarray(np.broadcast_to(y, len(x))), jnp.arange(len(x)))


def perturbed(regularizer, batch, model):
    regularizer = regularizer.prepare(model.schema)
    return jax.jit(lambda batch: regularizer.perturb(batch, model, jax.random.key(0)))(batch)


def penalty(regularizer, batch, model):
    regularizer = regularizer.prepare(model.schema)
    return jax.jit(lambda batch: regularizer.example_penalty(batch, model, jax.random.key(0)))(batch)


def fgsm(eps, norm):
    return Adversarial(eps=eps, norm=norm, steps=1, step="auto", random_start=False)


def test_dropout_golden():
    batch = perturbed(Dropout(rate=0.0, input_rate=0.25), examples(np.repeat(X, 200_000, axis=0)), probe())
    assert np.mean((batch.x @ W - 1) ** 2) == pytest.approx(0.68, abs=0.003)
    kept = Dropout(rate=0.25, input_rate=0.0).hidden(jnp.full(100_000, 3, jnp.bfloat16), jax.random.key(0))
    assert (kept.dtype, set(kept.tolist())) == (jnp.bfloat16, {0, 4})
    assert np.mean(kept == 0) == pytest.approx(0.25, abs=0.005)


def test_inputs_drop_to_their_mean():
    batch = perturbed(Dropout(rate=0.0, input_rate=0.5), examples(np.full((50, 3), 11.0)), probe(mean=10.0))
    assert set(np.unique(batch.x)) == {10, 12}


def test_mixup_blends_labels_as_it_blends_inputs():
    count = 600
    batch = perturbed(Mixup(alpha=0.4), examples(np.eye(count), np.arange(count)), probe())
    second, share = map(np.asarray, batch.blend)
    labels = (1 - share)[:, None] * np.eye(count) + share[:, None] * np.eye(count)[second]
    np.testing.assert_allclose(batch.x, labels, atol=1e-12)
    assert sorted(second) == list(range(count))
    assert (share.mean(), share.var()) == pytest.approx((0.5, 1 / (4 * (2 * 0.4 + 1))), abs=0.02)


def test_mixup_trains_on_the_cross_entropy_of_the_blended_label(monkeypatch):

    seen, perturb = [], Mixup.perturb
    monkeypatch.setattr(Mixup, "perturb", lambda *args: seen.append(perturb(*args)) or seen[-1])
    data = Digits(limit=20, normalize="none").load()
    problem = empirical_risk(data, Linear(bias=False), CrossEntropy(), (Mixup(alpha=1.0),), "float64")
    w = np.random.default_rng(0).normal(size=(64, 10))
    losses, (x, y, _, (second, share), _) = jax.jit(
        lambda: (
            problem.losses({"output": {"kernel": w}}, problem.batch(jnp.arange(20)), jax.random.key(0)),
            seen[0],
        )
    )()
    labels = (1 - share[:, None]) * np.eye(10)[y] + share[:, None] * np.eye(10)[second]
    np.testing.assert_allclose(losses, -(labels * special.log_softmax(x.reshape(20, -1) @ w, axis=1)).sum(1))


def test_noise_on_a_linear_model_is_ridge():
    model, batch = probe(loss=Squared), examples(np.repeat(X, 200_000, axis=0))
    ridge = 0.3**2 / 2 * W @ W
    rise = model.losses(perturbed(Noise(sigma=0.3), batch, model)) - model.losses(batch)
    assert rise.mean() == pytest.approx(ridge, abs=0.005)
    for terms in ("jacobian", "full"):
        assert penalty(Bishop(sigma=0.3, terms=terms, probes=99), examples(X), model)[0] == pytest.approx(
            ridge
        )
        assert penalty(Bishop(sigma=0.3, terms=terms, probes=2), batch, model).mean() == pytest.approx(
            ridge, rel=0.01
        )


@pytest.mark.parametrize(
    ("sigma", "exact", "remainder", "last_remainder"),
    [
        (0.1, 0.0372412473, -1.98e-3, 6.81e-5),
        (0.05, 0.0096782253, -1.27e-4, 1.08e-6),
        (0.025, 0.0024432935, -7.98e-6, 1.70e-8),
    ],
)
def test_bishop_golden(sigma, exact, remainder, last_remainder):
    def f(x):
        return jnp.sin(x[:, 0] + 2 * x[:, 1]) + x[:, 0] * x[:, 1] ** 2

    model, x = (
        probe(f, Squared, Schema(task="regression", shape=(2,), classes=(), pixel_max=None)),
        np.array([[0.3, -0.2]]),
    )
    nodes, weights = np.polynomial.hermite_e.hermegauss(20)
    grid = x + sigma * np.array(list(itertools.product(nodes, nodes)))
    rise = np.outer(weights, weights).ravel() @ (f(grid) - 0.5) ** 2 / (2 * np.pi) - (f(x)[0] - 0.5) ** 2
    assert rise == pytest.approx(exact, abs=1e-10)
    second = 2 * penalty(Bishop(sigma=sigma, terms="full", probes=2), examples(x, 0.5), model)[0]
    assert exact - second == pytest.approx(remainder, rel=0.005)

    # The remainder is the fourth-order term, written out for this f.
    (a, b), s, c = x[0], np.sin(-0.1), np.cos(-0.1)
    gradient, laplacian = np.array([c + b**2, 2 * c + 2 * a * b]), -5 * s + 2 * a
    hessian = np.array([[-s, 2 * b - 2 * s], [2 * b - 2 * s, 2 * a - 4 * s]])
    fourth = laplacian**2 / 4 + (hessian**2).sum() / 2 + gradient @ [2 - 5 * c, -10 * c]
    fourth += (s + a * b**2 - 0.5) * 25 * s / 4
    assert rise - second - sigma**4 * fourth == pytest.approx(last_remainder, rel=0.005)


def test_fgsm_golden():
    model, batch = probe(), examples(X)
    assert model.losses(batch)[0] == pytest.approx(0.5981388694, abs=1e-10)
    for attack in (
        fgsm(0.1, "linf"),
        Adversarial(eps=0.1, norm="linf", steps=7, step="auto", random_start=True),
    ):
        assert model.losses(perturbed(attack, batch, model))[0] == pytest.approx(0.7709570478, abs=1e-10)


@pytest.mark.parametrize(
    ("kind", "remainders"),
    [
        ("linf", (1.53e-2, 1.52e-4, 1.52e-6)),
        ("l2", (6.53e-3, 6.50e-5, 6.50e-7)),
        ("tychonoff", (6.95e-3, 6.92e-5, 6.91e-7)),
    ],
)
def test_a_penalty_is_its_attack_to_first_order(kind, remainders):
    model, batch = probe(), examples(X)
    for eps, remainder in zip((0.1, 0.01, 0.001), remainders, strict=True):
        if kind == "tychonoff":
            moved = examples(X - eps * special.expit(-X @ W) * W)
            regularizer = InputGradient(weight=eps, method="exact", h=1.0)
        else:
            moved = perturbed(fgsm(eps, kind), batch, model)
            regularizer = TotalVariation(weight=eps, norm=kind, method="exact", h=1.0)
        rise = model.losses(moved) - model.losses(batch)
        assert (rise - penalty(regularizer, batch, model))[0] == pytest.approx(remainder, rel=0.005)


@pytest.mark.parametrize(("norm", "order"), [("linf", 1), ("l2", 2)])
@pytest.mark.parametrize(("method", "tolerance"), [("exact", 1e-7), ("forward", 1e-3), ("central", 1e-6)])
def test_a_penalty_has_the_right_gradient_in_the_weights_even_at_zero(norm, order, method, tolerance):
    x = np.random.default_rng(0).normal(size=(5, 3))
    regularizer = TotalVariation(weight=1.0, norm=norm, method=method, h=1e-4)
    gradient = jax.jit(jax.grad(lambda w: penalty(regularizer, examples(x), probe(lambda x: x @ w)).sum()))

    def closed_form(w):
        return special.expit(-x @ w).sum() * np.linalg.norm(w, order)

    expected = [(closed_form(W + step) - closed_form(W - step)) / 2e-6 for step in 1e-6 * np.eye(3)]
    np.testing.assert_allclose(gradient(W), expected, atol=tolerance)
    np.testing.assert_array_equal(gradient(0 * W), 0)


def augmented(image, count=200, **strengths):
    batch = examples(np.repeat(image[None], count, axis=0))
    return np.asarray(perturbed(Augment(**strengths), batch, probe(schema=IMAGES)).x)


def test_shifts_and_flips_move_whole_pixels():
    image = np.random.default_rng(0).random(IMAGES.shape)
    np.testing.assert_allclose(augmented(image), np.broadcast_to(image, (200, *image.shape)), atol=1e-15)
    wanted = [
        ndimage.shift(source, (down, across, 0), order=0)
        for source in (image, image[:, ::-1])
        for down, across in itertools.product((-1, 0, 1), repeat=2)
    ]
    errors = np.abs(augmented(image, 1800, shift=1.0, flip=0.5)[:, None] - np.array(wanted)).max(
        axis=(2, 3, 4)
    )
    assert errors.min(axis=1).max() < 1e-12
    assert np.abs(np.bincount(errors.argmin(axis=1), minlength=18) - 100).max() < 35


def test_rotation_and_crop_on_an_image_of_its_own_coordinates():
    image = np.moveaxis(np.indices(IMAGES.shape[:2]), 0, -1) / 10
    turned = augmented(image, rotation=30.0)
    down, across = 10 * (turned[:, 4, 6] - image[4, 5]).T
    np.testing.assert_allclose(np.hypot(down, across), 1)
    assert 28 < np.abs(np.degrees(np.arctan2(down, across))).max() <= 30
    cropped = augmented(image, crop=0.5)
    sides = (cropped[:, -1, -1] - cropped[:, 0, 0]) / image[-1, -1]
    np.testing.assert_allclose(sides[:, 0], sides[:, 1])  # so both corners lie inside the image
    assert 0.5 <= sides.min() < 0.52 < 0.98 < sides.max() <= 1


def test_brightness_and_contrast():
    image = np.random.default_rng(0).uniform(0.4, 0.6, IMAGES.shape)
    lit = augmented(image, brightness=0.2, contrast=0.5)
    assert 0.19 < np.abs(lit.mean(axis=(1, 2, 3)) - image.mean()).max() <= 0.2
    assert 0.48 < np.abs(lit.std(axis=(1, 2, 3)) / image.std() - 1).max() <= 0.5
    bright = augmented(image, brightness=1.0)
    assert (bright.min(), bright.max()) == (0, 1)


def test_cutout_fills_a_clipped_square_with_the_mean():
    model = probe(schema=IMAGES, mean=[0.25, 0.5])
    x = np.asarray(perturbed(Cutout(size=4 / 9), examples(np.ones((300, *IMAGES.shape))), model).x)
    cut = x[..., 0] < 1
    assert np.all(x[cut] == [0.25, 0.5])
    heights, widths = cut.any(axis=2).sum(axis=1), cut.any(axis=1).sum(axis=1)
    assert set(heights) == set(widths) == {2, 3, 4}
    np.testing.assert_array_equal(cut.sum(axis=(1, 2)), heights * widths)
    with pytest.raises(Refusal, match="needs images, and these inputs have shape"):
        Cutout(size=0.1).prepare(TABLE)


@pytest.mark.long
def test_all_compose_and_sweep_in_one_program_and_are_charged(train):
    strengths = {
        "adversarial": ["eps"],
        "augment": ["shift", "rotation"],
        "bishop": ["sigma"],
        "cutout": ["size"],
        "dropout": ["rate", "input_rate"],
        "input_gradient": ["weight"],
        "noise": ["sigma"],
        "total_variation": ["weight"],
    }
    tied = " ".join(
        f"regularizer.{name}.{key}=${{regularizer.noise.sigma}}"
        for name, keys in strengths.items()
        for key in keys
        if name != "noise"
    )
    line = f"{SMALL} optimizer=adam train.steps=8"
    before = program.cache_info().misses
    off, on = train(
        f"-m {line} regularizer=[{','.join(strengths)}] regularizer.adversarial.steps=2 {tied} "
        "regularizer.noise.sigma=0,0.2"
    )
    assert program.cache_info().misses == before + 1
    plain = train(line)
    np.testing.assert_allclose(flat(off.params), flat(plain.params), atol=1e-5)
    assert np.abs(flat(on.params) - flat(plain.params)).max() > 1e-3
    assert on.metrics["grad_evals"].iloc[-1] == 8 * round(32 * (1 + 2 + 5 / 3 + 7 / 3 + 7 / 3))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("regularizer=adversarial regularizer.adversarial.eps=8", r"eps=0\.03137"),
        ("regularizer=augment regularizer.augment.shift=8", "out of view"),
        ("regularizer=dropout regularizer.dropout.rate=1", "less than 1"),
        ("regularizer=mixup train.batch_size=1", "2 or more"),
        ("regularizer=adversarial dataset=quadratic", "has no examples"),
        ("regularizer=bishop dataset=quadratic", "has no examples"),
        ("regularizer=augment dataset=quadratic", "has no examples"),
    ],
)
def test_refusals(tmp_path, line, message):
    with pytest.raises(Refusal, match=message):
        learnlab.train(line.split())
    assert not any(tmp_path.iterdir())
