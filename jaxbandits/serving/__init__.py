"""A policy that makes real decisions, outside the simulator.

`agent` has the public calls. They check their `inputs` against the `spec`, and then change the
`state` in one transaction, by way of the policy, which is `traced` and then `compiled`. A state
lives in `memory` or in a `database` that processes share, and `saved` writes a copy to a file.
"""

from .agent import Agent

__all__ = ["Agent"]
