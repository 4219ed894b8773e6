"""Curves and their bands, scales, facets and marks."""

import made_up
import matplotlib.pyplot as plt
import numpy as np
import pytest
from looking import assert_legend_is_clear, labels
from scipy import stats
from support import final

import jaxbandits as jb
from jaxbandits import analysis

from .examples import BOTH, FEW, ODD, TWO


@pytest.mark.parametrize(
    "band, words",
    [("sd", "± 1 sd"), ("interval", "95% interval"), ("quantiles", "10–90% quantiles")],
)
def test_a_curve_shows_the_band_that_it_names(result, band, words):
    cell, ax = result.sel(share=0, scale=1), plt.subplots()[1]
    assert jb.plot(cell, band=band, ax=ax) is ax
    runs = final(cell).sel(policy="TSC").values
    top = {
        "sd": runs.mean() + runs.std(ddof=1),
        "interval": stats.ttest_1samp(runs, 0).confidence_interval().high,
        "quantiles": np.quantile(runs, 0.9),
    }
    outline = ax.collections[0].get_paths()[0].vertices
    assert outline[outline[:, 0] == 300, 1].max() == pytest.approx(top[band])
    assert words in ax.get_legend().get_title().get_text()


def test_a_curve_against_a_parameter_is_sorted_and_not_repeated(result):
    ax = jb.plot(result, x="share")
    assert [text.get_text() for text in ax.get_legend().get_texts()] == [
        "TSC",
        f"{ODD}, scale=0.2",
        f"{ODD}, scale=1.0",
    ]
    expected = final(result).sel(policy="TSC", scale=1, share=[0, 0.5, 1]).mean("seed")
    np.testing.assert_allclose(ax.lines[0].get_xydata(), np.c_[[0, 0.5, 1], expected])


GRID = made_up.result({"TS": {}, "UCB1": {"scale": [0.5, 1]}}, env_axes={"world": ["a", "b"]})


def test_a_log_scale_says_what_it_hides():
    with pytest.warns(UserWarning, match="hides 30 points"):
        jb.plot(TWO.where(TWO["policy"] == "TS", 0), log="y")


def test_facets_share_one_legend_and_show_their_own_cell():
    grid = jb.plot(GRID, row="world", col="scale")
    assert grid.shape == (2, 2) and grid[1, 0].get_title() == "world=b, scale=0.5"
    expected = GRID["regret"].sel(world="b", scale=0.5).mean("seed")
    np.testing.assert_allclose([line.get_ydata() for line in grid[1, 0].lines], expected)
    assert [text.get_text() for text in grid[0, 0].figure.legends[0].texts] == ["TS", "UCB1"]
    assert_legend_is_clear(grid[0, 1])


def test_facets_by_policy():
    grid = jb.plot(GRID, "world", col="policy", legend="below")
    assert [ax.get_title() for ax in grid[0]] == ["TS", "UCB1"]
    expected = final(GRID).sel(policy="UCB1", scale=0.5).mean("seed")
    np.testing.assert_allclose(grid[0, 1].lines[0].get_ydata(), expected)
    assert_legend_is_clear(grid[0, 0])


def marks(ax):
    upright = [line for line in ax.lines if line.get_transform() != ax.transData]
    return sorted({x for line in upright for x in line.get_xdata()})


def test_changes_are_marked_over_time_only():
    changing = GRID.assign_attrs(changes="[100, 200, 900]")
    assert marks(jb.plot(changing)) == [100, 200] and not marks(jb.plot(changing, "scale"))
    assert marks(jb.plot(changing.sel(t=slice(150, None), policy="TS", seed=0))) == [200]
    crowded = jb.plot(TWO.assign_attrs(changes=str([*range(10, 300, 2)])))
    assert len(marks(crowded)) == 145 and len(crowded.lines) == 3


def test_a_change_is_marked_only_where_all_curves_have_it(tmp_path):
    jb.save(GRID.assign_attrs(changes_by_cell="[[50, 100], [100, 200]]"), tmp_path / "result.nc")
    result = jb.load(tmp_path / "result.nc")
    grid = jb.plot(result.sel(world=["b", "a"]), row="policy", col="world")
    assert [marks(ax) for ax in grid.flat] == [[100, 200], [50, 100]] * 2
    assert marks(jb.plot(result.sel(world="b"))) == [100, 200]
    assert marks(jb.plot(result)) == marks(jb.plot(result.mean("world", keep_attrs=True))) == [100]


