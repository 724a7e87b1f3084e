"""Muon, its successors, MARS, Prodigy and our accelerated forms, each against a plain statement in NumPy."""

import jax
import numpy as np
import optax
import pytest
from flax import nnx
from support import SMALL, TUTORIAL, flat, trial_of, write_words

import learnlab
from learnlab._system import hardware
from learnlab.errors import Refusal
from learnlab.interfaces import Budget, Facts, Problem, Role, Tick
from learnlab.optimizers.preconditioned import newton_schulz, soap
from learnlab.runs.migrations.configs import migrate_config
from learnlab.schedules import Constant

STEPS = 12
SHAPES = {"wide": (3, 5), "tall": (5, 3), "conv": (2, 2, 3, 4), "table": (7, 3), "head": (3, 7), "bias": (4,)}
ROLES = {
    **dict.fromkeys(("wide", "tall"), Role("hidden", (0,), (1,))),
    "conv": Role("hidden", (0, 1, 2), (3,), (0, 1)),
    "table": Role("embedding", (0,), (1,)),
    "head": Role("head", (0,), (1,)),
    "bias": Role("vector"),
}
RNG = np.random.RandomState(0)
START = {name: RNG.normal(size=shape) for name, shape in SHAPES.items()}
SHIFTS = {name: RNG.normal(size=(STEPS, *shape)) for name, shape in SHAPES.items()}
HIDDEN = ("wide", "tall", "conv")


class Given(Problem):
    """Its gradient is the parameters plus the batch."""

    size = batch = measure = None

    def init(self, key):
        return self.data

    def roles(self):
        return ROLES

    def loss(self, params, batch, key):
        return sum(((params[name] + batch[name]) ** 2).sum() / 2 for name in params)


def stepped(line, start=START):
    problem = Given(data=start, regularizers=(), precision="float64", facts=Facts())
    method = trial_of(
        f"{SMALL} model=transformer optimizer={line}".replace("model.hidden=[16]", "")
    ).parts.optimizer
    with jax.enable_x64(True):
        method = method.prepare(problem, Budget(STEPS, None, 1), Constant())
        state = method.init(problem, start, None)
        step = jax.jit(
            lambda state, batch, k: method.scaled_step(problem, state, batch, Tick(k, None, Constant()))[0]
        )
        for k in range(STEPS):
            state = step(state, {name: own[k] for name, own in SHIFTS.items()}, k)
        return jax.device_get(method.params(state))


def assert_follows(line, rule, atol=1e-7):
    """`rule(name)` gives a function from a weight, its gradient and the step's number to the next weight."""
    found = stepped(line)
    for name, w in START.items():
        step = rule(name)
        for k, shift in enumerate(SHIFTS[name], 1):
            w = step(w, w + shift, k)
        np.testing.assert_allclose(found[name], w, atol=atol, err_msg=name)


def polar(g, polynomials=((3.4445, -4.775, 2.0315),) * 5):
    """By the singular values, and as a (fan-in, fan-out) matrix."""
    u, s, vt = np.linalg.svd(g.reshape(-1, g.shape[-1]), full_matrices=False)
    s = s / np.linalg.norm(s)
    for a, b, c in polynomials:
        s = a * s + b * s**3 + c * s**5
    return (u * s) @ vt


def widened(o):
    return o * max(1, o.shape[1] / o.shape[0]) ** 0.5


def adam(b1, b2, eps):
    m = v = 0

    def direction(g, k):
        nonlocal m, v
        m, v = b1 * m + (1 - b1) * g, b2 * v + (1 - b2) * g**2
        return m / (1 - b1**k) / (np.sqrt(v / (1 - b2**k)) + eps)

    return direction


def plain(w, d, lr, decay):
    return w - lr * (d + decay * w)


def cautious(w, d, lr, decay):
    return w - lr * (d + decay * w * (np.sign(d) == np.sign(w)))


def on_sphere(w, d, lr, decay):
    moved = w - lr * np.linalg.norm(w) * d / np.linalg.norm(d)
    return moved * np.linalg.norm(w) / np.linalg.norm(moved)


