"""The base of the policies whose one model scores all arms at once."""

import abc

from jaxtyping import Array, Float, PRNGKeyArray

from ...core.capabilities import PolicyState, Scores
from ...core.observations import Obs
from ...core.policy import Policy
from ...numerics.argmax import argmax


class Scored(Policy):
    """Plays the arm with the best score. All the places of a slate share one draw of the scores."""

    @abc.abstractmethod
    def _scores(self, state: PolicyState, key: PRNGKeyArray, obs: Obs) -> Float[Array, " arm"]: ...

    def select(self, state: PolicyState, key: PRNGKeyArray, obs: Obs) -> tuple[PolicyState, Array]:
        key = obs.round_key(key)
        return state, argmax(key, self._scores(state, key, obs), obs.available)

    def _shown_scores(self, state: PolicyState, key: PRNGKeyArray, obs: Obs) -> Scores:
        return Scores.of_arms(self._scores(state, obs.round_key(key), obs), obs)
