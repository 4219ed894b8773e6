"""Policies as users write them."""

import jax

import jaxbandits as jb


class Forgetful(jb.Rule):
    rate: float

    def start(self, problem):
        return {"value": 1.0}

    def learn(self, node, reward, context):
        return {"value": node.state["value"] + self.rate * (reward - node.state["value"])}

    def score(self, node, key, turn):
        return node.state["value"] + 0.05 * jax.random.normal(key)


def pair(step, state=0.0):
    return lambda problem: state, step
