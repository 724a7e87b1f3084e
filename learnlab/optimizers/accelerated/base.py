"""The form that accelerated methods share: two sequences x and v, and a gradient taken between them."""

from abc import abstractmethod
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import optax
from jax import Array

from learnlab.interfaces import Budget, Info, Metrics, Params, Problem, Roles, Scalar, Schedule, Tick
from learnlab.interfaces.optimizer import entrywise_gain
from learnlab.optimizers import guarantees
from learnlab.optimizers.auto_rate import AutoRate


class AcceleratedState(NamedTuple):
    steps: Array
    t: Array  # the time of the underlying flow: t_0 plus the steps h so far
    x: Params  # the iterate to report
    v: Params
    bound: Array | None = None  # on the Lyapunov function's expectation, where that is logged
    preconditioner: optax.OptState = None

    @property
    def eval_params(self) -> Params:
        return self.x


class Accelerated(AutoRate, inherits=True):
    """y = x + w (v - x);  g = gradient at y;  x' = y - h sqrt(lr) g.

    A subclass gives the step h, the weight w and the update of v. The runner and the optax
    transformations both go through `start`, `point`, `direction` and `advance`.
    """

    follows_gradient = True
    scaled_by = "method"
    update_gain = entrywise_gain

    lyapunov: bool = False

    @abstractmethod
    def h(self, steps: Array) -> Scalar:
        """The size of the next step, after `steps` steps."""

    @abstractmethod
    def weight(self, h: Scalar, t: Scalar) -> Scalar:
        """The weight w of a step of size h that ends at time t."""

    @abstractmethod
    def next_v(self, h: Scalar, t: Scalar, x: Array, v: Array, g: Array) -> Array: ...

    @abstractmethod
    def energy(self, t: Scalar, gap: Scalar, v_squared_distance: Scalar) -> Scalar:
        """The Lyapunov function."""

    @abstractmethod
    def next_bound(self, h: Scalar, t: Scalar, bound: Array, noise: Scalar) -> Array:
        """What the theorem makes of a bound on the expected energy, over one step."""

    def prepare(self, problem: Problem, budget: Budget, schedule: Schedule) -> Self:
        method = super().prepare(problem, budget, schedule)
        if method.lyapunov:
            guarantees.require_smooth_convex(problem, method.lr)
        return method

    @property
    def start_time(self) -> Scalar:
        return 0.0

    def preconditioner(self, roles: Roles) -> optax.GradientTransformation:
        """What turns a gradient into the direction that the recurrence takes in its place."""
        return optax.identity()

    def direction(
        self, state: AcceleratedState, gradient: Params, roles: Roles
    ) -> tuple[Params, AcceleratedState]:
        """Precondition a gradient. Returns the state too, with the preconditioner's moved on."""
        direction, own = self.preconditioner(roles).update(gradient, state.preconditioner)
        return direction, state._replace(preconditioner=optax.tree.cast_like(own, state.preconditioner))

    def start(self, params: Params, roles: Roles = None) -> AcceleratedState:
        dtype = jnp.result_type(jnp.float32, *jax.tree.leaves(params))
        x, v = (jax.tree.map(jnp.array, params) for _ in range(2))  # copies, so that all can be donated
        own = self.preconditioner(roles).init(params)
        return AcceleratedState(jnp.zeros((), jnp.int32), jnp.array(self.start_time, dtype), x, v, None, own)

    def point(self, state: AcceleratedState) -> Params:
        """Where the next gradient is taken."""
        w = self.weight(*self._next(state))
        return jax.tree.map(lambda x, v: (x + w * (v - x)).astype(x.dtype), state.x, state.v)

    def advance(self, state: AcceleratedState, y: Params, gradient: Params) -> AcceleratedState:
        h, t = self._next(state)
        x = jax.tree.map(lambda y, g: (y - h * self.lr**0.5 * g).astype(y.dtype), y, gradient)
        v = jax.tree.map(
            lambda x, v, g: self.next_v(h, t, x, v, g).astype(v.dtype), state.x, state.v, gradient
        )
        return state._replace(steps=state.steps + 1, t=t, x=x, v=v)

    def init(self, problem: Problem, params: Params, key: Array) -> AcceleratedState:
        state = self.start(params, problem.roles())
        if not self.lyapunov:
            return state
        known = guarantees.constants(problem)
        bound = self.energy(state.t, known.start_gap, known.start_distance**2)
        return state._replace(bound=jnp.asarray(bound))

    def step(
        self, problem: Problem, state: AcceleratedState, batch: Any, tick: Tick
    ) -> tuple[AcceleratedState, Info]:
        y = self.point(state)
        loss, gradient = problem.gradient(y, batch, tick.key)
        h, t = self._next(state)
        direction, state = self.direction(state, gradient, problem.roles())
        advanced = self.advance(state, y, self.scaled(problem, direction))
        if state.bound is not None:
            noise = guarantees.constants(problem).noise
            advanced = advanced._replace(bound=self.next_bound(h, t, state.bound, noise))
        return advanced, Info(loss, h)

    def params(self, state: AcceleratedState) -> Params:
        return state.x

    def measure(self, problem: Problem, state: AcceleratedState) -> Metrics:
        if state.bound is None:
            return {}
        gap, distance = guarantees.gap(problem, state.x), guarantees.squared_distance(problem, state.v)
        return {"lyapunov": self.energy(state.t, gap, distance), "bound": state.bound}

    def _next(self, state: AcceleratedState) -> tuple[Array, Array]:
        h = jnp.asarray(self.h(state.steps.astype(state.t.dtype)), state.t.dtype)
        return h, state.t + h
