"""Policies in which each run trains its own copy of a network."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from ...core import checks
from ...core.capabilities import Capabilities
from ...core.observations import Feedback, Obs
from ...core.policy import Policy
from ...core.problem import Problem
from ...core.signals import signal
from ...core.stored_names import stored_as
from ...numerics.arrays import when
from ...numerics.draws import normal, uniform
from ...numerics.regression import Regression
from ..optimizers import Optimizer
from ..rules.simple import Schedule
from . import networks
from .networks import Buffer, Learner, MakeModel, Model, Training, example_of
from .scored import Scored

Hidden = Callable[[Model, Array], Array]

_DIVERGED = signal("had a loss that is NaN or infinite: lower the learning rate, or rescale")


class State(NamedTuple):
    learner: Learner
    buffer: Buffer
    heads: Regression | None = None  # one for each output of the model, on the first axis

    @property
    def model(self) -> Model:
        return self.learner.model

    @property
    def loss(self) -> Float[Array, ""]:
        return self.learner.loss


class _Neural(Scored):
    training: Training

    def check(self, problem: Problem) -> None:
        if not networks.input_size(problem):
            raise ValueError(
                "its model needs contexts, or features of the arms, and this environment has none"
            )

    def select(self, state: State, key: PRNGKeyArray, obs: Obs) -> tuple[State, Array]:
        state, arm = super().select(state, key, obs)
        return state, jnp.where(state.learner.diverged, _DIVERGED, arm)

    def capabilities(self, inherited: Capabilities) -> Capabilities:
        return Capabilities(scores=self._shown_scores)


def _by_arm(outputs: Callable[[Array], Array], obs: Obs) -> Float[Array, " arm"]:
    inputs = networks.inputs_of(obs.context, obs.features)
    return outputs(inputs) if obs.features is None else jax.vmap(outputs)(inputs)[:, 0]


@stored_as("NeuralGreedy")
class NeuralGreedy(_Neural):
    epsilon: float | Schedule

    def init(self, problem: Problem, key: PRNGKeyArray) -> State:  # type: ignore[override]
        return State(*self.training.start(problem, key))

    def _scores(self, state: State, key: PRNGKeyArray, obs: Obs) -> Float[Array, " arm"]:
        epsilon = self.epsilon(obs.clock) if callable(self.epsilon) else self.epsilon
        means = _by_arm(lambda x: networks.output(state.model, x), obs)
        scores = jnp.where(uniform(key) < epsilon, 0, means)  # ties break uniformly
        return jnp.where(jnp.isnan(epsilon), jnp.nan, scores)

    def update(self, state: State, feedback: Feedback, problem: Problem) -> State:
        buffer = state.buffer.plus(*example_of(feedback))
        return State(self.training.trained(state.learner, buffer), buffer)


@stored_as("NeuralLinear")
class NeuralLinear(_Neural):
    v: float
    ridge: float
    hidden: Hidden | None

    def init(self, problem: Problem, key: PRNGKeyArray) -> State:  # type: ignore[override]
        learner, buffer = self.training.start(problem, key)
        (dim,) = jax.eval_shape(lambda x: self._basis(learner.model, x), buffer.inputs[0]).shape
        n_heads = 1 if problem.feature_dim else problem.n_arms
        heads = jax.vmap(lambda: Regression.empty(dim, self.ridge), axis_size=n_heads)()
        return State(learner, buffer, heads)

    def _scores(self, state: State, key: PRNGKeyArray, obs: Obs) -> Float[Array, " arm"]:
        assert state.heads is not None
        noise = self.v * normal(key, state.heads.scales.value.shape)
        thetas = jax.vmap(Regression.solve)(state.heads, noise)
        return _by_arm(lambda x: (thetas * self._basis(state.model, x)[None]).sum(axis=1), obs)

    def update(self, state: State, feedback: Feedback, problem: Problem) -> State:
        x, output, reward = example_of(feedback)
        buffer = state.buffer.plus(x, output, reward)
        head = jax.tree.map(lambda heads: heads[output], state.heads)
        head = head.plus(self._basis(state.model, x), reward)
        heads = jax.tree.map(lambda heads, new: heads.at[output].set(new), state.heads, head)
        learner = self.training.trained(state.learner, buffer)

        def refit(loop: tuple[PyTree, Array]) -> tuple[PyTree, Array]:
            return self._refitted(loop[0], learner.model, buffer, loop[1]), jnp.int32(0)

        # All of the fit must depend on a value that the loop changes, here the number of rows.
        # XLA would otherwise move it out of the loop, and so compute it in every round.
        heads, _ = when(self.training.is_due(buffer), refit, (heads, buffer.filled))
        return State(learner, buffer, heads)

    def _refitted(self, heads: Regression, model: Model, buffer: Buffer, rows: Array) -> Regression:
        is_filled = lax.iota(jnp.int32, len(buffer.rewards)) < rows
        inputs = jnp.where(is_filled[:, None], buffer.inputs, 0)
        bases = jax.vmap(lambda x: self._basis(model, x))(inputs)

        def fitted(output: Array) -> Regression:
            own = is_filled & (buffer.outputs == output)
            rewards = jnp.where(own, buffer.rewards, 0)
            return Regression.fitted(jnp.where(own[:, None], bases, 0), rewards, self.ridge)

        return lax.map(fitted, lax.iota(jnp.int32, len(heads.scales.value)))

    def _basis(self, model: Model, x: Array) -> Float[Array, " basis"]:
        """Return the last hidden layer, and a 1 for the intercept."""
        layer = networks.last_hidden(model, x, self.hidden)
        return jnp.append(layer, jnp.float32(1))


def neural_greedy(
    make_model: MakeModel,
    *,
    optimizer: Optimizer | None = None,
    epsilon: float | Schedule = 0.05,
    train_every: int = 4,
    steps: int = 1,
    batch_size: int = 32,
    buffer_size: int = 2048,
) -> Policy:
    """Play uniformly with probability `epsilon`, and otherwise the arm that a network rates best.

    A model whose `__call__` has a `key` gets one in training, and chooses in inference mode, so
    dropout works. Layers with a running state, such as `BatchNorm`, do not. A metric is shown
    `state.model` and `state.loss`. A loss that is not finite stops the call.

    Args:
        make_model: From a key to an Equinox model. If arms have features, it maps the context (if
            any) and one arm's features, joined, to one number. If not, it maps the context to a
            number for each arm.
        optimizer: Any optax optimiser, by default `optax.adam(0.01)`, for the squared error.
        epsilon: A number, or a function of the rounds whose outcome is known, such as an optax
            schedule.
        train_every: The outcomes between two trainings.
        steps: The optimiser's steps in a training.
        batch_size: The outcomes in a step, drawn from the buffer with replacement. At most 16,384.
        buffer_size: How many of the latest outcomes are kept, at most 2^24.

    Examples:
        >>> import equinox as eqx
        >>> env = jb.envs.wheel(0.5)
        >>> policy = jb.policies.neural_greedy(lambda key: eqx.nn.MLP(2, 5, 32, 2, key=key))
        >>> jb.trace(env, policy, horizon=20)["action"].shape
        (20,)
    """
    return NeuralGreedy(
        Training.checked(make_model, optimizer, train_every, steps, batch_size, buffer_size),
        epsilon if callable(epsilon) else checks.number("epsilon", epsilon, 0, 1),
    )


def neural_linear(
    make_model: MakeModel,
    *,
    optimizer: Optimizer | None = None,
    v: float = 1,
    ridge: float = 1,
    hidden: Hidden | None = None,
    train_every: int = 50,
    steps: int = 50,
    batch_size: int = 32,
    buffer_size: int = 2048,
) -> Policy:
    """Play linear Thompson sampling on a network's last hidden layer, with an intercept.

    Each output of the model has a ridge regression, which learns from every outcome and is fitted
    to the buffer afresh after each training. Other arguments are those of `neural_greedy`.

    Args:
        hidden: `hidden(model, x)` gives that layer, as a vector. By default it is what the model
            hands to the last `eqx.nn.Linear` that it calls.

    Examples:
        >>> import equinox as eqx
        >>> env = jb.envs.wheel(0.5)
        >>> policy = jb.policies.neural_linear(lambda key: eqx.nn.MLP(2, 5, 32, 2, key=key), v=0.5)
        >>> jb.trace(env, policy, horizon=20)["action"].shape
        (20,)

    Riquelme, Tucker and Snoek (2018), with the noise's size `v` given, where they estimate it.
    """
    if hidden is not None and not callable(hidden):
        raise TypeError(f"hidden must be a function (model, x), got {hidden!r}")
    return NeuralLinear(
        Training.checked(make_model, optimizer, train_every, steps, batch_size, buffer_size),
        checks.number("v", v, low=0),
        checks.positive("ridge", ridge),
        hidden,
    )
