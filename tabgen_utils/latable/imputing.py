"""Filling the gaps of a user's table, whose other cells, dtypes and index stay as they are."""

import warnings
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from tabgen_utils.latable.row_maker import RowMaker
from tabgen_utils.rules.rulebook import Rulebook
from tabgen_utils.tables.columns import rows_of
from tabgen_utils.tables.gate import check_columns, check_table, listing


def impute(maker: RowMaker, table: pd.DataFrame, rng: np.random.Generator, draw: bool) -> pd.DataFrame:
    description, filled = maker.rulebook.description, check_table(table).copy()
    check_columns(filled, maker.names)
    for name in description.people.constant if description.people.column is not None else []:
        filled[name] = from_same_person(filled, name, maker.rulebook)
    numbers = description.numbers(description.conform(filled))
    fillable = {column.name: column for column in description.modelled if column.gap_share < 1}
    free = {name: np.isnan(values) & (name in fillable) for name, values in numbers.items()}
    if not len(gappy := np.flatnonzero(np.any([*free.values()], 0))):
        return filled
    drawn = maker.filled(rows_of(numbers, gappy), rows_of(free, gappy), rng, draw)
    left: list[Hashable] = []
    for name, column in fillable.items():
        is_filled = free[name][gappy] & ~np.isnan(drawn[name])
        left += [name] * int(is_filled.sum() < free[name].sum())
        if is_filled.any():
            filled[name] = with_values(filled[name], gappy[is_filled], column.from_numbers(drawn[name][is_filled]))
    if left:
        warnings.warn(
            f"Some gaps stay in {listing(left, 8)}, since such rows never have a value there (see rules_). "
            "To fill them too, fit with drop_rules=[column].",
            stacklevel=3,
        )
    return filled


def from_same_person(table: pd.DataFrame, name: Hashable, rulebook: Rulebook) -> Any:
    """Fill a column that never varies within a person from that person's other rows, unless a rule demands the gap."""
    description, column = rulebook.description, table[name]
    holders, rows = pd.factorize(table[description.people.column])[0], np.arange(len(column))
    sources = pd.Series(rows).mask(column.isna().to_numpy()).groupby(holders).transform("first").to_numpy()
    sources = np.where(column.isna().to_numpy() & (holders >= 0) & ~np.isnan(sources), sources, rows).astype(int)
    for rule in rulebook.rules_of[name] if (sources != rows).any() else []:
        numbers = {other: description[other].numbers(table[other]) for other in rule.names}
        sources = np.where(rule.broken(numbers | {name: numbers[name][sources]}) & ~rule.broken(numbers), rows, sources)
    return column.array.take(sources)


def with_values(column: pd.Series, rows: np.ndarray, values: pd.Series) -> Any:
    """Put values into some rows, by number, since the column's own index may repeat labels."""
    if column.isna().all():  # it has no dtype worth keeping
        return values.array.take(pd.Index(rows).get_indexer(range(len(column))), allow_fill=True)
    column, new = column.reset_index(drop=True), values.tolist()
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.cat.add_categories(
            [value for value in dict.fromkeys(new) if value not in column.cat.categories]
        )
    elif column.dtype.kind in "iuf" and isinstance(new[0], str):  # codes that fit saw as text, and that are numbers now
        numeric = pd.to_numeric(pd.Series(new), errors="coerce")
        column, new = (column.astype(object), new) if numeric.hasnans else (column, numeric.tolist())
    is_sparse = isinstance(column.dtype, pd.SparseDtype)
    dense = column.sparse.to_dense() if is_sparse else column
    dense.iloc[rows] = pd.array(new, dtype=dense.dtype)
    return dense.astype(column.dtype).array
