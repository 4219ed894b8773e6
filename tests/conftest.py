import contextlib
import gc
import os
import tempfile
import zlib

import jax
import matplotlib
import matplotlib.pyplot as plt
import pytest
from examples import ODD
from hypothesis import HealthCheck, settings
from support import BERNOULLI

import jaxbandits as jb
from jaxbandits.engine import execute, forms, play
from jaxbandits.files import read_log
from jaxbandits.storage import cache

# Compiling takes most of the time, and LLVM's level changes no result. CI checks that on the pins.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=1")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # the workers may share a GPU
gc.set_threshold(100_000)  # tracing makes many objects, and few of them are garbage
matplotlib.use("Agg")
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_configure(config):
    """Let the workers, and the processes that tests start, share what this session compiles."""
    folder = tempfile.TemporaryDirectory(prefix="jaxbandits-tests-")
    config.add_cleanup(folder.cleanup)
    os.environ.setdefault("JAXBANDITS_CACHE", folder.name)  # a worker has inherited these
    for name, value in {
        "jax_compilation_cache_dir": folder.name,  # for what the engine does not compile
        "jax_persistent_cache_min_compile_time_secs": 0.1,
    }.items():
        if name.upper() not in os.environ:
            os.environ[name.upper()] = str(value)
            jax.config.update(name, value)


def pytest_addoption(parser):
    parser.addoption("--half", choices=["even", "odd"], help="run only that half of the slow tests")


def pytest_collection_modifyitems(config, items):
    """CI gives the oldest and the newest JAX half of the slow tests each."""
    if half := config.getoption("--half"):
        parity = ["even", "odd"].index(half)
        items[:] = [
            x
            for x in items
            if not x.get_closest_marker("slow") or zlib.crc32(x.nodeid.encode()) % 2 == parity
        ]


_compiled = []
jax.monitoring.register_event_duration_secs_listener(
    lambda event, seconds, **_: (
        event.endswith("backend_compile_duration") and _compiled.append(event)
    )
)


@pytest.fixture
def compilations(empty_cache):
    """A list that gains an entry whenever XLA compiles anything. The cache starts empty."""
    _compiled.clear()
    return _compiled


@pytest.fixture
def batches(monkeypatch):
    """A list that gains each batch that is played on this machine."""
    played = []
    monkeypatch.setattr(
        execute, "play", lambda batch, *args: played.append(batch) or play.play(batch, *args)
    )
    return played


@pytest.fixture
def programs(monkeypatch):
    """A list that gains the compiled program of each group that is played."""
    used, compiled = [], play.compiled

    def spy(*args, **options):
        used.extend(found := compiled(*args, **options))
        return found

    monkeypatch.setattr(play, "compiled", spy)
    return used


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    """The folder of a cache that holds nothing yet, for a test that counts what is compiled."""
    monkeypatch.setenv("JAXBANDITS_CACHE", str(tmp_path / "programs"))
    monkeypatch.setattr(cache, "_memory", type(cache._memory)())
    return tmp_path / "programs"


@pytest.fixture
def lanes(monkeypatch):
    """Brief runs take the lanes from 8 runs on, as long ones do."""
    monkeypatch.setattr(forms, "_BRIEF_ROUNDS", 0)


@pytest.fixture
def refused():
    """Expect an error with these words, before anything compiles."""

    @contextlib.contextmanager
    def expect(words):
        _compiled.clear()
        with pytest.raises((ValueError, TypeError, OSError), match=words):
            yield
        assert not _compiled

    return expect


@pytest.fixture
def file(tmp_path):
    def write(text, name="data.csv"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return write


@pytest.fixture
def saved_log(tmp_path):
    def write_and_read(text, **options):
        (tmp_path / "log.csv").write_text(text, encoding="utf-8")
        return read_log(tmp_path / "log.csv", **{"probability": "p", "context": "age"} | options)

    return write_and_read


@pytest.fixture(autouse=True)
def _tidy(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(cache, "_choice", None)  # which undoes any call of `cache_programs`
    yield
    plt.close("all")


@pytest.fixture(scope="session")
def result():
    """The one result that is simulated for tables and plots. Tests of layouts make theirs up."""
    env = jb.sweep(jb.envs.scrambled, env=BERNOULLI, share=[1, 0, 0.5])
    chosen = {"TSC": jb.policies.tsc(), ODD: jb.sweep(jb.policies.ucb1, scale=[0.2, 1])}
    return jb.simulate(env, chosen, horizon=300, seeds=30, record=30, pulls=True)
