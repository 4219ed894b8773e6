"""Stepping a policy by hand, outside the simulator."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import equinox as eqx
import numpy as np
from numpy.typing import ArrayLike

from ..core import checks, returns
from ..core.arms import Outcome, Scene
from ..core.choice import Choice, notes_in
from ..core.instance import Environment
from ..core.policy import Policy, parts_of
from ..core.wrapper import Stepper, as_policy
from ..envs.wrappers.reclustered import with_own_clusters
from ..loop import randomness
from ..loop.actor import Actor, Inbox, letter_of
from ..loop.faults import Fault, SimulationError
from ..numerics.arrays import on_device
from ..numerics.bits import key_of, words_of_seeds
from ..numerics.reuse import compiled_once
from ..numerics.statics import thawed
from ..numerics.tracing import afresh
from ..policies.adversarial.corral import Corral
from ..policies.adversarial.tsallis_inf import TsallisINF
from ..policies.deciding.elimination import Elimination
from ..policies.rule import Rule
from ..policies.rules.simple import ExploreThenCommit
from .explain import explained
from .settings import Settings
from .template import shapes_of, split


class Agent:
    """An agent is a policy with its state, for a loop of your own: call `select`, then `update`.

    ```python
    agent = jb.Agent(jb.policies.ts(), env, horizon=100)
    arm = agent.select()
    agent.update(reward=1.0)
    ```

    `env` says what the arms, clusters and rewards are like. Its means are not used. `horizon`
    matters only to policies that are tuned by it, such as MOSS. Given the same rewards, an agent
    chooses as `simulate` does for its seed. It plays the code as it is when the agent is made.
    """

    def __init__(self, policy: Any, env: Environment, *, horizon: int, seed: int = 0) -> None:
        if not isinstance(env, Environment):
            raise TypeError(f"env must be an environment of jb.envs, got {env!r}")
        horizon = checks.integer("horizon", horizon, high=checks.MAX_ROUNDS)
        policy, self._name = as_policy(policy), type(policy).__name__
        policy, env = with_own_clusters(policy, env)
        instance = env.instance(checks.integer("seed", seed, 0, 2**63 - 1))
        problem, self._seating = instance.problem, instance.arms.seating()
        if problem.sleeps or problem.has_costs or problem._has_own_delays:
            raise ValueError("an agent cannot play arms that sleep, cost, or have their own delays")
        tree = problem.tree and problem.tree._measured()
        self._problem = problem = instance._with(horizon=horizon, tree=tree).problem
        numbers, static = split(policy)
        form = static, self._seating
        arrays = numbers, problem, words_of_seeds(np.array([seed]))[0]
        fixed = shapes_of(arrays)  # moving them to the device compiles, so it follows the checks
        self._round, self._settings = 0, Settings.current()
        self._open: tuple[Any, ...] | None = None  # the round's context, action and probability
        self._objection = _objection_to_other_actions(policy, self._name)
        with explained(self._name), afresh():
            policy.check(problem)
            begin, (state, inbox) = compiled_once(functools.partial(_begin, form), fixed)
            changing = problem.feature_dim and problem.features is None
            features = np.zeros((problem.n_arms, problem.feature_dim), np.float32)
            context = np.zeros(problem.context_dim, np.float32) if problem.context_dim else None
            now = fixed, state, inbox, np.int32(0), (context, features if changing else None)
            self._select, (_, choice) = compiled_once(functools.partial(_select, form), *now)
            rewards = np.zeros(self._seating.shape, np.float32)
            outcome = *choice[:2], rewards, rewards.astype(bool)
            self._update, _ = compiled_once(functools.partial(_update, form), *now, *outcome)
        self._gives_probability, self._shapes = choice.probability is not None, state
        self._fixed = on_device(arrays)
        self._state, self._inbox = begin(self._fixed)

    @property
    def state(self) -> Any:
        """This is the policy's state. It may be replaced by one of the same shapes."""
        return thawed(self._state)

    @state.setter
    def state(self, state: Any) -> None:
        self._state = returns.like(self._shapes, state, "setting agent.state")

    def select(self, context: ArrayLike | None = None, *, features: ArrayLike | None = None) -> Any:
        """Return the arm to play in this round, or a list of them for a slate.

        Args:
            features: Of each arm in this round, if the environment draws them anew in each.
        """
        if self._open is not None:
            raise ValueError("select was called twice: give the round's reward to update first")
        shown = self._shown(context, features)
        state, (action, probability, _) = self._call(self._select, shown)
        for arm in np.ravel(action):
            if not 0 <= arm < self._problem.n_real:
                cause = Fault(self._round + 1, arm, 0).explain(self._problem)
                raise SimulationError(f"policy {self._name}, in round {self._round + 1}, {cause}")
        self._state, self._open = state, (shown, action, probability)
        return np.asarray(action).tolist()

    def update(
        self,
        reward: ArrayLike,
        *,
        action: int | Sequence[int] | None = None,
        context: ArrayLike | None = None,
        features: ArrayLike | None = None,
    ) -> None:
        """Learn the reward of the arm that `select` gave.

        Args:
            reward: For a slate, those of the places that were seen, from the first on. A cascade
                is seen down to its click, and zeros after that are passed over.
            action: Learn from this action instead, such as one from a log, with no `select`.
            context: Of that action's round.
            features: Of all arms in that action's round, if they differ by round.
        """
        if action is None and self._open is None:
            raise ValueError(
                "update needs a round to learn from: call select first, or give action="
            )
        if action is None and (context is not None or features is not None):
            raise ValueError("context and features go with action=; otherwise select is given them")
        rewards, seen = self._rewards(reward)
        if action is None:
            shown, played, probability = self._open or ()
        else:
            self._require_off_policy()
            shown = self._open[0] if self._open and context is None and features is None else None
            shown, played = shown or self._shown(context, features), self._action(action)
            unknown = np.full(self._seating.shape, np.nan, np.float32)
            probability = unknown if self._gives_probability else None
        state, self._inbox = self._call(self._update, shown, played, probability, rewards, seen)
        self._state, self._round, self._open = state, self._round + 1, None

    def _require_off_policy(self) -> None:
        if self._problem.timing is not None:
            raise ValueError("action= needs an environment whose feedback comes at once")
        if self._objection is not None:
            raise ValueError(self._objection)

    def _shown(self, context: ArrayLike | None, features: ArrayLike | None) -> tuple[Any, Any]:
        problem = self._problem
        dim, width = problem.context_dim, problem.feature_dim * (problem.features is None)
        if (None if context is None else np.shape(context)) != ((dim,) if dim else None):
            wanted = f"context must be a vector of length {dim}"
            raise ValueError(wanted if dim else "this problem has no contexts")
        shape = (problem.n_arms, width) if width else None
        if (None if features is None else np.shape(features)) != shape:
            wanted = f"features must have the shape {shape}"
            raise ValueError(wanted if width else "this problem has no features that change")
        return (
            None if context is None else checks.array("context", context, 1).astype(np.float32),
            None if features is None else checks.array("features", features, 2).astype(np.float32),
        )

    def _action(self, action: Any) -> np.ndarray:
        places, last = self._problem.places, self._problem.n_arms - 1
        if not places:
            return np.asarray(checks.integer("action", action, 0, last), np.int32)
        if np.shape(action) != (places,) or len(set(np.ravel(action))) < places:
            raise ValueError(f"action must list {places} different arms, got {action!r}")
        return np.array([checks.integer("action", arm, 0, last) for arm in action], np.int32)

    def _rewards(self, reward: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return a round's rewards as an array, and flags for those that were seen."""
        places, (low, high) = self._problem.places, map(float, self._problem.reward_range)
        if not places:
            reward = checks.number("reward", reward * 1, low, high)  # True is 1
            return np.asarray(reward, np.float32), np.asarray(True)
        if np.ndim(reward) != 1 or not 1 <= len(reward) <= places:
            raise ValueError(f"reward must list the rewards of 1 to {places} places, in order")
        seen = self._seating.seen([checks.number("reward", x * 1, low, high) for x in reward])
        rewards = np.array(seen + [0] * (places - len(seen)), np.float32)
        return rewards, np.arange(places) < len(seen)

    def _call(self, function: Callable[..., Any], *args: Any) -> Any:
        with self._settings.applied(jit=False), explained(self._name):
            return function(self._fixed, self._state, self._inbox, np.int32(self._round), *args)


def _objection_to_other_actions(policy: Policy, name: str) -> str | None:
    """Say why it cannot learn from an action that it did not choose, if it cannot."""
    learns_together = any(rule._learns_together for rule in parts_of(policy, Rule))
    if learns_together or parts_of(policy, Corral | TsallisINF):
        return (
            f"policy {name} weighs a reward by its own chance of playing the arm, so it cannot "
            "learn from an action that it did not choose"
        )
    if parts_of(policy, Elimination) or parts_of(policy, ExploreThenCommit):
        return f"policy {name} plays by a fixed schedule, which an action from outside would break"
    if parts_of(policy, Stepper):
        return "action= needs a policy with select and update, in place of step"
    return None


def _actor(form: Any, fixed: Any) -> Actor:
    return Actor.of(eqx.combine(fixed[0], form[0]), fixed[1], form[1])


def _begin(form: Any, fixed: Any) -> tuple[Any, Inbox]:
    return _actor(form, fixed).begin(key_of(*fixed[2]))


def _select(form: Any, fixed: Any, state: Any, inbox: Inbox, round: Any, shown: Any) -> Any:
    actor, key = _actor(form, fixed), randomness.policy_key(key_of(*fixed[2]), round)
    return actor.choose(state, key, actor.observe(inbox, round, Scene(None, *shown)))  # type: ignore[arg-type]


def _update(
    form: Any, fixed: Any, state: Any, inbox: Inbox, round: Any, shown: Any, *told: Any
) -> tuple[Any, Inbox]:
    (action, probability, reward, seen), actor = told, _actor(form, fixed)
    obs, outcome = actor.observe(inbox, round, Scene(None, *shown)), Outcome(reward, seen=seen)  # type: ignore[arg-type]
    letter = letter_of(obs, Choice(action, probability, notes_in(state)), outcome)
    return actor.hear(state, state, inbox, letter, outcome)
