"""Read a log of past decisions from a CSV or a DataFrame."""

from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..core import checks
from ..core.log import Log, arm_name
from ..storage.files import PathLike
from . import labels, numbers, summaries, tallies, text, unnamed
from . import titles as vocabulary
from .text import FileError

_SAMPLED_ROWS = 5000


class _Table(NamedTuple):
    """A table holds a log's columns once they are read, whether from a file or a DataFrame."""

    source: Path | str
    actions: Sequence[Hashable] | pd.Series
    values: np.ndarray  # (row, column): the reward, any probability, and the context
    unused: pd.DataFrame  # the other columns in a sample of the rows, whose places are the index
    where: Callable[[int], str]


def read_log(
    file: PathLike | pd.DataFrame,
    *,
    action: str = "action",
    reward: str = "reward",
    probability: str | None = None,
    context: Sequence[str] | None = None,
    totals: bool | None = None,
    decimal: str | None = None,
    ignore: Sequence[str] = (),
) -> Log:
    """Read a log from a CSV or a DataFrame with a row for each decision.

    Args:
        action: The arm that was played.
        reward: What it paid.
        probability: The chance that it had of being played. Only a uniform log can do without.
        context: Numbers that were known before the choice.
        totals: Whether a row that looks like a total is one, and is left out.
        decimal: A file's decimal mark, "." or ",". The other one may then mark thousands.
        ignore: Columns that do not matter. Any other that could change the answer is refused.

    Example:
        >>> rows = pd.DataFrame({"action": ["b", "a", "b"], "reward": [1, 0, 0], "p": 0.5})
        >>> log = jb.files.read_log(rows, probability="p")
        >>> log.arms, log.action.tolist()
        (('a', 'b'), [1, 0, 1])
    """
    features = [] if context is None else [context] if np.ndim(context) == 0 else list(context)
    titles = [action, reward, *([] if probability is None else [probability]), *features]
    titles = list(map(str, titles))
    if twice := [title for title in titles if titles.count(title) > 1]:
        raise ValueError(f"the column {twice[0]!r} is named twice, and can have only one meaning")
    if isinstance(file, pd.DataFrame):
        table = _from_frame(file, titles)
    else:
        table = _from_file(Path(file).expanduser(), titles, totals, decimal)
    if _ends_in_total(table):
        last = {0: (None, table.where(len(table.values) - 1))}
        if summaries.settle(table.source, last, totals):
            table = table._replace(actions=table.actions[:-1], values=table.values[:-1])
    for title, column in zip(titles[1:], table.values.T, strict=True):
        _require(table, title, column, np.abs(column) <= checks.MAX_MAGNITUDE, "a finite number")
    arms, codes = _arms(table, titles[0])
    chances = None
    if probability is not None:
        chances = table.values[:, 1].copy()
        _require(table, titles[2], chances, (chances > 0) & (chances <= 1), "above 0 and at most 1")
    ignored = list(map(str, [ignore] if np.ndim(ignore) == 0 else ignore))
    others = table.unused.loc[table.unused.index < len(codes)]
    others = others.drop(columns=others.columns[_places(table.source, list(others), ignored)])
    rewards = pd.Series(table.values[others.index, 0], name=titles[1])
    for doubt in unnamed.doubts(others, codes[others.index], rewards, len(arms), chances is None):
        raise FileError(table.source, None, doubt)
    text.warn_left_out(table.source, list(map(repr, others)), "no argument names them")
    contexts = table.values[:, -len(features) :].copy() if features else None
    index = file.index[: len(codes)] if isinstance(file, pd.DataFrame) else None
    return Log(arms, codes, table.values[:, 0].copy(), chances, contexts, index)


def _places(source: Path | str, header: Sequence[str], titles: list[str]) -> list[int]:
    """Find each title in the header. Case matters only where it tells two columns apart."""
    places = []
    for title in titles:
        found = [p for p, cell in enumerate(header) if cell == title]
        found = found or [p for p, cell in enumerate(header) if cell.lower() == title.lower()]
        with text.blamed(source):
            if not found:
                _refuse_counts(header)
                checks.choice("column", title, filter(None, header))
            if len(found) > 1 or found[0] in places:
                raise ValueError(f"there are two columns {title!r}, or it is named twice")
        places.append(found[0])
    return places


def _refuse_counts(header: Sequence[str]) -> None:
    pulls = next(filter(vocabulary.of_pulls, header), None)
    successes = next(filter(vocabulary.of_successes, header), None)
    if pulls and successes:
        advice = "If it is a log, name its columns as action and reward"
        raise ValueError(f"{tallies.refusal(pulls, successes)}. {advice}")


