"""Accelerated SGD with minibatches: on least squares as the conditioning worsens, and on an MNIST network."""

import numpy as np
import pandas as pd
from convergence import (
    ACCELERATED,
    ADAM,
    GAP,
    LAST,
    MOMENTUM,
    SGD,
    TUNED_ONCE,
    compared,
    curves,
    paired_ratio,
    panel,
    ranges,
    series,
    where,
)
from harness import Figure, Finding, Lab, Tables, Verdict, band, beats, listed, main
from matplotlib.axes import Axes
from scipy import stats

STYLES = {
    "stated": {"label": "accelerated, as stated", "color": ACCELERATED, "linestyle": ":"},
    "acc_sgd": {"label": "ours: capped", "color": ACCELERATED},
    "sgd": {"label": "SGD", "color": SGD, "linestyle": "-."},
    "momentum": {"label": "Nesterov momentum", "color": MOMENTUM, "linestyle": "--"},
    "adam": {"label": "Adam", "color": ADAM, "linestyle": (0, (5, 1, 1, 1, 1, 1))},
}
TICKS = {"stated": "stated", "acc_sgd": "ours", "sgd": "SGD", "momentum": "mom.", "adam": "Adam"}
NESTEROV = "+methods.momentum.optimizer.nesterov=true"
LINEAR = {
    "acc_sgd": ranges("acc_sgd", lr=(0.01, 1.5), c=(0.5, 60)),
    "sgd": ranges("sgd", lr=(0.3, 2), timescale=(3, 30_000)),
    "momentum": f"{ranges('momentum', lr=(0.05, 1.5), beta=(0.5, 0.99), timescale=(3, 3000))} {NESTEROV}",
}
NETWORK = {
    "acc_sgd": ranges("acc_sgd", lr=(0.02, 0.6), c=(1, 8)),
    "sgd": ranges("sgd", lr=(0.05, 1.5)),
    "momentum": f"{ranges('momentum', lr=(0.01, 0.5), beta=(0.7, 0.97))} {NESTEROV}",
    "adam": ranges("adam", lr=(0.0005, 0.03), b1=(0.7, 0.97)),
}


def contest(lab: Lab, searches: dict[str, str]) -> str:
    names = list(searches)[: lab.sized(None, 2)]
    return " ".join([f"optimizers=[{','.join(names)}]", *(searches[name] for name in names)])


def protocol(budget: int, tuning: int, seeds: int) -> str:
    return f"budget={budget} tuning_seeds={tuning} seeds={seeds}"


def least_squares(lab: Lab) -> Tables:
    budget, tuning, seeds = lab.sized((48, 2, 16), (1, 1, 2))
    length = lab.sized("train.steps=300 train.eval_every=10 train.width=16", "train.steps=1 train.width=1")
    runs, ratios, chosen = [], [], []
    for condition in lab.sized([10, 100, 1000, 10_000], [10]):
        problem = (
            f"dataset=least_squares dataset.condition={condition} model.bias=false train.precision=float64 "
            f"train.batch_size=32 {length}"
        )
        rivals = f"schedule=inverse_time metric=gap {protocol(budget, tuning, seeds)} {contest(lab, LINEAR)}"
        table, history = compared(lab, f"condition-{condition}", f"{problem} {rivals}")

        # A comparison's ranges cannot tie c to lr, so the lectures' method gets the same protocol here.
        stated, constants = (
            f"{problem} optimizer=acc_sgd optimizer.lr=1",
            np.geomspace(1, 0.05, budget),
        )  # L = 1
        c = constants[0]
        if budget > 1:
            grid = f"optimizer.c={listed(constants)} seed=range({tuning}) train.eval_every=300"
            tried = lab.sweep(f"stated-{condition}-tuning", f"{stated} {grid}").query(LAST)
            c = tried.groupby("optimizer.c")["gap"].mean().idxmin()
        own = lab.sweep(
            f"stated-{condition}", f"{stated} optimizer.c={c} seed=range({tuning},{tuning + seeds})"
        )
        settings = {"method": "stated", "settings": f"optimizer.lr=1 optimizer.c={c}"}

        history = pd.concat([history, own.assign(method="stated")], ignore_index=True)
        last = history.query(LAST).pivot(index="seed", columns="method", values="gap")
        ratios += [
            {"condition": condition, "method": name, "over": base} | paired_ratio(last[name], last[base])
            for base in ("stated", "acc_sgd")
            for name in ("sgd", "momentum")
            if name in last
        ]
        runs.append(history.assign(condition=condition))
        table = pd.concat([table, pd.DataFrame([settings])])
        chosen.append(table[["method", "settings", "at_edge"]].assign(condition=condition))
    linear = curves(pd.concat(runs), ["condition", "method"])
    ends = linear["condition"].isin([linear["condition"].min(), 1000])
    return {
        "linear": linear[ends | linear.eval(LAST)],
        "ratios": pd.DataFrame(ratios),
        "chosen": pd.concat(chosen),
    }


