"""Rewards that float32 can and cannot bear."""

import pytest
from support import final, z_score

import jaxbandits as jb
from jaxbandits import envs as E
from jaxbandits import policies as P


def test_the_oracle_has_no_regret_beside_a_large_mean():
    result = jb.simulate(E.gaussian([1e7, 1e7 + 0.5]), P.oracle(), horizon=5000, seeds=4)
    centred = jb.simulate(E.gaussian([0, 0.5]), P.oracle(), horizon=5000, seeds=4)
    assert not result["regret"].any() and result["realized_regret"].equals(
        centred["realized_regret"]
    )


@pytest.mark.parametrize(
    "env",
    [
        E.gaussian([1e6, 1e6 + 0.5]),
        E.gaussian([-1e6, -1e6 - 0.5], sd=0),
        E.gaussian([0, 1e6, 1e6 + 0.5]),
        E.histograms([[1, 1], [1, 2]], values=[1e7, 1e7 + 1]),
        E.latent([0.5, 0.5], [[1e7, 1e7 + 1], [1e7 + 1, 1e7 + 1]]),
        E.custom([1e6, 1e6 + 0.5], lambda key, arm, mean: mean),
        E.linear([[1e6], [1e6 + 0.5]], contexts=[[1.0]]),
        E.generated(lambda rng: E.gaussian(1e6 + rng.random(2))),
    ],
)
def test_a_gap_that_float32_would_blur_is_refused(env, refused):
    with refused("Subtract the offset"):
        jb.simulate(env, P.ucb1(scale=1), horizon=5000)


def test_an_offset_that_float32_can_bear_changes_no_regret():
    env = jb.sweep(lambda offset: E.gaussian([offset, offset + 0.5]), offset=[0, 1000])
    centred, moved = final(jb.simulate(env, P.ucb1(scale=1), horizon=5000, seeds=2000))[0]
    assert abs(z_score(moved, centred)) < 4


def test_rewards_too_small_to_square_are_refused(refused):
    with refused("Rescale"):
        jb.simulate(E.histograms([[1, 2], [2, 1]], values=[0, 1e-25]), P.gaussian_ts(), horizon=9)
    with refused("float32 would lose"):
        P.gaussian_ts(variance=1e-50)


def test_the_advice_for_an_undeclared_range_is_to_declare_it(refused):
    with refused("^(?!.*Rescale).*reward_range="):
        jb.simulate(E.custom([0.1, 0.2], lambda key, arm, mean: mean), P.ts(), horizon=5)
