"""The `cuda` form plays every part as the other forms do, and is tried before it is taken."""

import importlib
import itertools
import logging
import sys
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from compiler import cuda_on_cpu
from support import (
    BERNOULLI,
    LATENT,
    LINEAR,
    MEANS,
    PATHS,
    ROOT,
    TWO_ARMS,
    candidates,
    has_gpu,
    slow_but,
)
from test_contract import POLICIES, suitable

import jaxbandits as jb
from jaxbandits import envs as E
from jaxbandits import policies as P
from jaxbandits.compiler import jaxprs
from jaxbandits.compiler.cuda import Untranslatable, launch, translate
from jaxbandits.engine import compile, cuda, devices, forms
from jaxbandits.storage import cache

from .gpu import as_on_a_gpu


def cuda_program(env, policy, horizon):
    gpu = devices.find()._replace(is_cpu=False, threads=1)
    return forms.in_form(candidates(env, policy, horizon, 8, gpu)[-1], "cuda", 8, 4)


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in POLICIES if name != "ts exact"])
def test_every_built_in_policy_is_translated(name):
    program, _ = cuda_program(suitable(name)[0], POLICIES[name], 40).traced
    assert (
        "while (true)" in translate(program, [True] * len(jaxprs.opened(program)[0].invars)).source
    )


def random_delay(key, arm):
    return 9 * jb.random.uniform(key)


class Optimist(jb.Rule):
    """Its score has no logarithm, whose last bit would change the length of a leap."""

    def score(self, node, key, turn):
        return (node.total + jnp.sqrt(jnp.sqrt(turn.clock))) / jnp.maximum(node.count, 1e-3)

    def is_monotone(self):
        return True


MANY = E.bernoulli(np.linspace(0.1, 0.9, 600))
SAMPLE = {
    "a tree": (BERNOULLI, P.hts(), 300),
    "a filter": (LATENT, P.c_ucb(), 300),
    "a window and random delays": (
        E.delayed(BERNOULLI, random_delay, longest=5),
        P.windowed(P.kl_ucb(), size=50),
        300,
    ),
    "restarts in a slate": (E.slate(BERNOULLI, 2), P.restarting(P.ucb1(), detector="cusum"), 300),
    "a discount on drifting arms": (
        E.drifting(MEANS, PATHS, step=0.01),
        P.discounted(P.ts(), gamma=0.99),
        100,
    ),
    "sleeping arms": (E.sleeping(BERNOULLI, 0.5), P.tsmax(), 300),
    "players": (suitable("mc_top_m")[0], POLICIES["mc_top_m"], 300),
    "a budget": (suitable("budgeted_ts")[0], P.budgeted_ts(), 300),
    "duels": (suitable("rucb")[0], P.rucb(), 300),
    "mirror descent": (BERNOULLI, P.tsallis_inf(), 300),
    "a linear rule": (LINEAR, P.lin_tsc(), 100),
    "a network": (suitable("neural_greedy")[0], POLICIES["neural_greedy"], 100),
    "pools": (MANY, P.ts(), 700),
    "stretches": (E.batched(BERNOULLI, 256), P.ts(), 1000),
    "leaps": (TWO_ARMS, Optimist(), 10**8),
}


@pytest.mark.parametrize("name", slow_but(SAMPLE, "a tree"))
def test_the_kernel_plays_the_runs_of_the_single_form(name, programs):
    env, policy, horizon = SAMPLE[name]
    options = {"horizon": horizon, "seeds": 2 if name == "leaps" else 5, "pulls": True}
    expected = jb.simulate(env, policy, **options, devices=jax.devices("cpu"))
    with as_on_a_gpu(launch_with=launch.launch if has_gpu() else cuda_on_cpu.launch):
        found = jb.simulate(env, policy, **options)
    assert programs[-1].program.form == "cuda"
    np.testing.assert_array_equal(found["pulls"], expected["pulls"])
    for variable in expected.data_vars:
        np.testing.assert_allclose(found[variable], expected[variable], rtol=1e-5, atol=1e-4)


def test_a_run_is_one_custom_call_whose_text_does_not_depend_on_the_number_of_runs(monkeypatch):
    sources = []
    monkeypatch.setattr(launch, "ptx", lambda source: sources.append(source) or '.entry "a"\n')
    for width in 8, 4096:
        program = forms.in_form(cuda_program(TWO_ARMS, P.uniform(), 100), "cuda", width, 4096)
        play = jax.jit(lambda *args, program=program: forms.play_blocks(program, *args))
        lowered = play.trace(*forms.argument_shapes(program)).lower(lowering_platforms=("cuda",))
        text = lowered.as_text()
        assert text.count("__gpu$xla.gpu.ptx") == 1 and f"grid_x = {-(-width // 64)}," in text
        assert text.count("stablehlo.while") == 1  # over the blocks of runs, of which there is one
    assert len(sources) == 2 and sources[0] == sources[1]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="NVIDIA's wheels are for Linux")
def test_the_benchmark_s_rows_compile_for_an_h100_and_do_not_spill(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "experiments/benchmarks")
    benchmark = importlib.import_module("gpu_benchmark")
    needs = {name: benchmark.needs_of(work) for name, work in benchmark.rows().items()}
    assert [name for name, x in needs.items() if x.spills] == []
    # The driver reserves a stack for every thread. Leaps keep their float64 tables there.
    assert [
        name for name, x in needs.items() if x.stack > (4096 if "leaps" in name else 1024)
    ] == []


