"""What several test modules share."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits.engine import devices, inputs, play
from jaxbandits.engine.batches import make_batches
from jaxbandits.engine.groups import make_groups
from jaxbandits.engine.plan import make_plan

ROOT = Path(__file__).parent.parent
STORED = ROOT / "tests/stored"

PHONES = [[4, 4, 3, 2, 1], [2, 3, 4, 3, 2], [1, 2, 3, 4, 4]]
# Ragged, of uneven depth, and with an arm beside clusters on two levels.
PATHS = [("a", "x"), ("b",), ("a", "y"), ("a", "x"), (), ("b",), ("a",)]
MEANS = [0.3, 0.55, 0.7, 0.45, 0.2, 0.6, 0.35]
THETA = np.random.default_rng(1).normal(size=(7, 3))
TABLE = (
    np.array(
        [
            [4, 4, 3, 2, 1],
            [2, 3, 4, 3, 2],
            [1, 2, 3, 4, 4],
            [3, 3, 2, 2, 0],
            [0, 1, 1, 4, 2],
            [1, 1, 0, 0, 3],
            [3, 4, 4, 1, 1],
        ]
    )
    / 4
)
PROBS = [0.5, 0.25, 0.13, 0.07, 0.05]
ARMS = """name,mean,genre,author
Dune,0.5,sf,Herbert
Emma,0.25,novel,Austen
Ubik,0.75,sf,Dick
Z,0.125,sf,
"""

TWO_ARMS = jb.envs.bernoulli([0.2, 0.8])
BERNOULLI = jb.envs.bernoulli(MEANS, PATHS)
LINEAR = jb.envs.linear(THETA, PATHS, sd=0.3)
LATENT = jb.envs.latent(PROBS, TABLE, PATHS)


def has_gpu():
    return jax.default_backend() == "gpu"


def slow_but(names, *quick):
    """Parameters of a test, of which only these are in the quick set."""
    assert set(quick) <= set(names)
    return [x if x in quick else pytest.param(x, marks=pytest.mark.slow) for x in names]


def simulation(env=TWO_ARMS, policy=None, **options):
    """A brief call of `simulate` that is yet to be made, for a table of refusals."""
    policies = {"mine": policy or jb.policies.ts()}
    return lambda: jb.simulate(env, policies, **{"horizon": 10} | options)


def groups(tree, level):
    """The sets of arms under the clusters on one level."""
    spans = zip(tree.first_position, tree.size, tree.level, strict=True)
    return [
        sorted(tree.arm_at[start : start + size])
        for start, size, own in spans
        if own == level and size
    ]


def means_by_name(env):
    values = env.instance().means
    return pytest.approx(dict(zip(env._names().arms or range(99), values, strict=False)))


def final(result, name="regret"):
    return result[name].isel(t=-1)


def z_score(first, second):
    first, second = np.asarray(first), np.asarray(second)
    error = np.sqrt(first.var(ddof=1) / first.size + second.var(ddof=1) / second.size)
    return (first.mean() - second.mean()) / error


def assert_same_runs(first, second):
    for name in first.data_vars:
        np.testing.assert_array_equal(first[name], second[name])


def assert_one_kernel(compiled):
    """On a CPU, XLA kept the whole loop in one native function, with none left for its runtime."""
    if not compiled.program.is_cpu:
        return
    entry = compiled.executable.call.as_text().partition("\nENTRY ")[2]
    assert compiled.program.is_kernel and " while(" not in entry
    calls = [line for line in entry.splitlines() if " call(" in line]
    assert calls and all('xla_cpu_small_call="true"' in line for line in calls)


def candidates(env, policy, horizon, n_seeds, hardware=None):
    """The engine's program in each form that it would try, with nothing compiled."""
    hardware, seeds = hardware or devices.find(), np.arange(n_seeds)
    plan = make_plan(env, {"mine": policy}, horizon, 10, ("regret",), True)
    groups, done = make_groups(plan, seeds, hardware, 10**10), np.zeros((1, n_seeds), bool)
    batch = make_batches(plan, groups, seeds, done, hardware, 10**10)[0]
    return play.candidates(inputs.gather(batch, {})[0], hardware)


def python(source, *arguments, **environment):
    """Run a script in a process of its own, and return what it prints."""
    command = [sys.executable, "-c", textwrap.dedent(source), *map(str, arguments)]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def command(*arguments, cwd=None):
    line = [sys.executable, "-m", "jaxbandits", *map(str, arguments)]
    return subprocess.run(line, cwd=cwd, capture_output=True, text=True)


def assert_drawn_by(chances, arms):
    """Each arm was played as often as these probabilities, a row for each round, lead to expect."""
    chances = np.asarray(chances)
    pulls = np.bincount(arms, minlength=chances.shape[1])
    assert (chances[np.arange(len(arms)), arms] > 0).all()
    assert (abs(pulls - chances.sum(0)) <= 4 * np.sqrt((chances * (1 - chances)).sum(0))).all()
