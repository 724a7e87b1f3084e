"""Both of the lectures' tables of rates against the measured gap, and why the steps decay as k^(-3/4)."""

from typing import Any

import numpy as np
import pandas as pd
from convergence import (
    ACCELERATED,
    ADAM,
    BOUND,
    GAP,
    SGD,
    STRONG,
    curves,
    exactly,
    legend,
    panel,
    series,
    shades,
    short,
    slope,
    thinned,
    where,
)
from harness import Figure, Finding, Lab, Tables, Verdict, band, beats, listed, main
from matplotlib.axes import Axes

from learnlab.theory import lyapunov, rates

DIM, MU, NOISE = 10, 1 / 300, 0.1  # L = 1, and the start is at a squared distance of DIM
SECOND_MOMENT = DIM + NOISE**2  # G^2, on the ball about x* that reaches the start
ALPHAS, NOISES = (0.5, 0.6, 0.675, 0.75, 0.825, 0.9, 1.0), (0.001, NOISE, 1.0)
LEVELS = {"strong": NOISE, "quiet": NOISES[0]}  # each has a run "acc" with our warm-up, and "bare" without
QUOTED = {"Jain et al.": ":", "Nemirovski": "-.", "Shamir-Zhang": (0, (5, 1, 1, 1, 1, 1))}


def measure(lab: Lab) -> Tables:
    length = lab.sized(
        "train.steps=10000 seed=range(16) train.width=16", "train.steps=100 seed=0 train.width=1"
    )
    strong = f"experiment=noisy_quadratic train.eval_every=20 {length}"
    flat, noise = f"{strong} dataset.condition=1e6", f"dataset.noise={NOISE}"
    sweeps = {
        "convex acc": f"{flat} optimizer.c=1",
        "convex sgd": f"{flat} optimizer=sgd schedule=inverse_sqrt",
        "strong sgd": f"{strong} optimizer=sgd schedule=strongly_convex",
    }
    parts = [
        lab.sweep(name.replace(" ", "-"), f"{noise} {overrides}").assign(run=name)
        for name, overrides in sweeps.items()
    ]
    both = f"dataset.noise={listed(LEVELS.values())} optimizer.warmup=auto,0"
    form = lab.sweep("strong-acc", f"{strong} optimizer=acc_sgd_strong {both}")
    level = form["dataset.noise"].map({sigma: name for name, sigma in LEVELS.items()})
    parts.append(form.assign(run=level + np.where(form["optimizer.warmup"] == "auto", " acc", " bare")))
    history = pd.concat(parts)
    gaps = curves(history, ["run"])
    start = lyapunov.strongly_convex(MU, gaps.query("run == 'strong acc'")["mean"].iloc[0], DIM)
    k = np.unique(gaps["step"])[1:]
    bounds = {
        ("convex acc", "lectures"): rates.acc_sgd_decaying(k, 1, 2 * DIM, NOISE),
        ("convex sgd", "Shamir-Zhang"): rates.shamir_zhang_convex(k, 1, 2 * DIM**0.5, SECOND_MOMENT),
        ("strong sgd", "Nemirovski"): rates.nemirovski(k, 1, MU, SECOND_MOMENT),
        ("strong sgd", "Shamir-Zhang"): rates.shamir_zhang_strong(k, MU, SECOND_MOMENT),
        ("strong sgd", "Jain et al."): rates.jain(k, MU, SECOND_MOMENT),
    }

    def stated(k: Any, sigma: float) -> Any:
        return 4 * sigma**2 / (MU * k + 4 * sigma**2 / start)

    for name, sigma in LEVELS.items():
        bounds[f"{name} bare", "lectures"] = stated(k, sigma)
        bounds[f"{name} acc", "warm-up"] = rates.acc_sgd_strong(k, 1, MU, start, sigma)
    rows, shares = [], []
    for (run, name), bound in bounds.items():
        share = gaps[gaps["run"] == run]["mean"].to_numpy()[1:] / bound
        rows.append(pd.DataFrame({"run": run, "name": name, "step": k, "bound": bound}))
        shares.append({"run": run, "name": name, "worst": share.max(), "last": bound[-1]})

    alphas, noises = lab.sized((ALPHAS, NOISES), (ALPHAS[::3], NOISES[-1:]))
    grid = f"optimizer.alpha={listed(alphas)} dataset.noise={listed(noises)}"
    swept = lab.sweep("alpha", f"{flat} optimizer.c=1 {grid} {lab.sized('train.eval_every=100', '')}")
    swept = swept.assign(alpha=swept["optimizer.alpha"], noise=swept.get("dataset.noise", noises[0]))
    swept = curves(swept, ["noise", "alpha"])
    return {
        "gaps": thinned(gaps, 25),
        "bounds": thinned(pd.concat(rows), 25),
        "shares": pd.DataFrame(shares),
        "alphas": thinned(swept[swept["alpha"].isin(ALPHAS[::3]) & (swept["noise"] == NOISES[-1])], 25),
        "final": swept[swept["step"] == swept["step"].max()],
        "exponents": _exponents(),
        "first_step": pd.DataFrame({"gap": [_best_first_gap()], "bound": [stated(1, NOISES[0])]}),
    }


