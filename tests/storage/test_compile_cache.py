"""Compiled programs on disk."""

import jax
import numpy as np
import pytest
from support import python

import jaxbandits as jb
from jaxbandits.engine import compile, groups, template
from jaxbandits.storage import memo
from jaxbandits.storage.compile_cache import MAX_CACHE_BYTES, cache_programs

pytestmark = [
    pytest.mark.filterwarnings("error::UserWarning"),  # which is how JAX reports damage
    pytest.mark.usefixtures("cache_off_again"),
]


def run(factor):
    """A new function each time, so that JAX cannot use the program that it has in memory."""
    assert jax.jit(lambda x: x * factor)(np.float32(2)) == 2 * factor


def entries(folder):
    return sorted(folder.glob("*-cache"))


def test_it_is_off_until_asked_for_and_then_starts_at_once(tmp_path):
    assert jax.config.jax_compilation_cache_dir is None
    run(2)
    cache_programs()
    run(3)
    assert len(entries(tmp_path / "cache/jaxbandits")) == 1
    assert jax.config.jax_compilation_cache_max_size == MAX_CACHE_BYTES
    cache_programs(tmp_path / "other")
    run(4)
    assert len(entries(tmp_path / "other")) == 1


def test_a_truncated_entry_of_jax_s_changes_no_result(tmp_path):
    cache_programs(tmp_path)
    run(3)
    (entry,) = entries(tmp_path)
    entry.write_bytes(entry.read_bytes()[:100])
    with pytest.warns(UserWarning, match="Error reading persistent compilation cache"):
        run(3)


def test_the_oldest_entry_makes_room(tmp_path):
    cache_programs(tmp_path)
    run(3)
    (old,) = entries(tmp_path)
    jax.config.update("jax_compilation_cache_max_size", old.stat().st_size * 3 // 2)
    cache_programs(tmp_path)
    run(5)
    assert len(entries(tmp_path)) == 1 and not old.exists()


def test_a_cache_that_jax_was_given_is_kept_as_it_is(tmp_path):
    jax.config.update("jax_compilation_cache_dir", str(tmp_path / "mine"))
    cache_programs()
    run(3)
    assert len(entries(tmp_path / "mine")) == 1
    assert jax.config.jax_compilation_cache_max_size == -1


@pytest.mark.slow
def test_a_later_process_traces_nothing_and_heals_what_is_damaged(tmp_path, monkeypatch):
    def simulate_as_new():
        for known in (compile._compiled, groups._measured):
            known.clear()
        jax.clear_caches()
        return jb.trace(jb.envs.bernoulli([0.2, 0.6]), jb.policies.ucb1(), horizon=9)

    def assert_served():
        with monkeypatch.context() as patch:
            patch.setattr(template.Template, "run", None)  # every trace goes through it
            assert simulate_as_new().equals(first)

    cache_programs(tmp_path)
    first = simulate_as_new()
    assert_served()
    for entry in tmp_path.glob("*.memo"):
        entry.write_bytes(entry.read_bytes()[:-9])
    assert simulate_as_new().equals(first)
    assert_served()


EVERY_TASK = """
import sys, jax, pandas as pd, jaxbandits as jb
jb.cache_programs(sys.argv[1])
if sys.argv[2] == "again":
    jb.engine.template.Template.run = None
env, policy = jb.envs.bernoulli([0.2, 0.6]), jb.policies.uniform()
log = pd.DataFrame({"action": [0, 1] * 20, "reward": [0, 1, 1, 1] * 10, "probability": 0.5})
print(jb.identify(env, policy, horizon=9, seeds=2).to_dataframe())
print(jb.replay(jb.files.read_log(log), policy, seeds=2).to_dataframe())
print(jb.analysis.operating_characteristics(env, policy, horizon=9, seeds=2).to_csv())
"""


@pytest.mark.slow
def test_a_second_process_gives_the_first_one_s_result_in_every_task(tmp_path):
    assert python(EVERY_TASK, tmp_path, "first") == python(EVERY_TASK, tmp_path, "again")


def test_the_engine_s_entries_are_bounded_too(tmp_path, monkeypatch):
    monkeypatch.setattr(memo, "MAX_BYTES", 1500)
    cache_programs(tmp_path)
    for key in range(3):
        memo.save(key, bytes(1000))
    assert len(list(tmp_path.glob("*.memo"))) == 1
