"""What the tests of the other games share."""

import equinox as eqx
import jax
import numpy as np

import jaxbandits as jb

NINE = np.arange(1, 10) / 10
ARXIV = np.array(
    [
        [0.50, 0.55, 0.55, 0.54, 0.61, 0.61],
        [0.45, 0.50, 0.55, 0.55, 0.58, 0.60],
        [0.45, 0.45, 0.50, 0.54, 0.51, 0.56],
        [0.46, 0.45, 0.46, 0.50, 0.54, 0.50],
        [0.39, 0.42, 0.49, 0.46, 0.50, 0.51],
        [0.39, 0.40, 0.44, 0.50, 0.49, 0.50],
    ]
)


def played(policy, env, horizon, seed=0):
    """The last state and the steps of one run, traced in JAX's strict modes."""
    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        run = eqx.filter_jit(lambda: jb.rollout(policy, env.instance(), seed, horizon=horizon))()
    return jax.tree.map(np.asarray, run)


def assert_near(regrets, mean, sd, n_runs):
    """The mean of the runs is within 4 standard errors of that of another implementation's."""
    regrets = np.ravel(regrets)
    assert abs(regrets.mean() - mean) < 4 * np.sqrt(regrets.var() / len(regrets) + sd**2 / n_runs)
