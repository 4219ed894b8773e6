"""`jb.plot` draws regret or any other variable over time, or against a parameter."""

import itertools
import json
import textwrap
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from ..analysis import statistics
from ..analysis.selection import Selection, other_dims, select, span_of, variable
from ..core import checks
from ..core.sweeps import cells_of
from . import legends, series, style
from .plots import note_cut_runs, plot_scorecard
from .traces import plot_scores

Band = Literal["interval", "se", "sd", "quantiles"] | None
Facets = Mapping[str, Sequence[object]]  # the labels of the dimensions along rows and columns

_BAND_NAMES = {
    "interval": "mean and its 95% interval",
    "se": "mean ± 1 standard error",
    "sd": "mean ± 1 sd",
    "quantiles": "median and 10–90% quantiles",
}
_MOST_MARKED = 25  # more points than this get a shaded band in place of bars
_MARKER_SPACING = 0.2  # along a long curve, as a fraction of the axes' diagonal
_UNSEEN_GAP = 0.03  # between two curves, as a fraction of the height of all
_MOST_CHANGE_LINES = 40  # more would hatch the whole plot


class _Entry(NamedTuple):
    """One line of the legend, with its runs in each facet where it has any."""

    label: str
    look: style.Look
    runs: dict[tuple[int, ...], np.ndarray]


def plot(
    result: xr.Dataset | pd.DataFrame,
    x: str = "t",
    *,
    y: str | None = None,
    band: Band = "interval",
    colors: Mapping[str, str] | None = None,
    ax: Axes | None = None,
    row: str | None = None,
    col: str | None = None,
    legend: legends.Place | bool = True,
    log: Literal["x", "y", "xy"] | None = None,
    math: bool = False,
    width: style.Width | None = None,
) -> Any:
    """Draw one curve for each policy, and for each cell of the dimensions other than `x`.

    Over time, thin lines mark the changes of the environment that all curves of a facet share,
    or ticks if there are over 40. Changes that `generated` draws for each seed get no marks, nor do
    those of parts that `xr.concat` added. A plot of more than 60 series or facets is refused:
    narrow the result with `.sel` first.

    A trace with `scores=True` is drawn as the arms that were played, above the scores that chose
    them, with a row for each level of a tree. A scorecard is drawn as its ratios.

    A new figure grows to hold its legend, and is saved with TrueType fonts. On axes that you pass,
    and in a `PdfPages`, fonts follow matplotlib's setting `pdf.fonttype`. Letters that its font
    lacks come from another installed font.

    Args:
        x: "t", or an axis of the sweep, against which the last round is drawn.
        y: A variable of the result, by default "regret", such as a metric or one of an `Outcome`'s
            `totals`; "reward", for the total reward; or "best_arm_rate" after `pulls=True`.
        band: The 95% "interval" of the mean, as in `summary`, at each point alone; the mean ± 1
            standard error, "se"; the mean ± 1 "sd"; the median with the 10% and 90% "quantiles";
            or None, for the mean alone. No band passes a limit of the variable, such as 0 regret.
        colors: A colour for each policy that should have its own.
        row: "policy" or another dimension, each of whose values gets a row of facets.
        col: A dimension, each of whose values gets a column of facets.
        legend: "right" (as with True), "below", "inside", or False for none.
        log: The axes that get a log scale: "x", "y" or "xy".
        math: Whether `$...$` in a name is a formula.
        width: The width of the figure in print, legend included: inches, "column" (3.25) or
            "page" (6.75). Its letters then have 7.5 to 9 points, and the legend goes below.

    Returns:
        The axes. With `row` or `col`, an array of them by row and column; for scores, by row.

    Examples:
        >>> env = jb.envs.bernoulli([0.3, 0.5, 0.6])
        >>> result = jb.simulate(env, {"TS": jb.policies.ts()}, horizon=100, seeds=8)
        >>> jb.plot(result, band="quantiles").get_ylabel()
        'pseudo-regret'
    """
    if band is not None:
        checks.choice("band", band, _BAND_NAMES)
    if not isinstance(legend, bool):
        checks.choice("legend", legend, legends.PLACES)
    if log is not None:
        checks.choice("log", log, ("x", "y", "xy"))
    if ax is not None and (width, row, col) != (None, None, None):
        raise ValueError("width=, row= and col= make a new figure, so they cannot go with ax=")
    inches = None if width is None else style.in_inches(width)
    place = ("below" if inches else "right") if legend is True else legend or None
    if isinstance(result, pd.DataFrame):
        return plot_scorecard(result, colors or {}, ax, place, math, inches)
    if y is None and "scores" in getattr(result, "data_vars", ()) and "action" in result:
        return plot_scores(result, ax, place, math, inches)

    values = variable(result, y or "regret")
    checks.choice("x", x, other_dims(values))
    facet_dims = _facet_dims(values, x, row, col)
    is_numeric = values[x].dtype.kind in "iuf"
    if not is_numeric and "x" in (log or ""):
        raise ValueError(f"{x} has labels that are not numbers, so it can have no log scale")
    if is_numeric and not values.get_index(x).is_monotonic_increasing:
        values = values.sortby(x)
    whole = (*(dim for dim in facet_dims if dim != "policy"), x)
    selection = select(result, values, whole=whole, merge_equal=True)
    names = list(selection.axes["policy"])
    facets = {dim: names if dim == "policy" else list(values[dim].values) for dim in facet_dims}
    entries = _entries(selection, facets, colors or {}, math)

    n_rows, n_cols = (1 if dim is None else len(facets[dim]) for dim in (row, col))
    grid = _new_grid(n_rows, n_cols, inches) if ax is None else np.array([[style.axes(ax)]])
    by_facet = grid.reshape([*map(len, facets.values())])
    positions = values[x].values if is_numeric else np.arange(values.sizes[x])
    lines = _draw_entries(by_facet, entries, positions, band, span_of(values), log)
    if x == "t":
        _mark_changes(by_facet, facets, result, values)
    _name_axes(grid, facets, values[x], selection.title, math)
    note_cut_runs(grid.flat, result)
    for line, entry in zip(lines, entries, strict=True):
        text = _wrapped(entry.label, inches) if inches and not math else entry.label
        legends.label(line, text, math)
    if place:
        seeds = series.seeds_in_words(runs for entry in entries for runs in entry.runs.values())
        title = seeds if seeds == "one seed" else f"{_BAND_NAMES.get(band or '', 'mean')}, {seeds}"
        if facets:
            box = legends.for_facets(grid, title, place, lines)
        else:
            box = legends.for_axes(grid[0, 0], title, place)
        if ax is None and (place == "below" or not inches):
            legends.grow_figure(box, place)
    return grid if facets else grid[0, 0]


