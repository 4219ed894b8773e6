"""Parse numbers, which may have a decimal comma, thousands marks or a percent sign."""

import contextlib
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from .text import FileError, Row

_FORMS = {
    mark: re.compile(
        rf"[+-]?((\d+|[1-9]\d{{0,2}}([{other}]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)(e[+-]?\d+)?",
        re.IGNORECASE | re.ASCII,
    )
    for mark, other in (".,", ",.")
}
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}([.,]\d{3})+")
_TRUTHS = {"true": "1", "false": "0"}
_SETTLE = "set decimal to '.' or ','"


def is_number(cell: str) -> bool:
    return any(form.fullmatch(_bare(cell)) for form in _FORMS.values())


def roughly(cells: Iterable[str]) -> np.ndarray:
    """Guess at numbers for a check to look at, with NaN for text and 1,234 as thousands."""
    plain = (re.sub(r"[.,' ]", "", x) if _MAYBE_THOUSANDS.fullmatch(x) else x for x in cells)
    plain = (re.sub(r"\s*%", "e-2", cell.replace(",", ".")) for cell in plain)
    return pd.to_numeric(np.array(list(plain), object), errors="coerce").astype(float)


def _bare(cell: str) -> str:
    return cell.replace("−", "-").removesuffix("%").strip()


def parse(
    path: Path,
    rows: list[Row],
    columns: Mapping[str, int],
    separator: str,
    decimal: str | None,
    truths: bool = False,
) -> np.ndarray:
    """Parse a (row, column) array. `columns` maps each column's description to its place."""
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ',', got {decimal!r}")
    places = list(columns.values())
    cells = [row.cells[place] for row in rows for place in places]

    def error(cell: str, cause: str) -> FileError:
        row, place = divmod(cells.index(cell), len(places))
        fault = f"{cell!r}, {cause}" if cell else "empty"
        return FileError(path, rows[row].line, f"{list(columns)[place]} is {fault}")

    mark = decimal or _decimal_mark(cells, separator, error)
    if re.fullmatch(f"[-+0-9eE{mark}]*", "".join(cells)):  # the usual case, ten times as fast
        with contextlib.suppress(ValueError):
            plain = cells if mark == "." else [cell.replace(",", ".") for cell in cells]
            return np.array(plain, dtype=float).reshape(len(rows), len(places))
    marks = str.maketrans({".": None, ",": None} | {mark: "."})
    values = dict.fromkeys(cells, 0.0)
    for cell in values:
        bare = _TRUTHS.get(cell.lower(), _bare(cell)) if truths else _bare(cell)
        if not _FORMS[mark].fullmatch(bare):
            raise error(cell, "which is not a number" + (f" with {decimal=}" if decimal else ""))
        values[cell] = float(bare.translate(marks)) / (100 if cell.endswith("%") else 1)
    return np.array([values[cell] for cell in cells]).reshape(len(rows), len(places))


def _decimal_mark(cells: list[str], separator: str, error: Callable[[str, str], FileError]) -> str:
    comma, point = (
        next((cell for cell in cells if mark in cell and is_number(cell)), None) for mark in ",."
    )
    if comma and point:
        other = "" if comma == point else f"and another is {point!r}: "
        raise error(
            comma, f"{other}use one decimal mark, and if the other marks thousands, {_SETTLE}"
        )
    mark, first = (",", comma) if comma else (".", point)
    # Where commas separate cells, a point is the decimal mark.
    if (
        first
        and (comma or separator != ",")
        and all(_MAYBE_THOUSANDS.fullmatch(_bare(cell)) for cell in cells if mark in cell)
    ):
        raise error(first, f"where {mark!r} may mark decimals or thousands: {_SETTLE}")
    return mark
