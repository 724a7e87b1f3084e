"""What noise and attacks penalize, what that buys, and weight decay beside the other regularizers."""

import pandas as pd
from harness import GAIN, Figure, Finding, Lab, Tables, Verdict, band, extremes, main, spread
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
GREY_LEVEL = 1 / 255  # a smaller attack cannot change a stored image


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
    ratios = dict(list(tables["ratios"].set_index("strength").groupby("term")))
    # Whether an expansion's whole band is accurate, at a strength and at all smaller ones.
    close = {
        term: ((rows["low"] > 1 - CLOSE) & (rows["high"] < 1 + CLOSE)).cummin()
        for term, rows in ratios.items()
    }
    limit = {term: max(met.index[met], default=0.0) for term, met in close.items()}
    robust = tables["robust"].pivot(index="method", columns="eps", values="mean").reindex(ATTACKED)
    clean, attacked = robust[0]["none"], robust[EPS]
    alike = not _differ(attacked[["total variation", "adversarial"]])
    certified = tables["certified"].query("radius == 0.5").set_index("method")
    certified = certified.reindex(["with noise", "without"])
    mostly = certified["low"] > 50
    errors = extremes(tables["errors"], ["method"], "error")
    pair = errors.reindex(["none", "weight decay"])
    same_error = not _differ(pair[["low", "high"]].stack()) and pair.notna().all(axis=None)

    def ends(term: str) -> str:
        ratio = ratios[term]["mean"]
        return f"{ratio.iloc[0]:.2f} at {ratio.index[0]:.2g} and {ratio.iloc[-1]:.2f} at {ratio.index[-1]:g}"

    def within(term: str, name: str) -> str:
        return f"to within {CLOSE:.0%}, for {name} up to {limit[term]:.2g}"

    return [
        Finding(
            "Input noise is Tychonoff regularization.",
            f"By the noise's deviation σ, the rise in loss over the Tychonoff term is {ends('Tychonoff')}.",
            Verdict.of(close["Tychonoff"].all(), close["Tychonoff"].any()),
            within("Tychonoff", "σ"),
        ),
        Finding(
            "Adversarial training is total-variation regularization.",
            f"By ε, the rise in loss over the total-variation term is {ends('total variation')}. They agree "
            f"{within('total variation', 'ε')}, where one grey level is {GREY_LEVEL:.2g}. Under PGD at ε = "
            f"{EPS}, that penalty keeps {attacked['total variation']:.0f}% and adversarial training "
            f"{attacked['adversarial']:.0f}%.",
            Verdict.of(close["total variation"].all() and alike, limit["total variation"] >= GREY_LEVEL),
            within("total variation", "ε"),
        ),
        Finding(
            "Small perturbations fool an ordinary network.",
            f"PGD at ε = {EPS} takes its accuracy from {clean:.0f}% to {attacked['none']:.0f}%.",
            Verdict.of(attacked["none"] < clean / 2),
        ),
        Finding(
            "Averaging over Gaussian noise makes a classifier certifiably robust.",
            "We read the average as the class most probable under noise. At l2 radius 0.5, "
            f"{certified['mean']['with noise']:.0f}% of the images are certified and right if the network "
            f"was trained with that noise, and {certified['mean']['without']:.0f}% if not.",
            Verdict.of(mostly.all(), mostly["with noise"]),
            "for a network trained with that noise",
        ),
        Finding(
            "Weight decay makes no difference to a network (the lecturer's opinion).",
            f"Test error is {pair['mean']['none']:.2f}% with no regularizer, "
            f"{pair['mean']['weight decay']:.2f}% with tuned weight decay, and least with "
            f"{errors['mean'].idxmin()}, at {errors['mean'].min():.2f}%. Under attack, weight decay keeps "
            f"{attacked['weight decay']:.0f}% against {attacked['none']:.0f}%.{edge_note(tables['errors'])}",
            Verdict.of(same_error and not _differ(attacked[pair.index]), same_error),
            "for clean test error only, where all seeds of both lie within "
            f"{pair['high'].max() / pair['low'].min():.2f} times each other",
        ),
        Finding(
            "Input noise is the Tychonoff term plus a term in the Laplacian.",
            f"The rise in loss over their sum is {ends('with the Laplacian')}.",
            Verdict.of(close["with the Laplacian"].all(), close["with the Laplacian"].any()),
            within("with the Laplacian", "σ"),
            ours=True,
        ),
        Finding(
            "An attack's rise in loss is total variation to first order in ε.",
            f"At the least ε, the ratio is {ratios['total variation']['mean'].iloc[0]:.2f}. With the "
            f"second-order term added, they agree {within('to second order', 'ε')}.",
            Verdict.of(close["total variation"].iloc[0]),
            ours=True,
        ),
    ]


def _differ(values: pd.Series) -> bool:
    """By as much as would count as a gain."""
    return values.max() >= GAIN * values.min()


FIGURE = Figure(
    "Noise, attacks and regularizers",
    "Networks of 128 hidden units take 1,000 steps of Adam on 5,000 MNIST images. (a, b) use tanh and the "
    "squared loss, as Bishop's expansion needs, and 300 training images; the rest use ReLU and "
    f"cross-entropy. Total variation and adversarial training are set to ε = {EPS}, in the maximum norm, "
    "and each other regularizer had four strengths, chosen on validation accuracy. Dropout's is the "
    "hidden layer's rate, from 0.01, beside an input rate of 0.1. (d) attacks 300 test "
    "images and (e) smooths 200 with deviation 0.5; dots are three fresh seeds, and bands their 10th to "
    "90th percentile. All take the same steps, so the gradient penalties and adversarial training spend "
    "3 to 4 times the gradients of the others. [The regularizers' suite](suites.md#the-regularizers-suite) "
    "ranks them at equal cost.",
    6,
    measure,
    draw,
    judge,
)

if __name__ == "__main__":
    main(FIGURE, __file__)
