"""A call may use these devices and cores, and this much memory."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
from dask.system import cpu_count as cores
from dask.utils import parse_bytes
from rich.filesize import decimal as in_words

from ..core import checks, memory


class Hardware(NamedTuple):
    devices: tuple[Any, ...]
    is_cpu: bool
    threads: int  # that call the program side by side

    def in_words(self) -> str:
        return f"{len(self.devices)} x {self.devices[0].device_kind}"

    def default_budget(self) -> int:
        """Return half of the bytes that are free on the host, or on a device if it has fewer."""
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


def require_fit(what: str, need: int, budget: int) -> None:
    if need > budget:
        raise ValueError(
            f"{what} needs about {in_words(need)}, and the memory budget is {in_words(budget)}. "
            "Use fewer arms or recorded rounds, or raise memory= if the machine has more."
        )


def budget_in_bytes(size: float | str) -> int:
    """Read a number of bytes, or a text such as "2GB" or "512 MiB"."""
    if isinstance(size, str):
        try:
            size = parse_bytes(size)
        except ValueError:
            raise ValueError(
                f"memory must be a number of bytes or a size such as '2GB', got {size!r}"
            ) from None
    return int(checks.positive("memory", size))
