"""What an environment is: a source of instances, each a public problem and its hidden arms."""

import abc
import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

import equinox as eqx
import jax
import numpy as np
from jaxtyping import PyTree

from . import checks
from .arms import Arms
from .labels import PerArm, numbers_by_arm
from .problem import Problem
from .tree import Extent, Tree

OWN_REGRET = "regret"  # what tables and plots call a regret that a user's arms give


class Instance(eqx.Module):
    """One draw of an environment. The policy sees `problem`, and never `arms`."""

    problem: Problem
    arms: Arms
    names: tuple[str, ...] | None = eqx.field(static=True, default=None)  # of the arms

    @property
    def means(self) -> np.ndarray:
        """The mean reward of each arm."""
        if (means := self.arms._traits().means) is None:
            raise ValueError(
                "these arms have no fixed means: they depend on the context or the round"
            )
        return means  # type: ignore[return-value]

    @property
    def clusters(self) -> np.ndarray:
        """The top-level cluster of each arm, numbered in order of first appearance."""
        if self.problem.tree is None:
            raise ValueError("these arms have no clusters")
        return self.problem.tree.top_clusters()

    def _with(self, arms: Arms | None = None, **fields: PyTree) -> "Instance":
        """Replace these fields of the problem, and perhaps the arms. The names are dropped."""
        problem = dataclasses.replace(self.problem, **fields)
        return Instance(problem, self.arms if arms is None else arms)

    def _with_trees(self, change: Callable[[Tree], Tree]) -> "Instance":
        """Apply a change to the arms' tree, and to each that the policy brings."""
        tree, own = self.problem.tree, self.problem._trees
        return self._with(tree=tree and change(tree), _trees=tuple(map(change, own)))


class Names(NamedTuple):
    """What the user calls the arms and the top-level clusters."""

    arms: tuple[str, ...] | None = None
    clusters: tuple[str, ...] | None = None


class Game(NamedTuple):
    """What the runs of an environment are judged by.

    Attributes:
        name: The function that made the game, unless regret is against the best available means.
        regret: What tables and plots call the regret.
        counters: The names in its outcomes' `totals`, each of which is a variable of the result.
    """

    name: str | None = None
    regret: str = "pseudo-regret"
    counters: tuple[str, ...] = ()


class EnvironmentTraits(NamedTuple):
    """What is known of an environment without drawing an instance.

    Attributes:
        is_regular: Whether the problem is the same for every seed, apart from its tree.
        tree_bounds: The most clusters and the extent that any seed can give, if trees differ.
        changes: The rounds in which the means jump.
        has_equal_best: Whether two arms are known to share the best mean for every seed.
    """

    n_arms: int
    names: Names = Names()
    game: Game = Game()
    is_regular: bool = True
    tree_bounds: tuple[int, Extent] | None = None
    changes: tuple[int, ...] = ()
    has_equal_best: bool = False

    def in_game(self, name: str | None, regret: str, *counters: str) -> "EnvironmentTraits":
        """Return those of a wrapper with this game. The arms keep their totals and own regret."""
        for taken in {*counters} & {*self.game.counters}:
            raise ValueError(f"{name} has a total called {taken!r}, and so have its arms")
        regret = OWN_REGRET if self.game.regret == OWN_REGRET else regret
        return self._replace(game=Game(name, regret, (*self.game.counters, *counters)))


class Environment(eqx.Module):
    """A distribution over instances. Make one with a function of `jb.envs`."""

    @abc.abstractmethod
    def _draw(self, seeds: np.ndarray) -> Instance:
        """Draw instances as NumPy arrays, each with a row for every seed or one that all share."""

    @abc.abstractmethod
    def _traits(self) -> EnvironmentTraits: ...

    def _size(self) -> int:
        return self._traits().n_arms

    def _names(self) -> Names:
        return self._traits().names

    def _game(self) -> Game:
        return self._traits().game

    def _is_regular(self) -> bool:
        return self._traits().is_regular

    def _changes(self) -> tuple[int, ...]:
        return self._traits().changes

    def _has_equal_best(self) -> bool:
        return self._traits().has_equal_best

    def _numbers_by_arm(self, what: str, values: PerArm) -> np.ndarray:
        """Read one number for all of these arms, or one for each, by name or in their order."""
        return numbers_by_arm(what, values, self._size(), self._names().arms)

    def instance(self, seed: int | Sequence[int] = 0) -> Instance:
        """Draw the instance that `simulate` plays for this seed.

        For a list of seeds, each array gains a first axis over them, ready for `jax.vmap`.
        """
        if np.ndim(seed) == 0:
            seeds = checks.seeds([checks.integer("seed", seed, 0, 2**63 - 1)])
            drawn, bounds = row(self._draw(seeds), 0), self._traits().tree_bounds
            if bounds is not None and drawn.problem.tree is not None:
                drawn = drawn._with(tree=drawn.problem.tree._widened(*bounds))
        else:
            seeds = checks.seeds(seed)
            rows = self._draw(seeds)
            rows = jax.tree.map(lambda x: np.resize(x, (len(seeds), *x.shape[1:])), rows)
            drawn = rows._with_trees(Tree._measured)
        return Instance(drawn.problem, drawn.arms, self._names().arms)


def row(drawn: Instance, index: int) -> Instance:
    """Take one of the instances that were drawn together."""
    return jax.tree.map(lambda x: x[index if len(x) > 1 else 0], drawn)._with_trees(Tree._measured)
