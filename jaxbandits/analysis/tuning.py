"""Choosing each policy's setting on some seeds, and judging it on others."""

import itertools
from collections.abc import Mapping, Sequence
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from ..core import checks
from ..core.instance import Environment
from ..core.policy import Policy
from ..core.sweeps import cells_of
from ..core.wrapper import as_policy
from ..engine.options import in_subfolder
from ..engine.sweep import Label, Sweep
from ..storage.folder import Revisable, stored_policies
from ..tasks.simulate import simulate
from .tables import summary

Seeds = int | Sequence[int] | np.ndarray
Setting = dict[str, Label]  # a label on each axis that is tuned

_ONLY_FOR_THE_RESULT = ("record", "pulls", "metrics")


class Tuning(NamedTuple):
    """The result of `tune`.

    Attributes:
        table: The `summary` of `result`, with a column of the chosen values for each tuned axis.
            If one is the lowest or highest value that was tried, a column `at_edge` says so.
        result: The chosen policies on the fresh seeds, for `compare` and the plots.
        policies: The chosen policies, as `simulate` takes them.
        searches: For each policy that was tuned, the result of its grid on the tuning seeds.
    """

    table: pd.DataFrame
    result: xr.Dataset
    policies: dict[str, Policy | Sweep]
    searches: dict[str, xr.Dataset]


def tune(
    env: Environment | Sweep,
    policies: Sweep | Mapping[str, Policy | Sweep],
    *,
    horizon: int,
    seeds: Seeds = 100,
    tuning_seeds: Seeds = 100,
    **options: Any,
) -> Tuning:
    """Pick each policy's setting with the least mean final regret, and run it on fresh seeds.

    The best of a grid looks better than it is on the seeds that chose it, so those are never
    reported. If `env` is a sweep, a setting is chosen for each of its cells.

    Args:
        policies: As for `simulate`. Each grid is searched alone, so two may give one axis
            different values. A policy that is no sweep is only run on the fresh seeds.
        seeds: The fresh seeds: a count, which means 0, 1, 2, ..., or their values.
        tuning_seeds: A count, which means those after the largest of `seeds`, or their values.
        options: Passed on to `simulate`.

    Examples:
        >>> env = jb.envs.bernoulli([0.3, 0.5, 0.6])
        >>> grid = {"UCB1": jb.sweep(jb.policies.ucb1, scale=[0.5, 5, 50])}
        >>> tuned = jb.analysis.tune(env, grid, horizon=100, seeds=8, tuning_seeds=8)
        >>> tuned.table[["scale", "at_edge"]]
                scale                    at_edge
        policy
        UCB1      0.5  scale is the lowest tried
    """
    fresh, for_tuning = _disjoint(seeds, tuning_seeds)
    env_axes = env.axes if isinstance(env, Sweep) else {}
    chosen: dict[str, Policy | Sweep] = (
        dict(policies) if isinstance(policies, Mapping) else {"policy": policies}
    )
    grids = {
        name: grid
        for name, grid in chosen.items()
        if isinstance(grid, Sweep) and grid.axes.keys() - env_axes.keys()
    }
    if not grids:
        raise ValueError(
            "there is nothing to tune: give a dict in which a policy has an axis of its own, as in "
            '{"UCB1": jb.sweep(jb.policies.ucb1, scale=[0.1, 1])}'
        )
    for grid in chosen.values():  # or a mistake would show only after the searches
        for policy in grid.cells if isinstance(grid, Sweep) else [grid]:
            as_policy(policy)

    searches, settings = {}, {}
    for_search = {key: value for key, value in options.items() if key not in _ONLY_FOR_THE_RESULT}
    for name, grid in grids.items():
        kept = _in_search_folder(for_search, name)
        searches[name] = simulate(
            env, {name: grid}, horizon=horizon, seeds=for_tuning, record=1, **kept
        )
        chosen[name], settings[name] = _best(searches[name], grid, env_axes)
    kept = in_revisable_subfolder(options, "fresh")  # a larger grid may choose another setting
    result = simulate(env, chosen, horizon=horizon, seeds=fresh, **kept)
    table = _with_settings(summary(result), settings, grids)
    return Tuning(table, result, chosen, searches)


