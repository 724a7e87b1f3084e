"""The curse of dimensionality against Hoeffding's inequality, and Rademacher bounds."""

import numpy as np
import pandas as pd
from convergence import BLACK, BOUND, legend, panel, series, shades, short, slope
from harness import Figure, Finding, Lab, Tables, Verdict, band, main, spread
from matplotlib.axes import Axes
from scipy.spatial.distance import cdist

import learnlab
from learnlab.lectures.bounds.inequalities import hoeffding, rademacher_terms
from learnlab.report.style import COLOURS

DELTA, DIMS, COUNTS, POINTS = 0.05, (1, 2, 5, 10, 20), (100, 400, 1600, 6400), 10_000
ROWS, DIM = 4000, 20  # each is held while the other varies
CURVES = {
    "bound": BOUND | {"label": "margin bound"},
    "complexity_term": {"label": "its Rademacher term", "color": COLOURS[4], "linestyle": "-."},
    "test_error": {"label": "test error", "color": COLOURS[5]},
}


def measure(lab: Lab) -> Tables:
    rng, spacings, deviations = np.random.default_rng(0), [], []
    for dim in DIMS:
        for count in COUNTS:
            for _ in range(lab.sized(10, 1)):
                nearest = cdist(rng.random((200, dim)), rng.random((count, dim))).min(axis=1)
                spacings.append({"dim": dim, "count": count, "distance": nearest.mean()})
            # By symmetry, half of the cube has a mean coordinate above 1/2.
            repeats = range(lab.sized(400, 10))
            errors = np.abs([np.mean(rng.random((count, dim)).mean(axis=1) > 0.5) - 0.5 for _ in repeats])
            bound = hoeffding(count, DELTA)
            found = {
                "error": np.quantile(errors, 1 - DELTA),
                "bound": bound,
                "beyond": np.mean(errors > bound),
            }
            deviations.append({"dim": dim, "count": count} | found)
    shapes = [(rows, DIM) for rows in (250, 1000, ROWS, 16_000)] + [(ROWS, dim) for dim in (2, 200, 2000)]
    found = pd.DataFrame(
        _linear_bound(lab, *shape, seed)
        for shape in lab.sized(shapes, [(ROWS, DIM)])
        for seed in range(lab.sized(3, 1))
    )
    balls = [
        _unit_ball(rng, count, dim) for count in COUNTS[:3] for dim in (1, 3, 10, 100, 1000) for _ in range(3)
    ]
    return {
        "balls": pd.DataFrame(balls),
        "spacing": spread(pd.DataFrame(spacings), ["dim", "count"], "distance"),
        "deviation": pd.DataFrame(deviations),
        "linear": found,
        "all_functions": pd.DataFrame(
            _all_functions(rng, count)
            for count in (30, 100, 300, 1000, 3000, 10_000, 30_000, 100_000)
            for _ in range(5)
        ),
    }


def _linear_bound(lab: Lab, rows: int, dim: int, seed: int) -> dict[str, float]:
    """Unit vectors whose first coordinate carries the label, equally well in every dimension."""
    rng, name = np.random.default_rng([rows, dim, seed]), f"{rows}x{dim}-{seed}"
    y, rest = rng.choice([-1, 1], rows + 2000), rng.standard_normal((rows + 2000, dim - 1))
    first = np.clip(0.5 * y + 0.25 * rng.standard_normal(len(y)), -1, 1)[:, None]
    x = np.hstack([first, rest * np.sqrt(1 - first**2) / np.linalg.norm(rest, axis=1, keepdims=True)]).astype(
        "f4"
    )
    np.savez(
        path := lab.folder / f"{name}.npz",
        x_train=x[:rows],
        y_train=y[:rows],
        x_test=x[rows:],
        y_test=y[rows:],
    )
    run = lab.train(
        name,
        f"dataset=npz dataset.path={path} dataset.validation=0 dataset.normalize=none model=linear "
        "model.bias=false regularizer=l2 regularizer.l2.weight=0.01 optimizer=nesterov optimizer.lr=3 "
        "train.steps=60 train.eval_every=60 train.optimum=false",
    )
    summary = learnlab.evaluate(run, ["analysis=bound", "analysis.sign_steps=0"], quiet=True).summary
    return {"rows": rows, "dim": dim} | {key: summary[key] for key in CURVES}