def muon(finish=plain, by_neuron=False):
    def rule(name):
        m = v = 0
        rest = adam(0.9, 0.95, 1e-10)

        def step(w, g, k):
            nonlocal m, v
            if name not in HIDDEN:
                return w - 0.001 * rest(g, k)
            m = 0.95 * m + g
            o = polar(g + 0.95 * m)
            if by_neuron:
                v = 0.95 * v + 0.05 * (o**2).mean(axis=0)
                o = o / np.sqrt(v) * np.linalg.norm(o) / np.linalg.norm(o / np.sqrt(v))
            return finish(w, widened(o).reshape(w.shape), 0.02, 0.3)

        return step

    return rule


@pytest.mark.parametrize(
    ("line", "rule"),
    [
        ("muon", muon()),
        ("muon optimizer.cautious_decay=true", muon(cautious)),
        ("muon optimizer.hyperball=true", muon(on_sphere)),
        ("normuon", muon(by_neuron=True)),
    ],
)
def test_muon_and_normuon(line, rule):
    assert_follows(f"{line} optimizer.weight_decay=0.3", rule)


@pytest.mark.parametrize(("option", "finish"), [("cautious_decay", cautious), ("hyperball", on_sphere)])
def test_adamws_options(option, finish):
    def rule(name):
        direction, own = adam(0.9, 0.999, 1e-8), finish if name in HIDDEN or finish is cautious else plain
        return lambda w, g, k: own(w, direction(g, k), 0.05, 0.3)

    assert_follows(f"adamw optimizer.lr=0.05 optimizer.weight_decay=0.3 optimizer.{option}=true", rule)


def test_hyperball_moves_a_matrix_that_starts_at_zero():
    found = stepped("muon optimizer.hyperball=true", START | {"wide": np.zeros((3, 5))})
    assert np.linalg.norm(found["wide"]) == pytest.approx((5 / 3) ** 0.5)


def test_a_stored_muon_is_optaxs():
    target = {"_target_": "learnlab.optimizers.preconditioned.muon.Muon"}
    keys = migrate_config({"optimizer": target, "train": {}})["optimizer"]
    line = " ".join(
        f"optimizer.{key}={value}" for key, value in keys.items() if key not in ("_target_", "matrices")
    )
    numbers = {
        name: optax.contrib.MuonDimensionNumbers(role.input_axes, role.output_axes)
        if name in HIDDEN
        else None
        for name, role in ROLES.items()
    }
    with jax.enable_x64(True):
        theirs = optax.contrib.muon(0.02, adam_learning_rate=0.001, muon_weight_dimension_numbers=numbers)
        w, state, update = START, theirs.init(START), jax.jit(theirs.update)
        for k in range(STEPS):
            updates, state = update({name: w[name] + SHIFTS[name][k] for name in w}, state, w)
            w = optax.apply_updates(w, updates)
    np.testing.assert_allclose(flat(stepped(f"muon {line}")), flat(w), atol=1e-12)


def test_polar_express_brings_singular_values_nearest_to_one():
    def worst_error(name, steps):
        s = np.geomspace(1e-3, 1, 2000)
        for a, b, c in newton_schulz.table(name, steps):
            s = a * s + b * s**3 + c * s**5
        return np.abs(s - 1).max()

    assert worst_error("polar_express", 5) < 0.17 < 0.5 < worst_error("jordan", 5)
    assert worst_error("polar_express", 9) < 1e-8 and worst_error("convergent", 16) < 1e-3


@pytest.mark.parametrize(
    "line", ["muon optimizer.coefficients=polar_express", "soap optimizer.frequency=3", "shampoo"]
)
def test_an_accelerators_batches_give_what_single_matrices_do(line, monkeypatch):
    expected = stepped(line)
    monkeypatch.setattr(hardware, "platform", lambda: "gpu")
    np.testing.assert_allclose(flat(stepped(line)), flat(expected), atol=1e-8)


def test_scion():
    def rule(name):
        d = 0

        def step(w, g, k):
            nonlocal d
            d = 0.9 * d + 0.1 * g
            if name in HIDDEN:
                scale = (4 / 3) ** 0.5 / 4 if name == "conv" else (w.shape[1] / w.shape[0]) ** 0.5
                oracle = 50 * scale * polar(d).reshape(w.shape)
            else:
                oracle = 10 * d / np.sqrt(np.mean(d**2)) if name == "bias" else 3000 / 3 * np.sign(d)
            return (1 - 2e-4) * w - 2e-4 * oracle

        return step

    assert_follows("scion optimizer.lr=2e-4", rule)


