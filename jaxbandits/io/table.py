"""The one path from a file or a DataFrame to a table of cells, which every reader starts from."""

import dataclasses
import functools
import html
import re
import unicodedata
import warnings
from collections.abc import Callable, Hashable, Iterable, Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from ..core import checks
from ..core.log import arm_name
from ..storage.files import PathLike
from . import text
from .text import FileError, Row

File: TypeAlias = PathLike | pd.DataFrame
Column = str | int  # a title, or a position from 0
HeaderFinder = Callable[[Path, list[Row]], Row]

MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "-", "–", "—", "?")
_SAMPLED_ROWS = 5000
# A terminal's colour code, an HTML tag, or a character that does not show.
_MARKUP = re.compile(
    r"\x1b\[[\d;]*m|</?[a-zA-Z][^<>]*>|[\x00-\x1f\x7f\xad\u200b\u200e\u200f\ufeff]"
)


@dataclasses.dataclass(frozen=True, eq=False)
class Table:
    """Cells under their titles. A column is known by its place, from 0, and a row by its line.

    Attributes:
        cells: A file's text, or a DataFrame's values, which become text when `text` is called.
        index: A DataFrame's index, or None for a file. The DataFrame's first row is line 1.
        n_index: How many columns, at the end, were made from that index.
        decimal: The user's decimal mark, if any.
        totals: Whether the user has said that what looks like a total is one.
    """

    source: Path | str
    header: Row
    cells: pd.DataFrame
    separator: str = ","
    index: pd.Index | None = None
    n_index: int = 0
    decimal: str | None = None
    totals: bool | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ',', got {self.decimal!r}")
        require_flag("totals", self.totals)

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def titles(self) -> Sequence[str]:
        return self.header.cells

    @property
    def lines(self) -> np.ndarray:
        return self.cells.index.to_numpy()

    @property
    def used(self) -> list[int]:
        """The places of the columns that have a title or a value."""
        return [place for place, title in enumerate(self.titles) if title or self.text(place).any()]

    @functools.cached_property
    def sample(self) -> "Table":
        """Some rows in order, unevenly spaced since the arms may have taken turns."""
        rows = np.random.default_rng(0).choice(len(self), min(len(self), _SAMPLED_ROWS), False)
        return self.take(np.sort(rows))

    def take(self, rows: np.ndarray | Sequence[int]) -> "Table":
        return dataclasses.replace(self, cells=self.cells.iloc[rows])

    def is_index(self, place: int) -> bool:
        return place >= len(self.titles) - self.n_index

    def text(self, place: int) -> np.ndarray:
        """Return a column as an array of strings, with "" where a value is missing."""
        column = self.cells[place]
        if self.index is None:
            return column.to_numpy()
        if pd.api.types.infer_dtype(column).startswith("mixed"):  # which may not be hashable
            column = column.map(arm_name, na_action="ignore")
        codes, values = pd.factorize(column)  # a missing value's code is -1
        values = values.astype(str) if values.dtype.kind == "M" else values
        return np.array([*(text.tidy(arm_name(x)) for x in values.tolist()), ""], object)[codes]

    def filled(self, place: int) -> np.ndarray:
        """Return a column's text, and refuse a blank cell."""
        cells = self.text(place)
        for line in self.lines[cells == ""][:1]:
            raise self.blank_error(self.called(place), line)
        return cells

    def find(self, column: Column) -> int:
        """Find a column by its title, or else by its position. Case matters only between two."""
        title, width = text.tidy(str(column)), len(self.titles) - self.n_index
        found = [p for p, cell in enumerate(self.titles) if cell == title]
        found = found or [p for p, cell in enumerate(self.titles) if cell.lower() == title.lower()]
        with text.blamed(self.source):
            if not found and isinstance(column, int | np.integer):
                return checks.integer("a column's position", column, -width, width - 1) % width
            if len(found) != 1:
                checks.choice("column", title, filter(None, self.titles) if not found else [title])
                raise ValueError(f"there are two columns {title!r}")
        return found[0]

    def plain(self, cells: Sequence[str] | np.ndarray) -> np.ndarray:
        """Return the labels that some cells stand for.

        A label is text, so 1.1 and 1.10 differ. Only where a file has nothing but whole numbers is
        1.0 taken for 1, since tables turn whole numbers into floats unasked.
        """
        codes, labels = pd.factorize(np.asarray(cells, object))
        whole = re.compile(rf"(-?\d+)([{self.decimal or '.,'}]0)?|")
        if self.index is None and all(map(whole.fullmatch, labels)):
            labels = np.array([re.sub("[.,]0", "", label) for label in labels], object)
        return labels[codes]

    def labels(
        self, place: int, what: str | None = None, parents: Iterable[Hashable] | None = None
    ) -> np.ndarray:
        """Return a column's labels, and refuse two spellings of one, as `sf` and `SF` or 7 and 07.

        Args:
            what: What errors call the column.
            parents: Each row's cluster, if labels are only compared within one.
        """
        labels = self.plain(self.text(place))
        if self.index is not None:
            return labels
        rows = pd.DataFrame({"parent": 0 if parents is None else list(parents), "label": labels})
        spellings: dict[Hashable, tuple[str, int]] = {}
        for line, parent, label in rows.set_axis(self.lines).drop_duplicates().itertuples():
            first, where = spellings.setdefault((parent, _gist(label), not label), (label, line))
            if first != label:
                cause = f"{what or self.called(place)} is {label!r}, and {first!r} on line {where}"
                if _as_shown(first) == _as_shown(label):
                    cause += ", but for HTML, colour codes or hidden characters"
                advice = "use one spelling. If they differ, pass a DataFrame"
                raise self.error(f"{cause}: {advice}", line)
        return labels

    def names(self, place: int | Sequence[int]) -> list[str]:
        """Return a column's cells, or the titles of several, as names that must all differ."""
        if isinstance(place, int):
            names, lines = self.plain(self.text(place)), self.lines.tolist()
        else:
            names = self.plain([self.titles[p] for p in place])
            lines = [self.header.line] * len(place)
        seen: dict[str, int] = {}
        for line, name in zip(lines, names, strict=True):
            if not name:
                raise self.error("the name is empty", line)
            if name in seen:
                raise self.error(f"the name {name!r} is on {self.row(seen[name])} too", line)
            seen[name] = line
        return list(seen)

    def called(self, place: int) -> str:
        """Say what a message calls a column."""
        return repr(self.titles[place]) if self.titles[place] else f"column {place + 1}"

    def row(self, line: int) -> str:
        """Say what a message calls a row."""
        if self.index is None:
            return f"line {line}"
        return f"row {self.index[line - 1]}" if line else "the header"

    def error(self, cause: str, line: int | None = None) -> FileError:
        return FileError(f"{self.source}, {self.row(line)}" if line else self.source, None, cause)

    def blank_error(self, what: str, line: int) -> FileError:
        return self.error(f"{what} is {'empty' if self.index is None else 'missing'}", line)

    def warn_left_out(self, what: Sequence[int | str], why: str) -> None:
        """Warn of what is not read: columns by their places, or anything by its description."""
        what = [x for x in what if isinstance(x, str) or not self.is_index(x)]
        if listed := ", ".join(x if isinstance(x, str) else self.called(x) for x in what[:10]):
            more = f" and {len(what) - 10:,} more" if what[10:] else ""
            warnings.warn(f"{self.source}: left out {listed}{more}: {why}", stacklevel=2)


