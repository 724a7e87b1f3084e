"""Accelerated SGD with minibatches: on least squares as the conditioning worsens, and on an MNIST network."""

import pandas as pd
from convergence import (
    ACCELERATED,
    ADAM,
    GAP,
    LAST,
    MOMENTUM,
    SGD,
    compared,
    curves,
    paired_ratio,
    panel,
    ranges,
    series,
)
from harness import Figure, Finding, Lab, Tables, Verdict, band, main
from matplotlib.axes import Axes

STYLES = {
    "acc_sgd": {"label": "accelerated SGD", "color": ACCELERATED},
    "sgd": {"label": "SGD", "color": SGD, "linestyle": "-."},
    "momentum": {"label": "Nesterov momentum", "color": MOMENTUM, "linestyle": "--"},
    "adam": {"label": "Adam", "color": ADAM, "linestyle": ":"},
}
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


def measure(lab: Lab) -> Tables:
    tiny = "budget=1 tuning_seeds=1 seeds=2 train.width=1"
    protocol = lab.sized("budget=48 tuning_seeds=2 seeds=16 train.width=16", tiny)
    length = lab.sized("train.steps=300 train.eval_every=10", "train.steps=1")
    problem = (
        f"dataset=least_squares model.bias=false train.precision=float64 train.batch_size=32 {length} "
        f"schedule=inverse_time metric=gap {protocol} {contest(lab, LINEAR)}"
    )
    runs, ratios, chosen = [], [], []
    for condition in lab.sized([10, 100, 1000, 10_000], [10]):
        table, history = compared(lab, f"condition-{condition}", f"{problem} dataset.condition={condition}")
        last = history.query(LAST).pivot(index="seed", columns="method", values="gap")
        ratios += [
            {"condition": condition, "method": name} | paired_ratio(last[name], last["acc_sgd"])
            for name in STYLES
            if name in last
        ]
        runs.append(history.assign(condition=condition))
        chosen.append(table[["method", "settings", "at_edge"]].assign(condition=condition))
    linear = curves(pd.concat(runs), ["condition", "method"])
    ends = linear["condition"].isin([linear["condition"].min(), 1000])

    protocol = lab.sized("budget=10 tuning_seeds=1 seeds=4", tiny)
    network = f"{lab.mnist} model.hidden=[128] {lab.sized('train.epochs=3', 'train.steps=1')}"
    table, history = compared(lab, "network", f"{network} {protocol} {contest(lab, NETWORK)}")
    history["val_error"] = 100 * (1 - history["val_accuracy"])
    history = history.query("step > 0")
    return {
        "linear": linear[ends | linear.eval(LAST)],
        "ratios": pd.DataFrame(ratios),
        "chosen": pd.concat(chosen),
        "loss": curves(history, ["method"], "train_loss"),
        "validation": curves(history, ["method"], "val_error"),
        "network": table,
    }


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
    axes[5].set_xticks(range(len(names)), ["accel.", "SGD", "mom.", "Adam"][: len(names)])
    axes[0].figure.legend(handles=list(axes[3].lines), loc="outside upper center", ncols=4, fontsize=7)


def judge(tables: Tables) -> list[Finding]:
    ratios, network = tables["ratios"], tables["network"].set_index("method")
    sgd, losses = ratios.query("method == 'sgd'"), tables["loss"].groupby("method").last()
    others = "; ".join(
        f"{series(rows['ratio'])} for {STYLES[method]['label']}"
        for method, rows in ratios.query("method != 'acc_sgd'").groupby("method", sort=False)
    )
    names = [method for method in STYLES if method in network.index]
    results = "; ".join(
        f"{STYLES[name]['label']} {losses['mean'][name]:.3f} and {1 - network['mean'][name]:.2%}"
        for name in names
    )
    beaten = losses["low"] > losses["high"]["acc_sgd"]
    return [
        Finding(
            "With minibatches, accelerated SGD gains on SGD as the conditioning worsens.",
            f"At condition numbers {series(sgd['condition'])}, the last gap as a multiple of accelerated "
            f"SGD's is {others}.",
            Verdict.of(
                (sgd["low"][1:] > 1).all() and (sgd["ratio"].diff().dropna() > 0).all(),
                sgd["low"].iloc[-1] > max(1, sgd["high"].iloc[0]),
            ),
        ),
        Finding(
            "Accelerated SGD trains a network faster than SGD.",
            f"The final training loss and test error are: {results}. Its band of losses lies below those of "
            f"{beaten.sum()} of the {len(names) - 1} baselines.",
            Verdict.of(beaten.drop("acc_sgd").all(), beaten["sgd"]),
        ),
    ]


FIGURE = Figure(
    "Accelerated SGD with minibatches",
    "Top: least squares on 1,000 examples in 10 dimensions, in batches of 32; `learnlab compare` gives "
    "each method 48 candidates on 2 seeds at each condition number, with steps a/(1 + k/k₁) for the "
    "baselines, then 16 fresh seeds. Bottom: a 784-128-10 network for 3 epochs of MNIST, with cosine decay "
    "for the baselines, 10 candidates each chosen on validation accuracy, and 4 fresh seeds. Accelerated "
    "SGD has our cap on the step, which lets c exceed 1/√L. Bands run from the 10th to the 90th "
    "percentile, and the bars in (f) are 95% intervals.",
    6,
    measure,
    draw,
    judge,
)

if __name__ == "__main__":
    main(FIGURE, __file__)
