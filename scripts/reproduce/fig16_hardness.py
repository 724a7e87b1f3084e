"""Hardness: graph colouring as a training set, and realizable against random labels."""

import numpy as np
import pandas as pd
from convergence import BLACK, legend, panel, series, shades, short, where
from graphs import gradient_fits, is_colourable, is_proper, random_graph
from harness import Figure, Finding, Lab, Tables, Verdict, band, beats, extremes, listed, main, spread
from matplotlib.axes import Axes
from scipy.stats import binomtest

from learnlab.report.style import COLOURS
from learnlab.theory import colouring

VERTICES, WIDTHS = 7, (3, 4, 6, 12)
LEARNER = "dataset.validation=0 model.hidden=[32] optimizer=adam optimizer.lr=0.01"
LABELS = {
    False: {"label": "realizable", "color": COLOURS[5]},
    True: {"label": "random", "color": COLOURS[4], "linestyle": "--"},
}


def measure(lab: Lab) -> Tables:
    rng, decided, fitted = np.random.default_rng(0), [], []
    for count in range(8, 19, lab.sized(2, 8)):
        for _ in range(lab.sized(20, 2)):
            edges = random_graph(rng, VERTICES, count)
            found = colouring.fit(*colouring.sample(VERTICES, edges), 3)
            proper = found is not None and is_proper(colouring.decode(found), edges)
            decided.append(
                {
                    "edges": count,
                    "colourable": is_colourable(VERTICES, edges),
                    "fits": found is not None,
                    "proper": proper,
                }
            )
    edges = random_graph(rng, VERTICES, 12, planted=True)
    colours = colouring.decode(colouring.fit(*colouring.sample(VERTICES, edges), 3))
    example = pd.DataFrame(
        [(i, j, colours[i], colours[j]) for i, j in edges], columns=["i", "j", "of_i", "of_j"]
    )
    for vertices in lab.sized((10, 20, 40, 80), (10,)):
        graphs = [
            random_graph(rng, vertices, round(2.3 * vertices), planted=True) for _ in range(lab.sized(20, 2))
        ]
        x, y = zip(*(colouring.sample(vertices, edges) for edges in graphs), strict=True)
        fits = gradient_fits(np.stack(x), y[0], WIDTHS, lab.sized(1000, 50))
        for width, own in zip(WIDTHS, fits, strict=True):
            low, high = binomtest(own.sum(), len(own)).proportion_ci(0.8, "wilson")
            fitted.append(
                {"vertices": vertices, "halfspaces": width, "mean": own.mean(), "low": low, "high": high}
            )

    steps = lab.sized(2000, 20)
    learner = f"{LEARNER} train.steps={steps} train.eval_every={steps} seed=range({lab.sized(3, 1)})"
    sizes = lab.sized([200, 1000, 5000, 20_000], [200])
    lab.sweep(
        "halfspaces",
        f"dataset=halfspaces {learner} dataset.rows={listed(sizes)} dataset.random_labels=false,true",
    )
    bits = f"dataset.bits={listed(lab.sized([2, 3, 4, 5, 6, 8, 12], [2, 6]))} dataset.rows={sizes[-1]}"
    lab.sweep("parity", f"dataset=parity {learner} {bits}")
    errors = {}
    for name in ("halfspaces", "parity"):
        summary = lab.summary(name).rename(columns=lambda key: key.removeprefix("dataset."))
        errors[name] = summary.filter(["rows", "random_labels", "bits", "seed"]).assign(
            train=1 - summary["train_accuracy"], test=1 - summary["test_accuracy"]
        )
    errors["halfspaces"]["rows"] = errors["halfspaces"].get(
        "rows", sizes[0]
    )  # a key with one value has no column
    return {"example": example, "decided": pd.DataFrame(decided), "fitted": pd.DataFrame(fitted)} | errors


