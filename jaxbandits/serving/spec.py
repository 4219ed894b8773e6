"""What an agent chooses among and how it is set up, which only a change of arms alters."""

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Mapping, Sequence, Sized
from pathlib import Path
from typing import Any, Self

import jax
import numpy as np
import pandas as pd
from jaxtyping import PyTree

from .. import envs
from ..core import checks
from ..core.choice import ActionSpec
from ..core.instance import Environment
from ..core.labels import PerArm, arm_names, in_arm_order, paths_of
from ..core.log import arm_name
from ..core.policy import Policy
from ..core.problem import Problem
from ..core.tree import Tree, build
from ..envs.action_specs import CascadeSpec, SlateSpec
from ..envs.wrappers.reclustered import with_own_clusters
from ..storage.describe import describe

Arm = str | int
Arms = Arm | Iterable[Arm]
Action = int | list[int]  # an arm's index, or those of a slate
ClusterPaths = tuple[tuple[str, ...], ...]  # for each arm, its labels from coarse to fine

_KINDS = {"one arm": ActionSpec, "slate": SlateSpec, "cascade": CascadeSpec}  # as named on disk
_BYTES_FOR_AN_ARM = 500  # at the peak, with its name and its clusters
_MAX_CONTEXT_DIM = 100_000
_SETTINGS = "horizon", "seed", "max_open", "max_log"


