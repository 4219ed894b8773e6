"""Folders resume and grow, and harm nothing that is stored."""

import errno
import os
import re
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
from support import BERNOULLI, STORED, assert_same_runs, python

import jaxbandits as jb
from jaxbandits import envs as E
from jaxbandits import policies as P
from jaxbandits.engine import execute, play, schedule
from jaxbandits.storage import files
from jaxbandits.storage.folder import Folder

SETTINGS = {"bonus": 1.0}


class Mine(jb.Rule):
    def score(self, node, key, turn):
        return node.mean + helper(node.count)


def helper(count):
    return SETTINGS["bonus"] / (1 + count)


def version_1_call(seeds=2, **options):
    """The call that made the files in `stored`."""
    env = E.bernoulli([0.2, 0.5, 0.7], ["é", "b", "b"], names=["=x", "$y$", "_z"])
    chosen = {"TSC": P.tsc(), "UCB": jb.sweep(P.ucb1, scale=[0.5, 1])}
    return jb.simulate(env, chosen, horizon=40, seeds=seeds, record=2, pulls=True, **options)


@pytest.fixture
def played(monkeypatch):
    """The seeds that are simulated, rather than read back."""
    seeds = []
    monkeypatch.setattr(
        execute, "play", lambda batch, *args: seeds.extend(batch.seeds) or play.play(batch, *args)
    )
    return seeds


def test_a_version_1_folder_resumes(tmp_path, played):
    for path in (STORED / "version-1-folder").iterdir():
        (tmp_path / path.name).write_bytes(path.read_bytes())
    with pytest.warns(UserWarning, match="totals is NaN"):
        result = version_1_call(folder=tmp_path)
    assert_same_runs(jb.load(STORED / "version-1.nc"), result)
    assert not played and result["totals"].isnull().all()


def fill_the_disk(monkeypatch):
    def fail(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fail)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def run(folder, seeds=20, policy=None, horizon=50):
    return jb.simulate(
        E.strong_dominance(),
        {"mine": policy or P.descend(Mine())},
        horizon=horizon,
        seeds=seeds,
        folder=folder,
    )


@pytest.mark.slow
def test_a_full_disk_harms_nothing_stored(tmp_path, monkeypatch):
    result = run(tmp_path)
    jb.save(result, tmp_path / "result.nc")
    before = contents(tmp_path)
    fill_the_disk(monkeypatch)
    for write in (
        lambda: jb.save(result.isel(seed=0), tmp_path / "result.nc"),
        lambda: run(tmp_path, 22),
    ):
        with pytest.raises(OSError, match="cannot write to .*No space left"):
            write()
    assert contents(tmp_path) == before


def test_an_unwritable_folder_is_found_before_the_work(tmp_path, refused, played):
    (tmp_path / "file").touch()
    for call in (run, lambda out: jb.reproduce("1a", out=out)):
        with refused("cannot write to"):
            call(tmp_path / "file" / "below")
    assert not played


@pytest.mark.slow
def test_a_finished_folder_may_be_read_only(tmp_path, monkeypatch, refused):
    def deny(*args):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))

    first = run(tmp_path)
    monkeypatch.setattr(files, "_draft_in", deny)  # a file's mode would not stop root
    assert_same_runs(first, run(tmp_path))
    with refused("cannot write to"):
        run(tmp_path, seeds=21)


def test_a_saved_state_goes_once_its_runs_are_done_by_any_means(tmp_path):
    run(tmp_path)
    (chunk, *_) = tmp_path.glob("chunk-*")
    owner = files.read_arrays(chunk)["owner"]
    for name, (its_owner, seed) in {
        "done": (owner, 3),
        "open": (owner, 77),
        "other": ("", 3),
    }.items():
        about = {"owner": np.array(its_owner), "runs": np.array([[0], [seed]])}
        files.write_arrays(tmp_path / f"paused-{name}.npz", about)
    (tmp_path / "paused-damaged.npz").write_text("half")
    run(tmp_path)
    assert {x.stem for x in tmp_path.glob("paused-*")} == {"paused-open", "paused-other"}


