"""A fixed policy as a user gives it, checked against a log and matched to its rows and arms."""

from collections.abc import Mapping
from typing import Protocol, TypeAlias, runtime_checkable

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from ..core import checks
from ..core.log import Log
from ..core.policy import Policy


@runtime_checkable
class Learner(Protocol):
    """What can give its present probabilities on the rows of a log, as an `Agent` does."""

    def _probabilities_on(self, log: Log) -> pd.Series | pd.DataFrame: ...


Labelled: TypeAlias = Mapping | pd.Series | pd.DataFrame
Target: TypeAlias = ArrayLike | Labelled | Learner


def probabilities_of(log: Log, given: Target, name: str) -> np.ndarray:
    """Return the policy called `name` as a (row, arm) array, with one row if all are the same.

    Rows that lack a probability, where others have one, are left out.
    """
    if isinstance(given, Learner):
        # Its rows are in the log's order, whatever the log's index is.
        given = {arm: np.asarray(x) for arm, x in given._probabilities_on(log).items()}
    if isinstance(given, Policy):
        raise TypeError(
            f"{name} must be probabilities or an Agent. To judge a policy that learns, use replay"
        )
    if isinstance(given, xr.DataArray):
        given = given.to_pandas()
    if isinstance(given, Labelled):
        given = _in_order_of_arms(log, given, name)
    checks.require_unmasked(name, given)
    try:
        per_row = np.asarray(given).ndim > 1
    except ValueError:  # ragged, which the next line explains
        per_row = True
    values = checks.array(name, given, 2 if per_row else 1)
    n_rows, n_arms = len(log.action), len(log.arms)
    if values.shape not in ((n_arms,), (n_rows, n_arms)):
        raise ValueError(
            f"{name} must have the shape ({n_arms},) or ({n_rows}, {n_arms}), got {values.shape}. "
            f"The log plays only {_listed(log.arms)}, and says nothing of any other arm"
        )
    checks.everywhere(name, values, values >= 0, "be at least 0")
    policy = np.atleast_2d(values)
    sums = policy.sum(axis=1)
    if abs(sums[row := np.abs(sums - 1).argmax()] - 1) > 1e-5:
        which = f"row {row} of {name}" if per_row else name
        raise ValueError(f"{which} must sum to 1, but sums to {sums[row]:.8g}")
    policy = policy / sums[:, None]
    if log.probability is not None and not (is_usable := ~np.isnan(log.probability)).all():
        log, policy = log.take(is_usable), policy[is_usable] if per_row else policy
    unseen = policy.any(axis=0) & (np.bincount(log.action, minlength=n_arms) == 0)
    if unseen.any():
        raise _never_played(log, log.arms[unseen.argmax()], name)
    return policy


def _in_order_of_arms(log: Log, given: Labelled, name: str) -> np.ndarray:
    """Match values to the arms by the usual rule, except that an arm that is left out gets 0."""
    columns = {}
    for label, column in given.items():
        arm, what = log.arm_called(label), f"{name}[{label!r}]"
        if arm in columns:
            raise ValueError(f"{name} names the arm {arm!r} twice")
        if isinstance(column, pd.Series):
            column = _in_order_of_rows(log, column, name)
        if np.ndim(column) and len(column) != len(log.action):
            raise ValueError(f"{what} has {len(column):,} rows, and the log {len(log.action):,}")
        columns[arm] = (
            checks.array(what, column, 1) if np.ndim(column) else checks.number(what, column, 0, 1)
        )
    # If the log's arms have numbers for names, a number that is none of them was never played.
    is_numbered = all(isinstance(label, int | np.integer) for label, _ in given.items())
    is_by_position = is_numbered and not any(arm.lstrip("-").isdigit() for arm in log.arms)
    keys = list(map(str, range(len(log.arms)))) if is_by_position else log.arms
    for arm in sorted(columns.keys() - set(keys)):
        if np.any(columns.pop(arm)):
            raise _never_played(log, arm, name)
    ordered = (columns.get(key, 0.0) for key in keys)
    return np.stack(np.broadcast_arrays(*ordered), axis=-1)


def _in_order_of_rows(log: Log, column: pd.Series, name: str) -> pd.Series:
    """Match rows by index. An index that only counts them matches by place if it must."""
    places = pd.RangeIndex(len(log.action))
    rows = places if log.index is None else log.index
    if column.index.equals(rows):
        return column
    are_unique, is_there = rows.is_unique and column.index.is_unique, rows.isin(column.index)
    if are_unique and is_there.all() and (log.index is not None or len(column) == len(rows)):
        return column.reindex(rows)
    if column.index.equals(pd.RangeIndex(len(column))):
        return column
    fault = "a label is repeated" if not are_unique else "it has rows that the log has not"
    if not is_there.all():
        fault = f"it has no row {rows[is_there.argmin()]}"
    raise ValueError(
        f"the rows of {name} are matched to the log's by index, and {fault}. "
        "To match them by position, give it the log's index, or pass an array"
    )


def _never_played(log: Log, arm: str, name: str) -> ValueError:
    played = tuple(log.arms[place] for place in np.unique(log.action))
    return ValueError(
        f"the {name} plays {arm!r}, which the log never does, so its reward is unknown. "
        f"The log plays {_listed(played)}"
    )


def _listed(arms: tuple[str, ...]) -> str:
    return ", ".join(map(repr, arms[:10])) + (f" and {len(arms) - 10:,} more" if arms[10:] else "")
