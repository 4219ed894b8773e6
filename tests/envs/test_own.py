"""Environments written as `jb.Arms`: worlds, arms that sleep, and delays that differ."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import assert_one_kernel, final, slow_but

import jaxbandits as jb
from jaxbandits import envs as E
from jaxbandits import policies as P

MEANS = np.array([0.9, 0.7, 0.5])
DELAYS = np.array([5, 0, 3, 9, 1, 0, 2, 4, 4, 0, 7, 1, 0])


class Coins(jb.Arms):
    means: jax.Array

    def show(self, world, key, round):
        return jb.Scene(self.means)

    def pull(self, world, key, scene, arm):
        return world, jb.Outcome(jb.random.uniform(key) < scene.means[arm])


class Tiring(Coins):
    def start(self, key):
        return jnp.ones(3)

    def show(self, world, key, round):
        return jb.Scene(self.means * world)

    def pull(self, world, key, scene, arm):
        outcome = super().pull(world, key, scene, arm)[1]
        return jnp.where(jnp.arange(3) == arm, 0.99 * world, world), outcome


class InShifts(Coins):
    """In round t, the arms whose bit is set in t mod 7 + 1 are awake."""

    def show(self, world, key, round):
        return jb.Scene(self.means, available=(round % 7 + 1) >> jnp.arange(3) & 1 == 1)


class Slow(Coins):
    def show(self, world, key, round):
        return jb.Scene(self.means, context=jnp.array([round]))

    def pull(self, world, key, scene, arm):
        round = scene.context[0].astype(jnp.int32)
        return world, jb.Outcome(round % 2, delay=jnp.asarray(DELAYS)[round % len(DELAYS)])


def of(kind, **options):
    return E.of(kind(MEANS), reward_range=(0, 1), **options)


@pytest.mark.slow
def test_own_coins_play_as_the_built_in_ones_in_one_kernel(programs):
    own, built_in = (jb.trace(x, P.ts(), horizon=100) for x in (of(Coins), E.bernoulli(MEANS)))
    assert_one_kernel(programs[0])
    np.testing.assert_array_equal(own["action"], built_in["action"])
    np.testing.assert_allclose(own["regret"], built_in["regret"], atol=1e-4)
    np.testing.assert_array_equal(of(Coins).instance().means, MEANS)


def test_regret_follows_a_world_that_play_changes():
    run, means, regret = jb.trace(of(Tiring), P.ucb1(), horizon=100), MEANS.copy(), []
    for arm in run["action"].values:
        regret.append(means.max() - means[arm])
        means[arm] *= 0.99
    np.testing.assert_allclose(run["regret"], np.cumsum(regret), atol=1e-4)
    with pytest.raises(ValueError, match="no fixed means"):
        of(Tiring).instance().means  # noqa: B018


@pytest.mark.slow
def test_only_arms_that_are_awake_are_played_and_regret_is_against_the_best_of_those():
    env = E.of(InShifts(MEANS), [0, 0, 1], reward_range=(0, 1))
    runs = jb.trace(env, {"tree": P.tsc(), "exp3": P.exp3(), "oracle": P.oracle()}, horizon=100)
    awake = (np.arange(100)[:, None] % 7 + 1) >> np.arange(3) & 1 == 1
    for arms, regret in zip(runs["action"].values, runs["regret"].values, strict=True):
        assert awake[np.arange(100), arms].all()
        np.testing.assert_allclose(
            regret, ((MEANS * awake).max(1) - MEANS[arms]).cumsum(), atol=1e-4
        )
    assert final(runs)[2] == 0
    with pytest.raises(jb.SimulationError, match="round 2 played an arm that was not available"):
        jb.trace(env, (lambda problem: None, lambda state, key, obs: (state, 0)), horizon=100)


@pytest.mark.slow
@pytest.mark.parametrize("wrap", [E.slate, E.cascade])
def test_a_place_for_which_no_arm_is_awake_stays_empty(wrap):
    env, policies = wrap(of(InShifts), 2), {"oracle": P.oracle(), "TS": P.ts()}
    runs = jb.trace(env, policies, horizon=70)
    n_awake = ((np.arange(70)[:, None] % 7 + 1) >> np.arange(3) & 1).sum(1)
    assert ((runs["action"].isel(place=1) == -1) == (n_awake == 1)).all()
    assert (runs["reward"].where(runs["action"] == -1, 0) == 0).all()
    assert final(runs)[0] == 0 < final(runs)[1]


class Recording(jb.Policy):
    """It writes down each outcome as it arrives, with the round in which it does."""

    def init(self, problem):
        return jnp.int32(0), jnp.int32(0), jnp.full((60, 5), -1.0)

    def select(self, state, key, obs):
        return (obs.round, obs.clock, state[2]), obs.round % 3, 1 / (2.0 + obs.round)

    def update(self, state, feedback, problem):
        now, count, rows = state
        row = now, feedback.round, feedback.action, feedback.context[0], 1 / feedback.probability
        return now, count + 1, rows.at[count].set(jnp.array(row))


@pytest.mark.parametrize(("delay", "batch"), [(0, 1), (2, 4)])
def test_outcomes_overtake_each_other_and_keep_their_own_rounds(delay, batch):
    env = of(Slow, longest_delay=7)
    env = E.batched(E.delayed(env, delay), batch) if delay else env
    (_, count, rows), _ = jb.rollout(Recording(), env.instance(), 0, horizon=60)
    delays = np.resize(DELAYS, 60)
    known_from = {
        t: -(-(t + d + delay + 1) // batch) * batch for t, d in enumerate(delays) if d <= 7
    }
    order = sorted((known, t) for t, known in known_from.items() if known <= 60)
    expected = [(known - 1, t, t % 3, t, t + 2) for known, t in order]
    np.testing.assert_allclose(rows[:count], expected, rtol=1e-5)


@pytest.mark.slow
def test_late_rules_count_what_has_arrived_alike_in_lanes_and_alone(programs, lanes):
    env, metrics = of(Slow, longest_delay=7), {"known": lambda arms: arms.count.sum()}
    policies = {"UCB": P.ucb1(), "Exp3": P.exp3(), "window": P.windowed(P.ts(), size=10)}
    options = {"horizon": 100, "metrics": metrics}
    few, many = (jb.simulate(env, policies, seeds=n, **options) for n in (2, 40))
    assert [programs[i].program.form for i in (0, 3)] == ["single", "lanes"]
    np.testing.assert_allclose(few["regret"], many["regret"].sel(seed=[0, 1]), atol=1e-4)
    delays = np.resize(DELAYS, 100)
    known = [((np.arange(100) + delays < t) & (delays <= 7)).sum() for t in range(1, 101)]
    assert (many["known"].sel(policy=["UCB", "Exp3"]) == known).all()
    assert (many["known"].sel(policy="window") == np.minimum(known, 10)).all()


def arms_that(show=lambda: jb.Scene(MEANS), pull=lambda: (None, jb.Outcome(1.0))):
    class Given(jb.Arms):
        def show(self, world, key, round):
            return show()

        def pull(self, world, key, scene, arm):
            return pull()

    return Given()


def test_what_breaks_the_protocol_is_refused(refused):
    for words, arms in {
        "must return a jb.Scene": arms_that(show=lambda: MEANS),
        r"means must be a vector, not of the shape \(1, 3\)": arms_that(lambda: jb.Scene([MEANS])),
        r"available must have the shape \(3,\)": arms_that(lambda: jb.Scene(MEANS, available=[1])),
        r"features must have the shape \(3, 2\)": arms_that(
            lambda: jb.Scene(MEANS, features=np.ones((4, 2)))
        ),
        "must return a pair": arms_that(pull=lambda: jb.Outcome(1.0)),
        "a reward must be one number": arms_that(pull=lambda: (None, jb.Outcome(MEANS))),
        "changes the structure": arms_that(pull=lambda: (1.0, jb.Outcome(1.0))),
        "give longest_delay=": arms_that(pull=lambda: (None, jb.Outcome(1.0, delay=2))),
        r"Did you mean Coins\(": Coins,
    }.items():
        with refused(words):
            E.of(arms, reward_range=(0, 1))
    with refused("gives its Outcome no delay"):
        of(Coins, longest_delay=5)


def test_a_negative_delay_is_a_fault():
    early = arms_that(pull=lambda: (None, jb.Outcome(1.0, delay=-1)))
    with pytest.raises(jb.SimulationError, match="round 1 met a delay that is negative"):
        jb.trace(E.of(early, reward_range=(0, 1), longest_delay=3), P.uniform(), horizon=5)


def test_means_that_float32_has_merged_are_refused():
    def reward(key, arm, mean):
        return mean + jb.random.normal(key)

    means = [1e6, 1e6 + 0.02]
    for env in (
        E.custom(lambda x: jnp.array(means), reward, context=lambda key: jnp.ones(1)),
        E.stateful(
            lambda key: jnp.array(means),
            lambda x: x,
            lambda x, key, arm: (x, reward(key, arm, x[arm])),
            reward_range=(-np.inf, np.inf),
        ),
    ):
        with pytest.raises(ValueError, match="near 1e.06 in steps of 0.0625.*Subtract the offset"):
            jb.simulate(env, P.uniform(), horizon=100)


class Fading(jb.Arms):
    means: jax.Array

    def show(self, world, key, round):
        return jb.Scene(self.means * (1 - round / 301))

    def pull(self, world, key, scene, arm):
        return world, jb.Outcome(jb.random.uniform(key) < scene.means[arm])


FADING = of(Fading)
GAMES = {
    "one arm": FADING,
    "slate": E.slate(FADING, 2),
    "cascade": E.cascade(FADING, 2),
    "players": E.players(FADING, 2),
    "arms_per_round": of(Fading, arms_per_round=2),
}


@pytest.mark.parametrize("game", slow_but(GAMES, "one arm"))
def test_a_best_arm_has_no_regret_where_its_mean_is_a_rounded_product(game):
    result = jb.simulate(GAMES[game], P.oracle(), horizon=300, seeds=1, pulls=True).sel(t=300)
    assert (result["regret"].item(), result["best_pulls"].item()) == (0, 300)
