"""Reading a log."""

import numpy as np
import pandas as pd
import pytest
from logs import LOG, two_kinds

from jaxbandits.core.log import Log
from jaxbandits.files import read_log

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def assert_is_the_log(log):
    assert log.arms == ("9", "10") and log.action.dtype == np.int32
    assert log.action.tolist() == [1, 0, 1] and log.reward.tolist() == [1, 0, 2.5]
    assert log.probabilities().tolist() == [0.5, 0.25, 0.5]
    assert log.context.tolist() == [[30], [41.5], [19]]


@pytest.mark.parametrize(
    "text",
    [
        LOG,
        "\ufeffMy log\r\n\r\n" + LOG.upper().replace("\n", "\r\n,,,\r\n"),
        LOG.replace(",", " ; ").replace(".", ","),
        LOG.replace("0.25", "25%").replace("10,1,", "10.0,TRUE,"),
    ],
)
def test_a_saved_log_reads_as_the_clean_one(text, saved_log):
    assert_is_the_log(saved_log(text))


def test_a_dataframe_reads_as_its_file():
    columns = {"arm": [10.0, 9.0, 10.0], "won": [1, 0, 2.5], "p": [0.5, 0.25, 0.5]}
    frame = pd.DataFrame(columns | {0: [30, 41.5, 19], "note": "x"}, index=[*"xyz"])
    options = {"action": "arm", "reward": "won", "probability": "p", "context": [0]}
    with pytest.warns(UserWarning, match="left out 'note'"):
        assert_is_the_log(log := read_log(frame, **options))
    assert list(log.index) == [*"xyz"]
    for title in columns:
        holed = frame.assign(**{title: frame[title].where(frame.index != "y")})
        with pytest.raises(ValueError, match=f"row y: '{title}' is missing"):
            read_log(holed, **options)


@pytest.mark.parametrize(
    "old, new, words",
    [
        ("0.25", "0", "line 3: 'p' is 0, and must be above 0"),
        ("0.25", "25", "line 3: 'p' is 25, .* at most 1"),
        ("0.25", "", "line 3: 'p' is empty"),
        ("9,0,", "9,nan,", "line 3: 'reward' is 'nan'"),
        ("41.5", "1e999", "line 3: 'age' is inf"),
        ("9,0,", ",0,", "line 3: 'action' is empty"),
        ("9,0,", "N/A,0,", "line 3: .*missing value"),
        ("9,0,", "010,0,", "line 3: .*'10' on line 2: use one spelling"),
        ("9,0,", "<b>10</b>,0,", "line 3: .*'10' on line 2, but for HTML"),
        ("9,0,", "10\u200b,0,", "line 3: .*'10' on line 2, but for .* hidden characters"),
        ("9,0,", "10\0,0,", "line 3: there is a NUL character"),
        ("9,0,", '"9,0,', "line 3: a quotation mark"),
        ("reward", "rewards", "Did you mean 'rewards'"),
        ("19\n", "19\nTotal,3.5,,\n", "line 5: 'Total' looks like a total"),
        ("19\n", "19\n9,1,1,1\nRazem,4.5,1,1\n", "line 6 looks like a total"),
    ],
)
def test_a_bad_log_is_named_with_its_line(old, new, words, saved_log):
    with pytest.raises(ValueError, match=f"log.csv.*{words}"):
        saved_log(LOG.replace(old, new))


def test_a_total_can_be_left_out(saved_log):
    with pytest.warns(UserWarning, match="left out 'Total'"):
        assert_is_the_log(saved_log(LOG + "Total,3.5,,\n", totals=True))


@pytest.mark.parametrize("title", ["p", "Propensity score", "x7"])
def test_a_column_of_probabilities_is_never_ignored(title):
    with pytest.raises(ValueError, match=f"give probability='{title}'"):
        read_log(two_kinds().rename(columns={"p": title}))


@pytest.mark.parametrize(
    "frame, words",
    [
        (two_kinds(), "depend on column 1 of the context"),
        (two_kinds().sort_index().assign(kind=0), "change along the rows"),
        (two_kinds().query("kind == 0"), "'0' has 9,000 rows and '1' has 1,000"),
    ],
)
def test_a_skewed_log_is_not_taken_for_uniform(frame, words):
    log = read_log(frame.drop(columns="p"), context="kind")
    with pytest.raises(ValueError, match=f"{words}.*probability="):
        log.probabilities()


def test_uniform_logs_need_no_probabilities():
    rng = np.random.default_rng(0)
    for n_rows in (5, 50, 5000):
        log = Log((*"abcd",), rng.integers(4, size=n_rows), rng.random(n_rows))
        assert log.probabilities().tolist() == [0.25] * n_rows


@pytest.mark.parametrize("kinds", [[0, 1], ["guest", "member"]])
def test_a_column_that_the_choice_depended_on_is_never_ignored(kinds):
    frame = two_kinds().drop(columns="p")
    frame["kind"] = np.array(kinds)[frame["kind"]]
    with pytest.raises(ValueError, match="depend on the column 'kind'.*context.*ignore"):
        read_log(frame)
    assert read_log(frame, ignore="Kind").context is None


def test_other_columns_of_a_uniform_log_are_left_out():
    rng, n_rows = np.random.default_rng(0), 12_000
    action = np.arange(n_rows) % 3
    reward = rng.random(n_rows) < 0.2 + 0.3 * action
    others = {
        "time": 1.7e9 + np.cumsum(rng.random(n_rows)),
        "user": rng.integers(1, 10**6, n_rows),
        "country": rng.choice([*"abcdefg"], n_rows),
        "revenue": reward * rng.exponential(30, n_rows),
    }
    with pytest.warns(UserWarning, match="left out 'time', 'user', 'country', 'revenue'"):
        assert len(read_log(pd.DataFrame({"action": action, "reward": reward} | others)).arms) == 3


def test_the_usual_columns_need_no_options(file):
    log = read_log(file("Action,Reward,Probability\na,1,0.9\nb,0,0.1\n"))
    assert log.probability.tolist() == [0.9, 0.1]


def test_a_warm_start_has_no_probabilities(saved_log, file):
    assert np.isnan(saved_log(LOG.replace("1,0.5", "1,")).probability).tolist() == [1, 0, 0]
    assert read_log(file("action,reward,probability\na,1,\nb,0,\n")).probability is None


def test_a_log_comes_back_from_its_frame(file):
    columns = {"action": [*"bab"], "reward": [1, 0, 2.5], "probability": [0.5, np.nan, 0.25]}
    rows = pd.DataFrame(columns | {"os": ["mac", "win", "mac"], "age": [30.0, 41, 19]}, [*"xyz"])
    log = read_log(rows, context=["os", "age"])
    pd.testing.assert_frame_equal(frame := log.to_frame(), rows)
    saved = read_log(file(frame.to_csv(index=False)), context=["os", "age"])
    for again in (read_log(frame), saved):
        assert again.context_names == ("os=mac", "os=win", "age")
        np.testing.assert_array_equal(again.context, log.context)
        np.testing.assert_array_equal(again.probability, log.probability)
