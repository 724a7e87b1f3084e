"""Minibatch gradients against the full gradient, far from and near the minimum."""

import numpy as np
import pandas as pd
from convergence import BLACK, SGD, legend, panel, shades, short
from harness import Figure, Finding, Lab, Tables, Verdict, band, main
from matplotlib.axes import Axes

import learnlab

ROWS, BATCH, ARROWS = 1000, 10, 30
STEPS = {"far": 1, "near": 22}  # of gradient descent, which supplies the two points
SIZES = (1, BATCH, 100)


def measure(lab: Lab) -> Tables:
    rng = np.random.default_rng(0)
    x = rng.standard_normal((ROWS, 2)) * [1, 0.7]
    y = x @ [3, 3] + rng.standard_normal(ROWS)
    np.savez(lab.folder / "data.npz", x_train=x, y_train=y, x_test=x, y_test=y)
    best = np.linalg.lstsq(x, y)[0]

    def gradients(w: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
        """The full gradient, and those of many batches."""
        each = (x @ w - y)[:, None] * x
        batches = [rng.choice(ROWS, size, replace=False) for _ in range(lab.sized(2000, 50))]
        return each.mean(axis=0), each[batches].mean(axis=1)

    problem = (
        f"dataset=npz dataset.path={lab.folder / 'data.npz'} dataset.task=regression dataset.validation=0 "
        "dataset.normalize=none model=linear model.bias=false"
    )
    points, arrows, angles = [], [], []
    for place, steps in STEPS.items():
        run = lab.train(place, f"{problem} optimizer=gd optimizer.lr=0.3 train.steps={steps}")
        exact = learnlab.evaluate(run, ["analysis=gradient_variance"], quiet=True).summary
        variance = exact["example_variance"] * (ROWS - BATCH) / (BATCH * (ROWS - 1))
        w = run.params["output"]["kernel"].ravel().astype(float)
        full, drawn = gradients(w, BATCH)
        errors = drawn.mean(axis=0) - full
        points.append(
            {"place": place, "w1": w[0] - best[0], "w2": w[1] - best[1], "g1": full[0], "g2": full[1]}
            | {"noise_to_signal": variance**0.5 / exact["gradient_norm"], "uphill": np.mean(drawn @ full < 0)}
            | {"bias": np.abs(errors / drawn.std(axis=0)).max() * len(drawn) ** 0.5}
        )
        arrows.append(pd.DataFrame(drawn[:ARROWS], columns=["g1", "g2"]).assign(place=place))
    for size in SIZES:
        for distance in np.geomspace(0.01, 10, 16):
            full, drawn = gradients(best * (1 - distance / np.linalg.norm(best)), size)
            angle = np.abs(np.angle((drawn @ [1, 1j]) / (full @ [1, 1j]), deg=True))
            low, high = np.quantile(angle, [0.25, 0.75])
            angles.append(
                {"size": size, "distance": distance, "mean": angle.mean(), "low": low, "high": high}
            )
    return {
        "points": pd.DataFrame(points),
        "arrows": pd.concat(arrows),
        "angles": pd.DataFrame(angles),
        "hessian": pd.DataFrame(x.T @ x / ROWS, columns=["w1", "w2"]),
    }


def draw(tables: Tables, axes: list[Axes]) -> None:
    hessian = tables["hessian"].to_numpy()
    titles = ("(a) Far from the minimum", "(b) Near it")
    for ax, title, point, reach in zip(
        axes, titles, tables["points"].itertuples(), (5.5, 0.75), strict=False
    ):
        grid = np.array(np.meshgrid(*[np.linspace(-reach, reach, 80)] * 2))
        height = np.einsum("iab,ij,jab->ab", grid, hessian, grid)
        ax.contour(*grid, np.sqrt(height), 7, colors="0.8", linewidths=0.6)
        drawn = tables["arrows"][tables["arrows"]["place"] == point.place]
        start = np.full(len(drawn), point.w1), np.full(len(drawn), point.w2)
        true_length = {"angles": "xy", "scale_units": "xy", "scale": 1, "zorder": 3}
        ax.quiver(*start, -drawn["g1"], -drawn["g2"], color=SGD, alpha=0.6, width=0.005, **true_length)
        ax.quiver(point.w1, point.w2, -point.g1, -point.g2, color=BLACK, width=0.014, **true_length)
        ax.plot(0, 0, "*", color=BLACK, markerfacecolor="white", markeredgewidth=0.6, zorder=2.5)
        panel(ax, title, "$w_1 - w_1^*$", "$w_2 - w_2^*$")
        ax.grid(visible=False)
    axes[0].plot([], [], color=SGD, label=f"batches of {BATCH}")
    axes[0].plot([], [], color=BLACK, linewidth=2, label="all examples")
    legend(axes[0], "upper left", frameon=True, edgecolor="white", framealpha=1, handlelength=1.2)
    for colour, (size, rows) in zip(shades(len(SIZES)), tables["angles"].groupby("size"), strict=True):
        band(axes[2], rows, "distance", color=colour, label=size)
    panel(axes[2], "(c) Angle to the full gradient", "distance to the minimum", "degrees", "x", ylim=(0, 180))
    axes[2].set_yticks(range(0, 181, 45))
    legend(axes[2], "upper right", title="batch size", ncols=3, handlelength=1)


def judge(tables: Tables) -> list[Finding]:
    far, near = tables["points"].itertuples()
    bias = max(far.bias, near.bias)
    return [
        Finding(
            "A minibatch gradient is the full gradient plus noise of mean zero.",
            f"At both points and in both coordinates, the batches' mean is within {bias:.2f} standard "
            "errors of the full gradient.",
            Verdict.of(bias < 3),
        ),
        Finding(
            "Minibatch gradients agree with the full one far from the minimum, and scatter near it.",
            f"The noise is {short(far.noise_to_signal)} times the gradient at the far point and "
            f"{short(near.noise_to_signal)} times at the near one, where {near.uphill:.0%} of batches point "
            f"uphill against {far.uphill:.0%}. The labels are noisy, so no weights fit every example.",
            Verdict.of(far.noise_to_signal < 1 < near.noise_to_signal),
        ),
    ]


FIGURE = Figure(
    "Minibatch gradients, far from and near the minimum",
    "Least squares on 1,000 examples in two dimensions, with label noise of 1. Arrows are negative "
    "gradients at their true length, after 1 and 22 steps of gradient descent, and "
    "`analysis=gradient_variance` gives the exact noise there. In (c), lines are means over 2,000 batches "
    "and bands hold the middle half.",
    3,
    measure,
    draw,
    judge,
)

if __name__ == "__main__":
    main(FIGURE, __file__)
