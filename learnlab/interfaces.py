"""The contracts between datasets, models, regularizers, problems, optimizers and the engine."""

import enum
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, Literal, NamedTuple, Self

import jax
import numpy as np
from jax import Array

from learnlab.errors import Refusal
from learnlab.settings import Component

Params = Any  # a pytree of arrays
State = Any  # an optimizer's own pytree; its shapes and dtypes never change
Scalar = float | Array
Precision = Literal["float32", "bfloat16", "float64"]

BATCH_AXIS = "examples"  # the mesh has it while a step is traced for train.shard=batch


def storage_dtype(precision: Precision) -> np.dtype:
    """The dtype of parameters, optimizer state and losses; bfloat16 applies only inside a model."""
    return np.dtype("float64" if precision == "float64" else "float32")


class Schema(Component):
    """What a model takes and answers. It is saved with a run, so predicting needs no data."""

    task: Literal["binary", "multiclass", "regression", "clustering", "projection"]
    shape: tuple[int, ...]  # of one input: (features,) or (height, width, channels)
    classes: tuple[int | str, ...]  # the user's labels; for a binary task, those of -1 and +1
    pixel_max: int | None  # for images, the whole number that stands for 1.0

    @property
    def outputs(self) -> int:
        return 1 if self.task in ("binary", "regression") else len(self.classes)

    @property
    def classifies(self) -> bool:
        return self.task in ("binary", "multiclass")


class Batch(NamedTuple):
    x: Array  # raw inputs: images in [0, 1], before normalization
    y: Array  # class numbers from 0; -1 or +1 for a binary task; values for regression
    rows: Array  # positions in the split
    blend: tuple[Array, Array] | None = None  # second labels, and the share of each loss that is theirs


class Ratio(NamedTuple):
    """A metric that the host divides in float64, so that 978 of 1000 is exactly 0.978."""

    total: Array
    size: Scalar


Metrics = dict[str, Scalar | Ratio]


class Loss(Component, ABC):
    curvature: ClassVar[tuple[float, float] | None] = None  # bounds on its Hessian in the scores, if smooth

    def prepare(self, schema: Schema) -> "Loss":
        """Return the loss to use on this task, or refuse the task."""
        return self

    @abstractmethod
    def __call__(self, scores: Array, y: Array) -> Array:
        """One loss an example, from scores of shape (examples, outputs)."""

    def blended(self, scores: Array, batch: Batch) -> Array:
        """The same, against a batch's labels and any second ones."""
        if batch.blend is None:
            return self(scores, batch.y)
        second, share = batch.blend
        return (1 - share) * self(scores, batch.y) + share * self(scores, second)


class Model(Component, ABC):
    @abstractmethod
    def module(self, schema: Schema, rngs: Any) -> Any:
        """Build a Flax NNX module, or refuse the schema.

        It is called as `module(x, hidden)` on normalized inputs, and returns (examples, outputs) scores.
        It passes each hidden layer's activations through `hidden`, where regularizers act.
        """


class Fitted(Component, ABC):
    """A trained model."""

    params: Params

    def arrays(self) -> dict[str, Any]:
        """What a checkpoint stores of it."""
        return {"params": self.params}

    @abstractmethod
    def __call__(self, x: Array) -> Array:
        """Scores of shape (examples, outputs), for normalized inputs."""


class Probe(NamedTuple):
    """The model being trained, at its present parameters, as a regularizer may call it."""

    scores: Callable[[Array], Array]  # of raw inputs
    losses: Callable[[Batch], Array]  # one an example
    schema: Schema
    mean: Array  # of the training inputs, by channel or column


