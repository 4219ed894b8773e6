"""Running learning policies on a log of past decisions."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from ..core import checks
from ..core.instance import Environment
from ..core.log import Log
from ..envs.fixed import fixed
from ..envs.logged import LoggedArms
from ..loop.findings import Matches
from ..storage.files import PathLike
from .execute import execute
from .options import Options
from .plan import make_plan

_MOST_ERRORS = 5  # by which an arm's share of the rows may miss what the probabilities say
_ROUNDING = 0.05  # and the part by which it may, for probabilities with few digits


def replay(
    log: Log,
    policies: Any,
    *,
    seeds: int | Sequence[int] | np.ndarray = 100,
    clusters: Any = None,
    reward_range: tuple[float, float] | None = None,
    folder: PathLike | None = None,
    memory: int | str | None = None,
    devices: Sequence[Any] | None = None,
    client: Any = None,
    progress: bool | str = True,
    trust_folder: bool = False,
) -> xr.Dataset:
    """Go through the log in order, and show a policy the rows in which it picks the logged arm.

    A matching row of probability p is kept with probability (the least p in the log) / p, which
    corrects for a log that was not uniform. Any other row leaves the policy as it was. The other
    arguments are those of `simulate`.

    Li, Chu, Langford and Wang (2011).

    Args:
        log: From `jb.files.read_log`.
        clusters: A label or a path for each of `log.arms`, as in `jb.envs`.
        reward_range: What policies are told. By default [0, 1], or else the range in the log.

    Returns:
        By policy, sweep axes and seed: the mean reward of the rows kept as `value`, their number as
        `matched`, and the `standard_error` of that mean. All seeds share the log's noise.
    """
    if not isinstance(log, Log):
        raise TypeError(f"expected a log from jb.files.read_log, got {type(log).__name__}")
    env = _environment(log, clusters, reward_range)
    plan = make_plan(env, policies, len(log.action), 1, (), question=Matches)
    options = Options(folder, memory, devices, client, progress, trust_folder)
    result = execute(plan, checks.seeds(seeds), options)
    if n_empty := int((result["matched"] == 0).sum()):
        warnings.warn(
            f"{n_empty:,} runs kept no row, and their value is NaN: the log is too short, or its "
            "least probability too small",
            stacklevel=2,
        )
    return result


def _environment(log: Log, clusters: Any, reward_range: Any) -> Environment:
    probabilities, bounds = log.probabilities(), _bounds(log, reward_range)
    keep, expected = probabilities.min() / probabilities, probabilities.min() * len(log.action)
    _require_support(log, keep, expected)
    contexts = None if log.context is None else log.context.T
    columns: Any = log.action, log.reward, contexts, None if keep.min() == 1 else keep
    arms = LoggedArms(*columns, log.reward.mean(), max(1, round(expected)))  # type: ignore[call-arg]
    settings = {
        "kind": "log",
        "action": log.action,
        "reward": log.reward,
        "probability": log.probability,
        "context": log.context,
        "reward_range": bounds,
    }
    dim = 0 if contexts is None else len(contexts)
    return fixed(settings, arms, len(log.arms), bounds, clusters, log.arms, context_dim=dim)


def _bounds(log: Log, given: Any) -> tuple[float, float]:
    low, high = float(log.reward.min()), float(log.reward.max())
    if given is None:
        return (0.0, 1.0) if low >= 0 and high <= 1 else (low, high)
    if np.shape(given) != (2,) or not given[0] <= low <= high <= given[1]:
        raise ValueError(
            f"reward_range must be a pair (low, high) that holds the log's rewards, from {low:g} "
            f"to {high:g}; got {given!r}"
        )
    return float(given[0]), float(given[1])


def _require_support(log: Log, keep: np.ndarray, expected: float) -> None:
    """If every arm could be played in every row, each leaves the same number of rows to keep."""
    found = np.bincount(log.action, keep, len(log.arms))
    slack = _MOST_ERRORS * (np.sqrt(expected) + 1) + _ROUNDING * expected
    if (misses := np.abs(found - expected)).max() > slack:
        arm = misses.argmax()
        raise ValueError(
            f"the log cannot be replayed: by its probabilities, about {expected:,.0f} rows of each "
            f"arm would be kept, but {log.arms[arm]!r} has {found[arm]:,.0f}. Either they are "
            "wrong, or in some rows an arm could not be played"
        )
