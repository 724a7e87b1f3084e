"""Constant-step momentum's noise floor against scheduled SGD, with SGD's 1/k bound."""

import pandas as pd
from convergence import (
    BOUND,
    GAP,
    MOMENTUM,
    SGD,
    curves,
    late_slope,
    legend,
    panel,
    series,
    shades,
    short,
    thinned,
)
from harness import Figure, Finding, Lab, Tables, Verdict, band, beats, listed, main
from matplotlib.axes import Axes

NOISE, MU, SQUARED_DISTANCE = 0.01, 1 / 300, 10  # the last two are the preset's
RATES, NOISES = (1.0, 0.1, 0.01), (NOISE, 0.1, 1.0)


def measure(lab: Lab) -> Tables:
    length = lab.sized(
        "train.steps=20000 seed=range(16) train.width=16", "train.steps=100 seed=0 train.width=1"
    )
    problem = f"experiment=noisy_quadratic train.eval_every=20 {length}"
    one_noise, sgd = f"{problem} dataset.noise={NOISE}", "optimizer=sgd schedule=strongly_convex"
    momentum = lab.sweep(
        "momentum", f"{one_noise} optimizer=nesterov optimizer.mu=auto optimizer.lr={listed(RATES)}"
    )
    scheduled = lab.sweep("sgd", f"{problem} {sgd} optimizer.lyapunov=true dataset.noise={listed(NOISES)}")
    scheduled = scheduled.rename(columns={"dataset.noise": "noise"}).query("step > 0")
    distances = curves(scheduled, ["noise"], "lyapunov")
    distances["bound"] = scheduled.groupby(["noise", "step"], sort=False)["bound"].first().to_numpy()
    worst = (distances["mean"] / distances["bound"]).groupby(distances["noise"]).transform("max")

    # The obvious guess at the lectures' undefined constant is mu^2 / sigma^2. It sets the first step.
    first = MU * SQUARED_DISTANCE / NOISES[1] ** 2
    guess = lab.sweep(
        "guess", f"{problem} {sgd} dataset.noise={NOISES[1]} optimizer.lr={first} train.steps=60"
    )
    guess = guess.groupby("step")["gap"].mean()
    bound = SQUARED_DISTANCE / (1 + MU * first * guess.index)
    return {
        "momentum": thinned(curves(momentum.rename(columns={"optimizer.lr": "lr"}), ["lr"]), 60),
        "sgd": thinned(curves(scheduled[scheduled["noise"] == NOISE], []), 60),
        "distances": thinned(distances.assign(worst=worst)),
        "guess": pd.DataFrame({"excess": [(2 * guess / bound).max()]}),  # |x - x*|^2 >= 2 gap / L
    }


def draw(tables: Tables, axes: list[Axes]) -> None:
    momentum = tables["momentum"]
    band(axes[0], momentum.query("lr == 1"), "step", color=MOMENTUM, label="Nesterov")
    band(axes[0], tables["sgd"], "step", color=SGD, label="scheduled SGD")
    band(axes[1], tables["sgd"], "step", color=SGD)
    for rate, dashes in zip(RATES, ("-", "--", ":"), strict=True):
        band(
            axes[1], momentum[momentum["lr"] == rate], "step", color=MOMENTUM, ls=dashes, label=f"{rate:g}/L"
        )
    for ax, title in zip(axes, ("(a) The noise floor", "(b) Smaller constant steps"), strict=False):
        panel(ax, title, "step $k$", GAP, "xy", ylim=(1e-7, 1))
        legend(ax, "lower left")
    for colour, (noise, rows) in zip(shades(len(NOISES)), tables["distances"].groupby("noise"), strict=True):
        band(axes[2], rows, "step", color=colour, label=rf"$\sigma$ = {noise:g}")
        axes[2].plot(rows["step"], rows["bound"], **BOUND | {"color": colour})
    axes[2].plot([], [], label="their bounds", **BOUND)
    panel(axes[2], "(c) SGD and its bound", "step $k$", r"$\|x - x^*\|^2$", "xy")
    legend(axes[2], "lower left")


def judge(tables: Tables) -> list[Finding]:
    sgd, end = tables["sgd"], tables["sgd"]["step"].max()
    runs = [tables["momentum"][tables["momentum"]["lr"] == rate] for rate in RATES]
    floors = [rows[rows["step"] >= end / 4].mean() for rows in runs]
    stalls, last = late_slope(runs[0]), sgd.iloc[-1]
    worst, excess = tables["distances"]["worst"].max(), tables["guess"]["excess"][0]
    return [
        Finding(
            "With noisy gradients, Nesterov's method stalls at a floor.",
            f"Over the last factor of ten in k, its gap goes as k to the power {stalls:.2f}. Steps of 1, 0.1 "
            f"and 0.01 over L settle at {series(floor['mean'] for floor in floors)}.",
            Verdict.of(abs(stalls) < 0.2),
        ),
        Finding(
            "With its 1/k schedule, SGD has no floor: its expected squared distance is at most "
            "1/(αk + 1/q₀).",
            "The lectures leave α undefined, and both the schedule and the bound depend on it. The rows "
            "below try two values.",
            Verdict.UNTESTED,
        ),
        Finding(
            "With α = μ²/(σ² + μLq₀), SGD obeys that bound and passes Nesterov's floors.",
            f"The mean reaches {short(worst)} of the bound at most. Over the last factor of ten in k the gap "
            f"goes as k to the power {late_slope(sgd):.2f}, and it ends at {short(last['mean'])}.",
            Verdict.of(worst <= 1 and all(beats(last, floor) for floor in floors)),
            ours=True,
        ),
        Finding(
            "With the obvious guess α = μ²/σ², SGD obeys that bound.",
            f"At σ = {NOISES[1]}, the mean reaches at least {short(excess)} times the bound.",
            Verdict.of(excess <= 1),
            ours=True,
        ),
    ]


FIGURE = Figure(
    "The noise floor of constant steps",
    "`experiment=noisy_quadratic`, with σ = 0.01 in (a) and (b). Nothing is tuned: Nesterov's momentum and "
    "SGD's schedule, which has our α, come from the true μ, L, σ and q₀, the squared distance at the start. "
    "Lines are means over 16 seeds, and bands run from the 10th to the 90th percentile.",
    3,
    measure,
    draw,
    judge,
)

if __name__ == "__main__":
    main(FIGURE, __file__)
