"""The cases of a call have one order, which numbers them on disk."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

Axes = Mapping[str, list[Any]]


class Cell(NamedTuple):
    name: str  # of the policy
    labels: dict[str, Any]  # on the axes that it depends on
    env: int  # places in the two sweeps
    policy: int


def cells(env_axes: Axes, policy_axes: Mapping[str, Axes]) -> Iterator[Cell]:
    """Yield the cells policy by policy. An axis has its order in the first sweep to name it."""
    axes: dict[str, list[Any]] = {}
    for sweep in (env_axes, *policy_axes.values()):
        axes |= {axis: labels for axis, labels in sweep.items() if axis not in axes}
    env_at = _places(env_axes)
    for name, own in policy_axes.items():
        used, policy_at = [axis for axis in axes if axis in env_axes or axis in own], _places(own)
        for values in itertools.product(*map(axes.__getitem__, used)):
            labels = dict(zip(used, values, strict=True))
            env, policy = (tuple(map(labels.__getitem__, sweep)) for sweep in (env_axes, own))
            yield Cell(name, labels, env_at[env], policy_at[policy])


def _places(axes: Axes) -> dict[tuple[Any, ...], int]:
    return {labels: place for place, labels in enumerate(itertools.product(*axes.values()))}
