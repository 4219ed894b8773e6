"""How many rounds a design needs to find an effect."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from ..core import checks
from ..core.instance import Environment
from ..core.sweeps import Sweep
from ..engine.execute import execute
from ..engine.options import Options, in_subfolder
from .designs import ESTIMATORS, Design
from .statistics import require_level

_TIMES_EVEN_SPLIT = 30  # the longest horizon by default
_MOST_GROWTH = 4  # of the horizon from one trial to the next
_MOST_TRIALS = 12  # on each side of the goal
_NEAR = 0.3  # in probits: between trials this close to the goal, the power is about linear
_SEEDS_MEASURED = 16  # for the first guess, where each seed has its own means


def sample_size(
    env: Environment,
    policy: Any,
    *,
    power: float = 0.8,
    level: float = 0.95,
    control: int | str = 0,
    alternative: str = "greater",
    estimator: str = "weighted",
    seeds: Any = 4000,
    longest: int | None = None,
    **options: Any,
) -> pd.Series:
    """Find by simulation the least horizon at which `operating_characteristics` reaches `power`.

    It tries a few horizons, until one falls just short and one just beyond. Between them it takes
    the probit of the power to be linear in the root of the horizon.

    Args:
        env: The arms as you hope they are. `jb.envs.batched` makes the design a batched one.
        policy: One policy, which assigns the arms.
        estimator: The row of `operating_characteristics`: "weighted" or "plain".
        seeds: The experiments at each horizon. Four times as many halve the interval.
        longest: The longest horizon to try, by default 30 times what an even split needs.
        options: The `folder`, `memory`, `devices`, `client` and `progress` of `simulate`.

    Returns:
        The `horizon`, which counts the rounds of all arms together, and a 95% interval (`low`,
        `high`) for the error of the simulation.

    Examples:
        >>> env = jb.envs.bernoulli([0.3, 0.5])
        >>> found = jb.analysis.sample_size(env, jb.policies.uniform(), seeds=1000)
        >>> print(120 < found["horizon"] < 180)
        True
    """
    require_level(level)
    checks.choice("estimator", estimator, ESTIMATORS)
    if isinstance(env, Sweep) or isinstance(policy, Sweep | Mapping):
        raise TypeError("sample_size takes one environment and one policy: call it for each")
    if not 1 - level < checks.number("power", power) < 1:
        raise ValueError(f"power must lie between 1 - level and 1, such as 0.8; got {power}")
    seeds = checks.seeds(seeds)
    n_seeds, goal = len(seeds), ndtri(power)
    margin = 1.96 * np.sqrt(power * (1 - power) / n_seeds)
    if power + 2 * margin >= 1 or power - 2 * margin <= 0:
        raise ValueError(f"{n_seeds:,} seeds are too few to tell a power of {power}: give more")
    design = Design.of(env, policy, 1, control, alternative)
    by_chance, pace = _even_split(env, design, level)
    if longest is None:
        longest = min(_TIMES_EVEN_SPLIT * ((goal - by_chance) / pace) ** 2, checks.MAX_ROUNDS)
        longest = max(round(longest), 1000)
    curve = _PowerCurve(by_chance, pace, checks.integer("longest", longest, high=checks.MAX_ROUNDS))

    def trial(horizon: int) -> float:
        kept = Options(**in_subfolder(options, f"horizon-{horizon}"))
        runs = execute(Design.of(env, policy, horizon, control, alternative).plan, seeds, kept)
        found = design.table(runs, level)["power"].xs(estimator, level="estimator").item()
        return ndtri(np.clip(found, 0.5 / n_seeds, 1 - 0.5 / n_seeds))

    ends = ndtri(power - margin), ndtri(power + margin)
    curve.explore(trial, ends[1], ends[1] + _NEAR)
    curve.explore(trial, ends[0], ends[0] - _NEAR)
    horizons = [int(curve.horizon_at(probit)) for probit in (goal, *ends)]
    return pd.Series(horizons, ["horizon", "low", "high"], name="rounds")


def _even_split(env: Environment, design: Design, level: float) -> tuple[float, float]:
    """Give the probit of an even split's power with no rounds, and its rise with their root."""
    drawn = env.instance(range(_SEEDS_MEASURED))
    means, (low, high) = drawn.means, drawn.problem.reward_range[0]
    is_bounded = np.isfinite(float(high - low))
    variances = (means - low) * (high - means) if is_bounded else getattr(drawn.arms, "sd", 1) ** 2
    variances, base = np.broadcast_to(variances, means.shape), [design.control]
    effects = abs(means - means[:, base]) if design.two_sided else means - means[:, base]
    if not (effects > 0).any():
        raise ValueError(
            f"no arm {'differs from' if design.two_sided else 'is better than'} the control, "
            "so there is no effect to find: give the means that you hope for"
        )
    n_arms = means.shape[1]
    paces = effects / np.sqrt(n_arms * np.maximum(variances + variances[:, base], 1e-30))
    size = (1 - level) / (n_arms - 1) / (1 + design.two_sided)
    return ndtri(size), np.median(paces.max(axis=1)[paces.max(axis=1) > 0])


class _PowerCurve:
    """The probit of the power is known at the horizons tried, and linear in their root between."""

    def __init__(self, by_chance: float, pace: float, longest: int) -> None:
        self._probits, self._pace, self._longest = {0: by_chance}, pace, longest

    def explore(self, trial: Callable[[int], float], near: float, far: float) -> None:
        """Try horizons until one has a probit between these two, or the power jumps past them."""
        for _ in range(_MOST_TRIALS):
            if any((x - near) * (x - far) <= 0 for x in self._probits.values()):
                return
            most = min(_MOST_GROWTH * max(self._probits) or self._longest, self._longest)
            if (horizon := int(min(self.horizon_at((near + far) / 2), most))) in self._probits:
                break
            self._probits[horizon] = trial(horizon)
        if max(self._probits.values()) < near:
            last = max(self._probits)
            raise ValueError(
                f"the power is only {ndtr(self._probits[last]):.2f} after {last:,} rounds. Raise "
                "longest, or keep the policy trying every arm, as with jb.policies.clipped"
            )

    def horizon_at(self, probit: float) -> float:
        """Find the first horizon that reaches the probit, beyond those tried if need be."""
        tried = sorted(self._probits)
        after = next((x for x in tried[1:] if self._probits[x] >= probit), None)
        if after is None:  # the slope between close horizons would be mostly noise
            before, after = max(x for x in tried if 2 * x <= tried[-1]), tried[-1]
        else:
            before = tried[tried.index(after) - 1]
        rise, run = self._probits[after] - self._probits[before], after**0.5 - before**0.5
        if (pace := rise / run if run else self._pace) <= 0:
            return np.inf
        return max(np.ceil((after**0.5 + (probit - self._probits[after]) / pace) ** 2 - 1e-6), 1)