def test_mars():
    def rule(name):
        previous, direction = 0, adam(0.9, 0.95, 1e-8) if name == "bias" else adam(0.95, 0.99, 1e-8)

        def step(w, g, k):
            nonlocal previous
            c, previous = g + 0.025 * 19 * (g - previous), g
            return plain(w, direction(g if name == "bias" else c / max(1, np.linalg.norm(c)), k), 0.003, 0.3)

        return step

    assert_follows("mars optimizer.weight_decay=0.3", rule)


@pytest.mark.parametrize(("corrects", "safeguards"), [(False, False), (True, False), (False, True)])
def test_prodigy(corrects, safeguards):
    start, shifts = (
        flat(START),
        np.array([flat({n: own[k] for n, own in SHIFTS.items()}) for k in range(STEPS)]),
    )
    w, d, m, v, r, s = start, 1e-3, 0, 0, 0, 0
    for k, shift in enumerate(shifts, 1):
        g, lr = w + shift, 0.5 * ((1 - 0.999**k) ** 0.5 / (1 - 0.9**k) if corrects else 1)
        m, v = 0.9 * m + 0.1 * d * g, 0.999 * v + 0.001 * (d * g) ** 2
        r = 0.999**0.5 * r + lr * d**2 * g @ (start - w)
        s = 0.999**0.5 * s + (1 if safeguards else lr) * d**2 * g
        grown = max(d, r / np.abs(s).sum())
        w, d = w - lr * d * m / (np.sqrt(v) + grown * 1e-8), grown
    keys = f"optimizer.bias_correction={corrects} optimizer.safeguard_warmup={safeguards}"
    np.testing.assert_allclose(
        flat(stepped(f"prodigy optimizer.lr=0.5 optimizer.d0=1e-3 {keys}")), w, atol=1e-9
    )
    assert d > 1e-3


def test_soap_keeps_a_factor_for_each_axis_of_a_convolution(monkeypatch):
    monkeypatch.setattr(soap, "SLOPE", 1e-12)  # the paper has none

    def rotate(g, bases):
        for basis in bases:  # each axis in turn comes first, and is put last
            g = np.tensordot(g, basis, (0, 0))
        return g

    def factors_of(g):
        return [np.tensordot(g, g, [[a for a in range(4) if a != axis]] * 2) for axis in range(4)]

    w, m, v = START["conv"], 0, 0
    factors = [0.05 * own for own in factors_of(w + SHIFTS["conv"][0])]
    bases = [np.linalg.svd(factor)[0] for factor in factors]
    for k, shift in enumerate(SHIFTS["conv"][1:], 1):
        g = w + shift
        m, v = 0.95 * m + 0.05 * g, 0.95 * v + 0.05 * rotate(g, bases) ** 2
        rotated = rotate(m, bases) / (1 - 0.95**k) / (np.sqrt(v / (1 - 0.95**k)) + 1e-8)
        w = w - 0.05 * rotate(rotated, [basis.T for basis in bases])
        factors = [0.95 * old + 0.05 * new for old, new in zip(factors, factors_of(g), strict=True)]
        for axis in range(4) if k % 3 == 0 else ():
            order = np.argsort(-np.diag(bases[axis].T @ factors[axis] @ bases[axis]))
            v, bases[axis] = np.take(v, order, axis), np.linalg.qr(factors[axis] @ bases[axis][:, order])[0]
    line = "soap optimizer.lr=0.05 optimizer.weight_decay=0 optimizer.frequency=3"
    np.testing.assert_allclose(stepped(line)["conv"], w, atol=1e-8)
    assert np.abs(stepped(f"{line} optimizer.convolutions=matrix")["conv"] - w).max() > 0.01


def accelerated(name, orthogonalizes):
    """The iterate x, for lr = 0.01, a plateau of 4 steps, a warm-up of 3, and adam_lr = 0.002."""
    x = v = START[name]
    t = s = 0
    for k, shift in enumerate(SHIFTS[name], 1):
        h = 0.1 * min(1, (4 / k) ** 0.75)
        t += h
        y = x + 2 * h / t * (v - x)
        g = y + shift
        s = 0.99 * s + 0.01 * g**2
        d = g / (np.sqrt(s / (1 - 0.99**k)) + 1e-8)
        if orthogonalizes:
            d = widened(polar(g)).reshape(g.shape) if name in HIDDEN else 0.2 * d
        d = d * min(1, k / 3)
        x, v = y - h * 0.1 * d, v - h * t / 2 * d
    return x