def _facet_dims(values: xr.DataArray, x: str, row: str | None, col: str | None) -> list[str]:
    choices = ["policy", *(dim for dim in other_dims(values) if dim != "t")]
    given = {name: dim for name, dim in {"row": row, "col": col}.items() if dim is not None}
    dims = [checks.choice(name, dim, choices) for name, dim in given.items()]
    if len({x, *dims}) <= len(dims):
        raise ValueError(f"x, row and col must differ, got {x!r}, {row!r} and {col!r}")
    series.require_few(int(np.prod([values.sizes[dim] for dim in dims])), "facets")
    return dims


def _entries(
    selection: Selection, facets: Facets, colors: Mapping[str, str], math: bool
) -> list[_Entry]:
    """List the legend's entries. Policies with facets of their own share those of like cells."""
    owners: dict[object, tuple[str, str]] = {}
    found: dict[object, dict[tuple[int, ...], np.ndarray]] = {}
    for number, cell, label, runs in series.split(selection, math):
        policy = selection.axes["policy"][number]
        is_shared = "policy" in facets and cell and policy not in colors
        key = cell if is_shared else (number, cell)
        owners[key] = (", ".join(cell),) * 2 if is_shared else (policy, label)
        for facet in np.ndindex(runs.shape[:-2]):
            place = list(facet)
            if "policy" in facets:
                place.insert(list(facets).index("policy"), number)
            found.setdefault(key, {})[tuple(place)] = runs[facet]
        series.require_few(len(found))
    policies, labels = zip(*owners.values(), strict=True)
    counted = series.with_seeds(labels, [runs.values() for runs in found.values()])
    return list(map(_Entry, counted, style.looks(policies, colors), found.values()))


