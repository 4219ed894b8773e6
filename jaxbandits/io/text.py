"""Read a text file, and split it into rows of cells, as people and spreadsheets save them."""

import contextlib
import csv
import io
import re
import unicodedata
import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from pandas.io.common import get_handle

MAX_FILE_BYTES = 200_000_000
TOP_ROWS = 200  # that are searched for the separator and the header
_SEPARATORS = "\t;|,"  # a comma comes last, since it may be the decimal mark
_QUOTED_CELL = re.compile(r'(?<![^\s;|,])"[^"]*(""[^"]*)*"(?![^\s;|,])')
_VALUE = re.compile(r"\d|(true|false|yes|no)\b", re.IGNORECASE)
_OPEN_QUOTE = "a quotation mark is left open, so the lines below would be read as part of one cell"


class Row(NamedTuple):
    line: int
    cells: Sequence[str]


class FileError(ValueError):
    def __init__(self, source: Path | str, line: int | None, cause: str) -> None:
        super().__init__(f"{source}, line {line}: {cause}" if line else f"{source}: {cause}")


@contextlib.contextmanager
def blamed(source: Path | str) -> Iterator[None]:
    """Name a file, or a place in one, in any error that its values cause."""
    try:
        yield
    except (ValueError, TypeError) as error:
        raise FileError(source, None, str(error)) from None


def read_text(path: Path) -> str:
    """Read a file's text, and unpack it first if pandas would, as for `log.csv.gz`."""
    if not path.is_file():
        raise FileError(path, None, "there is no such file")
    if (size := path.stat().st_size) > MAX_FILE_BYTES:
        raise FileError(path, None, f"it has {size:,} bytes, and the limit is {MAX_FILE_BYTES:,}")
    try:
        data = _unpacked(path, MAX_FILE_BYTES + 1)
    except Exception as error:  # each format has errors of its own
        raise FileError(path, None, f"it cannot be read: {error}") from None
    if len(data) > MAX_FILE_BYTES:
        raise FileError(path, None, f"unpacked, it is over the limit of {MAX_FILE_BYTES:,} bytes")
    try:
        content = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig").read()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        cause = 'it is not UTF-8 text. In a spreadsheet, save it as "CSV UTF-8"'
        raise FileError(path, line, cause) from None
    if (place := content.find("\0")) >= 0:
        cause = "there is a NUL character, so the file is damaged, or is not UTF-8 text"
        raise FileError(path, content.count("\n", 0, place) + 1, cause)
    return content


def _unpacked(path: Path, n_bytes: int) -> bytes:
    if path.suffix.lower() != ".zip":
        with get_handle(path, "rb", compression="infer", is_text=False) as opened:
            return opened.handle.read(n_bytes)
    with zipfile.ZipFile(path) as archive:
        # Folders do not count, nor do the hidden files that macOS adds.
        names = [name for name in archive.namelist() if name.rpartition("/")[2][:1] not in "."]
        if len(names) != 1:
            raise ValueError(f"it holds {len(names):,} files, and must hold one")
        return archive.open(names[0]).read(n_bytes)


def tidy(cell: str) -> str:
    return " ".join(cell.split())


def split(path: Path, content: str) -> tuple[list[Row], str]:
    """Return the rows that have any text, and the separator that splits them most evenly."""
    top = [line.strip(" ") for line in _QUOTED_CELL.sub("x", content[:1_000_000]).split("\n")]
    top = [re.sub(" +", " ", line) for line in top if line.strip(_SEPARATORS)][:TOP_ROWS]

    def evenness(separator: str) -> int:
        widths = Counter(line.count(separator) for line in top if separator in line)
        return max(widths.values(), default=0)

    separator = max(_SEPARATORS, key=evenness)
    lines = io.StringIO(unicodedata.normalize("NFC", content) + "\n").readlines()
    if evenness(" ") > 2 * evenness(separator):  # spaces also stand within cells, and after commas
        separator, lines = " ", [line.strip() + "\n" for line in lines]
    if not (rows := list(_rows(path, lines, separator))):
        raise FileError(path, None, "it is empty")
    return rows, separator


def _rows(path: Path, lines: list[str], separator: str) -> Iterator[Row]:
    reader, start = csv.reader(lines, delimiter=separator, skipinitialspace=True), 0
    try:
        for raw in reader:
            end = reader.line_num
            if raw and (end > start + 1 or "\n" in raw[-1]):
                own = lines[start:end]
                # Strict only here: elsewhere, a space after a closing quote does no harm.
                next(csv.reader(own, delimiter=separator, skipinitialspace=True, strict=True))
                if all(_is_like(line.split(separator), raw) for line in own):
                    raise FileError(path, start + 1, _OPEN_QUOTE)
            cells = tuple(map(tidy, raw))
            if any(cells) and not (len(cells) == 1 and cells[0].startswith("```")):
                yield Row(start + 1, cells)
            start = end
    except csv.Error as error:
        raise FileError(path, start + 1, f"{_OPEN_QUOTE} ({error})") from None


def _is_like(line: list[str], row: list[str]) -> bool:
    """Tell whether one line of a row could be a whole row, with values in the same columns."""
    pairs = zip(line, row, strict=False)
    are_alike = (bool(_VALUE.match(x)) == bool(_VALUE.match(y)) for x, y in pairs if "\n" not in y)
    return len(line) == len(row) and all(are_alike)
