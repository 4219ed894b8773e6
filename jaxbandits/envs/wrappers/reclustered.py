"""An environment whose instances also carry the trees of a policy's own clusters."""

import numpy as np

from ...core.clustering import Clustering, for_arms, without_clusterings
from ...core.instance import Environment, EnvironmentTraits, Instance
from ...core.policy import Policy
from ...core.stored_names import stored_as
from .forwarding import EnvironmentWrapper


@stored_as("Reclustered")
class Reclustered(EnvironmentWrapper):
    clusterings: tuple[Clustering, ...]

    def _draw(self, seeds: np.ndarray) -> Instance:
        drawn, names = self.inner._draw(seeds), self._names().arms
        return drawn._with(_trees=tuple(x.trees(drawn, seeds, names) for x in self.clusterings))

    def _traits(self) -> EnvironmentTraits:
        inner, are_given = self.inner._traits(), all(x.make is None for x in self.clusterings)
        return inner._replace(is_regular=inner.is_regular and are_given)


def with_own_clusters(policy: Policy, env: Environment) -> tuple[Policy, Environment]:
    """Match what a policy has by name to the arms, and move its clusters into the environment."""
    policy, clusterings = without_clusterings(for_arms(policy, env._size(), env._names().arms))
    return policy, Reclustered(env, clusterings) if clusterings else env