@dataclasses.dataclass(frozen=True, eq=False)
class AgentSpec:
    """An environment without its rewards, which the real world gives, and the agent's options.

    Attributes:
        kind: "one arm", "slate" or "cascade".
        names: The arms' names, if they have any.
        gives_names: Whether the caller knows an arm by its name, and not by its index.
        clusters: The labels of the arms' clusters, where they are known.
        retired: The indices of the arms that are no longer played.
        n_added: How many of the arms, the last ones, were added after the agent was made.
    """

    problem: Problem
    kind: str
    names: tuple[Arm, ...] | None
    gives_names: bool
    horizon: int | None
    seed: int
    max_open: int
    max_log: int
    context_names: tuple[str, ...] = ()
    clusters: ClusterPaths | None = None
    retired: tuple[int, ...] = ()
    n_added: int = 0

    @classmethod
    def of(
        cls,
        policy: Policy,
        env: Environment | Iterable[Arm],
        *,
        horizon: int | None,
        seed: int,
        max_open: int,
        max_log: int,
        clusters: PerArm = None,
        reward_range: tuple[float, float] = (0, 1),
        context_dim: int = 0,
        context_names: Iterable[str] | None = None,
    ) -> Self:
        """Check the arguments of `Agent`."""
        if horizon is not None:
            horizon = checks.integer("horizon", horizon, high=checks.MAX_ROUNDS)
        seed = checks.integer("seed", seed, 0, 2**63 - 1)
        limits = checks.integer("max_open", max_open), checks.integer("max_log", max_log, 0)
        columns, given = _context_names(context_names), dict[str, PyTree]()
        if gives_names := not isinstance(env, Environment):
            names: Any = checked_names(env)
            if np.shape(reward_range) != (2,) or not reward_range[0] < reward_range[1]:
                raise ValueError(f"reward_range must be a pair (low, high), got {reward_range!r}")
            dim = checks.integer("context_dim", context_dim or len(columns), 0, _MAX_CONTEXT_DIM)
            given = {"reward_range": np.array(reward_range, float), "context_dim": dim}
            clusters = in_arm_order("clusters", clusters, len(names), names)
            env = envs.bernoulli(np.zeros(len(names)), clusters, names=names)
        elif clusters is not None or context_dim or not np.array_equal(reward_range, (0, 1)):
            raise ValueError(
                "clusters, reward_range and context_dim go with a list of names: an environment "
                "has its own"
            )
        else:
            names = env._names().arms
            _require_room(env._size())
        instance = with_own_clusters(policy, env)[1].instance(seed)
        tree = instance.problem.tree and instance.problem.tree._measured()
        problem = instance._with(tree=tree, **given).problem
        if columns and len(columns) != problem.context_dim:
            raise ValueError(
                f"context_names has {len(columns):,} names for contexts of length "
                f"{problem.context_dim:,}"
            )
        if clusters is None and tree and tree.extent.depth == 1 and (tops := env._names().clusters):
            clusters = np.take(tops, tree.top_clusters())
        paths = None if clusters is None else _cluster_paths(clusters)
        kind = _kind(problem, instance.arms._traits().action_spec)
        return cls(problem, kind, names, gives_names, horizon, seed, *limits, columns, paths)

    @functools.cached_property
    def action_spec(self) -> ActionSpec:
        return _KINDS[self.kind](self.places) if self.places else ActionSpec()

    @functools.cached_property
    def n_arms(self) -> int:
        return int(self.problem.n_real)

    @functools.cached_property
    def places(self) -> int:
        """The length of a slate, or 0."""
        return self.problem.places

    @functools.cached_property
    def holds_back(self) -> bool:
        """Whether the environment has a delay or feedback batches."""
        return self.problem.timing is not None

    @functools.cached_property
    def reward_range(self) -> list[float]:
        return self.problem.reward_range.tolist()

    @functools.cached_property
    def labels(self) -> Sequence[Arm]:
        """The arms as `select` gives them."""
        return self.arms if self.gives_names else range(self.n_arms)

    @functools.cached_property
    def arms(self) -> tuple[Arm, ...]:
        """The arms' names, or their indices if they have none."""
        return self.names or tuple(range(self.n_arms))

    @functools.cached_property
    def indices(self) -> dict[Arm, int]:
        return {name: index for index, name in enumerate(self.arms)}

    @functools.cached_property
    def active(self) -> np.ndarray | None:
        """A flag for each arm that is not retired, or None if no arm is."""
        return ~np.isin(np.arange(self.problem.n_arms), self.retired) if self.retired else None

    @functools.cached_property
    def round_feature_dim(self) -> int:
        """The length of an arm's features if each decision brings its own, and otherwise 0."""
        return self.problem.feature_dim if self.problem.features is None else 0

    @functools.cached_property
    def delay_and_batch(self) -> tuple[int, int]:
        if (timing := self.problem.timing) is None:
            return 0, 1
        return int(timing.delay), 1 if timing.batch is None else int(timing.batch)

    def n_due(self, n_chosen: int) -> int:
        """Count the earliest of so many decisions whose rewards no delay or batch holds back."""
        delay, batch = self.delay_and_batch
        return max(n_chosen - n_chosen % batch - delay, 0)

    def index_of(self, arm: Arm, what: str) -> int:
        if not self.gives_names and not isinstance(arm, str):
            return checks.integer(what, arm, 0, self.n_arms - 1)
        if isinstance(arm, bool | np.bool_) or arm not in self.indices:
            raise ValueError(f"{what} names {arm!r}, and the arms are {listed(self.arms)}")
        return self.indices[arm]

    def without_arms(self, arms: Arms) -> Self:
        retired = {*self.retired, *(self.index_of(arm, "retire") for arm in as_list(arms))}
        if len(retired) == self.n_arms:
            raise ValueError("that would retire every arm: add the new ones first")
        return dataclasses.replace(self, retired=tuple(sorted(retired)))

    def with_arms(self, arms: Arms, clusters: PerArm) -> Self:
        """Append the names that are new, and bring back those that are retired."""
        given, problem = checked_names(as_list(arms)), self.problem
        if not self.gives_names:  # an index stands for the name of a retired arm
            given = tuple(self.arms[x] if x in self.retired else x for x in given)
        retired = {self.arms[index] for index in self.retired}
        new = tuple(name for name in given if name not in retired)
        for name in self.indices.keys() & new:
            raise ValueError(f"the agent has the arm {name!r} already")
        spec = dataclasses.replace(
            self, retired=tuple(sorted(self.indices[name] for name in retired - set(given)))
        )
        if not new:
            return spec
        if problem.feature_dim or problem.table is not None or problem._trees:
            raise ValueError(
                "arms cannot be added where the environment gives each its features or rewards, "
                "or where the policy brings its own clusters"
            )
        names = checked_names(self.arms + new) if self.gives_names else self.arms + new
        arm_names(names, len(names))
        paths = self._paths_with(given, [clusters] if isinstance(clusters, Arm) else clusters)
        changes: dict[str, PyTree] = {
            "available": np.append(problem.available, np.ones(len(new), bool)),
            "n_real": np.array(len(names)),
            "tree": paths and _tree(paths),
        }
        return dataclasses.replace(
            spec,
            problem=dataclasses.replace(problem, **changes),
            names=names,
            clusters=paths,
            n_added=self.n_added + len(new),
        )

    def require_same(
        self,
        policy: Policy,
        env: Environment | Iterable[Arm] | None,
        options: dict[str, PyTree],
        source: Path,
    ) -> None:
        """Refuse arms or options that are not this agent's.

        The arms may lack those that were added or retired since, so that a worker starts as before.
        """
        own = {name: getattr(self, name) for name in _SETTINGS}
        given = self.of(policy, self.arms if env is None else env, **own | options)
        retired = {self.arms[index] for index in self.retired}
        expected = set(self.arms[: self.n_arms - self.n_added]) - retired | set(given.arms)
        if given.arms != tuple(name for name in self.arms if name in expected):
            raise ValueError(
                f"{source} has the arms {listed(self.arms)}, not {listed(given.arms)}. To change "
                "them, use add_arms and retire"
            )
        if env is not None and given._environment() != self._environment():
            raise ValueError(f"{source} was made with another environment")
        paths = self.clusters and tuple(self.clusters[self.indices[name]] for name in given.arms)
        if given.clusters not in (None, paths):
            raise ValueError(f"{source} was made with other clusters")
        for name in sorted(options.keys() - {"clusters"}):
            if (old := self._option(name)) != (new := given._option(name)):
                raise ValueError(f"{source} was made with {name}={old}, not {new}")

    def _option(self, name: str) -> object:
        return describe(getattr(self if hasattr(self, name) else self.problem, name))

    def _environment(self) -> object:
        """Describe what an environment says beyond which arms there are."""
        ignored: dict[str, PyTree] = dict.fromkeys(["available", "n_real", "tree", "_trees"])
        return self.gives_names or describe(
            [self.kind, dataclasses.replace(self.problem, **ignored)]
        )

    def _paths_with(self, names: tuple[Arm, ...], clusters: PerArm) -> ClusterPaths | None:
        """Return the clusters of all arms, given those of some that are new or come back."""
        if self.problem.tree is None:
            if clusters is not None:
                raise ValueError(
                    "this agent's arms have no clusters, so the new ones can have none"
                )
            return None
        if self.clusters is None:
            raise ValueError(
                "this agent does not know the labels of its clusters. Make one from names and "
                "clusters=, and have it learn(old.log())"
            )
        if clusters is None:
            raise ValueError(
                "give clusters=, with a label for each new arm, or None for no cluster"
            )
        clusters = in_arm_order("clusters", clusters, len(names), names)
        paths_of(clusters, len(names))
        pairs = zip(names, _cluster_paths(clusters), strict=True)
        return self.clusters + tuple(path for name, path in pairs if name not in self.indices)


