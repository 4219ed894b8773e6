"""Arms on a tree whose means jump once, and how to check a run on them."""

import jax
import numpy as np
from support import MEANS, PATHS

import jaxbandits as jb
from jaxbandits import envs as E

ROWS = np.array([MEANS, np.where(np.array(MEANS) > 0.5, 0.02, 0.98)])
JUMP = E.piecewise(ROWS, [150], PATHS)
TOP = [np.array(arms) for arms in ([0, 2, 3, 6], [1, 5], [4])]


def played(policy, env, horizon):
    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        run = jb.trace(env, policy, horizon=horizon)
    return run["action"].values, run["reward"].values.astype(float), run


def assert_best(scores, chosen):
    assert scores[chosen] >= max(scores) - 1e-3
