"""The panels' settings come from the papers and, where those omit one, their authors' code."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from .. import envs, policies
from ..core import checks
from ..core.instance import Environment
from ..core.policy import Policy
from ..engine.sweep import Sweep, sweep
from ..tasks.simulate import simulate
from . import departures

VARIANTS = ("published", "textbook")
POSTER = ("p1", "p2", "p3", "p4")


class Panel(NamedTuple):
    name: str
    title: str
    env: Callable[[], Any]  # makes the environment, or a sweep of them
    policy_names: tuple[str, ...]
    horizon: int
    seeds: int
    record: int = 1
    x: str = "t"
    x_label: str = "rounds"

    def policies(self, variant: str) -> dict[str, Policy]:
        known = _textbook() | (departures.published() if variant == "published" else {})
        return {name: known[name] for name in self.policy_names}

    def has_variants(self) -> bool:
        return not departures.published().keys().isdisjoint(self.policy_names)

    def regret(self, variant: str) -> str:
        """Name the kind of regret that the reference numbers have."""
        return "realized_regret" if self.reference(variant) == "published" else "regret"

    def reference(self, variant: str) -> str:
        if self.name in POSTER:
            return "poster"
        return variant if self.has_variants() else "published"

    def simulate(
        self,
        variant: str,
        seeds: int | Sequence[int],
        only: Sequence[str] = (),
        added: Mapping[str, Policy | Sweep] | None = None,
        **options: Any,
    ) -> xr.Dataset:
        chosen = {
            name: policy
            for name, policy in self.policies(variant).items()
            if not only or name in only
        }
        result = simulate(
            self.env(),
            chosen | dict(added or {}),
            horizon=self.horizon,
            seeds=seeds,
            record=self.record,
            progress=self.name,
            **options,
        )
        result[self.x].attrs["long_name"] = self.x_label
        return result

    def sizes(self) -> xr.DataArray:
        """Return the number of arms in each cell."""
        if not isinstance(env := self.env(), Sweep):
            return xr.DataArray(env._size())
        grid = xr.DataArray(0, env.axes, list(env.axes))
        return grid.copy(data=np.reshape([cell._size() for cell in env.cells], grid.shape))


def _textbook() -> dict[str, Policy]:
    return {
        "TS": policies.ts(),
        "TSC": policies.tsc(),
        "HTS": policies.hts(),
        "HTS-L2": policies.hts(levels=2),
        "HTS-L3": policies.hts(levels=3),
        "TSMax": policies.tsmax(),
        "uniform": policies.uniform(),
        "UCB1": policies.ucb1(),
        "UCBC": policies.ucbc(),
        "UCT-L2": policies.uct(levels=2),
        "UCT-L3": policies.uct(levels=3),
        "LinTS": policies.lin_ts(),
        "LinTSC": policies.lin_tsc(),
        "LinUCB": policies.lin_ucb(),
        "LinUCBC": policies.lin_ucbc(),
        "UCB": policies.ucb1(scale=3),
        "C-UCB": policies.c_ucb(scale=3),
        "U-CUCB": policies.u_cucb(scale=3),
        "U-CUCB-weighted": policies.u_cucb(scale=3, split="weighted"),
    }


def _dominance(
    name: str, title: str, label: str, make: Callable[..., Environment], **axis: Sequence[float]
) -> Panel:
    (x,), env = axis, functools.partial(sweep, make, **axis)
    return Panel(name, title, env, ("TS", "TSC"), 3000, 50, x=x, x_label=label)


def depth_of(n_arms: int, levels: int | str) -> int:
    return int(math.log2(n_arms)) if levels == "log₂N" else int(levels)


def _trees() -> Sweep:
    return sweep(
        lambda N, levels: envs.sorted_tree(N, depth_of(N, levels)),
        N=[50, 100, 1000, 5000],
        levels=[0, 1, 2, 3, "log₂N"],
    )


def _sine(
    name: str, sizes: tuple[int, int, int], names: tuple[str, ...], horizon: int, record: int
) -> Panel:
    title = f"k-means, N = {sizes[0]}, K = {sizes[1]}"
    return Panel(name, title, lambda: envs.sine_kmeans(*sizes), names, horizon, 100, record)


def _linear(name: str, n_arms: int, n_clusters: int, spread: float) -> Panel:
    title = f"linear, N = {n_arms}, K = {n_clusters}, ε = {spread}"
    env = functools.partial(envs.linear_clusters, n_arms, n_clusters, spread)
    return Panel(name, title, env, ("LinTS", "LinTSC", "LinUCB", "LinUCBC"), 10_000, 25, 20)


def _poster(number: int, probs: list[float], rewards: ArrayLike) -> Panel:
    env = functools.partial(envs.latent, probs, rewards)
    names = "UCB", "C-UCB", "U-CUCB", "U-CUCB-weighted"
    return Panel(f"p{number}", f"instance {number}", env, names, 200_000, 50, 10)


_ONE_LEVEL = "TS", "TSC", "TSMax", "UCB1", "UCBC"
_PHONES = [[4, 4, 3, 2, 1], [2, 3, 4, 3, 2], [1, 2, 3, 4, 4]]
_dominant = envs.strong_dominance

PANELS = {
    panel.name: panel
    for panel in [
        _dominance(
            "1a",
            "gap between clusters",
            "gap d",
            lambda d: _dominant(gap=d),
            d=[0.01, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3],
        ),
        _dominance(
            "1b",
            "width of the best cluster",
            "width w of the best cluster",
            lambda w: _dominant(width=w),
            w=[0, 0.1, 0.2, 0.3],
        ),
        _dominance(
            "1c",
            "number of arms",
            "arms N, with K = A = ⌊√N⌋",
            lambda N: _dominant(N, math.isqrt(N), math.isqrt(N)),
            N=range(10, 151, 20),
        ),
        _dominance(
            "1d",
            "number of clusters",
            "clusters K",
            lambda K: _dominant(n_clusters=K),
            K=[2, 5, 10, 15, 20, 25],
        ),
        _dominance(
            "1e",
            "size of the best cluster",
            "size A of the best cluster",
            lambda A: _dominant(best_size=A),
            A=range(10, 51, 10),
        ),
        Panel(
            "1f",
            "depth of a sorted tree",
            _trees,
            ("HTS",),
            3000,
            50,
            x="levels",
            x_label="levels L",
        ),
        _sine("2a", (100, 10, 1), _ONE_LEVEL, 3000, 12),
        _sine("2b", (1000, 32, 1), _ONE_LEVEL, 3000, 12),
        _sine("2c", (5000, 15, 3), ("TSC", "HTS-L2", "HTS-L3", "UCT-L2", "UCT-L3"), 5000, 10),
        _linear("2d", 400, 20, 0.5),
        _linear("2e", 900, 30, 0.5),
        _linear("2f", 900, 30, 0.1),
        _poster(1, [0.8, 0.1, 0.04, 0.03, 0.03], _PHONES),
        _poster(2, [0.03, 0.07, 0.41, 0.245, 0.245], _PHONES),
        _poster(3, [0.13, 0.3, 0.24, 0.2, 0.13], _PHONES),
        _poster(
            4, [0.45, 0.45, 0.045, 0.045, 0.01], [[1, 2, 2.5, 2.5, 2], [0.9, 1.9, 0.1, 0.1, 3]]
        ),
    ]
}


def find(name: str) -> Panel:
    return PANELS[checks.choice("panel", name.lower() if isinstance(name, str) else name, PANELS)]
