"""Arm names, cluster labels, and the one rule that matches a user's values to the arms."""

import dataclasses
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from . import checks
from .stored_names import stored_as

# A number, a list or an array in the arms' order, or a dict, Series or DataFrame keyed by arm.
PerArm: TypeAlias = Any
ArmNames: TypeAlias = Sequence[Hashable] | None

_UNNAMED = "These arms have no names: give the environment names=, or give a list in their order"


def in_arm_order(what: str, values: PerArm, n_arms: int, names: ArmNames) -> PerArm:
    """Put values that are given by arm in the order of the arms, and drop their labels.

    The keys of a dict, and the index of a Series or a DataFrame, must name each arm once. They are
    compared as text, and an arm's number stands for its name. An index of integers that has no
    name may be row numbers, which label nothing. Values with no labels are returned as they are,
    for the caller to check.

    Args:
        what: What errors call the values.

    Examples:
        >>> from jaxbandits.core.labels import in_arm_order
        >>> in_arm_order("costs", {"b": 0.9, "a": 0.1}, 2, ["a", "b"])
        [0.1, 0.9]
    """
    labels, rows = _split(values)
    if labels is None:
        return values
    order = _positions(what, labels, _is_keyed(values), n_arms, names)
    return [rows[i] for i in order] if isinstance(rows, list) else rows[order]


def numbers_by_arm(what: str, values: PerArm, n_arms: int, names: ArmNames) -> np.ndarray:
    """Return a vector of finite numbers: one for all the arms, or one for each, in their order."""
    if np.isscalar(values) or getattr(values, "shape", None) == ():
        return np.array([checks.number(what, values)])
    vector = checks.array(what, in_arm_order(what, values, n_arms, names), 1)
    if len(vector) != n_arms:
        raise ValueError(f"{what} has {len(vector):,} entries for {n_arms:,} arms")
    return vector


@stored_as("ByName")
@dataclasses.dataclass(frozen=True, eq=False)
class ByName:
    """Holds a policy's labelled values until the policy meets the arms. It is one leaf of a pytree.

    `core.clustering.for_arms` replaces it by an array in the arms' order, on the host, so that no
    name reaches a compiled program.
    """

    what: str
    labels: tuple[Hashable, ...]
    is_keyed: bool
    values: np.ndarray

    def in_arm_order(self, n_arms: int, names: ArmNames) -> np.ndarray:
        return self.values[_positions(self.what, self.labels, self.is_keyed, n_arms, names)]


def unlabelled(values: PerArm) -> PerArm:
    """Return the values in the order in which they were given, without any labels."""
    return _split(values)[1]


def with_labels(what: str, given: PerArm, checked: np.ndarray) -> np.ndarray | ByName:
    """Give an array that was made from `unlabelled(given)` its labels back, if it had any."""
    labels, is_keyed = _split(given)[0], _is_keyed(given)
    if labels is None or (not is_keyed and labels == list(range(len(labels)))):
        return checked
    return ByName(what, tuple(labels), is_keyed, checked)


def defining_arms(what: str, values: PerArm, names: ArmNames, *others: PerArm) -> tuple[Any, ...]:
    """Read the argument that says which arms there are, such as their means.

    Its labels name the arms, unless they are row numbers. `names` puts those labels in another
    order or, if it shares none with them, replaces them. Each of `others` that has the same labels
    as `values` is another column of the same table, and keeps its rows with it.

    Returns:
        The values in the arms' order, the names, and each of `others`.
    """
    labels, rows = _split(values)
    if labels is None:
        return values, names, *others
    is_numbered = not _is_keyed(values) and _are_integers(labels)
    order: Sequence[int] = range(len(labels))
    if names is None:
        is_in_order = labels == list(order)
        names = None if is_numbered or is_in_order or len(set(labels)) < len(labels) else labels
    elif not is_numbered and set(map(str, names)) & set(map(str, labels)):
        order = _positions(what, labels, True, len(names), list(names))

    def ordered(rows: PerArm) -> PerArm:
        return [rows[i] for i in order] if isinstance(rows, list) else rows[np.asarray(order)]

    def aligned(other: PerArm) -> PerArm:
        own, rows = _split(other)
        if own == labels:
            return ordered(rows)
        if own is not None and len(own) == len(labels) == len({*own} & {*labels}):
            return ordered(in_arm_order(what, dict(zip(own, rows, strict=True)), len(own), labels))
        return other

    return ordered(rows), names, *map(aligned, others)


