"""Choosing among all arms: ties, and arms that are hidden."""

import equinox as eqx
import jax.numpy as jnp
import numpy as np
import pytest
from support import LATENT

import jaxbandits as jb
from jaxbandits import envs as E
from jaxbandits import policies as P


@pytest.mark.slow
@pytest.mark.parametrize(
    "env, policy",
    [
        (jb.envs.bernoulli([0.5] * 4), P.ucb1()),
        (jb.envs.bernoulli([0.5] * 4), P.oracle()),
        (jb.envs.bernoulli([0.5] * 4, [0, 0, 1, 1]), P.ucbc()),
        (jb.envs.linear(np.ones((4, 2))), P.lin_ucb()),
        (jb.envs.latent([1], [[1]] * 4), P.c_ucb()),
    ],
)
def test_ties_do_not_favour_the_first_arm(env, policy):
    picks = jb.simulate(env, policy, horizon=1, seeds=40_000, pulls=True)["pulls"].sum("seed")
    assert (abs(picks - 10_000) < 4 * 87).all()


def test_ties_are_uniform_across_windows_and_rounds():
    pulls = jb.simulate(
        jb.envs.bernoulli([0.5] * 70), P.uniform(), horizon=70_000, seeds=2, pulls=True
    )["pulls"]
    assert (abs(pulls - 1000) < 4.5 * np.sqrt(1000)).all()


class Hiding(jb.Policy):
    """Hides an arm, and says nothing of it."""

    inner: jb.Policy
    arm: int

    def init(self, problem):
        return self.inner.init(problem)

    def select(self, state, key, obs):
        others = obs.available & (jnp.arange(len(obs.available)) != self.arm)
        return self.inner.select(
            state, key, eqx.tree_at(lambda x: x.problem.available, obs, others)
        )

    def update(self, state, feedback, problem):
        return self.inner.update(state, feedback, problem)


@pytest.mark.slow
def test_a_hidden_arm_is_never_played():
    inner = {"flat": P.ucb1(), "tree": P.uct(), "filter": P.c_ucb()}
    best = int(LATENT.instance().means.argmax())
    runs = jb.trace(LATENT, {name: Hiding(x, best) for name, x in inner.items()}, horizon=200)
    assert (runs["action"] != best).all()
    many = E.bernoulli(np.arange(600) == 5)
    assert (jb.trace(many, Hiding(P.ts(), 5), horizon=3000)["action"] != 5).all()
