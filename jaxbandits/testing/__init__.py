"""Checks for the parts that you write yourself."""

from .policies import check_policy

__all__ = ["check_policy"]
