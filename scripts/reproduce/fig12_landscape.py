"""Two planes through a minimum of a small network's loss."""

import numpy as np
import pandas as pd
from convergence import where
from harness import Figure, Finding, Lab, Tables, Verdict, band, main, spread
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from selection import tuned

import learnlab
from learnlab.report.style import COLOURS

NETWORK = (
    "dataset.positive=[0,1,2,3,4] dataset.limit=3000 model.hidden=[10,10,10,10] "
    "model.activation=clamped_relu optimizer=momentum schedule=cosine train.batch_size=32 "
)
MINIMA = [(0, 0), (1, 0), (0, 1)]
FLAT = 0.01  # a non-convexity too small to see


def plane(found: dict) -> pd.DataFrame:
    """A row for each s, and a column for each t."""
    steps = np.round(found["steps"], 6)
    return pd.DataFrame(found["objective"], pd.Index(steps, name="s"), steps.astype(str)).reset_index()


def measure(lab: Lab) -> Tables:
    steps, rates = lab.sized(10_000, 50), lab.sized([0.001, 0.003, 0.01, 0.03], [0.01, 0.03])
    network = f"{lab.mnist} {NETWORK} train.steps={steps}"
    runs = tuned(
        lab, "minima", network, "optimizer.lr", rates, "objective", "train.eval_every=1000000000"
    ).runs
    tables, rows = {}, []
    for seed, run in enumerate(runs, 1):
        for radius in lab.sized((1, 5, 25), (1,)):
            words = f"analysis=landscape analysis.limit=null analysis.radius={radius} analysis.seed={seed}"
            found = learnlab.evaluate(
                run, [*words.split(), f"analysis.points={lab.sized(21, 5)}"], quiet=True
            ).summary
            for name in ("local", "permutation") if radius == 1 else ("local",):
                row = {key: found[f"{name}_{key}"] for key in ("length", "nonconvexity", "gap", "range")}
                rows.append({"plane": name, "seed": seed, "loss": run.results["objective"]} | row)
                if (seed, radius) == (1, 1):
                    tables[name] = plane(found[f"{name}_plane"])
    return tables | {"measures": pd.DataFrame(rows).round({"length": 3})}


def draw(tables: Tables, axes: list[Axes]) -> None:
    slices = (("permutation", "(a) Permutation plane", MINIMA), ("local", "(b) Random plane", MINIMA[:1]))
    for ax, (name, title, marks) in zip(axes, slices, strict=False):
        values = tables[name].set_index("s")
        low, high = values.min(axis=None), values.max(axis=None)
        # On a linear scale, the permutation plane's high corners would hide its barriers.
        spaced, norm = (np.geomspace, LogNorm()) if name == "permutation" else (np.linspace, None)
        levels = spaced(low, high, 17)
        filled = ax.contourf(values.index, values.index, values.T, levels, norm=norm)
        bar = ax.figure.colorbar(
            filled, ax=ax, label="training loss", pad=0.02, ticks=levels[::4], format="%.3g"
        )
        bar.minorticks_off()
        ax.plot(*np.transpose(marks), "o", color=COLOURS[1], markeredgecolor="white", markersize=3.5)
        ax.set(title=title, xlabel="s", ylabel="t")
        ax.grid(visible=False)
    ax, planes = axes[2], tables["measures"].groupby("plane")
    local = spread(planes.get_group("local"), ["length"], "nonconvexity")
    band(ax, local, "length", marker="o", markersize=3, label="random")
    ax.plot(
        "length", "nonconvexity", "s", data=planes.get_group("permutation"), markersize=3, label="permutation"
    )
    ax.set(title="(c) Non-convexity", xlabel="length of a direction", ylabel="share of the range")
    ax.set(xscale="log", ylim=(-0.03, 1.35), yticks=np.linspace(0, 1, 6))
    ax.legend(fontsize=7, loc="upper left", handlelength=1.2, borderaxespad=0.1)


def judge(tables: Tables) -> list[Finding]:
    measures, values = tables["measures"].set_index("seed"), tables["permutation"].set_index("s")
    permuted, local = (measures[measures.plane == name] for name in ("permutation", "local"))
    near, far = local[local.length == 1], local[local.length == local.length.max()]
    minima = [values.loc[s, str(float(t))] for s, t in MINIMA]
    ridges = [values.loc[s, str(float(t))] for s, t in ((0.5, 0), (0, 0.5), (0.5, 0.5))]

    slight = local.groupby("length").nonconvexity.max() < permuted.nonconvexity.min() / 10

    def between(column: pd.Series) -> str:
        return f"{column.min():.2f} to {column.max():.2f}"

    return [
        Finding(
            "Permuting hidden units gives equal minima with barriers between them, so the loss is not "
            "convex.",
            f"The three minima of (a) have losses {', '.join(f'{value:.3g}' for value in minima)}, and "
            f"their midpoints {min(ridges):.2g} or more. Non-convexity is {between(permuted.nonconvexity)} "
            "over the seeds.",
            Verdict.of(np.allclose(minima, minima[0], rtol=1e-3) and (permuted.nonconvexity > FLAT).all()),
        ),
        Finding(
            "On a random plane near a minimum, the loss looks convex.",
            f"Non-convexity is {between(near.nonconvexity)} at length 1, and {between(far.nonconvexity)} at "
            f"length {far.length.max():g}; the permuted minima are {permuted.length.mean():.0f} apart.",
            Verdict.of((near.nonconvexity < FLAT).all(), slight[1]),
            f"nearly convex, with under a tenth of the permutation plane's non-convexity, at lengths "
            f"{where(slight)}",
        ),
    ]


FIGURE = Figure(
    "Slices of the loss surface",
    "Four hidden layers of 10 clamped ReLUs are trained, at the best of four rates, on 3,000 MNIST images, "
    "digits 0 to 4 against 5 to 9, and `analysis=landscape` takes the logistic loss of those images at w + "
    "sA + tB. In (a), on a logarithmic scale, A and B lead to two reorderings of the first hidden layer; "
    "in (b) they are random, of length 1. Non-convexity is the greatest excess of a midpoint over its "
    "chord. (c) shows three seeds, with a band from the 10th to the 90th percentile.",
    3,
    measure,
    draw,
    judge,
)

if __name__ == "__main__":
    main(FIGURE, __file__)
