"""The policy that plays a rule down a tree of clusters."""

import dataclasses
from collections.abc import Callable

import equinox as eqx

from ...core import checks
from ...core.clustering import Clustering, own_tree
from ...core.labels import PerArm
from ...core.policy import Policy
from ...core.problem import Problem
from ...core.stored_names import stored_as
from ...core.sweeps import over_sweeps
from ...numerics.statics import Static
from ..rule import Rule, Structured, plain_rule
from .layout import Clustered
from .structure import Structure, Summary


@over_sweeps
def descend(
    rule: Rule,
    *,
    levels: int | None = None,
    summary: Summary | None = None,
    clusters: PerArm | Callable[..., PerArm] = None,
    greedy: bool = True,
) -> Policy:
    """Play `rule` on the tree of clusters. A node's clock is the pull count of its parent.

    Args:
        rule: It scores clusters as it does arms, from their pooled rewards.
        levels: Use only this many levels of clusters, from the top, and refuse arms that have
            none. By default the whole tree is used, and arms with no clusters are played flat.
        summary: `summary(cluster, members)` gives the `Node` to score in a cluster's place. It is
            called after each pull of the cluster. `members.best(value)` is its arm with the highest
            `value(arm)`. `exp3`, `exp3_s` and `gradient_bandit` take no summary.
        clusters: Play on these in place of the environment's: a label or a path for each arm, or
            a function `(rng, problem)` that gives those. It is called on the host for each seed,
            with a NumPy generator, and may read `problem.features` and `problem.tree`.
        greedy: If true, each level chooses one cluster. If false, none is chosen: the rule's
            `pass_down` goes through every cluster, and then all arms compete. Such a rule cannot
            forget.

    Examples:
        >>> policy = jb.policies.descend(jb.policies.ts(), clusters=["low", "high", "high"])
        >>> run = jb.trace(jb.envs.bernoulli([0.1, 0.5, 0.9]), policy, horizon=100)
        >>> int(np.bincount(run["action"]).argmax())
        2
    """
    plain_rule(rule, "descend", "A filter goes around descend, not inside it")
    if summary is not None and not callable(summary):
        raise TypeError(f"summary must be a function (cluster, members), got {summary!r}")
    if summary is not None and rule._learns_jointly:
        raise ValueError(f"{type(rule).__name__} learns over siblings jointly: it takes no summary")
    if levels is not None:
        levels = checks.integer("levels", levels, 0, checks.MAX_DEPTH)
    if not greedy and (levels is not None or summary or not rule._writes("pass_down")):
        raise ValueError("greedy=False needs a rule with pass_down, and takes no levels or summary")
    own = None if clusters is None else Clustering.of(clusters)
    return Descent(rule, levels, summary, own, bool(greedy))


@stored_as("Descent")
class Descent(Structured):
    rule: Rule
    levels: int | None = eqx.field(static=True)
    summary: Summary | None
    clusters: Clustering | Static | None = eqx.field(default=None, metadata={"optional": True})
    greedy: bool = eqx.field(default=True, static=True, metadata={"optional": True})

    def check(self, problem: Problem) -> None:
        problem = self._on_own_tree(problem)
        if self.levels and (problem.tree is None or not problem.tree.n_children[0]):
            raise ValueError("it needs clusters, and these arms have no clusters")
        self.rule.check(problem)

    def _structure(self, problem: Problem) -> Structure:
        problem = self._on_own_tree(problem)
        depth = 0 if problem.tree is None else problem.tree.extent.depth
        if (depth := depth if self.levels is None else min(self.levels, depth)) == 0:
            return self.rule._structure(problem)
        return Structure(self.rule, Clustered(problem, depth), self.summary, self.greedy)

    def _on_own_tree(self, problem: Problem) -> Problem:
        if self.clusters is None:
            return problem
        return dataclasses.replace(problem, tree=own_tree(self.clusters, problem))
