"""The data of an A/B test, weighted so that any two arms are compared on the same visitors."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy

from ..core import checks
from ..numerics.lift import Mean, Shape, weighted_sums

_STEADY = 0.01  # the least p-value of a split that is taken to be the same in all periods
_HARMLESS = 0.25  # standard errors by which an arm's mix of periods may then move its mean
_LEAST_IN_PERIOD = 20  # visitors, for its mean to say anything
_PARTS, _DRIFTING = 10, 1e-6  # rows with no period are cut in parts, and tested at this p-value


class ByPeriod(NamedTuple):
    """Each arm's count, sum and sum of squares in each period, as (3, period, arm)."""

    sums: np.ndarray

    def own(self, arm: int) -> Mean:
        return Mean.of(weighted_sums(1, *self.sums[:, :, arm].sum(axis=1)))

    def pair(self, arm: int, other: int) -> list[Mean]:
        """Give each period the weight n_a n_b / (n_a + n_b) in both means."""
        counts = self.sums[0][:, [arm, other]].T
        weights = counts[::-1] / np.maximum(counts.sum(axis=0), 1)
        weights /= weights.max(axis=1, keepdims=True)
        return [
            Mean.of(np.sum(weighted_sums(weight, *self.sums[:, :, own]), axis=1))
            for own, weight in zip((arm, other), weights, strict=True)
        ]

    def added_up_if_steady(self) -> "ByPeriod":
        """Make one period of all, if the split varies by chance alone and that moves no mean."""
        (counts, totals, squares), n = self.sums, self.sums[0].sum()
        in_period, mean = counts.sum(axis=1), totals.sum() / n
        excess = np.where(in_period >= _LEAST_IN_PERIOD, totals.sum(axis=1) / in_period - mean, 0)
        bias = excess @ (counts - np.outer(in_period, counts.sum(axis=0) / n))
        matters = bias**2 > _HARMLESS**2 * (squares.sum() / n - mean**2) * counts.sum(axis=0)
        if matters.any() or _p_value_of_one_split(counts) < _STEADY:
            return self
        return ByPeriod(self.sums.sum(axis=1, keepdims=True))


