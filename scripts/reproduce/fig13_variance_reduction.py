"""SGD's slow tail against SDCA, SVRG and SAG, and SDCA on a network."""

from typing import Any

import numpy as np
import pandas as pd
from convergence import where
from harness import Figure, Finding, Lab, Tables, Verdict, band, beats, extremes, listed, main, spread
from matplotlib.axes import Axes
from selection import edge_note, repeated, stacked, tuned

import learnlab
from learnlab.report.style import COLOURS

EXAMPLES, EPOCHS = 10_000, 30
REDUCED = ("SDCA", "SVRG", "SAG")
SGD = {"SGD, 1/k": "strongly_convex", "SGD, constant": "constant", "SGD, cosine": "cosine"}
ON_NETWORK = {
    "SDCA": ("optimizer=sdca optimizer.log_variance=true", [0.02, 0.05, 0.1, 0.2, 0.5]),
    "SGD, cosine": ("optimizer=sgd schedule=cosine", [0.05, 0.1, 0.2, 0.5, 1.0]),
    "momentum, cosine": ("optimizer=momentum schedule=cosine", [0.01, 0.02, 0.05, 0.1, 0.2]),
}
STYLES = {
    "SDCA": (0, "-"),
    "SVRG": (4, "-."),
    "SAG": (5, "--"),
    "SGD, 1/k": (1, "-"),
    "SGD, constant": (1, ":"),
    "SGD, cosine": (1, "--"),
    "momentum, cosine": (2, "-."),
}
FLOOR = 1e-14  # smaller gaps are rounding


def plain_variance(run: Any) -> float:
    """Of an uncorrected minibatch gradient, at the run's last iterate."""
    return learnlab.evaluate(run, ["analysis=gradient_variance"], quiet=True).summary["minibatch_variance"]


def convex(lab: Lab) -> Tables:
    task = (
        f"experiment=mnist_logistic {lab.mnist} dataset.limit={EXAMPLES} regularizer.l2.weight={1 / EXAMPLES}"
    )
    epochs, found = lab.sized(EPOCHS, 2), {}
    for name in lab.sized(REDUCED, REDUCED[:1]):
        length = epochs // 3 if name == "SVRG" else epochs  # its epochs cost three gradients an example
        words = f"{task} optimizer={name.lower()} optimizer.log_variance=true train.epochs={length}"
        found[name] = repeated(lab, name, words)
    for name, schedule in list(SGD.items())[: lab.sized(3, 1)]:
        words, rates = (
            f"{task} optimizer=sgd schedule={schedule} train.epochs={epochs}",
            [0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0],
        )
        found[name] = tuned(lab, schedule, words, "optimizer.lr", rates, "gap")
    history = stacked({name: repeats.history for name, repeats in found.items()}, "method")
    history = history.assign(
        gap=history.gap.clip(FLOOR), cost=history.epoch * np.where(history.method == "SVRG", 3, 1)
    )
    # SGD logs no variance, so stop the same trajectories early and measure there.
    words = f"{task} optimizer=sgd schedule=strongly_convex optimizer.lr={found['SGD, 1/k'].final.chosen[0]}"
    stops = repeated(lab, "stops", f"{words} train.epochs={listed(lab.sized([1, 10, EPOCHS], [1, 2]))}")
    plain = {"cost": stops.final["train.epochs"], "variance": [plain_variance(run) for run in stops.runs]}
    variances = pd.concat([history.dropna(subset="variance"), pd.DataFrame(plain).assign(method="SGD, 1/k")])
    return {
        "gaps": spread(history, ["method", "cost"], "gap"),
        "variances": spread(variances, ["method", "cost"], "variance"),
        "rates": stacked({name: repeats.final[:1] for name, repeats in found.items()}, "method")[
            ["method", "chosen", "at_edge"]
        ],
    }


def network(lab: Lab) -> Tables:
    task, found = f"experiment=mnist_depth5 {lab.mnist} dataset.limit={EXAMPLES} regularizer=l2", {}
    task += lab.sized(f" train.epochs={EPOCHS}", " train.epochs=2 model.hidden=[4]")
    for weight in lab.sized((1e-3, 1e-4), (1e-3,)):
        for name, (own, rates) in list(ON_NETWORK.items())[: lab.sized(3, 1)]:
            words, folder = f"{task} {own} regularizer.l2.weight={weight}", f"{name.split(',')[0]}-{weight}"
            then = f"train.eval_every={2 * (EXAMPLES // 128)}"
            found[name, weight] = tuned(lab, folder, words, "optimizer.lr", rates, "objective", then)
    history = stacked({key: repeats.history for key, repeats in found.items()}, "method", "weight")
    final = stacked(
        {
            key: repeats.final.assign(
                plain=[plain_variance(run) if key[0] == "SDCA" else np.nan for run in repeats.runs]
            )
            for key, repeats in found.items()
        },
        "method",
        "weight",
    )
    return {
        "objectives": spread(history, ["method", "weight", "epoch"], "objective"),
        "network_variances": spread(history[history.method == "SDCA"], ["weight", "epoch"], "variance"),
        "final": final[["method", "weight", "objective", "test_accuracy", "plain", "chosen", "at_edge"]],
    }


def measure(lab: Lab) -> Tables:
    return convex(lab) | network(lab)