def _best_first_gap() -> float:
    """What is left after the best step of any length along the first gradient, from the start of all ones."""
    curvatures = np.geomspace(MU, 1, DIM)
    return curvatures.sum() / 2 - (curvatures**2).sum() ** 2 / (2 * (curvatures**3).sum())


def _exponents() -> pd.DataFrame:
    """How fast the two terms of the general bound decay, from step 100,000 to step 1,000,000."""
    k, ends, rows = np.arange(1.0, 10**6 + 1), [10**5 - 1, -1], []
    for alpha in np.arange(20, 41) / 40:
        terms = {"start": rates.acc_sgd(k**-alpha, 1, 0), "noise": rates.acc_sgd(k**-alpha, 0, 1)}
        rows.append({"alpha": alpha} | {name: -slope(k[ends], term[ends]) for name, term in terms.items()})
    return pd.DataFrame(rows)


def draw(tables: Tables, axes: list[Axes]) -> None:
    titles = (
        f"(a) Convex, $\\sigma$ = {NOISE}",
        f"(b) Strongly convex, $\\sigma$ = {NOISE}",
        f"(c) The same, $\\sigma$ = {NOISES[0]}",
    )
    places = dict(zip(("convex", "strong", "quiet"), axes, strict=False))
    for run, rows in tables["gaps"].groupby("run"):
        if "sgd" in run:
            style = {"color": SGD, "label": "SGD"}
        elif "convex" in run:
            style = {"color": ACCELERATED, "label": "accelerated, as stated"}
        elif "bare" in run:
            style = {"color": ADAM, "linestyle": "--", "label": "ours, without a warm-up"}
        else:
            style = {"color": STRONG, "label": "ours: strongly convex form"}
        band(places[run.split()[0]], rows, "step", **style)
    for (run, name), rows in tables["bounds"].groupby(["run", "name"]):
        style = (
            {"color": SGD, "linestyle": QUOTED[name], "label": name}
            if name in QUOTED
            else BOUND | {"label": "the lectures' bound"}
        )
        if name == "warm-up":
            style = style | {"linestyle": ":", "label": "the bound with our warm-up"}
        places[run.split()[0]].plot(rows["step"], rows["bound"], **style | {"linewidth": 0.9})
    for ax, title in zip(axes, titles, strict=False):
        panel(ax, title, "step $k$", GAP, "xy")
    handles = {line.get_label(): line for ax in axes[:2] for line in ax.lines}
    order = sorted(handles, key=lambda name: (name == "SGD" or name in QUOTED, "bound" in name))
    axes[0].figure.legend(
        handles=[handles[name] for name in order],
        loc="outside upper center",
        ncols=3,
        fontsize=7,
        handlelength=2.8,
    )

    exponents = tables["exponents"]
    axes[3].plot(exponents["alpha"], exponents["start"], label="start's term", **BOUND)
    axes[3].plot(exponents["alpha"], exponents["noise"], label="noise's term", color=ACCELERATED)
    axes[3].plot([0.5, 0.75, 1], [0, 0.5, 0], ":", color="0.4", linewidth=0.9, label="sum, as $k$ grows")
    panel(
        axes[3], "(d) The bound falls as $k^{-p}$", r"exponent $\alpha$ of the steps", "$p$", ylim=(0, 1.15)
    )
    legend(axes[3], "upper right")
    for colour, dashes, (alpha, rows) in zip(
        shades(3), (":", "-", "--"), tables["alphas"].groupby("alpha"), strict=True
    ):
        band(axes[4], rows, "step", color=colour, linestyle=dashes, label=rf"$\alpha$ = {alpha:g}")
    panel(axes[4], f"(e) The gap, $\\sigma$ = {NOISES[-1]:g}", "step $k$", GAP, "xy", ylim=(2e-4, 0.3))
    legend(axes[4], "lower left")
    for colour, (noise, rows) in zip(shades(3), tables["final"].groupby("noise"), strict=False):
        band(axes[5], rows, "alpha", color=colour, marker="o", markersize=2.5, label=rf"$\sigma$ = {noise:g}")
    panel(axes[5], "(f) The last gap", r"exponent $\alpha$ of the steps", GAP, "y")
    legend(axes[5], "lower right")
    for ax in (axes[3], axes[5]):
        ax.set_xticks(ALPHAS[::3])


