"""Training across tables (Algorithm 1), and the checkpoints that come of it."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch

from tabgen_utils.core import saved_files
from tabgen_utils.core.hardware import pick_device, seeded
from tabgen_utils.core.recorded_training import pretrain
from tabgen_utils.core.training_loop import Schedule
from tabgen_utils.latable.denoiser_weights import KIND, build_network
from tabgen_utils.latable.in_context_denoiser import InContextArchitecture, InContextNetwork
from tabgen_utils.latable.paper_denoiser import Architecture, Network
from tabgen_utils.paper.harness.shelf import Shelf
from tabgen_utils.paper.training.corpus_batches import TableBatches
from tabgen_utils.paper.training.episodes import Episodes


@dataclass(frozen=True)
class Pretraining:
    architecture: Architecture | InContextArchitecture
    schedule: Schedule
    n_tables: int  # in a batch; Algorithm 1 takes one
    n_rows: int  # of each table
    max_fields: int
    weighted: bool = True


def prepare(corpus: Shelf, architecture: Any, device: torch.device) -> tuple[Any, Any]:
    """Return an untrained network and the source of its batches."""
    if isinstance(architecture, InContextArchitecture):
        return InContextNetwork(architecture).to(device), Episodes(corpus, device)
    batches = TableBatches(corpus, architecture.encoder, device)
    mean, scale = batches.text_statistics()
    network = Network(architecture, len(mean)).to(device)
    network.text_mean, network.text_scale = mean, scale
    return network, batches


def pretrain_latable(
    corpus: Shelf,
    settings: Pretraining,
    data: str,
    seed: int = 0,
    device: str = "auto",
    state_file: Path | None = None,
) -> saved_files.Saved:
    """Train either denoiser; the architecture says which. `data` is the corpus's name."""
    with seeded(seed):
        network, batches = prepare(corpus, settings.architecture, pick_device(device))
    n_tables = settings.schedule.part_of(settings.n_tables)
    n_rows = settings.schedule.part_of(settings.n_tables * settings.n_rows) // n_tables
    loss = partial(batches.loss, network, n_tables, n_rows, settings.max_fields, settings.weighted)
    record: dict[str, Any] = {
        "method": "fine_tune" if isinstance(network, Network) else "in_context",
        "data": f"{Path(data).name}: {len(corpus):,} tables, {corpus.catalogue['rows'].sum():,} rows",
    }
    return pretrain(KIND, network, lambda _: loss(), settings, state_file, seed=seed, **record)


@torch.no_grad()
def held_out_loss(checkpoint: Path, corpus: Shelf, n_batches: int, device: str = "auto") -> float:
    """The pre-training loss on other tables. Every checkpoint of a method meets the same rows and noise levels."""
    saved, hardware = saved_files.load(checkpoint, KIND), pick_device(device)
    network = build_network(saved).to(hardware)
    encoder = saved.record["settings"]["architecture"].get("encoder")
    batches: Any = TableBatches(corpus, encoder, hardware) if encoder else Episodes(corpus, hardware)
    with seeded(0):
        return float(torch.stack([batches.loss(network, 8, 32, 20, True) for _ in range(n_batches)]).mean())


def count_weights(checkpoint: Path) -> int:
    return sum(weight.numel() for weight in build_network(saved_files.load(checkpoint, KIND)).parameters())
