"""Plays policies on standard problems, beside the baselines that a referee would ask for."""

import contextlib
import hashlib
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from ..core import checks
from ..core.instance import Environment
from ..core.policy import Policy
from ..core.sweeps import cells_of
from ..core.wrapper import as_policy
from ..engine.options import Options
from ..engine.sweep import Sweep, in_words
from ..tasks.simulate import compile_ahead, simulate
from . import statistics
from .problems import ScorecardProblem, standard_problems
from .selection import span_of
from .tables import Table
from .tuning import Seeds, in_revisable_subfolder

_LEVEL = 0.95


class _Row(NamedTuple):
    regret: float = np.nan
    low: float = np.nan
    high: float = np.nan
    best: str = ""
    ratio: float = np.nan
    ratio_low: float = np.nan
    ratio_high: float = np.nan
    note: str = ""


def scorecard(
    policies: Policy | Sweep | Mapping[str, Policy | Sweep],
    *,
    problems: Sequence[str] | Mapping[str, ScorecardProblem | tuple | dict] | None = None,
    seeds: Seeds = 64,
    **options: Any,
) -> pd.DataFrame:
    """Find where a policy wins and where it loses, on 15 standard problems.

        ratio = the policy's mean final regret / that of the problem's best baseline

    The baselines are played on the same seeds, and the best has the least mean regret on them. The
    95% interval of a ratio is paired by seed, by Fieller's method, and holds for that row alone.
    `jb.plot` draws the card, and `analysis.to_latex` writes it.

    Args:
        policies: A policy, a sweep of them, or a dict of those by name.
        problems: The names of some of `analysis.standard_problems()`, or a dict like that one, from
            names to `(env, horizon, baselines)` with a source as an optional fourth.
        seeds: A count, which means 0, 1, 2, ..., or the seed values.
        options: `folder`, `memory`, `devices`, `client`, `progress` and `trust_folder`, as in
            `simulate`. A folder keeps all finished runs, and a policy that has changed is played
            anew.

    Returns:
        A row for each problem and policy, with the `regret` and its interval (`low`, `high`), the
        `best` baseline, and the `ratio` to it with its interval (`ratio_low`, `ratio_high`). Where
        the policy refuses the problem or fails on it, the numbers are NaN and `note` says why.
        For a whole traceback, pass that problem's `env` to `simulate`.

    Examples:
        >>> card = jb.scorecard({"UCB1": jb.policies.ucb1()}, problems=["ten arms"], seeds=8)
        >>> card[["regret", "best", "ratio"]].round(1)
                         regret best  ratio
        problem  policy
        ten arms UCB1     593.6   TS    3.9
    """
    for name in options:
        checks.choice("option", name, Options._fields)
    chosen, listed = named_policies(policies), _problems(problems)
    checks.integer("the number of seeds", len(checks.seeds(seeds)), low=2)
    shows_progress, rows = options.pop("progress", True), {}
    is_elsewhere = options.get("client") is not None or options.get("devices") is not None
    with _compiling_baselines([] if is_elsewhere else list(listed.values()), seeds):
        for number, (title, problem) in enumerate(listed.items(), start=1):
            step = f"[{number}/{len(listed)}] {title}"
            settings = in_revisable_subfolder(options, _folder_name(title))
            settings = settings | {"seeds": seeds, "progress": shows_progress and step}
            for name, row in _rows(problem, chosen, **settings):
                rows[title, name] = row
                if shows_progress:
                    outcome = row.note or f"{row.ratio:.2f} times the regret of {row.best}"
                    print(f"{step}, {name}: {outcome}", file=sys.stderr, flush=True)
    card = Table(rows.values(), pd.MultiIndex.from_tuples(rows, names=["problem", "policy"]))
    card.attrs.update(level=_LEVEL, sources={name: x.source for name, x in listed.items()})
    return card


@contextlib.contextmanager
def _compiling_baselines(problems: list[ScorecardProblem], seeds: Seeds) -> Iterator[None]:
    """Compile in the background, since compiling is most of the wait and takes only one core."""
    compilers = ThreadPoolExecutor(2)
    try:
        for env, horizon, baselines, _ in problems[1:]:
            compilers.submit(compile_ahead, env, baselines, horizon=horizon, seeds=seeds, record=1)
        yield
    finally:
        compilers.shutdown(cancel_futures=True)


