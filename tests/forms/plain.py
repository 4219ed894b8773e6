"""A loop that plays one seed and one round at a time, with none of the package's fast code.

Of the package it takes only what defines a seed's run: its keys, its draws and its ties.
"""

import dataclasses
import inspect
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

import jaxbandits as jb
from jaxbandits.loop.randomness import init_key
from jaxbandits.numerics.bits import derived, key_of, shifted
from jaxbandits.numerics.sums import Sum

POLICY_STREAM, REWARD_STREAM = 0, 1


class World(NamedTuple):
    """Bernoulli arms or, with an `sd`, normal ones, and when their feedback arrives."""

    means: np.ndarray
    sd: float | None = None
    clusters: np.ndarray | None = None
    batch: int = 1
    delay: int = 0

    def env(self):
        if self.sd is None:
            env = jb.envs.bernoulli(self.means, self.clusters)
        else:
            env = jb.envs.gaussian(self.means, self.clusters, sd=self.sd)
        env = jb.envs.delayed(env, self.delay) if self.delay else env
        return jb.envs.batched(env, self.batch) if self.batch > 1 else env

    def known(self, round):
        """Count the outcomes that have arrived when this round starts."""
        return jnp.maximum(round - round % self.batch - self.delay, 0)

    def reward(self, key, arm):
        mean = jnp.asarray(self.means, jnp.float32)[arm]
        if self.sd is None:
            return (jb.random.uniform(key) < mean).astype(jnp.float32)
        return mean + self.sd * jb.random.normal(key)


def play(policy, world, horizon, n_runs):
    """Return the actions and the rewards of the first seeds, by seed and round."""
    problem = dataclasses.replace(world.env().instance().problem, horizon=horizon)
    policy, problem = jax.tree.map(in_32_bits, (policy, problem))

    def one_run(seed):
        def one_round(carry, round):
            state, actions, rewards = carry
            known, due = world.known(round), world.known(round + 1)

            def feedback(of, valid=True):
                return jb.Feedback(jnp.bool_(valid), actions[of], rewards[of], None, round=of)

            def learn(of, state):
                return like(state, policy.update(state, feedback(of), problem))

            latest = feedback(jnp.maximum(known - 1, 0), known > world.known(round - 1))
            key = key_of(*derived(seed, POLICY_STREAM, round))
            obs = jb.Obs(round, None, latest, problem, pending=round - known)
            after, arm, *_ = policy.select(state, key, obs)
            reward = world.reward(key_of(*derived(seed, REWARD_STREAM, round)), arm)
            actions = actions.at[round].set(jnp.int32(arm))
            rewards = rewards.at[round].set(reward)
            return (lax.fori_loop(known, due, learn, like(state, after)), actions, rewards), None

        keyed = dataclasses.replace(problem, _key=init_key(seed))
        state = jax.tree.map(jnp.asarray, started(policy.init, keyed, keyed._key))
        start = state, jnp.zeros(horizon, jnp.int32), jnp.zeros(horizon, jnp.float32)
        return lax.scan(one_round, start, lax.iota(jnp.int32, horizon))[0][1:]

    compiled = jax.jit(one_run)
    runs = [compiled(jax.random.key(seed)) for seed in range(n_runs)]
    return tuple(np.stack(part) for part in zip(*runs, strict=True))


def in_32_bits(leaf):
    if isinstance(leaf, bool) or not isinstance(leaf, int | float | np.ndarray | np.number):
        return leaf
    kind = np.asarray(leaf).dtype
    return jnp.asarray(leaf, f"{kind.kind}4" if kind.itemsize == 8 else kind)


def started(init, problem, key):
    return init(problem, key=key) if "key" in inspect.signature(init).parameters else init(problem)


def like(before, after):
    return jax.tree.map(lambda old, new: jnp.asarray(new, old.dtype), before, after)


class Counts(NamedTuple):
    pulls: jax.Array
    total: Sum
    state: Any

    def node(self):
        return jb.Node(self.pulls.astype(jnp.float32), self.total.value, self.state)


class Scored(NamedTuple):
    """The arms' counts, under the names that a rule's own state has, and those of all pulls."""

    arms: Counts
    root: Counts


class ArmByArm(jb.Policy):
    """A flat rule as the manual defines it: score every arm, and play the best."""

    rule: jb.Rule
    has_loop: bool  # then no two arms are scored side by side

    def init(self, problem):
        state = jax.tree.map(jnp.asarray, self.rule.start(problem))
        root = Counts(jnp.int32(0), Sum.zero(), state)
        size = problem.n_arms + -problem.n_arms % 16  # the rest of a vector may round otherwise
        return Scored(jax.tree.map(lambda x: jnp.broadcast_to(x, (size, *x.shape)), root), root)

    def select(self, state, key, obs):
        n_arms = obs.problem.n_arms
        clock, shared_key = obs.clock.astype(jnp.float32), shifted(key, 0, -1)
        turn = jb.Turn(
            clock, jnp.float32(n_arms), None, shared_key, obs.problem, parent=state.root.node()
        )

        def score(own):
            counts, arm = own
            told = dataclasses.replace(turn, arm=arm, level=jnp.int32(1))
            return self.rule.score(counts.node(), shifted(key, 0, arm), told)

        each = state.arms, lax.iota(jnp.int32, len(state.arms.pulls))
        scores = lax.map(score, each) if self.has_loop else jax.vmap(score)(each)
        return state, jb.random.argmax(key, scores[:n_arms], obs.available)

    def update(self, state, feedback, problem):
        def pulled(old):
            learnt = like(old.state, self.rule.learn(old.node(), feedback.reward, None))
            return Counts(old.pulls + 1, old.total.plus(feedback.reward), learnt)

        arms, arm = state.arms, feedback.action
        new = pulled(jax.tree.map(lambda x: x[arm], arms))
        return Scored(jax.tree.map(lambda x, y: x.at[arm].set(y), arms, new), pulled(state.root))
