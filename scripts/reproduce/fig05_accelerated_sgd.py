"""Accelerated SGD on the quadratic of condition number 300, against the lectures' baseline and fair ones."""

import numpy as np
import pandas as pd
from convergence import (
    ACCELERATED,
    BLACK,
    GAP,
    LAST,
    MOMENTUM,
    SGD,
    STRONG,
    compared,
    curves,
    exactly,
    legend,
    paired_ratio,
    panel,
    ranges,
    series,
    shades,
    short,
)
from harness import Figure, Finding, Lab, Tables, Verdict, band, listed, main, spread
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

METHODS = {
    "1/k": {"label": "SGD, steps 1/k", "color": SGD, "linestyle": ":"},
    "a/k": {"label": "SGD, steps a/k, tuned", "color": SGD, "linestyle": "-."},
    "sgd": {"label": "SGD, fairly tuned", "color": SGD},
    "momentum": {"label": "momentum, fairly tuned", "color": MOMENTUM, "linestyle": "--"},
    "c=1": {"label": "accelerated, untuned", "color": ACCELERATED, "linestyle": ":"},
    "acc_sgd": {"label": "accelerated, tuned", "color": ACCELERATED, "linewidth": 1.6},
    "strong": {"label": "strongly convex form, untuned", "color": STRONG, "linestyle": "-."},
}
CLAIMED = {"1/k": 1e-1, "a/k": 5e-2, "c=1": 1e-4, "acc_sgd": 1e-6}
FAIR = ["sgd", "momentum", "strong", "acc_sgd"]
SLACK = 10**0.5  # the claims are orders of magnitude
SEARCH = " ".join(
    [
        ranges("acc_sgd", lr=(0.1, 1.5), c=(1, 60)),
        ranges("sgd", lr=(0.5, 2), timescale=(10, 100_000)),
        ranges("momentum", lr=(0.1, 1.5), beta=(0.5, 0.98), timescale=(3, 1000)),
        "+methods.momentum.optimizer.nesterov=true",
    ]
)


def measure(lab: Lab) -> Tables:
    noises, tuning, seeds = lab.sized(([0.001, 0.01, 0.1], 4, 32), ([0.001], 1, 2))
    rhythm = lab.sized("train.width=32 train.eval_every=6", "train.width=1 train.steps=1")
    problem = f"experiment=noisy_quadratic {rhythm}"
    one_over_k = f"{problem} optimizer=sgd schedule=inverse_time"
    runs, chosen = [], []
    for noise in noises:
        own = f"dataset.noise={noise}"
        protocol = f"budget={lab.sized(96, 1)} tuning_seeds={tuning} seeds={seeds}"
        methods = f"optimizers=[acc_sgd,sgd,momentum] schedule=inverse_time {SEARCH}"
        table, tuned = compared(lab, f"fair-{noise}", f"{problem} {own} {methods} {protocol} metric=gap")
        chosen.append(table[["method", "settings", "at_edge"]].assign(noise=noise))
        runs.append(tuned.assign(noise=noise))
    rate = _best_rate(lab, one_over_k)
    chosen.append(pd.DataFrame({"method": "a/k", "settings": f"optimizer.lr={rate}", "noise": noises}))
    every_noise = f"dataset.noise={listed(noises)}"
    for method, overrides in {
        "1/k": f"{one_over_k} optimizer.lr=1",
        "a/k": f"{one_over_k} optimizer.lr={rate}",
        "c=1": f"{problem} optimizer.c=1",
        "strong": f"{problem} optimizer=acc_sgd_strong",
    }.items():
        history = lab.sweep(
            method.replace("/", "_over_"), f"{overrides} {every_noise} seed=range({tuning},{tuning + seeds})"
        )
        runs.append(history.assign(method=method, noise=history.get("dataset.noise", noises[0])))
    constants = listed(np.geomspace(0.5, 64, lab.sized(15, 2)))
    grid = f"optimizer.c={constants} {every_noise} seed=range({lab.sized(8, 1)})"
    swept = lab.sweep("c", f"{problem} train.eval_every={lab.sized(300, 1)} {grid}").query(LAST)
    swept = swept.assign(noise=swept.get("dataset.noise", noises[0]), c=swept["optimizer.c"])

    history = pd.concat(runs, ignore_index=True)
    last = history.query(LAST).pivot(index=["noise", "seed"], columns="method", values="gap")
    ratios = [
        {"noise": noise, "method": method} | paired_ratio(gaps[method], gaps["acc_sgd"])
        for noise, gaps in last.groupby("noise")
        for method in ("a/k", "sgd", "momentum")
    ]
    drawn = history[history["method"].isin(FAIR) | (history["noise"] == noises[0]) | history.eval(LAST)]
    return {
        "curves": curves(drawn, ["noise", "method"]),
        "ratios": pd.DataFrame(ratios),
        "constant": spread(swept, ["noise", "c"], "gap"),
        "chosen": pd.concat(chosen),
    }


