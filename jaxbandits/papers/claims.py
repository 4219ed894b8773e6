"""Tests the papers' claims, which claims.toml lists, by whether ratios lie in the claimed range."""

import math
import tomllib
from collections.abc import Callable, Mapping, Sequence
from importlib.resources import files
from typing import NamedTuple

import numpy as np

from ..analysis import statistics
from ..core.sweeps import cells_of
from ..engine.sweep import Label, in_words
from .evidence import Evidence
from .panels import VARIANTS

LEVEL = 0.99
RANGES = {
    "less": (0, 1),
    "more": (1, math.inf),
    "much less": (0, 0.8),
    "much more": (1.25, math.inf),
    "alike": (1 / 1.1, 1.1),
    "no worse": (0, 1.1),
    "no less": (1 / 1.1, math.inf),
    "common": (0.25, math.inf),
    # These two are over ten times the rounds, in which ln t grows by 23%.
    "bounded": (0, 1.05),
    "sublinear": (0, 10),
}


class Claim(NamedTuple):
    """A statement of a paper, with the ratios that test it.

    Attributes:
        claimed: The range in `RANGES` in which each ratio should lie.
        runs: The names of the simulations in `Evidence`.
        ratios: A dimension, with pairs of its labels: the numerator's and the denominator's.
        at: Labels to pick on other dimensions. Each cell of the rest is a case. The round is by
            default the last.
        relative_to: Each ratio is divided by the same ratio at these labels.
        quantity: The method of `Evidence` that gives the values by seed.
        statistic: The NumPy function that reduces them.
        majority: Whether the claim needs only most of its cases.
        variant: In the file, `both_variants` makes a claim for each.
    """

    section: str
    statement: str
    claimed: str
    runs: Sequence[str]
    ratios: Mapping[str, Sequence[tuple[Label, Label]]]
    at: Mapping[str, Label | list[Label]] = {}
    relative_to: Mapping[str, Label] = {}
    quantity: str = "regret"
    statistic: str = "mean"
    majority: bool = False
    variant: str = "published"


class Effect(NamedTuple):
    case: str
    estimate: float
    low: float
    high: float
    verdict: str


class Finding(NamedTuple):
    verdict: str
    effects: list[Effect]


def read_claims() -> tuple[dict[str, list[Claim]], list[str]]:
    """Return the claims by topic, and those that no simulation can test."""
    document = tomllib.loads((files(__package__) / "claims.toml").read_text(encoding="utf-8"))
    claims: dict[str, list[Claim]] = {topic: [] for topic in document["claims"]}
    for topic, tables in document["claims"].items():
        for table in tables:
            has_variants, claim = table.pop("both_variants", False), Claim(**table)
            for variant in VARIANTS if has_variants else VARIANTS[:1]:
                statement = claim.statement[:-1] + f" ({variant})" * has_variants + "."
                claims[topic].append(claim._replace(statement=statement, variant=variant))
    return claims, document["not_testable"]


def tested(claim: Claim, evidence: Evidence) -> Finding:
    ((dim, pairs),) = claim.ratios.items()
    cases = {}
    for name in claim.runs:
        values = getattr(evidence, claim.quantity)(name, claim.variant)
        values = values.isel(t=-1) if "t" in values.dims and dim != "t" else values
        picked = values.sel(claim.at)
        others = [str(other) for other in picked.dims if other not in (dim, "seed")]
        for cell in cells_of({other: picked[other].values.tolist() for other in others}):
            for top, bottom in pairs:
                samples = [picked.sel(cell | {dim: label}) for label in (top, bottom)]
                if claim.relative_to:
                    base = values.sel(cell | {**claim.relative_to})
                    samples += [base.sel({dim: label}) for label in (bottom, top)]
                ratio = f"{dim}=" * (dim != "policy") + f"{top} / {bottom}"
                cases[", ".join(filter(None, [name, in_words(cell), ratio]))] = np.array(samples)
    return judge(cases, RANGES[claim.claimed], getattr(np, claim.statistic), claim.majority)


def judge(
    cases: Mapping[str, np.ndarray],
    claimed: tuple[float, float],
    statistic: Callable[..., np.ndarray] = np.mean,
    majority: bool = False,
) -> Finding:
    """A claim holds if it does in all its cases, and fails if it fails in one.

    With `majority`, more than half of the cases decide. The intervals hold together at 99%.

    Args:
        cases: Samples that are paired by seed, as rows. Numerators and denominators alternate.
    """
    level, effects = 1 - (1 - LEVEL) / len(cases), []
    for case, samples in cases.items():
        estimate, low, high = _ratio(samples, statistic, level)
        holds = claimed[0] < low and high < claimed[1]
        fails = high <= claimed[0] or low >= claimed[1]
        effects.append(Effect(case, estimate, low, high, _verdict(holds, fails)))
    needed = len(effects) // 2 + 1 if majority else len(effects)
    verdicts = [effect.verdict for effect in effects]
    may_hold = len(effects) - verdicts.count("does not hold")
    return Finding(_verdict(verdicts.count("holds") >= needed, may_hold < needed), effects)


def _verdict(holds: bool, fails: bool) -> str:
    return "holds" if holds else "does not hold" if fails else "undecided"


def _ratio(
    samples: np.ndarray, statistic: Callable[..., np.ndarray], level: float
) -> tuple[float, float, float]:
    """Return the ratio, and the interval for the mean of its logarithm's jackknife pseudo-values.

    Each is one seed's part in the ratio, so they are as skewed as the runs that dominate it.
    """

    def ratio(samples: np.ndarray) -> float:
        values = statistic(samples, axis=1)
        return float(values[::2].prod() / values[1::2].prod())

    size = samples.shape[1]
    with np.errstate(all="ignore"):
        others = np.log([ratio(np.delete(samples, seed, 1)) for seed in range(size)])
        parts = np.log(ratio(samples)) + (size - 1) * (others.mean() - others)
        is_known = np.isfinite(parts).all()  # not if one seed holds all of a mean
        low, high = np.exp(statistics.interval(parts, level)) if is_known else (0, math.inf)
        return ratio(samples), float(low), float(high)
