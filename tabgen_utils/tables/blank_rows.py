"""Rows that hold one code, such as -9 for "no record", in place of all their numbers."""

from collections.abc import Sequence

import numpy as np

MIN_CELLS = 3  # numbers in such a row
MAX_CODES = 3  # with more, the columns are just alike
MIN_OWNED = 0.5  # share of the code's cells that lie in such rows. Below it, the code is an ordinary value.


def blank_groups(columns: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Return the numbers of the blank rows, for each code that several hold."""
    if len(columns) < MIN_CELLS:
        return []
    numbers = np.column_stack(columns)
    lowest, highest = np.fmin.reduce(numbers, 1), np.fmax.reduce(numbers, 1)
    is_blank = (lowest == highest) & ((~np.isnan(numbers)).sum(1) >= MIN_CELLS)
    codes, counts = np.unique(lowest[is_blank], return_counts=True)
    if (counts > 1).sum() > MAX_CODES:
        return []
    groups = {code: np.flatnonzero(is_blank & (lowest == code)) for code in codes[counts > 1]}
    return [
        rows for code, rows in groups.items() if (numbers[rows] == code).sum() > MIN_OWNED * (numbers == code).sum()
    ]
