"""Read the data of an A/B test, whether they are counts or a row for each visitor."""

import warnings

import pandas as pd

from .. import numbers, roles
from ..roles import Columns
from ..table import Column, File, Table, read_table
from . import counts, log
from .counts import Where

_FEW_REPEATS = 0.02  # of the rows: so many visitors who came twice change no interval


def read_test(
    file: File,
    *,
    arm: Column | None = None,
    outcome: Column | None = None,
    pulls: Column | None = None,
    period: Columns | None = None,
    probability: Column | None = None,
    cumulative: bool | None = None,
    where: Where | None = None,
    add: Columns = (),
    totals: bool | None = None,
    decimal: str | None = None,
) -> pd.DataFrame:
    """Read a CSV or a DataFrame for `jb.analysis.decide`: counts, or a row for each visitor.

    Counts are read as by `read_counts` with `periods=True`, which describes the other arguments.
    Visitors keep their rows. The index is then the arm, or the period and the arm, and the columns
    are `outcome` and any `probability`. Either way, `attrs` has the titles of the `outcome` that
    was read and of the `other_outcomes` that were not.

    Args:
        outcome: What to judge: the successes, or any number for each visitor, such as revenue.
            It must be given if several columns may be that.
        period: The column of days or weeks, or `[]` for none. By default, a column of dates.
            Times are cut to their day.
        probability: The probability that each visitor's arm had, if a policy chose it. By default,
            a column of that title.

    Examples:
        >>> visitors = {"user": [7, 8, 9], "variant": [*"ABA"], "revenue": [0, 12.5, 3]}
        >>> jb.files.read_test(pd.DataFrame(visitors))
             outcome
        arm
        A        0.0
        B       12.5
        A        3.0
    """
    find_header = roles.header_with([arm, outcome, pulls], counts.HEADER_ROLES)
    table = counts.picked(read_table(file, find_header, decimal=decimal, totals=totals), where)
    if pulls is None and not _has_counts(table):
        if cumulative:
            raise table.error("cumulative is for counts. Name their column as the option pulls")
        return _visitors(table, arm, outcome, period, probability)
    if probability is not None:
        cause = "probability is for a row for each visitor, and this is a table of counts"
        raise table.error(cause)
    # So that a doubt names the option `outcome`, and not `successes`.
    wanted = {"outcome": roles.counting("successes") if outcome is None else outcome}
    places = roles.assign(table, {"pulls": roles.listed(pulls)} | wanted, one=wanted)
    for place in roles.titled(table, "amount", places["outcome"]):
        cause = f"{table.called(place)} is a sum of amounts, which does not show how much they vary"
        raise table.error(f"{cause}. To judge it, give a row for each visitor")
    found = counts.count(table, arm, pulls, outcome, cumulative, add, period=roles.listed(period))
    return found.by_period


def _has_counts(table: Table) -> bool:
    if roles.titled(table, "person") or roles.titled(table, "probability"):
        return False
    pulls = [numbers.roughly(table.sample, place) for place in roles.titled(table, "pulls")]
    are_many = any((values >= roles.MANY_PULLS).mean() > 0.5 for values in pulls)
    return are_many or bool(pulls and roles.titled(table, "successes"))


def _visitors(
    table: Table,
    arm: Column | None,
    outcome: Column | None,
    period: Columns | None,
    probability: Column | None,
) -> pd.DataFrame:
    wanted = {
        "probability": probability,
        "period": _periods if period is None else period,
        "arm": roles.arm if arm is None else arm,
        "outcome": _outcomes if outcome is None else outcome,
    }
    places = roles.assign(table, wanted, one=("arm", "outcome"), at_most_one=wanted)
    (arm_place,), (outcome_place,), others = places["arm"], places["outcome"], places["other"]
    table, values = log.rewards_of(table, arm_place, outcome_place)
    arms = counts.arms_of(table, arm_place)
    for place in others:
        if log.are_counts(table, place, arms, values, outcome_place):
            cause = roles.looks_like_counts(table, place, outcome_place)
            raise table.error(f"{cause}. Give pulls={table.titles[place]!r}")
    columns = {"outcome": values}
    if places["probability"]:
        columns["probability"] = log.probabilities_of(table, places["probability"][0])
    else:
        for place in roles.titled(table, "like a probability", others):
            if log.are_probabilities(table, place, len(set(arms))):
                cause = f"{table.called(place)} may hold the probabilities of the arms. If so, give"
                raise table.error(f"{cause} probability={table.titles[place]!r}. If not, remove it")
        for place in roles.titled(table, "person", others)[:1]:
            _require_one_row_each(table, place)
    index = pd.Index(arms, name="arm")
    for place in places["period"]:
        days = counts.days(table, place)
        index = pd.MultiIndex.from_arrays([days, index], names=["period", "arm"])
    visitors = pd.DataFrame(columns, index)
    visitors.attrs["outcome"] = table.titles[outcome_place]
    visitors.attrs["other_outcomes"] = counts.other_outcomes(table, others)
    return visitors


def _periods(table: Table, free: list[int]) -> list[int]:
    """Find the visitors' dates. One that some lack, as a purchase's, followed from the arm."""
    cells = {place: table.sample.text(place) for place in free}
    filled = [p for p in free if cells[p].all() and not roles.suggests(table.titles[p], "later")]
    dated = [place for place in filled if numbers.are_dates(cells[place])]
    by_title = roles.titled(table, "period", filled)
    return [place for place in dated if place in by_title] or dated or by_title[:1]


def _outcomes(table: Table, free: list[int]) -> list[int]:
    titles = counts.other_outcomes(table, free)
    found = [p for p in free if table.titles[p] in titles]
    likely = [p for p in found if roles.suggests(table.titles[p], "successes", "reward", "outcome")]
    return likely or found


def _require_one_row_each(table: Table, place: int) -> None:
    """Refuse visitors with several rows, which an interval would take for independent."""
    ids = pd.Series(table.text(place), table.lines)
    repeats = ids[ids.duplicated() & (ids != "")]
    is_flag = ids.nunique() <= 2 and not roles.suggests(table.titles[place], "id")  # as `member`
    if repeats.empty or is_flag:
        return
    cause = f"{len(repeats):,} rows repeat a {table.called(place)}, such as {repeats.iloc[0]!r}"
    if len(repeats) > _FEW_REPEATS * len(ids):
        raise table.error(f"{cause}. Add up each visitor's rows into one", repeats.index[0])
    warnings.warn(f"{table.source}: {cause}. Each counts as a visitor", stacklevel=2)
