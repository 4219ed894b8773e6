"""The table of an A/B test: each arm's rate, its lift, and its probability of being the best."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
import scipy
from scipy.special import betaln, chdtrc, expit, log_expit, logit

from ..core import checks
from ..core.labels import PerArm, numbers_by_arm
from ..core.log import arm_among
from ..numerics.lift import LiftTest, Mean
from .statistics import require_level
from .visitors import ByProbability, Visitors

ALTERNATIVES = ("greater", "two-sided")
_MISMATCH = 0.001  # the p-value at which the intended split is rejected
_REACH = 30  # standard deviations, beyond which a posterior has less than 1e-13 of its mass
_PANELS, (_NODES, _WEIGHTS) = 128, np.polynomial.legendre.leggauss(16)  # of an integral
_LOGITS = (-700, 35)  # of the least and the greatest rate that float64 tells from 0 and 1
_ZERO = Mean(0, 0, np.inf, 0)  # an arm's own interval is that of its lift over this


def lift_test(
    n_arms: int, level: float, planned: int, alternative: str, looks: int | None
) -> LiftTest:
    """Check the settings, and share the error equally among the comparisons with the control."""
    require_level(level)
    planned = checks.integer("planned", planned, high=2**53)
    two_sided = checks.choice("alternative", alternative, ALTERNATIVES) == "two-sided"
    looks = None if looks is None else checks.integer("looks", looks)
    return LiftTest.of((1 - level) / max(n_arms - 1, 1), 2 * planned, two_sided, looks)


def compare_arms(
    data: Visitors,
    control: Hashable | None,
    level: float,
    planned: int,
    alternative: str,
    looks: int | None,
) -> pd.DataFrame:
    """Make the table that `decide` describes.

    Its `attrs` name the `control`, the `leader`, and the arms with visitors that the leader has not
    been shown to beat, as `unbeaten`.
    """
    arms, base = data.arms, _position_of(control, data.arms)
    test = lift_test(len(arms), level, planned, alternative, looks)
    own_test = LiftTest.of((1 - level) / len(arms), planned, True, looks)
    rates, (lift, low, high) = _rates(data, own_test), _lifts(data, base, test)
    table = pd.DataFrame(rates | {"lift": lift, "lift_low": low, "lift_high": high}, arms)
    table["best"], table["loss"], means = _posterior_columns(data)
    leader = int(np.nan_to_num(means, nan=-np.inf).argmax())
    beaten = _lifts(data, leader, test, is_reversed=True)[1] > 0
    if leader == base and not test.two_sided:  # a one-sided test cannot show that
        beaten[:] = False
    unbeaten = [arms[x] for x in np.flatnonzero(~beaten & (data.pulls > 0)) if x != leader]
    table.attrs = {"control": arms[base], "leader": arms[leader], "unbeaten": unbeaten}
    return table


def require_split(data: Visitors, split: PerArm) -> None:
    """Raise a ValueError if a chi-square test rejects the split of traffic that was intended."""
    shares = numbers_by_arm("split", split, len(data.arms), data.arms.tolist())
    if len(shares) < len(data.arms) or shares.min() < 0 or not shares.any():
        raise ValueError(
            f"split must have a share of at least 0 for each arm, such as [0.5, 0.5]; got {split!r}"
        )
    expected = data.pulls.sum() * shares / shares.sum()
    excess = np.where(data.pulls == expected, 0, (data.pulls - expected) ** 2 / expected)
    p_value = chdtrc(max(np.count_nonzero(shares) - 1, 1), excess.sum())
    if p_value < _MISMATCH:
        arm = excess.argmax()
        raise ValueError(
            f"the traffic was not split as intended: {data.arms.tolist()[arm]!r} has "
            f"{data.pulls[arm]:,.0f} visitors where split= expects {expected[arm]:,.0f} "
            f"(chi-square test, p = {p_value:.1g}). Visitors were lost unevenly, so the arms "
            "cannot be compared: check how they are assigned and logged"
        )


def _position_of(control: Hashable | None, arms: pd.Index) -> int:
    if control is None:
        return 0
    names = list(map(str, arms))
    if (name := arm_among(control, names)) in names or isinstance(control, str):
        return names.index(checks.choice("control", name, names))
    return checks.integer("control", control, 0, len(names) - 1)


def _rates(data: Visitors, test: LiftTest) -> dict[str, np.ndarray]:
    means = Mean(*np.transpose([data.means.own(arm) for arm in range(len(data.arms))]))
    if data.successes is None or test.z or isinstance(data.means, ByProbability):
        low, high = _bounded(test.interval(means, _ZERO, data.shape, np), data, 0) + data.centre
    else:
        least = np.vectorize(lambda wins, pulls: _least_rate(wins, pulls, test), otypes=[float])
        low = least(data.successes, data.pulls)
        high = 1 - least(data.pulls - data.successes, data.pulls)
    return {"rate": means.value + data.centre, "low": low, "high": high}


def _pairs(data: Visitors, base: int) -> tuple[Mean, Mean]:
    """Return each arm's mean, and that of the arm `base` with the same weights, as vectors."""
    own, other = np.transpose([data.means.pair(x, base) for x in range(len(data.arms))], (1, 2, 0))
    return Mean(*own), Mean(*other)


