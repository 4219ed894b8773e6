"""Which arm is ahead, and by how much, from each arm's pulls and successes."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
import scipy
from scipy.special import betainc, betainccinv, betaincinv, betaln, expit, log_expit, logit

from ..core import checks
from .statistics import require_level

_NEGLIGIBLE = 1e-12  # of a posterior
_PANELS, _NODES = 128, 16  # of the integrals over the best rate
_LOGITS = (-700, 35)  # of the least and the greatest rate that float64 tells from 0 and 1


def decide(
    counts: pd.DataFrame,
    *,
    control: Hashable | None = None,
    level: float = 0.95,
    planned: int = 10_000,
) -> pd.DataFrame:
    """Say which arm is ahead and by how much, with intervals that hold however often you look.

    With n pulls and s successes, an arm's interval holds each rate p for which

        B(a + s, b + n - s) / (B(a, b) pˢ (1 - p)ⁿ⁻ˢ) < 1/α.

    Here the arms share 1 - `level` equally as α, l = ln(1/α), a = p r, b = (1 - p) r, and
    r = max(`planned` / (2l + ln(1 + 2l)) - 1, 0.001). With the chance `level`, all the intervals
    hold at all times, also if the arms were assigned adaptively. Each arm's rate must be constant.

    Args:
        counts: The columns `pulls` and `successes`, by arm, as `jb.files.read_counts` gives them.
        control: An arm's name, or else its place. By default it is the first.
        planned: The pulls of an arm at which its interval is tightest. It is valid for any number,
            as long as that was not chosen by the results.

    Returns:
        By arm: the `rate` and its interval (`low`, `high`); the `lift`, which is the rate less the
        control's, and its interval (`lift_low`, `lift_high`); and under uniform priors the chance
        that the arm is `best`, and its `loss`, the expected best rate less its own. Stop by the
        intervals: the last two columns have no error rate if you look repeatedly.

    Examples:
        >>> counts = pd.DataFrame({"pulls": [1000, 500], "successes": [50, 40]}, index=["A", "B"])
        >>> jb.analysis.decide(counts, planned=1000).loc["B", ["lift", "best"]].round(3).tolist()
        [0.03, 0.989]

    Howard, Ramdas, McAuliffe and Sekhon (2021), the beta-binomial mixture.
    """
    require_level(level)
    planned = checks.integer("planned", planned, high=2**53)
    pulls, successes = _checked(counts)
    base, alpha = _place_of(control, counts.index), (1 - level) / len(pulls)
    low, short_of_one = (
        np.array([_least_rate(s, n, alpha, planned) for s, n in zip(side, pulls, strict=True)])
        for side in (successes, pulls - successes)
    )
    rate, high = successes / np.where(pulls > 0, pulls, np.nan), 1 - short_of_one
    table = pd.DataFrame({"rate": rate, "low": low, "high": high}, counts.index)
    lifts = np.transpose([rate - rate[base], low - high[base], high - low[base]])
    lifts[base] = 0
    table[["lift", "lift_low", "lift_high"]] = lifts
    table["best"], table["loss"] = _best_and_loss(1 + successes, 1 + pulls - successes)
    table.attrs["level"] = level
    return table


def _checked(counts: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    if not isinstance(counts, pd.DataFrame) or not {"pulls", "successes"} <= set(counts.columns):
        raise TypeError(
            "counts must be a DataFrame with the columns pulls and successes, by arm. "
            "jb.files.read_counts makes one from a file or from another table"
        )
    if counts.index.has_duplicates:
        raise ValueError(
            f"the arm {counts.index[counts.index.duplicated()][0]!r} has several rows. "
            "jb.files.read_counts adds them up"
        )
    pulls, successes = (checks.array(name, counts[name], 1) for name in ("pulls", "successes"))
    for name, column in (("pulls", pulls), ("successes", successes)):
        is_count = (column >= 0) & (column % 1 == 0)
        checks.everywhere(name, column, is_count, "hold whole numbers of at least 0")
    for place in np.flatnonzero(successes > pulls)[:1]:
        raise ValueError(
            f"the arm {counts.index[place]!r} has {successes[place]:,.0f} successes "
            f"in only {pulls[place]:,.0f} pulls"
        )
    return pulls, successes


def _place_of(control: Hashable | None, arms: pd.Index) -> int:
    names = list(map(str, arms))
    if control is None:
        return 0
    if isinstance(control, str) or str(control) in names:
        return names.index(checks.choice("control", str(control), names))
    return checks.integer("control", control, 0, len(names) - 1)


def _least_rate(successes: float, pulls: float, alpha: float, planned: int) -> float:
    threshold, failures = -np.log(alpha), pulls - successes
    weight = max(planned / (2 * threshold + np.log1p(2 * threshold)) - 1, 0.001)

    def excess(odds: float) -> float:
        a, b = weight * expit(odds), weight * expit(-odds)
        likelihood = successes * log_expit(odds) + failures * log_expit(-odds)
        return betaln(a + successes, b + failures) - betaln(a, b) - likelihood - threshold

    if successes == 0 or excess(_LOGITS[0]) < 0:
        return 0.0
    observed = min(logit(successes / pulls), _LOGITS[1])
    return float(expit(scipy.optimize.brentq(excess, _LOGITS[0], observed)))


def _best_and_loss(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Integrate over the best rate, given each arm's Beta(a, b) posterior.

    It lies above every arm's lowest quantile. So an arm that matters is at least as wide as it is
    far from there, and panels that grow geometrically resolve them all.
    """
    start, tops = betaincinv(a, b, _NEGLIGIBLE).max(), betainccinv(a, b, _NEGLIGIBLE)
    edges = start + (tops.max() - start) * np.append(0, np.geomspace(1e-9, 1, _PANELS))
    nodes, weights = np.polynomial.legendre.leggauss(_NODES)
    halves = np.diff(edges)[:, None] / 2
    rates, weights = (edges[:-1, None] + halves * (1 + nodes)).ravel(), (halves * weights).ravel()
    contenders, best = np.flatnonzero(tops > start), np.zeros(len(a))
    all_below = np.ones(len(rates))
    for arm in contenders:
        all_below *= betainc(a[arm], b[arm], rates)
    for arm in contenders:
        others_below = all_below / betainc(a[arm], b[arm], rates)
        best[arm] = weights @ (scipy.stats.beta.pdf(rates, a[arm], b[arm]) * others_below)
    return best / best.sum(), np.maximum(start + weights @ (1 - all_below) - a / (a + b), 0)
