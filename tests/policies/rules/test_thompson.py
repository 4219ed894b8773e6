"""Thompson sampling's posteriors."""

import jax
import pytest
from support import LINEAR, simulation

import jaxbandits as jb
from jaxbandits import envs as E
from jaxbandits import policies as P


@pytest.mark.parametrize("reward", [5, -1])
@pytest.mark.parametrize(
    "policy",
    [
        P.ts(),
        P.tsc(),
        P.hts(),
        P.tsmax(),
        P.bayes_ucb(),
        P.ucbc(summary="pmax"),
        P.pseudo_reward_filter(P.ts()),
    ],
)
def test_a_beta_posterior_refuses_other_rewards(reward, policy, refused):
    with refused(r"rewards in \[0, 1\]"):
        jb.simulate(jb.envs.latent([1], [[reward], [0]], [0, 1]), policy, horizon=10)


@pytest.mark.slow
def test_a_beta_posterior_tends_to_a_fractional_reward():
    rule = P.ts()
    state, _ = jb.rollout(
        rule, jb.envs.latent([1], [[0.3]]).instance(), jax.random.key(0), horizon=5000
    )
    node = jax.tree.map(lambda x: x[0], state.arms.nodes())
    draws = jax.vmap(lambda key: rule.score(node, key, None))(
        jax.random.split(jax.random.key(1), 1000)
    )
    assert jax.nn.sigmoid(draws).mean() == pytest.approx(0.3, abs=1e-3)


REFUSED = {
    r"'mine' cannot run: a Beta posterior needs rewards in \[0, 1\]": simulation(LINEAR),
    "unbounded: give variance=": simulation(E.gaussian([0, 1]), P.gaussian_ts()),
    r"prior\[0\] must be above 0": lambda: P.ts(prior=(0, 1)),
}


@pytest.mark.parametrize("words", REFUSED)
def test_bad_input_is_refused_by_name(words, refused):
    with refused(words):
        REFUSED[words]()
