"""Environments that show several arms a round."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from ...core import checks
from ...core.arms import ArmTraits, Invariants, Noise, Outcome, Scene, World, ranking, with_regret
from ...core.instance import Environment, Instance
from ...core.problem import Problem
from ...core.stored_names import stored_as
from ...core.sweeps import over_sweeps
from ...numerics.argmax import maximum
from ...numerics.arrays import at, materialize, tree_where
from ...numerics.bits import shifted
from ...numerics.draws import uniform
from ..action_specs import MOST_UNROLLED, CascadeSpec, SlateSpec
from ..arms import Stationary
from .delays import require_one_delay
from .forwarding import STREAMS, ArmsWrapper, EnvironmentWrapper, require_usual_game

ROUNDING = 2.0**-22  # of a sum, for each term: the best arms in another order have no gap


class _SeveralArms(ArmsWrapper):
    """The world moves, and a round's delay is drawn, as if the first place alone were pulled."""

    size: int = eqx.field(static=True)
    best: Float[Array, ""] | None  # the value of the best list, if that never changes

    def _traits(self) -> ArmTraits:
        inner = super()._traits()
        return inner._replace(invariants=Invariants((1, self.size), inner.has_own_regret))

    def _pull_each(
        self, world: World, noise: Noise, scene: Scene, arm: Array, values: Array, unroll: bool
    ) -> tuple[Outcome, Float[Array, " place"]]:
        """Pull the arm of each place with its own noise, and read its entry of `values`.

        Unless the arms have their own regret, `realized_regret` is just the mean less the reward.
        """

        def pull_one(_: None, place: tuple[Array, Noise]) -> tuple[None, tuple[Outcome, Array]]:
            own, noise = place
            outcome = with_regret(self.inner.pull(world, noise, scene, own)[1], scene, own)
            if not self._traits().has_own_regret:
                shortfall = outcome.realized_regret - outcome.regret  # type: ignore[operator]
                outcome = outcome._replace(regret=None, realized_regret=shortfall)
            return None, (outcome._replace(delay=None), at(values, own))

        return lax.scan(pull_one, None, (arm, noise), unroll=unroll)[1]

    def _with_extras(self, outcome: Outcome, pulls: Outcome) -> Outcome:
        """Pass on the info of each pull, and add up the totals and own regrets of those seen."""

        def total(values: Array) -> Array:
            seen = True if outcome._valid is None else outcome._valid
            return jnp.where(seen, values, 0).sum()

        names = ("totals",) if pulls.regret is None else ("totals", "regret", "realized_regret")
        sums = jax.tree.map(total, {name: getattr(pulls, name) for name in names})
        return outcome._replace(info=pulls.info, **sums)

    def _fixed_best(self, scene: Scene) -> Array | None:
        return self.best if scene.available is None else None

    def _filled(self, scene: Scene) -> Bool[Array, " place"] | None:
        """Flag the places for which an arm is awake."""
        if scene.available is None:
            return None
        return lax.iota(jnp.int32, self.size) < scene.available.sum(dtype=jnp.int32)


class SlateArms(_SeveralArms):
    def draw_ahead(self, key: PRNGKeyArray, round: Array, problem: Problem) -> tuple[Noise, Noise]:
        for_show, for_pull = self.inner.draw_ahead(key, round, problem)
        return for_show, (for_pull, self._noise_of_pulls(key, "places", self.size, round, problem))

    def pull(
        self, world: World, noise: Noise, scene: Scene, arm: Int[Array, " place"]
    ) -> tuple[World, Outcome]:
        means, size, filled = ranking(scene), self.size, self._filled(scene)
        pulls, shown = self._pull_each(world, noise[1], scene, arm, means, size <= MOST_UNROLLED)
        paid = materialize((pulls.reward, shown, pulls.realized_regret))
        rewards, shown, shortfalls = paid if filled is None else tree_where(filled, paid, (0, 0, 0))
        if (best := self._fixed_best(scene)) is None:
            best = highest(means, scene, size).sum()
        gap = _gap(best, shown.sum(), size * jnp.abs(shown).sum())
        after, first = self.inner.pull(world, noise[0], scene, arm[0])
        realized = gap + shortfalls.sum()
        outcome = Outcome(rewards, first.delay, regret=gap, realized_regret=realized, _valid=filled)
        return after, self._with_extras(outcome, pulls)

    def _traits(self) -> ArmTraits:
        return super()._traits()._replace(action_spec=SlateSpec(self.size))


