"""Making and calling a user's Equinox model, and fitting it to the latest outcomes."""

import inspect
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from ...core import checks
from ...core.observations import Feedback
from ...core.problem import Problem
from ...core.stored_names import stored_as
from ...numerics.arrays import narrow_dtype
from ...numerics.bits import derived, key_of, shifted, threefry
from .. import optimizers

Model: TypeAlias = PyTree  # a callable Equinox module
MakeModel = Callable[..., Model]

_MOST_ROWS = 2**24
_LARGEST_MINIBATCH = 2**14
_NO_LAYER = (
    "its model does not end in an eqx.nn.Linear on a vector, so its last hidden layer is not "
    "known. Give hidden=, a function (model, x) that returns it"
)


class Buffer(NamedTuple):
    """A ring of the latest outcomes."""

    inputs: Float[Array, "row input"]
    outputs: Int[Array, " row"]  # which of the model's outputs each reward belongs to
    rewards: Float[Array, " row"]
    entered: Int[Array, ""]  # the number of outcomes so far

    @classmethod
    def empty(cls, size: int, problem: Problem) -> "Buffer":
        inputs = jnp.zeros((size, input_size(problem)), jnp.float32)
        return cls(inputs, jnp.zeros(size, jnp.int32), jnp.zeros(size, jnp.float32), jnp.int32(0))

    @property
    def filled(self) -> Int[Array, ""]:
        return jnp.minimum(self.entered, len(self.rewards))

    def plus(self, x: Array, output: Array, reward: Array) -> "Buffer":
        row = self.entered % len(self.rewards)
        inputs, outputs, rewards = (
            lax.dynamic_update_index_in_dim(old, new, row, 0)
            for old, new in zip(self[:3], (x, output, reward), strict=True)
        )
        return Buffer(inputs, outputs, rewards, self.entered + 1)


class Learner(NamedTuple):
    model: Model
    optimizer: PyTree  # its state
    loss: Float[Array, ""]  # of the latest minibatch
    diverged: Bool[Array, ""]
    key: PRNGKeyArray  # for the next minibatch


def example_of(feedback: Feedback) -> tuple[Array, Array, Array]:
    """Turn feedback into a row of the buffer."""
    output = feedback.action if feedback.features is None else jnp.int32(0)
    return inputs_of(feedback.context, feedback.features), output, feedback.reward


@stored_as("Training")
class Training(eqx.Module):
    make_model: MakeModel
    optimizer: optimizers.Optimizer
    train_every: int
    steps: int
    batch_size: int = eqx.field(static=True)
    buffer_size: int = eqx.field(static=True)

    @classmethod
    def checked(
        cls,
        make_model: MakeModel,
        optimizer: optimizers.Optimizer | None,
        train_every: int,
        steps: int,
        batch_size: int,
        buffer_size: int,
    ) -> "Training":
        _require_maker(make_model)
        return cls(
            make_model,
            optimizers.checked(optimizer, lambda optax: optax.adam(0.01)),
            checks.integer("train_every", train_every),
            checks.integer("steps", steps),
            checks.integer("batch_size", batch_size, high=_LARGEST_MINIBATCH),
            checks.integer("buffer_size", buffer_size, high=_MOST_ROWS),
        )

    def start(self, problem: Problem, key: PRNGKeyArray) -> tuple[Learner, Buffer]:
        model = _made(self.make_model, key, problem)
        state = self.optimizer.init(eqx.filter(model, eqx.is_inexact_array))
        learner = Learner(model, state, jnp.float32(0), jnp.bool_(False), shifted(key, 1, 0))
        return learner, Buffer.empty(self.buffer_size, problem)

    def is_due(self, buffer: Buffer) -> Bool[Array, ""]:
        return buffer.entered % self.train_every == 0

    def trained(self, learner: Learner, buffer: Buffer) -> Learner:
        """Return the learner after its steps on the squared error, if they are due."""
        weights, rest = eqx.partition(learner.model, eqx.is_inexact_array)

        def step(_: Array, now: Learner) -> Learner:
            places = lax.iota(jnp.int32, self.batch_size)
            bits = threefry(now.key, 0, places)[0] % buffer.filled.astype(jnp.uint32)
            inputs, outputs, rewards = (x[bits.astype(jnp.int32)] for x in buffer[:3])
            keys = jax.vmap(lambda place: shifted(now.key, 1, place))(places)

            def loss_of(weights: Model) -> Array:
                model = eqx.combine(weights, rest)
                means = jax.vmap(lambda x, key: output(model, x, key))(inputs, keys)
                played = lax.broadcasted_iota(jnp.int32, means.shape, 1) == outputs[:, None]
                return jnp.square(jnp.where(played, means, 0).sum(axis=1) - rewards).mean()

            loss, gradient = jax.value_and_grad(loss_of)(now.model)
            weights, state = optimizers.stepped(
                self.optimizer, now.model, now.optimizer, gradient, loss, loss_of
            )
            diverged = now.diverged | ~jnp.isfinite(loss)
            return Learner(weights, state, loss, diverged, key_of(*derived(now.key, 1, 0)))

        steps = jnp.where(self.is_due(buffer), self.steps, 0)
        learner = lax.fori_loop(jnp.int32(0), steps, step, learner._replace(model=weights))
        return learner._replace(model=eqx.combine(learner.model, rest))


