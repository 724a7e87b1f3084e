"""SelfieBoost against SGD and AdaBoost, at equal cost."""

from harness import Figure, Finding, Lab, Tables, Verdict, band, main, spread
from matplotlib.axes import Axes
from selection import edge_note, stacked, tuned

from learnlab.report.style import COLOURS

# Each length costs 20 epochs of gradients, counting a round's forward pass as a third of an epoch.
# A method's overrides, its rates, its steps, and the steps between evaluations.
METHODS = {
    "SelfieBoost": ("optimizer=selfieboost", [0.003, 0.01, 0.03, 0.1], 45 * 256, 256),
    "AdaBoost": ("optimizer=adaboost optimizer.max_rounds=21", [0.003, 0.01, 0.03, 0.1], 21 * 1024, 3 * 1024),
    "SGD with momentum": ("optimizer=momentum schedule=cosine", [0.001, 0.003, 0.01, 0.03], 20 * 1687, 1687),
}
ROUNDS = {"SelfieBoost": 256, "AdaBoost": 1024}
STYLES = {"SelfieBoost": (0, "-"), "AdaBoost": (4, "-."), "SGD with momentum": (2, "--")}


def measure(lab: Lab) -> Tables:
    task = f"experiment=mnist_depth5 {lab.mnist} train.batch_size=32 " + lab.sized("", "model.hidden=[4]")
    found = {}
    for name, (own, rates, steps, every) in METHODS.items():
        rounds = f"optimizer.round_steps={lab.sized(ROUNDS[name], 32)}" if name in ROUNDS else ""
        words, then = (
            f"{task} {own} {rounds} train.steps={lab.sized(steps, 128)}",
            f"train.eval_every={lab.sized(every, 32)}",
        )
        found[name] = tuned(lab, name.split()[0], words, "optimizer.lr", rates, "objective", then)
    history = stacked({name: repeats.history for name, repeats in found.items()}, "method")
    final = stacked({name: repeats.final for name, repeats in found.items()}, "method")
    size = found["SelfieBoost"].runs[0].record["problem"]["examples"]["train"]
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
    }


def draw(tables: Tables, axes: list[Axes]) -> None:
    train, val, bounds, edges = axes
    for ax, name in ((train, "train"), (val, "val")):
        for method, curve in tables[name].groupby("method", sort=False):
            band(
                ax, curve, "cost", color=COLOURS[STYLES[method][0]], linestyle=STYLES[method][1], label=method
            )
        ax.set(xlabel="cost, in epochs of gradients")
    rounds = tables["rounds"].query("method == 'SelfieBoost'")
    band(
        bounds, spread(rounds, ["round"], "bound"), "round", color="black", linestyle="--", label="its bound"
    )
    band(bounds, spread(rounds, ["round"], "train"), "round", color=COLOURS[0], label="training error")
    for ax in (train, bounds):
        ax.set_yscale("symlog", linthresh=0.01, linscale=0.5)  # linear near zero, which the errors reach
        ax.yaxis.set_major_formatter("{x:g}")
        ax.set(ylabel="training error, %", ylim=(-0.002, None))
    edges.plot(rounds.surrogate, rounds.edge, ".", color=COLOURS[0], markersize=4, alpha=0.7)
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


def judge(tables: Tables) -> list[Finding]:
    final = tables["final"].groupby("method")
    train, test, sgd = final.train.mean(), final.test.mean(), "SGD with momentum"
    fits = final.train.max()["SelfieBoost"] < final.train.min()[sgd]
    own, ada = (tables["rounds"].query(f"method == '{name}'") for name in ROUNDS)
    promising = own[own.surrogate < 0]
    bounded, (ada_bounded, last) = own.train <= own.bound, (ada.train <= ada.bound, ada["round"].max())
    weak = 0.5 - ada.edge
    return [
        Finding(
            "SelfieBoost lowers a network's error faster than SGD.",
            f"At equal cost its training error ends at {train['SelfieBoost']:.3f}% and SGD's at "
            f"{train[sgd]:.3f}%. The test errors are {test['SelfieBoost']:.2f}% and "
            f"{test[sgd]:.2f}%.{edge_note(tables['final'])}",
            Verdict.of(fits and final.test.max()["SelfieBoost"] < final.test.min()[sgd], fits),
        ),
        Finding(
            "Rounds with a negative surrogate J drive the training error down exponentially.",
            f"J was negative in {len(promising)} of {len(own)} rounds, and {(promising.edge <= 0).sum()} of "
            "those would have raised the bound; a median round moves some margin by "
            f"{own.largest_change.median():.1f}. With rounds accepted by their exact edge, the bound held "
            f"in {bounded.sum()} of {len(own)}.",
            Verdict.of(
                len(promising) == len(own) and (promising.edge > 0).all(),
                bounded.all() and own.edge.median() > 0,
            ),
        ),
        Finding(
            "AdaBoost also boosts SGD, with a weak error near 5% in each round, but predicts with every "
            "network.",
            f"Its {last:.0f} networks end at {train['AdaBoost']:.3f}% training and {test['AdaBoost']:.2f}% "
            f"test error. The weak error in the logged rounds has median {weak.median():.0%}, and the bound "
            f"held in {ada_bounded.sum()} of {len(ada)}.",
            Verdict.of(ada_bounded.all() and weak.median() < 0.1, ada_bounded.all() and weak.max() < 0.5),
        ),
    ]


FIGURE = Figure(
    "Boosting",
    "A ReLU network of depth 5 and width 32 separates MNIST's digits 0 to 4 from 5 to 9, on 54,000 images "
    "with batch 32. Every method costs 20 epochs, a forward pass over the data counting as a third of one, "
    "and takes the best of four rates by its final training loss. SGD has cosine decay; a round is 256 "
    "steps for SelfieBoost and 1,024 for AdaBoost. Bands span the 10th to 90th percentile of three fresh "
    "seeds, and the error axes of (a) and (c) are linear below 0.01%.",
    4,
    measure,
    draw,
    judge,
)

if __name__ == "__main__":
    main(FIGURE, __file__)