class CascadeArms(_SeveralArms):
    """Clicks are drawn from the means or, so that they agree with any extras, from the rewards."""

    def draw_ahead(self, key: PRNGKeyArray, round: Array, problem: Problem) -> tuple[Noise, Noise]:
        for_show, for_pull = self.inner.draw_ahead(key, round, problem)
        coins, for_each = uniform(shifted(key, STREAMS["places"], 0), (self.size,)), None
        if self._traits().has_extras:
            for_each = self._noise_of_pulls(key, "cascade", self.size, round, problem)
        return for_show, (for_pull, coins, for_each)

    def pull(
        self, world: World, noise: Noise, scene: Scene, arm: Int[Array, " place"]
    ) -> tuple[World, Outcome]:
        size, filled, pulls = self.size, self._filled(scene), None
        if self._traits().has_extras:
            pulls = self._pull_each(world, noise[2], scene, arm, scene.means, unroll=False)[0]

        def read(goes_on: Array, place: PyTree) -> tuple[Array, tuple[Array, Array, Array]]:
            own, coin, reward, is_filled = place
            mean = materialize(at(scene.means, own))
            click = goes_on & (coin < (mean if reward is None else reward))
            if is_filled is not None:
                mean, click = jnp.where(is_filled, mean, 0), click & is_filled
            return goes_on & ~click, (click.astype(jnp.float32), goes_on, mean)

        places: PyTree = arm, noise[1], pulls and pulls.reward, filled
        ignored, by_place = lax.scan(read, jnp.bool_(True), places, unroll=size <= MOST_UNROLLED)
        clicks, seen, shown = by_place
        if (best := self._fixed_best(scene)) is None:
            best = _click_probability(highest(scene.means, scene, size))
        after, first = self.inner.pull(world, noise[0], scene, arm[0])
        outcome = Outcome(
            clicks,
            first.delay,
            regret=_gap(best, _click_probability(shown), size * best),
            realized_regret=jnp.where(ignored, best, best - 1),
            _valid=seen if filled is None else seen & filled,
        )
        return after, outcome if pulls is None else self._with_extras(outcome, pulls)

    def _traits(self) -> ArmTraits:
        return super()._traits()._replace(action_spec=CascadeSpec(self.size))


def highest(values: Float[Array, " arm"], scene: Scene, size: int) -> Float[Array, " place"]:
    """Take the highest available values, or 0, one by one, since a sort would leave the kernel."""
    arms = lax.iota(jnp.int32, len(values))
    values = materialize(values)

    def take(left: Array, _: None) -> tuple[Array, Array]:
        top = materialize(maximum(values, left))
        first = materialize(jnp.where(left & (values == top), arms, len(values))).min()
        return left & (arms != first), jnp.where(first < len(values), top, 0)

    available = jnp.ones(len(values), bool) if scene.available is None else scene.available
    return lax.scan(take, available, length=size)[1]


def _click_probability(means: Float[Array, " place"]) -> Array:
    """Work out 1 - Π(1 - mean), in a form that keeps the digits of small means."""

    def add(probability: Array, mean: Array) -> tuple[Array, None]:
        return probability + (1 - probability) * mean, None

    return lax.scan(add, jnp.float32(0), means, unroll=len(means) <= MOST_UNROLLED)[0]


def _gap(best: Array, value: Array, scale: Array) -> Array:
    return jnp.where(best - value <= ROUNDING * scale, 0, best - value)


