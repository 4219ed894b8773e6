"""The engine's programs are kept on disk once `cache_programs` asks for it.

JAX's own cache would spare compiling, but finds its entries by tracing, which then takes most of
the time. These are found by the engine's keys.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import platform
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from .calls import tracer
from .describe import digest
from .files import atomic

MAX_BYTES = 500_000_000

_folder: Path | None = None


def keep_in(folder: Path) -> None:
    global _folder
    _folder = folder


def is_on() -> bool:
    return _folder is not None


def load(key: Any) -> Any:
    """Return the value kept under `key`, or None if there is none or it is damaged."""
    if _folder is None:
        return None
    path = _path(_folder, key)
    try:
        stored = path.read_bytes()
        path.touch()
    except OSError:
        return None
    return (
        pickle.loads(stored[32:]) if hashlib.sha256(stored[32:]).digest() == stored[:32] else None
    )


def save(key: Any, value: Any) -> None:
    """Keep a value, and drop the oldest to make room. A failure to write stops no run."""
    if _folder is None:
        return
    content, size = pickle.dumps(value), 0
    with contextlib.suppress(OSError):
        with atomic(_path(_folder, key)) as file:
            file.write(hashlib.sha256(content).digest() + content)
        entries = [(path.stat(), path) for path in _folder.glob("*.memo")]
        for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
            if (size := size + status.st_size) > MAX_BYTES:
                path.unlink()


def _path(folder: Path, key: Any) -> Path:
    return folder / f"{digest([key, _machine()])}.memo"


@functools.cache
def _machine() -> list[Any]:
    """List what native code depends on, since home folders are shared between machines."""
    vectors = np.show_config("dicts")["SIMD Extensions"]
    return [tracer(), version("jaxlib"), platform.machine(), vectors, os.environ.get("XLA_FLAGS")]
