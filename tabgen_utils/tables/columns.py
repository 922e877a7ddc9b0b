"""The three kinds of column. Each turns its cells into floats with NaN for gaps (`numbers`), and back."""

import datetime
import decimal
import functools
import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types as dtypes

from tabgen_utils.tables.conforming import check_comparable, conform_measures, positions_in
from tabgen_utils.tables.distribution import Distribution, count_people
from tabgen_utils.tables.kinds import as_numbers, is_numeric, observed

ROUND_STEPS = 7 * 86400 * 10**9  # its divisors are the steps that people round to: 5, 25, 1000, an hour, a week
FIRST_PLACEHOLDER = 10**11

Numbers = dict[Hashable, np.ndarray]  # a table, column by column


def rows_of(numbers: Numbers, rows: np.ndarray | slice) -> Numbers:
    return {name: values[rows] for name, values in numbers.items()}


def grid_of(distinct: np.ndarray, precision: float, is_shared: bool) -> tuple[int | None, float, float]:
    """Return the number of decimals in use, the step between values (1000 for 7000, 9000, 12000) and its offset.

    An odd step is kept only if people share values on it. Otherwise it would point at the very values.
    """
    for decimals in range(10):
        if np.abs(distinct).max() >= 2**53 / 10**decimals:
            break
        scaled = distinct * 10.0**decimals
        fits = abs(scaled - scaled.round()) <= precision * abs(scaled)
        if (~fits).sum() <= min(2, len(fits) // 10):  # a mean that someone put into the gaps is off the grid
            whole = scaled[fits].round().astype(np.int64)
            step = math.gcd(int(np.gcd.reduce(np.diff(whole))), 0 if is_shared else ROUND_STEPS) or 1
            return decimals, step / 10**decimals, int(whole[0]) % step / 10**decimals
    return None, 0.0, 0.0


def with_gaps(column: pd.Series, gaps: np.ndarray, dtype: Any) -> pd.Series:
    if isinstance(dtype, pd.SparseDtype):
        return with_gaps(column, gaps, dtype.subtype).astype(dtype)
    if not gaps.any():
        return column.astype(dtype)
    values = column.astype(dtype).array
    return pd.Series(values.take(np.where(gaps, -1, np.arange(len(gaps))), allow_fill=True), dtype=dtype)


@dataclass
class Number:
    """Numbers, dates and durations. A model sees their normal scores."""

    name: Hashable
    dtype: Any
    gap_share: float
    content: str  # what pandas infers the values to be, which an object dtype does not say
    distribution: Distribution
    decimals: int | None
    step: float
    offset: float
    bounds: list  # of what is generated
    extremes: list  # of the table, which only its owner may see

    @classmethod
    def fit(cls, name: Hashable, column: pd.Series, holders: np.ndarray, min_people: int) -> "Number | None":
        present, holders = observed(column), holders[~pd.isna(column.array)]
        extremes = [present.min(), present.max()]
        is_object_date = column.dtype == object and isinstance(extremes[0], datetime.date)
        numbers = as_numbers(conform_measures(name, present, extremes[0]) if is_object_date else present)
        if not (distribution := Distribution.fit(numbers, holders, min_people)):
            return None
        distinct, codes = np.unique(numbers, return_inverse=True)
        is_shared = min_people == 1 or (count_people(codes, holders) > 1).mean() >= 0.2
        # A file may have held 2.51 in single precision, as 2.509999990463257.
        is_single = (distinct.clip(-1e30, 1e30).astype(np.float32) == distinct).all()
        grid = grid_of(distinct, 2e-7 if is_single else 1e-15, bool(is_shared))
        gap_share, content = 1 - len(present) / len(column), dtypes.infer_dtype(present)
        number = cls(name, column.dtype, gap_share, content, distribution, *grid, extremes, extremes)
        if min_people > 1:
            number.bounds = number.from_numbers(number.quantiles(np.array([0.0, 1.0]))).tolist()
        return number

    @property
    def is_date(self) -> bool:
        return self.content.startswith("date")

    def conform(self, column: pd.Series) -> pd.Series:
        return conform_measures(self.name, column, self.bounds[0])

    def numbers(self, column: pd.Series) -> np.ndarray:
        """Return floats with NaN for gaps. Dates and durations count seconds."""
        return as_numbers(self.conform(column)) if len(observed(column)) else np.full(len(column), np.nan)

    def encode(self, column: pd.Series) -> np.ndarray:
        return self.distribution.scores(self.numbers(column))

    def on_grid(self, numbers: np.ndarray) -> np.ndarray:
        if self.decimals is None:
            return numbers
        rounded = (self.offset + ((numbers - self.offset) / self.step).round() * self.step).round(self.decimals)
        return np.where(self.distribution.is_spike(numbers), numbers, rounded)

    def on_grid_within(self, low: float, high: float) -> np.ndarray:
        ends = np.array([low, high])
        inner = self.on_grid(ends + np.array([0.499, -0.499]) * self.step)
        return np.where(self.distribution.is_spike(ends), ends, inner)

    @functools.cached_property
    def ends(self) -> np.ndarray:
        """The lowest and highest numbers to generate, rounded away from the real extremes."""
        low, high = self.distribution.values[[0, -1]]
        inner = np.sort(self.on_grid_within(low, high))
        return np.where(
            np.isclose(inner, [low, high], rtol=2e-7, atol=0) & (inner % 1 != 0), inner.clip(low, high), inner
        )

    def quantiles(self, ranks: np.ndarray) -> np.ndarray:
        return self.on_grid(self.distribution.quantiles(ranks)).clip(*self.ends)

    def from_numbers(self, numbers: np.ndarray) -> pd.Series:
        """The inverse of `numbers`."""
        if self.dtype == np.float64 and isinstance(self.dtype, np.dtype):
            return pd.Series(numbers)
        gaps, numbers = np.isnan(numbers), np.nan_to_num(numbers, nan=self.ends[0])
        column = pd.Series(numbers)
        if self.content == "decimal":
            column = column.map(lambda number: round(decimal.Decimal(number), self.decimals or 0))
        elif self.is_date or self.content.startswith("timedelta"):
            column = pd.Series((numbers * 1e6).round().astype(np.int64).astype("timedelta64[us]"))
        if self.is_date:
            zone, summer = getattr(self.bounds[0], "tzinfo", None), np.zeros(len(column), bool)
            column = (column + pd.Timestamp(0).as_unit("us")).dt.tz_localize(zone, summer, "shift_forward")
            column = column.dt.date if self.content == "date" else column
        elif self.content == "integer":
            is_huge = abs(numbers).max(initial=0) >= 2**53
            column = pd.Series(map(int, numbers), dtype=object) if is_huge else column.astype(np.int64)
        low, high = self.bounds
        if column.min() < low or column.max() > high:
            by_rounding = (numbers >= self.ends[0]) & (numbers <= self.ends[1])
            column = column.mask(by_rounding & (column < low), low).mask(by_rounding & (column > high), high)
        return with_gaps(column, gaps, self.dtype)


@dataclass
class Category:
    """A column's values that enough people hold, with their shares of all rows."""

    name: Hashable
    dtype: Any
    gap_share: float
    values: list
    shares: np.ndarray
    n_left_out: int = 0

    @classmethod
    def fit(cls, name: Hashable, column: pd.Series, holders: np.ndarray, min_people: int) -> "Category | None":
        """Return None if most of the column would be left out."""
        codes, distinct = pd.factorize(column)
        present, values, dtype = codes >= 0, distinct.tolist(), column.dtype
        counts = np.bincount(codes[present])
        is_kept = count_people(codes[present], holders[present]) >= min_people
        if counts[is_kept].sum() < counts.sum() / 2:
            return None
        # Sorting hides the order of the rows, which a saved model must not give away.
        order = sorted(np.flatnonzero(is_kept), key=lambda i: (-counts[i], str(values[i])))
        if isinstance(dtype, pd.CategoricalDtype) and min_people > 1:
            # The dtype lists values too. The unused ones may be those of deleted rows, unless it is a scale.
            is_unused = ~dtype.categories.isin(values)
            is_listed = dtype.categories.isin([values[i] for i in order]) | (is_unused & bool(dtype.ordered))
            dtype = pd.CategoricalDtype(dtype.categories[is_listed], dtype.ordered)
        shares = counts[order] / max(counts[order].sum(), 1) * present.mean()
        return cls(name, dtype, float(1 - present.mean()), [values[i] for i in order], shares, int((~is_kept).sum()))

    def positions(self, column: pd.Series) -> np.ndarray:
        """Return each cell's place in `values`, or -1 for a gap or an unseen value."""
        return positions_in(self.name, self.values, column)

    def conform(self, column: pd.Series) -> pd.Series:
        """Spell known values as `fit` saw them. Unseen ones stay as they are."""
        positions = self.positions(column)
        if (positions < 0).all():
            check_comparable(self.name, self.values, column)
            return column
        is_unseen = (positions < 0) & column.notna().to_numpy()
        if not is_unseen.any() and (self.gap_share or not column.hasnans):
            return self.decode(positions).set_axis(column.index).rename(column.name)
        known = pd.Series(self.values, dtype=object).take(positions).set_axis(column.index)
        return column.astype(object).where(positions < 0, known)

    def encode(self, column: pd.Series) -> np.ndarray:
        """Return the positions as floats, with NaN for gaps and unseen values."""
        return np.r_[np.arange(len(self.values)), np.nan][self.positions(column)]

    @functools.cached_property
    def is_numeric(self) -> bool:
        """Say whether its values can stand for themselves in a sum, as 0 and 1 or True and False can."""
        return all(isinstance(value, int | float) and abs(value) < 2**53 for value in self.values) and bool(self.values)

    @functools.cached_property
    def points(self) -> np.ndarray:
        """The number for each value."""
        return np.array(self.values if self.is_numeric else range(len(self.values)), float)

    def numbers(self, column: pd.Series) -> np.ndarray:
        """An unseen value is itself in a numeric column, and else lies below all points."""
        positions, unseen = self.positions(column), self.points.min(initial=0) - 1
        numbers = np.where(pd.isna(column.array), np.nan, np.r_[self.points, unseen][positions])
        if self.is_numeric and (is_unseen := numbers == unseen).any():
            numbers[is_unseen] = pd.to_numeric(column[is_unseen].astype(object), errors="coerce").fillna(unseen)
        return numbers

    def positions_of(self, numbers: np.ndarray) -> np.ndarray:
        return pd.Index(self.points).get_indexer(numbers)

    def from_numbers(self, numbers: np.ndarray) -> pd.Series:
        return self.decode(self.positions_of(numbers))

    def decode(self, positions: np.ndarray) -> pd.Series:
        values = pd.Series(self.values, dtype=self.dtype).array
        return pd.Series(values.take(positions, allow_fill=True), dtype=self.dtype)


@dataclass
class Identifier:
    """Names, record numbers and free text. Only the rate of gaps is kept."""

    name: Hashable
    dtype: Any
    gap_share: float
    first_number: int  # above every real one, or 0 for text

    @classmethod
    def fit(cls, name: Hashable, column: pd.Series) -> "Identifier":
        present, dtype, first = observed(column), column.dtype, 0
        if len(present) and is_numeric(present):
            first = max(10 ** len(str(int(abs(as_numbers(present)).max()))), FIRST_PLACEHOLDER)
            if str(dtype).lower() not in ("int64", "uint64", "float64", "object"):
                dtype = "Int64" if column.hasnans or not isinstance(dtype, np.dtype) else "int64"
            if first > (10**15 if dtypes.is_float_dtype(dtype) else 10**18):
                first, dtype = 0, "object"
        elif isinstance(dtype, pd.CategoricalDtype):
            dtype = "category"  # the dtype itself lists the values
        elif not dtypes.is_string_dtype(dtype) or isinstance(dtype, pd.SparseDtype):
            dtype = "object"
        return cls(name, dtype, float(column.isna().mean()), first)

    def conform(self, column: pd.Series) -> pd.Series:
        return column

    def numbers(self, column: pd.Series) -> np.ndarray:
        return np.where(column.isna(), np.nan, 0.0)

    def placeholders(self, numbers: np.ndarray, rng: np.random.Generator) -> pd.Series:
        """Each batch counts on from a random place, so that batches can be put together."""
        if self.first_number:
            column = pd.Series(rng.integers(self.first_number, 8 * self.first_number) + np.arange(len(numbers)))
        else:
            batch = rng.bytes(5).hex()
            column = pd.Series([f"synthetic-{batch}-{i + 1}" for i in range(len(numbers))], dtype=object)
        return with_gaps(column, np.isnan(numbers), self.dtype)


Column = Number | Category | Identifier
CLASSES: dict[str, type[Column]] = {"number": Number, "category": Category, "identifier": Identifier}
