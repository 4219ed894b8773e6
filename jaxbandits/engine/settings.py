"""JAX's settings belong to a thread, so those of a call are carried to its other threads."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax

from ..numerics.tracing import epoch

_CHANGE_RESULTS = (
    "enable_x64",
    "threefry_partitionable",
    "default_matmul_precision",
    "default_prng_impl",
)
_CHECK_CODE = ("numpy_dtype_promotion", "numpy_rank_promotion")


class Settings(NamedTuple):
    values: dict[str, Any]

    @classmethod
    def current(cls) -> "Settings":
        names = *_CHANGE_RESULTS, *_CHECK_CODE
        values = {name: getattr(jax, name).value for name in names}
        return cls({name: getattr(x, "value", x) for name, x in values.items()})  # some are enums

    def changing_results(self) -> dict[str, Any]:
        return {f"jax_{name}": self.values[name] for name in _CHANGE_RESULTS}

    @contextlib.contextmanager
    def applied(self, *, jit: bool = True) -> Iterator[None]:
        """Apply the settings outside any trace. With `jit`, also lift `jax.disable_jit`."""
        with contextlib.ExitStack() as stack:
            for name, value in self.values.items():
                stack.enter_context(getattr(jax, name)(value))
            if jit:
                stack.enter_context(jax.disable_jit(False))
            stack.enter_context(jax.core.eval_context())
            yield


def inherited(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `function` so that it runs on another thread as it would on this one."""
    settings, number = Settings.current(), epoch.value

    def call(*args: Any) -> Any:
        with settings.applied(), epoch(number):
            return function(*args)

    return call
