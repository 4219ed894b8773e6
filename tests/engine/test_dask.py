"""A real scheduler and its workers, on loopback."""

import os
import signal
import subprocess
import sys
import threading
import warnings

import jax
import pytest
from distributed import Client, LocalCluster
from support import assert_same_runs, command, simulation

import jaxbandits as jb
from jaxbandits.engine.result import Collector


@pytest.fixture(scope="module")
def client():
    with LocalCluster(
        n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0", processes=True
    ) as cluster:
        line = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
        line += ["--nthreads=1", "--no-nanny", "--no-dashboard", "--host=127.0.0.1"]
        workers = [subprocess.Popen(line, stderr=subprocess.DEVNULL) for _ in range(2)]
        try:
            with Client(cluster) as client:
                client.wait_for_workers(2, timeout=120)
                yield client
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


@pytest.mark.slow
def test_a_sweep_survives_the_loss_of_a_worker(client, monkeypatch):
    class Mine(jb.Rule):  # defined here, so that the workers cannot import it
        bonus: float

        def score(self, node, key, turn):
            return node.mean + self.bonus * jb.random.uniform(key) / (1 + node.count)

    env = jb.sweep(jb.envs.strong_dominance, gap=[0.1, 0.2])
    policy = jb.sweep(lambda bonus: jb.policies.descend(Mine(bonus)), bonus=[1.0, 4.0])
    alone = jb.simulate(env, policy, horizon=10_000, seeds=48)

    processes, add, chunks = list(client.run(os.getpid).values()), Collector.add, []

    def add_and_kill(self, chunk):
        chunks.append(chunk)
        if len(chunks) == 3:
            os.kill(processes[0], signal.SIGKILL)
        return add(self, chunk)

    monkeypatch.setattr(Collector, "add", add_and_kill)
    assert_same_runs(alone, jb.simulate(env, policy, horizon=10_000, seeds=48, client=client))
    assert len(chunks) > 8 and len(processes) == 2 and len(client.nthreads()) == 1


@pytest.mark.slow
def test_workers_get_the_settings_of_the_caller(client):
    class Mine(jb.Rule):
        def score(self, node, key, turn):
            return jax.random.uniform(jax.random.split(key)[1])

    def run(**options):
        return jb.simulate(jb.envs.bernoulli([0.1, 0.9]), Mine(), horizon=50, seeds=2, **options)

    with jax.threefry_partitionable(False):
        here = run()
        assert_same_runs(here, run(client=client))
    assert not here["regret"].equals(run()["regret"])


@pytest.mark.slow
def test_the_command_takes_a_scheduler(client, tmp_path):
    (tmp_path / "e.toml").write_text(
        'horizon = 50\nenvironment = "strong_dominance"\npolicies.TS = "ts"'
    )
    done = command("run", "e.toml", "--scheduler", client.scheduler.address, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    here = jb.simulate(jb.envs.strong_dominance(), {"TS": jb.policies.ts()}, horizon=50)
    assert_same_runs(here, jb.load(tmp_path / "results/e/result.nc"))


REFUSED = {
    "client must be a distributed.Client": simulation(client="tcp://somewhere"),
}


@pytest.mark.parametrize("words", REFUSED)
def test_bad_input_is_refused_by_name(words, refused):
    with refused(words):
        REFUSED[words]()


def test_a_client_with_no_workers_says_what_it_waits_for_and_then_goes_on():
    def run(**options):
        env = jb.envs.bernoulli([0.3, 0.5, 0.6])
        return jb.simulate(env, jb.policies.ts(), horizon=100, seeds=2, **options)

    def add_a_worker(message, *_):
        said.append(str(message))
        threading.Thread(target=cluster.scale, args=[1]).start()

    said, where = [], {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=0, threads_per_worker=1, processes=False, **where) as cluster,
        Client(cluster, set_as_default=False) as client,
        warnings.catch_warnings(action="always", category=UserWarning),
    ):
        warnings.showwarning = add_a_worker
        assert_same_runs(run(client=client), run())
        assert f"waiting for a worker: the Dask scheduler at {cluster.scheduler_address}" in said[0]