def _disjoint(seeds: Seeds, tuning_seeds: Seeds) -> tuple[np.ndarray, np.ndarray]:
    fresh = checks.seeds(seeds)
    if not isinstance(tuning_seeds, range) and np.ndim(tuning_seeds) == 0:
        count, first = checks.integer("tuning_seeds", tuning_seeds), int(fresh.max()) + 1
        tuning_seeds = range(first, first + count)
    for_tuning = checks.seeds(tuning_seeds)
    if len(shared := np.intersect1d(fresh, for_tuning)):
        raise ValueError(
            f"seed {shared[0]} is among both seeds and tuning_seeds, which would flatter the choice"
        )
    return fresh, for_tuning


def _in_search_folder(options: dict[str, Any], name: str) -> dict[str, Any]:
    """Point the options at the subfolder that has this policy's search, or else at a new one."""
    if options.get("folder") is None:
        return options
    choices = (in_subfolder(options, f"search-{number}") for number in itertools.count(1))
    return next(x for x in choices if name in (stored_policies(x["folder"]) or [name]))


def in_revisable_subfolder(options: dict[str, Any], name: str) -> dict[str, Any]:
    """Point the options at a subfolder in which a policy that has changed is played anew."""
    if options.get("folder") is None:
        return options
    return options | {"folder": Revisable(Path(options["folder"], name))}


def _best(
    search: xr.Dataset, grid: Sweep, env_axes: dict[str, list[Label]]
) -> tuple[Policy | Sweep, list[Setting]]:
    """Return the best policy for each cell of the environment, and the settings of those."""
    own = {axis: labels for axis, labels in grid.axes.items() if axis not in env_axes}
    regret = search["regret"].isel(policy=0, t=-1).transpose(*env_axes, *own, "seed")
    candidates = cells_of(own)
    best = regret.values.mean(axis=-1).reshape(-1, len(candidates)).argmin(axis=1)
    settings = [candidates[place] for place in best]
    made = dict(zip(itertools.product(*grid.axes.values()), grid.cells, strict=True))
    chosen = [
        made[tuple((cell | setting)[axis] for axis in grid.axes)]
        for cell, setting in zip(cells_of(env_axes), settings, strict=True)
    ]
    return Sweep(env_axes, chosen) if env_axes else chosen[0], settings


def _with_settings(
    table: pd.DataFrame, settings: dict[str, list[Setting]], grids: dict[str, Sweep]
) -> pd.DataFrame:
    """Add the chosen values as columns. In the index they would split a policy's LaTeX row."""
    names = table.index.unique("policy")
    untuned: list[Setting] = [{}] * (len(table) // len(names))
    rows = [(name, setting) for name in names for setting in settings.get(name, untuned)]
    for place, axis in enumerate(dict.fromkeys(axis for _, setting in rows for axis in setting)):
        title = f"{axis}_axis" if axis in table.columns else axis  # such as sd
        table.insert(place, title, [setting.get(axis, np.nan) for _, setting in rows])
    edges = [_edges(setting, grids[name]) if setting else "" for name, setting in rows]
    return table.assign(at_edge=edges) if any(edges) else table


def _edges(setting: Setting, grid: Sweep) -> str:
    """Name the axes of numbers on which a better value may lie outside the grid."""
    found = []
    for axis, value in setting.items():
        tried = [x for x in grid.axes[axis] if isinstance(x, Real) and not isinstance(x, bool)]
        if len(tried) > 1 and value in (min(tried), max(tried)):
            found.append(f"{axis} is the {'lowest' if value == min(tried) else 'highest'} tried")
    return "; ".join(found)
