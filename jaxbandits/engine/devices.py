"""The devices, cores and memory that a call may use."""

import math
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax

from ..core import checks, memory

_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}
_CGROUP = Path("/sys/fs/cgroup")
_QUOTA_FILES = (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"])  # versions 2 and 1


class Hardware(NamedTuple):
    devices: tuple[Any, ...]
    is_cpu: bool
    threads: int  # that call the program side by side

    def in_words(self) -> str:
        return f"{len(self.devices)} x {self.devices[0].device_kind}"

    def default_budget(self) -> int:
        """Half of what is free, on the host and on a device."""
        free = memory.available()
        stats = self.devices[0].memory_stats() or {}
        if "bytes_limit" in stats:
            free = min(free, stats["bytes_limit"] - stats.get("bytes_in_use", 0))
        return free // 2


def find(devices: Sequence[Any] | None = None) -> Hardware:
    devices = tuple(_default_devices() if devices is None else devices)
    if not devices or not all(isinstance(device, jax.Device) for device in devices):
        raise ValueError(f"devices must be a list such as jax.local_devices(), got {devices!r}")
    # A kernel runs on the thread that calls it, so one CPU device needs a caller for each core.
    is_cpu = devices[0].platform == "cpu"
    return Hardware(devices, is_cpu, cores() if is_cpu and len(devices) == 1 else 1)


def _default_devices() -> Sequence[Any]:
    chosen = jax.default_device.value  # a device, a platform's name, or None
    return [chosen] if isinstance(chosen, jax.Device) else jax.local_devices(backend=chosen)


def cores() -> int:
    """Those that the process may run on, and no more than its container's quota."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    for names in _QUOTA_FILES:
        try:
            quota, period = map(int, " ".join((_CGROUP / x).read_text() for x in names).split())
        except (OSError, ValueError):  # no such files, or "max"
            continue
        if quota > 0:
            return min(count or 1, math.ceil(quota / period))
    return count or 1


def require_fit(what: str, need: int, budget: int) -> None:
    if need > budget:
        raise ValueError(
            f"{what} needs about {in_words(need)}, and the memory budget is {in_words(budget)}. "
            "Use fewer arms or recorded rounds, or raise memory= if the machine has more."
        )


def parse_bytes(size: float | str) -> int:
    """A number of bytes, or a text such as "2GB" or "512 MiB"."""
    if isinstance(size, str):
        if not (match := re.fullmatch(r"\s*(\d+\.?\d*)\s*(?:([kmgt])(i?))?b?\s*", size.lower())):
            raise ValueError(
                f"memory must be a number of bytes or a size such as '2GB', got {size!r}"
            )
        number, prefix, binary = match.groups("")
        size = float(number) * (1024 ** list(_UNITS).index(prefix) if binary else _UNITS[prefix])
    return int(checks.positive("memory", size))


def in_words(n_bytes: float) -> str:
    prefix = max(
        (p for p, unit in _UNITS.items() if unit <= n_bytes), key=_UNITS.__getitem__, default=""
    )
    return f"{n_bytes / _UNITS[prefix]:,.1f} {prefix.upper()}B"
