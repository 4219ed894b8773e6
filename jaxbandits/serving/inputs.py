"""Checks of what an agent's caller passes, which turn it into arrays with a row a decision."""

import numbers
import uuid
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..core import checks
from ..core.labels import PerArm, in_arm_order
from ..core.log import Log, arm_among
from .spec import AgentSpec, Arms, as_list, listed

Id = str | int | uuid.UUID | tuple["Id", ...] | None
Context: TypeAlias = ArrayLike | Mapping[str, float] | pd.Series | None
Contexts: TypeAlias = ArrayLike | Iterable[Context] | Mapping[str, ArrayLike] | pd.DataFrame | None


def checked_id(given: object) -> Id:
    """Return an id as a value that is the same after it has been saved."""
    if given is None or type(given) is str or type(given) is int:
        return given
    if isinstance(given, str | uuid.UUID):
        return str.__str__(given) if isinstance(given, str) else str(given)
    if isinstance(given, numbers.Integral) and not isinstance(given, bool):
        return int(given)
    if isinstance(given, tuple):
        return tuple(map(checked_id, given))
    raise TypeError(f"an id is text, a whole number, a UUID or a tuple of those, got {given!r}")


def checked_ids(given: Iterable[Id]) -> list[Id]:
    if not pd.api.types.is_list_like(given, allow_sets=False):
        raise TypeError(f"ids must be a list with an id for each decision, got {given!r:.80}")
    ids = given.tolist() if hasattr(given, "tolist") else list(given)
    if not {*map(type, ids)} <= {str, int}:
        ids = list(map(checked_id, ids))
    if len(set(ids)) < len(ids):
        twice = ids[pd.Index(ids, object, tupleize_cols=False).duplicated().argmax()]
        raise ValueError(f"the id {twice!r} is there twice")
    return ids


def in_order_of_ids(what: str, values: Any, given: Iterable[Id], ids: list[Id]) -> Any:
    """Match a Series or a DataFrame to the decisions by its index, if that holds their ids.

    Two columns of one table, and anything else, are matched by position.
    """
    if not isinstance(values, pd.Series | pd.DataFrame):
        return values
    if isinstance(given, pd.Series) and given.index.equals(values.index):
        return values
    labels, rows = values.index.tolist(), list(range(len(ids)))
    if labels in (rows, ids) or len(labels) != len(ids) or set(labels) != set(ids):
        return values
    if set(labels) == set(rows):
        raise ValueError(
            f"the index of {what} could be row numbers or could be the ids, and the two orders "
            "differ. Give .reset_index(drop=True) for the order of its rows, or .loc[ids]"
        )
    return values.loc[ids]


def one_for_each(what: str, values: Any, given: Iterable[Id], ids: list[Id]) -> Any:
    """Return a list or an array with a value for each id, in their order."""
    if isinstance(values, Mapping):
        by_id = {checked_id(id): value for id, value in values.items()}
        for id in by_id.keys() ^ ids:
            raise ValueError(f"only one of ids and {what} has {id!r}")
        return [by_id[id] for id in ids]
    if not pd.api.types.is_list_like(values, allow_sets=False):
        raise TypeError(f"{what} must be a list with a value for each id, got {values!r:.80}")
    values = in_order_of_ids(what, values, given, ids)
    values = np.asanyarray(values) if hasattr(values, "__array__") else list(values)
    if len(values) != len(ids):
        raise ValueError(f"there are {len(values):,} {what} for {len(ids):,} ids")
    return values


def context(spec: AgentSpec, given: Context) -> np.ndarray | None:
    """Return one decision's context, or None if the problem has none."""
    if spec.problem.context_dim:
        return _vector(spec, given)
    if given is not None:
        hint = ": make the agent with context_dim= or context_names=" * spec.gives_names
        raise ValueError(f"this problem has no contexts{hint}")
    return None


def contexts(spec: AgentSpec, given: Any, n_rows: int) -> np.ndarray | None:
    if not (dim := spec.problem.context_dim):
        return context(spec, given)
    if isinstance(given, pd.DataFrame | Mapping) and _has_names(spec, given):
        columns = zip(spec.context_names, _by_name(spec, given), strict=True)
        given = np.array([checks.array(f"contexts[{name!r}]", x, 1) for name, x in columns]).T
    elif isinstance(given, list | tuple) and any(_has_names(spec, row) for row in given):
        given = [_vector(spec, row) for row in given]
    if given is None or (rows := checks.array("contexts", given, 2)).shape != (n_rows, dim):
        raise ValueError(f"contexts must have a row of length {dim} for each of the {n_rows:,} ids")
    return rows


