import pytest
from support import BERNOULLI

import jaxbandits as jb
from jaxbandits import envs as E
from jaxbandits import policies as P

from .examples import ODD


@pytest.fixture(scope="session")
def result():
    """The one result that is simulated. Tests of layouts alone make theirs up."""
    env = jb.sweep(E.scrambled, env=BERNOULLI, share=[1, 0, 0.5])
    chosen = {"TSC": P.tsc(), ODD: jb.sweep(P.ucb1, scale=[0.2, 1])}
    return jb.simulate(env, chosen, horizon=300, seeds=30, record=30, pulls=True)