class WithPlaces(EnvironmentWrapper):
    size: int

    def _inner_draw(self, seeds: np.ndarray) -> tuple[Instance, np.ndarray | None]:
        """Draw the inner instances, and the best `size` means of each if they never change."""
        drawn = self.inner._draw(seeds)
        if drawn.problem.places:
            raise ValueError("these arms are in a slate or a cascade already")
        require_one_delay(drawn.arms._traits())
        if drawn.problem.graph is not None:
            raise ValueError("arms with side observations cannot be shown several a round")
        if drawn.problem.has_costs:
            raise ValueError("arms with costs cannot be shown several a round")
        if drawn.arms._traits().reacts_to_play:
            raise ValueError(
                "a stateful environment cannot show several arms a round: its step takes one arm"
            )
        if not isinstance(drawn.arms, Stationary):
            return drawn, None
        return drawn, np.partition(drawn.arms.means, -self.size, axis=1)[:, -self.size :]


@stored_as("Slate")
class Slate(WithPlaces):
    def _draw(self, seeds: np.ndarray) -> Instance:
        drawn, top = self._inner_draw(seeds)
        best = None if top is None else (top - top.max(axis=1, keepdims=True)).sum(axis=1)
        return drawn._with(SlateArms(drawn.arms, self.size, best), places=self.size)


@stored_as("Cascade")
class Cascade(WithPlaces):
    def _draw(self, seeds: np.ndarray) -> Instance:
        drawn, top = self._inner_draw(seeds)
        low, high = drawn.problem.reward_range.min(), drawn.problem.reward_range.max()
        if low < 0 or high > 1:
            raise ValueError(
                "a cascade takes each mean as the probability of a click, so it needs rewards in "
                f"[0, 1], and these lie in [{low:g}, {high:g}]"
            )
        if drawn.problem.table is not None:
            raise ValueError(
                "a cascade needs independent clicks, and the arms of a latent source or a reward "
                "matrix are correlated. Use slate, or bernoulli with the same means"
            )
        best = None if top is None else 1 - (1 - top).prod(axis=1)
        clicks = np.array([[0, 1]], drawn.problem.reward_range.dtype)
        arms = CascadeArms(drawn.arms, self.size, best)  # type: ignore[arg-type]
        return drawn._with(arms, places=self.size, reward_range=clicks)


@over_sweeps
def slate(env: Environment, size: int) -> Environment:
    """Show `size` distinct arms of `env` in each round. Each of them pays, and is seen.

    Regret is the sum of the best `size` means, less that of the arms shown. Arms that change as
    they are played, or that have costs, are refused.

    Examples:
        >>> jb.envs.slate(jb.envs.bernoulli([0.3, 0.5, 0.6]), 2).instance().problem.places
        2
    """
    return Slate(env, _checked(env, size, "slate"))


@over_sweeps
def cascade(env: Environment, size: int) -> Environment:
    """Show a list of `size` distinct arms, which a user reads from the top until the first click.

    An arm's mean in `env` is the probability of a click. The arms after it are not seen. Regret is
    the best list's probability of a click, less that of the list shown. It refuses what
    `slate` does, rewards outside [0, 1], and a latent source.

    Examples:
        >>> env = jb.envs.cascade(jb.envs.bernoulli([0.2, 0.2, 0.05, 0.05]), 2)
        >>> sorted(jb.trace(env, jb.policies.oracle(), horizon=4)["action"].values[:, 0].tolist())
        [0, 1]

    Kveton, Szepesvári, Wen and Ashkan (2015).
    """
    return Cascade(env, _checked(env, size, "cascade"))


def _checked(env: Environment, size: int, wrapper: str) -> int:
    require_usual_game(env, wrapper)
    if (size := checks.integer("size", size)) > env._size():
        raise ValueError(f"there are more places than arms: size={size:,} for {env._size():,} arms")
    return size
