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
    TUNED_ONCE,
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
    where,
)
from harness import Figure, Finding, Lab, Tables, Verdict, band, beats, listed, main, matches, reaches, spread
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

METHODS = {
    "1/k": {"label": "SGD, steps 1/k", "color": SGD, "linestyle": ":"},
    "a/k": {"label": "SGD, steps a/k, tuned", "color": SGD, "linestyle": "-."},
    "sgd": {"label": "SGD, fairly tuned", "color": SGD},
    "momentum": {"label": "momentum, fairly tuned", "color": MOMENTUM, "linestyle": "--"},
    "c=1": {"label": "accelerated, as stated", "color": ACCELERATED, "linestyle": ":"},
    "acc_sgd": {"label": "ours: capped, tuned", "color": ACCELERATED, "linewidth": 1.6},
    "strong": {"label": "ours: strongly convex, untuned", "color": STRONG, "linestyle": "-."},
}
CLAIMED = {"1/k": 1e-1, "a/k": 5e-2, "c=1": 1e-4, "acc_sgd": 1e-6}
FAIR = ["sgd", "momentum", "strong", "acc_sgd"]
ORDERS = 100  # the least ratio that is "orders of magnitude"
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
        (noise, [*FAIR, "c=1"] if noise == noises[0] else FAIR, f"({letter}) Fair baselines")
        for letter, noise in zip("bcd", noises, strict=False)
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
    for ax, rival, height in ((axes[0], "a/k", 0.1), (axes[1], "sgd", 10)):
        arrow = {"arrowstyle": "<->", "linewidth": 0.7, "shrinkA": 1, "shrinkB": 1, "mutation_scale": 6}
        ax.annotate("", (300, ends[rival]), (300, ends["acc_sgd"]), arrowprops=arrow)
        lead = rf"ours: {short(ends[rival] / ends['acc_sgd'])}$\times$"
        ax.text(295 if rival == "a/k" else 325, height * ends[rival], lead, ha="right", va="center", size=7)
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
    last = {name: rows.set_index("noise") for name, rows in tables["curves"].query(LAST).groupby("method")}
    gap = {name: rows["mean"] for name, rows in last.items()}
    permitted = tables["constant"].query("c <= 1")
    best = permitted.loc[permitted.groupby("noise")["mean"].idxmin()].set_index("noise")
    ratios = {name: rows["ratio"] for name, rows in tables["ratios"].groupby("method")}

    def by_noise(claim: str, measured: str, met: pd.Series, ours: bool = False) -> Finding:
        return Finding(claim, measured, Verdict.of(met.all(), met.any()), f"at σ = {where(met)}", ours)

    def far_below(claim: str, measured: str, method: str, ours: bool = False) -> Finding:
        weak, fair = (beats(last[method], last[rival], ORDERS) for rival in ("a/k", "sgd"))
        conditions = f"against steps a/k, at σ = {where(weak)}"
        return Finding(claim, measured, Verdict.of(weak.all() and fair.all(), weak.any()), conditions, ours)

    return [
        by_noise(
            "At step 300, untuned SGD is at about 1e-1.",
            f"At σ = {exactly(gap['1/k'].index)}, steps 1/k reach {series(gap['1/k'])}.",
            matches(last["1/k"], CLAIMED["1/k"]),
        ),
        by_noise(
            "Tuned, it is at about 5e-2.",
            f"Tuned steps a/k reach {series(gap['a/k'])}. With a tuned decay, SGD reaches "
            f"{series(gap['sgd'])}.",
            matches(last["a/k"], CLAIMED["a/k"]),
        ),
        by_noise(
            "Untuned, accelerated SGD reaches 1e-4.",
            f"With c = 1/√L, the largest that the lectures allow, it reaches {series(gap['c=1'])}: at best "
            f"{short(gap['c=1'].min() / CLAIMED['c=1'])} times the claim.",
            reaches(last["c=1"], CLAIMED["c=1"]),
        ),
        by_noise(
            "Tuned, accelerated SGD reaches 1e-6.",
            f"Within the lectures' range, the best c is {exactly(best['c'].unique())}/√L. It reaches "
            f"{series(best['mean'])}: at best {short(best['mean'].min() / CLAIMED['acc_sgd'])} times the "
            "claim.",
            reaches(best, CLAIMED["acc_sgd"]),
        ),
        far_below(
            "Accelerated SGD ends orders of magnitude below SGD.",
            f"As multiples of its gap at c = 1/√L, steps 1/k end at {series(gap['1/k'] / gap['c=1'])}, tuned "
            f"steps a/k at {series(gap['a/k'] / gap['c=1'])}, and fairly tuned SGD at "
            f"{series(gap['sgd'] / gap['c=1'])}.",
            "c=1",
        ),
        by_noise(
            "Untuned, the strongly convex form reaches 1e-4.",
            f"Given μ, L and σ, our reconstruction reaches {series(gap['strong'])}.",
            reaches(last["strong"], CLAIMED["c=1"]),
            ours=True,
        ),
        by_noise(
            "With a cap on the step, which lets c exceed 1/√L, tuned accelerated SGD reaches 1e-6.",
            f"It reaches {series(gap['acc_sgd'])}. At the least σ, its band lies between "
            f"{series(last['acc_sgd'].iloc[0][['low', 'high']])}.",
            reaches(last["acc_sgd"], CLAIMED["acc_sgd"]),
            ours=True,
        ),
        far_below(
            "With that cap, it ends orders of magnitude below SGD.",
            f"As multiples of its gap, tuned steps a/k end at {series(ratios['a/k'])}, fairly tuned SGD at "
            f"{series(ratios['sgd'])}, and fairly tuned momentum at {series(ratios['momentum'])}.",
            "acc_sgd",
            ours=True,
        ),
    ]


FIGURE = Figure(
    "Accelerated SGD on a quadratic of condition number 300",
    "The lectures give no dimension, noise or start, so `experiment=noisy_quadratic` is our choice: 10 "
    "dimensions, with σ = 0.001 picked so that noise does not put their figures out of reach. As stated, "
    "accelerated SGD has the true L and c = 1/√L; (f) varies c, and outside the shaded range it has our cap "
    "on the step. `learnlab compare` tunes the capped method, and SGD and Nesterov momentum with steps "
    f"a/(1 + k/k₁), each over 96 candidates on 4 seeds at each σ. {TUNED_ONCE} The lectures' baseline a/k "
    "takes the best of 32 values whose gap never grows tenfold. Lines are means over 32 fresh seeds (8 in "
    "panel f), and bands run from the 10th to the 90th percentile.",
    6,
    measure,
    draw,
    judge,
)

if __name__ == "__main__":
    main(FIGURE, __file__)