def test_runs_that_were_joined_on_do_not_get_the_changes_of_the_first_part():
    first = GRID.assign_attrs(changes="[100]")
    worlds = made_up.joined(first, GRID.assign_coords(world=["c", "d"]), along="world")
    assert [marks(ax) for ax in jb.plot(worlds, col="world").flat] == [[100], [100], [], []]
    studies = made_up.joined(first, GRID, along="study").assign_coords(study=["old", "new"])
    assert not marks(jb.plot(studies)) and not marks(jb.plot(studies.sel(study="new")))
    assert not marks(jb.plot(made_up.joined(first, GRID.assign_coords(policy=["x", "y"]))))


def test_a_metric_has_a_curve_and_a_row_for_each_entry_of_the_policies_that_have_it():
    belief = TWO["regret"].expand_dims(arm=["x", "y", "z"], axis=2) * [[1], [1], [2]]
    result = TWO.assign(belief=belief.where(TWO["policy"] == "UCB1"))
    ax = jb.plot(result, y="belief")
    assert labels(ax) == ["UCB1, arm=x", "UCB1, arm=y", "UCB1, arm=z"]
    expected = belief.sel(policy="UCB1").mean("seed")
    np.testing.assert_allclose([line.get_ydata() for line in ax.lines], expected)
    table = analysis.summary(result, y="belief")
    assert list(table.index) == [("UCB1", arm) for arm in "xyz"]
    np.testing.assert_allclose(table["mean"], expected[:, -1])
    unlabelled = result.drop_vars("arm").rename(arm="entry")
    assert labels(jb.plot(unlabelled, y="belief"))[1] == "UCB1, entry=1"
    assert jb.plot(result, y="belief", col="arm").shape == (1, 3)
    assert len(analysis.plot_spread(result, y="belief").patches) == 3


def test_mistakes_are_named():
    for words, options in {
        "x, row and col must differ": {"row": "world", "col": "world"},
        "cannot go with ax=": {"row": "world", "ax": plt.subplots()[1]},
        "Did you mean 'world'": {"col": "worlds"},
        "unknown legend 'left'": {"legend": "left"},
        "unknown log True": {"log": True},
        "not numbers": {"x": "world", "log": "x"},
    }.items():
        with pytest.raises(ValueError, match=words):
            jb.plot(GRID, **options)
    with pytest.raises(ValueError, match="more than 60 series"):
        jb.plot(made_up.result(["TS"], env_axes={"n": list(range(61))}))
    with pytest.raises(ValueError, match="no run with a value of regret"):
        jb.plot(TWO * np.nan)


@pytest.mark.parametrize("band", ["interval", "sd", "quantiles"])
def test_bands_and_the_legend_count_the_runs_that_exist(band):
    ax, alone = jb.plot(BOTH, band=band), jb.plot(FEW, band=band)
    np.testing.assert_allclose(
        ax.collections[0].get_paths()[0].vertices, alone.collections[0].get_paths()[0].vertices
    )
    assert labels(ax) == ["TS (10 seeds)", "UCB1 (200 seeds)"]
    assert "10–200 seeds" in ax.get_legend().get_title().get_text()


def test_each_curve_runs_through_its_own_rounds():
    short, long = made_up.result(["A"], t=[10, 30, 50]), made_up.result(["B"], t=[20, 50, 80])
    both = made_up.joined(short, long)
    curves = {line.get_label(): line for line in jb.plot(both).lines}
    np.testing.assert_allclose(
        curves["A"].get_xydata(), np.c_[short.t, short["regret"][0].mean("seed")]
    )
    assert list(analysis.summary(both)["seeds"]) == [0, 8]
    assert list(analysis.summary(both, t=50)["seeds"]) == [8, 8]
    assert analysis.plot_spread(both).get_yticklabels()[0].get_text() == "A (no runs)"