def as_list(arms: Arms) -> list[Arm]:
    return list(arms) if pd.api.types.is_list_like(arms) else [arms]  # type: ignore[arg-type, list-item]


def listed(arms: tuple[Arm, ...]) -> str:
    return ", ".join(map(repr, arms[:10])) + (f" and {len(arms) - 10:,} more" if arms[10:] else "")


def checked_names(given: Any) -> tuple[Arm, ...]:
    """Return names as Python's own values, in an order that is the same in every process."""
    is_list = pd.api.types.is_list_like(given, allow_sets=False) and not isinstance(given, Mapping)
    if is_list and isinstance(given, Sized):
        _require_room(len(given))
    items = itertools.islice(given, checks.MAX_ARMS + 1) if is_list else [None]
    names: tuple[Any, ...] = tuple(x.item() if isinstance(x, np.generic) else x for x in items)
    _require_room(len(names))
    if not all(isinstance(x, str) for x in names) and {*map(type, names)} != {int}:
        raise TypeError(
            "expected an environment of jb.envs, or a list of the arms' names, all as text or all "
            f"as whole numbers; got {given!r:.80}"
        )
    return names


def _require_room(n_arms: int) -> None:
    checks.integer("the number of arms", n_arms, high=checks.MAX_ARMS)
    checks.require_memory(f"{n_arms:,} arms", n_arms * _BYTES_FOR_AN_ARM)


def _context_names(given: Iterable[str] | None) -> tuple[str, ...]:
    if given is None:
        return ()
    names = tuple(given) if pd.api.types.is_list_like(given, allow_sets=False) else (None,)
    if not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
        raise ValueError(f"context_names must be a list of different texts, got {given!r:.80}")
    return tuple(map(str, names))


def _kind(problem: Problem, action_spec: ActionSpec) -> str:
    """Name the kind of action, and refuse a problem that `select` and `update` cannot express."""
    for is_there, what in [
        (problem.players, "players"),
        (problem.duels, "duels"),
        (problem.arms_per_round > 1, f"arms_per_round={problem.arms_per_round}"),
        (problem.graph is not None, "side_observations"),
        (problem.has_info, "an info in its Outcome"),
    ]:
        if is_there:
            raise ValueError(
                "an agent plays one arm, a slate or a cascade, and learns from their rewards and "
                f"costs alone. This environment has {what}"
            )
    return next(name for name, kind in _KINDS.items() if type(action_spec) is kind)


def _cluster_paths(clusters: Iterable[Arms]) -> ClusterPaths:
    return tuple(tuple(arm_name(x) for x in as_list(path) if pd.notna(x)) for path in clusters)


def _tree(paths: ClusterPaths) -> Tree:
    trees = build(paths_of(paths)[0][:, None])
    return jax.tree.map(lambda x: x[0], trees)._measured()
