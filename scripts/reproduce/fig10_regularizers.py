"""What noise and attacks penalize, what that buys, and weight decay beside the other regularizers."""

from harness import Figure, Finding, Lab, Tables, Verdict, band, main, spread
from matplotlib.axes import Axes
from selection import edge_note, repeated, stacked, tuned

from learnlab.report.style import COLOURS

EPS = 0.1
TUNED = {
    "weight decay": ("l2", "weight", [1e-4, 1e-3, 3e-3, 0.01]),
    "dropout": ("dropout", "rate", [0.01, 0.05, 0.15, 0.3]),
    "noise": ("noise", "sigma", [0.1, 0.2, 0.35, 0.5]),
    "Tychonoff": ("input_gradient", "weight", [0.1, 0.5, 2.0, 8.0]),
    "augmentation": ("augment", "shift", [0.5, 1.0, 2.0, 3.0]),
}
FIXED = {
    "none": "",
    "total variation": f"regularizer=total_variation regularizer.total_variation.weight={EPS}",
    "adversarial": f"regularizer=adversarial regularizer.adversarial.eps={EPS} "
    "regularizer.adversarial.steps=3",
}
ATTACKED = ("none", "weight decay", "Tychonoff", "total variation", "adversarial")
STYLES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))
CLOSE = 0.1  # how far from 1 a ratio may be for an expansion to count as accurate


def measure(lab: Lab) -> Tables:
    from perturbations import curves, expansions, fooled  # it imports JAX, which redrawing does not need

    task = f"{lab.mnist} dataset.limit=5000 model.hidden=[128] optimizer=adam optimizer.lr=0.003"
    task += " schedule=cosine " + lab.sized("train.steps=1000 schedule.warmup=200", "train.steps=30")
    last = "train.eval_every=100000"
    found = {
        name: repeated(lab, name.replace(" ", "-"), f"{task} {own} {last}")
        for name, own in lab.sized(FIXED, {"none": ""}).items()
    }
    for name, (option, key, grid) in lab.sized(TUNED, {"noise": TUNED["noise"]}).items():
        words, key = f"{task} regularizer={option}", f"regularizer.{option}.{key}"
        found[name] = tuned(lab, option, words, key, grid, "val_accuracy", last)
    noisy = repeated(lab, "smoothed", f"{task} regularizer=noise regularizer.noise.sigma=0.5 {last}")
    bishop = lab.sized("model.activation=tanh loss=squared", "")
    smooth = repeated(lab, "smooth", f"{task} {bishop} {last}")

    images = lab.sized(300, 8)
    pgd = f"analysis=pgd analysis.eps={2 * EPS} analysis.points=4 analysis.targets=2 analysis.limit={images}"
    robust = stacked({name: curves(found[name].runs, pgd) for name in ATTACKED if name in found}, "method")
    certify = f"analysis=certify analysis.sigma=0.5 analysis.samples=500 analysis.limit={lab.sized(200, 4)}"
    bases = lab.sized({"with noise": noisy, "without": found["none"]}, {"with noise": noisy})
    certified = stacked({name: curves(base.runs, certify) for name, base in bases.items()}, "method")
    final = stacked({name: repeats.final for name, repeats in found.items()}, "method")
    return fooled(found["none"].runs[0], EPS) | {
        "ratios": expansions(smooth.runs, images, EPS),
        "robust": spread(robust.assign(accuracy=100 * robust.accuracy), ["method", "eps"], "accuracy"),
        "certified": spread(
            certified.assign(share=100 * certified.certified_accuracy), ["method", "radius"], "share"
        ),
        "errors": final.assign(error=100 * (1 - final.test_accuracy))[
            ["method", "error", "chosen", "at_edge"]
        ],
    }


def draw(tables: Tables, axes: list[Axes]) -> None:
    noise, attack, sheet, robust, certified, errors = axes
    ratios = tables["ratios"]
    for ax, table, by, x in (
        (noise, ratios[ratios.term.isin(["Tychonoff", "with the Laplacian"])], "term", "strength"),
        (attack, ratios[ratios.term.isin(["total variation", "to second order"])], "term", "strength"),
        (robust, tables["robust"], "method", "eps"),
        (certified, tables["certified"], "method", "radius"),
    ):
        for (name, curve), style in zip(table.groupby(by, sort=False), STYLES, strict=False):
            band(ax, curve, x, linestyle=style, label=name)
        ax.legend(fontsize=6.5, handlelength=1.8, labelspacing=0.2, borderaxespad=0.1)
    for ax, title, x in (
        (noise, "(a) Noise as a penalty", r"$\sigma$"),
        (attack, "(b) FGSM as a penalty", "ε"),
    ):
        ax.axhline(1, color="black", linewidth=0.6)
        ax.set(title=title, xlabel=x, xscale="log", ylabel="rise in loss / prediction")
    robust.set(title="(d) Under attack", xlabel="ε", ylabel="accuracy under PGD, %", ylim=(-3, 140))
    robust.set_yticks(range(0, 101, 25))
    noise.minorticks_off()
    noise.set_xticks(sigmas := [0.025, 0.05, 0.1, 0.2, 0.4], map(str, sigmas))
    certified.set(title="(e) Certified", xlabel="$l_2$ radius", ylabel="certified accuracy, %", ylim=(0, 100))
    answers, side = tables["answers"], len(tables["pixels"]) // 2
    sheet.imshow(tables["pixels"], cmap="gray_r", vmin=0, vmax=255, interpolation="nearest")
    sheet.set_xticks(side * (answers.index + 0.5), [f"{one} → {other}" for one, other in answers.to_numpy()])
    sheet.set_yticks([side / 2, 1.5 * side], ["original", "attacked"], rotation=90, va="center")
    sheet.set(title=f"(c) FGSM at ε = {EPS}", xlabel="the network's answer")
    sheet.grid(visible=False)
    final = tables["errors"]
    names = list(final.groupby("method").error.mean().sort_values().index)
    errors.plot(final.error, final.method.map(names.index), "o", color=COLOURS[0], markersize=3, alpha=0.7)
    errors.set_yticks(range(len(names)), names)
    errors.set(title="(f) Clean error", xlabel="test error, %")


