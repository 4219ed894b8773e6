"""Read each arm's pulls and successes, as an analytics tool exports them."""

import itertools
import re
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...core import checks
from ...core.log import FALSE_ALARMS, arm_name, p_of_independence
from .. import numbers, roles, totals
from ..roles import Columns
from ..table import Column, File, Table, read_table, require_flag

HEADER_ROLES = ("pulls", "successes", "arm")
_COUNTS = ["pulls", "successes"]
_MAX_COUNT = 10**15
_LEAST_RUN = 4  # so many rows of every arm do not keep on growing by chance
_WINDOW = re.compile(r"\b(last|past|first) \d|\b[ymq]td\b|to date|all time|lifetime", re.IGNORECASE)

Where = Mapping[Column, Hashable | Sequence[Hashable]]


class Counts(NamedTuple):
    """Counts by period and arm, with the rows that were added up and the arm of each."""

    by_period: pd.DataFrame
    table: Table
    arms: np.ndarray

    def by_arm(self) -> pd.DataFrame:
        sums = self.by_period.groupby("arm").sum().reindex(pd.unique(self.arms))
        sums.attrs = dict(self.by_period.attrs)
        if len(self.by_period) > len(sums) or self.by_period.index.levshape[0] > 1:
            sums.attrs["periods"] = list(self.by_period.reset_index().itertuples(False, None))
        return sums


def read_counts(
    file: File,
    *,
    arm: Column | None = None,
    pulls: Column | None = None,
    successes: Column | None = None,
    periods: bool = False,
    cumulative: bool | None = None,
    where: Where | None = None,
    add: Columns = (),
    totals: bool | None = None,
    decimal: str | None = None,
) -> pd.DataFrame:
    """Read the `pulls` and `successes` of each arm from a CSV or a DataFrame of counts.

    An arm's rows are added up if they are for periods, such as days, or for segments, such as
    countries. Rows that may count the same visitors again, such as the steps of a funnel, are
    refused until `where` or `add` settles them. A row with no counts adds nothing. The arms keep
    the order in which they first appear. A column is found by its title, and must be named where
    that leaves any doubt.

    The table's `attrs` keep each period's counts, so that `decide` can compare within periods, and
    the titles of the `outcome` that was read and of the `other_outcomes` that were not.

    Args:
        arm: The column that names the arm, such as `variant`.
        pulls: How often it was played, such as `visitors` or `impressions`.
        successes: How many of those paid, such as `conversions` or `clicks`.
        periods: Whether the index is the period and the arm. Segments count as periods too if the
            split of traffic differs between them.
        cumulative: Whether an arm's rows are running totals, of which only the largest counts.
            It must be given if they look so, and their titles do not say.
        where: The rows to read, as `{"step": "pay"}`. A value may be a list.
        add: Columns whose rows are parts of a whole, and can be added up.
        totals: Whether a row that looks like a total is one. A row that is called a total, and is
            the sum of the others, is left out without this.
        decimal: The decimal mark, "." or ",". By default, 1,000 and 1.000 are both a thousand.

    Examples:
        >>> days = {"day": [1, 1, 2, 2], "variant": [*"ABAB"], "visitors": [600, 300, 400, 200]}
        >>> days = pd.DataFrame(days | {"conversions": [30, 25, 20, 15]})
        >>> jb.files.read_counts(days)
             pulls  successes
        arm
        A     1000         50
        B      500         40
        >>> jb.files.read_counts(days, periods=True).loc["2"]
             pulls  successes
        arm
        A      400         20
        B      200         15
    """
    require_flag("periods", periods)
    find_header = roles.header_with([arm, pulls, successes], HEADER_ROLES)
    table = picked(read_table(file, find_header, decimal=decimal, totals=totals), where)
    counts = count(table, arm, pulls, successes, cumulative, add)
    return counts.by_period if periods else counts.by_arm()


def picked(table: Table, where: Where | None) -> Table:
    """Keep the rows that have these labels, in upper or lower case."""
    if where is not None and not isinstance(where, Mapping):
        raise TypeError(f"where must map a column to a label, as {{'step': 'pay'}}, got {where!r}")
    for column, given in (where or {}).items():
        labels = pd.Series(table.plain(table.text(table.find(column)))).str.lower()
        wanted = [arm_name(x).lower() for x in (given if isinstance(given, list) else [given])]
        for label in wanted:
            checks.choice(f"value of {column!r}", label, labels.unique())
        table = table.take(labels.isin(wanted).to_numpy())
    return table


