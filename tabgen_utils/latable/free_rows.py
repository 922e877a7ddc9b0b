"""The in-context method's rows when nothing is given: each part of the table makes its share, and the best are kept."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from tabgen_utils.core.progress import progress
from tabgen_utils.latable.diffusion import Sampler
from tabgen_utils.latable.effects import effect_features, find_effects, restore
from tabgen_utils.latable.interactions import interaction_features
from tabgen_utils.latable.methods import InContext
from tabgen_utils.latable.part import Part
from tabgen_utils.latable.partition import partition
from tabgen_utils.latable.ranked_table import RankedTable
from tabgen_utils.latable.selection import closeness, drop_huggers, match_moments, moment_design


@dataclass(frozen=True)
class Effort:
    max_part: int  # real rows
    surplus: float  # rows made for each one that is kept
    sharpness: float  # above 1, estimates lean on fewer and nearer neighbours
    sampler: Sampler


# By the table's most rows. A small table's rows are hugged more, and the Gaussian start suits a large one's parts.
EFFORTS = {
    200: Effort(200, 1.8, 1.2, Sampler(n_steps=4, sigma_max=2.0, sigma_min=0.18)),
    2000: Effort(160, 1.6, 1.0, Sampler(n_steps=3, sigma_max=1.5, sigma_min=0.22)),
    math.inf: Effort(128, 1.25, 1.2, Sampler(n_steps=2, sigma_max=1.2, sigma_min=0.35)),
}
MIN_ROUND = 500  # rows that are made together however few are wanted, so that 5 are as good as 5,000
MIN_WIDE_ROUND, WIDE_CELLS = 100, 50_000  # a wide table's smallest round has about this many coordinates in all
ROUND = 4000  # a round makes up to twice this many rows, or twice the table's if that is more
MAX_READ = 3  # real rows for each row of a round; a few rows from a large table come from a random subset
MAX_MATCHED = 400  # coordinates of a table whose moments are matched
MATCHING_SURPLUS = 1.17  # what is left for matching moments after dropping huggers, at least


def one_round(
    method: InContext, table: RankedTable, n_rows: int, effort: Effort, rng: np.random.Generator
) -> np.ndarray:
    read = rng.permutation(len(table))[: MAX_READ * n_rows]
    parts = [read[rows] for rows in partition(table.design[read], table.field, effort.max_part, rng)]
    n_made = round(n_rows * effort.surplus) if len(table.field) <= MAX_MATCHED else n_rows
    counts = np.diff(np.cumsum([0, *map(len, parts)]) * n_made // len(read))
    made = [
        Part(method, table, rows, rng, effort.sharpness).free_rows(count, effort.sampler)
        for rows, count in progress(list(zip(parts, counts, strict=True)), "sampling")
    ]
    ranks = np.concatenate(made)
    if n_made > n_rows:
        effects = find_effects(table, ranks, rng)
        ours, theirs = zip(*(closeness(table, *pair) for pair in zip(parts, made, strict=True)), strict=True)
        n_least = round(MATCHING_SURPLUS * n_rows)
        ranks = ranks[drop_huggers(np.concatenate(ours), np.concatenate(theirs), n_least, rng)]
        ranks = restore(table, ranks, effects, rng)
        cells = table.cells_at(ranks)
        designs = moment_design(table, table.shown), moment_design(table, cells)
        extra = np.c_[effect_features(table, cells, effects), interaction_features(table, cells)]
        ranks = ranks[match_moments(*designs, extra, n_rows, rng)]
    return rng.permutation(table.even_out(ranks, rng))


def free_rows(
    method: InContext, table: RankedTable, n_rows: int, sampler: Sampler | None, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Yield ranks, `n_rows` in all. Each round cuts the table anew."""
    effort = next(effort for most, effort in EFFORTS.items() if len(table) <= most)
    effort = replace(effort, sampler=sampler or effort.sampler)
    least = int(np.clip(WIDE_CELLS // len(table.field), MIN_WIDE_ROUND, MIN_ROUND))
    n_rounds = max(1, n_rows // max(ROUND, len(table)))
    for i in progress(range(n_rounds), "rounds"):
        wanted = (n_rows + i) // n_rounds
        yield one_round(method, table, max(wanted, least), effort, rng)[:wanted]