def _draw_entries(
    grid: np.ndarray,
    entries: list[_Entry],
    positions: np.ndarray,
    band: Band,
    span: statistics.Span,
    log: str | None,
) -> list[Line2D]:
    """Draw each entry in its facets, and return one line of each for the legend."""
    lines, n_hidden = [], 0
    opacity = min(0.2, 1.6 / len(entries))  # many bands would bury the curves
    curves: dict[tuple[int, ...], list[Line2D]] = {}
    for number, entry in enumerate(entries):
        stagger = _MARKER_SPACING * (number + 0.5) / len(entries)
        for facet, runs in entry.runs.items():
            # A joined result has other policies' rounds and cells too, which would break the line.
            played = statistics.count(runs) > 0
            edges = _edges(runs[played], band, span)
            line = _draw(grid[facet], positions[played], edges, entry.look, opacity, stagger)
            curves.setdefault(facet, []).append(line)
            logged = [positions[played] if axis == "x" else edges[0] for axis in log or ""]
            n_hidden += int(np.any(np.array(logged) <= 0, axis=0).sum())
        lines.append(line)
    if "y" not in (log or ""):
        for together in curves.values():
            _uncover(together)
    for ax in grid.flat:
        ax.set(**{f"{axis}scale": "log" for axis in log or ""})
    if n_hidden:
        warnings.warn(f"the log scale hides {n_hidden:,} points at or below 0", stacklevel=3)
    return lines


def _edges(runs: np.ndarray, band: Band, span: statistics.Span) -> np.ndarray:
    """Return the curve and, if it has a band, the band's lower and upper edges."""
    if band == "quantiles":
        return statistics.quantiles(runs, [0.5, 0.1, 0.9])
    mean = statistics.mean(runs)
    if band is None:
        return mean[None]
    if band == "interval":
        return np.array([mean, *statistics.interval(runs, 0.95, span)])
    half = statistics.deviation(runs) / (np.sqrt(statistics.count(runs)) if band == "se" else 1)
    return np.clip([mean, mean - half, mean + half], *span)


def _draw(
    ax: Axes, x: np.ndarray, edges: np.ndarray, look: style.Look, opacity: float, stagger: float
) -> Line2D:
    (middle, *band), color = edges, look["color"]
    # Markers are hollow, so that those on top of each other show.
    (line,) = ax.plot(x, middle, markersize=5, mfc="none", mew=0.9, linewidth=1.3, **look)
    if len(x) > _MOST_MARKED:
        line.set_markevery((stagger, _MARKER_SPACING))
        if band:
            ax.fill_between(x, *band, color=color, alpha=opacity, linewidth=0)
    elif band:  # all bars and their caps are one broken line, which costs a fraction of `errorbar`
        ends = np.column_stack([*band, np.full(len(x), np.nan)]).ravel()
        ax.plot(x.repeat(3), ends, "_-", color=color, markersize=4, mew=0.8, linewidth=0.8)
    return line


def _uncover(curves: list[Line2D]) -> None:
    """Where curves run together, widen the lower ones, and let them take turns with markers."""
    points = [np.asarray(curve.get_xydata()) for curve in curves]
    heights = np.concatenate(points)[:, 1]
    finite = heights[np.isfinite(heights)]
    unseen = _UNSEEN_GAP * np.ptp(finite) if len(finite) else 0
    for number, (curve, own) in enumerate(zip(curves, points, strict=True)):
        is_near = [own.shape == x.shape and (abs(own - x) <= (0, unseen)).all() for x in points]
        n_below, n_above = sum(is_near[:number]), sum(is_near[number + 1 :])
        curve.set_linewidth(curve.get_linewidth() + 0.6 * min(n_above, 3))
        if 2 * (n_turns := n_below + 1 + n_above) > len(own):
            curve.set_markersize(curve.get_markersize() + 2 * min(n_above, 3))
        elif n_turns > 1 and len(own) <= _MOST_MARKED:
            curve.set_markevery((n_below, n_turns))


