"""This package keeps results, folders of work and compiled programs on disk."""
