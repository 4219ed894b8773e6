"""Policies that end a search by naming an arm."""

from typing import Any

from ...core.policy import Policy, parts_of
from ...core.problem import Problem
from ...core.wrapper import as_policy


def require_all_arms(problem: Problem) -> None:
    if problem.places:
        raise ValueError("it plays one arm a round, and this environment shows several")
    if problem.sleeps:
        raise ValueError("a policy that names the best arm needs them all, and these arms sleep")


def require_heard(policy: Policy) -> None:
    if not policy.names_an_arm() and any(x.names_an_arm() for x in parts_of(policy, Policy)):
        raise ValueError(
            "a policy that stops is inside a wrapper, which would not hear of it. "
            "Put stopping around the wrapper"
        )


def wrappable(given: Any, wrapper: str) -> Policy:
    policy = as_policy(given)
    if policy.needs_true_means():
        raise ValueError(f"{wrapper} cannot take the oracle, which knows the best arm already")
    return policy