class ByProbability(NamedTuple):
    """A log's outcomes and probabilities, with the numbers of each arm's rows."""

    outcome: np.ndarray
    probability: np.ndarray
    rows: list[np.ndarray]
    is_in_time_order: bool

    def own(self, arm: int) -> Mean:
        return self._mean(self.rows[arm], 1)

    def pair(self, arm: int, other: int) -> list[Mean]:
        """Give a row the weight h / p, with h² = p_a p_b / (p_a + p_b) from the rows before it.

        Any h that does not depend on the row's own arm is unbiased. This one gives each row the
        same variance, as in Hadad et al. (2021), and is 0 before an arm's first row and after its
        last. Rows that were sorted by arm have lost their order, and get h = 1.
        """
        both = self.rows[arm], self.rows[other]
        if not self.is_in_time_order or not all(map(len, both)):
            return [self._mean(rows, 1) for rows in both]
        return [
            self._mean(rows, sum(1 / self._last_known(own, rows) for own in both) ** -0.5)
            for rows in both
        ]

    def _last_known(self, own: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return the probability of the arm with the rows `own`, as known before each of `rows`."""
        latest = own[np.searchsorted(own, rows) - 1]
        most = np.where(latest == rows - 1, 1, 1 - self.probability[rows - 1])
        return np.minimum(self.probability[latest], most) * ((own[0] < rows) & (rows <= own[-1]))

    def _mean(self, rows: np.ndarray, h: np.ndarray | float) -> Mean:
        outcome = self.outcome[rows]
        terms = weighted_sums(h / self.probability[rows], 1, outcome, outcome**2)
        return Mean.of(np.sum(terms, axis=1))


class Visitors(NamedTuple):
    """The checked data of a test.

    Attributes:
        pulls: Each arm's visitors.
        successes: Each arm's successes, if every outcome is 0 or 1.
        centre: What has been taken from every outcome, so that their squares keep their digits.
    """

    arms: pd.Index
    pulls: np.ndarray
    successes: np.ndarray | None
    centre: float
    shape: Shape
    means: ByPeriod | ByProbability

    @classmethod
    def of_counts(cls, table: pd.DataFrame) -> "Visitors":
        """Take the columns `pulls` and `successes`, by arm or by period and arm."""
        for label in table.index[table.index.duplicated()][:1]:
            raise ValueError(
                f"the arm {label!r} has several rows. jb.files.read_counts adds them up"
            )
        pulls, successes = (checks.array(name, table[name], 1) for name in ("pulls", "successes"))
        for name, column in (("pulls", pulls), ("successes", successes)):
            is_count = (column >= 0) & (column % 1 == 0)
            checks.everywhere(name, column, is_count, "hold whole numbers of at least 0")
        for row in np.flatnonzero(successes > pulls)[:1]:
            raise ValueError(
                f"the arm {table.index[row]!r} has {successes[row]:,.0f} successes "
                f"in only {pulls[row]:,.0f} pulls"
            )
        index = table.index
        arm, arms = index.get_level_values(-1).factorize(use_na_sentinel=False)
        sums = _by_period(_periods(index), arm, len(arms), [pulls, successes, successes])
        pulls, successes, _ = sums.sum(axis=1)
        shape = Shape(1 - 2 * successes.sum() / pulls.sum(), 1)
        means = ByPeriod(sums).added_up_if_steady()
        return cls(arms.rename(index.names[-1]), pulls, successes, 0, shape, means)

    @classmethod
    def of_rows(cls, table: pd.DataFrame) -> "Visitors":
        """Take a row for each visitor, with an `outcome` and perhaps a `probability`."""
        labels = pd.Categorical(table.index.get_level_values(-1))
        arm, arms = labels.codes.astype(int), pd.Index(labels.categories, name="arm")
        outcome, n_arms = checks.array("outcome", table["outcome"], 1), len(arms)
        is_binary, pulls = np.isin(outcome, (0, 1)).all(), np.bincount(arm, minlength=n_arms)
        successes = np.bincount(arm, outcome, n_arms) if is_binary else None
        centre = 0 if is_binary else np.median(outcome)
        outcome -= centre
        powers = [outcome**power for power in range(4)]
        shape = Shape.of(*np.sum(powers, axis=1)) if np.ptp(outcome) else Shape(0, abs(centre) or 1)
        is_drifting = table.index.nlevels == 1 and _split_drifts(arm, n_arms, outcome)
        if "probability" in table:
            probability = checks.array("probability", table["probability"], 1)
            is_valid = (probability > 0) & (probability <= 1)
            checks.everywhere("probability", probability, is_valid, "lie in (0, 1]")
            rows = np.split(np.argsort(arm, kind="stable"), pulls.cumsum()[:-1])
            if is_drifting or any(len(own) and np.ptp(probability[own]) for own in rows):
                is_mixed = _are_interleaved(arm, (1 - probability).sum())
                weighted = ByProbability(outcome, probability, rows, is_mixed)
                return cls(arms, pulls, successes, centre, shape, weighted)
        elif is_drifting:
            raise ValueError(
                "the split of traffic changes along the rows, so the arms did not see the same "
                "visitors. Give each row its date or its probability, as period= or probability=. "
                "If the split was steady and the rows have been sorted, shuffle them"
            )
        means = ByPeriod(_by_period(_periods(table.index), arm, n_arms, powers[:3]))
        return cls(arms, pulls, successes, centre, shape, means.added_up_if_steady())


def _periods(index: pd.Index) -> np.ndarray:
    if index.nlevels == 1:
        return np.zeros(len(index), int)
    return index.droplevel(-1).factorize(use_na_sentinel=False)[0]


def _by_period(
    period: np.ndarray, arm: np.ndarray, n_arms: int, columns: list[np.ndarray]
) -> np.ndarray:
    """Sum each column by period and arm."""
    size = (int(period.max()) + 1) * n_arms
    checks.require_memory(f"{size // n_arms:,} periods of {n_arms:,} arms", 100 * size)
    sums = [np.bincount(period * n_arms + arm, column, size) for column in columns]
    return np.reshape(sums, (len(columns), -1, n_arms))


def _p_value_of_one_split(counts: np.ndarray) -> float:
    """Test by chi-square whether the rows of a (period, arm) table have the same proportions."""
    counts = counts[counts.any(axis=1)][:, counts.any(axis=0)]
    return scipy.stats.chi2_contingency(counts, correction=False).pvalue if counts.size else 1


def _are_interleaved(arm: np.ndarray, expected_changes: float) -> bool:
    """Say whether the arm changes from row to row about as often as random assignment has it."""
    return int(np.count_nonzero(np.diff(arm))) > expected_changes / 2 + _PARTS


def _split_drifts(arm: np.ndarray, n_arms: int, outcome: np.ndarray) -> bool:
    """Say whether the split changes along rows that have not been sorted by arm or by outcome."""
    part = np.arange(len(arm)) * _PARTS // len(arm)
    counts = _by_period(part, arm, n_arms, [np.ones(len(arm))])[0]
    changes = len(arm) - (counts**2).sum(axis=1) @ (1 / np.maximum(counts.sum(axis=1), 1))
    is_sorted = (np.diff(outcome) >= 0).all() or (np.diff(outcome) <= 0).all()
    is_in_order = not is_sorted and _are_interleaved(arm, changes)
    return is_in_order and _p_value_of_one_split(counts) < _DRIFTING
