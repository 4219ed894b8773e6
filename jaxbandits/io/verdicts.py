"""Say in one line what an experiment has shown, and whether the evidence is enough."""

import numpy as np
import pandas as pd
import xarray as xr

from .. import analysis
from ..engine.sweep import in_words
from .decisions import listed
from .experiment import Experiment, axes_of

_SIZE = 0.05  # of each test
_LEADS = {
    "regret": "has the least regret",
    "value": "earns the most",
    "correct": "names the best arm most often",
    "stopped_at": "stops soonest",
}
_HIGHER_IS_BETTER = ("value", "correct")


def of_runs(result: xr.Dataset, experiment: Experiment, y: str) -> str:
    """Name the policy that leads in `y`, with each at the best of its own swept values."""
    if "t" in result.dims:
        result = result.isel(t=[-1])
    means = result[y].mean([dim for dim in ("seed", "t") if dim in result[y].dims])
    losses = (-means if y in _HIGHER_IS_BETTER else means).fillna(np.inf)
    axes, cells = [dim for dim in losses.dims if dim != "policy"], axes_of(experiment.env)
    if cells:
        return _across_cells(losses.min([axis for axis in axes if axis not in cells]), y)
    best, names = {}, {}
    for name, policy in experiment.policies.items():
        own_losses = losses.sel(policy=name)
        least = np.unravel_index(own_losses.values.argmin(), own_losses.shape)
        places = dict(zip(axes, least, strict=True))
        own = {axis: result.indexes[axis][places[axis]] for axis in axes_of(policy)}
        names[name] = f"{name} at {in_words(own)}" if own else name
        best[name] = result.sel(policy=[name]).isel(places, drop=True)
    leader = str(losses.min(axes).idxmin("policy").item())
    mean = f"{best[leader][y].mean().item():.4g}"
    if len(best) == 1:
        return f"{names[leader]} has a mean {y} of {mean}. Add a policy to compare it with."
    opening = f"{names[leader]} {_LEADS[y]} ({mean})"
    if result.sizes["seed"] == 1:
        return f"{opening}, but one seed proves nothing: run more with --seeds."
    tests = analysis.compare(xr.concat(best.values(), "policy", data_vars="all"), leader, y=y)
    return _judged(opening, [names[name] for name in tests.index[~(tests["p_value"] < _SIZE)]])


def _across_cells(losses: xr.DataArray, y: str) -> str:
    wins = (losses == losses.min("policy")).sum(set(losses.dims) - {"policy"}).to_series()
    n_cells, leaders = losses.size // len(wins), wins.index[wins == wins.max()]
    if len(wins) == 1:
        return f"{leaders[0]} is the only policy. Add another to compare it with."
    subject = leaders[0] if len(leaders) == 1 else f"Each of {listed(list(leaders))}"
    return (
        f"{subject} {_LEADS[y]} in {wins.max():,} of {n_cells:,} cells, going by the means alone."
    )


def of_designs(table: pd.DataFrame) -> str:
    """Name the design with the most power, by the estimator that holds under adaptive play."""
    table = table.query("estimator == 'weighted'").reset_index(drop=True)
    errors = table.groupby("policy", sort=False)["false_positives"].max()
    if table["power"].isna().all():
        worst = f"{errors.idxmax()} finds one most often ({errors.max():.1%})"
        return f"No arm beats the control, and by the weighted test {worst}."
    best = table.loc[table.dropna(subset="power").groupby("policy")["power"].idxmax()]
    first = best.loc[best["power"].idxmax()]
    opening = f"By the weighted test, {first['policy']} reaches a power of {first['power']:.1%}"
    if np.isfinite(error := errors[first["policy"]]):
        opening += f" with up to {error:.1%} false positives"
    if (others := best.drop(index=first.name)).empty:
        return f"{opening}."
    margin = 1.96 * np.hypot(first["power_se"], others["power_se"])
    return _judged(opening, list(others["policy"][first["power"] - others["power"] <= margin]))


def _judged(opening: str, close: list[str]) -> str:
    if close:
        return f"{opening}, but cannot be told from {listed(close)} at the {_SIZE:.0%} level."
    return f"{opening}, and clearly beats every other policy."
