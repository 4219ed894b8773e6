"""A log holds past decisions, and can tell whether they were made uniformly."""

import dataclasses
from collections.abc import Container, Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc

_FALSE_ALARMS = 1e-3  # the share of truly uniform logs that are refused
_LEAST_EXPECTED = 5  # rows of each arm in each part, for the chi-squared test to hold


@dataclasses.dataclass(frozen=True, eq=False)
class Log:
    """A log holds past decisions, as `jb.files.read_log` reads them, in arrays over the rows.

    Attributes:
        arms: The names of the arms, sorted, and by value if all are numbers.
        action: The place in `arms` of the arm that was played, as int32.
        reward: What it paid.
        probability: The chance that it had of being played, if the log states it.
        context: What was known before the choice, as (row, dimension), if anything.
        index: The labels of the rows, if the log was read from a DataFrame.
        features: What describes each arm, as (arm, dimension), if anything.
        context_names: What each dimension of the context is, such as "age" or "browser=Safari".
        feature_names: What each dimension of the features is.
    """

    arms: tuple[str, ...]
    action: np.ndarray
    reward: np.ndarray
    probability: np.ndarray | None = None
    context: np.ndarray | None = None
    index: pd.Index | None = None
    features: np.ndarray | None = None
    context_names: tuple[str, ...] = ()
    feature_names: tuple[str, ...] = ()

    def probabilities(self) -> np.ndarray:
        """Return the stated probabilities, or else 1/K if the actions look like uniform play."""
        if self.probability is not None:
            return self.probability
        n_arms, tests = len(self.arms), []
        for how, part in self._splits():
            slots, n_parts = part * n_arms + self.action, part.max() + 1
            counts = np.bincount(slots, minlength=n_parts * n_arms).reshape(-1, n_arms)
            if how:
                counts = counts[counts.sum(axis=1) >= _LEAST_EXPECTED * n_arms]
            if n_arms > 1 and len(counts):
                expected = counts.mean(axis=1, keepdims=True)
                statistic = ((counts - expected) ** 2 / expected).sum()
                tests.append((chdtrc(len(counts) * (n_arms - 1), statistic), how))
        for p_value, how in tests:
            if p_value < _FALSE_ALARMS / len(tests):
                raise ValueError(
                    f"the log was not played uniformly: {how or self._extremes()}. Give read_log "
                    "the column with the probability of each row's action, as probability="
                )
        return np.full(len(self.action), 1 / n_arms)

    def arm_called(self, label: Any) -> str:
        """Return a label's name in this log: 1, 1.0 and "1.0" all find an arm called "1"."""
        return arm_among(label, self.arms)

    def _splits(self) -> Iterator[tuple[str, np.ndarray]]:
        """Yield ways to part the rows, since play that is even overall may not be so within."""
        n_rows = len(self.action)
        yield "", np.zeros(n_rows, np.int64)
        for dimension, values in enumerate(() if self.context is None else self.context.T):
            part = parts_by_size(values)
            yield f"the arms' shares depend on column {dimension + 1} of the context", part
        for n_parts in (2, 10):
            yield "the arms' shares change along the rows", np.arange(n_rows) * n_parts // n_rows

    def _extremes(self) -> str:
        counts = np.bincount(self.action, minlength=len(self.arms))
        most, least = counts.argmax(), counts.argmin()
        return (
            f"{self.arms[most]!r} has {counts[most]:,} rows "
            f"and {self.arms[least]!r} has {counts[least]:,}"
        )


def arm_name(label: Any) -> str:
    """Write a label as text. 1.0 is "1", since tables turn whole numbers into floats unasked."""
    is_whole = isinstance(label, float | np.floating) and float(label).is_integer()
    return str(int(label) if is_whole else label)


def arm_among(label: Any, arms: Container[str]) -> str:
    """Return the arm that a label names, even if only one of the two has a float's ".0"."""
    name = arm_name(label)
    spellings = name, str(label), f"{name}.0", name.removesuffix(".0")
    return next((spelling for spelling in spellings if spelling in arms), name)


def parts_by_size(values: np.ndarray) -> np.ndarray:
    """Number each value by its quartile. A value that many share is a part of its own."""
    edges = np.quantile(values, [0.25, 0.5, 0.75])
    return np.searchsorted(edges, values, "left") + np.searchsorted(edges, values, "right")
