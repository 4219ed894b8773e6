"""Tables of statistics over the seeds of a result."""

import warnings
from typing import Literal

import numpy as np
import pandas as pd
import xarray as xr

from ..core import checks
from ..tasks.identify import unstopped_in_words
from . import ranking, statistics
from .selection import Selection, cut_in_words, select, span_of, variable
from .statistics import Sample, Span


class Table(pd.DataFrame):
    """A DataFrame that prints all its columns, where pandas might hide one end of an interval."""

    @property
    def _constructor(self) -> type["Table"]:
        return type(self)

    def __repr__(self) -> str:
        with pd.option_context("display.max_columns", None, "display.expand_frame_repr", False):
            return super().__repr__()


def summary(
    result: xr.Dataset, *, y: str = "regret", t: int | None = None, level: float = 0.95
) -> pd.DataFrame:
    """Summarise `y` over the seeds, for each policy and cell.

    The columns are the `mean`, its interval (`low`, `high`), the `sd`, the `median`, and the number
    of `seeds` that have a run. Where policies have different grids, each has one row along an axis
    that it does not depend on, with NaN as the label.

    The interval is Student's, lengthened on the side to which the runs are skewed. For a rate,
    such as `correct`, and other values between known limits, it allows for one more run at either
    limit, as Clopper and Pearson's does. For the `value` of `replay` it also holds the noise of the
    log, which all seeds share.

    More columns appear where they apply. `few_runs_carry_mean` marks a row with a few outlying
    runs: rarer and larger ones may be unseen, so its interval may be too short, and it needs more
    seeds. `unstopped` counts the runs of `identify` that have not stopped, and `cut_short` those
    that the horizon ended before their budget was spent. `assumes` says what a replay has guessed.

    In a result joined by `xr.concat(..., join="outer")`, only the runs that exist count. A policy
    that lacks the last round has 0 seeds there, so pick a shared round with `t`.

    Args:
        y: Any variable of the result, such as a metric or one of an `Outcome`'s `totals`; "reward",
            for the total reward; or "best_arm_rate". A metric with several entries gets a row for
            each.
        t: A recorded round, by default the last.

    Examples:
        >>> env = jb.envs.bernoulli([0.3, 0.5, 0.6])
        >>> result = jb.simulate(env, {"TS": jb.policies.ts()}, horizon=100, seeds=8)
        >>> jb.analysis.summary(result).round(1)
                mean  low  high   sd  median  seeds
        policy
        TS       6.8  4.3  10.1  2.9     6.8      8
    """
    values = variable(result, y)
    selection = select(result, values, t=t, repeat_along_one_grid=True)
    runs = selection.runs[rows := selection.rows()]

    def beside_runs(name: str) -> np.ndarray:
        return select(result, _beside(values, result, name), repeat_along_one_grid=True).runs[rows]

    sample, span = Sample.of(runs), span_of(values)
    if _is_replayed(result, y):
        span = span_of(values, (0, 1))
        sample = _as_rows(runs, beside_runs("standard_error"), beside_runs("matched"), span)
    low, high = sample.interval(level, span)
    columns = {
        "mean": sample.mean,
        "low": low,
        "high": high,
        "sd": statistics.deviation(runs),
        "median": statistics.quantiles(runs, [0.5])[0],
        "seeds": statistics.count(runs),
    } | _outlier_column(sample, span)
    if _warns_of_unstopped(result, y):
        columns["unstopped"] = (beside_runs("stopped") == 0).sum(axis=-1)
    if _warns_of_cut(result, t):
        columns["cut_short"] = (beside_runs("finished") == 0).sum(axis=-1)
    table = _table(columns, selection, values, level)
    # Replays share their log, whose noise a test over seeds would miss.
    return table if _is_replayed(result, y) else ranking.with_runs(table, runs, span)