@pytest.mark.parametrize("stored", [False, True])
def test_a_refusal_names_an_option_that_one_call_left_out(stored, tmp_path):
    log = jb.files.read_log(pd.DataFrame({"action": [0, 1] * 20, "reward": [0, 1, 1, 1] * 10}))
    jb.replay(log, P.uniform(), seeds=2, shuffle=stored, folder=tmp_path)
    with pytest.raises(
        ValueError, match=f"shuffle is {stored} there and {not stored} here"
    ) as error:
        jb.replay(log, P.uniform(), seeds=2, shuffle=not stored, folder=tmp_path)
    assert "delete" not in str(error.value)


@pytest.mark.slow
def test_more_seeds_compute_only_the_new_ones(tmp_path, played):
    run(tmp_path, [3, 30, 5])
    played.clear()
    more = run(tmp_path, 8)
    assert sorted(played) == [0, 1, 2, 4, 6, 7]
    assert_same_runs(more, run(None, 8))


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[: len(data) // 2],
        lambda data: b"",
        lambda data: data.replace(b"<f4", b">f4", 1),  # one bit of an array's header
        lambda data: re.sub(rb"(?s)(<f4.{150})....", rb"\1oops", data),
    ],
)
def test_a_damaged_chunk_is_recomputed(tmp_path, played, damage):
    whole, chunk = run(tmp_path), next(tmp_path.glob("chunk-*"))
    chunk.write_bytes(damage(chunk.read_bytes()))
    played.clear()
    assert_same_runs(whole, run(tmp_path))
    assert 0 < len(played) < 20


@pytest.mark.slow
def test_another_configuration_is_never_reused(tmp_path, refused, monkeypatch):
    run(tmp_path)
    with refused("horizon is 50 there and 60 here"):
        run(tmp_path, horizon=60)
    with refused("policies.mine"):
        run(tmp_path, policy=P.tsc())
    with monkeypatch.context() as patch, refused("or a value that it reads, has changed"):
        patch.setitem(SETTINGS, "bonus", 2.0)
        run(tmp_path)
    with monkeypatch.context() as patch, refused("has changed"):
        patch.setitem(globals(), "helper", lambda count: SETTINGS["bonus"] / (2 + count))
        run(tmp_path)
    (tmp_path / "configuration.json").unlink()
    with refused("belongs to another configuration"):
        run(tmp_path, horizon=60)
    run(tmp_path)


@pytest.mark.parametrize("other_name", ["other", "mine"])
def test_two_calls_that_start_at_once_both_resume(other_name, tmp_path, monkeypatch, batches):
    def call(name, scale, folder=tmp_path):
        chosen = {name: P.ucb1(scale=scale)}
        return jb.simulate(BERNOULLI, chosen, horizon=20, seeds=2, folder=folder)

    call("mine", 1, None)  # or the first file to be written would be one of the cache's
    fsync, results = os.fsync, {}

    def let_the_other_call_pass(descriptor):
        """It comes while the first has written its configuration, and not yet named it."""
        monkeypatch.setattr(os, "fsync", fsync)
        results[other_name, 2] = call(other_name, 2)

    monkeypatch.setattr(os, "fsync", let_the_other_call_pass)
    results["mine", 1] = call("mine", 1)
    batches.clear()
    for arguments, result in results.items():
        assert_same_runs(call(*arguments), result)
    assert len(results) == 2 and not batches


