"""The file of a saved agent: a NumPy archive of plain arrays, one of which is JSON.

Every array goes by a name, and none by a position or a class. So the code may be rearranged, and a
state may gain parts that are None, without a new format. The names of a state's arrays are their
paths in it, such as `state.arms.pulls`. Format 2 adds the retired arms, the labels of clusters and
the names of the context to format 1.
"""

import contextlib
import dataclasses
import functools
import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import jax
import numpy as np
from jaxtyping import PyTree

from ..compiler import digests
from ..core.clustering import for_arms
from ..core.problem import Problem, Timing
from ..core.tree import Tree
from ..core.wrapper import PolicyLike, as_policy
from ..engine.settings import Settings
from ..storage.cache import source_digest
from ..storage.describe import describe, difference
from ..storage.files import Arrays, read_arrays, require_known_format, write_arrays
from .compiled import CompiledPolicy
from .rows import FEEDBACK, as_bytes
from .spec import AgentSpec
from .state import AgentState, Tables

if sys.platform != "win32":
    import fcntl

Json: TypeAlias = Any

FORMAT_VERSION = 2
_HEADER, _FORMAT_KEY = "agent.json", "jaxbandits_agent_format"
_GROUPS = "open", "held", "unread"  # of decisions
_COUNTS = "round", "n_chosen", "n_dropped", "log_start"
_SPEC = [field.name for field in dataclasses.fields(AgentSpec) if field.name != "problem"]
_TREE = [field.name for field in dataclasses.fields(Tree) if field.name != "extent"]
_PROBLEM_ARRAYS = "available", "n_real", "reward_range", "table", "features"
_PROBLEM_VALUES = "context_dim", "feature_dim", "places", "normal", "sleeps", "has_costs"

# Parts of the paths in built-in states, and what format 1 called them.
_RENAMED = {
    ".distribution": ".odds",
    ".value.probabilities": ".value.chances",
    ".priors": ".given",
    ".pools.indices": ".pools.slots",
    ".memory.detector": ".memory.watch",
    ".rounds.count": ".rounds.heard",
    ".memory.count": ".memory.heard",
    ".master": ".trust",
    ".value.member_probability": ".value.share",
    ".evidence": ".doubts",
}
_NOT_IN_FORMAT_1 = ".available.value"  # of `tsallis_inf`, which then starts from its first value


class Contents(NamedTuple):
    header: dict[str, Json]
    arrays: Arrays

    def packed(self) -> Arrays:
        header = json.dumps({_FORMAT_KEY: FORMAT_VERSION} | self.header)
        return {_HEADER: np.frombuffer(header.encode(), np.uint8)} | self.arrays

    @classmethod
    def unpacked(cls, arrays: Arrays) -> "Contents":
        return cls(json.loads(arrays.pop(_HEADER).tobytes()), arrays)


def write(path: Path, contents: Contents, expected: str | None) -> str:
    """Replace a file unless its `revision` is other than expected, and return its new one."""
    if is_database(path):
        raise ValueError(f"{path} is a database, which Agent.open keeps up to date: save elsewhere")
    header = contents.header | {"digest": digests.of_arrays(contents.arrays.values())}
    arrays = Contents(header, contents.arrays).packed()
    with _locked(path.parent):
        if expected is not None and revision(path) not in (expected, None):
            raise ValueError(
                f"another agent has saved to {path} since this one read or wrote it, and what that "
                "one learnt would be lost. Save elsewhere. To share one agent, use Agent.open"
            )
        write_arrays(path, arrays)
    return digests.of_arrays([arrays[_HEADER]])


def read(path: Path) -> tuple[Contents, str]:
    """Return what a file holds, and its `revision`."""
    if is_database(path):
        raise ValueError(f"{path} is not a saved agent but a database: use Agent.open")
    try:
        arrays = read_arrays(path)
        found = digests.of_arrays([arrays[_HEADER]])
        contents = Contents.unpacked(arrays)
    except (ValueError, KeyError) as error:
        raise ValueError(f"{path} is not a saved agent, or is damaged: {error}") from error
    require_known_format(path, contents.header.get(_FORMAT_KEY), FORMAT_VERSION)
    return contents, found


def revision(path: Path) -> str | None:
    """Name the contents of a saved agent by its header, or return None if there is none to read."""
    with contextlib.suppress(Exception), np.load(path) as archive:
        return digests.of_arrays([archive[_HEADER]])
    return None


