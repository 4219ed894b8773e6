"""What is traced and compiled, and how often."""

import chex
import jax.numpy as jnp
import numpy as np
import pytest
from support import BERNOULLI, TWO_ARMS, assert_one_kernel, assert_same_runs

import jaxbandits as jb
from jaxbandits import envs as E
from jaxbandits import policies as P


@pytest.mark.slow
def test_another_horizon_or_other_recorded_rounds_compile_nothing(compilations):
    def run(horizon, record):
        return jb.simulate(BERNOULLI, P.ucb1(), horizon=horizon, seeds=7, record=record, pulls=True)

    whole = run(1500, 1500)[["regret", "total_reward", "best_pulls"]]
    for horizon, record in [(40, 100), (100, 7), (257, "log"), (1499, [3, 64, 65]), (1000, 1000)]:
        result = run(horizon, record)
        assert_same_runs(whole.sel(t=result["t"]), result)
        assert (result["pulls"].sum("arm") == horizon).all()
    assert len(compilations) == 1


@pytest.mark.parametrize("batch", [1, 300])
def test_another_horizon_compiles_nothing_for_a_question_other_than_regret(batch, compilations):
    for horizon in 400, 777:
        result = jb.identify(
            jb.envs.batched(TWO_ARMS, batch), P.uniform(), horizon=horizon, seeds=3
        )
        assert (result["stopped_at"] == horizon).all()
    assert len(compilations) == 1


class Halfway(jb.Policy):
    def select(self, state, key, obs):
        assert type(obs.problem.horizon) is int
        return state, (obs.round >= obs.problem.horizon // 2).astype(int)


def test_a_policy_that_reads_the_horizon_gets_each_one():
    for horizon in (100, 200, 100):
        result = jb.simulate(TWO_ARMS, Halfway(), horizon=horizon, seeds=1, pulls=True)
        assert (result["pulls"] == horizon // 2).all()


def test_new_numbers_compile_nothing(compilations):
    def run(number, seeds):
        chosen = {
            "TS": P.ts(prior=(number, 1)),
            "UCB": jb.sweep(P.ucb1, scale=[number, 2 * number]),
        }
        return jb.simulate(E.strong_dominance(gap=number / 10), chosen, horizon=77, seeds=seeds)

    first = run(1, range(9))
    assert len(compilations) == 1
    assert not first["regret"].equals(run(2.5, range(50, 59))["regret"])
    assert len(compilations) == 1


@pytest.mark.slow
def test_only_what_changed_is_traced_and_compiled(compilations, programs):
    def run(last, seeds):
        chosen = {"TSC": P.tsc(), "UCB": P.ucb1(), "last": last}
        jb.simulate(E.sine_kmeans(100, 10), chosen, horizon=78, seeds=seeds)
        return [x.executable for x in programs[-3:]]

    first = run(P.uniform(), 20)
    assert len(compilations) == 1 and first[0] is first[1] is first[2]
    edited = run(P.epsilon_greedy(), 20)
    assert len(compilations) == 2 and edited[0] is first[0] and len(edited[2].shapes[0]) == 1
    for seeds in (30, 300):
        assert run(P.epsilon_greedy(), seeds) == edited and len(compilations) == 2


@pytest.mark.slow
def test_a_sweep_traces_a_rule_as_often_as_one_setting_does():
    def rule_with(most):
        chex.clear_trace_counter()

        class Mine(jb.Rule):
            bonus: float

            @chex.assert_max_traces(n=most)
            def score(self, node, key, turn):
                return self.bonus - node.count

        return Mine

    grid = jb.sweep(rule_with(12), bonus=np.arange(50.0))
    assert jb.simulate(BERNOULLI, grid, horizon=7, seeds=1).sizes["bonus"] == 50


@pytest.mark.slow
@pytest.mark.parametrize("n_arms", [3000, 300_000])
def test_no_round_copies_the_state(n_arms, programs):
    """A copy would make descent linear in the arms. Only the ends of a call may make one."""
    chosen = {"HTS": P.hts(), "TSMax": P.tsmax()}
    jb.simulate(E.sorted_tree(n_arms, 5), chosen, horizon=300, seeds=2)
    assert_one_kernel(programs[0])
    for part in programs[0].executable.call.as_text().split("\n\n"):
        if "region" in part.partition("(")[0]:  # the body of a loop
            assert not [line for line in part.splitlines() if " copy(" in line and "[30" in line]


@pytest.mark.slow
def test_long_logs_in_lanes_keep_the_kernel(programs):
    metrics = {"count": lambda node: node.count}
    jb.simulate(BERNOULLI, P.ucb1(), horizon=5000, seeds=8, record=5000, metrics=metrics)
    assert programs[0].program.form == "lanes"
    assert_one_kernel(programs[0])


BONUS = 0.0


class Optimist(jb.Rule):
    def score(self, node, key, turn):
        return jnp.where(node.count > 0, node.mean + BONUS / node.count, jnp.inf)


@pytest.mark.slow
def test_a_changed_global_is_not_served_from_the_cache(monkeypatch):
    before = jb.simulate(BERNOULLI, Optimist(), horizon=100, seeds=5)
    monkeypatch.setitem(globals(), "BONUS", 5.0)
    assert not before["regret"].equals(
        jb.simulate(BERNOULLI, Optimist(), horizon=100, seeds=5)["regret"]
    )
