"""Read a log of past decisions, from a table or from the lines of Vowpal Wabbit."""

import dataclasses
import functools
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ...core.log import FALSE_ALARMS, Log, p_of_independence, quartiles
from .. import numbers, roles, text, totals
from ..roles import Columns
from ..table import MISSING, Column, File, Table, read_table, require_flag
from ..text import TOP_ROWS, FileError, Row
from . import contexts, wabbit

_MOST_CATEGORIES = 50
_BY_POSITION = "With no header, give the columns by position from 0, as action=0, reward=1"


def read_log(
    file: File,
    *,
    action: Column = "action",
    reward: Column = "reward",
    probability: Column | None = None,
    context: Columns | None = None,
    totals: bool | None = None,
    decimal: str | None = None,
    ignore: Columns = (),
    header: bool | None = None,
    features: File | ArrayLike | None = None,
) -> Log:
    """Read a log from a CSV or a DataFrame with a row for each decision.

    A column is given by its title, or by its position from 0. Spaces may separate the columns.

    Vowpal Wabbit's lines, `action:cost:probability | features`, need no arguments. The reward is
    minus the cost, and the context is all the features, or those that `context` names. Its JSON,
    and several lines for one decision, are refused.

    Args:
        action: The arm that was played.
        reward: What it paid.
        probability: The probability with which it was played. By default, a column of that title.
            Only a uniform log can do without. Rows of a warm start may lack one: the first rows,
            or any under the title `probability`, as `Log.to_frame` writes them.
        context: What was known before the choice. A column of text becomes a column of 0 and 1
            for each of its values, the blank included, up to 1,000. `Log.context_names` has them.
        totals: Whether a row that looks like a total is one, and is left out.
        decimal: A file's decimal mark, "." or ",". The other one may then mark thousands.
        ignore: Columns that do not matter. Any other that could change the answer is refused.
        header: Whether a file has a row of titles. Where `action` and `reward` are positions, it
            has one by default if a row with no numbers stands above the rest.
        features: A CSV or a DataFrame with a row for each arm, for the models that arms share.
            One column names the arm: for numbered arms, that titled as `action`, or the first.
            The others are features, with text as in `context`. An array follows `Log.arms`.

    Examples:
        >>> rows = pd.DataFrame({"action": ["b", "a"], "reward": [1, 0], "os": ["mac", "win"]})
        >>> log = jb.files.read_log(rows, context=["os"])
        >>> log.arms, log.action.tolist(), log.context_names
        (('a', 'b'), [1, 0], ('os=mac', 'os=win'))
    """
    content = None if isinstance(file, pd.DataFrame) else text.read_text(Path(file).expanduser())
    if content is not None and wabbit.is_format_of(content):
        wanted = None if context is None else roles.listed(context)
        table, matrix, names = wabbit.read(Path(file), content, wanted)
        log = _of_table(dataclasses.replace(table, totals=False), 0, 1, 2, (), ())
        log, title = dataclasses.replace(log, context_matrix=matrix, context_names=names), "action"
    else:
        if context is None and isinstance(file, pd.DataFrame):  # as `Log.to_frame` leaves it
            left = set(file.columns) - {action, reward, probability, *roles.listed(ignore)}
            context = [title for title in file.attrs.get("context", ()) if title in left]
        named = [action, reward, probability, *roles.listed(context)]
        find_header = functools.partial(_header, named, header)
        table = read_table(file, find_header, decimal=decimal, totals=totals, content=content)
        _explain_missing(table, action, reward)
        log = _of_table(table, action, reward, probability, roles.listed(context), ignore)
        title = table.titles[table.find(action)]
    by_arm, feature_names = contexts.read_features(features, log.arms, title, decimal)
    return dataclasses.replace(log, features=by_arm, feature_names=feature_names)


def _of_table(
    table: Table,
    action: Column,
    reward: Column,
    probability: Column | None,
    context: Columns,
    ignore: Columns,
) -> Log:
    named = {"action": action, "reward": reward, "probability": probability}
    wanted = named | {"context": context, "ignore": roles.listed(ignore)}
    places = roles.assign(table, wanted, at_most_one=named)
    (action_place,), (reward_place,) = places["action"], places["reward"]
    table, rewards = rewards_of(table, action_place, reward_place)
    arms, actions = _arms(table, action_place)
    stated = probabilities_of(table, places["probability"][0]) if places["probability"] else None
    matrix, names = contexts.encode(table, places["context"])
    index = None if table.index is None else table.index[table.lines - 1]
    log = Log(arms, actions, rewards, stated, matrix, index, context_names=names)
    others = [place for place in places["other"] if not table.is_index(place)]
    _require_no_bearing(table, others, log, reward_place)
    table.warn_left_out(others, "no argument names them")
    return log


