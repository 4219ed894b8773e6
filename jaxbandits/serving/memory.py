"""An agent's state in the memory of one process."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence

from .inputs import Id
from .state import AgentState, Tables

# Each change of a table in the present transaction, with the values that it replaced.
_Changes = list[tuple["_Table", Sequence[Id], list[bytes | None]]]


class Memory:
    """Keeps a state in this process, for one thread at a time.

    Args:
        make: Makes the state, given the empty tables that it is to use.
    """

    def __init__(self, make: Callable[[Tables], AgentState]) -> None:
        self._lock, self._changes = threading.Lock(), _Changes()
        self._state = make(Tables(*(_Table(self._changes) for _ in Tables._fields)))
        self._changes.clear()

    @contextlib.contextmanager
    def transaction(self, *, writes: bool = True) -> Iterator[AgentState]:
        """Give the state, and put it back as it was if the block raises."""
        with self._lock:
            before = vars(self._state).copy()
            try:
                yield self._state
            except BaseException:
                vars(self._state).update(before)
                for table, keys, values in reversed(self._changes):
                    table.restore(keys, values)
                raise
            finally:
                self._changes.clear()


class _Table(dict[Id, bytes]):
    def __init__(self, changes: _Changes) -> None:
        self._changes = changes

    def put(self, keys: Sequence[Id], values: Sequence[bytes]) -> None:
        self._changes.append((self, keys, list(map(self.get, keys))))
        self.update(zip(keys, values, strict=True))

    def delete(self, keys: Sequence[Id]) -> None:
        self._changes.append((self, keys, list(map(self.get, keys))))
        for key in keys:
            self.pop(key, None)

    def restore(self, keys: Sequence[Id], values: list[bytes | None]) -> None:
        for key, value in zip(keys, values, strict=True):
            if value is None:
                self.pop(key, None)
            else:
                self[key] = value