def count(
    table: Table,
    arm: Column | None,
    pulls: Column | None,
    successes: Column | None,
    cumulative: bool | None,
    add: Columns,
    **others: Columns,
) -> Counts:
    """Add up a table's rows by period and arm. `others` are more roles, such as the `period`."""
    named = {"pulls": pulls, "successes": successes, "arm": arm}
    finders = {role: roles.counting(role) for role in _COUNTS} | {"arm": roles.arm}
    wanted = {role: finders[role] if given is None else given for role, given in named.items()}
    places = roles.assign(table, wanted | {"period": (), "add": add} | others, one=named)
    measured, (arm_place,) = places["pulls"] + places["successes"], places["arm"]
    rows = _values(table, measured)
    table = table.take((rows["pulls"] > 0).to_numpy() | (table.text(arm_place) != ""))
    unlabelled = measured + roles.titled(table, "remarks")
    table = _without_totals(table, rows, arm_place, [p for p in table.used if p not in unlabelled])
    rows = rows.loc[table.lines].assign(arm=(arms := arms_of(table, arm_place)))
    times, segments = _divisions(table, rows, places)
    unread = [place for place in places["other"] if place not in times + segments]
    outcomes = other_outcomes(table, unread, rows["successes"] / rows["pulls"].clip(lower=1))
    rows = rows.assign(segment=_joined(table, segments))
    rows, is_sorted = _in_periods(table, rows, times)
    if _is_cumulative(table, measured, rows, cumulative, is_sorted):
        rows = _increments(rows)
    split = rows.groupby(["segment", "arm"])["pulls"].sum().unstack(fill_value=0)
    if segments and rows["period"].nunique() == 1:
        rows["period"] = rows["segment"]
    elif p_of_independence(split.to_numpy()) < FALSE_ALARMS:
        rows["period"] += ", " + rows["segment"]
    by_period = rows.groupby(["period", "arm"], sort=False)[_COUNTS].sum()
    by_period.attrs = {"outcome": table.titles[measured[1]], "other_outcomes": outcomes}
    return Counts(by_period, table, arms)


def arms_of(table: Table, place: int) -> np.ndarray:
    arms = table.labels(place)
    for line in table.lines[arms == ""][:1]:
        raise table.error(f"{table.called(place)} is empty: give each row its arm", line)
    return arms


def other_outcomes(table: Table, places: list[int], rates: pd.Series | None = None) -> list[str]:
    """List the titles of the columns of numbers, but for IDs, times and the observed `rates`."""

    def is_outcome(place: int) -> bool:
        title = table.titles[place]
        if not title or roles.suggests(title, "row", "period", "arm", "step", "cluster"):
            return False
        if roles.suggests(title, "segment") and not roles.suggests(title, "measure", "time"):
            return False
        return numbers.are_values(table.sample.text(place)) and not is_the_rate(place)

    def is_the_rate(place: int) -> bool:
        if rates is None:
            return False
        values = np.nan_to_num(numbers.roughly(table, place))
        as_printed = (np.allclose(values, scale * rates, 0.05, 0.005) for scale in (1, 100))
        return values.any() and any(as_printed)

    return [table.titles[place] for place in places if is_outcome(place)]


