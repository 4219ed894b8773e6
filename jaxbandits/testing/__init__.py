"""Checks for the parts that you write yourself."""

from .environments import check_env
from .policies import check_policy

__all__ = ["check_env", "check_policy"]
