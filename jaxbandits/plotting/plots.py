"""Heat maps, boxes of the spread over seeds, and the figure of a scorecard."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import FormatStrFormatter, LogLocator, NullLocator

from ..analysis import statistics
from ..analysis.selection import cut_in_words, other_dims, select, variable
from ..core import checks
from . import legends, series, style


def plot_heatmap(
    result: xr.Dataset,
    x: str,
    row: str | None = None,
    *,
    y: str = "regret",
    ax: Axes | None = None,
    math: bool = False,
) -> Axes:
    """Draw one policy's mean final regret over two axes of a sweep. A cell without runs is blank.

    Args:
        result: The runs of one policy. Pick it, and a cell of any other axis, with `result.sel`.
        x: The axis that goes across.
        row: The axis that goes up, by default the other one.
        y: The variable to draw, as in `jb.plot`. If it names an axis, that axis goes up.
        math: Whether `$...$` in a name is a formula.

    Examples:
        >>> env = jb.sweep(lambda best: jb.envs.bernoulli([0.3, 0.5, best]), best=[0.6, 0.9])
        >>> grid = jb.sweep(jb.policies.ucb1, scale=[0.3, 1])
        >>> result = jb.simulate(env, grid, horizon=100, seeds=8)
        >>> jb.analysis.plot_heatmap(result, "scale", "best").get_xlabel()
        'scale'
    """
    if row is None and y in getattr(result, "dims", ()):
        row, y = y, "regret"
    values = variable(result, y)
    swept = [dim for dim in other_dims(values) if dim != "t"]
    others = [dim for dim in swept if dim != checks.choice("x", x, swept)]
    if not others or row == x:
        raise ValueError(f"a heat map needs two different axes of a sweep; the result has {swept}")
    row = others[0] if row is None else checks.choice("row", row, others)
    selection = select(result, values, whole=(row, x))
    for (dim, labels), is_unused in zip(selection.axes.items(), selection.unused[0], strict=True):
        if len(labels) > 1 and not is_unused:
            raise ValueError(
                f"a heat map shows one {dim}: pass result.sel({dim}={labels.item(0)!r}) or the like"
            )
    (runs,), ax = selection.runs[selection.rows()], style.axes(ax)
    image = ax.imshow(statistics.mean(runs), origin="lower", aspect="auto", cmap="viridis")
    meaning = f"{selection.title}, mean of {series.seeds_in_words([runs])}"
    bar = ax.figure.colorbar(image, ax=ax, label=meaning)
    across, upward = (style.short_names(values[dim].values, math) for dim in (x, row))
    style.name_ticks(ax.xaxis, across, math, rotation=90 if len(across) > 10 else 0)
    style.name_ticks(ax.yaxis, upward, math)
    style.name_axes(ax, x, row, math)
    title = ax.set_title(style.short_names(selection.axes["policy"], math)[0])
    style.as_text([title, bar.ax.yaxis.label], math)
    note_cut_runs([ax], result)
    return ax


def plot_spread(
    result: xr.Dataset, *, y: str = "regret", ax: Axes | None = None, math: bool = False
) -> Axes:
    """Draw a box of the final regret over seeds, for each policy and cell.

    Args:
        y: The variable to draw, as in `jb.plot`.
        math: Whether `$...$` in a name is a formula.

    Examples:
        >>> env = jb.envs.bernoulli([0.3, 0.5, 0.6])
        >>> result = jb.simulate(env, {"TS": jb.policies.ts()}, horizon=100, seeds=8)
        >>> jb.analysis.plot_spread(result).get_yticklabels()[0].get_text()
        'TS'
    """
    selection = select(result, variable(result, y), merge_equal=True)
    boxes = series.split(selection, math)
    series.require_few(len(boxes))
    ax = style.axes(ax or style.new_figure((6.4, max(4.8, 1 + 0.2 * len(boxes)))).subplots())
    for place, box in enumerate(boxes):
        color = style.COLORS[box.policy % len(style.COLORS)]
        ax.boxplot(
            box.runs[~np.isnan(box.runs)],
            positions=[place],
            orientation="horizontal",
            whis=(5, 95),
            widths=0.6,
            patch_artist=True,
            boxprops={"facecolor": (color, 0.5)},
            medianprops={"color": "black"},
            flierprops={"marker": ".", "markersize": 3, "markeredgecolor": color},
        )
    labels = series.with_seeds([box.label for box in boxes], [[box.runs] for box in boxes])
    style.name_ticks(ax.yaxis, labels, math)
    ax.set_ylim(len(boxes) - 0.5, -0.5)
    seeds = series.seeds_in_words(box.runs for box in boxes)
    meaning = f"{selection.title}\nmedian, quartiles and 5–95% quantiles of {seeds}"
    style.name_axes(ax, meaning, "", math)
    note_cut_runs([ax], result)
    return ax


def note_cut_runs(axes: Iterable[Axes], result: xr.Dataset) -> None:
    """Say under the last axes if the horizon has cut runs short of their budget."""
    if note := cut_in_words(result):
        *_, ax = axes
        ax.xaxis.label.set_text(f"{ax.get_xlabel()}\n({note})")


def plot_scorecard(
    card: pd.DataFrame,
    colors: Mapping[str, str],
    ax: Axes | None,
    place: legends.Place | None,
    math: bool,
    inches: float | None,
) -> Axes:
    """Draw each policy's ratio to the best baseline, with a row for each problem."""
    if not {"best", "ratio", "ratio_low", "ratio_high"} <= set(card.columns):
        raise TypeError("jb.plot takes a result of jb.simulate or a scorecard, and no other table")
    rows = card.reset_index()
    if "problem" not in rows:
        raise ValueError("this card has lost its problems: pick one with card.loc[[name]]")
    policies = rows["policy"] if "policy" in rows else pd.Series("policy", rows.index)
    (places, problems), names = pd.factorize(rows["problem"]), list(policies.unique())
    is_new, height = ax is None, 0.9 + len(problems) * (0.14 + 0.08 * len(names))
    ax = ax or style.new_figure((inches or 6.4, height)).subplots()
    style.axes(ax, for_print=inches is not None)
    numbers = rows[["ratio", "ratio_low", "ratio_high"]].to_numpy(float).T
    seen = [0.5, 2, *numbers[np.isfinite(numbers) & (numbers > 0) & (numbers > numbers[0] / 10)]]
    limits = min(seen) / 1.2, max(seen) * 1.2
    ratio, low, high = numbers.clip(*limits)
    ax.set(xscale="log", xlim=limits, ylim=(len(problems) - 0.5, -0.5))
    ax.axvline(1, color="0.3", linewidth=0.8)
    for stripe in range(0, len(problems), 2):
        ax.axhspan(stripe - 0.5, stripe + 0.5, color="0.95", linewidth=0, zorder=0)
    looks, labels = style.looks(names, colors), style.short_names(names, math)
    for number, (name, look) in enumerate(zip(names, looks, strict=True)):
        own, color = (policies == name).to_numpy(), look["color"]
        y = places + 0.8 * ((number + 0.5) / len(names) - 0.5)
        ax.hlines(y[own], low[own], high[own], color=color, linewidth=1.2)
        (line,) = ax.plot(ratio[own], y[own], look["marker"], color=color, markersize=4)
        legends.label(line, labels[number], math)
        # A ratio that a log scale cannot show is written at the edge.
        for lost in np.flatnonzero(own & (ratio != numbers[0])):
            text = "no result" if np.isnan(ratio[lost]) else f"{numbers[0, lost]:.2g}"
            x, side = (1.1 * ratio[lost], "left") if ratio[lost] < 1 else (limits[1] / 1.1, "right")
            ax.text(x, y[lost], text, color=color, ha=side, va="center", size=style.small_font(ax))
    is_wide = limits[1] > 30 * limits[0]
    ax.xaxis.set_major_locator(LogLocator(subs=(1,) if is_wide else (1, 2, 5)))
    ax.xaxis.set_minor_locator(LogLocator(subs="auto") if is_wide else NullLocator())
    ax.xaxis.set_major_formatter(FormatStrFormatter("%g"))
    best = rows.groupby("problem", sort=False)["best"].first().fillna("none")
    style.name_ticks(ax.yaxis, style.short_names(f"{x} ({y})" for x, y in best.items()), math)
    ax.tick_params(axis="y", length=0)
    level = f"{100 * card.attrs['level']:g}% " if "level" in card.attrs else ""
    ax.set_xlabel(f"regret / that of the best baseline,\nwith its {level}interval", loc="right")
    if place and len(names) > 1:
        box = legends.for_axes(ax, place=place)
        if is_new and (place == "below" or not inches):
            legends.grow_figure(box, place)
    return ax