def judge(tables: Tables) -> list[Finding]:
    shares = tables["shares"].set_index(["run", "name"]).sort_index()
    worst, bound = shares["worst"], shares["last"]
    bare = [worst[f"{name} bare", "lectures"] for name in LEVELS]
    warmed = [worst[f"{name} acc", "warm-up"] for name in LEVELS]
    first = tables["first_step"].eval("gap / bound")[0]
    last = tables["gaps"].groupby("run").last()
    exponents, final = tables["exponents"].set_index("alpha"), tables["final"]
    best = final.loc[final.groupby("noise")["mean"].idxmin()].set_index("noise")
    by_alpha = final.set_index(["alpha", "noise"])
    chosen = by_alpha.loc[0.75]
    right = (best["alpha"] == 0.75) & beats(chosen, by_alpha.loc[0.5]) & beats(chosen, by_alpha.loc[1.0])

    def improves(claim: str, kind: str, guarantee: float, ours: bool = False) -> Finding:
        own, sgd = last.loc[f"{kind} acc"], last.loc[f"{kind} sgd"]
        return Finding(
            claim,
            f"At the last step SGD's gap is {short(sgd['mean'] / own['mean'])} times as large, and their "
            f"bands {'are apart' if beats(own, sgd, 1) or beats(sgd, own, 1) else 'overlap'}. The best "
            f"quoted bound for SGD is {short(bound[f'{kind} sgd'].min() / guarantee)} times this method's, "
            f"but SGD stays below {short(worst[f'{kind} sgd'].max())} of its bound.",
            Verdict.of(beats(own, sgd)),
            ours=ours,
        )

    return [
        Finding(
            "On a convex function, accelerated SGD's gap obeys its log(k)/√k bound.",
            f"The mean gap is at most {short(worst['convex acc', 'lectures'])} of the bound.",
            Verdict.of(worst["convex acc", "lectures"] <= 1),
        ),
        Finding(
            "On a strongly convex one it is at most 4σ²/(μk + 4σ²/E₀), whatever L is.",
            f"The lectures give no algorithm. At σ = {NOISES[0]}, the best step of any length along the "
            f"first gradient leaves {short(first)} times the bound. Without a warm-up, our reconstruction "
            f"reaches {series(bare)} times it at σ = {exactly(LEVELS.values())}.",
            # With no algorithm to run, an experiment can break this bound but cannot confirm it.
            Verdict.FAILS if first > 1 else Verdict.UNTESTED,
        ),
        improves(
            "Accelerated SGD improves on SGD's rate, on a convex function.",
            "convex",
            bound["convex acc", "lectures"],
        ),
        Finding(
            "The steps should decay as k to the power -3/4.",
            f"At the last step, the gap is least with an exponent α of {exactly(best['alpha'])} for σ = "
            f"{exactly(best.index)}, and 3/4 leaves {series(chosen['mean'] / best['mean'])} times as much. "
            f"The bound, near step 1e6, falls fastest at α = {exponents.min(axis=1).idxmax():g}.",
            Verdict.of(right.all(), right.any()),
            f"at σ = {where(right)}",
        ),
        Finding(
            "The strongly convex form obeys that bound once a warm-up, whose length depends on L, is added "
            "to both.",
            f"At σ = {exactly(LEVELS.values())}, the mean gap reaches {series(warmed)} of the bound.",
            Verdict.of(max(warmed) <= 1),
            ours=True,
        ),
        improves(
            "The strongly convex form improves on SGD's rate.",
            "strong",
            bound["strong acc", "warm-up"],
            ours=True,
        ),
    ]


FIGURE = Figure(
    "The tables of rates, and the exponent 3/4",
    "`experiment=noisy_quadratic` in (b) and (c), and the same with condition number 1e6 elsewhere. The "
    "strongly convex form is our reconstruction, and nothing is tuned: c = 1/√L, and SGD's steps are "
    "1/(L√k), or the 1/k schedule with our constant. The quoted bounds take G² and the diameter from the "
    "ball about the minimum that reaches the start; they assume projection onto it, which these runs omit. "
    "Lines are means over 16 seeds, and bands run from the 10th to the 90th percentile; (d) is computed "
    "from the bound, between steps 1e5 and 1e6.",
    6,
    measure,
    draw,
    judge,
)

if __name__ == "__main__":
    main(FIGURE, __file__)