def is_database(path: Path) -> bool:
    # Closing a file drops the locks that SQLite holds on it, so one that is in use is never opened.
    if Path(f"{path.resolve()}-wal").exists():
        return True
    if not (path.is_file() and os.access(path, os.R_OK)):
        return False
    with path.open("rb") as file:
        return file.read(15) == b"SQLite format 3"


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Keep other saves to this folder waiting, where its disk has locks."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):
            if sys.platform != "win32":
                stack.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
                fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


def describe_setup(spec: AgentSpec, policy: CompiledPolicy) -> Contents:
    """Describe the spec and the policy, which a saved agent and a database store alike."""
    problem = spec.problem
    timing = problem.timing and {
        name: None if (value := getattr(problem.timing, name)) is None else int(value)
        for name in ("delay", "batch", "backlog", "longest", "_deliveries")
    }
    header = {name: getattr(spec, name) for name in _SPEC} | {
        "policy": policy.description,
        "code": policy.digest and {"digest": policy.digest, "tracer": source_digest()},
        "settings": policy.settings.changing_results(),
        "problem": {name: getattr(problem, name) for name in _PROBLEM_VALUES},
        "timing": timing,
        "n_own_trees": len(problem._trees),
    }
    arrays = {f"problem.{name}": getattr(problem, name) for name in _PROBLEM_ARRAYS}
    for number, tree in enumerate((problem.tree, *problem._trees)):
        arrays |= {f"tree{number}.{name}": tree and getattr(tree, name) for name in _TREE}
    return Contents(header, {name: np.asarray(x) for name, x in arrays.items() if x is not None})


def spec_in(contents: Contents) -> AgentSpec:
    header, arrays = contents

    def tree(number: int) -> Tree | None:
        fields: PyTree = _under(f"tree{number}.", arrays)
        return Tree(**fields)._measured() if fields else None

    fields: PyTree = header["problem"] | _under("problem.", arrays)
    if timing := header["timing"]:
        rounds = {name: timing[name] for name in ("delay", "batch", "longest")}
        rounds = {name: x if x is None else np.array(x) for name, x in rounds.items()}
        fields["timing"] = Timing(**timing | rounds)
    own: PyTree = tuple(tree(1 + number) for number in range(header["n_own_trees"]))
    options = {name: as_tuples(header[name]) for name in _SPEC if name in header}
    return AgentSpec(Problem(**fields, tree=tree(0), _trees=own), **options)


def policy_in(
    contents: Contents, spec: AgentSpec, given: PolicyLike, edited: bool
) -> CompiledPolicy:
    """Trace the policy under the stored settings of JAX, if it is the one that was stored."""
    header, own = contents.header, describe(for_arms(as_policy(given), spec.n_arms, spec.names))
    if found := difference({"policy": header["policy"]}, {"policy": own}):
        raise ValueError(found)
    stored, current = header["settings"], Settings.current().values
    settings = Settings({name: stored.get(f"jax_{name}", value) for name, value in current.items()})
    with settings.applied(jit=False):
        policy = CompiledPolicy.of(given, spec)
    # A digest of a trace means nothing once the package or JAX has changed.
    is_comparable = not edited and (code := header["code"]) and code["tracer"] == source_digest()
    if is_comparable and policy.digest not in (code["digest"], None):
        raise ValueError("its code has changed. If you mean that, pass edited=True")
    return policy


