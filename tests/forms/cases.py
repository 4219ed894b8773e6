"""Seeded cases: a policy put together from users' parts, and the two sides of a threshold."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import jaxbandits as jb
from jaxbandits import policies as P

from . import parts
from .plain import ArmByArm, World


class Side(NamedTuple):
    n_arms: int
    n_runs: int
    horizon: int
    batch: int = 1


THRESHOLDS = {
    "8 runs": (Side(5, 7, 1100), Side(5, 8, 1100)),
    "128 runs": (Side(5, 127, 150), Side(5, 128, 150)),
    "32 arms": (Side(32, 128, 150), Side(33, 128, 150)),
    "512 arms": (Side(512, 40, 900), Side(513, 40, 900)),
    "2,048 arms": (Side(2048, 24, 2400), Side(2049, 24, 2400)),
    "batches of 256": (Side(4, 100, 1500, 255), Side(4, 100, 1500, 256)),
}
WITH_SHORTCUTS = "512 arms", "2,048 arms", "batches of 256"


class Case(NamedTuple):
    threshold: str
    core: Any  # a rule, a whole policy, or a function that makes one for a number of arms
    around: tuple[Callable, ...] = ()  # from the inside out
    is_flat_rule: bool = True  # so that its arms can be scored without the package
    has_loop: bool = False
    has_clusters: bool = False
    sd: float | None = None
    delay: int = 0
    x64: bool = False

    def sides(self):
        """A loop in a score is slow in the plain loop, so among many arms its runs are brief."""
        for side in THRESHOLDS[self.threshold]:
            yield side._replace(horizon=40) if self.has_loop and side.n_arms > 99 else side

    def world(self, side):
        n_others = 3 * self.has_clusters  # a threshold counts the arms of one cluster
        n_arms = side.n_arms + n_others * (side.n_arms > 99)
        reach = 0.4 if side.batch == 1 else 0.06  # or one batch would settle the matter
        means = np.random.default_rng(0).permutation(0.5 + np.linspace(-reach, reach, n_arms))
        clusters = np.arange(n_arms) >= n_arms - n_others if self.has_clusters else None
        return World(means, self.sd, clusters, side.batch, self.delay)

    def policy(self, world):
        core = self.core if isinstance(self.core, jb.Policy) else self.core(len(world.means))
        return functools.reduce(lambda inner, wrap: wrap(inner), self.around, core)

    def plain_policy(self, world):
        core = self.core
        if isinstance(core, parts.Tabular):  # with a narrow index, XLA writes outside the table
            core = dataclasses.replace(core, index="int32")
        if self.is_flat_rule:
            core = ArmByArm(core, self.has_loop)
        return self._replace(core=core).policy(world)


def around(change=None, base=parts.Forwarder, is_mixed_in=False):
    return functools.partial(parts.wrapped, base=base, change=change, is_mixed_in=is_mixed_in)


def generated(seed):
    """Draw a case, and list the choices that made it."""
    rng, choices = np.random.default_rng(seed), []

    def pick(*options):
        choices.append(option := options[rng.integers(len(options))])
        return option

    threshold = list(THRESHOLDS)[seed % len(THRESHOLDS)]
    case = Case(threshold, None, sd=pick(None, None, None, 0.5), x64=pick(False, False, True))
    case = case._replace(delay=pick(0, 0, 0, 3, 300 if "batches" in threshold else 0))
    n_bare = 9 if threshold in WITH_SHORTCUTS else 0  # or few cases would take the shortcut
    if (kind := pick(*["rule"] * 7, "table", "whole", *["bare rule"] * n_bare)) == "table":
        case = _with_table(case, pick)
    elif kind == "whole":
        case = case._replace(core=parts.WHOLE[pick(*parts.WHOLE)], is_flat_rule=False, sd=None)
    elif kind == "rule":
        case = _with_structure(_with_rule(case, pick), pick)
    else:
        case = _with_rule(case, pick, is_bare=True)._replace(around=pick((), (jb.Wrapper,)))
    case = case if kind == "bare rule" else _with_wrappers(case, pick)
    return case._replace(has_loop=any("loop" in str(x) for x in choices)), [threshold, *choices]


def _with_table(case, pick):
    sizes, indices = (8, 60, 200, 300), ("int8", "uint8", "int16", "uint32", "int32")
    table = parts.Tabular(pick(*sizes), pick(*indices), pick(*parts.WRITES), pick(*parts.PICKS))
    if table.write == "at":  # JAX itself refuses an index type that cannot hold the length
        table = dataclasses.replace(table, index="int32")
    return case._replace(core=table, is_flat_rule=False)


def _with_rule(case, pick, is_bare=False):
    built_in = parts.ON_ANY_REWARDS | (parts.ON_UNIT_REWARDS if case.sd is None else {})
    kind = pick("built in", "index", "draw" if case.sd is None else "index")
    if kind == "built in":
        rule = built_in[pick(*built_in)]()
        change = pick(None, None, parts.contrary, parts.shifted_score, parts.subclassed)
        rule = rule if change is None else change(rule)
    elif kind == "index":
        widths = [x for x in parts.WIDTHS if case.sd is None or x != "guarded loop"]
        kinds = [parts.Index] * 3 + [parts.Recent, parts.LastFive] * (not is_bare)
        noises = ["one", "one", *parts.NOISES] if not is_bare else ["one"]
        rule = pick(*kinds)(pick(*widths), pick(*noises), pick("as it is", *parts.CASTS))
    else:
        priors = (1.0, 1.0), (1.0, 1.0), (0.5, 0.5), (3.0, 7.5), (1.0, 2000.0)
        rule = parts.Drawn(pick("beta", *parts.DRAWS), pick(*priors))
    return case._replace(core=pick(*[lambda rule: rule] * 4, parts.Holding)(rule))


def _with_structure(case, pick):
    rule = case.core
    counts_only = isinstance(rule, parts.Drawn) or type(rule) is parts.Index
    memories = ["discounted", "windowed"] * counts_only
    structure = pick(*["flat"] * 7, "tree", "tree", "own select", "own update", *memories)
    if structure == "flat":
        return case
    core = {
        "tree": P.descend,
        "own select": parts.skipping,
        "own update": parts.hopeful,
        "discounted": functools.partial(P.discounted, gamma=0.99),
        "windowed": functools.partial(P.windowed, size=50),
    }[structure](rule)
    return case._replace(core=core, is_flat_rule=False, has_clusters=structure == "tree")


def _with_wrappers(case, pick):
    changes = [
        None,
        None,
        parts.Hiding,
        parts.Narrowing,
        parts.Sweeping,
        parts.Inverting,
        parts.Taught,
    ]
    changes += [parts.Edited, parts.Resetting] * case.is_flat_rule
    bases, depth = (parts.Forwarder, jb.Wrapper, jb.Wrapper), pick(0, 0, 0, 1, 1, 2)
    wrappers = [around(pick(*changes), pick(*bases), pick(False, True)) for _ in range(depth)]
    return case._replace(around=tuple(wrappers))
