"""Memory, threads and devices."""

import sys
import types

import jax.numpy as jnp
import numpy as np
import pytest
from support import BERNOULLI, TWO_ARMS, assert_same_runs, candidates, python, simulation

import jaxbandits as jb
from jaxbandits import envs as E
from jaxbandits import policies as P
from jaxbandits.engine import devices, schedule
from jaxbandits.numerics.arrays import materialize


@pytest.mark.slow
def test_a_small_budget_splits_the_work_and_changes_nothing(programs, batches):
    env, chosen = (
        jb.sweep(E.sorted_tree, n_arms=[40, 9], levels=[1, 3]),
        {"HTS": P.hts(), "TS": P.ts()},
    )
    whole = jb.simulate(env, chosen, horizon=70, seeds=50, pulls=True)
    batches.clear()
    programs.clear()
    assert_same_runs(
        whole, jb.simulate(env, chosen, horizon=70, seeds=50, pulls=True, memory="400kB")
    )
    assert len(batches) > 3 and sum(len(x.seeds) for x in batches) == 50
    assert len({x.executable for x in programs}) <= 2


@pytest.mark.slow
def test_a_grid_too_large_for_one_seed_is_split_too():
    env = jb.sweep(E.strong_dominance, gap=np.linspace(0, 0.3, 8))
    assert_same_runs(
        *(
            jb.simulate(env, P.tsc(), horizon=30, seeds=3, memory=memory)
            for memory in (None, 80_000)
        )
    )


class Wasteful(jb.Rule):
    """Its state is tiny, and each score takes a million numbers on the way. No kernel can sort."""

    def score(self, node, key, turn):
        return jnp.sort(materialize(jnp.arange(1e6, dtype="float32") + node.count)[:2])[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "policy", "is_cpu"),
    [
        (E.shared_linear(np.eye(10_000, 8), np.ones(8)), P.oful(), False),
        (E.bernoulli([0.2, 0.8]), Wasteful(), True),
    ],
    ids=["as on a GPU", "on a CPU"],
)
def test_the_temporaries_of_a_program_fit_the_budget(env, policy, is_cpu, monkeypatch):
    def run(memory):
        chosen = {"large": policy, "small": P.uniform()}
        seeds = 4 if is_cpu else 48
        return jb.simulate(env, chosen, horizon=2, seeds=seeds, record=1, memory=memory)

    def spy(jobs, n_threads, folder, play=schedule.play):
        calls = [job.compiled.executable.call.memory_analysis() for job in jobs]
        peaks.append(n_threads * max(call.temp_size_in_bytes for call in calls))
        play(jobs, n_threads, folder)

    hardware, peaks = devices.find()._replace(is_cpu=is_cpu, threads=2 if is_cpu else 1), []
    monkeypatch.setattr(devices, "find", lambda _: hardware)
    monkeypatch.setattr(schedule, "play", spy)
    whole = run("20GB")
    budget = peaks.pop() * 2 // 5
    assert_same_runs(whole, run(budget))
    assert max(peaks) <= budget
    if is_cpu:
        with pytest.raises(ValueError, match="one run of 'large' needs about"):
            run(budget // 4)


@pytest.mark.slow
def test_memory_does_not_grow_with_the_horizon(programs):
    for horizon in (1001, 10**6 + 1):
        jb.simulate(BERNOULLI, P.tsc(), horizon=horizon, seeds=2)
    assert programs[0].executable is programs[1].executable


UNDER_A_LIMIT = """
import resource, jax, psutil, jaxbandits as jb
env, policy = jb.envs.bernoulli([0.2, 0.8]), jb.policies.uniform()
jb.simulate(env, policy, horizon=100, seeds=200)
limit = psutil.Process().memory_info().vms + 1_500_000_000
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
print(jb.simulate(env, policy, horizon=100, seeds=200_000).sizes["seed"])
try:
    jb.simulate(env, policy, horizon=100, seeds=4_000_000)
except ValueError as error:
    print(error)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces this limit")
def test_under_ulimit_a_call_fits_or_is_refused():
    assert python(UNDER_A_LIMIT).startswith("200000\nthe result, 4,000,000 runs")


def test_a_device_without_float64_plays_plain_rounds():
    def leaps(hardware):
        program = candidates(TWO_ARMS, P.ts(), 2**21, 1, hardware)[0]
        return program.progress().recorder.reached is not None

    assert leaps(devices.find()) and not leaps(devices.find()._replace(has_float64=False))


@pytest.mark.slow
def test_runs_are_sharded_over_devices():
    """Three devices do not divide the runs. The bare policy scatters, and so runs under vmap."""
    script = """
        import jax, jax.numpy as jnp, jaxbandits as jb

        def step(counts, key, obs):
            arm = jb.random.argmax(key, -counts)
            return counts.at[arm].add(1), arm

        env = jb.sweep(jb.envs.strong_dominance, gap=[0.1, 0.2])
        bare = lambda problem: jnp.zeros(problem.n_arms), step
        chosen = {"TSC": jb.policies.tsc(), "bare": bare}
        one, three = (
            jb.simulate(env, chosen, horizon=300, seeds=64, pulls=True, devices=devices)
            for devices in (jax.devices()[:1], None)
        )
        with jax.default_device(jax.devices()[2]):
            assert jb.engine.devices.find().devices == (jax.devices()[2],)
        print(one.equals(three), three.device)
    """
    assert python(script, JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES="3").split() == [
        "True",
        "3",
        "x",
        "cpu",
    ]


@pytest.mark.slow
def test_idle_threads_are_not_charged_for(monkeypatch):
    monkeypatch.setattr(devices, "cores", lambda: 128)
    env = E.bernoulli(np.linspace(0, 1, 200_000))
    assert jb.simulate(env, P.uniform(), horizon=2, seeds=3, memory="1GB").sizes["seed"] == 3


@pytest.mark.parametrize("size", ["2MB", " 2 m ", "0.002gb", "1953.125 KiB", 2e6])
def test_a_budget_may_be_written_in_any_unit(size):
    assert devices.budget_in_bytes(size) == 2_000_000


def test_a_device_that_does_not_state_its_memory_gets_the_host_s_budget():
    device = types.SimpleNamespace(memory_stats=lambda: {"bytes_in_use": 5})
    assert devices.Hardware((device,), False, 1).default_budget() > 10**6


REFUSED = {
    r"the result, 10,000,000 runs.*needs 240.0 TB.*Lower record=": simulation(
        horizon=10**6, seeds=10**7, record=10**6
    ),
    "drawing 5,000,000 arms needs about 1.5 GB": simulation(
        E.sorted_tree(5 * 10**6, 3), memory="100MB"
    ),
    "one run of 'mine' needs about": simulation(
        E.linear_clusters(100, 2, 0.1, 1000), P.lin_ts(), memory="100MB"
    ),
    "memory must be": simulation(memory="plenty"),
}


@pytest.mark.parametrize("words", REFUSED)
def test_bad_input_is_refused_by_name(words, refused):
    with refused(words):
        REFUSED[words]()
