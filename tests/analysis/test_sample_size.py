"""The horizon that a design needs."""

import sys

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import jaxbandits as jb
from jaxbandits import envs as E
from jaxbandits import policies as P
from jaxbandits.analysis import operating_characteristics, sample_size
from jaxbandits.analysis.designs import Design

HOPED = E.bernoulli([0.05, 0.06])


@pytest.fixture
def with_power(monkeypatch):
    """Replace the simulation by a function of the horizon, and list the horizons tried."""

    def use(power):
        def table(design, horizon, level):
            tried.append(horizon)
            index = pd.MultiIndex.from_tuples([("policy", "weighted")], names=[0, "estimator"])
            return pd.DataFrame({"power": power(horizon)}, index)

        tried, module = [], sys.modules[sample_size.__module__]
        monkeypatch.setattr(module, "execute", lambda plan, *_: plan.recording.horizon)
        monkeypatch.setattr(Design, "table", table)
        return tried

    return use


@pytest.mark.parametrize(
    ("power", "least"),
    [
        (lambda n: norm.cdf((n / 12_850) ** 0.5 * (norm.ppf(0.8) + 1.645) - 1.645), 12_850),
        (lambda n: 1 - 0.2 ** ((n / 200_000) ** 0.4), 200_000),
        (lambda n: 1 - 0.2 ** (n / 300), 300),
    ],
)
def test_the_search_covers_the_least_horizon_in_a_few_trials(power, least, with_power):
    found, rng = [], np.random.default_rng(0)
    for _ in range(40):
        tried = with_power(lambda n: rng.binomial(4000, power(n)) / 4000)
        found.append(sample_size(HOPED, P.ts()))
        assert len(tried) <= 9
    horizon, low, high = np.transpose(found)
    assert ((low <= least) & (least <= high)).mean() > 0.9 and np.median(high / low) < 1.3
    assert horizon.mean() == pytest.approx(least, rel=0.03)


def test_a_power_that_levels_off_is_refused(with_power):
    tried = with_power(lambda n: 0.6)
    with pytest.raises(ValueError, match=r"only 0\.60 after 100,000 rounds.*clipped"):
        sample_size(HOPED, P.ts(), longest=100_000)
    assert len(tried) <= 4


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"env": E.bernoulli([0.5, 0.4])}, "no arm is better than the control"),
        ({"power": 80}, "power must lie between"),
        ({"seeds": 10}, "10 seeds are too few"),
        ({"policy": {"TS": P.ts()}}, "one environment and one policy"),
        ({"estimator": "wieghted"}, "Did you mean 'weighted'"),
    ],
)
def test_what_has_no_answer_is_refused(options, words, refused):
    with refused(words):
        sample_size(**{"env": HOPED, "policy": P.ts()} | options)


@pytest.mark.slow
def test_a_fixed_split_needs_what_the_normal_formula_says():
    found = sample_size(jb.envs.batched(HOPED, 1000), P.uniform())
    four_errors = found["high"] - found["low"]
    assert abs(found["horizon"] - 12_850) < four_errors < 0.1 * 12_850


@pytest.mark.slow
def test_an_adaptive_design_in_batches_has_the_power_at_its_horizon():
    env, policy = jb.envs.batched(HOPED, 1000), P.clipped(P.ts(), floor=0.1)
    horizon = sample_size(env, policy)["horizon"]
    table = operating_characteristics(
        env, policy, horizon=horizon, seeds=range(10**6, 10**6 + 8000)
    )
    assert horizon > 14_000 and table["power"].iloc[1] == pytest.approx(0.8, abs=0.025)