def _header(named: list[Column | None], header: bool | None, path: Path, rows: list[Row]) -> Row:
    """Find the row of titles. Without one, the columns are called "0", "1" and so on."""
    require_flag("header", header)
    if titles := [column for column in named if isinstance(column, str)]:
        if header is False:
            raise FileError(path, None, f"there is no column {titles[0]!r}. {_BY_POSITION}")
        return roles.header_with(titles)(path, rows)
    width = Counter(len(row.cells) for row in rows).most_common(1)[0][0]
    made_up = [str(place) for place in range(width)]
    full = [row for row in rows[:TOP_ROWS] if sum(map(bool, row.cells)) > 1] or rows
    first = next((row for row in full if any(map(numbers.is_value, row.cells))), full[0])
    above = [row for row in full if row.line < first.line]
    if header:
        return above[-1] if above else first
    if header is None and width > 2 and list(first.cells) == made_up:
        cause = "this row may be data, or the numbers of the columns: set header to false or true"
        raise FileError(path, first.line, cause)
    # A row whose numbers are all missing is data, and its error is to be named.
    while above and any(cell and cell.lower() in MISSING for cell in above[-1].cells):
        first = above.pop()
    if above and len(above[-1].cells) == width:
        return above[-1] if header is None else Row(above[-1].line - 1, made_up)
    return Row(first.line - 1, made_up)


def _explain_missing(table: Table, *columns: Column) -> None:
    """Name the cause of a missing column, if the table has no header or is one of counts."""
    titles = {title.lower() for title in table.titles}
    if all(not isinstance(column, str) or column.lower() in titles for column in columns):
        return
    if any(map(numbers.is_number, titles)):
        raise table.error(f"no row has the titles of the action and the reward. {_BY_POSITION}")
    if (pulls := roles.titled(table, "pulls")) and (successes := roles.titled(table, "successes")):
        cause = roles.looks_like_counts(table, pulls[0], successes[0])
        raise table.error(f"{cause}. If it is a log, name its columns as action and reward")


def rewards_of(table: Table, action: int, reward: int) -> tuple[Table, np.ndarray]:
    """Settle a last row that looks like a total, and return the other rows and their rewards."""
    # Before the numbers, of which a total may lack some. On several rows, "all" is a name.
    last = len(table) - 1
    cells = [table.take([last]).text(place)[0] for place in range(len(table.titles))]
    for place in dict.fromkeys([next((p for p, cell in enumerate(cells) if cell), action), action]):
        label = cells[place]
        if last > 0 and totals.is_label(label) and (table.text(place) == label).sum() == 1:
            table = totals.without(table, {last: repr(label)})
            return table, contexts.parse_finite(table, [reward])[:, 0]
    rewards = contexts.parse_finite(table, [reward])[:, 0]
    if last >= 2 and (table.text(action) == cells[action]).sum() == 1:
        rest, final = rewards[:-1], rewards[-1]
        is_mean = last > 3 and final not in rest and np.isclose(final, rest.mean(), 1e-3, 0)
        is_total = is_mean or totals.is_sum(final, rest)
        if is_total and totals.settle(table, [(None, table.row(table.lines[-1]))]):
            return table.take(range(last)), rest
    return table, rewards


def probabilities_of(table: Table, place: int) -> np.ndarray:
    values = numbers.parse(table, [place], blanks=True)[:, 0]
    for row in np.flatnonzero((values <= 0) | (values > 1))[:1]:
        cause = f"{table.called(place)} is {values[row]:.10g}, and must be above 0 and at most 1"
        raise table.error(cause, table.lines[row])
    is_blank = np.isnan(values)
    if not roles.titled(table, "probability", [place]):
        is_warm_start = np.logical_and.accumulate(is_blank) & ~is_blank.all()
        for line in table.lines[is_blank & ~is_warm_start][:1]:
            raise table.blank_error(table.called(place), line)
    return values