def draw(tables: Tables, axes: list[Axes]) -> None:
    gaps, variances, objectives, own = axes

    def style(method: str) -> dict[str, str]:
        return {"color": COLOURS[STYLES[method][0]], "linestyle": STYLES[method][1], "label": method}

    for ax, name in ((gaps, "gaps"), (variances, "variances")):
        for method, curve in tables[name].query("mean > 0").groupby("method", sort=False):
            band(ax, curve, "cost", **style(method))
    for (method, _), curve in tables["objectives"].groupby(["method", "weight"], sort=False):
        band(objectives, curve, "epoch", **style(method))
    for weight, final in tables["final"].groupby("weight"):
        end, height = tables["objectives"].epoch.max(), final.objective.min()
        objectives.annotate(
            f"λ = {weight:g}", (end, height), (0, -9), textcoords="offset points", ha="right", fontsize=7
        )
    for (weight, curve), line, marker in zip(
        tables["network_variances"].groupby("weight"), ("-", ":"), "os", strict=False
    ):
        band(own, curve, "epoch", color=COLOURS[0], linestyle=line, label=f"SDCA, λ = {weight:g}")
        plain = tables["final"].query(f"weight == {weight}").plain.mean()
        own.plot(curve.epoch.max(), plain, marker, color=COLOURS[1], markersize=4, label="SGD at that point")
    gaps.set(title="(a) Logistic regression", ylabel="gap")
    variances.set(title="(b) Logistic regression: variance", ylabel="variance")
    objectives.set(
        title="(c) A network", ylabel="objective", ylim=(tables["final"].objective.min() / 2.2, None)
    )
    own.set(title="(d) A network: variance", ylabel="variance")
    for ax in axes:
        ax.set(xlabel="gradients, in epochs", yscale="log")
    own.set_ylim(top=40 * tables["network_variances"].high.max())
    own.legend(fontsize=7, loc="upper right", ncols=2, columnspacing=1)
    lines = {line.get_label(): line for ax in (gaps, objectives) for line in ax.lines}
    gaps.figure.legend(
        lines.values(), lines, loc="outside upper center", ncols=7, fontsize=7, columnspacing=1
    )


def judge(tables: Tables) -> list[Finding]:
    gaps = tables["gaps"].groupby("method").last()
    reduced, plain = gaps["mean"][gaps.index.isin(REDUCED)], gaps["mean"][gaps.index.isin(SGD)]
    ahead = beats(gaps.loc[reduced.index], gaps.loc[plain.idxmin()], 100)
    variances = tables["variances"].groupby("method")["mean"]
    kept = variances.last() / variances.first()
    final = extremes(tables["final"], ["method", "weight"], "objective")
    means = final["mean"].unstack().reindex(ON_NETWORK)
    best = final.drop("SDCA").groupby("weight").min().reindex(means.columns)
    wins = beats(final.loc["SDCA"], best)
    left = (
        tables["network_variances"].groupby("weight")["mean"].last()
        / tables["final"].groupby("weight").plain.mean()
    )

    renewed = tables["final"].query("method == 'SDCA'").eval("chosen * weight").max() * EXAMPLES / 128

    def named(values: pd.Series) -> str:
        return ", ".join(f"{value:.0e} for {name}" for name, value in values.items())

    return [
        Finding(
            "On a strongly convex sum, variance reduction converges linearly while SGD has a slow tail.",
            f"The final gap is {named(reduced)}; gaps stop at {FLOOR:g}. The best tuned SGD "
            f"({plain.idxmin()[5:]}) ends at {plain.min():.0e}.{edge_note(tables['rates'])}",
            Verdict.of(ahead.all(), ahead.any()),
            f"for {' and '.join(ahead.index[ahead])}",
        ),
        Finding(
            "On that sum, the variance of SDCA's step tends to zero, and SGD's does not.",
            f"The variance ends at {kept['SDCA']:.0e} of its first value for SDCA, and "
            f"{kept['SGD, 1/k']:.2f} for SGD.",
            Verdict.of(kept["SDCA"] < 1e-6 and kept["SGD, 1/k"] > 0.1),
        ),
        Finding(
            "SDCA's variance vanishes on a network too.",
            f"It ends at {left.min():.2g} to {left.max():.2g} times that of a plain gradient at the same "
            f"point. An epoch renews at most {renewed:.1%} of its table.",
            Verdict.of((left < 0.01).all(), (left < 0.01).any()),
            f"at λ = {where(left < 0.01)}",
        ),
        Finding(
            "SDCA's advantage over SGD carries over to a network.",
            " ".join(
                f"At λ = {weight:g} its objective is {row['SDCA']:.4f}, against "
                f"{row.drop('SDCA').min():.4f} for the better baseline."
                for weight, row in means.items()
            )
            + f" It beats both baselines at {wins.sum()} of {len(wins)} values."
            + edge_note(tables["final"]),
            Verdict.of(wins.all(), wins.any()),
            f"at λ = {where(wins)}",
        ),
    ]


FIGURE = Figure(
    "Variance reduction",
    "The task is 10,000 MNIST images, digits 0 to 4 against 5 to 9. (a, b) Logistic regression with λ = "
    "1/n and batch 1: SDCA, SVRG and SAG take their automatic steps, and each SGD the best of seven rates. "
    "(c, d) A ReLU network of depth 5 and width 32 with batch 128: each method takes the best of five "
    "rates at each λ, and SDCA treats each fixed batch as one example, which leaves its update and the "
    "objective as they are. Rates are chosen on the final objective, and bands span the 10th to 90th "
    "percentile of three fresh seeds.",
    4,
    measure,
    draw,
    judge,
)

if __name__ == "__main__":
    main(FIGURE, __file__)
