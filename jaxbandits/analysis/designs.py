"""How often an experiment's design misleads, over many simulated experiments."""

import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import jax
import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtri

from ..core import checks
from ..core.errors import explained, with_short_tracebacks
from ..core.instance import Environment
from ..core.policy import Policy
from ..core.sweeps import Sweep
from ..engine.execute import execute
from ..engine.options import Options
from ..engine.plan import Plan, make_plan
from ..loop.record import Findings
from ..policies.deciding.probabilities import WithProbabilities
from ..policies.deciding.requirements import wrappable
from ..storage.files import PathLike
from ..tasks.findings.estimates import Estimates
from ..tasks.identify import require_decidable, unstopped_in_words
from ..tasks.simulate import Policies
from .ab_test import ALTERNATIVES
from .statistics import require_level

if TYPE_CHECKING:
    from distributed import Client

ESTIMATORS = ("plain", "weighted")
_FRACTIONS = ("false_positives", "power", "coverage", "stopped", "no_estimate")
_ROUNDING = 1e-5  # of sums in float32, relative to their terms


@with_short_tracebacks
def operating_characteristics(
    env: Environment | Sweep,
    policies: Policies,
    *,
    horizon: int,
    seeds: int | Sequence[int] | np.ndarray = 10_000,
    level: float = 0.95,
    control: int | str = 0,
    alternative: str = "greater",
    folder: PathLike | None = None,
    memory: int | str | None = None,
    devices: Sequence[jax.Device] | None = None,
    client: "Client | None" = None,
    progress: bool | str = True,
    trust_folder: bool = False,
) -> pd.DataFrame:
    """Simulate experiments that assign arms by each policy, and give their error rates.

    An experiment ends at the horizon, or when its policy stops. Each arm then gets an estimate and
    an interval at `level`, and is compared with `control` in a z-test of size 1 - `level`, which
    is shared equally among the comparisons. There are two estimators:

    - `plain`: the sample mean, with the sample's variance over n.
    - `weighted`: Σh·G / Σh, with the variance Σh²(G − estimate)² / (Σh)². Here e is the arm's
      probability, m its mean so far, G = m + 1{played}·(r − m)/e, and h = √e. Before an arm's first
      pull, m is the mean of all rewards. Before any reward it is the middle of their range, and
      with no range those rounds have no weight.

    The probabilities e are exact for `uniform`, `epsilon_greedy`, `exp3` and `gradient_bandit`
    played flat, for `clipped`, and in feedback batches for the policies that can play those in
    bulk. Any other policy makes each choice 64 times, of which the real choice is one, so that
    their frequencies add noise to G but no bias. In bulk, m is renewed at least once a batch.

    The other arguments are those of `simulate`.

    Args:
        control: An arm's index or name.
        alternative: "greater" asks whether an arm beats the control, and "two-sided" if it differs.

    Returns:
        A row for each policy, cell and `estimator`, with these columns. All but the last have their
        Monte Carlo standard error as `..._se`.

        - `false_positives`, `power`: the fraction of experiments that find an effect for an arm
          that has none, and for one that has one. Each is NaN if there is no such arm.
        - `bias`, `coverage`: the estimates less the true means, and how often intervals hold those.
        - `best_share`, `reward`, `rounds`: the fraction of pulls on a best arm, an experiment's
          total reward, and its length.
        - `stopped`: the fraction that the horizon did not cut short.
        - `no_estimate`: the fraction in which an arm had under two pulls. It then counts as not
          covered, and shows no effect.
        - `probability_error`: the root mean square error of the probabilities, 0 if they are exact.

    Examples:
        >>> env, split = jb.envs.bernoulli([0.3, 0.5]), jb.policies.uniform()
        >>> table = jb.analysis.operating_characteristics(env, split, horizon=148)
        >>> table["power"].round(1).tolist()
        [0.8, 0.8]

    Hadad, Hirshberg, Zhan, Wager and Athey (2021).
    """
    require_level(level)
    two_sided = checks.choice("alternative", alternative, ALTERNATIVES) == "two-sided"
    plan = plan_experiments(env, policies, horizon, Estimates, WithProbabilities)
    if "estimator" in plan.axes:
        raise ValueError("an axis cannot be called 'estimator' here: the table uses that name")
    base = control_of(plan.envs.cells, control)
    options = Options(folder, memory, devices, client, progress, trust_folder)
    runs = execute(plan, checks.seeds(seeds), options)
    if cut_short := unstopped_in_words(runs["stopped"]):
        warnings.warn(
            f"{cut_short} had not stopped by the horizon, and are analysed as they stood then",
            stacklevel=2,
        )
    return _table(runs, _by_run(runs, base, level, two_sided))


