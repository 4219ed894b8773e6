"""The arguments of a call become a plan."""

import numpy as np
import pytest
from support import TWO_ARMS, simulation

import jaxbandits as jb
from jaxbandits.engine.plan import make_plan


@pytest.mark.parametrize("horizon", [1, 2, 10, 999, 1000, 1001, 10**9, 2 * 10**9])
def test_logarithmic_records_are_evenly_spaced_and_hold_each_power_of_ten(horizon):
    rounds = make_plan(TWO_ARMS, jb.policies.ts(), horizon, "log", ("regret",)).record
    assert rounds[0] == 1 and rounds[-1] == horizon and (np.diff(rounds) > 0).all()
    assert {10**power for power in range(len(str(horizon)))} <= set(rounds)
    late = rounds[rounds >= 1000][:-1]
    np.testing.assert_allclose(np.diff(np.log10(late)), 0.05, atol=1e-3)
    assert len(rounds) < 200


def test_logarithmic_records_are_those_of_the_same_run(refused):
    def regret(record):
        return simulation(horizon=100, seeds=8, record=record)()["regret"]

    some = regret("log")
    assert some.equals(regret(100).sel(t=some["t"]))
    with refused("unknown spacing of record 'logs'. Did you mean 'log'"):
        regret("logs")
