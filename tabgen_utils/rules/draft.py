"""Generated rows while rules are applied to them."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tabgen_utils.rules.rule import Rule
from tabgen_utils.tables.columns import Category, Column, Number, Numbers, rows_of

N_CANDIDATES = 64  # for a number
# What a candidate for a cell costs, beside minus the log of its frequency.
BREAKS_THIS_RULE, BREAKS_ANOTHER, STAYS_A_GAP = 1e5, 1e3, 1e2


@dataclass
class Draft:
    numbers: Numbers
    free: Numbers  # False for a cell that was given or observed
    rules_of: Mapping[Hashable, Sequence[Rule]]
    generated: set[Hashable]  # the columns that some rule makes from others
    rng: np.random.Generator
    fills_gaps: bool = False
    is_best_guess: bool = False
    is_bounded: bool = True  # whether numbers stay in their fitted range, wherever the fixed cells lie

    def part(self, rows: np.ndarray) -> "Draft":
        return replace(self, numbers=rows_of(self.numbers, rows), free=rows_of(self.free, rows))

    def update(self, rows: np.ndarray, part: "Draft") -> None:
        for name, values in part.numbers.items():
            self.numbers[name][rows] = values

    def limits(self, column: Column) -> tuple[float, float]:
        if not isinstance(column, Number):
            return tuple(np.sort(column.points)[[0, -1]]) if isinstance(column, Category) else (0, 0)
        low, high = column.ends
        if self.is_bounded:
            return low, high
        dtype = getattr(column.dtype, "numpy_dtype", column.dtype)
        least, most = (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.kind in "iu" else (-np.inf, np.inf)
        reach = 1000 * (high - low)
        return max(low - reach, least, 0 if low >= 0 and not column.is_date else -np.inf), min(high + reach, most)

    def put(self, column: Column, rows: np.ndarray, numbers: np.ndarray) -> None:
        """Write the nearest values that the column can hold into the free cells among `rows`, a mask."""
        if not (rows := rows & self.free[column.name]).any():
            return
        wanted = numbers[rows].clip(*self.limits(column))
        if isinstance(column, Number):
            wanted = column.on_grid(wanted)
        elif isinstance(column, Category):
            points = np.sort(column.points)
            wanted = points[np.searchsorted((points[1:] + points[:-1]) / 2, wanted)] + 0 * wanted
        self.numbers[column.name][rows] = wanted

    def candidates(self, column: Column, may_be_gap: bool) -> tuple[np.ndarray, np.ndarray]:
        """Return values that a cell may take, and what each costs."""
        values, shares = np.zeros(1), np.ones(1)
        if isinstance(column, Category):
            values, shares = column.points, column.shares
        elif isinstance(column, Number):
            within = 0.5 if self.is_best_guess else self.rng.random(N_CANDIDATES)
            ranks = (np.arange(N_CANDIDATES) + within) / N_CANDIDATES
            values, counts = np.unique(column.quantiles(ranks), return_counts=True)
            shares = counts / N_CANDIDATES
        costs = -np.log(shares / shares.sum())
        if may_be_gap and column.gap_share:
            gap_cost = np.log1p(-column.gap_share) - np.log(column.gap_share) + STAYS_A_GAP * self.fills_gaps
            return np.r_[values, np.nan], np.r_[costs, gap_cost]
        return values, costs

    def mend(self, rule: Rule, columns: Sequence[Column], may_be_gap: bool = False) -> None:
        """In each row that breaks the rule, change the one cell that then breaks the fewest rules."""
        if not len(rows := np.flatnonzero(rule.broken(self.numbers))):
            return
        lowest, choice, chosen = np.full(len(rows), BREAKS_THIS_RULE), np.full(len(rows), -1), np.empty(len(rows))
        for j, column in enumerate(columns):
            if not len(open_rows := np.flatnonzero(self.free[column.name][rows] & (lowest > STAYS_A_GAP / 2))):
                continue
            values, costs = self.candidates(column, may_be_gap)
            for some in np.array_split(open_rows, len(open_rows) * len(values) // 1_000_000 + 1):
                total = costs + self.conflicts(rule, column, rows[some], values)
                best = total.argmin(1)
                is_better = total.min(1) < lowest[some]
                better = some[is_better]
                lowest[better], choice[better], chosen[better] = total.min(1)[is_better], j, values[best[is_better]]
        for j, column in enumerate(columns):
            self.numbers[column.name][rows[choice == j]] = chosen[choice == j]

    def conflicts(self, rule: Rule, column: Column, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Return (rows, values): the cost of the rules that would be broken, with noise that turns it into a draw."""
        rules, shape = self.rules_of[column.name], (len(rows), len(values))
        trial = {name: self.numbers[name][rows].repeat(len(values)) for name in {n for r in rules for n in r.names}}
        trial[column.name] = np.tile(values, len(rows))
        costs = sum(other.broken(trial) * (BREAKS_THIS_RULE if other is rule else BREAKS_ANOTHER) for other in rules)
        costs = np.reshape(costs, shape) + (0 if self.is_best_guess else 10 - self.rng.gumbel(size=shape).clip(max=10))
        if isinstance(column, Number):  # a number moves no further than it must
            ranks = column.distribution.ranks_of(np.r_[values, self.numbers[column.name][rows]])
            costs += 15 * np.nan_to_num(abs(ranks[len(values) :, None] - ranks[: len(values)]))
        return costs
