"""GECO against SGD, and the size of a square network that matches a sigmoid one."""

import itertools

import matplotlib as mpl
import numpy as np
import pandas as pd
from convergence import short
from harness import GAIN, Figure, Finding, Lab, Tables, Verdict, band, extremes, main, spread
from matplotlib.axes import Axes
from selection import chosen, edge_note, repeated, stacked, tuned

from learnlab.report.style import COLOURS
from learnlab.theory.networks import Affine, Network
from learnlab.theory.sigmoid import to_squares

SGD = "optimizer=momentum schedule=cosine train.batch_size=128"
STATED, AFFINE, SPAN, DESCENT = (
    "GECO, as stated",
    "ours: affine part",
    "ours: span refit",
    "SGD with momentum",
)
STYLES = {STATED: (0, "-"), AFFINE: (3, ":"), SPAN: (5, "-."), DESCENT: (2, "--")}
WIDTHS = (10, 10, 10, 1)
FITTED = 1e-4  # the share of the affine fit's risk at which a teacher counts as learned


def purely_quadratic(lab: Lab, trial: int) -> pd.DataFrame:
    """The lecture's GECO, which `optimizer=geco` extends, on a teacher that has no affine part either.

    A round is charged the least that it could cost: one pass to choose a unit, and one to weight the units.
    """
    rng, (rows, dim, rounds) = np.random.default_rng(trial), lab.sized((2000, 20, 60), (200, 4, 4))
    x, teacher = (rng.normal(size=(count, dim)) for count in (rows, 5))
    x, teacher = (points / np.linalg.norm(points, axis=1, keepdims=True) for points in (x, teacher))
    y = (x @ teacher.T) ** 2 @ (-1.0) ** np.arange(5)

    def left_by(features: np.ndarray) -> np.ndarray:
        return y - features @ np.linalg.lstsq(features, y, rcond=None)[0]

    units, residuals = [], [y]
    for _ in range(rounds):
        values, vectors = np.linalg.eigh(x.T * residuals[-1] @ x)
        units.append((x @ vectors[:, abs(values).argmax()]) ** 2)
        residuals.append(left_by(np.column_stack(units)))
    risks = np.mean(np.square(residuals[1:]), axis=1) / np.mean(left_by(np.c_[x, np.ones(rows)]) ** 2)
    added = np.arange(1, rounds + 1)
    # In the runs of optimizer=geco, the first epoch adds no unit.
    return pd.DataFrame(
        {"method": STATED, "trial": trial, "epoch": added + 1, "cost": 2 * added, "risk": risks}
    )


def teachers(lab: Lab) -> Tables:
    task = "experiment=geco_teacher " + lab.sized("", "dataset.rows=200 dataset.dim=4 model.width=4")
    greedy, seed, rates = (
        f"{task} train.epochs={lab.sized(61, 5)}",
        "dataset.data_seed",
        [0.03, 0.1, 0.3, 1.0, 3.0, 10.0],
    )
    refits = lab.sized({AFFINE: "coefficients", SPAN: "span"}, {AFFINE: "coefficients"})
    found = {
        name: repeated(lab, refit, f"{greedy} optimizer.refit={refit}", seed)
        for name, refit in refits.items()
    }
    descent = f"{task} {SGD} train.epochs={lab.sized(100, 5)}"
    rate = chosen(lab, "teacher", descent, "optimizer.lr", rates, "objective")
    found[DESCENT] = repeated(lab, "teacher", f"{descent} optimizer.lr={rate}", seed)
    history = stacked({name: repeats.history for name, repeats in found.items()}, "method").query("step > 0")
    affine = history[(history.method == AFFINE) & (history.step == 1)].set_index("trial").objective
    size = found[AFFINE].runs[0].record["problem"]["examples"]["train"]
    history = history.assign(
        risk=history.objective / history.trial.map(affine), cost=history.grad_evals / size
    )
    stated = [purely_quadratic(lab, trial) for trial in range(lab.sized(3, 1))]
    history = pd.concat([*stated, history], ignore_index=True)
    thinned = history[(history.epoch <= 10) | (history.epoch % 3 == 1)]
    reached = history.cost.where(history.risk < FITTED, np.inf).groupby([history.method, history.trial]).min()
    return {
        "risks": spread(thinned, ["method", "epoch", "cost"], "risk"),
        "reached": reached.reset_index().assign(
            at_edge=lambda t: (t.method == DESCENT) & (rate in (rates[0], rates[-1]))
        ),
    }


