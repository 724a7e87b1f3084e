"""The newer baselines and SAM, each against its recurrence written plainly in NumPy."""

import jax
import numpy as np
import pytest
from scipy import linalg
from support import SMALL, trial_of

from learnlab.errors import Refusal
from learnlab.interfaces import Budget, Facts, Problem, Tick
from learnlab.optimizers.first_order.by_name import _EXCLUDED, factories
from learnlab.optimizers.preconditioned import soap
from learnlab.optimizers.preconditioned.shampoo import Shampoo
from learnlab.schedules import Constant

STEPS = 14
KEYS = {
    "lr": 0.05,
    "b1": 0.9,
    "b2": 0.95,
    "eps": 1e-8,
    "weight_decay": 0.1,
    "spare_vectors": True,
    "frequency": 3,
}
CURVATURES = np.array([0.1, 0.7, 2.0])
QUADRATIC = "dataset=quadratic dataset.eigenvalues=[0.1,0.7,2] dataset.noise=0"
QUADRATIC += f" train.precision=float64 train.steps={STEPS}"


class Given(Problem):
    """Its gradient is the parameters plus the batch."""

    size = batch = measure = None

    def init(self, key):
        return self.data

    def loss(self, params, batch, key):
        return sum(((params[name] + batch[name]) ** 2).sum() / 2 for name in params)


def stepped(method, start, shifts):
    problem = Given(data=start, regularizers=(), precision="float64", facts=Facts())
    with jax.enable_x64(True):
        state = method.prepare(problem, Budget(STEPS, None, 1), Constant()).init(problem, start, None)
        step = jax.jit(
            lambda state, batch, k: method.step(problem, state, batch, Tick(k, None, Constant()))[0]
        )
        for k in range(STEPS):
            state = step(state, {name: own[k] for name, own in shifts.items()}, k)
        return jax.device_get(state.params)


def adam(m, v, count):
    return m / (1 - 0.9**count) / (np.sqrt(v / (1 - 0.95**count)) + 1e-8)


def plain_shampoo(w, shifts, sides, decay):
    m = v = left = right = 0
    for k, shift in enumerate(shifts):
        g = w + shift
        m, v = 0.9 * m + 0.1 * g, 0.95 * v + 0.05 * g**2
        left, right = 0.95 * left + 0.05 * g @ g.T, 0.95 * right + 0.05 * g.T @ g
        if k < 3 or k % 3 == 0:
            roots = [
                linalg.fractional_matrix_power(
                    a + 1e-6 * np.linalg.norm(a, 2) * np.eye(len(a)), -0.5 / sum(sides)
                )
                if kept
                else np.eye(len(a))
                for a, kept in zip((left, right), sides, strict=True)
            ]
        d, grafted = roots[0] @ m @ roots[1], adam(m, v, k + 1)
        w = w - 0.05 * (
            (d * np.linalg.norm(grafted) / np.linalg.norm(d) if any(sides) else grafted) + decay * w
        )
    return w


def plain_soap(w, shifts, sides, decay):
    """Algorithms 3 and 4 of the paper."""
    g = w + shifts[0]
    factors, m, v = [0.05 * g @ g.T, 0.05 * g.T @ g], 0, 0
    bases = [np.linalg.svd(a)[0] if kept else np.eye(len(a)) for a, kept in zip(factors, sides, strict=True)]
    w = w - 0.05 * decay * w
    for k, shift in enumerate(shifts[1:], 1):
        g, (p, q) = w + shift, bases
        m, v = 0.9 * m + 0.1 * g, 0.95 * v + 0.05 * (p.T @ g @ q) ** 2
        w = w - 0.05 * (p @ adam(p.T @ m @ q, v, k) @ q.T + decay * w)
        factors = [0.95 * factors[0] + 0.05 * g @ g.T, 0.95 * factors[1] + 0.05 * g.T @ g]
        for axis in np.flatnonzero(sides) if k % 3 == 0 else ():
            order = np.argsort(-np.diag(bases[axis].T @ factors[axis] @ bases[axis]))
            v, bases[axis] = np.take(v, order, axis), np.linalg.qr(factors[axis] @ bases[axis][:, order])[0]
    return w


@pytest.mark.parametrize(
    ("method", "plain"),
    [(soap.Soap(**KEYS, max_size=5), plain_soap), (Shampoo(**KEYS, max_size=5, damping=1e-6), plain_shampoo)],
    ids=["soap", "shampoo"],
)
def test_matrices_kernels_long_sides_and_vectors(method, plain, monkeypatch):
    monkeypatch.setattr(soap, "SLOPE", 1e-12)  # the paper has none
    rng = np.random.RandomState(0)
    arrays = {
        "kernel": ((2, 2, 5), (True, True)),
        "long": ((7, 3), (False, True)),
        "bias": ((4,), (False, False)),
    }
    start = {name: rng.normal(size=shape) for name, (shape, _) in arrays.items()}
    shifts = {name: rng.normal(size=(STEPS, *shape)) for name, (shape, _) in arrays.items()}
    found = stepped(method, start, shifts)
    for name, (shape, sides) in arrays.items():
        matrices = start[name].reshape(-1, shape[-1]), shifts[name].reshape(STEPS, -1, shape[-1])
        expected = plain(*matrices, sides, 0.1 * (name != "bias"))
        np.testing.assert_allclose(found[name], expected.reshape(shape), atol=1e-8, err_msg=name)


