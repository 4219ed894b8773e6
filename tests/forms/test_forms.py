"""On both sides of every threshold, a policy as users write them plays as in a plain loop.

`JAXBANDITS_CASES=0:600 pytest tests/forms` plays those of the generated cases in place of the few.
"""

import os

import jax
import numpy as np
import pytest
from scipy import stats

import jaxbandits as jb
from jaxbandits import policies as P

from . import parts, plain
from .cases import Case, around, generated

pytestmark = pytest.mark.usefixtures("usual_forms")

SEEDS = range(*map(int, os.environ.get("JAXBANDITS_CASES", "0:6").split(":")))
LEAST_P_VALUE = 1e-6  # a long slice makes thousands of comparisons


def assert_plays_plainly(case):
    played = {}
    with jax.enable_x64(case.x64):
        for side in reversed(list(case.sides())):
            world, size = case.world(side), (side.n_arms, side.batch)
            if size not in played:
                policy = case.plain_policy(world)
                played[size] = plain.play(policy, world, side.horizon, side.n_runs)
            assert_side_agrees(case, side, world, *(x[: side.n_runs] for x in played[size]))


def assert_side_agrees(case, side, world, actions, rewards):
    rounds, gaps = [side.horizon // 3, side.horizon], world.means.max() - world.means
    options = {"horizon": side.horizon, "seeds": side.n_runs, "record": rounds, "pulls": True}
    result = jb.simulate(world.env(), {"own": case.policy()}, **options).squeeze("policy")
    pulls, totals, regret = (
        result[name].transpose("seed", ...).values for name in ("pulls", "totals", "regret")
    )
    assert (pulls.sum(axis=1) == side.horizon).all()
    np.testing.assert_allclose(regret[:, -1], pulls @ gaps, rtol=1e-4, atol=1e-3)

    plain_pulls, plain_totals = (by_arm(actions, x, len(gaps)) for x in (rewards * 0 + 1, rewards))
    plain_early = gaps[actions[:, : rounds[0]]].sum(axis=1)
    if side.n_arms <= 512 and side.batch < 256:  # neither pools nor stretches
        np.testing.assert_array_equal(pulls, plain_pulls, str(side))
        np.testing.assert_allclose(totals, plain_totals, atol=1e-3, err_msg=str(side))
        np.testing.assert_allclose(regret[:, 0], plain_early, rtol=1e-4, atol=1e-3)
        return
    found = summaries(pulls, totals, regret[:, 0], gaps)
    for name, expected in summaries(plain_pulls, plain_totals, plain_early, gaps).items():
        assert p_value(found[name], expected) > LEAST_P_VALUE, (
            f"{side}: {name} is {found[name].mean():g}, and plainly {expected.mean():g}"
        )


def by_arm(actions, values, n_arms):
    return np.array([np.bincount(*run, n_arms) for run in zip(actions, values, strict=True)])


def summaries(pulls, totals, early_regret, gaps):
    return {
        "regret": pulls @ gaps,
        "early regret": early_regret,
        "reward": totals.sum(axis=1),
        "arms tried": (pulls > 0).sum(axis=1),
        "arms tried once": (pulls == 1).sum(axis=1),
        "most pulls": pulls.max(axis=1),
        "sum of the actions": pulls @ np.arange(len(gaps)),
    }


def p_value(first, second):
    """Test by ranks, with values that only float32's rounding keeps apart as ties."""
    both = np.concatenate([first, second]).astype(float)
    values = np.sort(both)
    is_new = np.diff(values) > 1e-3 + 1e-5 * np.abs(values[1:])
    ranks = np.searchsorted(values[1:][is_new], both, "right")
    if not ranks.any():
        return 1.0
    samples = np.split(ranks, [len(first)])
    return min(stats.mannwhitneyu(*samples).pvalue, stats.ks_2samp(*samples, method="asymp").pvalue)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_generated_policy_plays_as_in_the_plain_loop(seed):
    case, choices = generated(seed)
    print(*choices, sep=", ")
    assert_plays_plainly(case)


def index(width, **options):
    return Case(core=parts.Index(width, "one", "as it is"), has_loop="loop" in width, **options)


def table(size, index, write, pick):
    return Case("128 runs", parts.Tabular(size, index, write, pick), is_flat_rule=False)


CHOSEN = {
    "a narrow index": table(200, "int8", "slice", "argmax"),
    "a loop whose length depends on the node": index("loop", threshold="128 runs"),
    "a guarded loop in a score": index("guarded loop", threshold="128 runs"),
    "a guarded loop in select": table(8, "int32", "mask", "guarded loop"),
    "a guarded loop beside a scatter": table(8, "int32", "at", "guarded loop"),
    "a subclass of a rule with a formula": Case("batches of 256", parts.contrary(P.gaussian_ts())),
    "a score in float64": index("float64", threshold="batches of 256", x64=True),
    "an edited state": Case("512 arms", P.ts(), (around(parts.Edited),)),
    "a variance of 0": Case("batches of 256", P.gaussian_ts(variance=0)),
}


@pytest.mark.parametrize("name", CHOSEN)
def test_a_chosen_policy_plays_as_in_the_plain_loop(name):
    assert_plays_plainly(CHOSEN[name])


def test_the_comparison_of_distributions_notices_another_prior():
    case = Case("batches of 256", P.ts(prior=(200, 200)))
    world = case.world(side := list(case.sides())[1])
    other = plain.play(plain.ArmByArm(P.ts(), world.known, False), world, side.horizon, side.n_runs)
    with pytest.raises(AssertionError, match="and plainly"):
        assert_side_agrees(case, side, world, *other)
