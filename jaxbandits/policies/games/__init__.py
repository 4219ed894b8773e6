"""Policies for budgets, for several players and for duels."""
