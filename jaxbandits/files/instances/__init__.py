"""Read environments from files: a table of arms, a reward matrix, or a latent source."""

from .arms import read_arms
from .latent import read_latent
from .matrix import read_reward_matrix

__all__ = ["read_arms", "read_latent", "read_reward_matrix"]