def _unit_ball(rng: np.random.Generator, count: int, dim: int) -> dict[str, float]:
    from learnlab.lectures.bounds.random_signs import linear_complexity  # here, since it imports JAX

    x, signs = rng.standard_normal((count, dim)), rng.choice([-1.0, 1.0], (200, count))
    unit = x / np.linalg.norm(x, axis=1, keepdims=True)
    return {"count": count, "dim": dim, "complexity": linear_complexity(unit, signs)}


def _all_functions(rng: np.random.Generator, count: int) -> dict[str, float]:
    """The class of all 0/1 losses on POINTS equally likely points. The worst is 1 on each unseen point."""
    sample, signs = rng.integers(POINTS, size=count), rng.choice([-1, 1], (20, count))
    complexity = np.mean([np.bincount(sample, row).clip(0).sum() for row in signs]) / count
    doubled, confidence = rademacher_terms(complexity, count, DELTA)
    excess = 1 / POINTS - np.bincount(sample, minlength=POINTS) / count
    stated = complexity + np.sqrt(np.log(1 / DELTA) / (2 * count))
    return {"count": count, "gap": excess.clip(0).sum(), "stated": stated, "doubled": doubled + confidence}


def _with_the_lectures_bound(every: pd.DataFrame) -> pd.DataFrame:
    """R(H) of classifiers that answer -1 or +1 is twice R of their 0/1 losses, which `stated` has."""
    return every.assign(
        of_classifiers=2 * every["stated"] - np.sqrt(np.log(1 / DELTA) / (2 * every["count"]))
    )


def draw(tables: Tables, axes: list[Axes]) -> None:
    for colour, dim in zip(shades(len(DIMS)), DIMS, strict=True):
        spacing, deviation = (tables[key][tables[key]["dim"] == dim] for key in ("spacing", "deviation"))
        band(axes[0], spacing, "count", color=colour)
        axes[0].annotate(
            f"d = {dim}",
            spacing[["count", "mean"]].iloc[-1],
            (3, 0),
            textcoords="offset points",
            va="center",
            fontsize=6.5,
        )
        axes[1].plot(deviation["count"], deviation["error"], color=colour, linewidth=1, label=f"d = {dim}")
    axes[1].plot(deviation["count"], deviation["bound"], label="Hoeffding", **BOUND)
    panel(axes[0], "(a) Covering the cube", "samples $m$", "distance to the nearest", "xy", xlim=(80, 30_000))
    panel(
        axes[1],
        "(b) Estimating a mean on it",
        "samples $m$",
        "error, 95th percentile",
        "xy",
        ylim=(0.005, 0.2),
    )
    legend(axes[1], "lower left", handlelength=1.5)
    for count, rows in tables["balls"].groupby("count"):
        band(
            axes[2], spread(rows, ["dim"], "complexity"), "dim", color=COLOURS[4], marker="o", markersize=2.5
        )
        limit = axes[2].axhline(count**-0.5, label=r"$1/\sqrt{m}$", **BOUND)
        axes[2].text(1000, count**-0.5 + 0.003, f"m = {count:,}", ha="right", fontsize=6.5)
    panel(
        axes[2],
        r"(c) The class $\|w\| \leq 1$",
        "dimension $d$",
        "Rademacher complexity",
        "x",
        ylim=(0, 0.115),
    )
    legend(axes[2], "lower right", handles=[limit])
    linear = tables["linear"]
    for ax, key, rows in (
        (axes[3], "rows", linear[linear["dim"] == DIM]),
        (axes[4], "dim", linear[linear["rows"] == ROWS]),
    ):
        for column, style in CURVES.items():
            band(ax, spread(rows.sort_values(key), [key], column), key, marker="o", markersize=2.5, **style)
    panel(axes[3], f"(d) A linear model, d = {DIM}", "samples $m$", "error", "x", ylim=(0, 1))
    panel(axes[4], f"(e) The same, m = {ROWS:,}", "dimension $d$", "error", "x", ylim=(0, 1))
    for ax in axes[3:5]:
        legend(ax, "upper right")
    styles = {
        "of_classifiers": BOUND | {"label": "R of the classifiers"},
        "stated": {"color": BLACK, "linestyle": ":", "label": "R of their losses"},
        "gap": {"color": COLOURS[5], "label": "worst gap"},
    }
    for column, style in styles.items():
        band(
            axes[5],
            spread(_with_the_lectures_bound(tables["all_functions"]), ["count"], column),
            "count",
            **style,
        )
    panel(axes[5], "(f) The factor of 2", "samples $m$", "generalization gap", "x", ylim=(0, 2))
    legend(axes[5], "upper right")