def _mark_changes(
    grid: np.ndarray, facets: Facets, result: xr.Dataset, values: xr.DataArray
) -> None:
    """Mark the rounds in which the environment changes for all the curves of a facet."""
    configuration = json.loads(result.attrs.get("configuration", "{}"))
    env_axes = configuration.get("environment", {}).get("axes", {})
    cells = cells_of(env_axes)
    by_cell = json.loads(result.attrs.get("changes_by_cell", "null"))
    by_cell = by_cell or [json.loads(result.attrs.get("changes", "[]"))] * len(cells)
    if not any(by_cell):
        return
    # A join keeps the first part's attributes, which say nothing of the labels that it adds.
    policies = configuration.get("policies", {})
    known = {"policy": [*policies, "policy"], **env_axes}
    of_policies = {axis for x in policies.values() if "cells" in x for axis in x["axes"]}
    picked = [name for name, labels in values.coords.items() if not labels.ndim]
    dims = {*values.dims[: values.dims.index("seed")], *picked} - {"seed", "t", "arm"}
    shown = {dim: np.atleast_1d(values[dim]).tolist() for dim in dims - (of_policies - {*env_axes})}
    first, last = values["t"].values[[0, -1]]
    for place, ax in np.ndenumerate(grid):
        own = shown | {dim: [facets[dim][i]] for dim, i in zip(facets, place, strict=True)}
        if any(set(own[dim]) - set(known.get(dim, ())) for dim in shown):
            continue
        # After a mean over an axis, all of its cells are in each curve.
        is_drawn = [all(x in own.get(dim, [x]) for dim, x in cell.items()) for cell in cells]
        shared = set.intersection(*map(set, itertools.compress(by_cell, is_drawn)))
        rounds = sorted(x for x in shared if first <= x < last)
        if len(rounds) <= _MOST_CHANGE_LINES:
            for round in rounds:
                ax.axvline(round, linewidth=0.6, color="0.6", zorder=0.5)
        else:
            foot = ax.get_xaxis_transform()
            ax.plot(rounds, np.zeros(len(rounds)), "|", mew=0.6, color="0.6", transform=foot)


def _new_grid(n_rows: int, n_columns: int, inches: float | None) -> np.ndarray:
    """Make axes with shared scales. With a width, their letters are sized for print."""
    size = None
    if inches is not None:
        size = inches, np.clip(0.6 * inches / n_columns, 1.1, 2.2) * n_rows + 0.4
    elif n_rows * n_columns > 1:
        size = 3.2 * n_columns + 0.5, 2.6 * n_rows + 0.7
    figure = style.new_figure(size)
    grid = figure.subplots(n_rows, n_columns, sharex=True, sharey=True, squeeze=False)
    for ax in grid.flat:
        style.axes(ax, for_print=inches is not None)
    return grid


def _name_axes(grid: np.ndarray, facets: Facets, x: xr.DataArray, title: str, math: bool) -> None:
    headings = [
        [name if dim == "policy" else f"{dim}={name}" for name in style.short_names(labels, math)]
        for dim, labels in facets.items()
    ]
    for ax, parts in zip(grid.flat, itertools.product(*headings), strict=True):
        room = style.letters_across(ax)
        if x.dtype.kind not in "iuf":
            names = style.short_names(x.values, math)
            is_crowded = len(names) * (max(map(len, names)) + 2) > room
            slant = {"rotation": 30, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
            style.name_ticks(ax.xaxis, names, math, **slant)
        is_long = len(title) > room * ax.bbox.height / ax.bbox.width
        y_title = title.replace(" after", "\nafter") if is_long else title
        style.name_axes(ax, x.attrs.get("long_name", x.name), y_title, math)
        if facets:
            heading = ("\n" if sum(map(len, parts)) > room - 4 else ", ").join(parts)
            style.as_text([ax.set_title(heading, fontsize=ax.xaxis.label.get_fontsize())], math)
            ax.label_outer()


def _wrapped(label: str, inches: float) -> str:
    """Break a legend's label into lines that fit the width of a printed figure."""
    return textwrap.fill(label, int(13 * inches - 8))
