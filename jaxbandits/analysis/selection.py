"""Selects the runs that a table or a plot shows, by policy and by cell of the sweep."""

import json
from typing import NamedTuple

import numpy as np
import xarray as xr

from .pulls import best_arm_rate, require_variable
from .statistics import UNBOUNDED, Span

_NEVER_NEGATIVE = ("regret", "simple_regret", "pulls", "best_pulls", "stopped_at", "matched")
_SPANS = dict.fromkeys(_NEVER_NEGATIVE, (0.0, np.inf)) | {
    "realized_regret": UNBOUNDED,
    "total_reward": UNBOUNDED,
    "best_arm_rate": (0.0, 1.0),
}


Rows = tuple[np.ndarray, ...]  # for each axis of a selection, an index for each row


class Selection(NamedTuple):
    """The runs of one variable. A table has a row for each of its `rows`, and a plot a series.

    Attributes:
        axes: The names of the policies that have any run, and then the labels of each other axis.
        runs: By those axes, then by the dimensions that were kept whole, then by seed.
        exists: By those axes, whether there is any run, at any round.
        unused: By policy and axis, whether the policy's runs are the same all along that axis.
    """

    axes: dict[str, np.ndarray]
    runs: np.ndarray
    exists: np.ndarray
    unused: np.ndarray
    title: str

    def rows(self) -> Rows:
        """Index the cells that exist. A policy has one, with the index -1, on an unused axis."""
        cells = np.argwhere(self.exists)
        unused = self.unused[cells[:, 0]]
        is_repeat = (unused & (cells > 0)).any(axis=1)
        return tuple(np.where(unused, -1, cells)[~is_repeat].T)


def variable(result: xr.Dataset, name: str) -> xr.DataArray:
    """Take a variable with `policy` and `seed` as dimensions, even if `.sel` has dropped them."""
    if name == "reward" and "total_reward" in getattr(result, "data_vars", ()):
        name = name if name in result.data_vars else "total_reward"  # a trace has each round's
    is_rate = name == "best_arm_rate" and name not in getattr(result, "data_vars", ())
    values = best_arm_rate(result) if is_rate else require_variable(result, name)
    if "seed" not in values.coords:
        raise ValueError("this needs the runs of each seed, and the result has no seed dimension")
    if "policy" not in values.coords:
        values = values.assign_coords(policy="policy")
    if "policy" not in values.dims:
        values = values.expand_dims("policy")
    if "seed" not in values.dims:
        values = values.expand_dims("seed", axis=-1)
    return _each_seed_once(values) if values.indexes["seed"].has_duplicates else values


def _each_seed_once(values: xr.DataArray) -> xr.DataArray:
    """Merge the runs that a join has repeated, which would otherwise narrow the intervals."""
    highest = values.astype(float).groupby("seed").max().transpose(*values.dims)
    merged = values.drop_duplicates("seed").sortby("seed").copy(data=highest.values)
    differs = values.notnull() & (values != merged.sel(seed=values["seed"].values))
    for seed in values["seed"].values[differs.any(set(values.dims) - {"seed"}).values][:1]:
        raise ValueError(
            f"seed {seed} is in the result twice, with different values of {values.name}. Join "
            "results of different settings along policy or a new dimension, and not along seed"
        )
    return merged


def span_of(values: xr.DataArray, default: Span = UNBOUNDED) -> Span:
    """Return the bounds on a run's value, as far as the result shows them.

    A variable that is only ever 0 or 1 is taken to be binary.
    """
    found = np.asarray(values, float)
    if ((found == 0) | (found == 1) | np.isnan(found)).all():
        default = (0.0, 1.0)
    low, high = values.attrs.get("span", _SPANS.get(str(values.name), default))
    return float(np.nanmin(found, initial=low)), float(np.nanmax(found, initial=high))