def _values(table: Table, measured: list[int]) -> pd.DataFrame:
    """Parse the pulls and the successes, by line."""
    values = numbers.parse_counts(table, measured, _MAX_COUNT // len(table))
    values[(values <= 0).all(axis=1)] = 0
    for row, column in np.argwhere(values < 0)[:1]:
        cause = f"{table.called(measured[column])} is empty, and the row's other count is not"
        raise table.error(cause, table.lines[row])
    for row in np.flatnonzero(values[:, 1] > values[:, 0])[:1]:
        (many, few), (pulls, successes) = map(table.called, measured), values[row]
        cause = f"{few} is {successes:,} and {many} only {pulls:,}"
        raise table.error(f"there are more successes than pulls: {cause}", table.lines[row])
    return pd.DataFrame(values, table.lines, _COUNTS)


def _without_totals(table: Table, rows: pd.DataFrame, arm: int, places: list[int]) -> Table:
    """Settle the rows that are called totals, and then those that only add up others."""
    suspects: dict[int, str] = {}
    values = rows.to_numpy()
    for place in places:
        cells, within = table.text(place), "" if place == arm else f" in {table.called(place)}"
        found = set(filter(totals.is_label, set(cells)))
        if found != set(cells):  # a label on every row is that of a segment
            suspects |= {row: f"{x!r}{within}" for row, x in enumerate(cells) if x in found}
    summed = values[list(suspects)].sum(axis=0)
    # Subtotals by day or by arm, and a grand total, each add up to the rest.
    adds_up = any((summed == n * (values.sum(axis=0) - summed)).all() for n in (1, 2, 3))
    table = totals.without(table, suspects, sure=adds_up)
    for place in places:  # an arm's total may just lack a date
        is_blank, names = table.text(place) == "", table.text(arm)
        signed = rows.loc[table.lines].mul(np.where(is_blank, -1, 1), axis=0)[names != ""]
        balances = signed.groupby(names[names != ""]).sum()
        if signed.any(axis=None) and not balances.any(axis=None):
            table = totals.without(table, dict.fromkeys(np.flatnonzero(is_blank), "the row"), True)
    values, names = rows.loc[table.lines].to_numpy(), table.text(arm)
    for row in (len(table) - 1, 0) if np.count_nonzero(values[:, 0]) > 2 else ():
        if (2 * values[row] == values.sum(axis=0)).all() and (names == names[row]).sum() == 1:
            name = repr(names[row]) if names[row] else "the row"
            return totals.without(table, {row: name}, sure=not names[row])
    return table


def _divisions(
    table: Table, rows: pd.DataFrame, places: dict[str, list[int]]
) -> tuple[list[int], list[int]]:
    """Find the columns of periods and of segments, and refuse any other that divides an arm."""
    times, segments = [*places["period"]], [*places["add"]]

    def groups(*extra: int) -> pd.api.typing.DataFrameGroupBy:
        return rows.groupby([rows["arm"], *map(table.text, (*times, *segments, *extra))])

    for place in roles.titled(table, "step", places["other"]):
        if len(set(table.text(place)) - {""}) > 1:
            raise _not_parts(table, place)
    kinds = {place: _kind(table, place) for place in places["other"]}
    for kind, place in itertools.product(("date", "time", "segment", "unknown"), kinds):
        if kinds[place] != kind or groups(place).ngroups == groups().ngroups:
            continue
        # In a funnel, one step's successes are the next one's pulls.
        passed = groups()["successes"].shift().dropna()
        is_funnel = (passed == rows["pulls"][passed.index]).all() and passed.max() > 1
        if is_funnel or kind == "unknown" or any(map(_WINDOW.search, set(table.text(place)))):
            raise _not_parts(table, place)
        (segments if kind == "segment" else times).append(place)
    for place in (place for place in kinds if kinds[place] == "date"):
        is_repeated = table.cells.duplicated() & (rows["pulls"] >= roles.MANY_PULLS)
        for line in table.lines[is_repeated][:1]:
            cause = "the row is the same as an earlier one, date and all. Remove it, or if it is"
            raise table.error(f"{cause} other visitors, give add=[{table.titles[place]!r}]", line)
    flags = groups()["successes"]
    if (flags.size() == 2).all() and (flags.sum() == 1).all() and rows["pulls"].median() > 1:
        many, flag = (table.called(places[role][0]) for role in _COUNTS)
        cause = f"{flag} is 0 on one row of each arm and 1 on another, so {many} may count each"
        raise table.error(f"{cause}. Give each arm one row, with its pulls and its successes")
    return times, segments


def _kind(table: Table, place: int) -> str | None:
    """Say what a column's labels are, or return None if it has measures, remarks or IDs."""
    title, cells = table.titles[place], table.text(place)
    do_recur = 2 * len(set(cells)) <= len(cells) + 1 or roles.suggests(title, "period")
    is_measure = numbers.are_values(cells) and (roles.suggests(title, "measure") or not do_recur)
    if is_measure or not cells.all() or roles.suggests(title, "remarks", "person", "id$"):
        return None
    if numbers.are_dates(cells):
        return "date"
    if do_recur and roles.suggests(title, "time"):
        return "time"
    return "segment" if roles.suggests(title, "segment") else "unknown"


def _not_parts(table: Table, place: int) -> ValueError:
    first, second = list(dict.fromkeys(filter(None, table.text(place))))[:2]
    title = table.titles[place] or place
    return table.error(
        f"{table.called(place)} is {first!r} on some rows and {second!r} on others, which cannot "
        f"be added up if they count the same visitors or different tests. Pick one with "
        f"where={{{title!r}: {second!r}}}, or if they are parts of a whole, give add=[{title!r}]"
    )


def _joined(table: Table, places: list[int]) -> list[str] | str:
    columns = (table.plain(table.text(place)) for place in places)
    return list(map(", ".join, zip(*columns, strict=True))) or ""


def _in_periods(table: Table, rows: pd.DataFrame, times: list[int]) -> tuple[pd.DataFrame, bool]:
    """Give each row its period and sort by that. Also tell whether the order is that of time."""
    if not times:
        # Arms that have equally many rows are taken to have one in each period.
        series = rows.groupby(["arm", "segment"])
        periods = (series.cumcount() * (series.size().nunique() == 1) + 1).astype(str)
    elif len(set(periods := _joined(table, times))) == len(rows) and len(times) == 1:
        periods = days(table, times[0])  # the arms were not counted at the same instant
    order = numbers.times(table, times[0]) if len(times) == 1 else None
    rows = rows.assign(period=periods)
    ranks = pd.factorize(rows["period"])[0] if order is None else order
    within = [pd.factorize(rows[name])[0] for name in ("arm", "segment")]
    return rows.iloc[np.lexsort([*within, ranks])], order is not None


def days(table: Table, place: int) -> np.ndarray:
    """Return the labels in a column of periods, with any times cut to their day."""
    cells, times = table.filled(place), numbers.times(table, place)
    if times is None or times.dtype.kind != "M":
        return table.plain(cells)
    dates, codes = np.unique(times.astype("datetime64[D]"), return_inverse=True)
    return dates.astype(str).astype(object)[codes]


def _is_cumulative(
    table: Table, measured: list[int], rows: pd.DataFrame, cumulative: bool | None, is_sorted: bool
) -> bool:
    require_flag("cumulative", cumulative)
    said = roles.titled(table, "running total", measured)
    if cumulative is None and len(said) == 1:
        raise table.error(f"only one of {' and '.join(map(table.called, measured))} is cumulative")
    if cumulative is not None or said:
        return cumulative is not False
    played = rows[rows["pulls"] > 0]
    if _keep_growing(played) or (not is_sorted and _keep_growing(played.iloc[::-1])):
        cause = "every arm's rows keep on growing, like running totals. Set cumulative to true if"
        raise table.error(f"{cause} they are, or to false to add them up")
    return False


def _keep_growing(rows: pd.DataFrame) -> bool:
    series = rows.groupby(["arm", "segment"])
    steps, pulls = series[_COUNTS].diff().dropna(), series["pulls"]
    # Three rows are enough if they grow as totals do from the first day.
    is_steep = (pulls.size() == 3) & (pulls.last() > 2 * pulls.first())
    is_telling = pulls.size().max() >= _LEAST_RUN or is_steep.all()
    return bool(is_telling and (steps >= 0).all(axis=None) and (steps["pulls"] > 0).mean() > 0.5)


def _increments(rows: pd.DataFrame) -> pd.DataFrame:
    """Turn running totals into each period's own counts."""
    series = rows.sort_values(_COUNTS).groupby(["arm", "segment"])[_COUNTS]
    own = rows[_COUNTS] - series.shift(fill_value=0)
    if own["successes"].between(0, own["pulls"]).all():
        return rows.assign(**own)
    # Some successes came in later than their pulls, so only the totals can be used.
    largest = rows.groupby(["arm", "segment"], sort=False, as_index=False)[_COUNTS].max()
    return largest.assign(period="1")
