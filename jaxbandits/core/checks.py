"""Checks of arguments on the host, and the limits that they enforce."""

import difflib
import math
import numbers
from collections.abc import Iterable

import jax
import numpy as np
from numpy.typing import ArrayLike

from . import memory

MAX_ARMS = 10_000_000
MAX_DEPTH = 64
MAX_ROUNDS = 2_000_000_000  # counts are 32-bit
NEVER = 2**31 - 1  # a round after any horizon
MAX_RECORDS = 100_000_000  # the rounds that are kept of one run
MAX_CELLS = 100_000
MAX_SEEDS = 100_000_000
MAX_MAGNITUDE = 1e18  # float32 still holds a square, or a sum over every round


def integer(name: str, value: object, low: int = 1, high: int = 2**31 - 1) -> int:
    """Return a whole number in [low, high]. Floats such as 1e6 count."""
    value = _scalar(name, value)
    if not math.isfinite(value) or value != int(value):
        raise ValueError(f"{name} must be a whole number, got {value!r}")
    if value < low:
        raise ValueError(f"{name} must be at least {low:,}, got {int(value):,}")
    if value > high:
        raise ValueError(f"{name} must be at most {high:,}, got {int(value):,}")
    return int(value)


def number(name: str, value: object, low: float = -math.inf, high: float = math.inf) -> float:
    """Return a finite number in [low, high]. A traced one, for `rollout`, cannot be checked."""
    if isinstance(value, jax.core.Tracer) and value.shape == ():
        return value  # type: ignore[return-value]
    value = float(_scalar(name, value))
    if not abs(value) <= MAX_MAGNITUDE:
        raise ValueError(f"{name} must be finite and within ±{MAX_MAGNITUDE:g}, got {value!r}")
    if not low <= value <= high:
        bounds = f"at least {low:g}" if high == math.inf else f"in [{low:g}, {high:g}]"
        raise ValueError(f"{name} must be {bounds}, got {value!r}")
    return value


def positive(name: str, value: object, high: float = math.inf) -> float:
    if isinstance(value := number(name, value), float) and value < 1 / MAX_MAGNITUDE:
        raise ValueError(f"{name} must be above 0, got {value!r}")
    return number(name, value, 0, high)


def array(name: str, values: ArrayLike, ndim: int) -> np.ndarray:
    """Return a finite, non-empty float64 copy with `ndim` axes."""
    require_unmasked(name, values)
    try:
        result = np.array(values, dtype=np.float64)
    except jax.errors.TracerArrayConversionError:
        raise traced(name) from None
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from None
    if result.ndim != ndim or result.size == 0:
        raise ValueError(f"{name} must be a non-empty {ndim}-D array, got the shape {result.shape}")
    everywhere(name, result, np.abs(result) <= MAX_MAGNITUDE, "be finite and within ±1e18")
    return result


def probabilities(name: str, values: ArrayLike, ndim: int) -> np.ndarray:
    """As `array`, for numbers in [0, 1]."""
    result = array(name, values, ndim)
    everywhere(name, result, (result >= 0) & (result <= 1), "lie in [0, 1]")
    return result


def spreads(given: ArrayLike) -> np.ndarray:
    """Return the standard deviations of a tree's levels, from the root to the arms."""
    values = array("spreads", given, 1)
    everywhere("spreads", values, (values >= 0) & (values <= 1e9), "lie in [0, 1e9]")
    return values


def require_unmasked(name: str, values: object, outer: tuple[int, ...] = ()) -> None:
    """Refuse masked values, since NumPy drops a mask as it converts and would use them."""
    if np.ma.isMaskedArray(values) and np.ma.is_masked(values):
        index = ", ".join(map(str, (*outer, *np.argwhere(np.ma.getmaskarray(values))[0])))
        entry = f"{name}[{index}]" if index else name
        raise ValueError(f"{entry} is masked: give it a value, or leave it out")
    if isinstance(values, list | tuple) and not set(map(type, values)) <= {float, int}:
        for place, value in enumerate(values):
            require_unmasked(name, value, (*outer, place))


def everywhere(name: str, values: np.ndarray, holds: np.ndarray, demand: str) -> None:
    """Name the first element for which `holds` is false."""
    if not holds.all():
        where = np.unravel_index(np.argmin(holds), holds.shape)
        index = ", ".join(map(str, where))
        raise ValueError(f"{name} must {demand}, but {name}[{index}] is {values[where]:g}")


def require_32_bits(what: str, values: object) -> None:
    """Refuse a pytree with a whole number that would wrap around in the simulator's 32 bits."""
    for path, leaf in jax.tree.leaves_with_path(values):
        if isinstance(leaf, jax.core.Tracer):
            continue
        if isinstance(leaf, int) or getattr(leaf, "dtype", None) in ("int64", "uint64"):
            held = np.iinfo(np.uint32 if getattr(leaf, "dtype", None) == "uint64" else np.int32)
            whole = np.ravel(np.asarray(leaf))
            for value in whole[(whole < held.min) | (whole > held.max)]:
                raise ValueError(
                    f"{what}{jax.tree_util.keystr(path)} holds {value:,}, which does not fit the "
                    "32 bits that whole numbers have in a run. Give it as a float."
                )


def require_memory(what: str, n_bytes: int) -> None:
    if n_bytes > (total := memory.total()):
        raise ValueError(
            f"{what} need about {n_bytes / 1e9:,.0f} GB, and this machine has {total / 1e9:,.0f} GB"
        )


def choice(name: str, value: object, options: Iterable[str]) -> str:
    options = list(options)
    if isinstance(value, str) and value in options:
        return value
    close = difflib.get_close_matches(str(value).lower(), options, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    raise ValueError(f"unknown {name} {value!r}.{hint} The choices are: {', '.join(options)}")


def seeds(given: ArrayLike) -> np.ndarray:
    """Return the seed values, from a count or from the values themselves."""
    require_unmasked("seeds", given)
    if isinstance(given, jax.core.Tracer):
        raise traced("seeds")
    if not isinstance(given, range) and np.ndim(given) == 0:
        return np.arange(integer("seeds", given, high=MAX_SEEDS))
    integer("the number of seeds", len(given), high=MAX_SEEDS)  # type: ignore[arg-type]
    values = np.asarray(given)
    if (
        values.ndim != 1
        or values.dtype.kind not in "iu"
        or not 0 <= values.min() <= values.max() < 2**63
    ):
        raise ValueError("seeds must be a count, or a list of whole numbers from 0 to 2**63 - 1")
    distinct, times = np.unique(values, return_counts=True)
    if times.max() > 1:
        raise ValueError(f"seeds must differ, but {distinct[times.argmax()]} is there twice")
    return values.astype(np.int64)


def traced(name: str) -> TypeError:
    return TypeError(
        f"{name} is traced by jit, vmap or grad, and must be known on the host. Make the policy or "
        "the instance outside, and pass it in as a pytree"
    )


def _scalar(name: str, value: object) -> float:
    require_unmasked(name, value)
    if isinstance(value, jax.core.Tracer):
        raise traced(name)
    if hasattr(value, "item") and getattr(value, "shape", None) == ():
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, got {value!r}")
    return value  # type: ignore[return-value]


def variable_name(owner: str, name: object) -> None:
    """Refuse a name that a variable of a result's file cannot have."""
    if not isinstance(name, str) or name != name.strip() or name in ("", ".") or "/" in name:
        raise ValueError(f"{owner}'s name must be text with no slash or outer space: {name!r}")