def plan_experiments(
    env: Environment | Sweep,
    policies: Policies,
    horizon: int,
    findings: type[Findings],
    wrap: Callable[[Policy], Policy],
) -> Plan:
    """Plan runs that record these findings, with each policy inside the wrapper that they need."""
    plan, cases = make_plan(env, policies, horizon, 1, (), question=findings), []
    require_decidable(plan, "an experiment")
    for case in plan.cases:
        with explained(case.in_words()):
            cases.append(case._replace(policy=wrap(wrappable(case.policy, "an experiment"))))
    return plan._replace(cases=cases)


def control_of(envs: Sequence[Environment], control: int | str) -> int:
    """Return the index of the control, which must be the same in all the environments."""
    if (n_arms := min(env._size() for env in envs)) < 2:
        raise ValueError("an experiment needs a control and at least one other arm")
    if not isinstance(control, str):
        return checks.integer("control", control, 0, n_arms - 1)
    names, *others = {env._names().arms for env in envs}
    if names is None or others:
        raise ValueError("give control as an index: the arms have no names that all cells share")
    return names.index(checks.choice("control", control, names))


def _by_run(
    runs: xr.Dataset, control: int, level: float, two_sided: bool
) -> dict[str, xr.DataArray]:
    """Judge each run by each estimator. An arm with no interval is neither covered nor better."""
    estimators = pd.Index(ESTIMATORS, name="estimator")
    miss, error = (
        xr.concat([runs[f"{name}_{part}"] for name in ESTIMATORS], estimators)
        for part in ("miss", "error")
    )
    truth, exists, count = runs["true_mean"], runs["true_mean"].notnull(), runs["count"]
    base_truth, base_miss, base_error = (
        x.isel(arm=control, drop=True) for x in (truth, miss, error)
    )
    is_tested = exists & (xr.DataArray(np.arange(runs.sizes["arm"]), dims="arm") != control)
    effect = truth - base_truth
    difference = effect + miss - base_miss
    size = (1 - level) / is_tested.sum("arm") / (1 + two_sided)
    margin = -ndtri(size) * np.hypot(error, base_error) + _ROUNDING * (abs(miss) + abs(base_miss))
    rejects = (abs(difference) if two_sided else difference) > margin
    is_real = effect != 0 if two_sided else effect > 0

    def finds_any(among: xr.DataArray) -> xr.DataArray:
        return (rejects & among).any("arm").where(among.any("arm"))

    return {
        "false_positives": finds_any(is_tested & ~is_real),
        "power": finds_any(is_tested & is_real),
        "bias": miss.sum("arm") / miss.count("arm"),
        "coverage": (abs(miss) <= ndtri((1 + level) / 2) * error).sum("arm") / exists.sum("arm"),
        "best_share": count.where(truth == truth.max("arm")).sum("arm") / count.sum("arm"),
        "reward": (count * (truth + runs["plain_miss"])).sum("arm"),
        "rounds": count.sum("arm"),
        "stopped": runs["stopped"],
        "no_estimate": (exists & error.isnull()).any("arm"),
    }


def _table(runs: xr.Dataset, by_run: dict[str, xr.DataArray]) -> pd.DataFrame:
    columns: dict[str, xr.DataArray] = {}
    for name, values in by_run.items():
        values = values.astype(float)
        n_runs = values.count("seed")
        mean = columns[name] = values.sum("seed") / n_runs.where(n_runs > 0)
        squares = ((values - mean) ** 2).sum("seed")
        if name in _FRACTIONS:  # two more runs at each end, or a fraction of 0 would have no error
            squares = squares + 2 * (mean**2 + (1 - mean) ** 2)
        columns[f"{name}_se"] = np.sqrt(squares / (n_runs - 1).where(n_runs > 1) / n_runs)
    n_probabilities = (by_run["rounds"] * runs["true_mean"].count("arm")).sum("seed")
    columns["probability_error"] = np.sqrt(
        runs["chance_variance"].sum(("seed", "arm")) / n_probabilities
    )
    order = [*runs["stopped"].dims[:-1], "estimator"]
    return xr.Dataset(columns).to_dataframe(order)
