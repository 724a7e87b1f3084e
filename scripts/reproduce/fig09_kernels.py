"""The SVM's margin, what lambda does to kernel ridge, and a kernel SVM against a CNN."""

import numpy as np
import pandas as pd
from convergence import where
from harness import Figure, Finding, Lab, Tables, Verdict, band, beats, extremes, listed, main, spread
from matplotlib.axes import Axes
from selection import chosen, edge_note, repeated, stacked

import learnlab
from learnlab.report.style import COLOURS

GAMMA = 50.0
SHOWN = ((COLOURS[0], "-"), (COLOURS[1], "--"), (COLOURS[2], "-."))
CNN = (
    "model=cnn model.kernel=5 model.pool=max model.hidden=[64] optimizer=adam schedule=cosine "
    "train.batch_size=32"
)


def fits(lab: Lab, name: str, x: np.ndarray, y: np.ndarray, overrides: str, weights: list[float]) -> list:
    """A run for each lambda, on all of some arrays."""
    np.savez(lab.folder / f"{name}.npz", x=x, y=y)
    data = f"dataset=npz dataset.path={lab.folder / name}.npz dataset.normalize=none dataset.test=0"
    lab.sweep(name, f"{data} dataset.validation=0 {overrides} regularizer.l2.weight={listed(weights)}")
    return [learnlab.load(lab.folder / name / str(trial)) for trial in range(len(weights))]


def margins(lab: Lab) -> Tables:
    y = np.repeat([-1, 1], 30)
    x = 0.45 * np.random.default_rng(0).normal(size=(60, 2)) + np.outer(y, [1.1, 0.7])
    weights, rows = lab.sized([1e-4, 1e-3, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0], [1e-4, 1.0]), []
    runs = fits(lab, "svm", x, y, "model=svm model.tolerance=1e-5", weights)
    for weight, run in zip(weights, runs, strict=True):
        origin, *moved = run.scores(np.r_[[[0.0, 0.0]], np.eye(2), x])[:, 0]
        gradient = np.array(moved[:2]) - origin
        slope = np.linalg.norm(gradient)
        rows.append([weight, *gradient, origin, 1 / slope, np.min(y * moved[2:]) / slope])
    return {
        "points": pd.DataFrame({"x1": x[:, 0], "x2": x[:, 1], "y": y}),
        "margins": pd.DataFrame(rows, columns=["weight", "w1", "w2", "offset", "margin", "nearest"]),
    }


def smoothing(lab: Lab) -> Tables:
    rng, grid = np.random.default_rng(0), np.linspace(0, 1, 101)
    x = np.linspace(0, 1, 30) + rng.uniform(-0.01, 0.01, 30)
    y = np.sin(2 * np.pi * x) + 0.3 * rng.normal(size=30)
    weights = lab.sized([10.0**power for power in range(-9, 1)], [1e-9, 0.01, 1.0])
    runs = fits(
        lab,
        "ridge",
        x[:, None],
        y,
        f"model=kernel_ridge model.gamma={GAMMA} dataset.task=regression",
        weights,
    )
    curves = np.array([run.predict(grid[:, None]) for run in runs])
    gram = np.exp(-GAMMA * (x[:, None] - x) ** 2)
    ridge = {
        "weight": weights,
        "condition": [np.linalg.cond(gram + len(x) * weight * np.eye(len(x))) for weight in weights],
        "roughness": np.mean(np.gradient(curves, grid, axis=1) ** 2, axis=1),
        "error": np.mean((curves - np.sin(2 * np.pi * grid)) ** 2, axis=1),
    }
    shown = {str(power): curves[weights.index(10.0**power)] for power in (-9, -2, 0)}
    tables = {"samples": {"x": x, "y": y}, "ridge": ridge, "curves": {"x": grid} | shown}
    return {name: pd.DataFrame(columns) for name, columns in tables.items()}


