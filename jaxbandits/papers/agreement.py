"""Puts a panel's points in a table, and compares them with the reference numbers."""

from collections.abc import Callable
from importlib.resources import files
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from ..analysis import statistics
from ..analysis.selection import select
from ..plotting.series import split
from .panels import Panel, depth_of

LIMIT = 4  # standard errors
_KEY = ["policy", "x", "n_arms"]
_SOURCES = {
    "published": "the published points",
    "textbook": "an independent implementation",
    "poster": "an independent implementation",
}


class Agreement(NamedTuple):
    """How a panel compares with its reference.

    Attributes:
        verdict: "agrees", "differs" or "not comparable".
        points: Each point beside the reference, with its `z`, and whether it is from a `rerun`.
        note: The verdict's grounds, in words.
    """

    verdict: str
    points: pd.DataFrame
    note: str

    def __str__(self) -> str:
        return f"{self.verdict}: {self.note}"


def table(panel: Panel, variant: str, result: xr.Dataset) -> pd.DataFrame:
    """Return a panel's points, with the columns of the reference files.

    An added policy has the labels of its own axes in its name.
    """
    regret, sizes = result[panel.regret(variant)], panel.sizes()
    dims = ("t",) if panel.x == "t" else tuple(map(str, sizes.dims))
    series = split(select(result, regret, whole=dims), math=True)  # which shortens no name
    runs = np.array([one.runs for one in series])
    coords = {"policy": [one.label for one in series]} | {dim: regret[dim].values for dim in dims}
    mean = xr.DataArray(statistics.mean(runs), coords, list(coords))
    sd = mean.copy(data=statistics.deviation(runs))
    rows = xr.Dataset({"mean": mean, "sd": sd, "n_arms": sizes}).to_dataframe(list(coords))
    rows = rows.reset_index().assign(panel=panel.name, x_name=panel.x, seeds=result.sizes["seed"])
    x = rows[panel.x]
    rows["x"] = list(map(depth_of, rows["n_arms"], x)) if panel.x == "levels" else x
    return rows[["panel", "policy", "x_name", "x", "n_arms", "mean", "sd", "seeds"]]


def reference(panel: Panel, variant: str) -> pd.DataFrame:
    with (files(__package__) / "reference" / f"{panel.reference(variant)}.csv").open() as file:
        rows = pd.read_csv(file)
    return rows[rows["panel"] == panel.name]


def judge(
    panel: Panel, variant: str, ours: pd.DataFrame, rerun: Callable[[list[str]], pd.DataFrame]
) -> Agreement:
    """A series agrees if all its points have |z| < 4.

    The reference is noisy too, so correct code can miss by chance. `rerun` gives the table of such
    policies on ten times as many fresh seeds, and that decides for the series that missed.
    """
    theirs = reference(panel, variant)
    points = _compared(ours, theirs).assign(rerun=False)
    if ours["seeds"].min() < 2:
        return Agreement("not comparable", points, "one seed has no standard error")
    series = [points["policy"], points["n_arms"]] if panel.x == "levels" else points["policy"]
    missed = (~(points["z"].abs() < LIMIT)).groupby(series).transform("any")
    note = f"{len(points)} points against {_SOURCES[panel.reference(variant)]}"
    if missed.any():
        names = list(points["policy"][missed].unique())
        again = _compared(rerun(names), theirs).merge(points[missed][_KEY]).assign(rerun=True)
        points = pd.concat([points[~missed], again], ignore_index=True)
        note += f", after a rerun of {', '.join(names)} on ten times the seeds"
    verdict = "agrees" if (points["z"].abs() < LIMIT).all() else "differs"
    return Agreement(verdict, points, f"largest |z| = {points['z'].abs().max():.1f} over {note}")


def _compared(ours: pd.DataFrame, theirs: pd.DataFrame) -> pd.DataFrame:
    both = ours.astype({"x": float}).merge(
        theirs[[*_KEY, "mean", "sd", "seeds"]], "left", _KEY, suffixes=("", "_reference")
    )
    error = np.sqrt(
        both["sd"] ** 2 / both["seeds"] + both["sd_reference"] ** 2 / both["seeds_reference"]
    )
    gap = both["mean"] - both["mean_reference"]
    # The reference has two decimals, and some of its series do not vary at all.
    return both.assign(z=(gap / error).where(gap.abs() > 0.005, 0.0))
