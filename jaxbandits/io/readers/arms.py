"""Read an environment from a table with a row for each arm."""

import difflib
import itertools
import re
from collections import Counter

import numpy as np
import pandas as pd

from ... import envs
from ...core.instance import Environment
from .. import numbers, roles, totals
from ..roles import Columns
from ..table import Column, File, Table, read_table
from ..text import blamed
from . import counts

_LIST_THEM = "List the cluster columns, from coarse to fine, as the option clusters"

ClusterPath = tuple[str | None, ...]


def read_arms(
    file: File,
    *,
    clusters: Columns | None = None,
    sd: float | None = None,
    totals: bool | None = None,
    decimal: str | None = None,
    arm: Column | None = None,
    pulls: Column | None = None,
    successes: Column | None = None,
    cumulative: bool | None = None,
    where: counts.Where | None = None,
    add: Columns = (),
) -> Environment:
    """Read arms from a CSV or a DataFrame with the columns `name`, `mean`, and any clusters.

    A table of counts gives Bernoulli arms with the observed rates, and only the clusters that are
    named. If a changing split of traffic has distorted those rates, each period gets the same
    weight for all arms. The arguments from `arm` on are those of `read_counts`.

    Args:
        clusters: The columns that hold labels, from coarse to fine. An empty cell ends a path.
            By default, all the others but remarks. It must be given if one of those looks like
            measurements or IDs.
        sd: With this, or with a column `sd`, rewards are Gaussian. Otherwise they are Bernoulli.
        totals: Whether a row that looks like a total is one, and is left out.
        decimal: The decimal mark, "." or ",". The other one may then mark thousands.

    Examples:
        >>> books = {"name": ["a", "b", "c"], "mean": [0.5, 0.25, 1], "genre": ["x", "x", "y"]}
        >>> jb.files.read_arms(pd.DataFrame(books)).instance().clusters.tolist()
        [0, 0, 1]
    """
    find_header = roles.header_with(["mean", arm, pulls, successes], counts.HEADER_ROLES)
    table = counts.picked(read_table(file, find_header, decimal=decimal, totals=totals), where)
    has_counts = roles.titled(table, "pulls") and roles.titled(table, "successes")
    if pulls is None and successes is None and (roles.titled(table, "mean") or not has_counts):
        if arm is not None or cumulative is not None or add:
            raise table.error("arm, cumulative and add are for a table of counts, not of means")
        return _of_means(table, clusters, sd)
    if sd is not None:
        raise table.error("a table of counts gives Bernoulli arms, so it takes no sd")
    levels = roles.listed(clusters)
    counted = counts.count(table, arm, pulls, successes, cumulative, add, clusters=levels)
    return _of_counts(counted, list(map(table.find, levels)))


def _of_counts(counted: counts.Counts, levels: list[int]) -> Environment:
    table, rates = counted.table, _rates(counted)
    by_arm: dict[str, ClusterPath] = {}
    if levels:
        for line, arm, path in zip(table.lines, counted.arms, _paths(table, levels), strict=True):
            if by_arm.setdefault(arm, path) != path:
                raise table.error(f"{arm!r} is in another cluster than on its first row", line)
    with blamed(table.source):
        return envs.bernoulli(rates.to_numpy(), list(by_arm.values()) or None, names=rates.index)


def _rates(counted: counts.Counts) -> pd.Series:
    """Return the plain rates, unless weighing the periods alike moves them by a standard error."""
    sums, periods = counted.by_arm(), counted.by_period.query("pulls > 0")
    for arm in sums.index[sums["pulls"] == 0][:1]:
        raise counted.table.error(f"{arm!r} has no pulls, so its rate is unknown")
    plain = sums["successes"] / sums["pulls"]
    by_period = (1 / periods["pulls"]).groupby("period", sort=False)
    weights = (1 / by_period.sum())[by_period.size() == len(sums)]  # where all arms were played
    if weights.empty:
        return plain
    rates = (periods["successes"] / periods["pulls"]).loc[weights.index].unstack()[sums.index]
    fair = weights @ rates.loc[weights.index] / weights.sum()
    variances = weights**2 @ (fair * (1 - fair) / periods["pulls"].loc[weights.index].unstack())
    error = np.sqrt(2 * variances.max()) / weights.sum()
    return fair if np.ptp(fair - plain) > error > 0 else plain


def _of_means(table: Table, clusters: Columns | None, sd: float | None) -> Environment:
    places = _places(table, clusters)
    if places["sd"] and sd is not None:
        raise table.error("it has a column 'sd', so sd must not be given too", table.header.line)
    labelled = sorted(places["clusters"] + places["other"])
    table = totals.without_labelled(table, places["name"] + labelled)
    measured = places["mean"] + places["sd"]
    values = numbers.parse(table, measured, ["the mean", "sd"][: len(measured)])
    if _ends_in_total(table, values[:, 0], labelled):
        name = repr(table.text(places["name"][0])[-1]) if places["name"] else "the last row"
        table = totals.without(table, {len(table) - 1: name})
    means, spread = values[: len(table), 0], values[: len(table), 1] if places["sd"] else sd
    names = table.names(places["name"][0]) if places["name"] else None
    if clusters is None:
        levels = _levels(table, places["other"])
    else:
        levels = places["clusters"]
        table.warn_left_out(places["other"], "not named in clusters")
    paths = _paths(table, levels) if levels else None
    for row in np.flatnonzero((means < 0) | (means > 1))[:1] if spread is None else ():
        cause = f"the mean {means[row]:g} is outside [0, 1]. For Gaussian arms, give an sd"
        raise table.error(cause, table.lines[row])
    with blamed(table.source):
        if spread is None:
            return envs.bernoulli(means, paths, names=names)
        return envs.gaussian(means, paths, sd=spread, names=names)


