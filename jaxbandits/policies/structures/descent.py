"""The policy that plays a rule down a tree of clusters."""

import equinox as eqx

from ...core import checks
from ...core.policy import Policy
from ...core.problem import Problem
from ...core.stored_names import stored_as
from ...core.sweeps import over_sweeps
from ..rule import Rule, Structured, require_plain
from .flat import Structure
from .tree import Summary, TreeStructure


@over_sweeps
def descend(rule: Rule, *, levels: int | None = None, summary: Summary | None = None) -> Policy:
    """Play `rule` on the tree of clusters. A node's clock is the pull count of its parent.

    Args:
        rule: It scores clusters as it does arms, from their pooled rewards.
        levels: Use only this many levels of clusters, from the top, and refuse arms that have
            none. By default the whole tree is used, and arms with no clusters are played flat.
        summary: `summary(cluster, members)` gives the `Node` to score in a cluster's place. It is
            called after each pull of the cluster.
    """
    if not isinstance(rule, Rule):
        raise TypeError(
            f"descend needs a rule, which scores one node at a time, and {type(rule).__name__} is "
            "not one. A filter goes around descend, not inside it."
        )
    require_plain(rule, "descend", "On a tree")
    if summary is not None and not callable(summary):
        raise TypeError(f"summary must be a function (cluster, members), got {summary!r}")
    if summary is not None and rule._learns_together:
        raise ValueError(f"{type(rule).__name__} learns over siblings jointly: it takes no summary")
    if levels is not None:
        levels = checks.integer("levels", levels, 0, checks.MAX_DEPTH)
    return Descent(rule, levels, summary)


@stored_as("Descent")
class Descent(Structured):
    rule: Rule
    levels: int | None = eqx.field(static=True)
    summary: Summary | None

    def check(self, problem: Problem) -> None:
        if self.levels and (problem.tree is None or not problem.tree.n_children[0]):
            raise ValueError("it needs clusters, and these arms have no clusters")
        self.rule.check(problem)

    def _structure(self, problem: Problem) -> Structure:
        depth = 0 if problem.tree is None else problem.tree.extent.depth
        if (depth := depth if self.levels is None else min(self.levels, depth)) == 0:
            return self.rule._structure(problem)
        return TreeStructure(self.rule, self.rule._memory(), problem, depth, self.summary)