def lion():
    x, m = np.ones(3), 0
    for _ in range(STEPS):
        g = CURVATURES * x
        x, m = x - 0.1 * (np.sign(0.9 * m + 0.1 * g) + 0.03 * x), 0.99 * m + 0.01 * g
    return x


def ademamix():
    x, fast, slow, v = np.ones(3), 0, 0, 0
    for k in range(STEPS):
        g, share = CURVATURES * x, k / STEPS
        b3 = np.exp(np.log(0.9) * np.log(0.999) / ((1 - share) * np.log(0.999) + share * np.log(0.9)))
        fast, slow, v = 0.9 * fast + 0.1 * g, b3 * slow + (1 - b3) * g, 0.999 * v + 0.001 * g**2
        mixed = fast / (1 - 0.9 ** (k + 1)) + 5 * share * slow
        x = x - 0.1 * (mixed / (np.sqrt(v / (1 - 0.999 ** (k + 1))) + 1e-8) + 0.01 * x)
    return x


def sam(beta, l2=0.0):
    x, m = np.ones(3), 0
    for _ in range(STEPS):
        g = CURVATURES * x
        m = beta * m + CURVATURES * (x + 0.05 * g / np.linalg.norm(g)) + l2 * x
        x = x - 0.1 * m
    return x


CASES = {
    "optimizer=lion": (lion(), 1),
    "optimizer=ademamix": (ademamix(), 1),
    "optimizer=sam": (sam(0.9), 2),
    "optimizer=sgd regularizer=[sam,l2] regularizer.l2.weight=0.3": (sam(0, 0.3), 2),
}


@pytest.mark.parametrize("line", CASES)
def test_matches_numpy(train, line):
    run, (expected, cost) = train(f"{QUADRATIC} {line} optimizer.lr=0.1"), CASES[line]
    np.testing.assert_allclose(run.params, expected, rtol=1e-9)
    assert run.metrics["grad_evals"].iloc[-1] == cost * STEPS


def test_prodigy_logs_the_step_that_it_takes(train):
    """Adam's first steps on a steady gradient move each weight by the step size."""
    run = train(
        f"{QUADRATIC} optimizer=prodigy optimizer.d0=0.01 optimizer.b1=0 optimizer.b2=0 optimizer.eps=1e-20"
    )
    steps = run.metrics["step_size"]
    assert steps[1] == pytest.approx(0.01) and steps.iloc[-1] > 3 * steps[1]
    run = train(
        f"{QUADRATIC} optimizer=prodigy optimizer.d0=0.01 optimizer.bias_correction=true train.steps=1"
    )
    assert run.params == pytest.approx(0.99, abs=1e-5)


def test_a_step_that_optax_does_not_tell_is_not_logged(train):
    run = train(f"{QUADRATIC} optimizer=optax optimizer.name=polyak_sgd")
    assert run.metrics["step_size"][1:].isna().all() and run.checkpoint.position.step == STEPS


@pytest.mark.long
def test_lbfgs_reaches_the_certified_optimum_and_stays_there(train):
    line = "model=linear regularizer=l2 regularizer.l2.weight=0.1 dataset.limit=100 train.precision=float64"
    gaps, costs = train(f"{line} optimizer=lbfgs train.steps=80").metrics[["gap", "grad_evals"]].T.values
    assert abs(gaps[30:]).max() < 1e-9
    assert 100 * 16 <= costs[15] < 100 * 25  # a step's last gradient serves the next


def test_weight_decay_can_spare_vectors():
    for line in ("adamw", "schedule_free", "lion", "prodigy", "ademamix", "optax optimizer.name=adamaxw"):
        decay = "+optimizer.args.weight_decay=0.5" if "optax" in line else "optimizer.weight_decay=0.5"
        method = trial_of(
            f"dataset=quadratic optimizer={line} {decay} optimizer.spare_vectors=true"
        ).parts.optimizer
        made, params = method.transformation(1.0), {"kernel": np.ones((2, 2), "f"), "bias": np.ones(2, "f")}
        updates, _ = jax.jit(made.update)(params, made.init(params), params)
        assert (updates["kernel"] < updates["bias"]).all(), line


@pytest.mark.parametrize("name", _EXCLUDED)
def test_an_optax_wrapper_is_refused_with_the_reason(name):
    with pytest.raises(Refusal, match=r"wraps|each example"):
        trial_of(f"{SMALL} optimizer=optax optimizer.name={name}")


@pytest.mark.long
@pytest.mark.parametrize("name", sorted(factories()))
def test_every_optax_optimizer_learns_the_digits_on_its_defaults(train, name):
    accuracy = train(f"optimizer=optax optimizer.name={name}").results["test_accuracy"]
    print(f"{name}: {accuracy:.1%}")
    assert accuracy > 0.9
