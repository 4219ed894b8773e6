"""RUCB and RMED."""

import itertools

import jax.numpy as jnp
import numpy as np
import pytest
from games import ARXIV, assert_near, played
from scipy.special import rel_entr
from support import assert_one_kernel, final

import jaxbandits as jb
from jaxbandits import envs as E
from jaxbandits import policies as P

WIDE = E.duels(0.5 + 3 * (ARXIV - 0.5))


def rounds_of(steps, delay=0):
    """Yield each round's pair, with the duels known by then, and the counts and shares of them."""
    wins = np.zeros((6, 6))
    for t, pair in enumerate(steps.action):
        if (due := t - delay - 1) >= 0 and len(set(old := steps.action[due])) == 2:
            wins[tuple(old if steps.reward[due, 0] else old[::-1])] += 1
        met = wins + wins.T
        yield pair, max(t - delay, 0), met, np.where(met > 0, wins / np.maximum(met, 1), 0.5)


@pytest.mark.parametrize("delay", [0, pytest.param(7, marks=pytest.mark.slow)])
def test_rucb_sets_a_candidate_against_its_highest_bound(delay):
    steps = played(P.rucb(alpha=0.6), E.delayed(WIDE, delay) if delay else WIDE, 1500)[1]
    for (first, second), known, met, shares in rounds_of(steps, delay):
        bonus = np.where(met > 0, np.sqrt(0.6 * np.log(known + 1) / np.maximum(met, 1)), np.inf)
        bounds = np.where(np.eye(6), 0.5, shares + bonus)
        assert bounds[first].min() >= 0.5 - 1e-6 or bounds.min(axis=1).max() < 0.5 + 1e-6
        assert bounds[second, first] >= bounds[:, first].max() - 1e-6
    assert len(set(steps.action[:50, 0])) == 6 > len(set(steps.action[-50:, 0]))


def test_rmed_opens_with_each_pair_and_then_lets_the_candidates_take_turns():
    steps, last = played(P.rmed(), WIDE, 1500)[1], None
    assert list(map(tuple, steps.action[:15])) == list(itertools.combinations(range(6), 2))
    for (arm, opponent), t, met, shares in itertools.islice(rounds_of(steps), 15, None):
        divergences = rel_entr(shares, 0.5) + rel_entr(1 - shares, 0.5)
        doubts = (met * divergences * (shares <= 0.5)).sum(axis=1)
        excess = doubts - doubts.min() - np.log(t + 1) - 0.3 * 6**1.01
        queue = np.roll(np.arange(6), -arm if last is None else -last - 1)
        assert arm in [queue[excess[queue] <= rounding][0] for rounding in (-1e-4, 1e-4)]
        threats = {x for x in range(6) if x != arm and shares[arm, x] <= 0.5}
        leaders = set(np.flatnonzero(doubts <= doubts.min() + 1e-4))
        worst = {x for x in threats if shares[arm, x] <= shares[arm].min() + 1e-7}
        allowed = [{x} if x in threats or not threats else worst for x in leaders]
        assert opponent in set().union(*allowed)
        last = arm
    assert np.bincount(steps.action[:, 0]).argmax() == 0


@pytest.mark.slow
@pytest.mark.parametrize(("policy", "mean"), [(P.rucb(), 398.6), (P.rmed(), 199.5)])
def test_on_the_arxiv_rankers_regret_is_that_of_komiyamas_library(policy, mean, programs):
    regrets = final(jb.simulate(E.duels(ARXIV), policy, horizon=10_000, seeds=128)).values
    assert_near(regrets, mean, regrets.std(), 200)
    assert_one_kernel(programs[0])


@pytest.mark.slow
@pytest.mark.parametrize("policy", [P.rucb(), P.rmed()])
def test_a_wrapper_can_hide_arms(policy):
    class Odd(jb.Wrapper):
        def select(self, state, key, obs):
            return self.inner.select(state, key, obs.only(jnp.arange(6) % 2 == 1))

    arms = played(Odd(policy), WIDE, 1000)[1].action
    assert set(arms.ravel()) == {1, 3, 5} and (arms[-100:] == 1).mean() > 0.8