def mnist(lab: Lab) -> Tables:
    task = f"experiment=geco_mnist {lab.mnist} " + lab.sized(
        "dataset.limit=3000 model.width=20", "dataset.limit=300 model.width=2"
    )
    rounds, rates = f"loss=squared train.epochs={lab.sized(21, 3)}", [0.01, 0.03, 0.1, 0.3]
    weights = [0.01, 0.1, 1.0, 10.0]
    weight = chosen(lab, "mnist-geco", f"{task} {rounds}", "regularizer.l2.weight", weights, "val_accuracy")
    geco = lab.train("mnist-geco", f"{task} {rounds} regularizer.l2.weight={weight}")
    sgd = tuned(
        lab,
        "mnist-sgd",
        f"{task} {SGD} regularizer.l2.weight=1e-4 train.epochs={lab.sized(40, 2)}",
        "optimizer.lr",
        rates,
        "val_accuracy",
    )
    history = stacked({AFFINE: geco.metrics, DESCENT: sgd.history}, "method").query("step > 0")
    size = geco.record["problem"]["examples"]["train"]
    history = history.assign(cost=history.grad_evals / size, error=100 * (1 - history.val_accuracy))
    own = pd.DataFrame([geco.results | {"chosen": weight, "at_edge": weight in (weights[0], weights[-1])}])
    final = stacked({AFFINE: own, DESCENT: sgd.final}, "method")
    return {
        "mnist": spread(history, ["method", "cost"], "error"),
        "final": final.assign(error=100 * (1 - final.test_accuracy))[
            ["method", "error", "chosen", "at_edge"]
        ],
    }


def conversions(lab: Lab) -> pd.DataFrame:
    rng, rows = np.random.default_rng(0), []
    x = np.r_[rng.uniform(-1, 1, (250, WIDTHS[0])), rng.choice([-1.0, 1.0], (250, WIDTHS[0]))]
    # A row for each neuron: its weights, then its bias.
    layers = [rng.normal(size=(outputs, inputs + 1)) for inputs, outputs in itertools.pairwise(WIDTHS)]
    for norm, error in itertools.product(lab.sized((2, 4, 8, 16), (2,)), 10.0 ** -np.arange(1, 9)):
        sigmoids = Network(
            [Affine.from_rows(norm * w / abs(w).sum(axis=1, keepdims=True)) for w in layers], "sigmoid"
        )
        squares = to_squares(sigmoids, error)
        rows.append([norm, error, squares.hidden_units, squares.depth, abs(squares(x) - sigmoids(x)).max()])
    return pd.DataFrame(rows, columns=["norm", "allowed", "units", "depth", "error"])


def measure(lab: Lab) -> Tables:
    return teachers(lab) | mnist(lab) | {"squares": conversions(lab)}


def draw(tables: Tables, axes: list[Axes]) -> None:
    by_unit, by_cost, digits, units, depth, errors = axes
    risks = tables["risks"].assign(units=lambda table: table.epoch - 1)
    greedy = risks[risks.method != DESCENT]
    for ax, table, x in (
        (by_unit, greedy, "units"),
        (by_cost, risks, "cost"),
        (digits, tables["mnist"], "cost"),
    ):
        for method, curve in table.groupby("method", sort=False):
            band(ax, curve, x, color=COLOURS[STYLES[method][0]], linestyle=STYLES[method][1], label=method)
    cost, risk = (
        {"xlabel": "cost, in epochs of gradients", "xscale": "log"},
        {"yscale": "log", "ylabel": "risk / the affine fit's"},
    )
    by_unit.set(title="(a) A teacher of 5 units", xlabel="units added", **risk)
    by_cost.set(title="(b) The same, by cost", **cost, **risk)
    digits.set(title="(c) MNIST", ylabel="validation error, %", **cost)
    by_cost.figure.legend(handles=by_cost.lines, loc="outside upper center", ncols=4, fontsize=7)
    for number, (norm, table) in enumerate(tables["squares"].groupby("norm")):
        style = {"color": mpl.colormaps["viridis"](number / 3.7), "marker": "os^D"[number], "markersize": 2.5}
        for ax, column in ((units, "units"), (depth, "depth"), (errors, "error")):
            ax.semilogx(table.allowed, table[column], label=f"L = {norm}", **style)
    errors.loglog(table.allowed, table.allowed, "--", color="black", label="ε")
    units.set(title="(d) Sigmoids as squares", ylabel="hidden units", ylim=(0, None))
    depth.set(title="(e) Depth", ylabel="layers", ylim=(0, None))
    depth.locator_params(axis="y", integer=True)
    errors.set(title="(f) Error", ylabel="greatest error")
    for ax in (units, depth, errors):
        ax.set(xlabel="allowed error ε", xticks=10.0 ** -np.arange(2, 9, 2))
        ax.invert_xaxis()
    errors.legend(fontsize=7, labelspacing=0.2, loc="lower left", borderaxespad=0.1)


