"""Any environment, with feedback that comes late or in batches."""

from typing import Any

import numpy as np

from ...core import checks
from ...core.instance import Environment, Instance
from ...core.problem import Timing
from ...core.stored_names import stored_as
from ...core.sweeps import over_sweeps
from ...core.tree import bucket
from .forwarding import EnvironmentAround, require_environment

MOST_WAITING = 2**24
_LEAST_IN_BULK, _MOST_ARMS_IN_BULK = 256, 128
_LEAST_BACKLOG = 64  # so that a sweep over short delays compiles once


@stored_as("Late")
class Late(EnvironmentAround):
    delay: int
    batch: int | None

    def _draw(self, seeds: np.ndarray) -> Instance:
        instance = self.inner._draw(seeds)
        delay: Any = np.array([self.delay])
        batch: Any = None if self.batch is None else np.array([self.batch])
        backlog = self.delay + (self.batch or 1)
        if (earlier := instance.problem.timing) is not None:
            if batch is not None and earlier.batch is not None:
                raise ValueError("batched cannot take an environment that is batched already")
            delay, batch = delay + earlier.delay, earlier.batch if batch is None else batch
            backlog += waiting_in(self.inner, earlier)
        longest = None if earlier is None else earlier.longest
        deliveries = _deliveries(delay, batch, self._size()) if longest is None else 0
        timing = Timing(delay, batch, room_for(backlog), longest=longest, _deliveries=deliveries)
        return instance._with(timing=timing)


def room_for(n_waiting: int) -> int:
    """Round the number of outcomes that can wait up to one of a few sizes."""
    return bucket(max(n_waiting, _LEAST_BACKLOG))


def _deliveries(delay: np.ndarray, batch: np.ndarray | None, n_arms: int) -> int:
    """Count the deliveries that can wait, or give 0 if batches are best played round by round."""
    if batch is None or batch.min() < _LEAST_IN_BULK or n_arms > _MOST_ARMS_IN_BULK:
        return 0
    return bucket(int((delay // batch).max()) + 2)


def waiting_in(env: Environment, timing: Timing) -> int:
    """Count the most outcomes of earlier rounds that can be on their way."""
    if not env._is_regular():
        return timing.backlog - 1
    rounds = int(timing.delay[0]) + (0 if timing.longest is None else int(timing.longest[0]))
    return rounds + (0 if timing.batch is None else int(timing.batch[0]) - 1)


@over_sweeps
def batched(env: Environment, size: int) -> Environment:
    """Have the policy hear of the outcomes of `env` only after every `size` rounds.

    In round t it knows the outcomes of the rounds before t - (t mod `size`), less any delay.

    Examples:
        >>> daily = jb.envs.batched(jb.envs.bernoulli([0.05, 0.06]), 10_000)
    """
    require_environment(env)
    return Late(env, 0, checks.integer("the batch's size", size, 1, MOST_WAITING))