def compare(
    result: xr.Dataset,
    baseline: str,
    *,
    y: str = "regret",
    t: int | None = None,
    level: float = 0.95,
    correction: Literal["holm"] | None = None,
) -> pd.DataFrame:
    """Subtract `baseline` from each other policy, seed by seed: below 0 means less regret.

    The columns are the mean `difference`, its interval (`low`, `high`), the `p_value`, the `ratio`
    of the means, and the fraction of seeds on which the policy is `lower`. The interval and the
    p-value are the paired t-test's, unless the differences are clearly skewed or lie between known
    limits. Then the interval is that of `summary`, and the p-value agrees with it.

    All use only the seeds that both have. If that leaves any out, a column `seeds` counts the rest.
    `few_runs_carry_mean`, `cut_short` and `assumes` are as in `summary`.

    Args:
        correction: "holm" adds `p_adjusted`, which bounds the chance of any false finding among
            all the rows. The intervals stay those of each row alone.

    Examples:
        >>> env = jb.envs.bernoulli([0.3, 0.5, 0.6])
        >>> policies = {"TS": jb.policies.ts(), "UCB1": jb.policies.ucb1()}
        >>> result = jb.simulate(env, policies, horizon=100, seeds=8)
        >>> jb.analysis.compare(result, baseline="TS").round(2)
                difference   low  high  p_value  ratio  lower
        policy
        UCB1          1.33 -1.42  4.07     0.29    1.2   0.38
    """
    values = variable(result, y)
    checks.choice("baseline", baseline, map(str, values["policy"].values))
    if correction is not None:
        checks.choice("correction", correction, ["holm"])
    if values.sizes["policy"] < 2 or values.sizes["seed"] < 2:
        raise ValueError("a paired comparison needs at least two policies and two seeds")
    if y == "stopped_at" and np.isinf(values).any():
        raise ValueError("some runs have not stopped, so their rounds cannot be compared")
    _warns_of_unstopped(result, y)
    selection = select(result, values, t=t, repeat_along_one_grid=not correction)
    first = int(np.argmax(selection.axes["policy"] == baseline))
    pairs = _against(selection, first)
    rows = pairs.rows()

    def paired(runs: np.ndarray) -> np.ndarray:
        """Stack each row's runs on those of the baseline, and keep the seeds that both have."""
        both = np.stack(np.broadcast_arrays(runs[rows], runs[first, *rows[1:]]))
        return np.where(np.isnan(both).any(axis=0), np.nan, both)

    def beside_pairs(name: str) -> np.ndarray:
        others = select(result, _beside(values, result, name), repeat_along_one_grid=not correction)
        return paired(others.runs)

    own, base = paired(selection.runs)
    if baseline not in selection.axes["policy"] or not (statistics.count(own) > 1).any():
        raise ValueError(
            f"no policy shares two seeds with {baseline!r} for {selection.title}. "
            "A paired comparison needs runs with the same seeds, cells and round (t=)."
        )
    gaps, is_replayed = own - base, _is_replayed(result, y)
    least, most = span_of(values, (0, 1)) if is_replayed else span_of(values)
    sample, span = Sample.of(gaps), (least - most, most - least)
    if is_replayed:
        errors = np.hypot(*beside_pairs("standard_error"))
        sample = _as_rows(gaps, errors, beside_pairs("matched").min(axis=0), span)
    elif np.isinf(span).any():  # like policies differ symmetrically, however skewed each is
        sample = sample.without_chance_skew()
    low, high = sample.interval(level, span)
    columns = {"difference": sample.mean, "low": low, "high": high, "p_value": sample.p_value(span)}
    if correction:
        columns["p_adjusted"] = statistics.holm(columns["p_value"])
    with np.errstate(divide="ignore", invalid="ignore"):  # an oracle has no regret
        columns["ratio"] = statistics.mean(own) / statistics.mean(base)
    columns["lower"] = statistics.mean(np.where(np.isnan(gaps), np.nan, gaps < 0))
    if np.isnan(gaps).any():
        columns["seeds"] = statistics.count(gaps)
    columns |= _outlier_column(sample, span)
    if _warns_of_cut(result, t):
        columns["cut_short"] = (beside_pairs("finished") == 0).any(axis=0).sum(axis=-1)
    return _table(columns, pairs, values, level)


def _outlier_column(sample: Sample, span: Span) -> dict[str, np.ndarray]:
    """Mark the rows whose interval may be too short. Between known limits, none is."""
    is_doubtful = sample.rests_on_few & np.isinf(span).any()
    return {"few_runs_carry_mean": is_doubtful} if is_doubtful.any() else {}


def _warns_of_unstopped(result: xr.Dataset, y: str) -> bool:
    if y == "stopped" or not {"stopped", "stopped_at"} <= set(result.data_vars):
        return False
    if runs := unstopped_in_words(variable(result, "stopped")):
        how = "an infinite time" if y == "stopped_at" else "their best arm at the horizon"
        warnings.warn(f"{runs} have not stopped, and count with {how}", stacklevel=3)
    return bool(runs)


def _warns_of_cut(result: xr.Dataset, t: int | None) -> bool:
    """Warn if the last round comes too early. An earlier round is the caller's own choice."""
    if (runs := cut_in_words(result)) and t in (None, result["t"].values.max()):
        warnings.warn(f"{runs}: give a longer horizon", stacklevel=3)
        return True
    return False


def _is_replayed(result: xr.Dataset, y: str) -> bool:
    return y == "value" and "matched" in result


def _beside(values: xr.DataArray, result: xr.Dataset, name: str) -> xr.DataArray:
    """Return another variable for the runs that `values` has, with inf where it is unknown."""
    return variable(result, name).astype(float).fillna(np.inf).where(values.notnull())


def _as_rows(runs: np.ndarray, errors: np.ndarray, rows: np.ndarray, span: Span) -> Sample:
    """Describe replays as a sample of one run's rows: more seeds do not make the log longer."""
    size = statistics.mean(rows)
    of_a_row = statistics.mean(np.minimum(errors**2 * rows, np.ptp(span) ** 2 / 4))
    between_seeds = np.nan_to_num(statistics.deviation(runs) ** 2 / statistics.count(runs))
    return Sample(size, statistics.mean(runs), of_a_row + size * between_seeds, 0)


def _against(selection: Selection, baseline: int) -> Selection:
    """Keep the cells in which another policy is compared with the one at this index."""
    exists, unused = selection.exists.copy(), selection.unused
    # Along an axis of the baseline alone, only the baseline's own cells are worth a row.
    exists[(unused & ~unused[baseline]).any(axis=1)] &= exists[baseline]
    exists[baseline] = False
    title = f"{selection.title}, less {selection.axes['policy'][baseline]}"
    return selection._replace(exists=exists, unused=unused & unused[baseline], title=title)


def _table(
    columns: dict[str, np.ndarray], selection: Selection, values: xr.DataArray, level: float
) -> pd.DataFrame:
    (names, *axes), (policies, *cells) = selection.axes.values(), selection.rows()
    index = pd.Index(names[policies].tolist(), name="policy")
    if axes:
        codes, levels = map(list, zip(*map(pd.factorize, [index, *axes]), strict=True))
        for number, along in enumerate(cells, start=1):
            codes[number] = np.where(along < 0, -1, codes[number][along])  # -1 reads as NaN
        index = pd.MultiIndex(levels, codes, names=list(selection.axes))
    table = Table(columns, index)
    if "assumes" in values.attrs:
        table["assumes"] = values.attrs["assumes"]
    table.attrs.update(level=level, title=selection.title)
    return table
