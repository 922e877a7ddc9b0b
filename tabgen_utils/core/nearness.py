"""How near rows are to the training rows: the basis of `close`, and of fine-tuning's rule for stopping."""

import numpy as np
from scipy.spatial.distance import cdist

NEAREST_SHARE = 0.05


def nearest_distances(rows: np.ndarray, train: np.ndarray, is_category: np.ndarray, nth: int = 0) -> np.ndarray:
    """Each row's distance to its nearest training row: differences in rank (0 to 1), plus 1 per unequal category.

    With `nth=1` the nearest is skipped, which measures the training rows against each other.
    """
    nearest = []
    for chunk in np.array_split(rows, len(rows) * len(train) // 4_000_000 + 1):
        distances = cdist(chunk[:, ~is_category], train[:, ~is_category], "cityblock")
        if is_category.any():
            distances += (cdist(chunk[:, is_category], train[:, is_category], "hamming") * is_category.sum()).round()
        nearest.append(np.partition(distances, nth)[:, nth].copy())  # a view would keep the whole chunk alive
    return np.concatenate(nearest)


def share_close(distances: np.ndarray, real_distances: np.ndarray) -> float:
    """The share of `distances` that are no greater than 95% of real rows' distances."""
    return float(np.mean(distances <= np.quantile(real_distances, NEAREST_SHARE)))


def share_further(distances: np.ndarray, real_distances: np.ndarray) -> np.ndarray:
    """For each of `distances`, the share of real rows' distances that are greater. Ties count half."""
    return (np.sign(real_distances - distances[:, None]).mean(1) + 1) / 2