@pytest.mark.slow
def test_a_call_that_stored_nothing_binds_no_later_one(tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(jb.SimulationError):
        patch.setitem(SETTINGS, "bonus", np.nan)
        run(tmp_path)
    assert_same_runs(run(tmp_path), run(None))


def test_a_folder_takes_more_policies_values_and_seeds_and_plays_only_those(tmp_path, batches):
    def call(gaps, scales, seeds, folder, **more):
        env = jb.sweep(lambda gap: E.bernoulli([0.5, 0.5 + gap]), gap=gaps)
        chosen = more | {"UCB": jb.sweep(P.ucb1, scale=scales)}
        return jb.simulate(env, chosen, horizon=20, seeds=seeds, pulls=True, folder=folder)

    def n_played():
        count = sum(len(batch.cases) * len(batch.seeds) for batch in batches)
        batches.clear()
        return count

    call([0.1, 0.2], [1, 2], 2, tmp_path)
    assert n_played() == 8
    larger = call([0.3, 0.2, 0.1], [2, 0.5, 1], 3, tmp_path, other=P.ucb1(scale=9))
    assert n_played() == 3 * 4 * 3 - 8
    smaller = call([0.3], [0.5], 3, tmp_path)
    assert n_played() == 0
    assert_same_runs(smaller, larger.sel(policy=["UCB"], gap=[0.3], scale=[0.5]))
    assert_same_runs(larger, call([0.3, 0.2, 0.1], [2, 0.5, 1], 3, None, other=P.ucb1(scale=9)))


def test_a_version_1_folder_is_extended_and_its_files_stay_as_they_are(tmp_path, played):
    shutil.copytree(STORED / "version-1-folder", tmp_path, dirs_exist_ok=True)
    before = contents(tmp_path)
    for expected in ([2], []):
        played.clear()
        with pytest.warns(UserWarning, match="totals is NaN"):
            result = version_1_call(seeds=3, folder=tmp_path)
        assert played == expected and contents(tmp_path).items() >= before.items()
    assert_same_runs(jb.load(STORED / "version-1.nc"), result.isel(seed=[0, 1]))


def test_a_version_2_folder_resumes(tmp_path, played):
    shutil.copytree(STORED / "version-2-folder", tmp_path, dirs_exist_ok=True)
    result = version_1_call(seeds=3, folder=tmp_path)
    assert not played and result["totals"].notnull().all()
    assert result["total_reward"].isnull().all()
    assert_same_runs(jb.load(STORED / "version-1.nc"), result.isel(seed=[0, 1]))


@pytest.mark.slow
@pytest.mark.parametrize("seeds", [1, 16], ids=["alone", "in lanes"])
def test_a_long_run_is_saved_midway_and_resumes_to_the_same_result(seeds, tmp_path, monkeypatch):
    def call(folder):
        return jb.simulate(BERNOULLI, P.ts(), horizon=200_000, seeds=seeds, folder=folder)

    pause, paused, starts = Folder.pause, Folder.paused, []

    def pause_and_die(self, key, runs, segment, state):
        pause(self, key, runs, segment, state)
        if segment > 10:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(schedule, "_SAVE_SECONDS", 0)
        patch.setattr(schedule, "_SAVE_SHARE", np.inf)
        patch.setattr(Folder, "pause", pause_and_die)
        call(tmp_path)
    assert not list(tmp_path.glob("chunk-*"))
    monkeypatch.setattr(Folder, "paused", lambda *args: starts.append(paused(*args)) or starts[-1])
    assert_same_runs(call(tmp_path), call(None))
    assert 10 < starts[0][0] < 200_000 / 64 and not list(tmp_path.glob("paused-*"))


SCRIPT = """
import hashlib, sys, jaxbandits as jb

class Mine(jb.Rule):
    def score(self, node, key, turn):
        return jb.random.beta_logit(key, 1 + node.total, 1 + node.count - node.total)

env = jb.envs.strong_dominance()
result = jb.simulate(env, Mine(), horizon=30_000, seeds=64, folder=sys.argv[1] or None)
print(hashlib.sha256(result["regret"].values).hexdigest())
"""


def wait_for(condition, process):
    while not condition():
        assert process.poll() is None
        time.sleep(0.01)


@pytest.mark.slow
def test_a_killed_call_finishes_as_an_unbroken_one(tmp_path):
    process = subprocess.Popen([sys.executable, "-c", SCRIPT, tmp_path])
    wait_for(lambda: list(tmp_path.glob("chunk-*")), process)
    process.kill()
    assert process.wait() == -signal.SIGKILL
    kept = {path: path.stat().st_mtime_ns for path in tmp_path.glob("chunk-*")}
    assert python(SCRIPT, tmp_path) == python(SCRIPT, "")
    assert 0 < len(kept) < len(list(tmp_path.glob("chunk-*"))) <= 17
    assert all(path.stat().st_mtime_ns == written for path, written in kept.items())