def _arms(table: Table, place: int) -> tuple[tuple[str, ...], np.ndarray]:
    """Return the arms' names in order, and each row's position among them."""
    codes, names = pd.factorize(table.labels(place), sort=True)
    for code, name in enumerate(names):
        if not name:
            raise table.blank_error(table.called(place), table.lines[codes == code][0])
        if table.index is None and name.lower() in MISSING:
            cause = f"{name!r}, which looks like a missing value. If not, pass a DataFrame"
            raise table.error(f"{table.called(place)} is {cause}", table.lines[codes == code][0])
    values = pd.to_numeric(names, errors="coerce")
    order = np.arange(len(names)) if np.isnan(values).any() else np.argsort(values, kind="stable")
    return tuple(names[order]), np.argsort(order).astype(np.int32)[codes]


def _require_no_bearing(table: Table, others: list[int], log: Log, reward: int) -> None:
    """Refuse to leave out a column that no argument names, where it could change the answer."""
    for place in others:
        title = table.titles[place] or place
        otherwise = f"name it in context, or give ignore=[{title!r}]"
        if are_counts(table, place, log.action, log.reward, reward):
            cause = roles.looks_like_counts(table, place, reward)
            raise table.error(f"{cause}. If it is a log, {otherwise}")
        if log.probability is None and are_probabilities(table, place, len(log.arms)):
            cause = f"the column {table.called(place)} may hold the probabilities of the actions"
            raise table.error(f"{cause}. If so, give probability={title!r}. If not, {otherwise}")
    sample = log.take(np.searchsorted(table.lines, table.sample.lines))
    for place in others if log.probability is None else ():
        if _p_of_no_link(table.sample, place, sample) < FALSE_ALARMS / len(others):
            raise table.error(
                f"the arms' shares depend on the column {table.called(place)}, so their rewards "
                "may not be comparable. If it was known before the choice, name it in context. If "
                f"it followed from the choice, give ignore=[{table.titles[place] or place!r}]"
            )


def are_counts(
    table: Table, place: int, actions: np.ndarray, rewards: np.ndarray, reward: int
) -> bool:
    """Tell whether a column says how many pulls each row stands for."""
    rows = np.searchsorted(table.lines, table.sample.lines)
    title, values = table.titles[place], numbers.roughly(table.sample, place)
    actions, rewards = actions[rows], rewards[rows]
    if roles.suggests(title, "weight"):
        return bool((np.ptp(values) > 0 and values.min() >= 0) or values.min() > 1)
    if not roles.can_be_pulls(values, rewards):
        return False
    is_single = np.isin(rewards, [0, 1]).all()
    if roles.suggests(title, "pulls"):
        has_people = bool(roles.titled(table, "person"))
        is_grouped = len(set(zip(actions, rewards, strict=True))) == len(actions)
        return not has_people and (not is_single or is_grouped)
    if is_single or roles.suggests(title, "row", "time"):
        return False
    has_a_row_for_each_arm = len(set(actions)) == len(actions)
    are_successes = roles.suggests(table.titles[reward], "successes") and rewards.max() > 1
    return has_a_row_for_each_arm or bool(are_successes)


def are_probabilities(table: Table, place: int, n_arms: int) -> bool:
    """Tell probabilities by their title, or by 1 / value averaging to the number of arms."""
    values = numbers.roughly(table.sample, place)
    values = values[~np.isnan(values)]
    if np.allclose(values, 1 / n_arms, rtol=0.05, atol=0):
        return False
    if roles.suggests(table.titles[place], "like a probability"):
        return True
    if not ((values > 0) & (values <= 1)).all():
        return False
    error = (1 / values).std() / np.sqrt(len(values))
    return bool(abs((1 / values).mean() - n_arms) <= 4 * error <= 0.6 * n_arms)


def _p_of_no_link(table: Table, place: int, log: Log) -> float:
    """Return the p-value of a column's link to the action, other than through what paid."""
    part = pd.factorize(table.text(place))[0]
    if (np.diff(part) >= 0).all():
        return 1.0  # it follows the order of the rows, which `Log.probabilities` tests
    if part.max() >= _MOST_CATEGORIES and np.isfinite(x := numbers.roughly(table, place)).all():
        part = quartiles(x)
    if len(part) < 5 * len(set(log.action)):
        return 1.0

    def p_value(rows: np.ndarray) -> float:
        counts = np.zeros((part.max() + 1, len(played := np.unique(log.action))))
        np.add.at(counts, (part[rows], np.searchsorted(played, log.action[rows])), 1)
        return p_of_independence(counts)

    paid = log.reward != 0
    return max(p_value(paid | ~paid), min(p_value(paid), p_value(~paid)))
