"""Answers for Bernoulli arms that dynamic programming gives with no sampling error."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..core import checks
from ..policies.exact import calibration, induction


class ExactValue(NamedTuple):
    """The mean and the variance of a run's total reward."""

    mean: float
    variance: float


def gittins_index(a: ArrayLike, b: ArrayLike, *, discount: float) -> Any:
    """Find the Gittins index of a Bernoulli arm whose mean has the distribution Beta(a, b).

    It is the sure reward a round that is worth as much as the arm, with the right to switch to it
    for good. The result is right to 1e-6.

    Args:
        a: The prior's first shape plus the successes. An array gives an index for each entry.
        b: The prior's second shape plus the failures. It is broadcast against `a`.
        discount: What a round's reward is worth beside the last one's, from 0 to 0.999.

    Examples:
        >>> jb.analysis.gittins_index([1, 2, 1], [1, 1, 2], discount=0.9).round(4)
        array([0.7029, 0.8001, 0.5001])

    Gittins (1979).
    """
    shapes = [checks.array(name, x, np.ndim(x)) for name, x in (("a", a), ("b", b))]
    for name, values in zip("ab", shapes, strict=True):
        checks.positive(name, values.min())
    find = np.vectorize(calibration.index, otypes=[float])
    indices = find(*shapes, calibration.checked_discount(discount))
    return indices if indices.ndim else indices.item()


def exact_value(horizon: int, *, means: ArrayLike | None = None, prior: Any = (1, 1)) -> ExactValue:
    """Find the `mean` and the `variance` of what `bayes_optimal` earns on two Bernoulli arms.

    No policy earns more on average over the prior.

    Args:
        horizon: The number of rounds T, at most 500. Memory grows as 4 T³ bytes. Time grows as T⁴,
            from a second for 100 rounds to some minutes for 500.
        means: The true means of the two arms. By default they are drawn from the prior.
        prior: The policy's (a, b). Each part is one number, or one for each arm.

    Examples:
        >>> jb.analysis.exact_value(60, means=[0.3, 0.5])
        ExactValue(mean=27.66778..., variance=23.65045...)

    Jacko (2019).
    """
    horizon = checks.integer("horizon", horizon)
    induction.require_solvable(horizon)
    truth = None if means is None else checks.array("means", means, 1)
    if truth is not None:
        if len(truth) != 2:
            raise ValueError(f"means must have one number for each of 2 arms, got {len(truth):,}")
        checks.everywhere("means", truth, (truth >= 0) & (truth <= 1), "lie in [0, 1]")
    return ExactValue(*induction.moments(horizon, induction.checked_prior(prior), truth))