def _places(table: Table, clusters: Columns | None) -> dict[str, list[int]]:
    titles, top = [title.lower() for title in table.titles], table.header.line
    if not roles.titled(table, "mean"):
        close = "".join(f" (is {x!r} meant?)" for x in difflib.get_close_matches("mean", titles, 1))
        advice = "If it is a table of counts, name its columns as the options pulls and successes"
        raise table.error(f"no row is a header with a column 'mean'{close}. {advice}", top)
    for title in (title for title, n in Counter(filter(None, titles)).items() if n > 1):
        raise table.error(f"there are two columns {title!r}", top)

    def names(table: Table, free: list[int]) -> list[int]:
        return roles.titled(table, "name", free) or [p for p in free if table.is_index(p)][-1:]

    def untitled(table: Table, free: list[int]) -> list[int]:
        return [place for place in free if not titles[place]]

    wanted = {"mean": None, "sd": None, "name": names, "row numbers": untitled, "remarks": None}
    places = roles.assign(table, {"clusters": roles.listed(clusters)} | wanted)
    for place in places["row numbers"]:
        values = numbers.roughly(table, place)
        if values[0] not in (0, 1) or (np.diff(values) != 1).any():
            raise table.error(f"column {place + 1} has values and no title", top)
    table.warn_left_out(places["row numbers"], "it has no title and counts the rows")
    table.warn_left_out(places["remarks"], "remarks are no clusters")
    first = min(places["mean"] + places["clusters"] + places["other"])
    if not places["name"] and first != places["mean"][0]:
        cause = f"there is no column 'name'. If {table.called(first)} holds the names, call it that"
        raise table.error(cause, top)
    return places


def _ends_in_total(table: Table, means: np.ndarray, places: list[int]) -> bool:
    """Tell whether the last mean sums up the rest, or averages them and alone has no cluster."""
    if len(table) < 3:
        return False
    has_cluster = np.any([np.zeros(len(table), bool), *(table.text(p) != "" for p in places)], 0)
    candidates = [means[:-1].sum(), means[:-1].mean()]
    matches = np.isclose(means[-1], candidates, rtol=0.01, atol=0).any() and np.ptp(means) > 0
    is_alone = has_cluster[:-1].all() and not has_cluster[-1]
    return totals.is_sum(means[-1], means[:-1]) or bool(matches and is_alone)


def _levels(table: Table, places: list[int]) -> list[int]:
    """Refuse a would-be cluster column that holds numbers or IDs, or is coarser than the last."""
    for place in sorted(set(places) - set(roles.titled(table, "cluster", places))):
        cells = table.text(place)
        has_digits = [re.search(r"\d", cell) for cell in cells]
        is_coded = roles.suggests(table.titles[place], "row") or all(has_digits)
        if numbers.are_values(cells) and any(has_digits):
            doubt = "holds numbers. If they are standard deviations, call it 'sd'"
        elif len(set(cells) - {""}) == len(cells) > 1 and (is_coded or len(cells) >= 5):
            doubt = "differs on every row, like an ID"
        else:
            continue
        cause = f"{table.called(place)} may not be a column of clusters: it {doubt}"
        raise table.error(f"{cause}. {_LIST_THEM}, or give clusters=[] for none", table.header.line)
    for left, right in itertools.pairwise(places):
        pairs = {pair for pair in zip(table.text(left), table.text(right), strict=True) if pair[1]}
        if len(pairs) == len({a for a, _ in pairs}) > len({b for _, b in pairs}):
            cause = f"{table.called(right)} is coarser than {table.called(left)} before it"
            raise table.error(f"{cause}. {_LIST_THEM}", table.header.line)
    return places


def _paths(table: Table, levels: list[int]) -> list[ClusterPath]:
    paths: list[ClusterPath] = [()] * len(table)
    for depth, place in enumerate(levels):
        labels = table.labels(place, table.titles[place], paths)
        for line, path, label in zip(table.lines, paths, labels, strict=True):
            if label and len(path) < depth:
                cause = f"{table.titles[levels[len(path)]]} is empty, and a finer cluster is not"
                raise table.error(cause, line)
        paths = [(*path, x) if x else path for path, x in zip(paths, labels, strict=True)]
    # Left blank under a label, cells usually mean "as above", as merged cells are saved.
    tops = [path[0] for path in paths if path]
    if paths[0] and 3 * len(tops) <= 2 * len(paths) and len(set(tops)) == len(tops):
        cause = "is empty, and no two arms share one: repeat the label on each row"
        raise table.error(f"{table.titles[levels[0]]} {cause}", table.lines[paths.index(())])
    return paths if tops else [(None,)] * len(paths)
