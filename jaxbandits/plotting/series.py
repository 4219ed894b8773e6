"""Splits a selection of runs into the labelled series of a plot."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ..analysis import statistics
from ..analysis.selection import Selection
from .style import MOST_SERIES, short_names


class TooManySeries(ValueError):
    pass


class Series(NamedTuple):
    policy: int  # its index in the selection
    cell: tuple[str, ...]  # such as "scale=0.5", for each axis that matters to the policy
    label: str
    runs: np.ndarray


def require_few(count: int, things: str = "series") -> None:
    if count > MOST_SERIES:
        raise TooManySeries(
            f"more than {MOST_SERIES} {things} are too many: narrow the result with .sel"
        )


def split(selection: Selection, math: bool) -> list[Series]:
    """Make a series of each row. Its label names the policy and the cell."""
    names, *axes = (short_names(map(_in_full, x), math) for x in selection.axes.values())
    found = []
    for policy, *indices in zip(*selection.rows(), strict=True):
        places = zip(list(selection.axes)[1:], axes, indices, strict=True)
        cell = tuple(f"{axis}={labels[index]}" for axis, labels, index in places if index >= 0)
        label = ", ".join([names[policy], *cell])
        found.append(Series(policy, cell, label, selection.runs[policy, *indices]))
    return found


def _in_full(label: object) -> str:
    """Write the label of a cell. A float loses only the noise in its last digits."""
    return str(float(f"{label:.12g}") if isinstance(label, np.floating) else label)


def seeds_in_words(runs: Iterable[np.ndarray]) -> str:
    """Say how many runs the points have, leaving out points that have none."""
    counts = np.concatenate([np.ravel(statistics.count(some)) for some in runs])
    if not counts.any():
        return "no runs"
    fewest, most = counts[counts > 0].min(), counts.max()
    if fewest < most:
        return f"{fewest:,}–{most:,} seeds"
    return f"{most:,} seeds" if most > 1 else "one seed"


def with_seeds(labels: Sequence[str], runs: Sequence[Iterable[np.ndarray]]) -> list[str]:
    """Add to each label its own number of runs, if those numbers differ."""
    counts = [seeds_in_words(some) for some in runs]
    if len(set(counts)) == 1:
        return list(labels)
    return [f"{label} ({count})" for label, count in zip(labels, counts, strict=True)]
