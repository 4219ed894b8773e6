"""Policies for Bernoulli arms that are optimal for their prior, and the tables that they read."""
