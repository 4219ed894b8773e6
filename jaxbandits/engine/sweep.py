"""Makes grids of environments or of policies."""

import dataclasses
import itertools
import math
import numbers
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from ..core import checks
from ..core.sweeps import Label, Sweep, cells_of

# The result has dimensions and variables of these names.
_TAKEN = frozenset(
    {"policy", "seed", "t", "arm", "regret", "realized_regret", "pulls", "best_pulls", "cluster"}
)
# netCDF has no such names, or reads them back as something else.
_UNSTORABLE = re.compile(r"\A(\.?|__values__)\Z|\A_nc4_non_coord_|[/\x00\ud800-\udfff]")
_LONGEST_LABEL = 40


@dataclasses.dataclass(frozen=True)
class Zipped:
    """Arguments that step together along one axis."""

    arguments: dict[str, list[Any]]

    def __len__(self) -> int:
        return len(next(iter(self.arguments.values())))


def zipped(**arguments: Iterable[Any]) -> Zipped:
    """Make one axis of a sweep, along which several arguments take their values side by side.

    An axis named after one of them has its values as labels. Otherwise a label lists them all.

    Examples:
        >>> sizes = jb.zipped(n_arms=[100, 400], n_clusters=[10, 20])
        >>> jb.sweep(jb.envs.strong_dominance, n_arms=sizes).axes
        {'n_arms': [100, 400]}
    """
    for name, values in arguments.items():
        if _is_single(values) or isinstance(values, Mapping | set | frozenset):
            raise ValueError(f"zipped takes a list of values for {name}, got {values!r}")
    sized = {name: _sized(values) for name, values in arguments.items()}
    if len({len(values) for values in sized.values()}) != 1:
        lengths = ", ".join(f"{name} has {len(values)}" for name, values in sized.items())
        raise ValueError(f"zipped takes lists of one length, but {lengths or 'got none'}")
    require_size([len(next(iter(sized.values())))])
    return Zipped({name: list(values) for name, values in sized.items()})


def sweep(make: Callable[..., Any], /, **axes: Any) -> Sweep:
    """Call `make` on each combination of the axes' values, for a grid of environments or policies.

    Each axis becomes a dimension of the result, and axes of one name align. A call of `simulate`
    takes at most 100,000 cells, counted once for each policy.

    Args:
        make: A function that returns an environment or a policy.
        axes: For each of its arguments a list of values, a dict from labels to values, or
            `jb.zipped` lists. A lone number or string is passed on as it is.

    Examples:
        >>> jb.sweep(jb.policies.ucb1, scale=[0.5, 1, 2]).axes
        {'scale': [0.5, 1.0, 2.0]}
    """
    if not callable(make) or not axes:
        raise TypeError(
            "sweep takes a function and its axes, as in sweep(jb.policies.ucb1, scale=[1, 2])"
        )
    fixed = {name: value for name, value in axes.items() if _is_single(value)}
    swept = {name: _sized(values) for name, values in axes.items() if name not in fixed}
    require_size([len(values) for values in swept.values()])
    labelled = {name: _arguments_by_label(name, values) for name, values in swept.items()}
    given = [*fixed, *(name for axis in labelled.values() for name in next(iter(axis.values())))]
    if twice := [name for name in given if given.count(name) > 1]:
        raise ValueError(f"{twice[0]} is zipped, and is given a second time")
    cells = []
    for cell in cells_of(labelled):
        arguments = dict(fixed)
        for name, label in cell.items():
            arguments |= labelled[name][label]
        try:
            cells.append(make(**arguments))
        except ValueError as error:
            raise ValueError(f"at {in_words(cell)}: {error}" if cell else str(error)) from error
    return Sweep({name: list(values) for name, values in labelled.items()}, cells)


def require_size(lengths: list[int]) -> None:
    if (size := math.prod(lengths)) > checks.MAX_CELLS:
        raise ValueError(
            f"the grid has {' x '.join(map(str, lengths))} = {size:,} cells, and the limit is "
            f"{checks.MAX_CELLS:,}. Use fewer values, or several calls."
        )


def in_words(cell: Mapping[str, Label]) -> str:
    return ", ".join(f"{name}={label}" for name, label in cell.items())


def _is_single(value: Any) -> bool:
    is_many = isinstance(value, Iterable | Zipped) and not isinstance(value, str)
    return not is_many or getattr(value, "ndim", 1) == 0


def _sized(values: Any) -> Any:
    """Return the values with a length. No more are read than a grid may have."""
    if hasattr(values, "__len__"):
        return values
    if len(listed := list(itertools.islice(values, checks.MAX_CELLS + 1))) > checks.MAX_CELLS:
        raise ValueError(
            f"an axis has more than {checks.MAX_CELLS:,} values, and the limit is that many cells. "
            "Use fewer values, or several calls."
        )
    return listed


def _require_axis_name(name: str) -> None:
    reasons = {
        "the result uses that name": name in _TAKEN,
        "xarray gives that name to the result's quantiles": name == "quantile",
        "a netCDF file cannot store that name": _UNSTORABLE.search(name),
    }
    for reason, applies in reasons.items():
        if applies:
            raise ValueError(
                f"an axis cannot be called {name!r}, since {reason}. Rename it, as in "
                "sweep(lambda other: make(...), other=[...])."
            )


def _arguments_by_label(name: str, values: Any) -> dict[Label, dict[str, Any]]:
    _require_axis_name(name)
    if not len(values):
        raise ValueError(f"the axis {name} has no values")
    if isinstance(values, Zipped):
        columns = values.arguments
        steps = [
            dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
        ]
        given = columns.get(name) or [
            in_words({key: _text(value, place) for key, value in step.items()})
            for place, step in enumerate(steps)
        ]
    else:
        given = list(values)
        steps = [{name: x} for x in (values.values() if isinstance(values, Mapping) else given)]
    labels = [x.item() if getattr(x, "ndim", None) == 0 else x for x in given]
    if all(isinstance(x, numbers.Real) for x in labels):
        labels = np.array(labels).tolist()  # of one type, as the coordinate will be
    else:
        labels = [_text(x, place) for place, x in enumerate(labels)]
    if len(set(labels)) < len(labels):
        twice = Counter(labels).most_common(1)[0][0]
        is_by_one = isinstance(values, Zipped) and name in values.arguments
        hint = ". Give it a name that none of its lists has." if is_by_one else ""
        raise ValueError(f"the axis {name} has the value {twice} twice{hint}")
    return dict(zip(labels, steps, strict=True))


def _text(value: Any, place: int) -> str:
    """Label a value. Long ones, and functions, go by their place on the axis."""
    text = str(value.tolist() if isinstance(value, np.ndarray) else value)
    return (
        text
        if isinstance(value, str) or (len(text) <= _LONGEST_LABEL and not callable(value))
        else f"#{place}"
    )