def judge(tables: Tables) -> list[Finding]:
    costs = extremes(tables["reached"], ["method"], "cost").reindex(STYLES)
    errors, spent = (
        tables["final"].groupby("method").error.mean(),
        tables["mnist"].groupby("method").cost.max(),
    )
    least = tables["risks"].groupby("method")["mean"].min().reindex(STYLES)
    squares, depth = tables["squares"], len(WIDTHS) - 1
    scale = squares.norm * (depth - np.log(squares.allowed))
    size, layers = squares.units / (sum(WIDTHS[1:-1]) * scale), squares.depth / (depth * np.log(scale))
    within = squares.error <= squares.allowed

    def learns(claim: str, method: str) -> Finding:
        own = tables["reached"][tables["reached"].method == method]
        return Finding(
            claim,
            f"It gets below {FITTED:g} of the affine fit's risk for {np.isfinite(own.cost).sum()} of "
            f"{len(own)} teachers, and down to {short(least[method])} of it.",
            Verdict.of(np.isfinite(costs["high"][method])),
            ours=method != STATED,
        )

    def rivals(claim: str, method: str, more: str = "") -> Finding:
        return Finding(
            claim,
            f"Reaching that risk costs {costs['mean'][method]:.0f} epochs on average, and SGD "
            f"{costs['mean'][DESCENT]:.0f}.{more}",
            Verdict.of(costs["high"][method] < GAIN * costs["low"][DESCENT]),
            ours=method != STATED,
        )

    on_teachers = f" SGD's least risk is {short(least[DESCENT])} of the affine fit's."
    on_teachers += edge_note(tables["reached"])
    on_mnist = (
        f" On MNIST, its test error is {errors[AFFINE]:.1f}% after {spent[AFFINE]:,.0f} epochs, and SGD's "
        f"{errors[DESCENT]:.1f}% after {spent[DESCENT]:.0f}.{edge_note(tables['final'])}"
    )
    return [
        learns("GECO learns a square network of depth 2 greedily.", STATED),
        rivals("GECO is an efficient alternative to SGD.", STATED, on_teachers),
        learns("With an affine part, GECO learns a teacher that has one.", AFFINE),
        rivals("With an affine part, it is an efficient alternative to SGD.", AFFINE, on_mnist),
        learns("With the span refit too, it learns that teacher.", SPAN),
        rivals("With the span refit, it is an efficient alternative to SGD.", SPAN),
        Finding(
            "A sigmoid network of depth t, N units and l1 norm L is matched to ε by a square one of size "
            "about N S and depth about t log S, where S = L (t + log(1/ε)).",
            f"The error is within ε in {within.sum()} of {len(within)} cases. The "
            f"size is {size.min():.2f} to {size.max():.2f} times N S, and the depth {layers.min():.2f} to "
            f"{layers.max():.2f} times t log S.",
            # An order of growth is right if the ratio to it hardly moves while S grows 30-fold.
            Verdict.of(
                False, within.all() and size.max() < 4 * size.min() and layers.max() < 4 * layers.min()
            ),
            "for inputs in [-1, 1], since no polynomial stays near a sigmoid everywhere",
        ),
    ]


FIGURE = Figure(
    "Polynomial networks",
    "(a, b) GECO and 100 epochs of SGD fit 60 square units to a teacher of 5, on 2,000 points in 20 "
    "dimensions; SGD has cosine decay and the best of six rates, and bands span the 10th to 90th "
    "percentile of three fresh teachers. As stated, GECO's model is purely quadratic, so its teachers are "
    "too; we weight its units by least squares, and charge it only two passes a round. The other methods fit "
    "an affine part, which their teachers have. (c) GECO with that part and SGD fit 20 units to 3,000 MNIST "
    "images, digits 0 to 4 against 5 to 9. GECO (squared loss, deterministic) had four penalties and SGD "
    "(logistic loss) four rates, chosen on validation accuracy. (d to f) A random 10-10-10-1 sigmoid "
    "network, whose neurons have l1 norm L, is converted to squares and checked on 500 inputs.",
    6,
    measure,
    draw,
    judge,
)

if __name__ == "__main__":
    main(FIGURE, __file__)
