"""A check for your own policies."""

from typing import Any

import jax
import numpy as np

from .. import envs
from ..core.instance import Environment
from ..core.policy import Policy
from ..core.wrapper import as_policy
from ..engine.explain import explained
from ..engine.simulate import simulate
from ..loop.rollout import rollout


def check_policy(policy: Any, env: Environment | None = None, *, horizon: int = 200) -> None:
    """Play `policy` briefly, and raise a ValueError that explains the first mistake found.

    It finds state that changes its shape, dtype or structure, Python branches on traced values,
    actions that are out of range or not integers, NaN scores, and randomness that does not come
    from the key. Without `env` it uses clustered Bernoulli arms or, if the policy's own `check`
    refuses those, linear ones, latent ones, or ones with features. A network's shape depends on
    the problem, so give its `env`.
    """
    name = type(policy).__name__ if isinstance(policy, Policy) else "pair"
    env = _suitable(as_policy(policy)) if env is None else env
    simulate(env, {name: policy}, horizon=horizon, seeds=4, progress=False)

    def actions() -> np.ndarray:
        play = jax.jit(lambda key: rollout(policy, env.instance(), key, horizon=horizon)[1].action)
        return np.asarray(play(jax.random.key(0)))

    with explained(repr(name)):
        if (actions() != actions()).any():
            raise ValueError(
                "it played differently twice with one seed. Python code runs once, when JAX traces "
                "it: draw from the key rather than from NumPy or random, and keep what changes in "
                "the state."
            )


def _suitable(policy: Policy) -> Environment:
    clusters, vectors = [0, 0, 0, 1, 1, 2, 2], np.cos(np.arange(21)).reshape(7, 3)
    candidates = [
        envs.bernoulli(np.linspace(0.2, 0.8, 7), clusters),
        envs.linear(vectors, clusters),
        envs.latent([0.5, 0.3, 0.2], np.arange(21).reshape(7, 3) % 5 / 4, clusters),
        envs.with_features(envs.bernoulli(np.linspace(0.2, 0.8, 7), clusters), vectors),
    ]
    for env in candidates:
        try:
            policy.check(env.instance().problem)
        except ValueError:
            continue
        return env
    return candidates[0]  # whose refusal `simulate` reports