def features(spec: AgentSpec, given: PerArm, *n_rows: int) -> np.ndarray | None:
    """Return the arms' features in one decision or in `n_rows`, or None if they are fixed."""
    if not (dim := spec.round_feature_dim):
        if given is not None:
            raise ValueError("this problem has no features that change")
        return None
    if not n_rows:
        given = in_arm_order("features", given, spec.n_arms, spec.names)
    if np.shape(given) != (shape := (*n_rows, spec.problem.n_arms, dim)):
        raise ValueError(f"features must have the shape {shape}")
    return checks.array("features", given, len(shape))


def available(spec: AgentSpec, given: PerArm | Arms) -> np.ndarray | None:
    """Return a flag for each arm, or None if all may be played."""
    if given is None:
        return spec.active
    checks.require_unmasked("available", given)
    if isinstance(given, Mapping):
        given = {spec.labels[x]: False for x in spec.retired if spec.gives_names} | dict(given)
    if is_by_arm := _is_by_arm(spec, given):
        given = in_arm_order("available", given, spec.n_arms, spec.names)
    given, flags = as_list(given), np.zeros(spec.problem.n_arms, bool)
    if is_by_arm or _are_flags(spec, given):
        for value in (x for x in given if x is pd.NA or x not in (True, False)):
            raise ValueError(f"available must give each arm True or False, got {value!r}")
        if len(given) != spec.n_arms:
            raise ValueError(f"available has {len(given):,} flags for {spec.n_arms:,} arms")
        flags[: spec.n_arms] = given
    else:
        flags[[spec.index_of(arm, "available") for arm in given]] = True
        if flags.sum() < len(given) and not isinstance(given[0], str):
            raise ValueError("available lists an arm twice. Give flags as True and False")
    flags[list(spec.retired)] = False
    if not flags.any():
        raise ValueError("no arm is available" + ", but for retired ones" * bool(spec.retired))
    return None if flags[: spec.n_arms].all() else flags


def action(spec: AgentSpec, given: Any) -> np.ndarray:
    if not (places := spec.places):
        return np.array([spec.index_of(given, "action")])
    if np.shape(given) != (places,) or len(set(np.ravel(given))) < places:
        raise ValueError(f"action must list {places} different arms, got {given!r}")
    return np.array([[spec.index_of(arm, "action") for arm in given]])


def fill_outcomes(spec: AgentSpec, decisions: np.ndarray, rewards: Any, costs: Any) -> None:
    """Write a reward, or a slate's list of them, and any cost into each of these decisions."""
    if spec.problem.has_costs != (costs is not None):
        raise ValueError("give cost= if the environment has costs, and only then")
    if costs is not None:
        decisions["cost"].T[:] = _numbers("cost", costs, 0, np.inf)
    if not spec.places:
        decisions["rewards"] = _numbers("reward", rewards, *spec.reward_range)
        decisions["reward"], decisions["valid"] = decisions["rewards"], 1
        return
    for decision, own in zip(decisions, rewards, strict=True):
        n_shown = np.count_nonzero(decision["action"] >= 0)
        if np.ndim(own) != 1 or not 1 <= len(own) <= n_shown:
            raise ValueError(f"reward must list the rewards of 1 to {n_shown} places, in order")
        seen = spec.action_spec.seen([_number("reward", x, *spec.reward_range) for x in own])
        for name, values in ("valid", 1), ("reward", seen), ("rewards", seen):
            decision[name][: len(seen)] = values


def actions_in(spec: AgentSpec, log: Log) -> np.ndarray:
    """Return a log's actions as indices of the agent's arms, if the agent can take its rewards."""
    if spec.problem.has_costs or spec.round_feature_dim:
        raise ValueError("a log holds no costs, and no features that change: use update")
    low, high = spec.reward_range
    is_within = (log.reward >= low) & (log.reward <= high)
    checks.everywhere("the log's reward", log.reward, is_within, f"lie in [{low:g}, {high:g}]")
    own = {name: index for index, name in enumerate(names_in(spec, log))}
    actions = np.array([own.get(name, -1) for name in log.arms], np.int32)[log.action]
    if actions.min(initial=0) < 0:
        raise ValueError(
            f"the log plays {log.arms[log.action[actions.argmin()]]!r}, and the agent's arms are "
            f"{listed(spec.arms)}"
        )
    return actions


