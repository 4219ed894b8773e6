"""Policies that play by mirror descent on importance-weighted losses, and assume only a range."""