def read_table(
    file: File,
    find_header: HeaderFinder,
    *,
    decimal: str | None = None,
    totals: bool | None = None,
    content: str | None = None,
) -> Table:
    """Read a file or a DataFrame.

    Args:
        find_header: Picks the row of titles from a file's rows, or makes one up. Those above it
            are left out.
        content: The file's text, if it has been read.
    """
    if isinstance(file, pd.DataFrame):
        table = of_frame(file)
    else:
        path = Path(file).expanduser()
        rows, separator = text.split(path, text.read_text(path) if content is None else content)
        table = of_rows(path, find_header(path, rows), rows, separator)
    return dataclasses.replace(table, decimal=decimal, totals=totals)


def of_rows(path: Path, header: Row, rows: list[Row], separator: str) -> Table:
    """Make a table of the rows below the header, and pad those that are short."""
    width, rows = len(header.cells), [row for row in rows if row.line > header.line]
    if not rows:
        raise FileError(path, header.line, "there are no rows below the header")
    checks.require_memory(f"{len(rows):,} rows of {width:,} cells", 32 * len(rows) * width)
    cells = np.full((len(rows), width), "", object)
    for row, (line, own) in zip(cells, rows, strict=True):
        if any(own[width:]):
            cause = f"there are over {width} cells. Quote a cell that holds the separator"
            raise FileError(path, line, cause)
        row[: len(own)] = own[:width]
    return Table(path, header, pd.DataFrame(cells, [x.line for x in rows], dtype=object), separator)


def of_frame(frame: pd.DataFrame) -> Table:
    """Add an index as the last columns, if it has a name or holds text or dates."""
    index = frame.index
    if index.names == [None]:
        index = index.rename({"O": "name", "M": "date"}.get(index.dtype.kind))
    levels = [name for name in index.names if name is not None and name not in frame.columns]
    titles = [text.tidy(arm_name(title)) for title in (*frame.columns, *levels)]
    parts = frame.reset_index(drop=True), index.to_frame(index=False)[levels]
    cells = pd.concat(parts, axis=1, ignore_index=True).set_axis(range(1, len(frame) + 1))
    if (cells := cells.dropna(how="all")).empty:
        raise FileError("the DataFrame", None, "it has no rows")
    return Table("the DataFrame", Row(0, titles), cells, index=frame.index, n_index=len(levels))


def _as_shown(label: str) -> str:
    """Return a label as a browser or a terminal shows it. One such as `<none>` is no markup."""
    return text.tidy(html.unescape(_MARKUP.sub("", label))) or label


def _gist(label: str) -> str:
    """Return what all spellings of a label have in common."""
    return unicodedata.normalize("NFKC", _as_shown(label)).casefold().rstrip(".").lstrip("0")


def require_flag(name: str, value: bool | None) -> None:
    if value is not None and not isinstance(value, bool):
        raise ValueError(f"{name} must be true or false, got {value!r}")