def on_network(lab: Lab) -> Tables:
    budget, seeds = lab.sized((10, 4), (1, 2))
    task = f"{lab.mnist} model.hidden=[128] {lab.sized('train.epochs=3', 'train.steps=1 train.width=1')}"
    table, history = compared(lab, "network", f"{task} {protocol(budget, 1, seeds)} {contest(lab, NETWORK)}")

    def stated(rate: float) -> str:
        """A network has no known L, so lr = 1/L is tuned, with the largest c that the lectures allow."""
        return f"{task} optimizer=acc_sgd optimizer.lr={rate} optimizer.c={rate**0.5}"

    rates, every = np.geomspace(0.3, 8, budget).round(3), history["step"][history["step"] > 0].min()
    rate = rates[0]
    if budget > 1:
        tried = [lab.train(f"stated-{rate}", f"{stated(rate)} train.eval_every=1000000") for rate in rates]
        rate = rates[np.argmax([run.results.get("val_accuracy", 0) for run in tried])]
    own = lab.sweep("stated-network", f"{stated(rate)} train.eval_every={every} seed=range(1,{1 + seeds})")
    scores = lab.summary("stated-network")["test_accuracy"]
    half = stats.t.ppf(0.975, seeds - 1) * scores.sem()
    row = {
        "method": "stated",
        "mean": scores.mean(),
        "ci_low": scores.mean() - half,
        "ci_high": scores.mean() + half,
        "settings": f"optimizer.lr={rate} optimizer.c={rate**0.5:.4g}",
        "at_edge": "optimizer.lr" if rate in (rates[0], rates[-1]) else "",
    }

    history = pd.concat([history, own.assign(method="stated")], ignore_index=True).query("step > 0")
    history = history.assign(val_error=100 * (1 - history["val_accuracy"]))
    return {
        "loss": curves(history, ["method"], "train_loss"),
        "validation": curves(history, ["method"], "val_error"),
        "network": pd.concat([table[list(row)], pd.DataFrame([row])]),
    }


def measure(lab: Lab) -> Tables:
    return least_squares(lab) | on_network(lab)


def draw(tables: Tables, axes: list[Axes]) -> None:
    linear, network = tables["linear"], tables["network"].set_index("method")
    conditions, names = (
        linear.query("step == 0")["condition"].unique(),
        [m for m in STYLES if m in network.index],
    )
    for ax, letter, condition in zip(axes, "ab", conditions, strict=False):
        for method, rows in linear[linear["condition"] == condition].groupby("method"):
            band(ax, rows, "step", **STYLES[method])
        panel(ax, f"({letter}) Condition number {condition:,}", "step", GAP, "y", ylim=(1e-8, None))
    for method, rows in linear.query(LAST).groupby("method"):
        band(axes[2], rows, "condition", marker="o", markersize=2.5, **STYLES[method])
    panel(axes[2], "(c) Worsening conditioning", "condition number", "gap at step 300", "xy")
    for place, method in enumerate(names):
        for ax, key in ((axes[3], "loss"), (axes[4], "validation")):
            band(ax, tables[key][tables[key]["method"] == method], "step", **STYLES[method])
        mean, high, low = 100 * (1 - network.loc[method, ["mean", "ci_low", "ci_high"]].astype(float))
        axes[5].errorbar(
            place,
            mean,
            [[mean - low], [high - mean]],
            fmt="o",
            color=STYLES[method]["color"],
            ms=3.5,
            capsize=2,
        )
    panel(axes[3], "(d) MNIST: training", "step", "training loss", "y")
    axes[3].set_yticks([0.05, 0.1, 0.2], ["0.05", "0.1", "0.2"])
    axes[3].set_yticks([], minor=True)
    panel(axes[4], "(e) MNIST: validation", "step", "error, %")
    panel(axes[5], "(f) MNIST: test", "method", "error, %", xlim=(-0.5, len(names) - 0.5))
    axes[5].set_xticks(range(len(names)), [TICKS[name] for name in names], fontsize=6.5)
    axes[0].figure.legend(handles=list(axes[3].lines), loc="outside upper center", ncols=5, fontsize=7)


