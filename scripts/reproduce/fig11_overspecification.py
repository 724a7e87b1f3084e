"""Students 1, 2, 4 and 8 times as wide as their teacher."""

import matplotlib as mpl
import pandas as pd
from harness import Figure, Finding, Lab, Tables, Verdict, band, beats, extremes, main, spread
from matplotlib.axes import Axes
from selection import edge_note, repeated, stacked, tuned

UNITS = 60
SETTINGS = {"small": "", "usual": "model.init_scale=1 optimizer.lr=0.01 train.batch_size=64"}
STYLES = {1: "-", 2: "--", 4: "-.", 8: ":"}
CLEAR = 2  # a wider student is clearly better when its error is this many times lower


def measure(lab: Lab) -> Tables:
    steps, factors = lab.sized(10_000, 20), lab.sized(STYLES, (1, 4))
    task = "experiment=overspecified " + lab.sized("", "dataset.rows=600 dataset.dim=5")
    found = {}
    for start, own in lab.sized(SETTINGS, {"small": ""}).items():
        for factor in factors:
            length = f"train.steps={steps} train.eval_every={steps // (20 if start == 'small' else 10)}"
            words = f"{task} {own} model.hidden=[{factor * UNITS}] {length}"
            found[start, factor] = repeated(lab, f"{start}-{factor}", words)
    # The narrow student's best chance: a rate of its own, and the arithmetic of one four times as wide.
    narrow, longer = f"{task} model.hidden=[{UNITS}] train.steps={steps}", f"train.steps={4 * steps}"
    rates, then = [0.01, 0.03, 0.1, 0.3], f"{longer} train.eval_every={2 * steps // 10}"
    found["longer", 1] = tuned(lab, "longer", narrow, "optimizer.lr", rates, "val_loss", then)
    history, final = (
        stacked({key: getattr(repeats, part) for key, repeats in found.items()}, "method", "factor")
        for part in ("history", "final")
    )
    # The loss is half the squared error.
    return {
        "curves": spread(history.assign(error=2 * history.val_loss), ["method", "factor", "step"], "error"),
        "final": final.assign(error=2 * final.test_loss)[["method", "factor", "error", "chosen", "at_edge"]],
    }


def draw(tables: Tables, axes: list[Axes]) -> None:
    by_step, by_work, usual = axes
    curves = tables["curves"].query("step > 0").assign(thousands=lambda t: t.step / 1000)
    for (method, factor), curve in curves.assign(work=curves.thousands * curves.factor).groupby(
        ["method", "factor"]
    ):
        colour = mpl.colormaps["viridis"](list(STYLES).index(factor) / 3.7)
        style = {"color": colour, "linestyle": STYLES[factor], "label": f"{factor}$\\times$ as wide"}
        if method == "longer":
            band(by_work, curve, "work", color="0.45", label="1$\\times$, tuned and longer")
        elif method == "small":
            band(by_step, curve, "thousands", **style)
            band(by_work, curve, "work", **style | {"label": None})
        else:
            band(usual, curve, "thousands", **style | {"label": None})
    by_step.set(title="(a) By steps", xlabel="steps, thousands", ylabel="validation squared error")
    by_work.set(title="(b) By arithmetic", xlabel="steps $\\times$ width factor, thousands", xscale="log")
    usual.set(title="(c) Other settings", xlabel="steps, thousands")
    for ax in axes:
        ax.set(yscale="log", ylim=(curves.low.min() / 1.5, curves.high.max() * 1.5))
    by_step.figure.legend(loc="outside upper center", ncols=5, fontsize=7)


def judge(tables: Tables) -> list[Finding]:
    errors = tables["final"].groupby(["factor", "method"]).error.median().unstack()
    errors = errors.reindex(columns=[*SETTINGS, "longer"])
    seeds = extremes(tables["final"], ["factor", "method"], "error")
    narrow, wide = (seeds.loc[factor].reindex(list(SETTINGS)) for factor in errors.index[[0, -1]])
    gains = beats(wide, narrow, CLEAR)

    def series(values: pd.Series) -> str:
        return ", ".join(f"{value:.2g}" for value in values)

    return [
        Finding(
            "SGD fits a teacher network far better when the student is several times wider than it.",
            f"At {series(errors.index)} times the width, the median test error is {series(errors.small)} "
            f"from small first weights, and {series(errors.usual)} with the settings of (c). With a tuned "
            "rate and the arithmetic of the 4-fold student, the narrowest reaches "
            f"{errors.longer[1]:.2g}.{edge_note(tables['final'])}",
            Verdict.of(gains.all(), gains.any()),
            "from small first weights, with the settings of (a)"
            if gains.small
            else "with the settings of (c)",
        )
    ]


FIGURE = Figure(
    "Over-specification",
    "A random ReLU network with 150 inputs and 60 hidden units labels 96,000 Gaussian points, with "
    "variance 1. Students of every width take 10,000 steps of momentum SGD, with batch 256, rate 0.1 and "
    "first weights a tenth of the usual size (`experiment=overspecified`); (c) has batch 64, rate 0.01 and "
    "the usual size. The lecture gives none of these settings. Bands span the 10th to 90th percentile of "
    "three seeds.",
    3,
    measure,
    draw,
    judge,
)

if __name__ == "__main__":
    main(FIGURE, __file__)
