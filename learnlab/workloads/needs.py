"""What an optimizer or an analysis may need of a problem. Each of these implies an `EmpiricalRisk`."""

from collections.abc import Callable

from learnlab.interfaces import Context, Need
from learnlab.interfaces.needs import EXAMPLES
from learnlab.losses import Logistic, Squared
from learnlab.workloads.risk import EmpiricalRisk, risk_of


def _of_risk(what: str, lack: Callable[[EmpiricalRisk], str | None]) -> Need:
    def checked(context: Context) -> str | None:
        if risk := risk_of(context.problem):
            return lack(risk)
        return EXAMPLES.lack(context) or "this model is fitted by a solver of its own. Use one such as mlp."

    return Need(what, checked)


def _varying_loss(problem: EmpiricalRisk) -> str | None:
    behaviour = problem.network.graph.behaviour
    if problem.draws_weights:
        return "posterior=gaussian draws new weights at each step. Choose another optimizer."
    if behaviour.is_random:
        return "the model draws random numbers in training, as dropout does. Choose a model that does not."
    if behaviour.changes_state:
        return "the model's state changes as it trains. Choose a model without such state."
    for regularizer in problem.regularizers:
        if regularizer.acts_on_examples:
            return f"the regularizer {type(regularizer).__name__} changes it. Remove that."
    return None


def _tied_examples(problem: EmpiricalRisk) -> str | None:
    if problem.network.has_statistics:
        return "batch norm ties a batch's examples together. Choose a model without it."
    return None


def _other_penalty(problem: EmpiricalRisk) -> str | None:
    others = problem.other_than_l2()
    return f"{type(others[0]).__name__} is something else. Remove it." if others else None


def _no_l2(problem: EmpiricalRisk) -> str | None:
    return None if problem.l2 else "there is none. Add regularizer=l2 and set its weight."


def _any_regularizer(problem: EmpiricalRisk) -> str | None:
    return (
        f"this run has {type(problem.regularizers[0]).__name__}. Remove it." if problem.regularizers else None
    )


def _rough_loss(problem: EmpiricalRisk) -> str | None:
    return None if type(problem.criterion) in (Squared, Logistic) else "this is another. Choose one of those."


def _minibatches(context: Context) -> str | None:
    if getattr(context.problem, "draws_examples", False):
        return "this workload draws new ones for each. Choose another optimizer."
    return (
        "this run takes batches. Set train.batch_size=full."
        if context.budget and context.budget.batch_size
        else None
    )


TRAINED_MODEL = _of_risk("the loss as a function of the parameters", lambda problem: None)
SEPARATE_EXAMPLES = _of_risk("each example to have a loss of its own", _tied_examples)
FIXED_LOSSES = _of_risk("each example to have a fixed loss", _varying_loss)
ONLY_L2 = _of_risk("no regularizer but l2", _other_penalty)
ONLY_L1_AND_L2 = _of_risk(
    "no regularizer but l1 and l2", lambda problem: _other_penalty(problem.without_l1())
)
POSITIVE_L2 = _of_risk("a positive l2 penalty", _no_l2)
NO_REGULARIZER = _of_risk("no regularizer", _any_regularizer)
SQUARED_OR_LOGISTIC = _of_risk("a smooth loss, loss=squared or loss=logistic", _rough_loss)
FULL_BATCH = Need("every example in each step", _minibatches)

# P(w) = (1/n) sum_i phi_i(w) + (lam/2) |w|^2, where phi_i depends on example i and w alone.
FINITE_SUM = (SEPARATE_EXAMPLES, FIXED_LOSSES, ONLY_L2)
