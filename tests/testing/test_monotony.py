"""`check_policy` tests a rule's claim that its score is monotone."""

import jax.numpy as jnp
import pytest
from support import BERNOULLI, slow_but

import jaxbandits as jb
from jaxbandits import policies as P
from jaxbandits.testing.monotony import require_monotone


class Claims(jb.Rule):
    formula: object

    def score(self, node, key, turn):
        return self.formula(node, key, turn)

    def is_monotone(self):
        return True


@pytest.mark.parametrize("name", slow_but(["ts", "ucb1", "kl_ucb", "moss", "bayes_ucb"], "ucb1"))
def test_the_built_in_claims_hold(name):
    require_monotone(getattr(P, name)(), BERNOULLI.instance()._with(horizon=10**9).problem)


FALSE = {
    "more failures raise": lambda node, key, turn: node.mean - 1 / jnp.sqrt(node.count),
    "a later clock lowers": lambda node, key, turn: node.mean + 1 / turn.clock,
    "a higher total lowers": lambda node, key, turn: jb.random.beta(
        key, 1 + node.count, 1 + node.total
    ),
    "can take no leaps": lambda node, key, turn: node.mean + jb.random.normal(key),
}


@pytest.mark.parametrize("words", FALSE)
def test_a_false_claim_is_explained(words):
    with pytest.raises(ValueError, match=words):
        jb.testing.check_policy(P.descend(Claims(FALSE[words])))