class Regularizer(Component):
    """Overrides one or more slots. In a training step they apply in the order in which they stand here."""

    stage: ClassVar[int] = 0  # within a slot, lower stages apply first, and equal ones by name

    def prepare(self, schema: Schema | None) -> Self:
        """Refuse inputs that this cannot act on. `schema` is None for a problem with no examples."""
        if schema is None and self.acts_on_examples:
            raise Refusal(f"The regularizer {type(self).__name__} acts on examples; this dataset has none.")
        return self

    def perturb(self, batch: Batch, model: Probe, key: Array) -> Batch:
        """Change the training examples."""
        return batch

    def hidden(self, activations: Array, key: Array) -> Array:
        """Change a hidden layer's activations."""
        return activations

    def example_penalty(self, batch: Batch, model: Probe, key: Array) -> Scalar:
        """One penalty an example."""
        return 0.0

    def penalty(self, params: Params) -> Scalar:
        """A penalty on the parameters alone."""
        return 0.0

    def project(self, params: Params) -> Params:
        """The nearest parameters that meet a constraint."""
        return params

    @property
    def extra_gradients(self) -> int:
        """The further gradients, in the inputs or the parameters, that this costs for each of an example."""
        return 0

    @property
    def l2(self) -> Scalar:
        """The weight with which `penalty` holds |w|^2 / 2, for methods that treat that term exactly."""
        return 0.0

    def fills(self, slot: str) -> bool:
        return getattr(type(self), slot) is not getattr(Regularizer, slot)

    @property
    def is_l2(self) -> bool:
        """Whether an l2 penalty is all that this does."""
        return self.fills("l2") and not self.acts_on_examples and not self.fills("project")

    @property
    def acts_on_examples(self) -> bool:
        return any(self.fills(slot) for slot in ("perturb", "hidden", "example_penalty"))


class Facts(NamedTuple):
    """What is known of the whole objective, penalty included. None means unknown, never a guess."""

    smoothness: float | None = None  # L
    convexity: float | None = None  # mu
    example_smoothness: float | None = None  # L_max, the greatest of the examples' own
    noise: float | None = None  # sigma, the root of the gradient noise's total variance
    optimum: float | None = None  # the least value
    optimum_error: float | None = None  # the true least value lies at most this far above `optimum`
    minimizer: Params | None = None  # x*, as NumPy arrays
    start_gap: float | None = None  # f(x_0) - optimum
    start_distance: float | None = None  # |x_0 - x*|


class Problem(Component, ABC):
    """An objective: a mean loss plus penalties. A pytree, so its arrays enter compiled code as arguments."""

    data: Any  # the arrays that all trials of a group share, resident on the device
    regularizers: tuple[Regularizer, ...]
    precision: Precision
    facts: Facts

    @property
    @abstractmethod
    def size(self) -> int | None:
        """The number of training examples; None where gradients come from an oracle."""

    @abstractmethod
    def init(self, key: Array) -> Params: ...

    @abstractmethod
    def batch(self, rows: Array | None) -> Any:
        """The training examples at `rows`; all of them for None."""

    @abstractmethod
    def loss(self, params: Params, batch: Any, key: Array) -> Array:
        """The mean training loss of a batch, without the penalty on parameters."""

    @abstractmethod
    def measure(self, params: Params) -> Metrics:
        """`objective`, and what else applies, on training and validation data."""

    def test(self, params: Params) -> Metrics:
        """The same on test data. The engine calls it once, when training is over."""
        return {}

    def export(self, params: Params) -> dict[str, Any]:
        """The arrays to save as the trained model."""
        return {"params": params}

    def describe(self) -> dict[str, Any]:
        """What run.json should say of this problem."""
        return {}

    def penalty(self, params: Params) -> Scalar:
        return sum(regularizer.penalty(params) for regularizer in self.regularizers)

    @property
    def l2(self) -> Scalar:
        return sum(regularizer.l2 for regularizer in self.regularizers)

    def project(self, params: Params) -> Params:
        for regularizer in self.regularizers:
            params = regularizer.project(params)
        return params

    @property
    def gradient_cost(self) -> int:
        """What one example's gradient adds to `grad_evals`."""
        return 1 + sum(regularizer.extra_gradients for regularizer in self.regularizers)

    def objective(self, params: Params, batch: Any, key: Array) -> Array:
        return self.loss(params, batch, key) + self.penalty(params)

    def gradient(self, params: Params, batch: Any, key: Array) -> tuple[Array, Params]:
        """A batch's objective and its gradient."""
        return jax.value_and_grad(self.objective)(params, batch, key)


class Fetched(NamedTuple):
    """Examples as they are stored, sent to the device for one step."""

    x: Any
    y: Any
    rows: Any


