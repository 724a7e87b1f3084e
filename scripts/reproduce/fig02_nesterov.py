"""Gradient descent's 1/k against Nesterov's 1/k^2, and the paths that momentum takes."""

import numpy as np
import pandas as pd
from convergence import BLACK, BOUND, GAP, MOMENTUM, SGD, late_slope, panel, short, thinned
from harness import GAIN, Figure, Finding, Lab, Tables, Verdict, listed, main
from matplotlib.axes import Axes

import learnlab
from learnlab.theory import rates

METHODS = {
    "gd": "optimizer=gd",
    "convex": "optimizer=nesterov",
    "strong": "optimizer=nesterov optimizer.mu=auto",
}
STYLES = {
    "gd": {"label": "gradient descent", "color": SGD},
    "convex": {"label": "Nesterov, momentum k/(k + 3)", "color": MOMENTUM},
    "strong": {"label": "Nesterov, constant momentum", "color": MOMENTUM, "linestyle": ":"},
}
EXACT = "experiment=noisy_quadratic dataset.noise=0"
VALLEY = np.array([0.1, 1.0])  # the eigenvalues of the two-dimensional problem
RATE = 0.06  # well below 1/L, at which the steep direction would be gone in one step


def measure(lab: Lab) -> Tables:
    dim, curves, paths = lab.sized(200, 2), [], []
    for method in ("gd", "convex"):
        wide = f"dataset.dim={dim} dataset.condition=1e9 train.steps={lab.sized(1000, 20)}"
        gaps = lab.train(f"wide-{method}", f"{EXACT} {METHODS[method]} {wide}").metrics
        steps, start = gaps["step"].to_numpy()[1:], gaps["gap"][0]
        if method == "gd":
            bound = rates.gradient_descent(steps, 1, dim**0.5)
        else:
            bound = rates.acc_sgd(np.ones(len(steps)), start + 2 * dim, noise=0, t0=1)
        curve = gaps[["step", "gap"]][1:].assign(method=method, bound=bound)
        curves.append(thinned(curve).assign(worst=(curve["gap"] / bound).max()))
    valley = f"{EXACT} dataset.dim=2 dataset.condition={VALLEY[1] / VALLEY[0]} optimizer.lr={RATE}"
    gaps, lengths = [], [*range(1, lab.sized(51, 2)), lab.sized(200, 20)]
    for method, overrides in METHODS.items():
        # A run keeps only its last iterate, so a path is a sweep over the number of steps.
        history = lab.sweep(method, f"{valley} {overrides} train.steps={listed(lengths)}")
        *short_runs, longest = history["trial"].unique()
        points = [learnlab.load(lab.folder / method / str(trial)).params for trial in short_runs]
        paths.append(pd.DataFrame([np.ones(2), *points], columns=["x1", "x2"]).assign(method=method))
        gaps.append(history[history["trial"] == longest][["step", "gap"]].assign(method=method))
    return {"rates": pd.concat(curves), "valley": pd.concat(gaps), "paths": pd.concat(paths)}


def draw(tables: Tables, axes: list[Axes]) -> None:
    for method, rows in tables["rates"].groupby("method"):
        axes[0].plot(rows["step"], rows["gap"], **STYLES[method])
        (bound,) = axes[0].plot(rows["step"], rows["bound"], label="bounds", **BOUND)
        name = "$1/k$" if method == "gd" else "$1/k^2$"
        axes[0].annotate(
            name, rows[["step", "bound"]].iloc[-1], (2, 0), textcoords="offset points", va="center"
        )
    panel(axes[0], "(a) Rates", "step $k$", GAP, "xy", xlim=(1, 6 * rows["step"].max()))

    x1, x2 = np.meshgrid(np.linspace(-0.2, 1.1, 80), np.linspace(-0.5, 1.1, 80))
    axes[1].contour(x1, x2, np.sqrt(VALLEY[0] * x1**2 + VALLEY[1] * x2**2), 10, colors="0.85", linewidths=0.6)
    lines = []
    for method, style in STYLES.items():
        path, gaps = (table[table["method"] == method] for table in (tables["paths"], tables["valley"]))
        end = {
            "marker": "o",
            "markevery": [-1],
            "markersize": 3.5,
            "mfc": "white" if method == "strong" else None,
        }
        axes[1].plot(path["x1"], path["x2"], **style | end)
        lines += axes[2].plot(gaps["step"], gaps["gap"], **style)
    axes[1].plot(0, 0, "*", color=BLACK, markerfacecolor="white", markeredgewidth=0.6, zorder=1.9)
    panel(axes[1], f"(b) {len(path) - 1} steps down a valley", "$x_1$", "$x_2$")
    axes[1].grid(visible=False)
    panel(axes[2], "(c) The gap in that valley", "step $k$", GAP, "y", ylim=(1e-10, 2))
    axes[0].figure.legend(handles=[*lines, bound], loc="outside upper center", ncols=4, fontsize=7)


def judge(tables: Tables) -> list[Finding]:
    findings = []
    for method, name, power in (("gd", "Gradient descent", 1), ("convex", "Nesterov's method", 2)):
        curve = tables["rates"][tables["rates"]["method"] == method]
        exponent, worst = late_slope(curve, "gap"), curve["worst"].max()
        findings.append(
            Finding(
                f"{name} converges as 1/k{'²' * (power == 2)} on a smooth convex function.",
                f"Over the last factor of ten in k the gap goes as k to the power {exponent:.2f}. At its "
                f"closest it is {short(worst)} of the bound.",
                Verdict.of(worst <= 1 and exponent < 0.1 - power),
            )
        )
    gaps = tables["valley"].pivot(index="step", columns="method", values="gap")
    last, rises = gaps.iloc[-1], (gaps.diff() > 0).sum()
    valley = Finding(
        "Momentum speeds the descent of a narrow valley.",
        f"After {gaps.index[-1]} steps the gap is {short(last['gd'])} without it, {short(last['convex'])} "
        f"with k/(k + 3) and {short(last['strong'])} with the constant. It rose on {rises['gd']}, "
        f"{rises['convex']} and {rises['strong']} of those steps.",
        Verdict.of(GAIN * last[["convex", "strong"]].max() <= last["gd"]),
    )
    return [*findings, valley]


FIGURE = Figure(
    "Gradient descent against Nesterov's method",
    "Gradients are exact, so there is one run a method. In (a), steps are 1/L on a quadratic with 200 "
    "eigenvalues from 1e-9 to 1, too flat for strong convexity to help. In (b) and (c), steps are 0.06/L "
    "on a quadratic with eigenvalues 0.1 and 1, and the constant momentum comes from its μ.",
    3,
    measure,
    draw,
    judge,
)

if __name__ == "__main__":
    main(FIGURE, __file__)