def _rows(
    problem: ScorecardProblem, policies: dict[str, Policy], **options: Any
) -> Iterator[tuple[str, _Row]]:
    """Play the baselines, and then each policy by itself, so that one failure stops no other."""

    def regrets(chosen: Mapping[str, Policy]) -> xr.DataArray:
        result = simulate(problem.env, chosen, horizon=problem.horizon, record=1, **options)
        return result["regret"].isel(t=-1)

    baselines = regrets(problem.baselines)
    best = baselines.sel(policy=baselines.mean("seed").idxmin("policy").item())
    for name, policy in policies.items():
        try:
            own = regrets({name: policy})
        except OSError:  # such as a full disk, which is not the policy's doing
            raise
        except Exception as error:
            yield name, _Row(best=best["policy"].item(), note=_reason(error, name))
        else:
            yield name, _compared(own.isel(policy=0), best)


def _compared(regret: xr.DataArray, best: xr.DataArray) -> _Row:
    own, base, name = regret.values, best.values, best["policy"].item()
    low, high = map(float, statistics.interval(own, _LEVEL, span_of(regret)))
    row = _Row(own.mean(), low, high, name)
    if base.mean() <= 0:
        return row._replace(note=f"no ratio, since {name} has a regret of {base.mean():.3g}")
    least, most = statistics.ratio_interval(own, base, _LEVEL)
    if min(own.min(), base.min()) >= 0:
        least = max(least, 0)
    return row._replace(ratio=own.mean() / base.mean(), ratio_low=least, ratio_high=most)


def _reason(error: Exception, policy: str) -> str:
    """Return the first paragraph of an error, without the policy's name, which the row has."""
    text = " ".join(str(error).partition("\n\n")[0].split()).removeprefix(f"policy {policy!r} ")
    return text if text and type(error) is ValueError else f"{type(error).__name__}: {text}"


def named_policies(given: Policy | Sweep | Mapping[str, Policy | Sweep]) -> dict[str, Policy]:
    """Name each policy, and each cell of a sweep."""
    named, found = given if isinstance(given, Mapping) else {"policy": given}, {}
    if not named or not all(isinstance(name, str) and name.strip() for name in named):
        raise ValueError('give a policy, or a dict of named ones, such as {"mine": MyRule()}')
    for name, policy in named.items():
        grid = policy if isinstance(policy, Sweep) else Sweep({}, [policy])
        for labels, cell in zip(cells_of(grid.axes), grid.cells, strict=True):
            found[f"{name}, {in_words(labels)}" if labels else name] = as_policy(cell)
    return found


def _problems(given: Sequence[str] | Mapping[str, Any] | None) -> dict[str, ScorecardProblem]:
    if not isinstance(given, Mapping):
        standard = standard_problems()
        names = standard if given is None else [given] if isinstance(given, str) else given
        given = {checks.choice("problem", name, standard): standard[name] for name in names}
    if not given:
        raise ValueError("problems is empty: name some, or leave it out for the standard ones")
    return {str(name): _checked(name, problem) for name, problem in given.items()}


def _checked(name: str, given: Any) -> ScorecardProblem:
    """Check a user's problem, before the long work on the others."""
    try:
        problem = ScorecardProblem(**given) if isinstance(given, dict) else ScorecardProblem(*given)
        has_baselines = isinstance(problem.baselines, Mapping) and bool(problem.baselines)
    except TypeError:
        has_baselines = False
    if not (has_baselines and isinstance(problem.env, Environment)):
        raise TypeError(
            f"the problem {name!r} must be an environment, a horizon and a dict of baselines, as "
            'in (jb.envs.bernoulli([0.4, 0.6]), 1000, {"TS": jb.policies.ts()})'
        )
    checks.integer(f"the horizon of {name!r}", problem.horizon, high=checks.MAX_ROUNDS)
    return problem._replace(baselines=named_policies(problem.baselines))


def _folder_name(problem: str) -> str:
    digest = hashlib.sha256(problem.encode(errors="replace")).hexdigest()[:8]
    return f"{re.sub('[^a-z0-9]+', '-', problem.lower())[:40]}-{digest}"
