"""Arms whose pulls also show the rewards of other arms."""

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, PRNGKeyArray

from ...compiler import loop_guards
from ...core import checks
from ...core.arms import AnyArray, Noise, Outcome, Scene, World
from ...core.instance import Environment, Instance
from ...core.labels import PerArm, matrix_in_arm_order
from ...core.problem import Problem
from ...core.stored_names import stored_as
from ...core.sweeps import over_sweeps
from .forwarding import ArmsWrapper, EnvironmentWrapper, require_environment, require_room_in_info

_MAX_ARMS = 10_000  # a graph then takes 100 MB


class SideObservationArms(ArmsWrapper):
    """Draws a reward for every arm, and shows those of the played arm's row of the graph."""

    graph: Bool[AnyArray, "arm arm"]

    def draw_ahead(self, key: PRNGKeyArray, round: Array, problem: Problem) -> tuple[Noise, Noise]:
        for_show, for_pull = self.inner.draw_ahead(key, round, problem)
        for_each = self._noise_of_pulls(key, "side observations", len(self.graph), round, problem)
        return for_show, (for_pull, for_each)

    def pull(self, world: World, noise: Noise, scene: Scene, arm: Array) -> tuple[World, Outcome]:
        def reward_of(other: Array, noise: Noise) -> Array:
            return jnp.asarray(self.inner.pull(world, noise, scene, other)[1].reward)

        after, outcome = self.inner.pull(world, noise[0], scene, arm)
        arms = lax.iota(jnp.int32, len(self.graph))
        seen = lax.dynamic_index_in_dim(self.graph, arm, keepdims=False)
        others = jnp.where(seen, loop_guards.vmap(reward_of)(arms, noise[1]), 0)
        shown = {"seen": seen, "rewards": jnp.where(arms == arm, outcome.reward, others)}
        return after, outcome._replace(info=(outcome.info or {}) | shown)


@stored_as("SideObservations")
class SideObservations(EnvironmentWrapper):
    graph: np.ndarray

    def _draw(self, seeds: np.ndarray) -> Instance:
        drawn, graph = self.inner._draw(seeds), self.graph[None]
        problem, row = drawn.problem, graph.shape[:2]
        if drawn.arms._traits().action_spec.shape:
            raise ValueError(
                "side_observations needs one arm a round, and not a slate, a cascade, players, "
                "duels or arms_per_round"
            )
        if problem.graph is not None:
            raise ValueError("these arms have side observations already: join the graphs with |")
        require_room_in_info(problem._info, "side_observations", "seen", "rewards")
        info = (problem._info or {}) | {"seen": np.zeros(row, bool), "rewards": np.zeros(row)}
        return drawn._with(SideObservationArms(drawn.arms, graph), graph=graph, _info=info)


@over_sweeps
def side_observations(env: Environment, graph: PerArm) -> Environment:
    """Let a pull of arm i also show a fresh draw of the reward of each arm j with `graph[i][j]`.

    Only the arm that is played earns, and counts as a pull. Every rule learns from all that is
    seen. A policy of your own reads `problem.graph`, and two vectors over the arms:
    `feedback.info["seen"]`, and `feedback.info["rewards"]`, which is 0 where nothing was seen. The
    draws of a round share its context, and on a latent source its hidden point.

    Args:
        graph: A square matrix of flags, dense or sparse, for at most 10,000 arms. It may be
            directed. Every arm shows itself, whatever the diagonal says. The labels of a DataFrame
            name the arms.

    Examples:
        >>> env = jb.envs.side_observations(jb.envs.bernoulli([0.3, 0.5, 0.6]), np.eye(3, k=1))
        >>> env.instance().problem.graph.astype(int)
        array([[1, 1, 0],
               [0, 1, 1],
               [0, 0, 1]])

    Mannor and Shamir (2011).
    """
    require_environment(env)
    n_arms = checks.integer("the number of arms in a graph", env._size(), high=_MAX_ARMS)
    if getattr(graph, "shape", (n_arms, n_arms)) == (n_arms, n_arms):  # else nothing is copied
        checks.require_unmasked("graph", graph)
        graph = graph.toarray() if hasattr(graph, "toarray") else graph
        graph = matrix_in_arm_order("graph", graph, n_arms, env._names().arms)
        is_square = isinstance(graph, list | tuple) and {*map(np.shape, graph)} == {(n_arms,)}
        graph = np.asarray(graph) if is_square or hasattr(graph, "shape") else None
    if graph is None or graph.shape != (n_arms, n_arms):
        raise ValueError(
            f"graph must be a square matrix with a row and a column for each of the {n_arms:,} arms"
            + ("" if graph is None else f", and has the shape {graph.shape}")
        )
    flags = graph == 1
    for i, j in np.argwhere(~flags & (graph != 0))[:1]:
        raise ValueError(f"graph must hold only flags, or 0 and 1, but [{i}][{j}] is {graph[i, j]}")
    np.fill_diagonal(flags, True)
    return SideObservations(env, flags)