@pytest.mark.parametrize("name", ["acc_adam", "acc_muon"])
def test_the_accelerated_forms_as_options_and_as_optax_transformations(name):
    keys = {"lr": 0.01, "plateau": 4.0, "warmup": 3.0} | ({"adam_lr": 0.002} if name == "acc_muon" else {})
    expected = flat({own: accelerated(own, name == "acc_muon") for own in START})
    line = " ".join(f"optimizer.{key}={value}" for key, value in keys.items())
    np.testing.assert_allclose(flat(stepped(f"{name} {line}")), expected, atol=1e-7)
    labels = {"roles": {own: role.name for own, role in ROLES.items()}} if name == "acc_muon" else {}
    with jax.enable_x64(True):
        tx = getattr(learnlab, name)(**keys, **labels)
        y, state, update = START, tx.init(START), jax.jit(tx.update)
        for k in range(STEPS):
            updates, state = update({own: y[own] + SHIFTS[own][k] for own in y}, state, y)
            y = optax.apply_updates(y, updates)
        np.testing.assert_allclose(flat(learnlab.eval_params(state, y)), expected, atol=1e-7)


@pytest.mark.parametrize("name", ["sgd", "adamw", "soap", "schedule_free", "nesterov"])
def test_lr_scale_is_another_learning_rate_for_one_role(name):
    scaled, other = (
        stepped(f"{name} optimizer.lr=0.01 optimizer.lr_scale.head=3"),
        stepped(f"{name} optimizer.lr=0.03"),
    )
    usual = stepped(f"{name} optimizer.lr=0.01")
    np.testing.assert_allclose(scaled["head"], other["head"], atol=1e-7)
    np.testing.assert_allclose(scaled["wide"], usual["wide"], atol=1e-12)
    assert np.abs(scaled["head"] - usual["head"]).max() > 0.01


@pytest.mark.parametrize("name", ["svrg optimizer.lr=0.1", "acc_sgd", "sarah --config-dir {}"])
def test_lr_scale_reaches_a_method_that_makes_its_own_steps(train, name):
    line = f"{SMALL} optimizer={name.format(TUTORIAL)} optimizer.lr_scale.head=0 train.steps="
    early, late = (train(f"{line}{steps}").params["layers"] for steps in (16, 32))
    np.testing.assert_allclose(late["1"]["kernel"], early["1"]["kernel"], atol=1e-6)
    assert np.abs(late["0"]["kernel"] - early["0"]["kernel"]).max() > 1e-3


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("optimizer.lr_scale.embedding=2", "no parameter to act on"),
        ("optimizer.lr_scale.heads=2", "Did you mean optimizer.lr_scale.head"),
        ("optimizer=lbfgs train.batch_size=full optimizer.lr_scale.head=2", "would break"),
        ("optimizer=muon optimizer.hyperball=true optimizer.lr_scale.hidden=2", "off their spheres"),
    ],
)
def test_an_lr_scale_that_cannot_act_is_refused(line, message):
    with pytest.raises(Refusal, match=message):
        trial_of(f"{SMALL} {line}")


@pytest.mark.parametrize("model", ["llama", "llama model.tied_head=true", "transformer"])
def test_roles_labels_a_module_as_a_run_does(model):
    write_words("text.txt")
    problem = trial_of(f"dataset=corpus dataset.path=text.txt model={model} model.layers=1").problem
    module = nnx.eval_shape(lambda: problem.network.model.module(problem.schema, nnx.Rngs(0)))
    assert nnx.to_pure_dict(learnlab.roles(module)) == jax.tree.map(lambda role: role.name, problem.roles())


def test_roles_finds_the_head_from_a_call():
    class Backwards(nnx.Module):
        def __init__(self, rngs):
            self.last, self.first = nnx.Linear(8, 3, rngs=rngs), nnx.Linear(4, 8, rngs=rngs)

        def __call__(self, x):
            return self.last(self.first(x))

    module = Backwards(nnx.Rngs(0))
    labels = learnlab.roles(module, np.ones((1, 4), "f"))
    assert [nnx.to_pure_dict(labels)[name]["kernel"] for name in ("first", "last")] == ["hidden", "head"]
    tx = optax.partition(
        {name: optax.sgd(float(name == "head")) for name in ("hidden", "head", "vector")}, labels
    )
    params = nnx.state(module, nnx.Param)
    assert np.count_nonzero(flat(tx.update(params, tx.init(params))[0])) == 24
