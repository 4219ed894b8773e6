"""What a fixed policy would have earned on a log."""

import numpy as np
import pandas as pd
import pytest
from logs import LOG, PAYS, PLAYED, two_kinds

from jaxbandits.analysis.off_policy import off_policy
from jaxbandits.core.log import Log
from jaxbandits.files import read_log

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.mark.parametrize("arm, true, plain", [(0, 0.6, 0.44), (1, 0.45, 0.65)])
def test_the_check_by_hand(arm, true, plain):
    table = off_policy(read_log(two_kinds().drop(columns="kind"), probability="p"), {arm: 1})
    assert list(table.index) == ["ips", "snips", "dm", "dr"]
    np.testing.assert_allclose(table["estimate"][:3], [true, true, plain])
    assert table.loc["dr", "estimate"] == pytest.approx(true, abs=1e-3)  # the folds differ a little
    np.testing.assert_allclose(table["effective_sample_size"], 20_000**2 / (9000 / 0.81 + 100_000))
    table = off_policy(read_log(two_kinds(), probability="p", context="kind"), np.eye(2)[arm])
    np.testing.assert_allclose(table["estimate"], true, atol=1e-3)  # and the ridge shrinks a little


def test_every_form_of_target_gives_one_table():
    log = read_log(two_kinds(), probability="p", context="kind")
    rows = np.tile([0.25, 0.75], (20_000, 1))
    named = {1: 0.75, "0": 0.25, "unplayed": 0}
    for target in (named, pd.Series(named), rows, pd.DataFrame(rows)[[1, 0]]):
        pd.testing.assert_frame_equal(off_policy(log, target), off_policy(log, [0.25, 0.75]))


def test_intervals_cover_the_true_value_at_the_stated_rate():
    rng, n_logs, n_rows, estimates, covered = np.random.default_rng(0), 500, 1500, [], []
    for _ in range(n_logs):
        kind = rng.integers(2, size=n_rows)
        action = (rng.random(n_rows) < PLAYED[kind, 1]).astype(np.int32)
        reward = 1.0 * (rng.random(n_rows) < PAYS[kind, action])
        log = Log(("a", "b"), action, reward, PLAYED[kind, action], 1.0 * kind[:, None])
        table = off_policy(log, np.eye(2)[1 - kind], level=0.9)  # the arm that the log avoids
        estimates.append(table["estimate"])
        covered.append((table["low"] < 0.5) & (table["high"] > 0.5))
    np.testing.assert_allclose(np.mean(covered, axis=0), 0.9, atol=3.5 * np.sqrt(0.09 / n_logs))
    errors = np.std(estimates, axis=0) / np.sqrt(n_logs)
    assert (abs(np.mean(estimates, axis=0) - 0.5) < 3.5 * errors).all()


def test_the_doubly_robust_model_never_sees_the_row_it_predicts():
    action, reward = np.zeros(40, np.int32), np.eye(40)[0]
    log = Log(("a",), action, reward, np.repeat([0.5, 1], [1, 39]))
    # Row 0 has the weight 2 and the prediction 0. The model's part cancels on the others.
    assert off_policy(log, [1]).loc["dr", "estimate"] == pytest.approx(2 / 40)


@pytest.mark.parametrize(
    "target, words",
    [
        ({"9": 0.5, "11": 0.5}, "plays '11', which the log never does"),
        ([0.5, 0.25, 0.25], "plays only '9', '10'"),
        ([0.5, 0.4], "sums to 0.9"),
        ([1.5, -0.5], r"target\[1\] is -0.5"),
        ([[1, 0], [1, 1], [1, 0]], "row 1 of target must sum to 1"),
        ([[1, 0], [0, 1], [1, 0]], "never plays a row's logged action"),
    ],
)
def test_a_bad_target_is_explained(target, words, saved_log):
    with pytest.raises(ValueError, match=words):
        off_policy(saved_log(LOG), target)


def test_weights_that_cannot_be_trusted_get_a_warning(saved_log):
    with pytest.warns(UserWarning, match="effective sample size is only 2"):
        off_policy(saved_log(LOG), {10: 1})
    separate = two_kinds().query("kind == action").assign(p=1)
    with pytest.warns(UserWarning, match="weights average 0.5"):
        off_policy(read_log(separate, probability="p", context="kind"), [1, 0])
