"""Ours: a table's own columns as the matrices that the evidence head learns from."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils.extmath import randomized_svd

from tabgen_utils.tables.columns import Number
from tabgen_utils.tabret.token_columns import Column

MAX_CELLS = 40_000_000  # in one matrix
MAX_COMPONENTS = 512
LEVEL_VARIANCE = 0.03  # added to an indicator's own, so that standardising does not blow up a rare one
CLIP = 7.0  # standard deviations
VARIANCE_POWER = 0.75  # 0 would give each principal direction the same prior, and 1 a prior as wide as its variance


class Inputs(NamedTuple):
    """Three views of the same rows."""

    features: np.ndarray
    components: np.ndarray
    scores: np.ndarray  # ready-made ones for the target, if any column is matched

    def take(self, rows: np.ndarray) -> "Inputs":
        return Inputs(*(part[rows] for part in self))


class Features:
    """Standardised features. A category is one-hot. A number comes as it is, as its normal score, and as a gap flag.

    Where `n_rows` rows of them would pass `MAX_CELLS`, each category keeps only its commonest levels.
    """

    def __init__(self, table: pd.DataFrame, columns: Sequence[Column], n_rows: int) -> None:
        self.columns, self.n_levels = columns, max((column.n_outputs for column in columns), default=1)
        while self.n_levels > 2 and n_rows * sum(min(c.n_outputs, self.n_levels) for c in columns) > MAX_CELLS:
            self.n_levels -= 1
        raw, is_level, self.first = self.raw(table)
        known = np.ma.masked_invalid(raw)
        self.mean = known.mean(0).filled(0)
        spread = np.sqrt(known.var(0).filled(0) + LEVEL_VARIANCE * is_level)
        self.scale = np.where(spread > 0, spread, np.inf)

    def raw(self, table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray, list[int]]:
        """Return the features, which of them are indicators, and the place of each column's first."""
        parts, is_level, first = [np.empty((len(table), 0))], list[bool](), []
        for column in self.columns:
            cells = column.encode(table[column.name])[:, None]
            first.append(len(is_level))
            if isinstance(column.described, Number):
                parts += [cells, column.described.numbers(table[column.name])[:, None]]
                is_level += [False, False]
                if column.described.gap_share:
                    parts.append(np.isnan(cells))
                    is_level.append(True)
            else:
                parts.append(cells == np.arange(min(column.n_outputs, self.n_levels)))
                is_level += [True] * parts[-1].shape[1]
        return np.hstack(parts), np.array(is_level, bool), first

    def __call__(self, table: pd.DataFrame) -> np.ndarray:
        return np.nan_to_num((self.raw(table)[0] - self.mean) / self.scale, copy=False).clip(-CLIP, CLIP)


def component_rotation(features: np.ndarray) -> np.ndarray:
    """Return the matrix that turns features into principal components, whose variances add up to 1.

    A direction of variance v is stretched by v^(p/2), with p = `VARIANCE_POWER`. One prior on all weights then
    expects more of the directions in which many columns agree.
    """
    if not features.any():
        return np.empty((features.shape[1], 0))
    _, lengths, directions = randomized_svd(features, min(*features.shape, MAX_COMPONENTS), n_iter=1, random_state=0)
    variances = lengths**2 / len(features)
    variances, directions = variances[variances > 1e-6], directions[variances > 1e-6]
    return directions.T * np.sqrt(variances**VARIANCE_POWER / (variances ** (1 + VARIANCE_POWER)).sum())
