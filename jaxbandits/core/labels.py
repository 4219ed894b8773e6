"""Users' cluster labels and arm names, turned into what the tree builder takes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from . import checks


def paths_of(clusters: Any, n_arms: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Return codes `[level, arm]`, with -1 after a path's end, and each arm's top-level label."""
    if isinstance(clusters, str | Mapping | set) or not hasattr(clusters, "__len__"):
        raise TypeError("clusters must be a list with a label, or a path of labels, for each arm")
    if n_arms not in (None, len(clusters)):
        raise ValueError(f"clusters has {len(clusters):,} entries for {n_arms:,} arms")
    checks.integer("the length of clusters", len(clusters), high=checks.MAX_ARMS)
    checks.require_unmasked("clusters", clusters)
    columns = _columns(clusters)
    checks.integer("the depth of clusters", len(columns), high=checks.MAX_DEPTH)
    codes = np.array([pd.factorize(column)[0] for column in columns])
    if (resumed := ((codes[:-1] < 0) & (codes[1:] >= 0)).any(axis=0)).any():
        raise ValueError(f"the path of arm {resumed.argmax()} goes on after a missing label")
    return codes, columns[0]


def _columns(clusters: Any) -> np.ndarray:
    array = np.asarray(clusters) if hasattr(clusters, "ndim") else None
    if array is not None and (array.ndim > 1 or array.dtype != object):
        if array.ndim > 2:
            raise ValueError(f"clusters must have one or two axes, not the shape {array.shape}")
        return array.reshape(len(array), -1).T
    paths = [list(path) if pd.api.types.is_list_like(path) else [path] for path in clusters]
    depth = checks.integer("the depth of clusters", max(map(len, paths)), high=checks.MAX_DEPTH)
    return np.array([path + [None] * (depth - len(path)) for path in paths], dtype=object).T


def arm_names(names: Any, n_arms: int) -> tuple[str, ...] | None:
    if names is None:
        return None
    text = pd.Index([str(name) for name in names])
    if len(text) != n_arms:
        raise ValueError(f"names has {len(text):,} entries for {n_arms:,} arms")
    if text.has_duplicates:
        raise ValueError(f"names must differ, but {text[text.duplicated()][0]!r} is there twice")
    return tuple(text)