def _lifts(data: Visitors, base: int, test: LiftTest, is_reversed: bool = False) -> np.ndarray:
    """Return each arm's lift over the arm `base`, or the reverse, and the ends of its interval."""
    arm, control = _pairs(data, base)[:: -1 if is_reversed else 1]
    ends = _bounded(test.interval(arm, control, data.shape, np), data, -1)
    lifts = np.vstack([arm.value - control.value, ends])
    lifts[:, base] = 0
    return lifts


def _bounded(ends: tuple[np.ndarray, np.ndarray], data: Visitors, least: float) -> np.ndarray:
    """Keep an interval within what is possible. With no data it is all of that."""
    low, high = (-np.inf, np.inf) if data.successes is None else (least, 1)
    return np.array([np.fmax(ends[0], low), np.fmin(ends[1], high)])


def _least_rate(successes: float, pulls: float, test: LiftTest) -> float:
    """Return the lower end of the beta-binomial confidence sequence."""
    threshold, failures = -np.log(test.alpha), pulls - successes
    weight = max(test.planned / (2 * threshold + np.log1p(2 * threshold)) - 1, 0.001)

    def excess(log_odds: float) -> float:
        a, b = weight * expit(log_odds), weight * expit(-log_odds)
        likelihood = successes * log_expit(log_odds) + failures * log_expit(-log_odds)
        return betaln(a + successes, b + failures) - betaln(a, b) - likelihood - threshold

    if successes == 0 or excess(_LOGITS[0]) < 0:
        return 0.0
    observed = min(logit(successes / pulls), _LOGITS[1])
    return float(expit(scipy.optimize.brentq(excess, _LOGITS[0], observed)))


def _posterior_columns(data: Visitors) -> np.ndarray:
    """Return `best`, `loss` and the means that they follow, or NaN for an arm with no data.

    The means are independent, and have the lifts and variances of the comparisons with the arm
    that has the most visitors.
    """
    most, columns = int(data.pulls.argmax()), np.full((3, len(data.arms)), np.nan)
    pairs: np.ndarray = np.array(_pairs(data, most))  # by side, field and arm
    if not (is_known := Mean(*pairs[0]).size > 0).any():
        return columns
    # That arm's own mean is the one from its most precise comparison.
    sizes = np.where(is_known & (np.arange(len(is_known)) != most), Mean(*pairs[1]).size, 0)
    pairs[:, :, most] = pairs[1, :, sizes.argmax() if sizes.any() else most]
    anchor, (own, base) = Mean(*pairs[0, :, most]), (Mean(*x[:, is_known]) for x in pairs)
    means = own.value + (anchor.value - base.value)
    if data.successes is None:
        variance = own.variance + np.maximum(base.variance - anchor.variance, 0)
        sd = np.sqrt(np.maximum(variance, (data.shape.span / own.size) ** 2))
        found = _best_and_loss(scipy.stats.norm, means, sd)
    else:
        size, rate = 1 / (1 / own.size + (1 / base.size - 1 / anchor.size)), means.clip(0, 1)
        found = _best_and_loss(scipy.stats.beta, 1 + size * rate, 1 + size * (1 - rate))
    columns[:, is_known] = *found, means
    return columns


def _best_and_loss(
    family: "scipy.stats.rv_continuous", *parameters: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Integrate over the best mean, given a SciPy distribution's parameters for each arm.

    The best mean lies above every arm's lower end. So an arm that matters is about as wide as it is
    far from there, and panels that grow geometrically resolve them all. The ends come from moments,
    since SciPy's Beta quantiles fail for some large parameters.
    """
    mean, variance = family.stats(*parameters)
    reach, (least, most) = _REACH * np.sqrt(variance), family.support(*parameters)
    start, tops = np.maximum(mean - reach, least).max(), np.minimum(mean + reach, most)
    edges = start + (tops.max() - start) * np.append(0, np.geomspace(1e-9, 1, _PANELS))
    halves = np.diff(edges)[:, None] / 2
    points = (edges[:-1, None] + halves * (1 + _NODES)).ravel()
    weights = (halves * _WEIGHTS).ravel()
    contenders, by_arm = np.flatnonzero(tops > start), np.transpose(parameters)
    all_below, best = np.ones(len(points)), np.zeros(len(mean))
    for arm in contenders:
        all_below *= family.cdf(points, *by_arm[arm])
    for arm in contenders:
        others_below = all_below / np.maximum(family.cdf(points, *by_arm[arm]), 1e-300)
        best[arm] = weights @ (family.pdf(points, *by_arm[arm]) * others_below)
    return best / best.sum(), np.maximum(start + weights @ (1 - all_below) - mean, 0)