@contextlib.contextmanager
def same_policy(source: object) -> Iterator[None]:
    """Say of any refusal in the block that the stored agent had another policy."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{source} was saved with another policy: {error}") from error


def contents_of(state: AgentState) -> Contents:
    spec, policy = state.spec, state.policy
    header, arrays = describe_setup(spec, policy)
    for path, leaf in zip(policy.arrays, state.policy_state, strict=True):
        arrays[f"state{path}"] = np.asarray(leaf)
    rows = state.log_rows()
    arrays |= {f"log.{name}": rows[name] for name in rows.dtype.names or ()}
    ids, opened = state.decisions(state.tables.open)
    keys, unread = state.decisions(state.tables.unread)
    groups = opened, state.decisions(state.tables.held)[1], unread[np.argsort(np.array(keys))]
    delay, batch = spec.delay_and_batch
    for group, decisions in zip(_GROUPS, groups, strict=True):
        columns = {f"feedback.{name}": decisions[name] for name in FEEDBACK}
        for path, like in policy.for_update.items():
            columns[f"note{path}"] = decisions[path].astype(like.dtype)
        rewards = np.where(decisions["valid"], decisions["rewards"], np.nan)
        columns["rewards"] = rewards if spec.problem.places else rewards[:, None]
        columns["due"] = (decisions["number"].astype(int) + delay + batch) // batch * batch
        columns["chance"] = decisions["logged"]
        arrays |= {f"{group}.{name}": column for name, column in columns.items()}
    counts = {name: getattr(state, name) for name in _COUNTS}
    return Contents(header | counts | {"n_heard": state.n_learnt, "ids": ids}, arrays)


def state_in(contents: Contents, given: PolicyLike, edited: bool, tables: Tables) -> AgentState:
    """Put a state together again in empty tables."""
    (header, arrays), spec = contents, spec_in(contents)
    policy = policy_in(contents, spec, given, edited)
    if header.get(_FORMAT_KEY) == 1:
        arrays = _upgraded(arrays, policy)
    stored = _under("state", arrays)
    for path in sorted(stored.keys() ^ policy.arrays.keys()):
        raise ValueError(f"only one of the two has state{path}")
    leaves = [_fitted(path, stored[path], like) for path, like in policy.arrays.items()]
    with policy.settings.applied():
        counts = header["round"], header["n_chosen"], header["n_heard"]
        state = AgentState(spec, policy, jax.device_put(leaves), tables, *counts)

    n_earlier = max(state.n_learnt - len(arrays["log.action"]), 0)  # which format 1 does not say
    state.log_start = state.log_end = header.get("log_start", n_earlier)
    state.n_dropped = header["n_dropped"]
    state.append_to_log(**_under("log.", arrays))

    opened, held, unread = (_decisions(_under(f"{x}.", arrays), policy) for x in _GROUPS)
    due = np.append(arrays["open.due"], arrays["held.due"])
    numbers = _numbers(spec, due, np.append(opened["round"], held["round"]))
    opened["number"], held["number"] = np.split(numbers, [len(opened)])
    tables.open.put(as_tuples(header["ids"]), as_bytes(opened))
    tables.held.put(held["number"].tolist(), as_bytes(held))
    tables.unread.put(range(len(unread)), as_bytes(unread))
    state.n_open, state.unread_end = len(opened), len(unread)
    return state


def _decisions(columns: Arrays, policy: CompiledPolicy) -> np.ndarray:
    decisions = np.zeros(len(columns["due"]), policy.types.decision)
    if len(decisions):
        for name, column in _under("feedback.", columns).items():
            decisions[name] = column
        for path, like in policy.for_update.items():
            decisions[path] = _viewed(columns[f"note{path}"], like.dtype)
        decisions["logged"] = columns["chance"]
        decisions["rewards"] = columns["rewards"].reshape(decisions["rewards"].shape)
    return decisions


def _upgraded(arrays: Arrays, policy: CompiledPolicy) -> Arrays:
    """Give the arrays of format 1 the paths that the policy's state has today."""
    arrays = dict(arrays)
    for index, path in enumerate(policy.arrays):
        old = functools.reduce(lambda name, parts: name.replace(*parts), _RENAMED.items(), path)
        for prefix in ["state"] + [f"{x}.note" for x in _GROUPS if path in policy.for_update]:
            if prefix + path in arrays:
                continue
            if prefix + old in arrays:
                arrays[prefix + path] = arrays.pop(prefix + old)
            elif path.endswith(_NOT_IN_FORMAT_1):
                arrays[prefix + path] = np.asarray(policy.start()[index])
    return arrays


def as_tuples(stored: Json) -> Json:
    """Turn the lists of JSON back into the tuples that they were."""
    return tuple(map(as_tuples, stored)) if isinstance(stored, list | tuple) else stored


def _numbers(spec: AgentSpec, due: np.ndarray, rounds: np.ndarray) -> np.ndarray:
    """Number the decisions so that each falls due when the file says, in the order of its round."""
    delay, batch = spec.delay_and_batch
    order, numbers = np.lexsort((rounds, due)), np.empty(len(due), int)
    rank = np.arange(len(due)) - np.searchsorted(due[order], due[order])
    numbers[order] = np.maximum(due[order] - batch - delay, 0) + rank
    return numbers


def _under(prefix: str, arrays: Arrays) -> Arrays:
    return {name.removeprefix(prefix): x for name, x in arrays.items() if name.startswith(prefix)}


def _viewed(stored: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """An archive has no name for a type that NumPy lacks, such as bfloat16."""
    return stored.view(dtype) if stored.dtype.kind == "V" else stored


def _fitted(path: str, stored: np.ndarray, like: jax.ShapeDtypeStruct) -> np.ndarray:
    array = _viewed(stored, like.dtype)
    if (array.shape, array.dtype) != (like.shape, like.dtype):
        raise ValueError(
            f"state{path} is {array.dtype}{array.shape} there and {like.dtype}{like.shape} here"
        )
    return array
