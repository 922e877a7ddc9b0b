"""Training batches drawn across the corpus, for each of the two denoisers."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from tabgen_utils.core.text import embed
from tabgen_utils.data.corpus import CorpusTable
from tabgen_utils.latable.coding import Coding, fill_gaps
from tabgen_utils.latable.diffusion import denoising_loss, draw_given, draw_scores, draw_sigma, ranks_among
from tabgen_utils.latable.in_context import InContextNetwork
from tabgen_utils.latable.network import Network, table_texts
from tabgen_utils.latable.support import Support


def with_slices(cells: Tensor, n_levels: Tensor) -> Tensor:
    """Return (r, f, 2): a category's level and 0, or where a number's slice of ranks starts and how wide it is."""
    observed = ~cells.isnan()
    ranked = cells.nan_to_num(torch.inf)
    below, equal = (count / observed.sum(0) for count in ranks_among(ranked, ranked))
    return torch.stack([torch.where((n_levels > 0) | ~observed, cells, below), equal], 2)


def draw_cells(slices: Tensor, n_levels: Tensor) -> Tensor:
    """(g, r, f, 2) to cells (g, r, f), with each number drawn afresh inside its slice."""
    return torch.where(n_levels[:, None] > 0, slices[..., 0], draw_scores(slices[..., 0], slices[..., 1], 1))


def corpus_texts(corpus: Sequence[CorpusTable]) -> list[str]:
    """Every string that pre-training reads, once."""
    texts = (table_texts(table.description, Coding.fit(table.rows).fields)[0] for table in corpus)
    return list(dict.fromkeys(text for own in texts for text in own))


class TableBatches:
    """Algorithm 1's batches: rows of one or several tables, with the tables' text."""

    def __init__(self, corpus: Sequence[CorpusTable], encoder: str, device: torch.device) -> None:
        self.tables, self.device = [], device
        vocabulary: dict[str, int] = {}
        for table in corpus:
            coding = Coding.fit(table.rows)
            texts, places = table_texts(table.description, coding.fields)
            places = torch.tensor([vocabulary.setdefault(text, len(vocabulary)) for text in texts])[places]
            own, n_levels = torch.from_numpy(~coding.flags_gaps), torch.from_numpy(coding.n_levels)
            slices = with_slices(torch.from_numpy(coding.encode(table.rows)).float(), n_levels)
            self.tables.append((slices[:, own], places[own], n_levels[own]))
        self.widths = torch.tensor([len(n_levels) for _, _, n_levels in self.tables])
        self.vectors = torch.from_numpy(embed(list(vocabulary), encoder)).to(device)

    def loss(self, network: Network, n_tables: int, n_rows: int, max_fields: int, weighted: bool) -> Tensor:
        # Tables of about one width go together, so that little is spent on padding.
        widths = self.widths.clamp(max=max_fields)
        width = int(widths[torch.randint(len(widths), ())])
        chosen = ((widths <= width) & (widths >= 0.75 * width)).float().multinomial(n_tables, replacement=True)
        parts = []
        for slices, places, n_levels in (self.tables[i] for i in chosen.tolist()):
            rows = torch.randperm(len(slices))[torch.arange(n_rows) % len(slices)]
            fields = torch.randperm(len(n_levels))[:width]
            parts.append((slices[rows][:, fields].transpose(0, 1), places[fields], n_levels[fields]))
        k = max(1, *(int(n_levels.max()) for _, _, n_levels in parts))
        slices = pad_sequence([part[0] for part in parts], True, torch.nan).transpose(1, 2).to(self.device)
        places = pad_sequence([F.pad(part[1], (0, 2 + k - part[1].shape[1])) for part in parts], True).to(self.device)
        n_levels = pad_sequence([part[2] for part in parts], True, -1).to(self.device)
        cells = draw_cells(slices, n_levels)
        denoiser = network.bind(self.vectors, places, n_levels.clamp(min=0), n_levels >= 0, cells.isnan())
        sigma = draw_sigma(n_tables, n_rows, device=self.device)
        return denoising_loss(denoiser, cells, sigma, draw_given(cells.shape, self.device), weighted)


class Episodes:
    """An episode shows the in-context denoiser some rows of a table, and has it denoise others."""

    SUPPORT_SIZES = (12, 25, 50, 75, 100, 100, 100, 100, 100, 128, 250, 850)
    WIDTHS = (4, 8, 12, 12, 16, 16, 24, 24, 32, 64)
    MAX_COORDINATES = 112
    N_NOISE_LEVELS = 3

    def __init__(self, corpus: Sequence[CorpusTable], device: torch.device) -> None:
        self.tables, self.device = [], device
        for table in corpus:
            coding = Coding.fit(table.rows)
            cells = fill_gaps(coding.encode(table.rows), coding, np.random.default_rng(0))
            self.tables.append((torch.from_numpy(cells).float(), torch.from_numpy(coding.n_levels)))
        self.shapes = torch.tensor([cells.shape for cells, _ in self.tables])

    def loss(self, network: InContextNetwork, n_tables: int, n_rows: int, max_fields: int, weighted: bool) -> Tensor:
        return torch.stack([self.episode_loss(network, n_rows, max_fields, weighted) for _ in range(n_tables)]).mean()

    def episode_loss(self, network: InContextNetwork, n_rows: int, max_fields: int, weighted: bool) -> Tensor:
        n_support, width = (sizes[torch.randint(len(sizes), ())] for sizes in (self.SUPPORT_SIZES, self.WIDTHS))
        width = min(width, max_fields)
        fit = (self.shapes / torch.tensor([n_support + n_rows, min(width, 24)])).clamp(max=1).prod(1)
        cells, n_levels = self.tables[int((fit**3).multinomial(1))]
        fields = torch.randperm(len(n_levels))[:width]
        fields = fields[n_levels[fields].clamp(min=1).cumsum(0) <= self.MAX_COORDINATES]
        cells, n_levels = cells[torch.randperm(len(cells))][:, fields].to(self.device), n_levels[fields].to(self.device)
        n_support = min(n_support, len(cells) * 3 // 4 if len(cells) < 200 else len(cells) - n_rows)
        support, others = cells[:n_support], cells[n_support:]
        n_rows = n_rows * 16 // min(max(len(fields), 12), 32)
        query = others[torch.arange(self.N_NOISE_LEVELS * n_rows) % len(others)]
        # A new row's rank is as likely to be any of the n + 1 places between the support's values.
        below, equal = ranks_among(query, support)
        query = torch.where(n_levels > 0, query, draw_scores(below, equal + 1, n_support + 1))
        sigma = draw_sigma(self.N_NOISE_LEVELS, 1, device=self.device)
        given = draw_given((self.N_NOISE_LEVELS, 1, len(fields)), self.device, share=0.2)
        denoiser = network.bind(Support(support, n_levels))
        return denoising_loss(denoiser, query.unflatten(0, (-1, n_rows)), sigma, given, weighted)
