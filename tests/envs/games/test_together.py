"""Each game beside the other parts: what has no meaning is refused by name."""

import functools

import numpy as np
import pytest
from games import ARXIV
from support import BERNOULLI, LATENT, LINEAR, simulation

import jaxbandits as jb
from jaxbandits import envs as E
from jaxbandits import policies as P

GAMES = {
    "sleeping": E.sleeping(BERNOULLI, 0.5),
    "sequence": E.sequence(np.eye(1000, 7)),
    "budgeted": E.budgeted(BERNOULLI, 0.5, 20),
    "players": E.players(BERNOULLI, 2),
    "duels": E.duels(ARXIV),
}
WRAPPERS = {
    "sleeping": lambda env: E.sleeping(env, 0.5),
    "budgeted": lambda env: E.budgeted(env, 0.5, 20),
    "players": lambda env: E.players(env, 2),
    "slate": lambda env: E.slate(env, 2),
    "cascade": lambda env: E.cascade(env, 2),
}


@pytest.mark.parametrize("game", GAMES)
def test_two_games_are_refused_unless_arms_sleep_among_players_or_in_a_slate(game, refused):
    for wrapper, wrap in WRAPPERS.items():
        for env in GAMES[game], E.generated(lambda rng: E.delayed(GAMES[game], 1)):
            if (game == "sleeping" and wrapper != "budgeted") or (game, wrapper) == (
                "players",
                "sleeping",
            ):
                assert wrap(env).instance().problem.sleeps
                continue
            with refused(f"{wrapper} .*{game}"):
                wrap(env).instance()


def test_a_budget_and_players_refuse_arms_that_they_cannot_judge(refused):
    for words, env in {
        "budgeted .* not a slate": E.budgeted(E.slate(BERNOULLI, 2), 0.5, 20),
        "budgeted .* depend on the context": E.budgeted(LINEAR, 0.5, 20),
        "in a slate or a cascade already": E.players(E.slate(BERNOULLI, 2), 2),
    }.items():
        with refused(words):
            env.instance()
    with refused("'mine'.*latent source"):
        simulation(E.players(LATENT, 2), P.c_ucb())()


@pytest.mark.parametrize("game", GAMES)
def test_what_needs_one_best_mean_refuses_a_game(game, refused):
    env, A = GAMES[game], jb.analysis
    with refused(game):
        A.lai_robbins(env)
    for call in jb.identify, A.operating_characteristics:
        with refused(game):
            call(env, P.uniform(), horizon=100)
    if game in ("sleeping", "players"):
        assert A.diagnose(env).arms.equals(A.diagnose(BERNOULLI).arms)
    else:
        with refused(game):
            A.diagnose(env)


@pytest.mark.parametrize("game", GAMES)
def test_a_policy_for_one_game_is_refused_in_the_others(game, refused):
    for own, policies in {
        "budgeted": [P.budgeted_ts()],
        "players": [scheme(P.ts()) for scheme in (P.selfish, P.rho_rand, P.mc_top_m)],
        "duels": [P.rucb(), P.rmed()],
    }.items():
        for policy in policies if own != game else ():
            with refused(f"'mine'.*jb.envs.{own}"):
                simulation(GAMES[game], policy)()


def test_duels_refuse_a_policy_that_learns_of_one_arm(refused):
    stubborn = type("Stubborn", (type(P.uniform()),), {"score": lambda self, node, *_: node.mean})
    for policy in P.ts(), P.exp3(), stubborn():
        with refused("'mine'.*no policy for duels"):
            simulation(GAMES["duels"], policy)()


@pytest.mark.slow
@pytest.mark.parametrize("game", GAMES)
def test_check_env_passes_the_arms_of_a_game(game, refused):
    check = functools.partial(jb.testing.check_env, GAMES[game])
    if game == "duels":
        with refused("duels"):
            check()
    else:
        assert check() is None