def _require_maker(make_model: object) -> None:
    if not callable(make_model) or any(map(eqx.is_array, jax.tree.leaves(make_model))):
        raise TypeError(
            "make_model must be a function from a key to a model, so that each run has its own, "
            f"such as lambda key: eqx.nn.MLP(2, 5, 32, 2, key=key); got {type(make_model).__name__}"
        )


def _made(make_model: MakeModel, key: PRNGKeyArray, problem: Problem) -> Model:
    """Make a model in 32 bits, whose input and output fit the problem."""
    parameter = inspect.signature(make_model).parameters.get("key")
    is_keyword = parameter is not None and parameter.kind is parameter.KEYWORD_ONLY
    model = make_model(key=key) if is_keyword else make_model(key)
    if not (isinstance(model, eqx.Module) and callable(model)):
        raise ValueError(
            f"make_model must return a callable Equinox module, not {type(model).__name__}"
        )
    if not any(map(eqx.is_inexact_array, jax.tree.leaves(model))):
        raise ValueError("its model has no weights to train")
    model = jax.tree.map(lambda x: x.astype(narrow_dtype(x.dtype)) if eqx.is_array(x) else x, model)
    _require_fit(model, key, problem)
    return model


def input_size(problem: Problem) -> int:
    return problem.context_dim + problem.feature_dim


def inputs_of(context: Array | None, features: Array | None) -> Array:
    """Join the context and then the features, for one arm or for each."""
    if features is None or context is None:
        return jnp.asarray(context if features is None else features)
    context = jnp.broadcast_to(context, (*features.shape[:-1], len(context)))
    return jnp.concatenate([context, features], axis=-1)


def output(model: Model, x: Array, key: PRNGKeyArray | None = None) -> Float[Array, " output"]:
    """Call the model. With a key it is being trained, and its dropout is on."""
    return jnp.ravel(_called(model, x, key)).astype(jnp.float32)


def last_hidden(
    model: Model, x: Array, hidden: Callable[..., Array] | None
) -> Float[Array, " unit"]:
    """Return `hidden(model, x)`, or what the model hands to the last `eqx.nn.Linear` it calls."""
    if hidden is None:
        if not _is_vector(layer := _handed_last(model, x)):
            raise ValueError(_NO_LAYER)
    elif not _is_vector(layer := hidden(eqx.nn.inference_mode(model), x)):
        raise ValueError(f"hidden must return a vector, not {layer!r}")
    try:
        return layer.astype(jnp.float32) * 1
    except jax.errors.UnexpectedTracerError:  # it was called inside the model's own vmap or scan
        raise ValueError(_NO_LAYER) from None


def _is_vector(value: object) -> bool:
    return getattr(value, "ndim", None) == 1


def _handed_last(model: Model, x: Array) -> PyTree:
    handed: list[Array | None] = [None]
    tapped = jax.tree.map(
        lambda part: _Tap(part, handed.append) if _is_linear(part) else part,
        model,
        is_leaf=_is_linear,
    )
    _called(tapped, x, None)
    return handed[-1]


class _Tap(eqx.Module):
    layer: eqx.nn.Linear
    report: Callable[[Array], None]

    def __call__(self, x: Array, *, key: PRNGKeyArray | None = None) -> Array:
        self.report(x)
        return self.layer(x)

    def __getattr__(self, name: str) -> object:
        return getattr(object.__getattribute__(self, "layer"), name)


def _is_linear(part: object) -> bool:
    return isinstance(part, eqx.nn.Linear)


def _called(model: Model, x: Array, key: PRNGKeyArray | None) -> Array:
    if key is None:
        model = eqx.nn.inference_mode(model)
    takes_key = "key" in inspect.signature(type(model).__call__).parameters
    return model(x, key=key) if takes_key else model(x)


def _require_fit(model: Model, key: PRNGKeyArray, problem: Problem) -> None:
    parts = ["the context"] * bool(problem.context_dim)
    parts += ["an arm's features"] * bool(problem.feature_dim)
    given = f"{' and then '.join(parts)}, a vector of length {input_size(problem)}"
    x = jax.ShapeDtypeStruct((input_size(problem),), jnp.float32)
    try:
        result = jax.eval_shape(lambda x: _called(model, x, key), x)
    except (TypeError, ValueError, RuntimeError) as error:
        if isinstance(error, jax.errors.JAXTypeError):
            raise
        raise ValueError(f"its model fails on {given}: {error}") from error
    shape = getattr(result, "shape", None)
    if shape not in (((), (1,)) if problem.feature_dim else ((problem.n_arms,),)):
        wanted = f"one number for each of the {problem.n_arms:,} arms"
        got = f"a {type(result).__name__}" if shape is None else f"the shape {shape}"
        raise ValueError(
            f"its model is given {given}, and its output must be "
            f"{'one number' if problem.feature_dim else wanted}, not {got}"
        )
