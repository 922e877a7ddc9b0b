"""The two ways to fit a pre-trained denoiser to a table: show it the rows, or fine-tune it on them."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.special import ndtr

from tabgen_utils.core.nearness import nearest_distances, share_close
from tabgen_utils.core.training import EarlyStopping, Schedule, train
from tabgen_utils.latable.batches import draw_cells, with_slices
from tabgen_utils.latable.diffusion import Denoiser, Sampler, denoising_loss, draw_given, draw_sigma, ranks_among
from tabgen_utils.latable.in_context import InContextNetwork
from tabgen_utils.latable.network import Network
from tabgen_utils.latable.support import Support


@dataclass(frozen=True)
class FineTuning:
    n_steps: int = 300
    learning_rate: float = 1e-3
    n_rows: int = 200  # in a batch
    weighted: bool = True
    # Ours: stop once `close` exceeds the real rows' own by this much. None trains to the end.
    copy_margin: float | None = 0.04


class InContext:
    """Ours. Its state is the user's rows."""

    sampler = Sampler(n_steps=6, sigma_max=6.0, sigma_min=0.12)
    matches_marginals = True

    def __init__(self, network: InContextNetwork, n_levels: Tensor, cells: Tensor) -> None:
        self.network, self.cells, self.support = network, cells, Support(cells, n_levels)

    def state(self) -> dict[str, Tensor]:
        return {"cells": self.cells}

    def start(self, shape: tuple[int, int], sigma: float, generator: torch.Generator) -> tuple[Denoiser, Tensor]:
        support = self.support.shuffled(generator)
        return self.network.bind(support), support.draw_state(shape, sigma, generator)


class FineTuned:
    """The paper's. Its state is the weights, the table's text vectors and each field's sorted values: no rows."""

    sampler = Sampler()
    matches_marginals = False

    def __init__(self, network: Network, n_levels: Tensor, cells: Tensor, vectors: Tensor, places: Tensor) -> None:
        self.network, self.n_levels, self.vectors, self.places = network, n_levels, vectors, places
        self.cells = cells.sort(0).values

    def state(self) -> dict[str, Tensor]:
        return {"cells": self.cells, "vectors": self.vectors, "places": self.places}

    def denoiser(self) -> Denoiser:
        return self.network.bind(self.vectors, self.places[None], self.n_levels[None])

    @torch.no_grad()
    def start(self, shape: tuple[int, int], sigma: float, generator: torch.Generator) -> tuple[Denoiser, Tensor]:
        denoiser = self.denoiser()
        zeros = self.vectors.new_zeros(*shape, len(self.n_levels), denoiser.space.embeddings.shape[3])
        return denoiser, (1 + sigma**2) ** 0.5 * denoiser.space.noise(zeros, generator)

    def fine_tune(self, cells: Tensor, settings: FineTuning, seed: int) -> int:
        """Train all weights on the table's rows, and return the number of steps that were kept."""
        slices, device = with_slices(cells, self.n_levels), cells.device

        def batch_loss(_: int) -> Tensor:
            batch = draw_cells(slices[torch.randint(len(slices), (1, settings.n_rows))], self.n_levels[None])
            sigma, given = draw_sigma(1, settings.n_rows, device=device), draw_given(batch.shape, device)
            return denoising_loss(self.denoiser(), batch, sigma, given, settings.weighted)

        def score(n_done: int) -> float:
            return n_done if self.excess_nearness(cells[:1000]) <= (settings.copy_margin or 0) else -np.inf

        schedule = Schedule(settings.n_steps, settings.learning_rate, final_rate=0.1, beta2=0.98)
        watch = settings.copy_margin is not None and settings.n_steps > 0
        stopping = EarlyStopping(self.network, score, max(1, settings.n_steps // 6), patience=1) if watch else None
        train(self.network, batch_loss, schedule, seed=seed, label="fine-tuning", stopping=stopping)
        return stopping.best_step if stopping else settings.n_steps

    def excess_nearness(self, cells: Tensor, n_rows: int = 200) -> float:
        """`close` for a few generated rows, less `close` for each training row among the others."""
        generator, is_category = torch.Generator(cells.device).manual_seed(0), self.n_levels > 0
        denoiser, state = self.start((1, n_rows), self.sampler.sigma_max, generator)
        drawn = Sampler(n_steps=8)(denoiser, state, torch.full_like(state[..., 0], torch.nan), generator)[0]
        values = self.cells.gather(0, (ndtr(drawn) * len(self.cells)).long().clamp(max=len(self.cells) - 1))

        def ranked(rows: Tensor) -> np.ndarray:
            below, equal = ranks_among(rows, self.cells)
            return torch.where(is_category, rows, (below + equal / 2) / len(self.cells)).cpu().numpy()

        real, kinds = ranked(cells), is_category.cpu().numpy()
        among_real = nearest_distances(real, real, kinds, nth=1)
        generated = nearest_distances(ranked(torch.where(is_category, drawn, values)), real, kinds)
        return share_close(generated, among_real) - share_close(among_real, among_real)