# The trial on first use. Its times are made up, since none here is a GPU's.


class Greedy(jb.Policy):
    """It compiles quickly in any form."""

    def init(self, problem):
        return jnp.ones(problem.n_arms)

    def select(self, values, key, obs):
        return values, jnp.argmax(values)

    def update(self, values, feedback, problem):
        is_played = jnp.arange(len(values)) == feedback.action
        return jnp.where(is_played, 0.5 * (values + feedback.reward), values)


def greedy_runs(policy=None):
    return jb.simulate(TWO_ARMS, {"mine": policy or Greedy()}, horizon=200, seeds=16, record=1)


@pytest.fixture(scope="module")
def expected():
    with as_on_a_gpu("xla"):
        return greedy_runs()


@pytest.fixture
def tried(expected, programs, monkeypatch, caplog, tmp_path):
    """A function that plays with a kernel, checks the runs, and returns the form that was taken."""
    caplog.set_level(logging.INFO, "jaxbandits")

    def key_of(program, hardware):
        """Keep each test's kernel and verdict apart, while all share the usual form."""
        return usual_key_of(program, hardware) + str(tmp_path) * (program.form == "cuda")

    usual_key_of = compile.key_of
    for module in compile, cuda:
        monkeypatch.setattr(module, "key_of", key_of)
    monkeypatch.setattr(cache, "_memory", cache._memory.copy())

    def play(launch_with=cuda_on_cpu.launch, seconds=(1, 2)):
        times = itertools.cycle(seconds)
        monkeypatch.setattr(cuda, "_seconds", lambda *_: next(times))
        with as_on_a_gpu("", launch_with):
            assert greedy_runs().equals(expected)
        return programs[-1].program.form

    return play


def in_a_new_process():
    cache._memory.clear()


def test_a_kernel_that_agrees_and_is_faster_is_kept_and_not_tried_again(tried):
    assert tried() == "cuda"
    in_a_new_process()
    assert tried(seconds=(2, 1)) == "cuda"


def test_a_slower_kernel_is_dropped_for_good(tried, caplog):
    assert tried(seconds=(3, 2)) == "lanes"
    assert "'mine' is not played as one GPU kernel: it took 1.5 times as long" in caplog.text
    in_a_new_process()
    assert tried() == "lanes"


def test_a_wrong_kernel_is_dropped_for_good(tried, caplog):
    def forgetful(source, *args):
        assert "((float)0.5)" in source
        return cuda_on_cpu.launch(source.replace("((float)0.5)", "((float)0.0625)"), *args)

    assert tried(forgetful) == "lanes"
    assert "of its 16 runs agreed" in caplog.text
    in_a_new_process()
    assert tried() == "lanes"


def test_without_nvrtc_the_usual_form_plays_and_the_next_process_tries_again(
    tried, monkeypatch, caplog
):
    monkeypatch.setattr(launch, "ptx", lambda source: launch.installed("lib/absent.so"))
    assert tried(launch.launch) == "lanes"
    assert "none of NVIDIA's installed wheels has lib/absent.so" in caplog.text
    in_a_new_process()
    assert tried() == "cuda"


def test_a_kernel_that_the_device_refuses_is_dropped(tried, monkeypatch, caplog):
    monkeypatch.setattr(launch, "ptx", lambda source: "")
    assert tried(launch.launch) == "lanes"  # XLA for the CPU does not know the call
    assert "__gpu$xla.gpu.ptx" in caplog.text


def test_a_kernel_that_faults_is_dropped_for_good_but_ctrl_c_leaves_no_verdict(
    tried, monkeypatch, caplog
):
    with monkeypatch.context() as patch:
        patch.setattr(cuda, "_trial", mock.Mock(side_effect=[KeyboardInterrupt, OSError("fault")]))
        with pytest.raises(KeyboardInterrupt):
            tried()
        in_a_new_process()
        assert tried() == "lanes" and "OSError: fault" in caplog.text
    in_a_new_process()
    assert tried() == "lanes" and "failed in an earlier process" in caplog.text


@pytest.mark.slow
def test_the_log_names_an_operation_that_has_no_translation(programs, caplog):
    class Spectral(Greedy):
        def select(self, values, key, obs):
            return values, jnp.argmax(jnp.linalg.eigvalsh(jnp.diag(values)))

    caplog.set_level(logging.INFO, "jaxbandits")
    with as_on_a_gpu(""):
        greedy_runs(Spectral())
    assert programs[-1].program.form == "vmap" and "Untranslatable: eigh" in caplog.text
    with as_on_a_gpu(), pytest.raises(Untranslatable, match="eigh"):
        greedy_runs(Spectral())


def test_both_forms_are_timed_over_more_rounds_until_a_call_takes_long_enough(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(cuda.time, "perf_counter", lambda: now[0])

    def taking(overhead, each):
        return lambda n_segments: now.__setitem__(0, now[0] + overhead + each * n_segments)

    slow_to_start, slow_to_play = taking(0.01, 1e-5), taking(0, 1e-3)
    assert cuda._slowness(slow_to_start, slow_to_play, 10**6) == ""
    assert cuda._slowness(slow_to_start, slow_to_play, 5).startswith("it took 2.0 times")


def test_an_unknown_choice_of_form_is_refused():
    with as_on_a_gpu("fast"), pytest.raises(ValueError, match="JAXBANDITS_GPU must be 'kernel'"):
        greedy_runs()
