"""The corpus as both denoisers take it, and the paper's batches across it."""

import functools
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from tabgen_utils.core.hardware import pick_device
from tabgen_utils.core.progress import progress
from tabgen_utils.core.text_vectors import DUMMY_ENCODER, embed
from tabgen_utils.latable.diffusion import (
    denoising_loss,
    draw_cells,
    draw_given,
    draw_sigma,
    with_slices,
)
from tabgen_utils.latable.fields import Coding, check_size, fill_gaps
from tabgen_utils.latable.paper_denoiser import Network, table_texts
from tabgen_utils.paper.datasets.corpus import CorpusTable
from tabgen_utils.paper.harness.cache import cached
from tabgen_utils.paper.harness.shelf import Entry, Shelf
from tabgen_utils.tables.description import Description

TABLES_IN_MEMORY = 1000


class CodedTable(NamedTuple):
    """A corpus table as each denoiser takes it."""

    slices: np.ndarray
    places: np.ndarray
    n_levels: np.ndarray
    texts: list[str]
    filled: np.ndarray  # for the in-context denoiser: cells without gaps, with fields that flag them
    filled_levels: np.ndarray


def code_table(table: CorpusTable) -> Entry | None:
    description = Description.fit(table.rows)
    numbers = description.numbers(table.rows)
    try:
        check_size(description.columns)
    except ValueError:  # past the limit on levels
        return None
    coding = Coding.fit(description.columns, numbers)
    cells, own = coding.encode(numbers), ~coding.flags_gaps
    texts, places = table_texts(table.description, coding.fields)
    slices = with_slices(torch.from_numpy(cells).float(), torch.from_numpy(coding.n_levels)).numpy()
    filled = fill_gaps(cells, coding, np.random.default_rng(0)).astype(np.float32)
    coded = CodedTable(slices[:, own], places.numpy()[own], coding.n_levels[own], texts, filled, coding.n_levels)
    return coded, {"rows": len(cells), "fields": own.sum(), "filled fields": len(own), "strings": len(texts)}


def texts_of(coded: Shelf) -> list[str]:
    return list(dict.fromkeys(text for table in coded for text in table.texts))


def embed_strings(coded: Shelf, encoder: str, device: str) -> None:
    for first in progress(range(0, len(coded), 100), "embedding"):
        embed(texts_of(coded[first : first + 100]), encoder, device)


def embed_corpus(corpus: Shelf, encoder: str, device: str = "auto") -> Shelf:
    """Return the coded tables. The first call for a corpus puts all its strings into the embedding cache."""
    coded = corpus.map(code_table)
    if encoder != DUMMY_ENCODER:
        cached(embed_strings, coded=coded.whole(), encoder=encoder, device=pick_device(device).type)
    return coded


class TableBatches:
    """Algorithm 1's batches: rows of one or several tables, with the tables' text."""

    def __init__(self, corpus: Shelf, encoder: str, device: torch.device) -> None:
        self.coded, self.encoder, self.device = embed_corpus(corpus, encoder, device.type), encoder, device
        self.widths = torch.tensor(self.coded.catalogue["fields"].to_numpy())
        self.table = functools.lru_cache(TABLES_IN_MEMORY)(self.read)

    def read(self, number: int) -> list[Tensor]:
        table = self.coded[number]
        return [*map(torch.from_numpy, [table.slices, table.places, table.n_levels, embed(table.texts, self.encoder)])]

    def text_statistics(self) -> tuple[Tensor, Tensor]:
        """The mean and scale of the text vectors, from as many tables as fit in memory."""
        vectors = torch.from_numpy(embed(texts_of(self.coded[:TABLES_IN_MEMORY]), self.encoder)).to(self.device)
        return vectors.mean(0), vectors.std(0) + 1e-3

    def loss(self, network: Network, n_tables: int, n_rows: int, max_fields: int, weighted: bool) -> Tensor:
        # Tables of about one width go together, so that little is spent on padding.
        widths = self.widths.clamp(max=max_fields)
        width = int(widths[torch.randint(len(widths), ())])
        chosen = ((widths <= width) & (widths >= 0.75 * width)).float().multinomial(n_tables, replacement=True)
        parts, vectors = [], list[Tensor]()
        for slices, places, n_levels, own_vectors in map(self.table, chosen.tolist()):
            rows = torch.randperm(len(slices))[torch.arange(n_rows) % len(slices)]
            fields = torch.randperm(len(n_levels))[:width]
            needed, places = places[fields].unique(return_inverse=True)
            parts.append((slices[rows][:, fields].transpose(0, 1), places + sum(map(len, vectors)), n_levels[fields]))
            vectors.append(own_vectors[needed])
        k = max(1, *(int(n_levels.max()) for _, _, n_levels in parts))
        slices = pad_sequence([part[0] for part in parts], True, torch.nan).transpose(1, 2).to(self.device)
        places = pad_sequence([F.pad(part[1], (0, 2 + k - part[1].shape[1])) for part in parts], True).to(self.device)
        n_levels = pad_sequence([part[2] for part in parts], True, -1).to(self.device)
        cells, text = draw_cells(slices, n_levels), torch.cat(vectors).to(self.device)
        denoiser = network.bind(text, places, n_levels.clamp(min=0), n_levels >= 0, cells.isnan())
        sigma = draw_sigma(n_tables, n_rows, device=self.device)
        return denoising_loss(denoiser, cells, sigma, draw_given(cells.shape, self.device), weighted)
