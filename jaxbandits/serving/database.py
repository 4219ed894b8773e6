"""An agent's state in a SQLite file, which several processes and threads use at once.

Each call is one transaction, which is on disk before the call returns. Every table maps a key, as
JSON, to bytes that end with their CRC-32. Four are the state's `Tables`. The table `agent` has:

- `setup`: the spec and the policy, as in a saved agent, and the layout of the policy's state.
- `state`: the bytes of that state's arrays, one after another.
- `counts`: the state's counters as JSON, with how often `setup` and `state` have been written. A
  process reads those two again only if another has changed them.
"""

import contextlib
import copy
import io
import json
import os
import sqlite3
import threading
import time
import weakref
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from ..core.wrapper import PolicyLike
from ..storage.files import require_known_format, writable_folder
from . import saved
from .compiled import CompiledPolicy
from .inputs import Id
from .spec import AgentSpec
from .state import COUNTS, AgentState, Tables
from .traced import Leaves

FORMAT_VERSION = 1  # as SQLite's `user_version`
_APPLICATION_ID = int.from_bytes(b"JXBA", "big")
_LONGEST_WAIT = 120  # seconds, for another process to finish its call
_TABLES = "agent", *Tables._fields


class Database:
    """Keeps a state in a file, and remembers the last one that this process saw.

    Args:
        first: Makes the state for a file that is new.
    """

    def __init__(
        self, path: Path, policy: PolicyLike, edited: bool, first: Callable[[], AgentState]
    ) -> None:
        self.path, self.given, self._edited = path, policy, edited
        self._lock, self._process = threading.Lock(), os.getpid()
        self._state: AgentState | None = None
        self._compiled_for: AgentSpec | None = None
        self._revisions = {"setup": 0, "state": 0}
        if not path.exists():
            first()  # so that a refusal leaves no file
            writable_folder(path.parent)
        with self._errors():
            self._connection = sqlite3.connect(
                path, timeout=_LONGEST_WAIT, isolation_level=None, check_same_thread=False
            )
            self._close = weakref.finalize(self, self._connection.close)
            self._agent, *tables = (_Table(self._connection, name) for name in _TABLES)
            self._tables = Tables(*tables)
            self._connection.execute("PRAGMA synchronous = FULL")
            if self._is_empty():
                self._create(first())
        with self.transaction(writes=False):
            self._edited = True  # from now on, the code is that of whoever opened the file last
        if edited:
            with self.transaction() as state:
                state.spec = copy.copy(state.spec)

    @contextlib.contextmanager
    def transaction(self, *, writes: bool = True) -> Iterator[AgentState]:
        """Give the state as the file has it, and write its changes unless the block raises."""
        if os.getpid() != self._process:
            raise RuntimeError("an agent cannot be used after a fork: open it in each worker")
        with self._lock, self._errors():
            if not self._close.alive:
                raise ValueError(f"the agent in {self.path} has been closed")
            if writes and self._state and self._state.spec is not self._compiled_for:
                self._state.compile()  # while no other process has to wait
                self._compiled_for = self._state.spec
            with self._begun("IMMEDIATE" if writes else "DEFERRED"):
                state = copy.copy(before := self._current())
                yield state
                revisions = self._write(state, before) if writes else self._revisions
            self._state, self._revisions = state, revisions

    def close(self) -> None:
        with self._lock:
            self._close()

    def _is_empty(self) -> bool:
        """Say whether there is no agent in the file yet, and refuse a file with anything else."""
        application, version, n_tables = self._connection.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) "
            "FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if n_tables:
            is_ours = application == _APPLICATION_ID
            require_known_format(self.path, version if is_ours else None, FORMAT_VERSION)
        return not n_tables

    def _create(self, first: AgentState) -> None:
        deadline = time.monotonic() + _LONGEST_WAIT
        while True:
            try:
                self._connection.execute("PRAGMA journal_mode = WAL")
                break
            except sqlite3.OperationalError as error:  # SQLite does not wait for this lock itself
                if _code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)
        with self._begun("IMMEDIATE"):
            if not self._is_empty():  # another process was quicker
                return
            self._connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
            self._connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            for name in _TABLES:
                self._connection.execute(f"CREATE TABLE {name} (key TEXT PRIMARY KEY, value BLOB)")
            revisions = self._write(state := first.copied_to(self._tables), None)
        self._state, self._revisions = state, revisions

    def _current(self) -> AgentState:
        counts, state = json.loads(self._agent["counts"]), self._state
        if state is None or counts["setup"] != self._revisions["setup"]:
            contents = saved.Contents.unpacked(dict(np.load(io.BytesIO(self._agent["setup"]))))
            spec = saved.spec_in(contents)
            if state is not None and spec.n_arms == state.spec.n_arms:
                policy = state.policy
            else:
                with saved.same_policy(self.path):
                    policy = saved.policy_in(contents, spec, self.given, self._edited)
                    if contents.header["layout"] != _layout(policy):
                        raise ValueError("their states have other fields, shapes or dtypes")
            state = AgentState(spec, policy, [], self._tables)
        if state is not self._state or counts["state"] != self._revisions["state"]:
            state = copy.copy(state)
            state.policy_state = _leaves(self._agent["state"], state.policy)
        vars(state).update({name: counts[name] for name in COUNTS})
        self._state, self._revisions = state, {name: counts[name] for name in self._revisions}
        return state

    def _write(self, state: AgentState, before: AgentState | None) -> dict[str, int]:
        """Write what has changed, and return the revisions that the file will then have."""
        changed = {}
        if before is None or state.spec is not before.spec:
            header, arrays = saved.describe_setup(state.spec, state.policy)
            setup = saved.Contents(header | {"layout": _layout(state.policy)}, arrays)
            np.savez(buffer := io.BytesIO(), **setup.packed())  # type: ignore[arg-type]
            changed["setup"] = buffer.getvalue()
        if before is None or state.policy_state is not before.policy_state:
            changed["state"] = b"".join(np.asarray(x).tobytes() for x in state.policy_state)
        revisions = {name: count + (name in changed) for name, count in self._revisions.items()}
        counts = {name: getattr(state, name) for name in COUNTS}
        changed["counts"] = json.dumps(counts | revisions).encode()
        self._agent.put(list(changed), list(changed.values()))
        return revisions

    @contextlib.contextmanager
    def _begun(self, mode: str) -> Iterator[None]:
        try:
            self._connection.execute(f"BEGIN {mode}")
            yield
            self._connection.execute("COMMIT")
        finally:
            self._connection.rollback()  # which does nothing after a commit

    @contextlib.contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            kind = TimeoutError if _code(error) == sqlite3.SQLITE_BUSY else OSError
            raise kind(f"cannot use {self.path}: {error}. This call has changed nothing") from error
        except sqlite3.DatabaseError as error:
            raise ValueError(
                f"{self.path} is not an agent's database, or is damaged: {error}. For a file that "
                "save wrote, use Agent.load"
            ) from error