def defining_columns(what: str, table: PerArm, names: ArmNames, *others: PerArm) -> tuple[Any, ...]:
    """As `defining_arms`, for a table with a column for each arm.

    It has labels if it is a DataFrame, a dict of columns, or a list of dicts or Series.
    """
    is_list = isinstance(table, list | tuple) and len(table) > 0
    if isinstance(table, Mapping) or (is_list and isinstance(table[0], Mapping | pd.Series)):
        table = pd.DataFrame([dict(row) for row in table] if is_list else table)
    if not isinstance(table := _pandas(table), pd.DataFrame):
        return table, names, *others
    rows, *rest = defining_arms(what, table.T, table.columns if names is None else names, *others)
    return rows.T, *rest


def defining_matrix(what: str, matrix: PerArm, names: ArmNames) -> tuple[PerArm, ArmNames]:
    """As `defining_arms`, for a matrix with a row and a column for each arm."""
    if isinstance(matrix := _pandas(matrix), pd.DataFrame) and len(matrix) == len(matrix.columns):
        axis = matrix.index if isinstance(matrix.columns, pd.RangeIndex) else matrix.columns
        if set(matrix.index) == set(matrix.columns):
            matrix = matrix.loc[axis, axis]
        labels = axis.tolist()
    elif isinstance(matrix, Mapping):
        labels = list(matrix)
    else:
        return matrix, names
    matrix = checks.array(what, matrix_in_arm_order(what, matrix, len(labels), labels), 2)
    order, names = defining_arms(what, dict(zip(labels, range(len(labels)), strict=True)), names)
    return matrix[np.ix_(order, order)] if matrix.shape == (len(order),) * 2 else matrix, names


def matrix_in_arm_order(what: str, matrix: PerArm, n_arms: int, names: ArmNames) -> PerArm:
    """As `in_arm_order`, for both axes of a matrix with a row and a column for each arm."""
    if isinstance(matrix := _pandas(matrix), pd.DataFrame):
        if matrix.index.equals(pd.RangeIndex(len(matrix.columns))):
            matrix = matrix.set_axis(matrix.columns)  # the rows are in the order of the columns
        elif matrix.columns.equals(pd.RangeIndex(len(matrix))):
            matrix = matrix.set_axis(matrix.index, axis=1)
        matrix = pd.DataFrame(in_arm_order(what, matrix.T, n_arms, names).T, matrix.index)
    rows = in_arm_order(what, matrix, n_arms, names)
    return [in_arm_order(what, x, n_arms, names) for x in rows] if isinstance(rows, list) else rows


def _split(values: PerArm) -> tuple[list[Hashable] | None, PerArm]:
    if isinstance(values, Mapping):
        return list(values), list(values.values())
    if isinstance(values := _pandas(values), pd.Series | pd.DataFrame):
        return values.index.tolist(), values.to_numpy()
    return None, values


def _is_keyed(values: PerArm) -> bool:
    """Say whether the labels are surely no row numbers: keys, or an index that has a name."""
    if isinstance(values := _pandas(values), pd.Series | pd.DataFrame):
        return values.index.name is not None and not values.index.equals(pd.RangeIndex(len(values)))
    return isinstance(values, Mapping)


def _pandas(values: PerArm) -> PerArm:
    """Convert an array of xarray's, and leave anything else."""
    return values.to_pandas() if hasattr(values, "coords") and values.ndim in (1, 2) else values


