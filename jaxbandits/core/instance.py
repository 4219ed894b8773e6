"""What an environment is: a source of instances, each a public problem and its hidden arms."""

import abc
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import numpy as np

from . import checks
from .arms import Arms
from .problem import Problem
from .tree import Extent, Tree


class Instance(eqx.Module):
    """An instance is one draw of an environment. The policy sees `problem`, and never `arms`."""

    problem: Problem
    arms: Arms

    @property
    def means(self) -> np.ndarray:
        """This is the mean reward of each arm."""
        if (means := self.arms.fixed_means()) is None:
            raise ValueError(
                "these arms have no fixed means: they depend on the context or the round"
            )
        return means

    @property
    def clusters(self) -> np.ndarray:
        """This is the top-level cluster of each arm, numbered in order of first appearance."""
        if self.problem.tree is None:
            raise ValueError("these arms have no clusters")
        return self.problem.tree.top_clusters()

    def _with(self, **fields: Any) -> "Instance":
        """Return the same arms, with these fields of the problem replaced."""
        return Instance(dataclasses.replace(self.problem, **fields), self.arms)

    def _with_trees(self, change: Callable[[Tree], Tree]) -> "Instance":
        """Apply a change to the arms' tree, and to each that the policy brings."""
        tree, own = self.problem.tree, self.problem._trees
        return self._with(tree=tree and change(tree), _trees=tuple(map(change, own)))


class Environment(eqx.Module):
    """An environment is a distribution over instances. Make one with a function of `jb.envs`."""

    @abc.abstractmethod
    def _draw(self, seeds: np.ndarray) -> Instance:
        """Draw instances as NumPy arrays, each with a row for every seed or one that all share."""

    @abc.abstractmethod
    def _size(self) -> int:
        """Count the arms, without drawing them."""

    def _is_regular(self) -> bool:
        """Say whether the problem is the same for every seed, apart from its tree."""
        return True

    def _names(self) -> "Names":
        return Names()

    def _game(self) -> "Game":
        return Game()

    def _tree_bounds(self) -> tuple[int, Extent] | None:
        """Bound the clusters and the extent that any seed can give, if trees differ in them."""
        return None

    def _changes(self) -> tuple[int, ...]:
        """List the rounds in which the means jump."""
        return ()

    def _has_equal_best(self) -> bool:
        """Say whether two arms are known to share the best mean for every seed."""
        return False

    def instance(self, seed: int | Sequence[int] = 0) -> Instance:
        """Draw the instance that `simulate` plays for this seed.

        For a list of seeds, each array gains a first axis over them, ready for `jax.vmap`.
        """
        if np.ndim(seed) == 0:
            seeds = checks.seeds([checks.integer("seed", seed, 0, 2**63 - 1)])
            instance, bounds = row(self._draw(seeds), 0), self._tree_bounds()
            if bounds is None or instance.problem.tree is None:
                return instance
            return instance._with(tree=instance.problem.tree._widened(*bounds))
        seeds = checks.seeds(seed)
        drawn = self._draw(seeds)
        return _measured(jax.tree.map(lambda x: np.resize(x, (len(seeds), *x.shape[1:])), drawn))


class Names(NamedTuple):
    """Names are what the user calls the arms and the top-level clusters."""

    arms: tuple[str, ...] | None = None
    clusters: tuple[str, ...] | None = None


class Game(NamedTuple):
    """A game says what the runs of an environment are judged by.

    Attributes:
        name: The function that made the game, unless regret is against the best available means.
        regret: What tables and plots call the regret.
        counters: The running totals that a result has beside its regrets.
    """

    name: str | None = None
    regret: str = "pseudo-regret"
    counters: tuple[str, ...] = ()


def row(drawn: Instance, index: int) -> Instance:
    """Take one of the instances that were drawn together."""
    return _measured(jax.tree.map(lambda x: x[index if len(x) > 1 else 0], drawn))


def _measured(instance: Instance) -> Instance:
    return instance._with_trees(Tree._measured)
