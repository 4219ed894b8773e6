"""Simulates many panels quickly: it compiles ahead, and joins panels that are alike."""

from collections import defaultdict
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import xarray as xr

from ..core.instance import Environment
from ..engine.compile import forget
from ..engine.options import in_subfolder
from ..engine.plan import environments
from ..engine.sweep import Sweep
from ..storage import cache
from ..storage.describe import describe, digest
from ..tasks.simulate import compile_ahead
from .panels import Panel

# These differ only in their instances. As one sweep they compile once, and fill their lanes.
_FAMILIES = (("1a", "1b", "1d", "1e"), ("2a", "2b"), ("2d", "2e", "2f"), ("p1", "p2", "p3"))
_COMPILING_THREADS = 2  # one traces in Python while the other is in XLA


def simulated(
    panels: Sequence[Panel], variant: str, seeds: int | None, **options: Any
) -> Generator[xr.Dataset, None, None]:
    """Yield each panel's runs, which are those that it has when it is simulated alone."""
    if any(options.values()):  # these give each panel a folder, or change its shapes or machine
        for panel in panels:
            own = in_subfolder(options, f"{panel.name}-{variant}")
            yield panel.simulate(variant, seeds or panel.seeds, **own)
        return
    joined = {panel.name: _with_family(panel, panels) for panel in panels}
    compilers, results = ThreadPoolExecutor(_COMPILING_THREADS), {}
    last_with = {panel.policy_names: panel for panel in panels}
    ahead = defaultdict(list)  # by the names of the policies
    try:
        for whole in {whole.name: whole for whole in joined.values()}.values():
            keys = compilers.submit(_compiled, whole, variant, seeds or whole.seeds)
            ahead[whole.policy_names].append(keys)
        for panel in panels:
            if (whole := joined[panel.name]).name not in results:
                results[whole.name] = whole.simulate(variant, seeds or panel.seeds)
            yield _part(results[whole.name], panel)
            if panel is last_with[panel.policy_names]:  # a panel's programs take about 50 MB
                forget(key for keys in ahead[panel.policy_names] for key in keys.result())
    finally:
        compilers.shutdown(wait=False, cancel_futures=True)


def _compiled(panel: Panel, variant: str, seeds: int) -> list[str]:
    """Return the keys of a panel's programs. They are kept, as finding them draws its instances."""

    def find() -> list[str]:
        env, chosen = panel.env(), panel.policies(variant)
        return compile_ahead(env, chosen, horizon=panel.horizon, seeds=seeds, record=panel.record)

    return cache.remembered(["programs of a panel", panel.name, variant, seeds], find)


def _cells(panel: Panel) -> list[tuple[str, Environment]]:
    """Label each of a panel's environments by a digest of its settings."""
    return [(digest(describe(cell)), cell) for cell in environments(panel.env()).cells]


def _with_family(panel: Panel, panels: Sequence[Panel]) -> Panel:
    """Join it with its family among `panels`, on one axis that has each of their cells once."""
    names = next((names for names in _FAMILIES if panel.name in names), [panel.name])
    family = [other for other in panels if other.name in names]
    cells = dict(cell for other in family for cell in _cells(other))
    env, name = Sweep({"cell": [*cells]}, [*cells.values()]), ", ".join(x.name for x in family)
    return panel._replace(name=name, env=lambda: env, x="t", x_label="rounds")


def _part(result: xr.Dataset, panel: Panel) -> xr.Dataset:
    """Take a panel's own cells of the joined result, and put them on its own axes."""
    sizes = panel.sizes()
    labels = sizes.copy(data=np.reshape([label for label, _ in _cells(panel)], sizes.shape))
    part = result.sel(cell=labels).drop_vars("cell")
    part[panel.x].attrs["long_name"] = panel.x_label
    return part