def judge(tables: Tables) -> list[Finding]:
    ratios = dict(list(tables["ratios"].set_index("strength").groupby("term")["mean"]))
    close = {term: (ratio - 1).abs() < CLOSE for term, ratio in ratios.items()}
    ends = {
        term: f"{r.iloc[0]:.2f} at {r.index[0]:.2g} and {r.iloc[-1]:.2f} at {r.index[-1]:g}"
        for term, r in ratios.items()
    }
    robust = tables["robust"].pivot(index="method", columns="eps", values="mean").reindex(ATTACKED)
    clean, attacked = robust[0]["none"], robust[EPS]
    certified = (
        tables["certified"]
        .query("radius == 0.5")
        .set_index("method")["mean"]
        .reindex(["with noise", "without"])
    )
    errors = tables["errors"].groupby("method").error.agg(["mean", "min", "max"])
    decay, plain, best = errors.reindex(["weight decay"]).iloc[0], errors.loc["none"], errors["mean"].idxmin()
    gain, most = plain["mean"] - decay["mean"], plain["mean"] - errors["mean"].min()
    return [
        Finding(
            "Input noise is Tychonoff regularization.",
            f"By the noise's deviation, the rise in loss over the Tychonoff term is {ends['Tychonoff']}. "
            f"With the Laplacian term added, it is {ends['with the Laplacian']}.",
            Verdict.of(close["Tychonoff"].all(), close["with the Laplacian"].iloc[0]),
        ),
        Finding(
            "Adversarial training is total-variation regularization.",
            f"By ε, the rise in loss over the total-variation term is {ends['total variation']}. Under PGD "
            f"at ε = {EPS}, that penalty keeps {attacked['total variation']:.0f}% and adversarial training "
            f"{attacked['adversarial']:.0f}%.",
            Verdict.of(close["total variation"].all(), close["total variation"].iloc[0]),
        ),
        Finding(
            "Small perturbations fool an ordinary network.",
            f"PGD at ε = {EPS} takes its accuracy from {clean:.0f}% to {attacked['none']:.0f}%.",
            Verdict.of(attacked["none"] < clean / 2),
        ),
        Finding(
            "Averaging over Gaussian noise makes a classifier certifiably robust.",
            f"At l2 radius 0.5, {certified['with noise']:.0f}% of the images are certified and right if the "
            f"network was trained with that noise, and {certified['without']:.0f}% if not.",
            Verdict.of((certified > 50).all(), (certified > 50).any()),
        ),
        Finding(
            "Weight decay makes no difference to a network (the lecturer's opinion).",
            f"Test error is {plain['mean']:.2f}% with no regularizer, {decay['mean']:.2f}% with tuned "
            f"weight decay, and least with {best}, at "
            f"{errors['mean'].min():.2f}%. Under "
            f"attack, weight decay keeps {attacked['weight decay']:.0f}%.{edge_note(tables['errors'])}",
            # No difference: the seeds' ranges overlap. Little difference: under a quarter of the best gain.
            Verdict.of(decay["max"] >= plain["min"] and decay["min"] <= plain["max"], abs(gain) < most / 4),
        ),
    ]


FIGURE = Figure(
    "Noise, attacks and regularizers",
    "Networks of 128 hidden units take 1,000 steps of Adam on 5,000 MNIST images. (a, b) use tanh and the "
    "squared loss, as Bishop's expansion needs, and 300 training images; the rest use ReLU and "
    f"cross-entropy. Total variation and adversarial training are set to ε = {EPS}, in the maximum norm, "
    "and each other regularizer had four strengths, chosen on validation accuracy. Dropout's is the "
    "hidden layer's rate, from 0.01, beside an input rate of 0.1. (d) attacks 300 test "
    "images and (e) smooths 200 with deviation 0.5; dots are three fresh seeds, and bands their 10th to "
    "90th percentile.",
    6,
    measure,
    draw,
    judge,
)

if __name__ == "__main__":
    main(FIGURE, __file__)
