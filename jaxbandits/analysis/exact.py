"""Exact values for Bernoulli arms, by dynamic programming."""

from typing import NamedTuple

import numpy as np

from ..core import checks
from ..core.labels import PerArm, defining_arms, in_arm_order
from ..policies.exact import calibration, induction


class ExactValue(NamedTuple):
    """The mean and the variance of a run's total reward."""

    mean: float
    variance: float


def gittins_index(a: PerArm, b: PerArm, *, discount: float) -> np.ndarray | float:
    """Find the Gittins index of a Bernoulli arm whose mean has the distribution Beta(a, b).

    It is the sure reward a round that is worth as much as the arm, with the right to switch to it
    for good. The result is right to 1e-6.

    Args:
        a: The prior's first shape plus the successes. An array gives an index for each entry.
        b: The prior's second shape plus the failures. It is broadcast against `a`.
        discount: What a reward is worth if it comes one round later, from 0 to 0.999.

    Examples:
        >>> jb.analysis.gittins_index([1, 2, 1], [1, 1, 2], discount=0.9).round(4)
        array([0.7029, 0.8001, 0.5001])

    Gittins (1979).
    """
    a, b = _aligned({"a": a, "b": b})
    shapes = [checks.array(name, x, np.ndim(x)) for name, x in (("a", a), ("b", b))]
    for name, values in zip("ab", shapes, strict=True):
        checks.positive(name, values.min())
    find = np.vectorize(calibration.index, otypes=[float])
    indices = find(*shapes, calibration.checked_discount(discount))
    return indices if indices.ndim else indices.item()


def exact_value(
    horizon: int, *, means: PerArm = None, prior: tuple[PerArm, PerArm] = (1, 1)
) -> ExactValue:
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
    if isinstance(prior, tuple | list) and len(prior) == 2:
        means, *parts = _aligned({"means": means, "prior[0]": prior[0], "prior[1]": prior[1]})
        prior = parts[0], parts[1]
    induction.require_solvable(horizon)
    truth = None if means is None else checks.array("means", means, 1)
    if truth is not None:
        if len(truth) != 2:
            raise ValueError(f"means must have one number for each of 2 arms, got {len(truth):,}")
        checks.probabilities("means", truth, 1)
    return ExactValue(*induction.moments(horizon, induction.checked_prior(prior), truth))


def _aligned(given: dict[str, PerArm]) -> list[PerArm]:
    """Put labelled values in one order: that of the first argument which names the arms."""
    names = next(filter(None, (defining_arms(*item, None)[1] for item in given.items())), None)
    return [
        in_arm_order(what, values, len(values), names) if hasattr(values, "keys") else values
        for what, values in given.items()
    ]
