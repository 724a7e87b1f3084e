"""The flows, their discretizations and their Lyapunov functions."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from convergence import (
    ACCELERATED,
    BLACK,
    BOUND,
    GAP,
    MOMENTUM,
    SGD,
    STRONG,
    legend,
    panel,
    series,
    short,
    slope,
)
from harness import Figure, Finding, Lab, Tables, Verdict, main
from matplotlib.axes import Axes

from learnlab.theory import flows

MU, END, INTERVALS = 0.05, 24, 960
SHOWN = 0.5  # the step h that the curves use
CURVATURES = np.array([MU, 1.0])
PROBLEM = f"experiment=noisy_quadratic dataset.noise=0 dataset.dim=2 dataset.condition={1 / MU}"
STYLES = {
    "gradient": {"label": "gradient flow", "color": SGD},
    "undamped": {"label": "Su, Boyd and Candès", "color": MOMENTUM, "linestyle": ":"},
    "convex": {"label": "convex, Hessian damping", "color": ACCELERATED},
    "strong": {"label": "strongly convex", "color": STRONG, "linestyle": "-."},
}


def gradient(x: np.ndarray) -> np.ndarray:
    return CURVATURES * x


def flow_of(name: str, h: float) -> flows.Flow:
    """The flow that a method with step h = 1/sqrt(L) follows."""
    return {
        "gradient": flows.GradientFlow(),
        "undamped": flows.SU_BOYD_CANDES,
        "convex": flows.ConvexFlow(damping=h),
        "strong": flows.StronglyConvexFlow(damping=h, mu=MU),
    }[name]


def follow(flow: flows.Flow, times: np.ndarray, solver: Callable = flows.integrate) -> pd.DataFrame:
    times = np.maximum(times, 1e-6)  # the convex flows are singular at 0
    states = solver(flow, gradient, [1, 1], times)
    x, gaps = states[:, 0], states[:, 0] ** 2 @ CURVATURES / 2
    energy = [
        flow.lyapunov(*each, np.zeros(2)) for each in zip(times, states, gradient(x), gaps, strict=True)
    ]
    return pd.DataFrame({"t": times, "x1": x[:, 0], "x2": x[:, 1], "gap": gaps, "lyapunov": energy})


def measure(lab: Lab) -> Tables:
    sizes = 0.5 ** np.arange(lab.sized(5, 2))
    length = f"train.steps={round(END / sizes[-1])}"
    grid = f"optimizer.lr={','.join(map(str, sizes**2))} optimizer.lyapunov=true {length}"
    swept = {
        "convex": lab.sweep("convex", f"{PROBLEM} optimizer.alpha=0 optimizer.t0=0,1 {grid}"),
        "strong": lab.sweep("strong", f"{PROBLEM} optimizer=acc_sgd_strong {grid}"),
    }
    nesterov = lab.train("nesterov", f"{PROBLEM} optimizer=nesterov {length}").metrics["gap"].to_numpy()
    same = swept["convex"].query("`optimizer.t0` == 1 and `optimizer.lr` == 1")["gap"].to_numpy()
    swept["convex"] = swept["convex"].query("`optimizer.t0` == 0")
    strong = swept["strong"]  # its log lacks the flow's factor exp(sqrt(mu) t)
    strong["lyapunov"] *= np.exp(np.sqrt(MU * strong["optimizer.lr"]) * strong["step"])

    errors, shown = [], []
    for name in ("gradient", "convex", "strong"):
        for h in sizes:
            times = h * np.arange(round(END / h) + 1)
            if name == "gradient":
                steps = follow(flow_of(name, h), times, flows.euler)
            else:
                steps = swept[name][swept[name]["optimizer.lr"] == h**2][: len(times)].assign(t=times)
            error = np.abs(steps["gap"].to_numpy() - follow(flow_of(name, h), times)["gap"]).max()
            errors.append({"flow": name, "h": h, "error": error, "rises": _rises(steps)})
            shown += [steps[["t", "gap", "lyapunov"]].assign(flow=name)] * int(h == SHOWN)

    times, paths, checks = np.linspace(0, END, INTERVALS + 1), [], []
    for name in STYLES:
        flow = flow_of(name, SHOWN)
        path = follow(flow, times)
        paths.append(
            path[::8].assign(flow=name).map(lambda v: v if isinstance(v, str) else float(f"{v:.4g}"))
        )
        checks.append({"check": f"rises {name}", "value": _rises(path)})
    second_order = follow(flows.SecondOrder(flow_of("convex", SHOWN), lambda x, u: gradient(u)), times)
    difference = (second_order - follow(flow_of("convex", SHOWN), times))[["x1", "x2"]]
    checks.append({"check": "second order", "value": difference.abs().max(axis=None)})
    checks.append({"check": "nesterov", "value": np.abs(same - nesterov).max()})
    return {
        "flows": pd.concat(paths),
        "steps": pd.concat(shown),
        "errors": pd.DataFrame(errors),
        "checks": pd.DataFrame(checks),
    }


def _rises(table: pd.DataFrame) -> int:
    return int((table["lyapunov"].diff() > 0).sum())


def draw(tables: Tables, axes: list[Axes]) -> None:
    for name, style in STYLES.items():
        path, steps, errors = (
            tables[key][tables[key]["flow"] == name] for key in ("flows", "steps", "errors")
        )
        axes[0].plot(path["x1"], path["x2"], **style)
        axes[1].plot(path["t"], path["x2"], **style)
        axes[4].plot(path["t"], path["lyapunov"] / path["lyapunov"].iloc[0], **style)
        if len(steps):
            dots = {
                "color": style["color"],
                "marker": "o",
                "markersize": 2.5,
                "ls": "",
                "mfc": "white",
                "mew": 0.7,
                "markevery": 2,
            }
            axes[2].plot(path["t"], path["gap"], **style)
            axes[2].plot(steps["t"], steps["gap"], **dots)
            axes[3].plot(errors["h"], errors["error"], marker="o", markersize=3, **style)
            axes[5].plot(steps["t"], steps["lyapunov"] / steps["lyapunov"].iloc[0], **dots)
    sizes = tables["errors"]["h"].unique()
    guide = axes[3].plot(sizes, sizes / 100, label="slope 1", **BOUND)
    axes[0].plot(0, 0, "*", color=BLACK, markerfacecolor="white", markeredgewidth=0.6)
    panel(axes[0], "(a) Paths", "$x_1$", "$x_2$")
    panel(axes[1], "(b) The steep direction", "time $t$", "$x_2$")
    panel(axes[2], f"(c) Flows, and steps of {SHOWN}", "time $t$", GAP, "y", ylim=(1e-6, 1))
    panel(axes[3], "(d) Discretization error", "step $h$", "largest error in the gap", "xy")
    axes[3].set_xticks(sizes, [f"1/{1 / h:g}" if h < 1 else "1" for h in sizes])
    axes[3].set_xticks([], minor=True)
    legend(axes[3], "lower right", handles=guide)
    panel(axes[4], "(e) Lyapunov functions: flows", "time $t$", "share of the start", "y")
    panel(axes[5], "(f) Lyapunov functions: steps", "time $t$", "share of the start", "y")
    axes[0].figure.legend(handles=axes[0].lines[:4], loc="outside upper center", ncols=4, fontsize=7)


def judge(tables: Tables) -> list[Finding]:
    checks, errors = tables["checks"].set_index("check")["value"], tables["errors"]
    order = {flow: slope(*rows.tail(3)[["h", "error"]].to_numpy().T) for flow, rows in errors.groupby("flow")}
    stated, strong = errors[errors["flow"] != "strong"], errors[errors["flow"] == "strong"]
    flow_rises = checks.filter(like="rises").drop("rises strong")
    return [
        Finding(
            "The first-order system in (x, v) is the second-order equation with Hessian damping.",
            f"Integrated separately, their paths differ by {short(checks['second order'])} at most.",
            Verdict.of(checks["second order"] < 1e-6),
        ),
        Finding(
            "Gradient descent and Nesterov's method discretize these flows.",
            "For the gradient and convex flows, the error goes as h to the powers "
            f"{series([order['gradient'], order['convex']])}. With h = 1/√L the convex scheme's gaps are "
            f"Nesterov's to within {short(checks['nesterov'])}.",
            Verdict.of(min(order["gradient"], order["convex"]) > 0.5 and checks["nesterov"] < 1e-12),
        ),
        Finding(
            "The Lyapunov function never increases, along the flow or its discretization.",
            f"It rises in {flow_rises.sum():.0f} of {len(flow_rises) * INTERVALS:,} intervals along the "
            f"lectures' three flows, and on {stated['rises'].sum()} steps of the {len(stated)} discrete "
            "runs.",
            Verdict.of(flow_rises.sum() + stated["rises"].sum() == 0),
        ),
        Finding(
            "The strongly convex form discretizes its flow, and their Lyapunov function never increases.",
            f"The error goes as h to the power {short(order['strong'])}. The function rises in "
            f"{checks['rises strong']:.0f} of {INTERVALS} intervals, and on {strong['rises'].sum()} steps of "
            f"the {len(strong)} discrete runs.",
            Verdict.of(order["strong"] > 0.5 and checks["rises strong"] + strong["rises"].sum() == 0),
            ours=True,
        ),
    ]


FIGURE = Figure(
    "Flows, discretizations and Lyapunov functions",
    "A quadratic with eigenvalues 0.05 and 1, and exact gradients. Lines are flows from "
    "`learnlab.theory.flows`, with Hessian damping h; circles are every second step of gradient descent, "
    "`acc_sgd` and `acc_sgd_strong` with constant steps h. The strongly convex flow is our reconstruction.",
    6,
    measure,
    draw,
    judge,
)

if __name__ == "__main__":
    main(FIGURE, __file__)
