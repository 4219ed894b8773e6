"""Masked arrays as arguments."""

import numpy as np
import pytest
from support import means_by_name

import jaxbandits as jb

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
HIDDEN = np.ma.array([0.1, 0.9, 0.5], mask=[0, 1, 0])


@pytest.mark.parametrize(
    "make, entry",
    [
        (lambda: jb.envs.bernoulli(HIDDEN), r"means\[1\]"),
        (lambda: jb.envs.bernoulli(list(HIDDEN)), r"means\[1\]"),
        (lambda: jb.envs.reward_matrix([HIDDEN.data, HIDDEN]), r"rewards\[1, 1\]"),
        (lambda: jb.envs.reward_matrix([(1, 2), (np.ma.masked, 3)]), r"rewards\[1, 0\]"),
        (lambda: jb.policies.ucb1(scale=HIDDEN[1]), "scale"),
    ],
)
def test_a_masked_entry_is_named(make, entry):
    with pytest.raises(ValueError, match=f"{entry} is masked"):
        make()


def test_an_empty_mask_is_harmless():
    assert means_by_name(jb.envs.bernoulli(np.ma.array([0.25, 0.5], mask=False))) == {
        0: 0.25,
        1: 0.5,
    }
