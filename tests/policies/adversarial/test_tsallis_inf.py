"""Tsallis-INF against its definition, with a root finder for x."""

import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import brentq
from support import BERNOULLI, assert_drawn_by, final, simulation

import jaxbandits as jb
from jaxbandits import envs as E
from jaxbandits import policies as P

RATINGS = E.latent([0.5, 0.3, 0.2], [[5, 1, 3], [2, 4, 4], [1, 1, 5], [3, 3, 2], [4, 5, 1]])


def probabilities_by_definition(losses, t):
    def probabilities(x):
        return 4 / (2 / np.sqrt(t) * (losses - x)) ** 2

    lowest = losses.min() - np.sqrt(t * len(losses)) - 1
    return probabilities(brentq(lambda x: probabilities(x).sum() - 1, lowest, losses.min() - 0.4))


def played(env, policy, horizon):
    """The arms, the rewards, and L before each round and after the last.

    Each round is checked from the policy's own L, since a replay would magnify any rounding.
    """
    run, metrics = jb.trace(env, policy, horizon=horizon), {"L": lambda losses: losses}
    kept = jb.simulate(env, policy, horizon=horizon, seeds=1, record=horizon, metrics=metrics)
    losses = np.pad(np.float64(kept["L"].squeeze().T), [(1, 0), (0, 0)])
    return run["action"].values, run["reward"].values, losses


@pytest.mark.slow
@pytest.mark.parametrize(
    "delay, floor", [(0, 0), pytest.param(7, 0.1, marks=pytest.mark.slow)], ids=["plain", "clipped"]
)
def test_losses_are_weighted_by_the_probabilities_that_their_arms_had(delay, floor):
    env = E.delayed(RATINGS, delay) if delay else RATINGS
    policy = P.clipped(P.tsallis_inf(), floor=floor) if floor else P.tsallis_inf()
    arms, rewards, losses = played(env, policy, 1000)
    history = [probabilities_by_definition(losses[t], max(t - delay, 0) + 1) for t in range(1000)]
    excess = np.maximum(np.array(history) - floor, 0)
    history = floor + (1 - 5 * floor) * excess / excess.sum(axis=1, keepdims=True)
    due = np.eye(5)[arms] * (5 - rewards[:, None]) / 4
    added = np.diff(losses, axis=0)[delay:]
    np.testing.assert_allclose(added * history[: len(added)], due[: len(added)], atol=1e-4)
    assert_drawn_by(history, arms)


@pytest.mark.slow
@pytest.mark.parametrize("delay", [0, pytest.param(7, marks=pytest.mark.slow)])
def test_with_reduced_variance_likely_arms_are_estimated_around_one_half(delay):
    env = E.delayed(RATINGS, delay) if delay else RATINGS
    arms, rewards, losses = played(env, P.tsallis_inf(reduced_variance=True), 1000)
    rounds = np.maximum(np.arange(1000) - delay, 0) + 1
    history = np.array([probabilities_by_definition(losses[t], rounds[t] / 4) for t in range(1000)])
    margins = history - 16 / rounds[:, None]
    baselines = (margins >= 0) / 2
    due = baselines + np.eye(5)[arms] * ((5 - rewards[:, None]) / 4 - baselines) / history
    added = np.diff(losses, axis=0)[delay:]
    is_clear = (abs(margins) > 1e-5)[: len(added)]
    np.testing.assert_allclose(added[is_clear], due[: len(added)][is_clear], 1e-3, 1e-3)
    assert 0 < baselines.mean() < 0.5
    assert_drawn_by(history, arms)


class HidesInTurn(jb.Wrapper):
    def select(self, state, key, obs):
        return self.inner.select(state, key, obs.only(jnp.arange(40) % 3 != obs.round % 3))


@pytest.mark.slow
def test_among_many_arms_those_that_are_hidden_are_charged_the_loss_of_the_round():
    env, policy = E.bernoulli(np.linspace(0, 1, 40)), HidesInTurn(P.tsallis_inf())
    arms, rewards, losses = played(env, policy, 300)
    for t, (arm, reward) in enumerate(zip(arms, rewards, strict=True)):
        assert (shown := np.arange(40) % 3 != t % 3)[arm]
        p = probabilities_by_definition(np.where(shown, losses[t], np.inf), t + 1)[arm]
        assert (losses[t + 1] - losses[t])[arm] * p == pytest.approx(1 - reward, abs=1e-4)
        np.testing.assert_allclose((losses[t + 1] - losses[t])[~shown], 1 - reward, atol=1e-3)


@pytest.mark.slow
def test_a_long_run_keeps_to_the_logarithmic_bound():
    regret = final(jb.simulate(E.bernoulli([0.4, 0.6]), P.tsallis_inf(), horizon=10**7, seeds=2))
    assert (regret < 4 * (np.log(10**7) + 3) / 0.2).all()


def test_an_agent_refuses_an_action_from_outside():
    with pytest.raises(ValueError, match="an action that it did not choose"):
        jb.Agent(P.tsallis_inf(), BERNOULLI, horizon=5).update(1, action=0)


REFUSED = {
    "needs the range of the rewards": simulation(E.gaussian([0, 1]), P.tsallis_inf()),
    "plays one arm a round": simulation(E.slate(BERNOULLI, 2), P.tsallis_inf()),
    "TsallisINF is not one": lambda: P.descend(P.tsallis_inf()),
    "discounted needs a rule.*TsallisINF is not one": lambda: P.discounted(
        P.tsallis_inf(), gamma=0.9
    ),
}


@pytest.mark.parametrize("words", REFUSED)
def test_bad_input_is_refused_by_name(words, refused):
    with refused(words):
        REFUSED[words]()
