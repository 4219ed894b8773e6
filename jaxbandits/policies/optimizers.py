"""An optimiser's learning rate is made a leaf, so that a sweep over it compiles once.

Optax keeps its settings in closures. `optax.inject_hyperparams` needs the function that makes an
optimiser, and a user gives a finished one, such as `optax.adam(0.1)`. So its functions are taken
apart into their code and the values that they close over, and put together when they are called.
"""

import sys
import types
from collections.abc import Callable
from typing import Any, TypeAlias

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, PyTree

from ..numerics.statics import Static, unwrap_static

Optimizer: TypeAlias = Any  # an `optax.GradientTransformation`, which is slow to import

_RATES = ("learning_rate", "step_size", "init_value")  # as Optax's closures and schedules call it


def checked(
    optimizer: Optimizer | None, default: Callable[[types.ModuleType], Optimizer]
) -> Optimizer:
    """Return the optimiser, or else `default(optax)`, with its learning rate as a leaf."""
    import optax  # slow to import, and needed only here

    if optimizer is None:
        optimizer = default(optax)
    if not isinstance(optimizer, optax.GradientTransformation):
        raise TypeError(f"optimizer must be like optax.adam(0.1), got {optimizer!r}")
    return _opened(optimizer, ())


def stepped(
    optimizer: Optimizer,
    weights: PyTree,
    state: PyTree,
    gradient: PyTree,
    loss: Array,
    loss_of: Callable[[PyTree], Array],
) -> tuple[PyTree, PyTree]:
    """Return the weights and the optimiser's state after a step. A line search needs the loss."""
    import optax

    extras = {"value": loss, "grad": gradient, "value_fn": loss_of}
    takes_extras = isinstance(optimizer, optax.GradientTransformationExtraArgs)
    with jax.numpy_dtype_promotion("standard"):  # Optax mixes its counts with floats
        steps, after = optimizer.update(gradient, state, weights, **extras if takes_extras else {})
        weights = optax.apply_updates(weights, steps)
    return weights, jax.tree.map(lambda old, new: jnp.asarray(new, old.dtype), state, after)


class OpenFunction(eqx.Module):
    """A function as a pytree, whose leaves are the rates that it closes over."""

    code: types.CodeType = eqx.field(static=True)
    module: str = eqx.field(static=True)
    parts: PyTree  # the closure by name, the defaults, and the defaults of keywords

    def __hash__(self) -> int:
        """Hash by identity, since a line search hands the function to `lax.while_loop`."""
        return id(self)

    def __call__(self, *args: PyTree, **keywords: PyTree) -> PyTree:
        closure, defaults, keyword_defaults = unwrap_static(self.parts)
        cells = tuple(types.CellType(closure[name]) for name in self.code.co_freevars)
        namespace = vars(sys.modules[self.module])
        function = types.FunctionType(self.code, namespace, None, defaults, cells)
        function.__kwdefaults__ = keyword_defaults
        return function(*args, **keywords)


def _opened(thing: PyTree, outer: tuple[types.FunctionType, ...]) -> PyTree:
    def open_leaf(path: jax.tree_util.KeyPath, leaf: PyTree) -> PyTree:
        if _is_from_optax(leaf) and leaf not in outer:
            cells = zip(leaf.__code__.co_freevars, leaf.__closure__ or (), strict=True)
            closure = {name: cell.cell_contents for name, cell in cells}
            parts = _opened((closure, leaf.__defaults__, leaf.__kwdefaults__), (*outer, leaf))
            return OpenFunction(leaf.__code__, leaf.__globals__["__name__"], parts)
        if isinstance(leaf, int | float):
            return float(leaf) if getattr(path[-1], "key", None) in _RATES else Static(leaf)
        return leaf

    return jax.tree.map_with_path(open_leaf, thing)


def _is_from_optax(thing: object) -> bool:
    module = thing.__globals__.get("__name__", "") if isinstance(thing, types.FunctionType) else ""
    return module.startswith("optax.")