def _are_integers(labels: Sequence[Hashable]) -> bool:
    return all(isinstance(x, int | np.integer) and not isinstance(x, bool) for x in labels)


def _positions(
    what: str, labels: Sequence[Any], is_keyed: bool, n_arms: int, names: ArmNames
) -> list[int]:
    """Return the position of each arm's label."""
    text, numbers = list(map(str, labels)), list(map(str, range(n_arms)))
    arms = numbers if names is None else list(map(str, names))
    if _are_integers(labels):
        names_none = names is not None and set(text).isdisjoint(arms)
        is_shuffled = labels != sorted(labels) if names is None else text != arms
        if is_keyed:
            arms = numbers if names_none else arms
        elif is_shuffled and (names is None or sorted(text) == sorted(arms) == sorted(numbers)):
            raise ValueError(
                f"the index of {what} could be row numbers or could name the arms, and the two "
                "orders differ. Give .to_numpy() for the order of its rows, or a dict for its index"
            )
        elif names is None or names_none or text == numbers:
            if len(labels) != n_arms:
                raise ValueError(f"{what} has {len(labels):,} entries for {n_arms:,} arms")
            return list(range(n_arms))
    position, known = {label: i for i, label in enumerate(text)}, set(arms)
    for i, label in enumerate(text):
        if label not in known:
            listed = ", ".join(map(repr, arms[:10])) + ", ..." * (n_arms > 10)
            hint = f"The arms are {listed}" if names is not None else _UNNAMED
            raise ValueError(f"{what} has a value for {labels[i]!r}, which is no arm. {hint}")
        if position[label] != i:
            raise ValueError(f"{what} has two values for the arm {label!r}")
    for arm in arms:
        if arm not in position:
            raise ValueError(f"{what} has no value for the arm {arm!r}")
    return [position[arm] for arm in arms]


def paths_of(clusters: PerArm, n_arms: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Return codes `[level, arm]`, with -1 after a path's end, and each arm's top-level label."""
    if isinstance(clusters, str | Mapping | set) or not hasattr(clusters, "__len__"):
        raise TypeError("clusters must be a list with a label, or a path of labels, for each arm")
    if n_arms not in (None, len(clusters)):
        raise ValueError(f"clusters has {len(clusters):,} entries for {n_arms:,} arms")
    checks.integer("the length of clusters", len(clusters), high=checks.MAX_ARMS)
    checks.require_unmasked("clusters", clusters)
    columns = _columns(clusters)
    checks.integer("the depth of clusters", len(columns), high=checks.MAX_DEPTH)
    codes = np.array([pd.factorize(column)[0] for column in columns])
    if (resumed := ((codes[:-1] < 0) & (codes[1:] >= 0)).any(axis=0)).any():
        raise ValueError(f"the path of arm {resumed.argmax()} goes on after a missing label")
    return codes, columns[0]


def _columns(clusters: PerArm) -> np.ndarray:
    array = np.asarray(clusters) if hasattr(clusters, "ndim") else None
    if array is not None and (array.ndim > 1 or array.dtype != object):
        if array.ndim > 2:
            raise ValueError(f"clusters must have one or two axes, not the shape {array.shape}")
        return array.reshape(len(array), -1).T
    paths = [list(path) if pd.api.types.is_list_like(path) else [path] for path in clusters]
    depth = checks.integer("the depth of clusters", max(map(len, paths)), high=checks.MAX_DEPTH)
    return np.array([path + [None] * (depth - len(path)) for path in paths], dtype=object).T


def arm_names(names: ArmNames, n_arms: int) -> tuple[str, ...] | None:
    if names is None:
        return None
    text = pd.Index([str(name) for name in names])
    if len(text) != n_arms:
        raise ValueError(f"names has {len(text):,} entries for {n_arms:,} arms")
    if text.has_duplicates:
        raise ValueError(f"names must differ, but {text[text.duplicated()][0]!r} is there twice")
    return tuple(text)
