import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.stats import chisquare
from support import flat, trial_of

import learnlab
from learnlab._system import memory
from learnlab.data.dataset import Dataset, Split, Stored
from learnlab.errors import Refusal
from learnlab.interfaces import Budget, Tick
from learnlab.losses import Automatic
from learnlab.models.linear import Linear
from learnlab.models.mlp import Mlp
from learnlab.optimizers.finite_sum.base import independent_batches
from learnlab.optimizers.finite_sum.sag import Sag
from learnlab.optimizers.finite_sum.saga import Saga
from learnlab.optimizers.finite_sum.sdca import Sdca
from learnlab.optimizers.finite_sum.svrg import Svrg
from learnlab.optimizers.first_order.sgd import Sgd
from learnlab.regularizers.l2 import L2
from learnlab.schedules import Constant
from learnlab.workloads.risk import empirical_risk

GOLDEN = np.array([[1.0, 0], [0, 1], [1, 1]]), np.array([1.0, -1, 2])
ORDER = [[0], [2], [1], [2], [0], [1]]
NET = Mlp(hidden=(3,), activation="tanh", init_scale=1.0)
RNG = np.random.default_rng(0)
X, CLASSES = RNG.normal(size=(5, 2)), np.array([0, 1, 2, 0, 1])
LOGISTIC = (
    "dataset.positive=[0,1,2,3,4] dataset.normalize=unit_norm model=linear model.bias=false regularizer=l2 "
    "train.precision=float64"
)


class Dense(Linear):
    """The same model, which the tables do not recognize, and so treat like a network."""


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64(True):
        yield


