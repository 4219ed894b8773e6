"""Reproduces the papers' panels, and offers each as the start of a user's own experiment."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from ..analysis.pulls import require_variable
from ..core import checks
from ..core.instance import Environment
from ..core.policy import Policy
from ..engine.options import in_subfolder
from ..engine.sweep import Sweep
from ..plotting import export, style
from ..storage.files import PathLike, writable_folder
from . import agreement, drawing, panels, schedule
from .agreement import Agreement
from .panels import Panel


class Reproduction(NamedTuple):
    """A panel's runs, their figure, and how they agree with the reference."""

    result: xr.Dataset
    figure: Figure
    agreement: Agreement


def reproduce(
    panel: str,
    *,
    variant: str = "published",
    seeds: int | None = None,
    out: PathLike | None = None,
    policies: Mapping[str, Policy | Sweep] | None = None,
) -> Reproduction:
    """Simulate and draw a panel, and print how it agrees with the reference numbers.

    Args:
        panel: "1a" to "1f" and "2a" to "2f" of De Luisa (2022), or "p1" to "p4" of the poster by
            Juneja et al. (2020).
        variant: "published" follows the replication's code, and "textbook" its formulas.
        seeds: By default, as many as the paper has.
        out: A folder for PANEL.png, PANEL.pdf and PANEL.csv.
        policies: More policies or sweeps of them, by name, to run and draw beside the paper's.
            They take no part in the agreement.

    Examples:
        >>> panel = jb.reproduce("1b", seeds=4)
        1b agrees: largest |z| = ... over 8 points against the published points
        >>> panel.result["policy"].values.tolist()
        ['TS', 'TSC']
    """
    chosen = panels.find(panel)
    _check(variant, seeds)
    _check_added(chosen, policies)
    folder = None if out is None else writable_folder(out)
    result = chosen.simulate(variant, seeds or chosen.seeds, added=policies)
    table, verdict = judged(chosen, variant, result)
    print(f"{chosen.name} {verdict}")
    figure = drawing.draw(style.new_figure(drawing.size_of(chosen)), chosen, variant, result)
    if folder is not None:
        export.write_table(table, folder / f"{chosen.name}.csv")
        export.write_figure(figure, folder, chosen.name)
    return Reproduction(result, figure, verdict)


class Setup(NamedTuple):
    """What a panel simulates. Its first five fields are arguments of `jb.simulate`."""

    env: Environment | Sweep
    policies: dict[str, Policy]
    horizon: int
    seeds: int
    record: int
    name: str
    variant: str

    def plot(self, result: xr.Dataset) -> Figure:
        """Draw any result in the panel's style: over its axis if the result has it, else over t.

        p1 to p4 show `env` beside the curves, so after changing it use `_replace(env=...).plot`.
        """
        paper = panels.find(self.name)
        regret = require_variable(result, paper.regret(self.variant))
        if paper.x in regret.dims:
            result = result.assign_coords(
                {paper.x: result[paper.x].assign_attrs(long_name=paper.x_label)}
            )
        own = paper._replace(
            title=paper.title.partition(",")[0],  # without the sizes, which may have changed
            env=lambda: self.env,
            x=paper.x if paper.x in regret.dims else "t",
        )
        figure = style.new_figure(drawing.size_of(own))
        return drawing.draw(figure, own, self.variant, result, referenced=False)


def panel(name: str, *, variant: str = "published") -> Setup:
    """Return the environment, policies, horizon and seeds of a panel, to add to or to change.

    Args:
        name: "1a" to "1f", "2a" to "2f" or "p1" to "p4".
        variant: "published" follows the replication's code, and "textbook" its formulas.

    Examples:
        >>> paper = jb.panel("2a")
        >>> list(paper.policies), paper.horizon, paper.seeds
        (['TS', 'TSC', 'TSMax', 'UCB1', 'UCBC'], 3000, 100)
        >>> env = jb.envs.bernoulli([0.3, 0.5, 0.6])
        >>> result = jb.simulate(env, {"TS": paper.policies["TS"]}, horizon=100, seeds=8)
        >>> paper.plot(result).axes[0].get_title("left")
        '2a  k-means (published)'
    """
    paper = panels.find(name)
    chosen = paper.policies(checks.choice("variant", variant, panels.VARIANTS))
    return Setup(paper.env(), chosen, paper.horizon, paper.seeds, paper.record, paper.name, variant)


def reproduce_many(
    names: Sequence[str],
    variant: str,
    seeds: int | None,
    out: PathLike,
    announce: Callable[[str, Agreement], None],
    **options: Any,
) -> None:
    """Write the panels, by default all, and each composed figure whose panels are among them."""
    chosen = {panel.name: panel for panel in map(panels.find, names or panels.PANELS)}
    _check(variant, seeds)
    folder = writable_folder(out)
    composed: dict[str, drawing.ComposedFigure] = {}

    def write(panel: Panel, result: xr.Dataset, table: pd.DataFrame) -> None:
        export.write_table(table, folder / f"{panel.name}.csv")
        if (letter := panel.name[0]) not in composed:
            composed[letter] = drawing.ComposedFigure(letter, folder)
        composed[letter].write(panel, variant, result)

    results = schedule.simulated(list(chosen.values()), variant, seeds, **options)
    drawn = []
    # Drawing keeps only one core busy, so it goes on beside the simulations.
    with ThreadPoolExecutor(1) as painter, contextlib.closing(results):
        for panel, result in zip(chosen.values(), results, strict=True):
            table, verdict = judged(panel, variant, result, **options)
            announce(panel.name, verdict)
            drawn.append(painter.submit(write, panel, result, table))
            for done in filter(Future.done, drawn):
                done.result()  # a full disk stops the run now
        for future in drawn:
            future.result()


def judged(
    panel: Panel, variant: str, result: xr.Dataset, **options: Any
) -> tuple[pd.DataFrame, Agreement]:
    def rerun(names: list[str]) -> pd.DataFrame:
        fresh = range(result.sizes["seed"], 11 * result.sizes["seed"])
        kept = in_subfolder(options, "-".join([panel.name, variant, *names]))
        return agreement.table(panel, variant, panel.simulate(variant, fresh, names, **kept))

    table = agreement.table(panel, variant, result)
    papers = table[table["policy"].isin(panel.policy_names)]
    return table, agreement.judge(panel, variant, papers, rerun)


def _check(variant: str, seeds: int | None) -> None:
    checks.choice("variant", variant, panels.VARIANTS)
    if seeds is not None:
        checks.integer("seeds", seeds)


def _check_added(panel: Panel, added: Mapping[str, Policy | Sweep] | None) -> None:
    if added is not None and not isinstance(added, Mapping):
        raise TypeError(
            'policies must be a dict of names, such as {"KL-UCB": jb.policies.kl_ucb()}'
        )
    if taken := [name for name in added or () if name in panel.policy_names]:
        raise ValueError(f"panel {panel.name} has a policy called {taken[0]!r}: rename yours")
