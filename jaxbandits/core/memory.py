"""The memory of the host that this process may use."""

import contextlib
from pathlib import Path

import psutil

_CGROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIPS = Path("/proc/self/cgroup")
_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}  # in versions 2 and 1


def total() -> int:
    """Return the host's bytes, or fewer if a container or a Slurm job is limited to that."""
    return min([psutil.virtual_memory().total, *_limits()])


def available() -> int:
    """Return the bytes that are free on the host, up to any limit on this process."""
    return min([psutil.virtual_memory().available, *_limits()])


def _limits() -> list[int]:
    """List the limits of the process's control groups, and of all the groups above those."""
    limits = []
    for line in _MEMBERSHIPS.read_text().splitlines() if _MEMBERSHIPS.exists() else ():
        _, controller, group = line.split(":", 2)
        if controller in _LIMIT_FILES:
            own = Path(group.lstrip("/"))
            for folder in (own, *own.parents):
                path = _CGROUPS / controller / folder / _LIMIT_FILES[controller]
                with contextlib.suppress(OSError, ValueError):  # a hidden group, or "max"
                    limits.append(int(path.read_text()))
    return limits
