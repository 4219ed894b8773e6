"""`to_latex` writes a table for a paper."""

import math
import numbers
import re
from typing import Any

import pandas as pd

_ESCAPES = str.maketrans(
    {symbol: f"\\{symbol}" for symbol in "&%$#_{}"}
    # At the start of a row, these would be read as options of the command before it.
    | {symbol: f"{{{symbol}}}" for symbol in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r"\texttt{\char34}",
    }
)
_NO_NUMBER = "--"


def to_latex(table: pd.DataFrame) -> str:
    r"""Write a `tabular` for `\usepackage{booktabs}`, from `summary`, `compare` or any DataFrame.

    The columns `low` and `high` become an interval beside the column before them, with as many
    decimals as give its half-width two digits. Names are escaped, so that they print as typed.
    """
    if not isinstance(table, pd.DataFrame):
        raise TypeError(
            f"to_latex takes a table, such as analysis.summary(result); got {type(table).__name__}"
        )
    has_labels = table.index.names != [None] or not isinstance(table.index, pd.RangeIndex)
    columns = _label_columns(table.index) if has_labels else []
    columns += _value_columns(table)
    head, *body = (
        " & ".join(row) + r" \\" for row in zip(*(cells for _, cells in columns), strict=True)
    )
    begin = rf"\begin{{tabular}}{{{''.join(align for align, _ in columns)}}}"
    return "\n".join(
        [begin, r"\toprule", head, r"\midrule", *body, r"\bottomrule", "\\end{tabular}\n"]
    )


def _label_columns(index: pd.Index) -> list[tuple[str, list[str]]]:
    """Return the alignment of each level of the index, and its cells from the head down."""
    rows = list(index) if isinstance(index, pd.MultiIndex) else [(label,) for label in index]
    return [
        ("l", [_label(name), *(_label(row[place]) for row in rows)])
        for place, name in enumerate(index.names)
    ]


def _value_columns(table: pd.DataFrame) -> list[tuple[str, list[str]]]:
    titles = list(table.columns)
    values = [table.iloc[:, place].tolist() for place in range(len(titles))]
    columns, place = [], 0
    while place < len(titles):
        if titles[place + 1 : place + 3] == ["low", "high"]:
            level = f"{100 * table.attrs['level']:g}\\% " if "level" in table.attrs else ""
            head = f"{_text(titles[place])} [{level}interval]"
            columns.append(("r", [head, *map(_with_interval, *values[place : place + 3])]))
            place += 3
        else:
            align = "r" if pd.api.types.is_numeric_dtype(table.dtypes.iloc[place]) else "l"
            columns.append((align, [_text(titles[place]), *map(_cell, values[place])]))
            place += 1
    return columns


def _text(value: Any) -> str:
    escaped = " ".join(str(value).split()).translate(_ESCAPES)
    return re.sub(r"([-',])(?=\1)", r"\1{}", escaped)  # TeX would join these into one sign


def _label(value: Any) -> str:
    if value is None or value != value:
        return ""
    return _text(f"{value:.12g}" if isinstance(value, float) else value)


def _cell(value: Any) -> str:
    if value is None or value is pd.NA:
        return _NO_NUMBER
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        return _text(value)
    return f"${value}$" if isinstance(value, numbers.Integral) else _number(float(value))


def _number(value: float) -> str:
    """Write a number to three digits, or with all those before the point."""
    if not math.isfinite(value):
        return _NO_NUMBER if math.isnan(value) else f"${'-' * (value < 0)}\\infty$"
    mantissa, exponent = f"{value:.2e}".split("e")
    if not -4 < int(exponent) < 9:
        return rf"${mantissa} \times 10^{{{int(exponent)}}}$"
    return f"${value:.{max(0, 2 - int(exponent)) if value else 0}f}$"


def _with_interval(middle: float, low: float, high: float) -> str:
    half = (high - low) / 2
    if math.isnan(half):
        return _number(middle)
    if not 1e-7 < half < 1e9:
        return f"{_number(middle)} [{_number(low)}, {_number(high)}]"
    decimals = max(0, 1 - math.floor(math.log10(half)))
    return f"${middle:z.{decimals}f}$ [${low:z.{decimals}f}$, ${high:z.{decimals}f}$]"
