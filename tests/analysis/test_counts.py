"""Decisions from counts."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from jaxbandits.analysis import decide


def counts(pulls, successes, arms="ABCDEF"):
    return pd.DataFrame({"pulls": pulls, "successes": successes}, [*arms[: len(pulls)]])


@pytest.mark.parametrize(
    ("pulls", "successes", "planned", "published"),
    [(1000, 700, 100, (0.651629, 0.745949)), (50, 5, 50, (0.013021, 0.269264))],
)
def test_the_intervals_are_those_of_confseq(pulls, successes, planned, published):
    alone = decide(counts([pulls], [successes]), planned=planned)
    shared = decide(counts([pulls, 9], [successes, 0]), planned=planned, level=0.9)
    for table in (alone, shared):
        np.testing.assert_allclose(table.loc["A", ["low", "high"]], published, atol=1e-6)


def test_the_table_has_lifts_chances_and_losses():
    table = decide(counts([1000, 500], [50, 40]))
    np.testing.assert_allclose(table["best"], [0.01104, 0.98896], atol=1e-5)
    np.testing.assert_allclose(table["loss"], [0.030823, 0.000048], atol=1e-6)
    a, b = table.itertuples()
    assert (a.rate, a.lift, a.lift_low, a.lift_high) == (0.05, 0, 0, 0)
    assert (b.lift, b.lift_low, b.lift_high) == (0.08 - 0.05, b.low - a.high, b.high - a.low)
    for control in ("B", 1):
        assert decide(counts([1000, 500], [50, 40]), control=control)["lift"].tolist() == [-0.03, 0]
    assert decide(counts([10, 10], [1, 3], "12"), control=1).loc["1", "lift"] == 0


@pytest.mark.parametrize(
    ("pulls", "successes"),
    [
        ([0, 3, 10**9], [0, 3, 7 * 10**8]),
        ([10**9, 10**9, 40], [1000, 1050, 0]),
        ([10**7, 10**6, 1], [10**7, 10**6, 1]),
        ([10**10, 10**10, 100], [5 * 10**9, 5 * 10**9 + 50_000, 45]),
    ],
)
def test_posteriors_of_any_widths_agree_with_their_draws(pulls, successes):
    table, wins = decide(counts(pulls, successes)), np.array(successes)
    draws = np.random.default_rng(0).beta(1 + wins, 1 + np.array(pulls) - wins, (200_000, 3))
    losses = draws.max(axis=1, keepdims=True) - draws
    np.testing.assert_allclose(table["best"], (losses == 0).mean(axis=0), atol=0.004)
    assert (abs(table["loss"] - losses.mean(axis=0)) < 4 * stats.sem(losses) + 1e-11).all()
    rates = table["rate"].fillna(0.5)
    assert ((table["low"] >= 0) & (table["low"] <= rates)).all()
    assert ((table["high"] <= 1) & (table["high"] >= rates)).all()


@pytest.mark.parametrize("rate", [0.01, 0.4])
def test_an_interval_holds_at_every_look(rate):
    """The chance of each count is carried from look to look, less those that have missed."""
    unharmed = np.ones(1)
    for pulls in range(3, 61, 3):
        unharmed = np.convolve(unharmed, stats.binom.pmf(range(4), 3, rate))
        # Each arm of this table gets an α of 0.01.
        every = counts([pulls] * (pulls + 1), range(pulls + 1), range(pulls + 1))
        table = decide(every, level=1 - 0.01 * len(every), planned=30)
        unharmed *= (table["low"].values <= rate) & (rate <= table["high"].values)
    assert unharmed.sum() > 0.99


@pytest.mark.parametrize(
    ("table", "options", "words"),
    [
        (counts([5, 5], [1, 6]), {}, "'B' has 6 successes in only 5 pulls"),
        (counts([5, 5], [0.2, 0.4]), {}, "successes must hold whole numbers"),
        (counts([5, np.nan], [1, 1]), {}, "pulls must be finite"),
        (counts([5, 5], [1, 1], "AA"), {}, "'A' has several rows"),
        (pd.DataFrame({"visitors": [5]}), {}, "read_counts"),
        (counts([5, 5], [1, 1]), {"control": "C"}, "unknown control 'C'"),
        (counts([5, 5], [1, 1]), {"level": 95}, "level must lie"),
        (counts([5, 5], [1, 1]), {"planned": 0}, "planned must be"),
    ],
)
def test_bad_counts_are_explained(table, options, words, refused):
    with refused(words):
        decide(table, **options)
