"""These functions read environments and logs from files, which experiments can name too."""

from .instances import read_arms, read_latent, read_reward_matrix
from .log import read_log

__all__ = ["read_arms", "read_latent", "read_log", "read_reward_matrix"]