def contest(lab: Lab) -> pd.DataFrame:
    data, sizes = f"{lab.mnist} dataset.validation=0.04", lab.sized([250, 1000, 2000], [100])
    svm = "model=kernel_svm dataset.normalize=none regularizer.l2.weight=1e-5 model.tolerance=0.01"
    cnn = f"{CNN} " + lab.sized("model.channels=[8,16] train.steps=500", "model.channels=[2] train.steps=5")
    parts = {}
    for method, own, key, grid in (
        ("kernel SVM", svm, "model.gamma", [0.01, 0.02, 0.04, 0.08]),
        ("CNN", cnn, "optimizer.lr", [0.001, 0.003, 0.01, 0.03]),
    ):
        name, middle = method.replace(" ", "-"), sizes[len(sizes) // 2]
        value = chosen(lab, name, f"{data} {own} dataset.limit={middle}", key, grid, "val_accuracy")
        for size in sizes:
            words = f"{data} {own} {key}={value} dataset.limit={size} train.eval_every=1000"
            final = repeated(lab, f"{name}-{size}", words, seed="dataset.split_seed").final
            errors = pd.DataFrame({"error": 100 * (1 - final.test_accuracy)})
            parts[method, size] = errors.assign(chosen=value, at_edge=value in (grid[0], grid[-1]))
    return stacked(parts, "method", "examples")


def measure(lab: Lab) -> Tables:
    return margins(lab) | smoothing(lab) | {"mnist": contest(lab)}


def draw(tables: Tables, axes: list[Axes]) -> None:
    plane, widths, fitted, smooth, conditioning, mnist = axes
    svm, ridge, span = tables["margins"], tables["ridge"], np.array([-4, 4])
    for (_, points), marker in zip(tables["points"].groupby("y"), "o+", strict=True):
        plane.plot(points.x1, points.x2, marker, color="0.3", markersize=3, markerfacecolor="none")
    for line, (colour, style) in zip(svm[svm.weight.isin([1e-4, 1])].itertuples(), SHOWN, strict=False):
        low, middle, high = ((level - line.offset - line.w2 * span) / line.w1 for level in (-1, 0, 1))
        plane.plot(middle, span, style, color=colour, label=f"λ = {line.weight:g}")
        plane.fill_betweenx(span, low, high, color=colour, alpha=0.15, linewidth=0)
    plane.set(
        title="(a) Linear SVM: |f| < 1", xlabel="$x_1$", ylabel="$x_2$", xlim=(-2.7, 2.7), ylim=(-2.7, 2.1)
    )
    plane.legend(loc="lower left", fontsize=7, borderaxespad=0.1)
    widths.semilogx(svm.weight, svm.margin, "o-", markersize=3, label=r"$1\,/\,|\nabla f|$")
    widths.semilogx(svm.weight, svm.nearest, "--", color="black", label="nearest example")
    widths.set(title="(b) The margin", xlabel="λ", ylabel="distance to boundary")
    fitted.plot(tables["samples"].x, tables["samples"].y, ".", color="0.3", markersize=3)
    curves = tables["curves"].set_index("x")
    for power, (colour, style) in zip(curves, SHOWN, strict=True):
        fitted.plot(curves[power], style, color=colour, label=f"λ = $10^{{{power}}}$")
    fitted.set(title="(c) Kernel ridge", xlabel="x", ylabel="f(x)", ylim=(-1.8, 2.2))
    smooth.loglog(ridge.weight, ridge.roughness, "o-", markersize=3, label="slope")
    smooth.loglog(ridge.weight, ridge.error, "s--", markersize=3, label="error")
    smooth.set(title="(d) Smoothing", xlabel="λ", ylabel="mean square")
    conditioning.loglog(ridge.weight, ridge.condition, "o-", markersize=3)
    conditioning.set(title="(e) Conditioning of M + nλI", xlabel="λ", ylabel="condition number")
    errors = spread(tables["mnist"], ["method", "examples"], "error")
    for (method, curve), (colour, style) in zip(errors.groupby("method"), SHOWN, strict=False):
        band(mnist, curve, "examples", color=colour, linestyle=style, marker="o", markersize=3, label=method)
    mnist.set(title="(f) MNIST", xlabel="training images", ylabel="test error, %", ylim=(0, None))
    for ax in (widths, fitted, smooth, mnist):
        ax.legend(fontsize=7)


def judge(tables: Tables) -> list[Finding]:
    svm, ridge = tables["margins"], tables["ridge"]
    hard, soft, loose, stiff = svm.iloc[0], svm.iloc[-1], ridge.iloc[0], ridge.iloc[-1]
    widens = (svm.margin.pct_change().dropna() > -0.01).all() and soft.margin > hard.margin
    smoother, better = (ridge[name].is_monotonic_decreasing for name in ("roughness", "condition"))
    errors = extremes(tables["mnist"], ["method", "examples"], "error")
    cnn, machine = errors["mean"]["CNN"], errors["mean"]["kernel SVM"]
    wins = beats(errors.loc["CNN"], errors.loc["kernel SVM"])
    return [
        Finding(
            "The SVM's penalty is a penalty on the gradient of f, and it widens the margin.",
            f"For a linear f, one over the gradient's length goes from {hard.margin:.3f} at λ = "
            f"{hard.weight:g}, where the nearest example is {hard.nearest:.3f} from the boundary, to "
            f"{soft.margin:.2f} at λ = {soft.weight:g}. Only a linear model's weights are its gradient.",
            Verdict.of(False, widens and np.isclose(hard.margin, hard.nearest, rtol=0.01)),
            "for a linear f",
        ),
        Finding(
            "A larger λ makes a kernel fit smoother and its linear system better conditioned.",
            f"From λ = {loose.weight:g} to {stiff.weight:g}, the mean squared slope goes from "
            f"{loose.roughness:.3g} to {stiff.roughness:.2g} and the condition number from "
            f"{loose.condition:.1e} to {stiff.condition:.2g}. The error is least at λ = "
            f"{ridge.weight[ridge.error.idxmin()]:g}.",
            Verdict.of(smoother and better),
        ),
        Finding(
            "A CNN is more accurate than an SVM on MNIST.",
            f"With {cnn.index[-1]:,} training images the test error is {cnn.iloc[-1]:.1f}% for the CNN and "
            f"{machine.iloc[-1]:.1f}% for the SVM. The CNN beats the SVM at "
            f"{wins.sum()} of {len(wins)} sizes.{edge_note(tables['mnist'])}",
            Verdict.of(wins.all(), wins.any()),
            f"with {where(wins)} training images",
        ),
    ]


FIGURE = Figure(
    "Margins and kernels",
    "(a, b) A linear SVM on 60 separable points. (c to e) Gaussian kernel ridge on 30 noisy samples of a "
    "sine; the error is against the sine itself. (f) An exact Gaussian-kernel SVM and a CNN of 8 and 16 "
    "channels (500 steps of Adam) on the same small subsets of MNIST. Each had four values of one setting, "
    "the kernel's width or the rate, chosen on validation data at 1,000 images; bands span the 10th to "
    "90th percentile of three fresh subsets.",
    6,
    measure,
    draw,
    judge,
)

if __name__ == "__main__":
    main(FIGURE, __file__)
