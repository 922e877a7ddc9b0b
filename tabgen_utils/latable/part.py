"""Some rows as a support of their own: the fields that vary, the levels that occur, and ranks among these rows."""

import functools
from collections.abc import Callable

import numpy as np
import torch
from scipy.special import ndtr, ndtri
from torch import Tensor

from tabgen_utils.latable.diffusion import Sampler, match_shares, pattern_groups
from tabgen_utils.latable.methods import InContext
from tabgen_utils.latable.ranked_table import RankedTable, spread_evenly
from tabgen_utils.latable.support import HOT, Support, scores_within
from tabgen_utils.latable.wide_tables import Factors, is_wide

GUIDANCE = 1.4  # a category's estimate is shrunk towards independence, and this gives some back
PAIRS_AT_ONCE = 500_000  # of coordinates, over the rows that each lack other fields and are denoised together

Fill = Callable[[Support, Tensor], Tensor]  # from known cells (g, r, f) to whole ones


class Part:
    def __init__(
        self, method: InContext, table: RankedTable, rows: np.ndarray, rng: np.random.Generator, sharpness: float = 1.0
    ) -> None:
        self.sharpness = sharpness
        self.method, self.table, self.rows, self.rng = method, table, rows, rng
        self.generator = torch.Generator(method.cells.device).manual_seed(int(rng.integers(2**63)))
        cells = table.cells[rows]
        only_gaps = table.gaps[rows].all(0) & (table.n_levels == 0)
        self.fields = np.flatnonzero((cells != cells[0]).any(0) & ~only_gaps)
        self.values = [np.unique(cells[:, j], return_counts=True) for j in self.fields]
        self.n_levels = np.array([len(values) for values, _ in self.values], int) * (table.n_levels[self.fields] > 0)
        self.cells = self.localise(cells, draw=False)

    def localise(self, cells: np.ndarray, draw: bool) -> np.ndarray:
        """Renumber levels (NaN if absent here), and score numbers among this part's.

        A new number's rank is any of the places among its equals: a random one with `draw`, and else their mean.
        """
        local = cells[:, self.fields].astype(np.float32)
        edges = np.zeros((2, *local.shape))
        for j, (column, (values, counts)) in enumerate(zip(local.T, self.values, strict=True)):
            first, last = np.searchsorted(values, column), np.searchsorted(values, column, "right")
            before = np.r_[0, counts.cumsum()]
            edges[:, :, j] = before[first], before[last] + 1
            if self.n_levels[j]:
                column[:] = np.where(last > first, first, np.nan)
        low, high = torch.from_numpy(edges / (len(self.rows) + 1))
        within = torch.from_numpy(self.rng.random(local.shape)) if draw else None
        scores = scores_within(low, high, within, self.method.network.tie_spread).numpy()
        return np.where((self.n_levels > 0) | np.isnan(local), local, scores)

    def free_rows(self, n_rows: int, sampler: Sampler) -> np.ndarray:
        """Few steps narrow a marginal. Ranking the rows among themselves, not by the normal curve, undoes that."""
        draw = functools.partial(self.draw, sampler, True)
        if is_wide(self.n_levels):
            factors = Factors(self.cells, self.n_levels)
            common = self.fill(factors.scores, factors.n_levels, unknown(n_rows, factors.scores), draw)
            common = ndtri(np.column_stack([spread_evenly(factor, self.rng) for factor in common.T]))
            local = factors.tighten(self.fill_blocks(factors, common, unknown(n_rows, self.cells), draw), common)
        else:
            local = self.fill(self.cells, self.n_levels, unknown(n_rows, self.cells), draw)
        cells = self.with_constants(local)
        gaps = self.table.find_gaps(cells)
        for j in self.table.numbers:
            shown, real = ~gaps[:, j], self.rows[~self.table.gaps[self.rows, j]]
            if len(real):
                cells[shown, j] = self.table.widen(spread_evenly(cells[shown, j], self.rng), j, real)
            cells[~shown, j] = 0.5
        return cells

    def completed_rows(self, known: np.ndarray, sampler: Sampler | None) -> np.ndarray:
        """Return ranks for the cells that are NaN: a draw, or without a sampler the best guess."""
        local = self.localise(known, draw=sampler is not None)
        how: Fill = functools.partial(self.draw, sampler, False) if sampler else self.guess
        if is_wide(self.n_levels):
            factors = Factors(self.cells, self.n_levels)
            local = self.fill_blocks(factors, factors.infer(local, self.rng if sampler else None), local, how)
        else:
            local = self.fill(self.cells, self.n_levels, local, how)
        cells = self.with_constants(local)
        for j in self.table.numbers:
            cells[:, j] = self.table.widen(ndtr(cells[:, j]), j, self.rows)
        return cells

    def with_constants(self, local: np.ndarray) -> np.ndarray:
        """Return all of the table's fields, with the table's levels. Numbers stay scores among this part's."""
        scores = self.rng.standard_normal((len(local), len(self.table.n_levels)))
        cells = np.where(self.table.n_levels > 0, self.table.cells[self.rows[0]], scores)
        for j, column, n_levels, (values, _) in zip(self.fields, local.T, self.n_levels, self.values, strict=True):
            cells[:, j] = values[column.astype(int)] if n_levels else column
        return cells

    def fill_blocks(self, factors: Factors, common: np.ndarray, known: np.ndarray, how: Fill) -> np.ndarray:
        """Fill wide cells block by block, given each row's `common` factors."""
        filled = known.copy()
        for block in factors.blocks():
            cells, n_levels = np.c_[self.cells[:, block], factors.scores], np.r_[self.n_levels[block], factors.n_levels]
            filled[:, block] = self.fill(cells, n_levels, np.c_[known[:, block], common], how)[:, : len(block)]
        return filled

    def fill(self, cells: np.ndarray, n_levels: np.ndarray, known: np.ndarray, how: Fill) -> np.ndarray:
        """Fill the NaN of `known`, with `cells` as the support."""
        device, filled = self.method.cells.device, known.astype(np.float32)
        if np.isnan(known).any():
            real, levels = torch.tensor(cells, dtype=torch.float32).to(device), torch.tensor(n_levels).to(device)
            support = Support(real, levels, self.method.network.tie_spread)
            support.sharpness, support.guidance = self.sharpness, GUIDANCE
            for rows in pattern_groups(known, max(1, PAIRS_AT_ONCE // len(support.field) ** 2)):
                filled[rows] = how(support, torch.from_numpy(filled[rows]).to(device)).cpu().numpy()
        return filled

    def draw(self, sampler: Sampler, keep_shares: bool, support: Support, known: Tensor) -> Tensor:
        shares = support.to_fields(support.mean[None, None] / HOT, 0)[0, 0]
        adjust = functools.partial(match_shares, shares=shares, is_category=support.is_category)
        state = support.draw_state(known, sampler.sigma_max, self.generator)
        return sampler(self.method.network.bind(support), state, known, self.generator, adjust if keep_shares else None)

    def guess(self, support: Support, known: Tensor) -> Tensor:
        return self.method.network.bind(support).guess(known)


def unknown(n_rows: int, like: np.ndarray) -> np.ndarray:
    return np.full((n_rows, like.shape[1]), np.nan, np.float32)