def _best_rate(lab: Lab, overrides: str) -> float:
    """A large a ends low, but only after the gap has exploded. So the gap may never grow tenfold."""
    rates = listed(np.geomspace(1, 10, lab.sized(32, 2)))
    history = lab.sweep("a", f"{overrides} optimizer.lr={rates} train.eval_every=1")
    gaps = history.groupby("optimizer.lr")["gap"]
    return gaps.last()[gaps.max() <= 10 * gaps.first()].idxmin()


def draw(tables: Tables, axes: list[Axes]) -> None:
    table = tables["curves"]
    noises = table["noise"].unique()
    shown = [(noises[0], list(CLAIMED), "(a) Lectures' baseline")]
    shown += [
        (noise, FAIR, f"({letter}) Fair baselines") for letter, noise in zip("bcd", noises, strict=False)
    ]
    for ax, (noise, methods, title) in zip(axes, shown, strict=False):
        for method in methods:
            band(
                ax, table[(table["noise"] == noise) & (table["method"] == method)], "step", **METHODS[method]
            )
        panel(
            ax, rf"{title}, $\sigma$ = {noise:g}", "step", GAP, "y", xlim=(0, 328), xticks=range(0, 301, 100)
        )
        ax.set(ylim=(1e-7, 3), yticks=10.0 ** np.arange(-6, 1, 2))
    final = table.query(LAST)
    ends = final[final["noise"] == noises[0]].set_index("method")["mean"]
    for ax, rival, height in ((axes[0], "a/k", 0.1), (axes[1], "sgd", 5)):
        arrow = {"arrowstyle": "<->", "linewidth": 0.7, "shrinkA": 1, "shrinkB": 1, "mutation_scale": 6}
        ax.annotate("", (300, ends[rival]), (300, ends["acc_sgd"]), arrowprops=arrow)
        lead = rf"{short(ends[rival] / ends['acc_sgd'])}$\times$"
        ax.text(295 if rival == "a/k" else 320, height * ends[rival], lead, ha="right", va="center")
    for method, gap in CLAIMED.items():
        fill = "white" if METHODS[method].get("linestyle") == ":" else None
        axes[0].plot(316, gap, "<", color=METHODS[method]["color"], mfc=fill, markersize=4.5)

    for method, style in METHODS.items():
        band(axes[4], final[final["method"] == method], "noise", marker="o", markersize=2, **style)
    panel(axes[4], "(e) The effect of noise", r"noise $\sigma$", "gap at step 300", "xy")

    for colour, (noise, rows) in zip(shades(3), tables["constant"].groupby("noise"), strict=False):
        band(axes[5], rows, "c", color=colour, label=rf"$\sigma$ = {noise:g}")
    axes[5].axvspan(0.5, 1, color=BLACK, alpha=0.1, linewidth=0)
    axes[5].text(0.72, 2e-6, "the lectures' range", rotation=90, ha="center", fontsize=6.5)
    panel(axes[5], "(f) The effect of $c$", "$c$", "gap at step 300", "xy", xlim=(0.5, 64), ylim=(1e-7, 0.2))
    axes[5].set_xticks([1, 4, 16, 64], ["1", "4", "16", "64"])
    axes[5].set_xticks([], minor=True)
    legend(axes[5], "lower left", bbox_to_anchor=(0.14, 0), handlelength=1)

    handles = [Line2D([], [], **style) for style in METHODS.values()]
    handles.append(
        Line2D([], [], color=BLACK, marker="<", markersize=4.5, ls="", label="claimed (hollow: untuned)")
    )
    axes[0].figure.legend(handles=handles, loc="outside upper center", ncols=4, fontsize=7, columnspacing=1.2)