def judge(tables: Tables) -> list[Finding]:
    gaps = tables["linear"].query(LAST).set_index(["method", "condition"]).sort_index()
    losses, network = tables["loss"].groupby("method").last(), tables["network"].set_index("method")
    errors = 1 - network[["mean", "ci_high", "ci_low"]].set_axis(["mean", "low", "high"], axis=1)

    def gains(claim: str, method: str) -> Finding:
        ratios = tables["ratios"][tables["ratios"]["over"] == method].groupby("method", sort=False)["ratio"]
        others = "; ".join(f"{series(values)} for {STYLES[name]['label']}" for name, values in ratios)
        wins, lead = beats(gaps.loc[method], gaps.loc["sgd"]), gaps["mean"]["sgd"] / gaps["mean"][method]
        return Finding(
            claim,
            f"At condition numbers {series(wins.index)}, the last gap as a multiple of this method's is "
            f"{others}.",
            Verdict.of(
                wins.iloc[1:].all() and wins.iloc[-1] and lead.is_monotonic_increasing,
                wins.iloc[-1] and lead.iloc[-1] > lead.iloc[0],
            ),
            f"at condition numbers {where(wins)}",
            ours=method != "stated",
        )

    def trains_faster(claim: str, method: str, rivals: list[str]) -> Finding:
        results = "; ".join(
            f"{losses['mean'][name]:.3f} and {errors['mean'][name]:.2%} for "
            f"{'it' if name == method else STYLES[name]['label']}"
            for name in (method, *rivals)
            if name in errors.index
        )
        fits, predicts = (beats(table.loc[method], table.loc["sgd"]) for table in (losses, errors))
        return Finding(
            claim,
            f"The final training loss and test error are {results}.",
            Verdict.of(fits and predicts, fits),
            "for the training loss, not the test error",
            ours=method != "stated",
        )

    return [
        gains("With minibatches, accelerated SGD pulls ahead of SGD as the conditioning worsens.", "stated"),
        trains_faster("Accelerated SGD trains a network faster than SGD.", "stated", ["sgd"]),
        gains("With a cap on the step, it pulls ahead of SGD as the conditioning worsens.", "acc_sgd"),
        trains_faster(
            "With that cap, it trains a network faster than SGD.", "acc_sgd", ["sgd", "momentum", "adam"]
        ),
    ]


FIGURE = Figure(
    "Accelerated SGD with minibatches",
    "Top: least squares on 1,000 examples in 10 dimensions, in batches of 32; each method has 48 candidates "
    "on 2 seeds at each condition number, with steps a/(1 + k/k₁) for the baselines, then 16 fresh seeds. "
    "Bottom: a 784-128-10 network for 3 epochs of MNIST, with cosine decay for the baselines, 10 candidates "
    "each chosen on validation accuracy, and 4 fresh seeds. As stated, accelerated SGD has c ≤ 1/√L: its "
    "candidates are values of c with the true L at the top, and values of L with c = 1/√L at the bottom. "
    "`learnlab compare` tunes the baselines and our variant, whose cap on the step lets c exceed 1/√L. "
    f"{TUNED_ONCE} Bands run from the 10th to the 90th percentile, and the bars in (f) are 95% intervals.",
    6,
    measure,
    draw,
    judge,
)

if __name__ == "__main__":
    main(FIGURE, __file__)
