"""Runs an experiment file, and writes what it gives."""

import contextlib
import re
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd
import xarray as xr

from .. import analysis
from ..core.instance import Environment
from ..engine.sweep import Sweep
from ..plotting import export
from ..plotting.curves import plot
from ..plotting.series import TooManySeries
from ..plotting.style import MOST_SERIES, TrueTypeFigure
from ..storage.files import save
from ..tasks.identify import identify
from ..tasks.replay import replay
from ..tasks.simulate import simulate
from . import decisions, verdicts
from .experiment import Experiment, axes_of
from .output_folder import replacing
from .text import blamed

Result = TypeVar("Result")
Options = dict[str, object]  # of the command line, such as the folder


def run_experiment(experiment: Experiment, out: Path, **options: object) -> None:
    """Write the results to `out`, and print the tables, a verdict and where the files are."""
    run = {
        "simulate": _simulate,
        "identify": _identify,
        "operating_characteristics": _judge_designs,
        "replay": _replay,
        "decide": _decide,
    }[experiment.task]
    with replacing(out, experiment.path) as draft:
        verdict = run(experiment, draft, options)
        names = sorted(file.name for file in draft.iterdir() if file.suffix != ".pdf")
    print(f"\n{verdict}\nWrote the results to {out}: {', '.join(names)}")


def _result(task: Callable[..., Result], experiment: Experiment, options: Options) -> Result:
    with blamed(experiment.path):
        return task(experiment.env, experiment.policies, **experiment.settings, **options)


def _report(title: str, table: pd.DataFrame, path: Path, shown: np.ndarray | None = None) -> None:
    export.write_table(table, path)
    print(f"\n{title}")
    table = table if shown is None else table.loc[:, shown]
    print(table.to_string(float_format="{:.5g}".format, max_rows=60, index=False))


def _stacked(result: xr.Dataset, experiment: Experiment, *names: str) -> pd.DataFrame:
    """Put the summaries of several variables in one table."""
    tables = [_flat(analysis.summary(result, y=y), experiment, variable=y) for y in names]
    table = pd.concat(tables)
    if "few_runs_carry_mean" in table:
        table["few_runs_carry_mean"] = table["few_runs_carry_mean"].eq(True)
    return table.fillna({"unstopped": tables[-1].get("unstopped", 0)})


def _identify(experiment: Experiment, out: Path, options: Options) -> str:
    result = _result(identify, experiment, options)
    save(result, out / "result.nc")
    print(_in_words(experiment.env))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* have not stopped")  # identify has said so
        table = _stacked(result, experiment, "stopped", "correct", "simple_regret", "stopped_at")
        title = "Naming the best arm, with the 95% interval of each mean:"
        _report(title, table, out / "summary.csv")
        times = result["stopped_at"]
        is_race = (result["stopped"] != 0).all() and times.min() < times.max()
        return verdicts.of_runs(result, experiment, "stopped_at" if is_race else "correct")


def _judge_designs(experiment: Experiment, out: Path, options: Options) -> str:
    table = _flat(_result(analysis.operating_characteristics, experiment, options), experiment)
    print(_in_words(experiment.env))
    title = "Operating characteristics; the file also has their Monte Carlo errors:"
    _report(title, table, out / "summary.csv", ~table.columns.str.endswith("_se"))
    return verdicts.of_designs(table)


def _decide(experiment: Experiment, out: Path, options: Options) -> str:
    with blamed(experiment.path):
        table = analysis.decide(experiment.env, **experiment.settings)
    _report(decisions.title_of(table), decisions.with_counts(table), out / "summary.csv")
    return table.attrs["verdict"]


def _replay(experiment: Experiment, out: Path, options: Options) -> str:
    log, settings, estimates = experiment.env, dict(experiment.settings), []
    print(f"The log has {len(log.action):,} rows and {len(log.arms):,} arms.")
    for name, target in settings.pop("targets", {}).items():
        with blamed(f"{experiment.path}: in targets.{name}"):
            estimates.append(analysis.off_policy(log, target).reset_index())
        estimates[-1].insert(0, "target", name)
    result = _result(replay, experiment._replace(settings=settings), options)
    save(result, out / "result.nc")
    if estimates:
        _report("Fixed targets, with 95% intervals:", pd.concat(estimates), out / "targets.csv")
    title = "Mean reward of the rows kept, and their number, with 95% intervals:"
    with blamed(experiment.path):
        _report(title, _stacked(result, experiment, "value", "matched"), out / "summary.csv")
        return verdicts.of_runs(result, experiment, "value")