class Streamed(Problem, ABC):
    """A problem whose examples stay off the device. `batch` is given them as `Fetched`, in place of rows.

    The engine passes over the splits itself, so `measure` and `test` leave out all that `sums` gives.
    """

    @property
    @abstractmethod
    def sizes(self) -> dict[str, int]:
        """The number of examples in each of `train`, `val` and `test` that exists."""

    @abstractmethod
    def read(self, split: str, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """On the host, from any thread: the inputs and targets at `rows`."""

    @abstractmethod
    def sums(self, model: dict[str, Any], examples: Fetched) -> dict[str, Array]:
        """`loss` and what else applies, summed over the rows that are not -1. `model` is from `export`."""


class Oracle(Component, ABC):
    """An option of `dataset` that is a whole objective, with no examples, model or loss."""

    @abstractmethod
    def problem(self, regularizers: tuple[Regularizer, ...], precision: Precision) -> Problem: ...


class Budget(NamedTuple):
    steps: int
    batch_size: int | None  # None for the whole training split
    steps_per_epoch: int


class Schedule(Component, ABC):
    def prepare(self, problem: Problem, budget: Budget) -> Self:
        """Replace `auto` settings by numbers, or refuse."""
        return self

    @abstractmethod
    def __call__(self, lr: Scalar, step: Array) -> Scalar:
        """The step size at `step`, which counts from 0."""

    def safe_rate(self, facts: Facts) -> float:
        """What `optimizer.lr=auto` means under this schedule."""
        return 1 / known(facts.smoothness, "optimizer.lr", "smoothness L")


def known(fact: float | None, key: str, meaning: str) -> float:
    """Return a fact that `key=auto` depends on, or refuse."""
    if not fact or not math.isfinite(fact):
        raise Refusal(f"{key}=auto needs the problem's {meaning}, which is not known here. Give a number.")
    return fact


class Tick(NamedTuple):
    """What the engine hands to one step."""

    step: Array  # steps already taken
    key: Array  # depends on the seed and the step alone
    schedule: Schedule

    def step_size(self, lr: Scalar) -> Scalar:
        return self.schedule(lr, self.step)


class Info(NamedTuple):
    """What one step hands back."""

    loss: Scalar  # of the batch, for the progress display
    step_size: Scalar
    gradients: int | Array = 1  # gradients of the batch that the step evaluated


class Stream(enum.IntEnum):
    """The purposes of a seed's independent random streams. The numbers are part of every stored result."""

    MODEL = 0
    OPTIMIZER = 1
    BATCHES = 2
    STEP = 3
    REFRESH = 4
    REVIEW = 5


class Optimizer(Component, ABC):
    """A method that steps. It calls the problem for the gradients it wants, and never scores itself."""

    scheduled: ClassVar[bool] = False  # whether it follows `schedule=`, through `tick.step_size`
    # If it follows no schedule but can warm its rate up: the setting for that, in steps. `compare` sets it.
    warmup_setting: ClassVar[str | None] = None
    projects: ClassVar[bool] = False  # whether it keeps to constraints, through `problem.project`

    def wrap(self, model: Model) -> Model:
        """The model that this method's `params` belong to, such as an ensemble of the chosen one."""
        return model

    def prepare(self, problem: Problem, budget: Budget, schedule: Schedule) -> Self:
        """On the host, before compiling: replace `auto` settings by numbers, or refuse the problem."""
        return self

    @abstractmethod
    def init(self, problem: Problem, params: Params, key: Array) -> State: ...

    @abstractmethod
    def step(self, problem: Problem, state: State, batch: Any, tick: Tick) -> tuple[State, Info]: ...

    @abstractmethod
    def params(self, state: State) -> Params:
        """The iterate to evaluate, save and attack, which need not be where gradients are taken."""

    def draw(self, rng: np.random.RandomState, size: int, batch_size: int) -> np.ndarray:
        """On the host: one epoch's rows, of shape (size // batch_size, batch_size). By default a shuffle."""
        return rng.permutation(size)[: size - size % batch_size].reshape(-1, batch_size)

    def period(self, budget: Budget) -> int | None:
        """The steps in a round. `refresh` runs before each round and `review` after it; never, for None."""
        return None

    def refresh(self, problem: Problem, state: State, key: Array) -> tuple[State, Scalar]:
        """Periodic work, such as a full gradient. Returns the new state and its cost in full gradients."""
        return state, 0.0

    def review(self, problem: Problem, state: State, key: Array) -> tuple[State, Scalar]:
        """Work that closes a round, ahead of any evaluation at that step. Returns what `refresh` does."""
        return state, 0.0

    def measure(self, problem: Problem, state: State) -> Metrics:
        """The method's own columns of metrics.csv."""
        return {}