class Rig:
    """Steps a method by hand, on examples in their given order."""

    def __init__(self, cls, x, y, lam, lr, batch_size=1, model=None, w=None):
        class Given(Dataset):
            def read(self):
                return Stored(Split(x, y), task="regression" if y.dtype == float else "classification")

        data = Given(validation=0, test=0, normalize="none").load()
        data = data._replace(splits=data.splits._replace(train=Split(x, y)))
        problem = empirical_risk(data, model or Linear(bias=False), Automatic(), (L2(weight=lam),), "float64")
        method = cls(lr=lr) if cls is Sgd else cls(lr=lr, sampling="independent", log_variance=False)
        self.problem, self.key = problem, jax.random.key(0)
        self.method = method.prepare(problem, Budget(1, batch_size, len(y) // batch_size), Constant())
        start = problem.init(self.key) if w is None else {"output": {"kernel": jnp.array(w)[:, None]}}
        self.state = self.method.init(problem, start, self.key)
        tick = Tick(0, self.key, Constant())
        self.after = jax.jit(
            lambda state, rows: self.method.step(problem, state, problem.batch(rows), tick)[0]
        )

    def run(self, batches):
        for rows in batches:
            self.state = self.after(self.state, jnp.array(rows))
        return flat(self.method.params(self.state))

    def snapshot(self):
        self.state = self.method.refresh(self.problem, self.state, self.key)[0]

    def gradient(self):
        return flat(self.problem.gradient(self.state.w, self.problem.batch(None), self.key)[1])

    def directions(self, batches):
        w = flat(self.state.w)
        return np.array(
            [(w - flat(self.after(self.state, jnp.array(b)).w)) / self.method.lr for b in batches]
        )


def close(found, expected, tolerance=1e-11):
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("model", [Linear(bias=False), Dense(bias=False)], ids=["scalars", "blocks"])
def test_sdca_golden(model):
    rig = Rig(Sdca, *GOLDEN, 1 / 3, 0.25, model=model)
    rows = [
        (0.25, 0, 0.78125),
        (0.6875, 0.4375, 0.5989583333),
        (0.6875, 0.078125, 0.5437418620),
        (0.88671875, 0.27734375, 0.5344034831),
        (0.8525390625, 0.27734375, 0.5356996854),
        (0.8525390625, 0.0478515625, 0.5096651713),
    ]
    for batch, (*w, objective) in zip(ORDER, rows, strict=True):
        close(rig.run([batch]), w)
        close(rig.problem.measure(rig.state.w)["objective"], objective, 1e-10)


def test_sdca_goldens_from_another_start_and_with_batches():
    rig = Rig(Sdca, *GOLDEN, 1 / 3, 0.25, model=Dense(bias=False), w=[1.0, -1.0])
    close(rig.run(ORDER[:1]), [11 / 12, -11 / 12])
    close(rig.run(ORDER[1:]), [73 / 64, -23 / 96])
    rig = Rig(Sdca, *GOLDEN, 1 / 3, 0.25, batch_size=2)
    close(rig.run([[0, 2]]), [0.375, 0.25])
    close(rig.run([[1, 2]]), [0.515625, 0.234375])


@pytest.mark.parametrize(
    ("cls", "model", "expected"),
    [
        (Sgd, None, [0.777327674897, -0.020833333333]),
        (Sag, None, [0.822285718879, 0.180543499228]),
        (Saga, None, [0.754533179012, 0.024594907407]),
        (Saga, Dense(bias=False), [0.754533179012, 0.024594907407]),
        (Svrg, None, [0.829224804955, 0.131293402778]),
    ],
)
def test_other_goldens(cls, model, expected):
    rig = Rig(cls, *GOLDEN, 1 / 3, 0.25, model=model)
    for half in (ORDER[:3], ORDER[3:]):
        rig.snapshot()
        w = rig.run(half)
    close(w, expected)


PAIRS, BLOCKS = list(itertools.combinations(range(5), 2)), [[0, 1], [2, 3], [4, 5]]  # the last block is short


@pytest.mark.parametrize("model", [Linear(bias=True), NET], ids=["linear", "network"])
@pytest.mark.parametrize("cls", [Sdca, Saga, Sag, Svrg])
def test_bias_and_variance_over_all_batches(cls, model):
    batches = BLOCKS if model is NET and cls is not Svrg else PAIRS
    rig = Rig(cls, X, CLASSES, 0.07, 0.3, batch_size=2, model=model)
    rig.snapshot()
    rig.run([batches[i] for i in (0, 2, 1, 2)])
    errors = rig.directions(batches) - rig.gradient()
    bias = np.abs(errors.mean(axis=0)).max()
    assert bias > 1e-3 if cls is Sag else bias < 1e-14
    close(rig.method.variance(rig.problem, rig.state, 2), (errors**2).sum(axis=1).mean(), 1e-13)


@pytest.mark.parametrize("cls", [Saga, Sag, Svrg])
def test_a_full_batch_is_gradient_descent(cls):
    runs = [Rig(method, X, CLASSES, 0.07, 0.3, batch_size=5, model=NET) for method in (cls, Sgd)]
    runs[0].snapshot()
    close(*(rig.run([range(5)] * 4) for rig in runs), 1e-14)


def test_sdca_keeps_its_invariant():
    rig = Rig(Sdca, X, CLASSES, 0.07, 0.3, batch_size=2)
    w = rig.run(PAIRS)
    close(w, (X.T @ rig.state.alpha.merged_entries()).ravel() / (0.07 * 5), 1e-13)
    rig = Rig(Sdca, X, CLASSES, 0.07, 0.3, batch_size=2, model=NET)
    w = rig.run(BLOCKS * 3)
    close(w, flat(jax.tree.map(lambda a: a.mean(axis=0), rig.state.alpha.merged_entries())) / 0.07, 1e-13)


@pytest.mark.parametrize("batch_size", [1, 2, 5])
def test_sdca_contracts_in_expectation(batch_size):
    y, lam, longest = RNG.normal(size=5), 0.1, (X**2).sum(axis=1).max()
    lr = 1 / (longest + lam * 5 / batch_size)
    best = np.linalg.solve(X.T @ X / 5 + lam * np.eye(2), X.T @ y / 5)
    rig = Rig(Sdca, X, y, lam, lr, batch_size)

    def potential(state):
        excess = np.asarray(state.alpha.merged_entries())[:, 0] + (X @ best - y)
        return lam / 2 * np.sum((flat(state.w) - best) ** 2) + np.mean(excess**2 * (X**2).sum(axis=1)) / (
            2 * longest
        )

    for a in 3 * RNG.normal(size=(30, 5, 1)):
        table = rig.state.alpha._replace(entries=jnp.array(a), held=jnp.array(a[:batch_size]))
        state = rig.state._replace(w={"output": {"kernel": X.T @ a / (lam * 5)}}, alpha=table)
        following = [
            potential(rig.after(state, jnp.array(b))) for b in itertools.combinations(range(5), batch_size)
        ]
        assert np.mean(following) <= (1 - lr * lam) * potential(state)


@pytest.mark.parametrize(("size", "batch_size"), [(64, 4), (6, 3)])
def test_independent_batches_are_uniform_and_hold_no_example_twice(size, batch_size):
    rng = np.random.RandomState(0)
    rows = np.concatenate([independent_batches(rng, size, batch_size) for _ in range(500)])
    assert all(len(set(batch)) == batch_size for batch in rows)
    counts = np.bincount(rows.ravel())
    assert counts.std() > 0
    assert chisquare(counts).pvalue > 0.01


@pytest.mark.parametrize(("name", "passes"), [("sdca", 1), ("saga", 1), ("sag", 1), ("svrg", 3)])
def test_automatic_steps_converge_linearly_and_the_variance_vanishes(train, name, passes):
    line = f"{LOGISTIC} regularizer.l2.weight=1e-3 optimizer={name} train.batch_size=1 train.epochs=24"
    metrics = train(f"{line} optimizer.log_variance=true").metrics.set_index("epoch")
    assert metrics["gap"][8] < 1e-3 * metrics["gap"][0]
    assert -1e-15 < metrics["gap"][24] < 1e-10
    assert metrics["variance"][24] < 1e-7 * metrics["variance"].max()
    assert metrics["grad_evals"][24] == passes * 24 * 1294


@pytest.mark.parametrize(
    "line",
    [
        "optimizer=sdca train.batch_size=8 dataset.normalize=unit_norm regularizer.l2.weight=1e-2",
        "optimizer=saga train.batch_size=8 dataset=least_squares dataset.condition=10",
    ],
    ids=["multiclass", "regression"],
)
def test_minibatches_reach_the_certified_optimum(train, line):
    assert abs(train(f"model=linear regularizer=l2 train.precision=float64 {line}").results["gap"]) < 1e-10


@pytest.mark.long
def test_catalyst_beats_its_inner_method_when_ill_conditioned(train):
    line = f"{LOGISTIC} dataset.limit=300 regularizer.l2.weight=1e-5 train.batch_size=1 train.epochs=100"
    for inner in ("sdca", "saga", "svrg", "sag optimizer.sampling=independent"):
        plain = train(f"{line} train.eval_every=30000 optimizer={inner}")
        faster = train(f"{line} train.eval_every=30000 optimizer=catalyst optimizer.inner={inner}")
        assert faster.results["gap"] < plain.results["gap"] / 30, inner
        assert faster.metrics["grad_evals"].iloc[-1] == plain.metrics["grad_evals"].iloc[-1]


def test_catalyst_over_gradient_descent_matches_numpy(train):
    line = "dataset=least_squares dataset.rows=20 model.bias=false regularizer=l2 regularizer.l2.weight=0.01"
    line += " optimizer=catalyst optimizer.inner=svrg optimizer.kappa=0.5 optimizer.lr=0.6 train.epochs=60"
    x, y = trial_of(line).problem.data.train
    w = before = centre = np.zeros(10)
    beta = (1 - (0.01 / 0.51) ** 0.5) / (1 + (0.01 / 0.51) ** 0.5)
    restarts = 0
    for _ in range(60):
        uphill = (centre - w) @ (w - before) > 0
        moved, restarts = w + (0 if uphill else beta) * (w - before), restarts + uphill
        before, w, centre = w, w + 0.5 / 0.51 * (moved - centre), moved
        w = w - 0.6 * (x.T @ (x @ w - y) / 20 + 0.01 * w + 0.5 * (w - centre))
    assert restarts
    close(flat(train(f"{line} train.precision=float64").params), w)


def test_catalyst_is_stable_where_the_curvature_is_always_at_its_bound(train):
    line = "dataset=least_squares dataset.rows=200 dataset.dim=50 dataset.condition=1e5 regularizer=l2"
    line += " regularizer.l2.weight=1e-5 train.precision=float64 train.batch_size=1 train.epochs=300"
    line += " train.eval_every=60000 optimizer=catalyst optimizer.sampling=independent"
    runs = train(f"-m {line} optimizer.inner=sdca,saga,sag")
    assert max(run.results["gap"] for run in runs) < 1e-4


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("optimizer=sdca model=linear", "needs a positive l2"),
        ("optimizer=catalyst model=linear regularizer=l2 regularizer.l2.weight=0", "needs a positive l2"),
        ("optimizer=saga model=resnet model.blocks=1 model.channels=[2]", "batch norm"),
        ("optimizer=sdca model=linear regularizer=[l2,augment]", "Augment changes it"),
        ("optimizer=sag model=linear regularizer=l1", "no regularizer but l2"),
        ("optimizer=svrg dataset=quadratic", "has no examples"),
        ("optimizer=svrg", "optimizer.lr=auto needs"),
        ("optimizer=sag model=linear optimizer.sampling=shuffle", "independent"),
        ("optimizer=catalyst optimizer.inner=sag model=linear regularizer=l2", "independent"),
        ("optimizer=sdca model=linear regularizer=l2 regularizer.l2.weight=1 optimizer.lr=1", "exceed 1"),
    ],
)
def test_impossible_pairings(line, message):
    with pytest.raises(Refusal, match=message):
        trial_of(line)


def test_a_table_that_will_not_fit(monkeypatch):
    monkeypatch.setattr(memory, "memory_bytes", lambda: 10**9)
    with pytest.raises(
        Refusal, match=r"1,294 blocks by 85,002 parameters takes 0.4 GB.*Raise train.batch_size"
    ):
        trial_of("optimizer=saga optimizer.lr=0.1 train.batch_size=1")


def test_eval_gives_the_methods_own_variance(train):
    run = train(f"{LOGISTIC} regularizer.l2.weight=1e-2 optimizer=sdca optimizer.log_variance=true")
    summary = learnlab.evaluate(run, ["analysis=gradient_variance"], quiet=True).summary
    assert summary["method_variance"] == pytest.approx(run.metrics["variance"].iloc[-1], rel=1e-6)