def cut_in_words(result: xr.Dataset) -> str:
    """Say how many runs were still going at the last round, in a result whose runs can finish."""
    if not {"finished", "rounds"} <= set(result.data_vars):
        return ""
    finished = _at_round(result["finished"], None)
    percent = np.ceil(100 * (finished == 0).sum().item() / max(finished.count().item(), 1))
    return f"the horizon cut {percent:.0f}% of runs short of their budget" if percent else ""


def other_dims(values: xr.DataArray) -> list[str]:
    return [str(dim) for dim in values.dims if dim not in ("policy", "seed")]


def select(
    result: xr.Dataset,
    values: xr.DataArray,
    *,
    t: int | None = None,
    whole: tuple[str, ...] = (),
    merge_equal: bool = False,
    repeat_along_one_grid: bool = False,
) -> Selection:
    """Take the runs of `values` at round `t`, by default the last, unless "t" is among `whole`.

    With `merge_equal`, any axis of a sweep along which a policy's runs are equal counts as unused.
    With `repeat_along_one_grid`, no axis does unless the policies have different grids.
    """
    dims = [dim for dim in other_dims(values) if dim not in (*whole, "t")]
    mergeable = set(dims) - _own_dims(values) if merge_equal else set()
    values = values.transpose("policy", *dims, ..., *whole, "seed")
    exists = values.notnull().values.any(axis=tuple(range(1 + len(dims), values.ndim)))
    if not exists.any():
        raise ValueError(f"the result has no run with a value of {values.name}")
    title = str(values.attrs.get("long_name", values.name))
    if "t" not in whole and "t" in values.coords:
        values = _at_round(values, t)
        title += f" after {int(values['t']):,} rounds"
    has_runs = exists.reshape(len(exists), -1).any(axis=1)
    names = np.array([str(name) for name in values.indexes["policy"][has_runs]], object)
    runs, exists = np.asarray(values, float)[has_runs], exists[has_runs]

    of_policies, own_axes = _swept_by_policies(result)
    grids = {frozenset(own & of_policies) for own in own_axes.values() if own & of_policies}
    if repeat_along_one_grid and len(grids) < 2:
        of_policies = set()
    unused = np.zeros((len(names), 1 + len(dims)), bool)
    for policy, name in enumerate(names):
        # A policy that was joined to the result is not in its configuration.
        of_others = of_policies - own_axes.get(name, set())
        for axis, dim in enumerate(dims):
            if dim not in of_others | mergeable:
                continue
            merged = np.fmax.reduce(runs[policy], axis, keepdims=True)
            # A join leaves gaps along another policy's axis, and those are no differences.
            gaps = np.isnan(runs[policy] if dim in of_others and name in own_axes else merged)
            if ((runs[policy] == merged) | gaps).all():
                runs[policy], unused[policy, 1 + axis] = merged, True
                exists[policy] = exists[policy].any(axis, keepdims=True)
    axes = {"policy": names} | {dim: values[dim].values for dim in dims}
    return Selection(axes, runs, exists, unused, title)


def _at_round(values: xr.DataArray, t: int | None) -> xr.DataArray:
    rounds = np.atleast_1d(values["t"])
    if t is not None and t not in rounds:
        raise ValueError(
            f"round {t} was not recorded; the nearest is {rounds[np.abs(rounds - t).argmin()]}"
        )
    return values.sel(t=rounds.max() if t is None else t) if "t" in values.dims else values


def _own_dims(values: xr.DataArray) -> set[str]:
    """Return the dimensions of a metric's entries, which come between the seed and the round."""
    dims = [*map(str, values.dims), "t"]
    return {"arm", *dims[dims.index("seed") + 1 : dims.index("t")]}


def _swept_by_policies(result: xr.Dataset) -> tuple[set[str], dict[str, set[str]]]:
    """Return the axes that policies have and the environment has not, and each policy's own."""
    configuration = json.loads(result.attrs.get("configuration", "{}"))

    def axes(described: object) -> set[str]:
        return set(described.get("axes") or ()) if isinstance(described, dict) else set()

    own = {name: axes(policy) for name, policy in configuration.get("policies", {}).items()}
    return set().union(*own.values()) - axes(configuration.get("environment")), own
