"""Ours: an episode shows the in-context denoiser some rows of a table, and has it denoise others."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from tabgen_utils.latable.diffusion import SIGMA_BLIND, denoising_loss, draw_given, ranks_among
from tabgen_utils.latable.fields import design_matrix
from tabgen_utils.latable.in_context_denoiser import InContextNetwork
from tabgen_utils.latable.partition import partition
from tabgen_utils.latable.support import Support, scores_within
from tabgen_utils.paper.harness.shelf import Shelf
from tabgen_utils.paper.training.corpus_batches import code_table

# Sizes and noise levels are about as frequent as they are in use.
SUPPORT_SIZES = (15, 30, 50, 70, 85, 100, 100, 100, 100, 128, 160, 256)
WIDTHS = (4, 8, 12, 12, 16, 16, 24, 24, 32, 48, 64)
MAX_COORDINATES = 112
PART_SHARE = 0.3  # of episodes, whose rows are one part of their table
NOISE_BANDS = ((0.15, 0.4), (0.4, 1.0), (1.0, 2.6))  # an episode has a noise level from each
ANY_NOISE = (0.08, 14.0)  # for a user's own sampler
ANY_SHARE = 0.08
GIVEN_SHARE = 0.12
GUESS_SHARE = 0.25  # of episodes, whose highest noise hides its cells, as for a best guess


def one_of(choices: Sequence[int]) -> int:
    return choices[int(torch.randint(len(choices), ()))]


def one_part(cells: Tensor, n_levels: Tensor, max_rows: int) -> Tensor:
    rng, levels = np.random.default_rng(int(torch.randint(2**31, ()))), n_levels.numpy()
    field = np.repeat(np.arange(len(levels)), levels.clip(1))
    parts = partition(design_matrix(cells.numpy(), levels).astype(np.float32), field, max_rows, rng)
    return cells[parts[rng.integers(len(parts))]]


def as_the_support_sees_them(cells: Tensor, n_levels: Tensor, n_support: int) -> tuple[Tensor, Tensor]:
    """Keep the fields that vary in the first `n_support` rows, and their levels there. Other levels become NaN."""
    varies = (cells[:n_support] != cells[0]).any(0)
    varies |= ~varies.any()
    cells, n_levels = cells[:, varies], n_levels[varies]
    for j in n_levels.nonzero()[:, 0]:
        seen, column = cells[:n_support, j].unique(), cells[:, j].contiguous()
        cells[:, j] = torch.where(torch.isin(column, seen), torch.searchsorted(seen, column), torch.nan)
        n_levels[j] = len(seen)
    return cells, n_levels


def draw_noise(n_fields: int) -> tuple[Tensor, Tensor]:
    """Return each group's sigma (g, 1, 1), and which of its fields are given (g, 1, f)."""
    bands = torch.where(torch.rand(len(NOISE_BANDS), 1) < ANY_SHARE, torch.tensor(ANY_NOISE), torch.tensor(NOISE_BANDS))
    sigma = bands[:, 0].log().lerp(bands[:, 1].log(), torch.rand(len(bands))).exp()
    given = draw_given((len(bands), 1, n_fields), torch.device("cpu"), GIVEN_SHARE)
    if torch.rand(()) < GUESS_SHARE:
        sigma[-1], given[-1] = SIGMA_BLIND, torch.rand(n_fields) < torch.rand(()) ** 0.5
    return sigma[:, None, None], given


class Episodes:
    def __init__(self, corpus: Shelf, device: torch.device) -> None:
        self.coded, self.device = corpus.map(code_table), device
        self.shapes = torch.tensor(self.coded.catalogue[["rows", "filled fields"]].to_numpy())

    def loss(self, network: InContextNetwork, n_tables: int, n_rows: int, max_fields: int, weighted: bool) -> Tensor:
        return torch.stack([self.episode_loss(network, n_rows, max_fields, weighted) for _ in range(n_tables)]).mean()

    def draw_table(self, n_rows: int, width: int) -> tuple[Tensor, Tensor]:
        """Return shuffled rows and their fields' numbers of levels, from a table that is likely to be large enough."""
        fit = (self.shapes / torch.tensor([n_rows, min(width, 32)])).clamp(max=1).prod(1)
        table = self.coded[int((fit**3).multinomial(1))]
        cells, n_levels = torch.from_numpy(table.filled), torch.from_numpy(table.filled_levels)
        fields = torch.randperm(len(n_levels))[:width]
        fields = fields[n_levels[fields].clamp(min=1).cumsum(0) <= MAX_COORDINATES]
        cells, n_levels = cells[torch.randperm(len(cells))][:, fields], n_levels[fields]
        return one_part(cells, n_levels, 2 * n_rows) if torch.rand(()) < PART_SHARE else cells, n_levels

    def episode_loss(self, network: InContextNetwork, n_rows: int, max_fields: int, weighted: bool) -> Tensor:
        n_support = one_of(SUPPORT_SIZES)
        cells, n_levels = self.draw_table(n_support + n_rows, min(one_of(WIDTHS), max_fields))
        n_support = min(n_support, max(len(cells) * 3 // 4, len(cells) - n_rows))
        cells, n_levels = as_the_support_sees_them(cells, n_levels, n_support)
        support, others = cells[:n_support], cells[n_support:]
        others = others[others.isnan().sum(1).argsort(stable=True)][: max(n_rows // 4, (~others.isnan().any(1)).sum())]
        n_rows = n_rows * 16 // min(max(len(n_levels), 12), 32)
        query = others[torch.arange(len(NOISE_BANDS) * n_rows) % len(others)]
        # A new row's rank is as likely to be any of the n + 1 places between the support's values.
        below, equal = ranks_among(query.nan_to_num(), support)
        low, high = below / (n_support + 1), (below + equal + 1) / (n_support + 1)
        query = torch.where(n_levels > 0, query, scores_within(low, high, torch.rand_like(low), network.tie_spread))
        tensors = support, n_levels, query.unflatten(0, (-1, n_rows)), *draw_noise(len(n_levels))
        support, n_levels, query, sigma, given = (tensor.to(self.device) for tensor in tensors)
        denoiser = network.bind(Support(support, n_levels, network.tie_spread))
        return denoising_loss(denoiser, query, sigma, given, weighted)