def _from_file(path: Path, titles: list[str], totals: bool | None, decimal: str | None) -> _Table:
    rows, separator = text.read_rows(path)
    header = text.likeliest_header(rows, titles)
    places = _places(path, header.cells, titles)
    rows = text.body(path, header, rows)
    # Before the numbers, of which a total may lack some. On several rows, "all" is a name.
    place, label = next(item for item in enumerate(rows[-1].cells) if item[1])
    if summaries.is_label(label) and text.column(rows, place).count(label) == 1 < len(rows):
        dropped = summaries.settle(path, {0: (rows[-1].line, repr(label))}, totals)
        rows = rows[:-1] if dropped else rows
    columns = {repr(header.cells[place]): place for place in places[1:]}
    values = numbers.parse(path, rows, columns, separator, decimal, truths=True)
    sampled = _sample(len(rows))
    sample = [rows[row] for row in sampled]
    unused = {
        title or f"column {place + 1}": text.column(sample, place)
        for place, title in enumerate(header.cells)
        if place not in places and (title or any(text.column(sample, place)))
    }
    actions = labels.of_cells(text.column(rows, places[0]), decimal)
    _require_plain_labels(path, rows, actions, titles[0])
    others = pd.DataFrame(unused, index=sampled)
    return _Table(path, actions, values, others, lambda row: f"line {rows[row].line}")


def _sample(n_rows: int) -> np.ndarray:
    """Pick some rows in order, unevenly spaced since the arms may have taken turns."""
    size = min(n_rows, _SAMPLED_ROWS)
    return np.sort(np.random.default_rng(0).choice(n_rows, size, replace=False))


def _from_frame(frame: pd.DataFrame, titles: list[str]) -> _Table:
    source = "the DataFrame"
    places = _places(source, list(map(str, frame.columns)), titles)
    if frame.empty:
        raise FileError(source, None, "it has no rows")

    def where(row: int) -> str:
        return f"row {frame.index[row]}"

    values = np.empty((len(frame), len(places) - 1))
    for i, place in enumerate(places[1:]):
        column = frame.iloc[:, place]
        if column.dtype.kind in "mMc":
            raise FileError(source, None, f"{titles[i + 1]!r} holds {column.dtype}, not numbers")
        values[:, i] = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
        if len(bad := np.flatnonzero(np.isnan(values[:, i]))):
            cell = column.iloc[bad[0]]
            fault = "missing" if pd.isna(cell) else f"{cell!r}, which is not a number"
            raise FileError(f"{source}, {where(bad[0])}", None, f"{titles[i + 1]!r} is {fault}")
    sampled = _sample(len(frame))
    unused = frame.iloc[sampled].drop(columns=frame.columns[places]).set_axis(sampled)
    unused = unused.rename(columns=str)
    actions = frame.iloc[:, places[0]].reset_index(drop=True)
    return _Table(source, actions, values, unused, where)


def _error(table: _Table, row: int, cause: str) -> FileError:
    return FileError(f"{table.source}, {table.where(row)}", None, cause)


def _require(table: _Table, title: str, values: np.ndarray, holds: np.ndarray, demand: str) -> None:
    if not holds.all():
        row = int(holds.argmin())
        raise _error(table, row, f"{title!r} is {values[row]:.10g}, and must be {demand}")


def _require_plain_labels(path: Path, rows: list[text.Row], actions: list[str], title: str) -> None:
    """Refuse an action that has two spellings, or that may stand for a missing value."""
    firsts = [(rows[row].line, None, x) for row, x in pd.Series(actions).drop_duplicates().items()]
    for line, _, label in firsts:
        if label.lower() in labels.MISSING:
            fault = f"{label!r}, which looks like a missing value. If not, pass a DataFrame"
            raise FileError(path, line, f"{title!r} is {fault if label else 'empty'}")
    labels.require_one_spelling(path, repr(title), firsts)


def _ends_in_total(table: _Table) -> bool:
    """Tell whether the last row looks like a total, whose action no other row would have."""
    actions = pd.Series(table.actions)
    if len(actions) < 3 or actions.isin(actions[-1:]).sum() > 1:
        return False
    rewards = table.values[:, 0]
    is_mean = len(actions) > 4 and rewards[-1] not in rewards[:-1]
    is_mean = is_mean and bool(np.isclose(rewards[-1], rewards[:-1].mean(), rtol=1e-3, atol=0))
    labelled = summaries.is_label(str(actions.iloc[-1]))
    return labelled or is_mean or summaries.is_sum(rewards[-1], rewards[:-1])


def _arms(table: _Table, title: str) -> tuple[tuple[str, ...], np.ndarray]:
    codes, labels = pd.factorize(pd.Series(table.actions))
    names = [arm_name(label) for label in labels]
    is_blank = np.array([not name.strip() for name in (*names, "")])  # a missing label's code is -1
    if (missing := is_blank[codes]).any():
        raise _error(table, int(missing.argmax()), f"{title!r} is missing")
    arms = sorted(set(names))
    if not np.isnan(values := pd.to_numeric(np.array(arms, object), errors="coerce")).any():
        arms = [arms[place] for place in np.argsort(values, kind="stable")]
    return tuple(arms), pd.Index(arms).get_indexer(names).astype(np.int32)[codes]
