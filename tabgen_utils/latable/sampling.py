"""From a fitted method to cells whose numbers are ranks: free rows, or rows that complete what is known."""

import functools
from collections.abc import Collection, Hashable, Iterator

import numpy as np
import torch
from scipy.special import ndtr

from tabgen_utils.core.progress import progress
from tabgen_utils.latable.completion import completed_rows, rows_like
from tabgen_utils.latable.diffusion import IMPOSSIBLE, Sampler, draw_scores, pattern_groups, ranks_among
from tabgen_utils.latable.fields import Coding, fill_left_out
from tabgen_utils.latable.free_rows import free_rows
from tabgen_utils.latable.methods import FineTuned, InContext
from tabgen_utils.latable.ranked_table import RankedTable
from tabgen_utils.tables.blank_rows import blank_groups
from tabgen_utils.tables.columns import Number

ROWS_AT_ONCE = 64  # of the fine-tuned method's, where each lacks other fields


class RowSource:
    def __init__(
        self, method: InContext | FineTuned, coding: Coding, sampler: Sampler | None, own: Collection[Hashable]
    ) -> None:
        """`own` names the table's own columns, as against the rules' helpers."""
        self.method, self.coding, self.own, self.device = method, coding, own, method.cells.device
        self.sampler, self.completing_sampler = sampler, sampler or method.completing_sampler
        has_gap_level = np.array([bool(field.level_names and field.column.gap_share) for field in coding.fields])
        self.gap_level = np.where(has_gap_level, coding.n_levels - 1, -1)  # of each field, if it has one

    def free_rows(self, n_rows: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
        if isinstance(self.method, FineTuned):
            yield self.completed_rows(np.full((n_rows, len(self.coding.fields)), np.nan), rng, allow_gaps=True)
        elif len(self.groups) == 1:
            yield from free_rows(self.method, self.table, n_rows, self.sampler, rng)
        else:
            ends = np.cumsum([0, *map(len, self.groups)]) * n_rows / len(self.table)
            shares = zip(self.groups, np.diff((ends + rng.random()).astype(int)), strict=True)
            made = [rows_like(self.method, self.table, rows, n, self.sampler, rng) for rows, n in shares if n]
            yield rng.permutation(np.concatenate(made))

    @functools.cached_property
    def groups(self) -> list[np.ndarray]:
        """Blank rows are a table of their own. Among the others, their code would leak out cell by cell."""
        shown = self.table.shown
        numbers = [
            field.column.quantiles(ndtr(shown[:, j].astype(float)))
            for j, field in enumerate(self.coding.fields)
            if isinstance(field.column, Number) and not field.flags_gaps and field.column.name in self.own
        ]
        blanks = blank_groups(numbers)
        filled = np.setdiff1d(np.arange(len(shown)), np.concatenate([[], *blanks]))
        return [rows for rows in (filled, *blanks) if len(rows)]

    def completed_rows(self, known: np.ndarray, rng: np.random.Generator, allow_gaps: bool) -> np.ndarray:
        """Draw the cells that are NaN, given the others."""
        return self.complete(known, self.completing_sampler, allow_gaps, rng)

    def best_guesses(self, known: np.ndarray) -> np.ndarray:
        """Give each cell that is NaN its median or its likeliest level, and never a gap."""
        return self.complete(known, None, False, np.random.default_rng(0))

    def complete(
        self, known: np.ndarray, sampler: Sampler | None, allow_gaps: bool, rng: np.random.Generator
    ) -> np.ndarray:
        known = known.astype(np.float32)  # as the table's cells are, so that equal values stay equal
        if isinstance(self.method, FineTuned):
            return self.complete_fine_tuned(self.method, known, sampler, allow_gaps, rng)
        if allow_gaps:
            ranks = completed_rows(self.method, self.table, np.zeros_like(self.table.gaps), known, sampler, rng)
        else:
            usable = np.where(self.coding.flags_gaps | self.is_gap_level(known), np.nan, known)
            ranks = completed_rows(self.method, self.gapless_table, self.stand_ins, usable, sampler, rng)
        return np.where(np.isnan(known), ranks, np.where(self.coding.n_levels > 0, known, ndtr(known)))

    def is_gap_level(self, cells: np.ndarray) -> np.ndarray:
        return (cells == self.gap_level) & (self.gap_level >= 0)

    @functools.cached_property
    def table(self) -> RankedTable:
        return RankedTable(self.method.cells.cpu().numpy(), self.coding.n_levels, self.coding.gaps)

    @functools.cached_property
    def stand_ins(self) -> np.ndarray:
        return (self.table.gaps | self.is_gap_level(self.table.cells)) & ~self.coding.flags_gaps

    @functools.cached_property
    def gapless_table(self) -> RankedTable:
        """The table with a likely level in each category's gaps, and no flag set."""
        cells = np.where(self.is_gap_level(self.table.cells), np.nan, self.table.cells)
        cells[:, self.coding.flags_gaps] = 0
        cells = fill_left_out(cells, self.coding.n_levels, np.random.default_rng(0))
        return RankedTable(cells, self.coding.n_levels, lambda some: np.zeros(some.shape, bool))

    @torch.no_grad()
    def complete_fine_tuned(
        self, method: FineTuned, known: np.ndarray, sampler: Sampler | None, allow_gaps: bool, rng: np.random.Generator
    ) -> np.ndarray:
        generator = torch.Generator(self.device).manual_seed(int(rng.integers(2**63)))
        denoiser, cells = method.denoiser(), torch.tensor(known, device=self.device)
        below, equal = ranks_among(cells.nan_to_num(), method.cells)
        scores = draw_scores(below, equal + 1, len(method.cells) + 1, generator)
        cells = torch.where((method.n_levels > 0) | cells.isnan(), cells, scores)
        is_barred = (np.arange(denoiser.space.embeddings.shape[2]) == self.gap_level[:, None]) & (not allow_gaps)
        bar = torch.tensor(is_barred * IMPOSSIBLE / 2, dtype=torch.float32, device=self.device).add
        for rows in progress(list(pattern_groups(known, ROWS_AT_ONCE)), "sampling"):
            if sampler:
                state = method.draw_state(denoiser, rows.shape, sampler.sigma_max, generator)
                cells[rows] = sampler(denoiser, state, cells[rows], generator, bar)
            else:
                cells[rows] = denoiser.guess(cells[rows], bar)
        filled = cells.double().cpu().numpy()
        return np.where(self.coding.n_levels > 0, filled, ndtr(filled))
