"""SelfieBoost against SGD and AdaBoost, at equal cost."""

import numpy as np
import pandas as pd
from harness import GAIN, Figure, Finding, Lab, Tables, Verdict, band, beats, extremes, main, reaches, spread
from matplotlib.axes import Axes
from scipy.special import softmax
from selection import edge_note, stacked, tuned

from learnlab.report.style import COLOURS

STATED, EXACT, SGD = "SelfieBoost", "ours: exact acceptance", "SGD with momentum"
# Each length costs 20 epochs of gradients, counting a round's forward pass as a third of an epoch.
# A method's overrides, its rates, its steps, and the steps between evaluations.
METHODS = {
    STATED: ("optimizer=selfieboost optimizer.accept=lecture", [0.001, 0.003, 0.01, 0.03], 45 * 256, 256),
    EXACT: ("optimizer=selfieboost optimizer.accept=exact", [0.003, 0.01, 0.03, 0.1], 45 * 256, 256),
    "AdaBoost": ("optimizer=adaboost optimizer.max_rounds=21", [0.003, 0.01, 0.03, 0.1], 21 * 1024, 3 * 1024),
    SGD: ("optimizer=momentum schedule=cosine", [0.001, 0.003, 0.01, 0.03], 20 * 1687, 1687),
}
ROUNDS = {STATED: 256, EXACT: 256, "AdaBoost": 1024}
STYLES = {STATED: (0, "-"), EXACT: (5, ":"), "AdaBoost": (4, "-."), SGD: (2, "--")}
ATTAINABLE, WEAK_ERROR = -0.25, 0.05  # the lecture's J and AdaBoost's weighted error, in each round


def measure(lab: Lab) -> Tables:
    task = f"experiment=mnist_depth5 {lab.mnist} train.batch_size=32 " + lab.sized("", "model.hidden=[4]")
    found = {}
    for name, (own, rates, steps, every) in METHODS.items():
        if lab.quick and name == EXACT:  # a second rule costs a second compilation
            continue
        rounds = f"optimizer.round_steps={lab.sized(ROUNDS[name], 32)}" if name in ROUNDS else ""
        words, then = (
            f"{task} {own} {rounds} train.steps={lab.sized(steps, 128)}",
            f"train.eval_every={lab.sized(every, 32)}",
        )
        found[name] = tuned(lab, name.split()[0].rstrip(":"), words, "optimizer.lr", rates, "objective", then)
    history = stacked({name: repeats.history for name, repeats in found.items()}, "method")
    final = stacked({name: repeats.final for name, repeats in found.items()}, "method")
    size = found[STATED].runs[0].record["problem"]["examples"]["train"]
    history = history[history.step > 0].assign(
        cost=history.grad_evals / size,
        train=100 * (1 - history.train_accuracy),
        val=100 * (1 - history.val_accuracy),
    )
    rounds = history[history["round"] > 0].assign(bound=100 * history.bound)
    final = final.assign(train=100 * (1 - final.train_accuracy), test=100 * (1 - final.test_accuracy))
    return {
        "train": spread(history, ["method", "cost"], "train"),
        "val": spread(history, ["method", "cost"], "val"),
        "rounds": rounds[["method", "round", "train", "bound", "edge", "surrogate", "largest_change"]],
        "final": final[["method", "train", "test", "chosen", "at_edge"]],
        "counterexample": counterexample(),
    }


def counterexample() -> pd.DataFrame:
    """Rounds on two examples, each of which adds 1 to the worse margin and takes 19 from the other."""
    margins, rows = np.array([-4.0, -14.0]), []
    for number in range(1, 101):
        weights, change = softmax(-margins), np.where(margins == margins.min(), 1, -19)
        margins = margins + change
        rows.append([number, weights @ (change**2 / 2 - change), 100 * np.mean(margins <= 0)])
    return pd.DataFrame(rows, columns=["round", "surrogate", "train"])


def draw(tables: Tables, axes: list[Axes]) -> None:
    train, val, bounds, edges = axes
    for ax, name in ((train, "train"), (val, "val")):
        for method, curve in tables[name].groupby("method", sort=False):
            band(
                ax, curve, "cost", color=COLOURS[STYLES[method][0]], linestyle=STYLES[method][1], label=method
            )
        ax.set(xlabel="cost, in epochs of gradients")
    selfie = tables["rounds"][tables["rounds"].method != "AdaBoost"]
    for (method, rounds), marker in zip(selfie.groupby("method", sort=False), ".x", strict=False):
        colour, dashes = COLOURS[STYLES[method][0]], STYLES[method][1]
        label = "as stated" if method == STATED else "ours"
        band(bounds, spread(rounds, ["round"], "train"), "round", color=colour, linestyle=dashes)
        band(bounds, spread(rounds, ["round"], "bound"), "round", color=colour, linestyle="--")
        edges.plot(
            rounds.surrogate, rounds.edge, marker, color=colour, markersize=3.5, alpha=0.7, label=label
        )
    bounds.plot([], [], color="black", linestyle="--", label="the exponential loss, a bound")
    for ax in (train, bounds):
        ax.set_yscale("symlog", linthresh=0.01, linscale=0.5)  # linear near zero, which the errors reach
        ax.yaxis.set_major_formatter("{x:g}")
        ax.set(ylabel="training error, %", ylim=(-0.002, None))
    edges.axhline(0, color="black", linewidth=0.6)
    edges.axvline(0, color="black", linewidth=0.6)
    train.set(title="(a) Training error")
    val.set(title="(b) Validation error", ylabel="validation error, %")
    bounds.set(title="(c) SelfieBoost's bound", xlabel="round")
    edges.set(
        title="(d) SelfieBoost's rounds",
        xlabel="the lecture's surrogate J",
        ylabel="edge: fall in log(bound)",
    )
    val.legend(fontsize=7)
    bounds.legend(fontsize=7)
    edges.legend(fontsize=7, loc="lower left", handletextpad=0, borderaxespad=0)


