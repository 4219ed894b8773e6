"""What a structure asks of a rule."""

from typing import Any, Protocol

from jax.typing import ArrayLike
from jaxtyping import Array, PRNGKeyArray

from ...core.nodes import Node, Turn
from ...core.problem import Problem


class Scorer(Protocol):
    """`Rule` says what each of these means."""

    @property
    def _learns_together(self) -> bool: ...

    def score(self, node: Node, key: PRNGKeyArray, turn: Turn) -> ArrayLike: ...

    def start(self, problem: Problem) -> Any: ...

    def learn(self, node: Node, reward: Array, context: Array | None) -> Any: ...

    def pass_down(self, node: Node, key: PRNGKeyArray, turn: Turn) -> Any: ...

    def pass_up(self, node: Node, children: Any) -> Any: ...

    def _writes(self, method: str) -> bool: ...

    def _starts_from_key(self) -> bool: ...

    def _by_arm(self) -> Any: ...