class _Table:
    def __init__(self, connection: sqlite3.Connection, name: str) -> None:
        self._connection, self._name = connection, name

    def __iter__(self) -> Iterator[Id]:
        rows = self._connection.execute(f"SELECT key FROM {self._name}").fetchall()
        return (saved.as_tuples(json.loads(key)) for (key,) in rows)

    def __getitem__(self, key: Id) -> bytes:
        if (value := self.get(key)) is None:
            raise sqlite3.DatabaseError(f"it lacks {self._name}[{key!r}]")
        return value

    def get(self, key: Id) -> bytes | None:
        query = f"SELECT value FROM {self._name} WHERE key = ?"
        for (stored,) in self._connection.execute(query, [json.dumps(key)]).fetchall():
            if not isinstance(stored, bytes) or _checksum(value := stored[:-4]) != stored[-4:]:
                raise sqlite3.DatabaseError(f"{self._name}[{key!r}] fails its checksum")
            return value
        return None

    def put(self, keys: Sequence[Id], values: Sequence[bytes]) -> None:
        self._connection.executemany(
            f"INSERT INTO {self._name} VALUES (?, ?) "
            "ON CONFLICT (key) DO UPDATE SET value = excluded.value",
            ((json.dumps(key), x + _checksum(x)) for key, x in zip(keys, values, strict=True)),
        )

    def delete(self, keys: Sequence[Id]) -> None:
        query = f"DELETE FROM {self._name} WHERE key = ?"
        self._connection.executemany(query, ([json.dumps(key)] for key in keys))


def _checksum(value: bytes) -> bytes:
    return zlib.crc32(value).to_bytes(4, "little")


def _code(error: sqlite3.Error) -> int:
    return error.sqlite_errorcode & 0xFF  # without its refinement


def _layout(policy: CompiledPolicy) -> list[str]:
    return [f"{path}: {x.dtype}{x.shape}" for path, x in policy.arrays.items()]


def _leaves(data: bytes, policy: CompiledPolicy) -> Leaves:
    leaves, offset = [], 0
    for like in policy.arrays.values():
        leaves.append(np.frombuffer(data, like.dtype, like.size, offset).reshape(like.shape))
        offset += leaves[-1].nbytes
    return leaves
