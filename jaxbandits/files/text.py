"""Split text files into rows of cells, as people and spreadsheets save them."""

import contextlib
import csv
import io
import itertools
import unicodedata
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from pandas.io.common import get_handle

MAX_FILE_BYTES = 200_000_000
_SEPARATORS = "\t;|,"  # a comma comes last, since it may be the decimal mark
_SAMPLED_ROWS = 200
_OPEN_QUOTE = "a quotation mark is left open, so the lines below would be read as part of one cell"


class Row(NamedTuple):
    line: int
    cells: Sequence[str]


class FileError(ValueError):
    def __init__(self, path: Path | str, line: int | None, cause: str) -> None:
        super().__init__(f"{path}, line {line}: {cause}" if line else f"{path}: {cause}")


@contextlib.contextmanager
def blamed(path: Path | str, where: str = "") -> Iterator[None]:
    """Name the file, and a place in it, in any error that its values cause."""
    try:
        yield
    except (ValueError, TypeError) as error:
        raise FileError(path, None, f"{where}{error}") from None


def warn_left_out(path: Path | str, what: Sequence[str], why: str) -> None:
    if what:
        listed = ", ".join(what[:10]) + (f" and {len(what) - 10:,} more" if what[10:] else "")
        warnings.warn(f"{path}: left out {listed}: {why}", stacklevel=2)


def read_text(path: Path) -> str:
    """Read a file's text, and unpack it first if pandas would, as for `log.csv.gz`."""
    if not path.is_file():
        raise FileError(path, None, "there is no such file")
    if (size := path.stat().st_size) > MAX_FILE_BYTES:
        raise FileError(path, None, f"it has {size:,} bytes, and the limit is {MAX_FILE_BYTES:,}")
    try:
        with get_handle(path, "rb", compression="infer", is_text=False) as opened:
            data = opened.handle.read(MAX_FILE_BYTES + 1)
    except Exception as error:  # each format has errors of its own
        raise FileError(path, None, f"it cannot be read: {error}") from None
    if len(data) > MAX_FILE_BYTES:
        raise FileError(path, None, f"unpacked, it is over the limit of {MAX_FILE_BYTES:,} bytes")
    try:
        return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig").read()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise FileError(
            path, line, 'it is not UTF-8 text. In a spreadsheet, save it as "CSV UTF-8"'
        ) from None


def read_rows(path: Path) -> tuple[list[Row], str]:
    """Return the rows that have any text, and the separator that splits them most evenly."""
    lines = io.StringIO(unicodedata.normalize("NFC", read_text(path)) + "\n").readlines()

    def evenness(separator: str) -> int:
        # Line by line, so that an open quote hides no rows.
        sample = itertools.islice(filter(str.strip, lines), _SAMPLED_ROWS)
        rows = (next(_reader([line[: csv.field_size_limit()]], separator)) for line in sample)
        widths = Counter(len(cells) for cells in rows if any(map(str.strip, cells)))
        return max((count for width, count in widths.items() if width > 1), default=0)

    separator = max(_SEPARATORS, key=evenness)
    if not (rows := list(_split(path, lines, separator))):
        raise FileError(path, None, "it is empty")
    return rows, separator


def _reader(lines: list[str], separator: str, strict: bool = False) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _split(path: Path, lines: list[str], separator: str) -> Iterator[Row]:
    reader, start = csv.reader(lines, delimiter=separator, skipinitialspace=True), 0
    try:
        for raw in reader:
            end = reader.line_num
            if raw and (end > start + 1 or "\n" in raw[-1]):
                # Strict only here: elsewhere, a space after a closing quote does no harm.
                next(_reader(lines[start:end], separator, strict=True))
                if all(line.count(separator) >= len(raw) - 1 for line in lines[start:end]):
                    raise FileError(path, start + 1, _OPEN_QUOTE)  # each is a full row by itself
            cells = tuple([" ".join(cell.split()) for cell in raw])
            if any(cells):
                yield Row(start + 1, cells)
            start = end
    except csv.Error as error:
        raise FileError(path, start + 1, f"{_OPEN_QUOTE} ({error})") from None


def likeliest_header(rows: list[Row], titles: Sequence[str]) -> Row:
    """Find the first row with the most of these titles, and among those with several cells."""
    wanted = set(map(str.lower, titles))
    return max(
        rows[:_SAMPLED_ROWS],
        key=lambda row: (
            len(wanted.intersection(map(str.lower, row.cells))),
            sum(map(bool, row.cells)) > 1,
        ),
    )


def body(path: Path, header: Row, rows: list[Row]) -> list[Row]:
    """Return the rows below the header, each padded to its length."""
    width, below = len(header.cells), [row for row in rows if row.line > header.line]
    if not below:
        raise FileError(path, header.line, "there are no rows below the header")
    for place, (line, cells) in enumerate(below):
        if len(cells) != width:
            if any(cells[width:]):
                cause = f"there are over {width} cells. Quote a cell that holds the separator"
                raise FileError(path, line, cause)
            below[place] = Row(line, (*cells, *[""] * width)[:width])
    return below


def column(rows: list[Row], place: int) -> list[str]:
    return [row.cells[place] for row in rows]