def draw(tables: Tables, axes: list[Axes]) -> None:
    places = np.exp(2j * np.pi * (np.arange(VERTICES) / VERTICES + 0.25))
    for i, j, *colours in tables["example"].to_numpy():
        axes[0].plot(places[[i, j]].real, places[[i, j]].imag, color="0.5", linewidth=0.8, zorder=1)
        for place, colour in zip(places[[i, j]], colours, strict=True):
            axes[0].plot(place.real, place.imag, "os^"[colour], color=COLOURS[colour], markersize=8)
    panel(axes[0], "(a) Colours from a fit", "a shape for each halfspace", "", xticks=[], yticks=[])
    axes[0].set(xlim=(-1.2, 1.2), ylim=(-1.1, 1.2), frame_on=False)

    decided = tables["decided"].groupby("edges").mean()
    axes[1].plot(decided["colourable"], color=BLACK, label="3-colourable")
    axes[1].plot(decided["fits"], "o", color=COLOURS[5], markersize=4, label="3 halfspaces fit")
    panel(
        axes[1],
        "(b) The reduction, checked",
        f"edges on {VERTICES} vertices",
        "share of graphs",
        xticks=decided.index,
        ylim=(-0.04, 1.35),
        yticks=np.linspace(0, 1, 5),
    )
    legend(axes[1], "upper right", handlelength=1.2)
    for colour, marker, (width, rows) in zip(
        shades(4), "os^v", tables["fitted"].groupby("halfspaces"), strict=True
    ):
        band(axes[2], rows, "vertices", color=colour, marker=marker, markersize=3, label=width)
    panel(axes[2], "(c) Adam on colourable graphs", "vertices", "share fitted", "x", ylim=(-0.04, 1.35))
    axes[2].set(xticks=rows["vertices"], xticklabels=rows["vertices"], yticks=np.linspace(0, 1, 5))
    axes[2].set_xticks([], minor=True)
    legend(axes[2], "upper center", title="halfspaces", ncols=4, handlelength=1)

    for ax, split, title in ((axes[3], "train", "(d) Training error"), (axes[4], "test", "(e) Test error")):
        for is_random, rows in tables["halfspaces"].groupby("random_labels"):
            band(ax, spread(rows, ["rows"], split), "rows", marker="o", markersize=2.5, **LABELS[is_random])
        panel(ax, title, "examples", "error", "x", ylim=(-0.02, 0.55))
    legend(axes[3], "upper left", title="labels")
    for split, dashes, label in (("train", ":", "training"), ("test", "-", "test")):
        rows = spread(tables["parity"], ["bits"], split)
        band(
            axes[5], rows, "bits", color=COLOURS[5], linestyle=dashes, marker="o", markersize=2.5, label=label
        )
    panel(
        axes[5],
        "(f) Realizable parities",
        "bits in the parity",
        "error",
        ylim=(-0.02, 0.55),
        xticks=range(2, 13, 2),
    )
    legend(axes[5], "lower right")


def judge(tables: Tables) -> list[Finding]:
    decided, fitted = (
        tables["decided"],
        tables["fitted"].pivot(index="vertices", columns="halfspaces", values="mean"),
    )
    agree = (decided["colourable"] == decided["fits"]) & (decided["fits"] == decided["proper"])
    train = tables["halfspaces"].pivot_table("train", "rows", "random_labels")
    seeds = extremes(tables["halfspaces"], ["random_labels", "rows"], "train")
    realizable, random = (seeds.xs(is_random) for is_random in (False, True))
    apart = random["low"] - realizable["high"] > 0.1
    shares = tables["fitted"].set_index(["halfspaces", "vertices"])
    helps = beats(shares.loc[WIDTHS[0]], shares.loc[WIDTHS[-1]])  # the proper learner's share is the lower
    parity = tables["parity"].groupby("bits")["test"].mean()
    gaussian = tables["halfspaces"].pivot_table("test", "rows", "random_labels")[False].iloc[-1]
    return [
        Finding(
            "An intersection of 3 halfspaces fits a graph's sample exactly when the graph is 3-colourable.",
            f"An exact fit, decoded, agrees with a search of all colourings on {agree.sum()} of "
            f"{len(agree)} graphs, of which {decided['colourable'].sum()} are colourable.",
            Verdict.of(agree.all()),
        ),
        Finding(
            "The reduction binds proper learners: a larger network may still fit.",
            f"On {series(fitted.index)} vertices, Adam fits shares of {series(fitted[WIDTHS[0]])} with 3 "
            f"halfspaces, and {series(fitted[WIDTHS[-1]])} with 12. One optimizer's failure does not prove "
            "hardness.",
            Verdict.of(helps.all(), helps.any()),
            f"on {where(helps)} vertices",
        ),
        Finding(
            "An efficient learner cannot fit a large random sample, so its success tells realizable labels "
            "from random.",
            f"On {series(train.index)} examples, training error is {series(train[True])} for random labels "
            f"and {series(train[False])} for realizable ones. The network has 1,025 parameters.",
            Verdict.of(apart.all(), apart.iloc[-1]),
            f"for this one learner, on {where(apart)} examples",
        ),
        Finding(
            "Intersections of halfspaces and depth-2 networks are hard to learn, even improperly.",
            "That concerns the worst distribution and rests on an unproved assumption, so no experiment "
            "can settle it. On Gaussian inputs, 4 halfspaces are learnt to a test error of "
            f"{short(gaussian)}. Parities of {series(parity.index)} bits, which depth 2 computes, give "
            f"{series(parity)}.",
            Verdict.UNTESTED,
        ),
    ]


FIGURE = Figure(
    "Hardness: colouring, and random labels",
    "(b) and (c) have 20 random graphs a point. In (c) they have a planted 3-colouring and 2.3 edges a "
    "vertex, and Adam takes 1,000 steps on a soft minimum of halfspaces. (d) to (f) train 32 ReLU units "
    "for 2,000 untuned Adam steps in 30 dimensions, on an intersection of 4 halfspaces or on 20,000 "
    "examples of a parity. Bands run from the 10th to the 90th percentile of 3 seeds, and in (c) are 80% "
    "Wilson intervals.",
    6,
    measure,
    draw,
    judge,
)

if __name__ == "__main__":
    main(FIGURE, __file__)
