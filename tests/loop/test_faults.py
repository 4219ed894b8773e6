"""A fault in a run is reported with its cause and place."""

import jax.numpy as jnp
import numpy as np
import pytest
from own_policies import pair
from support import LATENT

import jaxbandits as jb
from jaxbandits import envs as E
from jaxbandits import policies as P


class Spoilt(jb.Rule):
    after: float

    def score(self, node, key, turn):
        return jnp.where(turn.clock >= self.after, jnp.nan, 0)


@pytest.mark.parametrize(
    "wrap", [lambda rule: rule, P.descend, P.pseudo_reward_filter], ids=["flat", "tree", "filter"]
)
def test_a_nan_score_names_the_policy_the_cell_and_the_seed(wrap):
    policy = jb.sweep(lambda after: wrap(Spoilt(after)), after=[100.0, 41.0])
    with pytest.raises(
        jb.SimulationError, match="'mine' at after=41.0, with seed 12, in round 42 gave a NaN score"
    ):
        jb.simulate(LATENT, {"fine": P.uniform(), "mine": policy}, horizon=100, seeds=[12])


def test_a_fault_past_the_horizon_is_none():
    assert jb.simulate(LATENT, Spoilt(100.0), horizon=100, seeds=2).sizes["seed"] == 2


@pytest.mark.parametrize(
    "bad, words",
    [(1.5, r"reward 1.5 from arm 1, outside the declared range \[0, 1\]"), (np.nan, "reward nan")],
)
def test_a_reward_outside_the_range_is_loud(bad, words):
    env = E.custom(
        [0.5, 0.5], lambda key, arm, mean: jnp.where(arm == 1, bad, mean), reward_range=(0, 1)
    )
    with pytest.raises(jb.SimulationError, match=f"'TS', with seed 0.*{words}"):
        jb.simulate(env, {"TS": P.ts()}, horizon=50, seeds=1)


@pytest.mark.slow
def test_a_policy_that_ignores_its_filter_is_loud():
    with pytest.raises(
        jb.SimulationError, match="in round 2 played an arm that its filter had ruled out"
    ):
        jb.simulate(LATENT, P.pseudo_reward_filter(pair(lambda s, key, obs: (s, 0))), horizon=9)


@pytest.mark.slow
def test_a_reward_that_the_table_does_not_list_is_loud():
    env = E.histograms([[1, 1, 1]] * 2, values=[0, 0.5, 1])
    with pytest.raises(jb.SimulationError, match="pseudo-rewards do not list"):
        jb.simulate(env, P.c_ucb(pseudo_rewards=np.ones((2, 2, 2))), horizon=50)


@pytest.mark.parametrize(
    ("words", "outcome"),
    [
        ("has a regret that falls", jb.Outcome(1.0, regret=-1.0, realized_regret=0.0)),
        ("has pulls that do not add up", jb.Outcome(1.0, happened=np.False_)),
    ],
)
def test_a_run_that_breaks_a_law_of_its_arms_is_refused(words, outcome):
    class Lawless(jb.Arms):
        def show(self, world, key, round):
            return jb.Scene([1.0, 1.0])

        def pull(self, world, key, scene, arm):
            return world, outcome

    env = jb.envs.of(Lawless(), reward_range=(0, 1))
    with pytest.raises(jb.SimulationError, match=f"with seed 0, {words}"):
        jb.simulate(env, jb.policies.uniform(), horizon=5, seeds=2, pulls=True)
