"""The table of Gittins indices, and the rule that plays by it."""

import jax
import numpy as np
import pytest
from support import LINEAR, simulation

import jaxbandits as jb
from jaxbandits import policies as P
from jaxbandits.analysis import gittins_index


@pytest.mark.parametrize(
    "discount, prior",
    [(0.9, (1, 1)), (0.8, (0.5, 30)), pytest.param(0.99, (1, 1), marks=pytest.mark.slow)],
)
def test_a_score_is_the_index_in_the_table_past_it_and_between_its_states(discount, prior):
    rule = P.gittins(discount=discount, prior=prior)
    score = jax.jit(jax.vmap(lambda wins, pulls: rule.score(jb.Node(pulls, wins), None, None)))
    for states, error in [
        ([(0, 0), (1, 1), (0, 3), (7, 20), (45, 142), (0, 200), (100, 200), (200, 200)], 1e-4),
        ([(99, 201), (0, 400), (200, 400), (30, 1500), (5000, 5000), (3e8, 1e9)], 3e-4),
        ([(0.5, 1), (0.25, 0.5), (2.5, 6), (20.3, 50.9), (199.5, 199.9)], 1e-2),
    ]:
        wins, pulls = np.float32(states).T
        indices = gittins_index(prior[0] + wins, prior[1] + pulls - wins, discount=discount)
        np.testing.assert_allclose(score(wins, pulls), indices, atol=error)


@pytest.mark.slow
def test_a_sweep_of_discounts_is_one_program_that_plays_the_highest_index(programs):
    policy = jb.sweep(P.gittins, discount=[0.5, 0.9])
    runs = jb.trace(jb.envs.bernoulli([0.3, 0.35, 0.2, 0.25]), policy, horizon=60)
    assert len(programs) == 1
    for discount in (0.5, 0.9):
        run, shapes = runs.sel(discount=discount), np.ones((2, 4))
        for arm, reward in zip(run["action"].values, run["reward"].values, strict=True):
            indices = gittins_index(*shapes, discount=discount)
            assert indices[arm] > indices.max() - 2e-4
            shapes[int(1 - reward), arm] += 1


REFUSED = {
    r"discount must be in \[0, 0.999\]": lambda: P.gittins(discount=1),
    "discount is traced": lambda: jax.eval_shape(lambda x: P.gittins(discount=x), 0.5),
    "one pair": lambda: P.gittins(discount=0.9, prior=(1, 1, 1)),
    "for all arms": lambda: P.gittins(discount=0.9, prior=([1, 2], 1)),
    r"prior\[1\] must be above 0": lambda: P.gittins(discount=0.9, prior=(1, 0)),
    r"rewards in \[0, 1\]": lambda: simulation(LINEAR, P.gittins(discount=0.9))(),
}


@pytest.mark.parametrize("words", REFUSED)
def test_bad_input_is_refused_by_name(words, refused):
    with refused(words):
        REFUSED[words]()