def judge(tables: Tables) -> list[Finding]:
    powers = pd.Series(
        {dim: slope(rows["count"], rows["mean"]) for dim, rows in tables["spacing"].groupby("dim")}
    )
    deviation, linear = tables["deviation"], tables["linear"]
    every = _with_the_lectures_bound(tables["all_functions"])
    rates = [slope(rows["count"], rows["error"]) for _, rows in deviation.groupby("dim")]
    by_dim = linear[linear["rows"] == ROWS].groupby("dim")["bound"].mean()
    by_rows = linear[linear["dim"] == DIM].groupby("rows")["bound"].mean()
    held = linear["test_error"] <= linear["bound"]
    broken = {name: every["gap"] > every[name] for name in ("of_classifiers", "stated", "doubled")}
    return [
        Finding(
            "Covering a cube with samples is cursed by its dimension d.",
            f"For d = {series(powers.index)}, the spacing goes as m to the powers {series(powers)}. Theory "
            "gives -1/d away from the faces.",
            Verdict.of((powers * powers.index).between(-2, -0.5).all()),
        ),
        Finding(
            "The spacing of m points is m to the power 1/d.",
            f"{(powers < 0).sum()} of those {len(powers)} powers are negative. The sign may be a slip of "
            "transcription.",
            Verdict.of((powers * powers.index).between(0.5, 2).all()),
        ),
        Finding(
            "Hoeffding's inequality gives an error of order 1/√m in any dimension.",
            f"The powers of m lie between {min(rates):.2f} and {max(rates):.2f}. The bound, at δ = 5%, is "
            f"exceeded in {deviation['beyond'].max():.1%} of repeats at most.",
            Verdict.of(deviation["beyond"].max() <= DELTA and np.allclose(rates, -0.5, atol=0.1)),
        ),
        Finding(
            "A linear class's Rademacher bound shrinks with the sample and does not depend on the dimension.",
            f"It goes from {short(by_rows.iloc[0])} to {short(by_rows.iloc[-1])} as m grows, and stays "
            f"between {by_dim.min():.3f} and {by_dim.max():.3f} across dimensions, with norms and margins "
            f"held fixed. It is above the test error, {short(linear['test_error'].mean())} on average, in "
            f"{held.sum()} of {len(held)} runs.",
            Verdict.of(held.all() and by_rows.is_monotonic_decreasing and by_dim.max() < 1.25 * by_dim.min()),
        ),
        Finding(
            "The generalization gap is at most R(H) + √(log(1/δ)/2m).",
            f"With the lecture's R(H), of classifiers that answer -1 or +1, the worst gap exceeds that in "
            f"{broken['of_classifiers'].sum()} of {len(every)} samples. R of their losses is half as large, "
            f"and with that it does in {broken['stated'].sum()}.",
            Verdict.of(broken["of_classifiers"].mean() <= DELTA),
        ),
        Finding(
            "For any bounded loss, it is at most the textbook bound, with 2R of the losses and a larger "
            "second term.",
            f"The worst gap exceeds that in {broken['doubled'].sum()} of {len(every)} samples.",
            Verdict.of(broken["doubled"].mean() <= DELTA),
            ours=True,
        ),
    ]


FIGURE = Figure(
    "The curse of dimensionality, and bounds that escape it",
    "(a) and (b) use uniform points in the unit cube, over 10 and 400 samples; the mean is that of a "
    "half-cube's indicator. (c) to (e) use unit vectors, over 3 samples; (d) and (e) apply "
    "`analysis=bound` to untuned logistic regression on data whose margins do not depend on d. (f) takes "
    "the class of all 0/1 losses on 10,000 points, over 5 samples. Bands, mostly too thin to see, run from "
    "the 10th to the 90th percentile.",
    6,
    measure,
    draw,
    judge,
)

if __name__ == "__main__":
    main(FIGURE, __file__)
