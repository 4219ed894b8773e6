"""Tasks run on threads in a way that Ctrl-C can stop on every system."""

from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import Any

from .settings import inherited

_POLL_SECONDS = 0.1  # on Windows, a wait with no timeout ignores Ctrl-C


def each(
    function: Callable[[Any], Any],
    tasks: Iterable[Any],
    n_threads: int,
    on_exit: Callable[[], None] = lambda: None,
) -> list[Any]:
    """Apply `function` to each task. `on_exit` should tell those that are under way to stop."""
    pool, function = ThreadPoolExecutor(n_threads), inherited(function)
    try:
        futures = [pool.submit(function, task) for task in tasks]
        waiting = set(futures)
        while waiting:
            done, waiting = wait(waiting, _POLL_SECONDS, FIRST_EXCEPTION)
            for future in done:
                future.result()
        return [future.result() for future in futures]
    finally:
        on_exit()
        pool.shutdown(cancel_futures=True)