def judge(tables: Tables) -> list[Finding]:
    final = tables["final"]
    train, test = (extremes(final, ["method"], key).reindex(METHODS) for key in ("train", "test"))
    stated, exact, ada = (tables["rounds"][tables["rounds"].method == name] for name in ROUNDS)
    promising, attained = stated[stated.surrogate < 0], stated.surrogate <= ATTAINABLE
    example = tables["counterexample"]
    rho, end = -example.surrogate.max(), example.iloc[-1]
    refuted = rho > 0 and end.train > 100 * np.exp(-rho * end["round"])
    bounded, ada_bounded, weak = exact.train <= exact.bound, ada.train <= ada.bound, 0.5 - ada.edge
    first, last = (ada[ada["round"] == number] for number in ada["round"].agg(["min", "max"]))

    def against_sgd(claim: str, method: str) -> Finding:
        fits, predicts = (beats(errors.loc[method], errors.loc[SGD]) for errors in (train, test))
        own = final[final.method.isin([method, SGD])]
        return Finding(
            claim,
            f"At equal cost its training error ends at {train['mean'][method]:.3f}% "
            f"({train['low'][method]:.3f} to {train['high'][method]:.3f} over the seeds) and SGD's at "
            f"{train['mean'][SGD]:.3f}% ({train['low'][SGD]:.3f} to {train['high'][SGD]:.3f}). The test "
            f"errors are {test['mean'][method]:.2f}% and {test['mean'][SGD]:.2f}%.{edge_note(own)}",
            Verdict.of(fits and predicts, fits),
            "for the final training error, not the test error",
            ours=method == EXACT,
        )

    return [
        against_sgd("SelfieBoost lowers a network's error faster than SGD.", STATED),
        Finding(
            "SGD can bring the surrogate J down to -1/4 in each round.",
            f"It does in {attained.sum()} of {len(stated)} rounds, and J is negative in {len(promising)}.",
            Verdict.of(attained.all()),
        ),
        Finding(
            "If J is at most -r in every round, the training error after t rounds is at most exp(-rt).",
            f"On two examples, {end['round']:.0f} constructed rounds with J = {-rho:.2f} leave the error at "
            f"{end.train:.0f}%. On MNIST, {(promising.edge <= 0).sum()} of the {len(promising)} rounds with "
            "a negative J raise the exponential loss, and a median round moves some margin by "
            f"{stated.largest_change.median():.1f}.",
            Verdict.of(not refuted and (promising.edge > 0).all()),
        ),
        Finding(
            "AdaBoost also boosts SGD, but predicts with every network.",
            f"Its training error goes from {first.train.mean():.1f}% with {first['round'].max():.0f} "
            f"networks to {last.train.mean():.3f}% with {last['round'].max():.0f}, and the test error "
            f"ends at {test['mean']['AdaBoost']:.2f}%. The bound holds in {ada_bounded.sum()} of "
            f"{len(ada)} logged rounds.{edge_note(final[final.method == 'AdaBoost'])}",
            Verdict.of(ada_bounded.all() and GAIN * last.train.max() < first.train.min()),
        ),
        Finding(
            "AdaBoost's weak learner has a weighted error near 5% in each round.",
            f"In the logged rounds it runs from {weak.min():.0%} to {weak.max():.0%}, with median "
            f"{weak.median():.0%}.",
            Verdict.of(reaches({"high": weak.quantile(0.9)}, WEAK_ERROR)),
        ),
        against_sgd("With exact acceptance, SelfieBoost lowers the error faster than SGD.", EXACT),
        Finding(
            "With exact acceptance, the exponential loss bounds the training error and keeps falling.",
            f"The bound holds in {bounded.sum()} of {len(exact)} rounds, of which {(exact.edge > 0).sum()} "
            "are accepted.",
            Verdict.of(bounded.all() and exact.edge.median() > 0),
            ours=True,
        ),
    ]


FIGURE = Figure(
    "Boosting",
    "A ReLU network of depth 5 and width 32 separates MNIST's digits 0 to 4 from 5 to 9, on 54,000 images "
    "with batch 32. Every method costs 20 epochs, a forward pass over the data counting as a third of one, "
    "and takes the best of four rates by its final training loss. SGD has cosine decay; a round is 256 "
    "steps for SelfieBoost and 1,024 for AdaBoost. As stated, SelfieBoost accepts every round; our variant "
    "accepts one only if the exponential loss falls, and otherwise halves its rate. Both start from an "
    "epoch of SGD, which is our choice of a first network. Bands span the 10th to 90th percentile of three "
    "fresh seeds, and the error axes of (a) and (c) are linear below 0.01%.",
    4,
    measure,
    draw,
    judge,
)

if __name__ == "__main__":
    main(FIGURE, __file__)
