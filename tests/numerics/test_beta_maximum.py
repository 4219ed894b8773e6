"""The highest of many draws, from one draw."""

import jax
import numpy as np
from scipy import stats

from jaxbandits.numerics.beta_maximum import Betas


def test_the_highest_of_many_draws_has_the_right_quantiles_far_into_both_tails():
    a, b, count, exponential = map(
        np.ravel,
        np.meshgrid(
            range(1, 9), [1, 1.5, 2, 8, 50, 1000], [1, 3, 1e3, 1e7], np.geomspace(1e-9, 11, 60)
        ),
    )
    draw = jax.jit(lambda a, b, *rest: Betas.of(a, b).highest_logit(*rest))
    logit = np.asarray(draw(*(x.astype(np.float32) for x in (a, b, exponential, count))), float)
    tail = stats.beta.cdf(1 / (1 + np.exp(logit)), b, a)
    found = -count * np.log1p(-tail)  # what the exponential draw would have to be
    np.testing.assert_allclose(np.exp(-found), np.exp(-exponential), atol=1e-4)
    upper = exponential < 1
    np.testing.assert_allclose(found[upper], exponential[upper], rtol=0.003)
    np.testing.assert_allclose(np.exp(-found), np.exp(-exponential), rtol=0.1)  # down to 2e-5
