"""A policy that is played one decision at a time."""

import numpy as np
import pytest
from support import BERNOULLI, LATENT, LINEAR

import jaxbandits as jb
from jaxbandits import envs as E
from jaxbandits import policies as P


@pytest.mark.slow
@pytest.mark.parametrize(
    "env, policy", [(BERNOULLI, P.hts()), (LINEAR, P.lin_ts()), (LATENT, P.c_ucb())]
)
def test_an_agent_chooses_as_the_simulator_does(env, policy):
    run, agent = (
        jb.trace(env, policy, horizon=40, seed=9),
        jb.Agent(policy, env, horizon=40, seed=9),
    )
    for t in range(40):
        assert (
            agent.select(run["context"].values[:, t] if "context" in run else None)
            == run["action"][t]
        )
        agent.update(run["reward"].values[t])


def test_an_agent_refuses_calls_out_of_turn_and_bad_rewards():
    agent = jb.Agent(P.ts(), BERNOULLI, horizon=5)
    with pytest.raises(ValueError, match="call select first"):
        agent.update(1)
    agent.select()
    with pytest.raises(ValueError, match="called twice"):
        agent.select()
    with pytest.raises(ValueError, match=r"reward must be in \[0, 1\]"):
        agent.update(5)
    agent.update(True)


def test_an_agent_learns_from_actions_that_it_did_not_choose():
    agent = jb.Agent(P.epsilon_greedy(epsilon=0), BERNOULLI, horizon=10)
    for arm in range(7):
        agent.update(arm == 4, action=arm)
    assert agent.select() == 4
    with pytest.raises(ValueError, match="action must be at most 6"):
        agent.update(1, action=7)
    with pytest.raises(ValueError, match="an action that it did not choose"):
        jb.Agent(P.exp3(), BERNOULLI, horizon=10).update(1, action=0)


def test_an_agent_learns_from_logged_slates_with_their_own_features():
    env = E.slate(E.shared_linear(lambda key: np.eye(4, 2), [1, 0]), 2)
    agent, rng = jb.Agent(P.shared_lin_ucb(alpha=0), env, horizon=9), np.random.default_rng(0)
    inputs, targets = [], []
    for t in range(12):
        features, paid = rng.normal(size=(4, 2)), rng.normal(size=1 + t % 2)
        if t < 6:
            shown = rng.permutation(4)[:2]
            agent.update(paid, action=shown, features=features)
        else:
            x, shown = np.array(inputs), agent.select(features=features)
            theta = np.linalg.solve(np.eye(2) + x.T @ x, x.T @ targets)
            assert shown == list(np.argsort(-features @ theta)[:2])
            agent.update(paid)
        inputs.extend(features[shown][: len(paid)])
        targets.extend(paid)
    for call, words in [
        (lambda: agent.select(), r"features must have the shape \(4, 2\)"),
        (lambda: agent.update([1], action=[2, 2], features=features), "2 different arms"),
        (lambda: agent.update(1, action=[1, 2], features=features), "1 to 2 places"),
    ]:
        with pytest.raises(ValueError, match=words):
            call()


@pytest.mark.slow
def test_an_agent_refuses_an_action_that_its_policy_cannot_learn_from():
    stepper = (lambda problem: 0, lambda state, key, obs: (state, 0))
    for policy, env, words in [
        (P.exp3(), BERNOULLI, "its own chance"),
        (P.successive_rejects(), BERNOULLI, "fixed schedule"),
        (P.explore_then_commit(), BERNOULLI, "fixed schedule"),
        (P.stopping(stepper, delta=0.1), BERNOULLI, "in place of step"),
        (P.ucb1(), E.delayed(BERNOULLI, 1), "comes at once"),
    ]:
        with pytest.raises(ValueError, match=words):
            jb.Agent(policy, env, horizon=50).update(1, action=0)
