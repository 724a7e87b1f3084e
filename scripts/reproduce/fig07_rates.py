"""Both of the lectures' tables of rates against the measured gap, and why the steps decay as k^(-3/4)."""

import numpy as np
import pandas as pd
from convergence import (
    ACCELERATED,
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
)
from harness import Figure, Finding, Lab, Tables, Verdict, band, listed, main
from matplotlib.axes import Axes

from learnlab.theory import lyapunov, rates

DIM, MU, NOISE = 10, 1 / 300, 0.1  # L = 1, and the start is at a squared distance of DIM
SECOND_MOMENT = DIM + NOISE**2  # G^2, on the ball about x* that reaches the start
ALPHAS, NOISES = (0.5, 0.6, 0.675, 0.75, 0.825, 0.9, 1.0), (0.001, NOISE, 1.0)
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
        "strong acc": f"{strong} optimizer=acc_sgd_strong",
        "strong sgd": f"{strong} optimizer=sgd schedule=strongly_convex",
        "quiet acc": f"{strong} optimizer=acc_sgd_strong dataset.noise={NOISES[0]}",
    }
    history = pd.concat(
        lab.sweep(name.replace(" ", "-"), f"{noise} {overrides}").assign(run=name)
        for name, overrides in sweeps.items()
    )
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
    for run, sigma in (("strong acc", NOISE), ("quiet acc", NOISES[0])):
        bounds[run, "lectures"] = 4 * sigma**2 / (MU * k + 4 * sigma**2 / start)
        bounds[run, "warm-up"] = rates.acc_sgd_strong(k, 1, MU, start, sigma)
    rows, shares = [], []
    for (run, name), bound in bounds.items():
        share = gaps[gaps["run"] == run]["mean"].to_numpy()[1:] / bound
        rows.append(pd.DataFrame({"run": run, "name": name, "step": k, "bound": bound}))
        shares.append({"run": run, "name": name, "worst": share.max(), "last": bound[-1]})

    alphas, noises = lab.sized((ALPHAS, NOISES), (ALPHAS[::3], NOISES[1:]))
    grid = f"optimizer.alpha={listed(alphas)} dataset.noise={listed(noises)}"
    swept = lab.sweep("alpha", f"{flat} optimizer.c=1 {grid} {lab.sized('train.eval_every=100', '')}")
    swept = curves(
        swept.rename(columns={"optimizer.alpha": "alpha", "dataset.noise": "noise"}), ["noise", "alpha"]
    )
    return {
        "gaps": thinned(gaps, 25),
        "bounds": thinned(pd.concat(rows), 25),
        "shares": pd.DataFrame(shares),
        "alphas": thinned(swept[swept["alpha"].isin(ALPHAS[::3]) & (swept["noise"] == NOISES[-1])], 25),
        "final": swept[swept["step"] == swept["step"].max()],
        "exponents": _exponents(),
    }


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
        colour = SGD if "sgd" in run else ACCELERATED if "convex" in run else STRONG
        label = "SGD" if "sgd" in run else "accelerated" if "convex" in run else "strongly convex form"
        band(places[run.split()[0]], rows, "step", color=colour, label=label)
    for (run, name), rows in tables["bounds"].groupby(["run", "name"]):
        style = (
            {"color": SGD, "linestyle": QUOTED[name], "label": name}
            if name in QUOTED
            else BOUND | {"label": "the lectures' bound"}
        )
        if name == "warm-up":
            style = style | {"linestyle": ":", "label": "with our warm-up"}
        places[run.split()[0]].plot(rows["step"], rows["bound"], **style | {"linewidth": 0.9})
    for ax, title in zip(axes, titles, strict=False):
        panel(ax, title, "step $k$", GAP, "xy")
    handles = {line.get_label(): line for ax in axes[:2] for line in ax.lines}
    order = ["accelerated", "strongly convex form", "the lectures' bound", "with our warm-up", "SGD", *QUOTED]
    axes[0].figure.legend(
        handles=[handles[name] for name in order],
        loc="outside upper center",
        ncols=4,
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
    stated, warmed = (
        worst.xs(name, level="name")[["strong acc", "quiet acc"]] for name in ("lectures", "warm-up")
    )
    quoted = {
        kind: bound[f"{kind} sgd"].min() / bound[f"{kind} acc", "lectures"] for kind in ("convex", "strong")
    }
    last = tables["gaps"].groupby("run").last()
    clear = all(last["low"][f"{kind} sgd"] > last["high"][f"{kind} acc"] for kind in quoted)
    lead = [last["mean"][f"{kind} sgd"] / last["mean"][f"{kind} acc"] for kind in quoted]
    exponents, final = tables["exponents"].set_index("alpha"), tables["final"]
    balanced, best = exponents.min(axis=1).idxmax(), final.loc[final.groupby("noise")["mean"].idxmin()]
    near = abs(balanced - 0.75) <= 0.05
    return [
        Finding(
            "On a convex function, accelerated SGD's gap obeys its log(k)/√k bound.",
            f"The mean gap is at most {short(worst['convex acc', 'lectures'])} of the bound.",
            Verdict.of(worst["convex acc", "lectures"] <= 1),
        ),
        Finding(
            "On a strongly convex one it is at most 4σ²/(μk + 4σ²/E₀), whatever L is.",
            f"At σ = {NOISE} and {NOISES[0]} the mean gap reaches {series(stated)} times that. With a "
            f"warm-up, whose length depends on L, added to the bound, it reaches {series(warmed)} times.",
            Verdict.of(stated.max() <= 1, warmed.max() <= 1),
        ),
        Finding(
            "Accelerated SGD improves on SGD's rates.",
            f"At the last step the best quoted bound is {series(quoted.values())} times the lectures' "
            f"(convex, then strongly convex). SGD's measured gap is {series(lead)} times accelerated SGD's, "
            f"and their bands {'are apart' if clear else 'overlap in one case at least'}. It is at most "
            f"{short(worst[['convex sgd', 'strong sgd']].max())} of a quoted bound.",
            Verdict.of(min(quoted.values()) > 1 and clear, min(quoted.values()) > 1),
        ),
        Finding(
            "The steps should decay as k to the power -3/4.",
            f"Near step 1e6, the bound falls fastest with an exponent α of {balanced:g}. At the runs' last "
            f"step, the gap is least at α = {exactly(best['alpha'])} for σ = {exactly(best['noise'])}.",
            Verdict.of(near and (best["alpha"] == 0.75).all(), near),
        ),
    ]


FIGURE = Figure(
    "The tables of rates, and the exponent 3/4",
    "`experiment=noisy_quadratic` in (b) and (c), and the same with condition number 1e6 elsewhere. The "
    "strongly convex form is our reconstruction, and nothing is tuned: c = 1/√L, and SGD's steps are "
    "1/(L√k) or its 1/k schedule. The quoted bounds take G² and the diameter from the ball about the "
    "minimum that reaches the start; they assume projection onto it, which these runs omit. Lines are "
    "means over 16 seeds, and bands run from the 10th to the 90th percentile; (d) is computed from the "
    "bound, between steps 1e5 and 1e6.",
    6,
    measure,
    draw,
    judge,
)

if __name__ == "__main__":
    main(FIGURE, __file__)
