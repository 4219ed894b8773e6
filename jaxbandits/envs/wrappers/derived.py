"""Environments that each seed makes from another: afresh, or with its labels shuffled."""

import dataclasses
from collections.abc import Callable

import equinox as eqx
import jax
import numpy as np
from jaxtyping import PyTree

from ...core import checks
from ...core.instance import Environment, EnvironmentTraits, Instance, Names
from ...core.stored_names import stored_as
from ...core.sweeps import over_sweeps
from .. import functions, streams
from .forwarding import EnvironmentWrapper, require_environment

_SEEDS_COMPARED = 32


@stored_as("Generated")
class Generated(Environment):
    make: Callable[[np.random.Generator], Environment]
    n_arms: int
    has_fresh_functions: bool = eqx.field(static=True, repr=False)
    traits: EnvironmentTraits = eqx.field(static=True, repr=False)

    def _draw(self, seeds: np.ndarray) -> Instance:
        drawn = [_made(self.make, seed)._draw(seed[None]) for seed in seeds]
        if self.has_fresh_functions:
            drawn = [Instance(x.problem, functions.traced(x.arms, x.problem)) for x in drawn]
        first = drawn[0]
        for seed, instance in zip(seeds, drawn, strict=True):
            if instance.problem.n_arms != self.n_arms or _outline(instance) != _outline(first):
                raise ValueError(
                    f"the environment generated for seed {seed} differs from the others in its "
                    "kind, size or functions, or in having clusters. Only its numbers may vary, "
                    "and none that a function uses only inside a loop, a branch or a jit"
                )

        def stack(*rows: np.ndarray) -> np.ndarray:
            if len({row.shape for row in rows}) == 1:
                return np.concatenate(rows)
            size = max(row.shape[1] for row in rows)  # of the clusters
            return np.concatenate([np.pad(x, [(0, 0), (0, size - x.shape[1])]) for x in rows])

        return jax.tree.map(stack, *drawn)

    def _traits(self) -> EnvironmentTraits:
        return self.traits


def _outline(instance: Instance) -> object:
    return jax.tree.structure(instance), [x.shape for x in jax.tree.leaves(instance.arms)]


def _made(make: Callable[[np.random.Generator], Environment], seed: int) -> Environment:
    if not isinstance(env := make(np.random.default_rng(seed)), Environment):
        raise TypeError(f"make must return an environment of jb.envs, got {env!r}")
    return env


@stored_as("Scrambled")
class Scrambled(EnvironmentWrapper):
    share: float

    def _draw(self, seeds: np.ndarray) -> Instance:
        instance = self.inner._draw(seeds)
        tree, n_arms = instance.problem.tree, self._size()
        if tree is None:
            raise ValueError("there are no labels to scramble: these arms have no clusters")
        chosen = streams.permutation(seeds, "scrambled", n_arms)[:, : round(self.share * n_arms)]
        # The chosen arms are in a random order, so handing them their places sorted shuffles them.
        source = np.tile(np.arange(n_arms), (len(seeds), 1))
        np.put_along_axis(source, np.sort(chosen, axis=1), chosen, axis=1)
        places: PyTree = {
            name: np.take_along_axis(getattr(tree, name), source, axis=1)
            for name in ("position", "home")
        }
        places["arm_at"] = np.argsort(places["position"], axis=1)
        return instance._with(tree=dataclasses.replace(tree, **places))


def generated(make: Callable[[np.random.Generator], Environment]) -> Environment:
    """Make a fresh environment for each seed.

    Args:
        make: A function from the seed's NumPy generator to an environment. All that it returns
            must have the same kind and size. It may create the functions of `custom` and `stateful`
            anew, closures and partials too, if they differ only in their numbers.

    Examples:
        >>> env = jb.envs.generated(lambda rng: jb.envs.bernoulli(rng.beta(2, 5, size=20)))
        >>> bool((env.instance(0).means != env.instance(1).means).all())
        True
    """
    made = [_made(make, seed) for seed in (0, 1)]
    first, second = (env._draw(np.zeros(1, int)) for env in made)
    # Changes and names that differ by seed say nothing of a mean over the seeds.
    changes, names = made[0]._changes(), made[0]._names().arms
    if changes or names:
        made += [_made(make, seed) for seed in range(2, _SEEDS_COMPARED)]
        changes = changes if all(env._changes() == changes for env in made) else ()
        names = names if all(env._names().arms == names for env in made) else None
    n_arms, game = first.problem.n_arms, made[0]._game()
    traits = EnvironmentTraits(n_arms, Names(names), game, is_regular=False, changes=changes)
    return Generated(make, n_arms, _outline(first) != _outline(second), traits)


@over_sweeps
def scrambled(env: Environment, share: float) -> Environment:
    """Let each seed pick `share` of the arms of `env`, and shuffle their labels among them.

    Clusters keep their sizes, so a picked arm may land where it was.

    Examples:
        >>> env = jb.envs.bernoulli([0.1, 0.2, 0.8, 0.9], ["low", "low", "high", "high"])
        >>> np.bincount(jb.envs.scrambled(env, 0.5).instance().clusters).tolist()
        [2, 2]
    """
    require_environment(env)
    return Scrambled(env, checks.number("share", share, 0, 1))
