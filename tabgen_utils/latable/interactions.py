"""Ours: broad interactions, which a few hundred rows show clearly as a whole though in no single group."""

import numpy as np

from tabgen_utils.latable.effects import MIN_TABLE, powers
from tabgen_utils.latable.ranked_table import RankedTable

MAX_TABLE = 2000  # rows. In more, groups show what is lost.
MAX_COORDINATES = 100
MAX_INTERACTIONS = 20
WEIGHT = 6.0  # against the other moments that are matched


def interaction_features(table: RankedTable, cells: np.ndarray) -> np.ndarray:
    """(rows, interactions): each clear product of three fields' centred coordinates, less its mean in the real rows."""
    if not MIN_TABLE <= len(table) <= MAX_TABLE or len(table.field) > MAX_COORDINATES:
        return np.empty((len(cells), 0))
    real, made = (powers(table, rows)[1] for rows in (table.shown, cells))
    real, made = real - real.mean(0), made - real.mean(0)
    means, squares = (np.stack([z.T * column @ z for column in z.T]) / len(z) for z in (real, real**2))
    spreads = np.sqrt((squares - means**2).clip(0) + 0.05)
    is_second_level = (np.bincount(table.field)[table.field] == 2) & (np.diff(table.field, prepend=-1) == 0)
    is_before = (table.field[:, None] < table.field) & ~is_second_level[:, None] & ~is_second_level
    is_tried = is_before[..., None] & is_before
    errors = abs(means) / spreads * np.sqrt(len(real)) * is_tried
    by_chance = np.sqrt(2 * np.log(is_tried.sum() + 10))  # about the largest of that many standard errors
    clearest = np.argsort(-errors, axis=None)[: min(MAX_INTERACTIONS, (errors > by_chance).sum())]
    i, j, k = np.unravel_index(clearest, errors.shape)
    return WEIGHT * (made[:, i] * made[:, j] * made[:, k] - means[i, j, k]) / spreads[i, j, k]
