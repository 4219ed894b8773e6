"""Compiled programs can be kept on disk, so that later processes start sooner."""

import os
from pathlib import Path

import jax

from ..numerics.experimental import compilation_cache
from . import memo
from .files import PathLike, writable_folder

MAX_CACHE_BYTES = 500_000_000  # of JAX's entries; with the engine's own, 1 GB
_UNBOUNDED = -1


def cache_programs(folder: PathLike | None = None) -> None:
    """From now on, keep what JAX compiles on disk, so that later processes start sooner.

    This turns on JAX's persistent cache, which is a global setting. The folder holds at most 1 GB,
    unless `jax_compilation_cache_max_size` changes JAX's half, and drops what was used longest ago.
    A damaged entry is compiled again, and the folder is always safe to delete.

    Args:
        folder: By default `~/.cache/jaxbandits`, or the cache that JAX was already given, whose
            size is then left as it was set. Whoever can write to it can run code as you.

    Examples:
        >>> jb.cache_programs("programs")
    """
    settings = jax.config.values
    if folder is None and (existing := settings["jax_compilation_cache_dir"]):
        if "://" not in existing:  # JAX can also use a bucket
            memo.keep_in(writable_folder(existing).resolve())
    else:
        if folder is None:
            folder = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "jaxbandits")
        memo.keep_in(folder := writable_folder(folder).resolve())
        compilation_cache.set_cache_dir(str(folder))
        if settings["jax_compilation_cache_max_size"] == _UNBOUNDED:
            jax.config.update("jax_compilation_cache_max_size", MAX_CACHE_BYTES)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    compilation_cache.reset_cache()  # JAX reads these settings once, and may have done so