def _simulate(experiment: Experiment, out: Path, options: Options) -> str:
    result = _result(simulate, experiment, options)
    save(result, out / "result.nc")
    print(_in_words(experiment.env))
    summary = _flat(analysis.summary(result), experiment)
    regret = result["regret"].attrs["long_name"]
    title = f"{regret[0].upper()}{regret[1:]} after {int(result.t[-1]):,} rounds, "
    title += "with the 95% interval of the mean:"
    _report(title, summary, out / "summary.csv")
    if result.sizes["policy"] > 1 and result.sizes["seed"] > 1:
        baseline = next(iter(experiment.policies))
        comparison = _flat(analysis.compare(result, baseline), experiment, baseline=baseline)
        title = f"Each policy's regret less that of {baseline}, paired by seed:"
        _report(title, comparison, out / "comparison.csv", comparison.columns != "baseline")
    _draw(result, experiment, out)
    return verdicts.of_runs(result, experiment, "regret")


def _draw(result: xr.Dataset, experiment: Experiment, out: Path) -> None:
    def write(stem: str, draw: Callable[..., object], *args: object, **options: object) -> None:
        figure = TrueTypeFigure((8, 4.5), layout="constrained")
        try:
            draw(*args, ax=figure.subplots(), **options)
        except TooManySeries:
            print(f"Left out {stem}.png: it would have more than {MOST_SERIES} series.")
        else:
            export.write_figure(figure, out, stem)

    write("regret", plot, result)
    write("spread", analysis.plot_spread, result)
    axes = [str(dim) for dim in result["regret"].dims[1:-2]]
    for number, axis in enumerate(axes, start=1):
        part = axis if _in_file_name(axis) == axis else f"{number}-{_in_file_name(axis)}"
        write(f"regret-by-{part}", plot, result, axis)
    if len(axes) == 2:
        for number, name in enumerate(experiment.policies, start=1):
            stem = f"heatmap-{number}-{_in_file_name(name)}"
            write(stem, analysis.plot_heatmap, result.sel(policy=[name]), *axes)
    if not isinstance(env := experiment.env, Sweep):
        with contextlib.suppress(ValueError):  # duels and some other arms have no means to draw
            write("instance", analysis.plot_instance, env, horizon=int(result["t"][-1]))


def _flat(table: pd.DataFrame, experiment: Experiment, **constants: str) -> pd.DataFrame:
    """Turn the index into columns, and keep one row for a policy along an axis that it lacks."""
    policies = experiment.policies
    shared = axes_of(experiment.env, policies.get(constants.get("baseline", "")))
    optional = set(axes_of(*policies.values())).difference(shared)
    lacks = {name: optional.difference(axes_of(policy)) for name, policy in policies.items()}
    names = table.index.get_level_values("policy")
    columns: dict[str, object] = {"policy": names, **constants}
    for place, axis in enumerate(table.index.names[1:], start=1):
        title, labels = axis, [table.index.levels[place][code] for code in table.index.codes[place]]
        while title in table.columns or title in columns:  # such as sd
            title += "_axis"
        pairs = zip(names, labels, strict=True)
        columns[title] = pd.Series(
            ["" if axis in lacks[name] else x for name, x in pairs], dtype=object
        )
    index = pd.DataFrame(columns)
    return pd.concat([index, table.reset_index(drop=True)], axis=1)[~index.duplicated()]


def _in_file_name(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "_", name)[:40]


def _in_words(env: Environment | Sweep) -> str:
    """Describe the arms and clusters, so that a column wrongly taken for clusters shows."""
    first = env.cells[0] if isinstance(env, Sweep) else env
    problem = first.instance().problem
    subject = "The first cell" if isinstance(env, Sweep) else "The environment"
    words = f"{subject} has {problem.n_arms:,} arms"
    if problem.tree is None or not (depth := problem.tree.extent.depth):
        return f"{words} and no clusters."
    levels = f", {depth} levels deep" if depth > 1 else ""
    return f"{words} in {problem.tree.n_children[0]:,} clusters{levels}."
