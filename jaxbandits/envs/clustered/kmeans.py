"""k-means on a line, for thousands of groups at once.

It starts from random points, as R's `kmeans` does for the replication, and then takes Lloyd's
steps. The start matters: k-means++ gives more even clusters, on which UCBC has 3% more regret in
panel 2b than was published.

Points are whole numbers below `GRID`, sorted in rows, and groups are runs within a row. Sums of
whole numbers are exact, so a row's clusters do not depend on the rows beside it.
"""

import numpy as np

GRID = 2**36
_MOST_STEPS = 30


def cuts(
    points: np.ndarray, starts: np.ndarray, sizes: np.ndarray, picks: np.ndarray
) -> np.ndarray:
    """Find where each cluster but the first starts, in each group, as indices of `points.flat`.

    Args:
        starts, sizes: Of the groups.
        picks: `[group, cluster]`, the points that are the first centres.
    """
    centres = points.take(np.sort(picks, axis=1))
    line = (points + GRID * np.arange(len(points))[:, None]).ravel()  # all rows, end to end
    offsets, sums = starts[:, None] // points.shape[1] * GRID, np.append(0, np.cumsum(points))
    edges = np.empty((len(picks), picks.shape[1] + 1), np.int64)
    edges[:, 0], edges[:, -1] = starts, starts + sizes
    moving = np.arange(len(picks))
    for _ in range(_MOST_STEPS):
        old, bounds = centres[moving], edges[moving]
        middles = offsets[moving] + ((old[:, 1:] + old[:, :-1]) >> 1)
        bounds[:, 1:-1] = np.searchsorted(line, middles, "right").clip(
            bounds[:, :1], bounds[:, -1:]
        )
        members, total = np.diff(bounds), np.diff(sums[bounds])
        new = np.where(members > 0, (total / np.maximum(members, 1)).astype(np.int64), old)
        centres[moving], edges[moving] = new, bounds
        if not len(moving := moving[(new != old).any(axis=1)]):
            break
    return edges[:, 1:-1][edges[:, 1:-1] < edges[:, -1:]]
