"""Environments of other games than one player's search for the best mean."""
