"""The contracts of an optimizer and of its learning rate schedule."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, Generic, Literal, NamedTuple, Self

import jax
import numpy as np
import optax
from jax import Array
from typing_extensions import TypeVar

from learnlab.errors import Refusal
from learnlab.interfaces.declarations import Declaring
from learnlab.interfaces.model import Model
from learnlab.interfaces.problem import Facts, Problem, known
from learnlab.interfaces.roles import Role
from learnlab.interfaces.types import Budget, Metrics, Params, Scalar, State

P = TypeVar("P", bound=Problem, default=Problem)
_STEPPING = {"init", "start", "step", "move", "refresh", "review", "measure", "correction", "visit"}


class Schedule(Declaring, ABC):
    def prepare(self, problem: Problem, budget: Budget) -> Self:
        """Replace `auto` settings by numbers, or refuse."""
        return self

    @abstractmethod
    def __call__(self, lr: Scalar, step: Array) -> Scalar:
        """The learning rate at `step`, which counts from 0."""

    def stable_until(self) -> int | None:
        """Once prepared, if it ends in a decay: the steps before that, which a longer run would take too."""
        return None

    def safe_rate(self, facts: Facts) -> float:
        """What `optimizer.lr=auto` means under this schedule."""
        return 1 / known(facts.smoothness, "optimizer.lr", "smoothness L")


class Tick(NamedTuple):
    """What the engine hands to one step."""

    step: Array  # steps already taken
    key: Array  # depends on the seed and the step alone
    schedule: Schedule
    is_ordinary: bool = False  # whether the step is compiled only for those without `has_occasional_work`

    def step_size(self, lr: Scalar) -> Scalar:
        return self.schedule(lr, self.step)


class Info(NamedTuple):
    """What one step hands back."""

    loss: Scalar  # of the batch, for the progress display
    step_size: Scalar  # NaN if no one number describes the step
    # The least that the step is charged, in gradients of its batch. The engine counts each pass through the
    # model, so only a method that computes on the examples themselves needs to set it.
    gradients: int | Array = 1


# Takes the state as NumPy arrays of its own, and each step's rows. Its `Info` has sums, and the last step
# size.
HostSteps = Callable[[State, np.ndarray], tuple[State, Info]]


# Runs the compiled `Optimizer.step` from a state, on the step's batch. Returns the next state and the loss.
CompiledStep = Callable[[State], tuple[State, float]]


class HostOptimizer(ABC):
    """The part of a method that runs outside JAX, for one trial. Its states have a leading trial axis."""

    @abstractmethod
    def start(self, state: State) -> State:
        """Begin a new run, where `restore` continues one."""

    @abstractmethod
    def step(self, state: State, step: int, compiled: CompiledStep) -> State:
        """Take one step, calling `compiled` at least once."""

    @abstractmethod
    def arrays(self) -> dict[str, np.ndarray]:
        """All that it remembers, for a checkpoint."""

    @abstractmethod
    def restore(self, arrays: dict[str, np.ndarray]) -> None: ...

    @abstractmethod
    def state_bytes(self) -> int:
        """The size of what it remembers besides the parameters."""


def entrywise_gain(optimizer: Any, role: Role, fan_in: int, fan_out: int) -> float | None:
    """`Optimizer.update_gain`, for a method that treats each entry alone, as SGD and Adam do."""
    return math.sqrt(fan_in * fan_out)


class Optimizer(Declaring, ABC, Generic[P]):
    """An optimization method. It asks the problem for the gradients it needs, and never evaluates itself.

    One that `requires` more than any problem offers names that kind, as in `Optimizer[EmpiricalRisk]`.
    """

    scheduled: ClassVar[bool] = False  # whether it follows `schedule=`, through `tick.step_size`
    # If it follows no schedule but can warm up: the key for that, in steps. `compare` sets it.
    warmup_setting: ClassVar[str | None] = None
    projects: ClassVar[bool] = False  # whether it keeps to constraints, through `problem.project`
    fixed_units: ClassVar[bool] = (
        True  # whether each parameter keeps its role, so that averages mean something
    )
    # Whether it takes an l1 penalty by its proximal map. The problem's facts are then those of the rest.
    proximal: ClassVar[bool] = False
    # Whether it leaves a batch's inputs to the problem, and so can be given sparse ones.
    takes_sparse: ClassVar[bool] = True
    # Who applies `optimizer.lr_scale`: the method, through `scaled`; the engine, to each step's change in
    # `params`; or nobody, where that would break the method.
    scaled_by: ClassVar[Literal["method", "engine", "nobody"]] = "engine"
    runs_on_host: ClassVar[bool] = False  # whether it has `on_host`; its trials then run one at a time

    _lr_scale: dict[str, Scalar] | None = None

    def __init_subclass__(cls, inherits: bool = False) -> None:
        """A subclass may step in any way. So what its parents declare of their steps is off, unless it
        declares that again, or says that it `inherits`."""
        super().__init_subclass__()
        if "step" in vars(cls) and "scaled_by" not in vars(cls) and cls.scaled_by == "method":
            cls.scaled_by = "engine"
        reset: dict[str, Any] = {"update_gain": Optimizer.update_gain}
        reset |= {"proximal": False, "takes_sparse": False} if _STEPPING & vars(cls).keys() else {}
        for name in () if inherits else reset.keys() - vars(cls).keys():
            setattr(cls, name, reset[name])

    @property
    def unwrapped(self) -> "Optimizer[Any]":
        """The one that the config names, where learnlab has put this one around it."""
        return self

    @property
    def role_factors(self) -> dict[str, Scalar]:
        """`optimizer.lr_scale`: what multiplies the updates of some roles."""
        return self._lr_scale or {}

    def scaled(self, problem: Problem, updates: Params) -> Params:
        """Multiply each array by its role's factor."""
        factors = self.role_factors
        if not factors:
            return updates
        return jax.tree.map(lambda own, role: factors.get(role.name, 1) * own, updates, problem.roles())

    def scaled_step(self, problem: P, state: State, batch: Any, tick: Tick) -> tuple[State, Info]:
        """What the engine calls: `step`, with `optimizer.lr_scale` applied."""
        stepped, info = self.step(problem, state, batch, tick)
        if not self.role_factors or self.scaled_by == "method":
            return stepped, info
        old, new = self.params(state), self.params(stepped)
        moved = problem.project(optax.tree.add(old, self.scaled(problem, optax.tree.sub(new, old))))
        replacements = dict(zip(map(id, jax.tree.leaves(new)), jax.tree.leaves(moved), strict=True))
        if not replacements.keys() <= set(map(id, jax.tree.leaves(stepped))):
            raise Refusal(
                f"optimizer.lr_scale cannot reach the updates of {type(self).__name__}, whose state does not "
                'hold its parameters. Set scaled_by = "method" there, and pass its updates through `scaled`.'
            )
        return jax.tree.map(lambda leaf: replacements.get(id(leaf), leaf), stepped), info

    def wrap(self, model: Model) -> Model:
        """The model that this method's `params` belong to, such as an ensemble of the chosen one."""
        return model

    def prepare(self, problem: P, budget: Budget, schedule: Schedule) -> Self:
        """On the host, before compiling: replace `auto` settings by numbers, or refuse the problem."""
        return self

    def uses_spectrum(self, budget: Budget) -> bool:
        """Whether `prepare` may read L or mu from the problem's facts. For a linear model they cost X'X."""
        return True

    def stable_at(self, curvature: Callable[[], float]) -> Self:
        """For `train.limit_lr`: with a learning rate that is stable at this batch curvature."""
        return self

    def update_gain(self, role: Role, fan_in: int, fan_out: int) -> float | None:
        """Its rule for muP: the length of x @ update, for a unit input x that the gradient was made from.

        Only the dependence on the shape matters, at gradient entries of a fixed size. An update that treats
        each entry alone has sqrt(fan_in * fan_out), and an orthogonal one has 1. None has it measured.
        """
        return None

    def fills(self, slot: str) -> bool:
        """Whether it overrides this method."""
        return getattr(type(self), slot) is not getattr(Optimizer, slot)

    def max_lr(self, problem: P) -> float:
        """Once prepared: the greatest learning rate that it accepts. `compare` searches no higher."""
        return math.inf

    @abstractmethod
    def init(self, problem: P, params: Params, key: Array) -> State:
        """Return the initial state: any pytree whose shapes and dtypes never change."""

    @abstractmethod
    def step(self, problem: P, state: State, batch: Any, tick: Tick) -> tuple[State, Info]:
        """Take one step. `problem.gradient` applies gradient clipping and accumulation."""

    @abstractmethod
    def params(self, state: State) -> Params:
        """The iterate to evaluate, save and attack, which need not be where gradients are taken."""

    def draw(self, rng: np.random.RandomState, size: int, batch_size: int) -> np.ndarray:
        """On the host: one epoch's rows, of shape (size // batch_size, batch_size). By default a shuffle."""
        return rng.permutation(size)[: size - size % batch_size].reshape(-1, batch_size)

    def host_steps(self, problem: P) -> HostSteps | None:
        """A quicker way for a CPU to take many steps, outside JAX. It must agree with `step` to rounding."""
        return None

    def on_host(self, problem: P, state: State, seed: int) -> HostOptimizer:
        """If it `runs_on_host`: what drives the compiled steps, starting from this state."""
        raise NotImplementedError

    def has_occasional_work(self, step: int) -> bool:
        """On the host: whether `step` may take a branch that most steps skip, such as a factorization.

        A GPU waits for the host at each branch. So if a method overrides this, its other steps are compiled
        apart, with `tick.is_ordinary`, under which it leaves the branch out.
        """
        return False

    def period(self, budget: Budget) -> int | None:
        """The steps in a round. `refresh` runs before each round and `review` after it; never, for None."""
        return None

    def refresh(self, problem: P, state: State, key: Array) -> tuple[State, Scalar]:
        """Periodic work, such as a full gradient.

        Returns the new state, and the least that it is charged in full gradients: see `Info.gradients`.
        """
        return state, 0.0

    def review(self, problem: P, state: State, key: Array) -> tuple[State, Scalar]:
        """Work that closes a round, ahead of any evaluation at that step. Returns what `refresh` does."""
        return state, 0.0

    def measure(self, problem: P, state: State) -> Metrics:
        """The method's own columns of metrics.csv."""
        return {}