def judge(tables: Tables) -> list[Finding]:
    last = tables["curves"].query(LAST).pivot(index="noise", columns="method", values="mean")
    ratios = dict(list(tables["ratios"].groupby("method")))
    met = {method: last[method] <= SLACK * gap for method, gap in CLAIMED.items()}
    about = pd.concat([last[method] >= CLAIMED[method] / 10 for method in ("1/k", "a/k")])
    stuck = about.all() and met["1/k"].all() and met["a/k"].all()
    permitted = tables["constant"].query("c <= 1")["mean"].min()
    return [
        Finding(
            "At step 300, SGD is at about 1e-1, or 5e-2 when tuned.",
            f"At σ = {exactly(last.index)}, steps 1/k reach {series(last['1/k'])}, and tuned steps a/k "
            f"{series(last['a/k'])}. SGD with a tuned decay reaches {series(last['sgd'])}.",
            Verdict.of(stuck and (last["sgd"] >= CLAIMED["a/k"] / 10).all(), stuck),
        ),
        Finding(
            "Untuned, accelerated SGD reaches 1e-4.",
            f"With c = 1/√L, the largest that the lectures allow, it reaches {series(last['c=1'])}. Our "
            "reconstruction of the strongly convex form, given μ, L and σ, reaches "
            f"{series(last['strong'])}.",
            Verdict.of(met["c=1"].all(), met["c=1"].any() or last["strong"].min() <= SLACK * CLAIMED["c=1"]),
        ),
        Finding(
            "Tuned, accelerated SGD reaches 1e-6.",
            f"At the same σ it reaches {series(last['acc_sgd'])}, with our cap on the step, which lets c "
            f"exceed 1/√L. The best within the lectures' range of c is {short(permitted)}.",
            Verdict.of(met["acc_sgd"].all() and permitted <= SLACK * 1e-6, met["acc_sgd"].any()),
        ),
        Finding(
            "Accelerated SGD ends orders of magnitude below SGD.",
            "As multiples of tuned accelerated SGD's gap, steps a/k end at "
            f"{series(ratios['a/k']['ratio'])}, fairly tuned SGD at {series(ratios['sgd']['ratio'])}, and "
            f"fairly tuned momentum at {series(ratios['momentum']['ratio'])}. Ratios near 1 are within the "
            "luck of tuning.",
            Verdict.of((ratios["sgd"]["ratio"] >= 100).all(), (ratios["a/k"]["ratio"] >= 100).any()),
        ),
    ]


FIGURE = Figure(
    "Accelerated SGD on a quadratic of condition number 300",
    "The lectures give no dimension, noise or start, so `experiment=noisy_quadratic` is our choice: 10 "
    "dimensions, with σ = 0.001 picked so that their figures can be reached; a claim counts as met within "
    "a factor of √10. `learnlab compare` tunes accelerated SGD (with our cap on the step), and SGD and "
    "Nesterov momentum with steps a/(1 + k/k₁), each over 96 candidates on 4 seeds at each σ. The "
    "lectures' baseline a/k takes the best of 32 values whose gap never grows tenfold. Lines are means "
    "over 32 fresh seeds (8 in panel f, where lr = 1/L), and bands run from the 10th to the 90th "
    "percentile.",
    6,
    measure,
    draw,
    judge,
)

if __name__ == "__main__":
    main(FIGURE, __file__)