def names_in(spec: AgentSpec, log: Log) -> list[str]:
    """Name the agent's arms as the log does. Arms with no names may take the log's, in order."""
    known = set(log.arms)
    names = [arm_among(arm, known) for arm in spec.arms]
    is_by_position = spec.names is None and len(known) == len(names) and known.isdisjoint(names)
    return list(log.arms) if is_by_position else names


def contexts_in(spec: AgentSpec, log: Log, size: int) -> Iterator[np.ndarray]:
    """Yield a log's contexts, `size` rows at a time, with their columns in the agent's order."""
    dim = spec.problem.context_dim
    columns: slice | list[int] = slice(dim)
    if spec.context_names and log.context_names:
        columns = _by_name(spec, {name: index for index, name in enumerate(log.context_names)})
    elif dim not in (0, log.context_dim):
        raise ValueError(f"the log has {log.context_dim} columns of context, and the agent {dim}")
    for start in range(0, len(log.action), size):
        part = slice(start, start + size)
        yield log.take(part).context[:, columns] if dim else np.zeros((len(log.action[part]), 0))  # type: ignore[index]


def _vector(spec: AgentSpec, given: Any) -> np.ndarray:
    if _has_names(spec, given):
        values = zip(spec.context_names, _by_name(spec, given), strict=True)
        return np.array([_number(f"context[{name!r}]", value) for name, value in values])
    if np.shape(given) != (dim := spec.problem.context_dim,):
        names = f", or a dict with {listed(spec.context_names)}" if spec.context_names else ""
        raise ValueError(f"context must be a vector of length {dim}{names}")
    return checks.array("context", given, 1)


def _has_names(spec: AgentSpec, given: object) -> bool:
    """Say whether a context is to be read by its labels."""
    if isinstance(given, Mapping) and not spec.context_names:
        raise ValueError("to give a context by name, make the agent with context_names=")
    if isinstance(given, pd.Series | pd.DataFrame):
        return bool(spec.context_names) and not isinstance(given.keys(), pd.RangeIndex)
    return isinstance(given, Mapping)


def _by_name(spec: AgentSpec, given: Any) -> list[Any]:
    if missing := tuple(name for name in spec.context_names if name not in given):
        raise ValueError(
            f"the context lacks {listed(missing)}. It has {listed(tuple(given.keys()))}"
        )
    return [given[name] for name in spec.context_names]


def _number(what: str, value: Any, low: float = -np.inf, high: float = np.inf) -> float:
    """Check a number, for which True and False count as 1 and 0."""
    is_flag = getattr(value, "dtype", type(value)) == bool  # noqa: E721
    return checks.number(what, value * 1 if is_flag else value, low, high)


def _numbers(what: str, values: Any, low: float, high: float) -> ArrayLike:
    """Check plain numbers together, and any others one by one, to say what is wrong."""
    least, most = max(low, -checks.MAX_MAGNITUDE), min(high, checks.MAX_MAGNITUDE)
    if type(values) is np.ndarray:
        is_numeric = values.ndim == 1 and values.dtype.kind in "biuf"
        are_good = is_numeric and least <= values.min() and values.max() <= most
    else:
        are_good = all(type(x) in (float, int, bool) and least <= x <= most for x in values)
    return values if are_good else [_number(what, value, low, high) for value in values]


def _is_by_arm(spec: AgentSpec, given: object) -> bool:
    """Tell flags that are labelled by arm from a Series that lists arms."""
    if isinstance(given, pd.Series):
        is_flag = pd.api.types.is_numeric_dtype(given) and given.isin([0, 1]).all()
        return _are_flags(spec, list(given)) or (is_flag and given.index.dtype.kind != "i")
    return isinstance(given, Mapping)


def _are_flags(spec: AgentSpec, given: list[Any]) -> bool:
    """Take 0 and 1 as flags only where they cannot be arms."""
    values = np.asarray(given)
    if values.dtype.kind in "iuf" and isinstance(spec.labels[0], str):
        return bool(len(values) and np.isin(values, (0, 1)).all())
    return values.dtype == bool
