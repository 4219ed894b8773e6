"""Summaries, comparisons and Holm's correction."""

import made_up
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import final

import jaxbandits as jb
from jaxbandits import analysis
from jaxbandits import policies as P
from jaxbandits.analysis import statistics
from jaxbandits.core.sweeps import Sweep
from jaxbandits.files import outputs
from jaxbandits.files.experiment import Experiment

from .examples import BOTH, FEW, GRIDS, MANY, ODD


def test_summary_has_students_interval(result):
    row = analysis.summary(result, t=100, level=0.9).loc[ODD, 0.5, 1]
    runs = result["regret"].sel(policy=ODD, share=0.5, scale=1, t=100).values
    interval = stats.ttest_1samp(runs, 0).confidence_interval(0.9)
    np.testing.assert_allclose(row, [runs.mean(), *interval, runs.std(ddof=1), np.median(runs), 30])


def test_compare_is_the_paired_t_test(result):
    cell = result.sel(share=0, scale=1)
    base, other = final(cell).values
    test = stats.ttest_rel(other, base)
    expected = [
        (other - base).mean(),
        *test.confidence_interval(),
        test.pvalue,
        other.mean() / base.mean(),
        (other < base).mean(),
    ]
    np.testing.assert_allclose(analysis.compare(cell, "TSC").loc[ODD], expected)
    np.testing.assert_allclose(analysis.compare(result, "TSC").loc[ODD, 0, 1], expected)


def test_beside_a_single_grid_a_policy_is_repeated_along_it(result):
    table = analysis.summary(result)
    assert table.groupby("policy").size().to_dict() == {"TSC": 6, ODD: 6}
    expected = final(result).sel(policy="TSC", scale=1).mean("seed")
    np.testing.assert_allclose(table.xs(1, level="scale").loc["TSC", "mean"], expected)


def test_selections_and_single_seeds_are_summarised(result):
    table = analysis.summary(result.sel(policy="TSC", share=0, scale=1, seed=3, t=300))
    assert (
        list(table.index) == ["TSC"]
        and table["seeds"].item() == 1
        and np.isnan(table["low"].item())
    )


def test_grids_of_different_policies_do_not_multiply():
    assert len(analysis.summary(GRIDS)) == 2 * (1 + 3 + 2)
    assert len(analysis.compare(GRIDS, "TS")) == 2 * (3 + 2)
    against_a_grid = analysis.compare(GRIDS, "UCB1")
    assert len(against_a_grid) == 2 * (3 + 3 * 2)
    cell = final(GRIDS).sel(gap=0.3, scale=2, epsilon=0.1).mean("seed")
    assert against_a_grid.loc[("greedy", 0.3, 2, 0.1), "difference"] == pytest.approx(
        float(cell[2] - cell[1])
    )


def test_equal_runs_keep_their_rows_along_an_axis_that_the_policy_has():
    assert len(analysis.summary(GRIDS.assign(regret=0 * GRIDS["regret"]))) == 2 * (1 + 3 + 2)


def test_holm_steps_down():
    adjusted = statistics.holm(np.array([0.04, 0.01, np.nan, 0.03, 0.005, 0.9]))
    np.testing.assert_allclose(adjusted, [0.09, 0.04, np.nan, 0.09, 0.025, 0.9])


def test_holm_counts_each_real_comparison_once():
    table = analysis.compare(GRIDS, "TS", correction="holm")
    assert table["p_adjusted"].min() == pytest.approx(10 * table["p_value"].min())
    pd.testing.assert_frame_equal(table.drop(columns="p_adjusted"), analysis.compare(GRIDS, "TS"))
    with pytest.raises(ValueError, match="unknown correction"):
        analysis.compare(GRIDS, "TS", correction="bonferroni")


@pytest.mark.parametrize("name", ["mean", "low", "quantile", "method", "baseline", "values"])
def test_an_axis_may_share_a_name_with_a_column_or_an_option(name):
    result = made_up.result({"TS": {}, "UCB1": {name: [1, 2]}})
    expected = final(result).values.mean(axis=-1).ravel()
    np.testing.assert_allclose(analysis.summary(result)["mean"], expected)
    assert analysis.to_latex(analysis.summary(result)).count(r"\\") == 5
    chosen = {"TS": P.ts(), "UCB1": Sweep({name: [1, 2]}, [P.ucb1()] * 2)}
    experiment = Experiment(None, None, chosen, {})
    flat = outputs._flat(analysis.compare(result, "TS"), experiment, baseline="TS")
    assert flat.columns.is_unique and list(flat.iloc[:, 2]) == [1, 2]
    curve = jb.plot(result, name, band="quantiles").lines[2].get_ydata()
    np.testing.assert_allclose(curve, np.median(final(result)[1], axis=-1))


def test_a_summary_counts_the_runs_that_exist():
    alone = pd.concat([analysis.summary(FEW), analysis.summary(MANY)])
    pd.testing.assert_frame_equal(analysis.summary(BOTH), alone)
    interval = stats.ttest_1samp(final(FEW)[0], 0).confidence_interval()
    np.testing.assert_allclose(alone.loc["TS", ["low", "high", "seeds"]], [*interval, 10])


def test_a_comparison_uses_the_shared_seeds_alone():
    base, other = final(FEW).values[0], final(MANY).values[0, :10]
    test = stats.ttest_rel(other, base)
    expected = [(other - base).mean(), *test.confidence_interval(), test.pvalue]
    expected += [other.mean() / base.mean(), (other < base).mean(), 10]
    np.testing.assert_allclose(analysis.compare(BOTH, "TS").loc["UCB1"], expected)


def test_a_comparison_without_shared_seeds_is_refused():
    apart = made_up.joined(FEW, made_up.result(["UCB1"], seeds=range(9, 20)))
    with pytest.raises(ValueError, match="no policy shares two seeds with 'TS'"):
        analysis.compare(apart, "TS")


def test_a_seed_that_is_there_twice_gets_a_warning():
    with pytest.warns(UserWarning, match="seed 0 is in the result twice"):
        analysis.summary(made_up.joined(FEW, FEW, along="seed"))


def test_a_joined_policy_keeps_its_own_axis_and_no_other():
    first = made_up.result({"TS": {"prior": [1]}, "UCB1": {"scale": [1, 2]}})
    table = analysis.summary(made_up.joined(first, made_up.result({"KL": {"scale": [3]}})))
    scales = table.index.get_level_values("scale")
    assert list(table.index.get_level_values("policy")) == ["TS", "UCB1", "UCB1", "KL"]
    np.testing.assert_array_equal(scales, [np.nan, 1, 2, 3])
