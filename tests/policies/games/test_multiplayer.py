"""The schemes for several players."""

import numpy as np
import pytest
from games import NINE, assert_near, played
from support import BERNOULLI, assert_one_kernel, final, simulation

import jaxbandits as jb
from jaxbandits import envs as E
from jaxbandits import policies as P

MEANS = np.array([0.31, 0.57, 0.73, 0.43, 0.67])
SURE = E.players(E.gaussian(MEANS, sd=0), 3)  # so that a draw is known, collision or not


class Hopeful(jb.Rule):
    """Its scores never tie."""

    def score(self, node, key, turn):
        return node.mean + 2 / (node.count + 1) + 1e-3 * turn.arm.astype(float)


def scores_and_collisions(arms):
    """Work out each round's scores, by player and arm, and who collided in it."""
    counts = np.cumsum(arms[..., None] == np.arange(5), axis=0) - (arms[..., None] == np.arange(5))
    scores = MEANS * (counts > 0) + 2 / (counts + 1) + 1e-3 * np.arange(5)
    return scores, (arms[:, :, None] == arms[:, None]).sum(axis=2) > 1


def test_rho_rand_draws_its_rank_anew_after_a_collision_and_only_then():
    arms = played(P.rho_rand(Hopeful()), SURE, 300)[1].action
    scores, collided = scores_and_collisions(arms)
    ranks = (scores > np.take_along_axis(scores, arms[..., None], 2)).sum(axis=2)
    assert (ranks[1:] == ranks[:-1])[~collided[:-1]].all()
    redrawn = ranks[1:][collided[:-1]]
    assert set(redrawn) == {0, 1, 2} and 0.2 < (redrawn == ranks[:-1][collided[:-1]]).mean() < 0.5


def test_mc_top_m_moves_as_its_three_cases_say():
    arms = played(P.mc_top_m(Hopeful()), SURE, 300)[1].action
    (scores, collided), cases = scores_and_collisions(arms), set()
    for player in range(3):
        is_seated = False
        for t in range(1, 300):
            (old, new), (before, now) = arms[t - 1 : t + 1, player], scores[t - 1 : t + 1, player]
            best = np.argsort(-now)[:3]
            if old not in best:
                assert new in best[before[best] <= before[old]]
            elif collided[t - 1, player] and not is_seated:
                assert new in best
            else:
                assert new == old
            cases.add((old in best, collided[t - 1, player], is_seated, new == old))
            is_seated = old in best and (is_seated or not collided[t - 1, player])
    assert {
        (True, True, True, True),
        (True, True, False, False),
        (False, False, True, False),
    } < cases


def test_selfish_learns_from_what_it_earned():
    rule_state, steps = played(P.selfish(Hopeful()), SURE, 100)
    for player, (arms, rewards) in enumerate(zip(steps.action.T, steps.reward.T, strict=True)):
        earned = np.bincount(arms, rewards, 5)
        np.testing.assert_allclose(rule_state.arms.total.value[player, :5], earned, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("scheme", "mean", "sd"), [(P.selfish, 243, 31), (P.rho_rand, 394, 96), (P.mc_top_m, 248, 40)]
)
def test_three_players_have_the_regret_of_bessons_thesis(scheme, mean, sd, programs):
    env = E.players(E.bernoulli(NINE), 3)
    assert_near(
        final(jb.simulate(env, scheme(P.kl_ucb()), horizon=10_000, seeds=32)), mean, sd, 1000
    )
    assert_one_kernel(programs[0])


@pytest.mark.slow
@pytest.mark.parametrize("scheme", [P.rho_rand, P.mc_top_m])
def test_a_scheme_follows_a_jump_with_a_memory_and_keeps_to_arms_that_are_awake(scheme):
    env = E.piecewise([[0.9, 0.8, 0.1, 0.1], [0.1, 0.1, 0.8, 0.9]], [1000])
    policy = scheme(P.windowed(P.kl_ucb(), size=200))
    run = jb.trace(E.players(E.sleeping(env, [0.6, 0.6, 1, 1]), 2), policy, horizon=2000)
    assert (run["action"][..., 1500:] >= 2).mean() > 0.8


def test_a_scheme_refuses_what_it_cannot_rank_or_answer(refused):
    for words, call in {
        "rho_rand needs a rule.*Descent is not one": lambda: P.rho_rand(P.tsc()),
        r"Did you mean ts\(\)": lambda: P.mc_top_m(P.ts),
        "mc_top_m cannot take Exp3": lambda: P.mc_top_m(P.exp3()),
        "'mine'.*cannot be delayed or batched": simulation(
            E.batched(E.players(BERNOULLI, 2), 5), P.mc_top_m(P.ts())
        ),
    }.items():
        with refused(words):
            call()
