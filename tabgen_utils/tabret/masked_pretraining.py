"""Pre-training on one large table, and the checkpoints that come of it."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import pandas as pd
import torch
from torch import Tensor

from tabgen_utils.core import saved_files
from tabgen_utils.core.folders import WEIGHTS
from tabgen_utils.core.hardware import pick_device, seeded
from tabgen_utils.core.recorded_training import pretrain
from tabgen_utils.core.training_loop import Schedule
from tabgen_utils.tables.description import Description
from tabgen_utils.tabret.autoencoder import Architecture, Network, Tokenizer
from tabgen_utils.tabret.checkpoint_records import columns_to_save, migrated, saved_columns
from tabgen_utils.tabret.masking import masked_loss, random_mask
from tabgen_utils.tabret.token_columns import Column, encode

KIND = "TabRet weights"
SHIPPED = WEIGHTS / "tabret.safetensors"


@dataclass(frozen=True)
class Pretraining:
    architecture: Architecture
    schedule: Schedule
    batch_size: int
    mask_ratio: float = 0.7
    shuffle_ratio: float = 0.1
    # Ours: each step sees this many random columns, in turn. Empty means all of them, as in the paper.
    n_columns: tuple[int, ...] = ()


def as_in_the_paper(architecture: Architecture, n_rows: int, batch_size: int = 4096) -> Pretraining:
    """Table 9: 1,000 epochs, 40 of them warm-up, and a base rate of 1.5e-5 under the linear scaling rule."""
    schedule = Schedule(1000 * n_rows // batch_size, 1.5e-5 * batch_size / 256, warmup=40 / 1000)
    return Pretraining(architecture, schedule, batch_size)


class Objective(Protocol):
    """A pretext task: the network that it trains, and its loss on one batch."""

    def build(self, columns: Sequence[Column], architecture: Architecture) -> Tokenizer: ...

    def loss(self, network: Any, cells: Tensor, columns: Tensor, settings: Pretraining) -> Tensor: ...


@dataclass(frozen=True)
class Reconstruction:
    """TabRet's own (figure 2a)."""

    def build(self, columns: Sequence[Column], architecture: Architecture) -> Network:
        return Network(columns, architecture)

    def loss(self, network: Network, cells: Tensor, columns: Tensor, settings: Pretraining) -> Tensor:
        return masked_loss(network, cells, columns, settings.mask_ratio, settings.shuffle_ratio)


RECONSTRUCTION = Reconstruction()


def draw_batch(cells: Tensor, settings: Pretraining, step: int) -> tuple[Tensor, Tensor]:
    """Return random rows, and the numbers of the columns that they are cut down to."""
    columns = torch.arange(cells.shape[1], device=cells.device)
    if settings.n_columns:
        columns = columns[torch.randperm(len(columns))[: settings.n_columns[step % len(settings.n_columns)]]]
    return cells[torch.randint(len(cells), (settings.schedule.part_of(settings.batch_size),))][:, columns], columns


def pretrain_tabret(
    table: pd.DataFrame,
    settings: Pretraining,
    data: str,
    types: Mapping[Hashable, str] | None = None,
    labels: Mapping[Any, str] | None = None,
    seed: int = 0,
    device: str = "auto",
    objective: Objective = RECONSTRUCTION,
    state_file: Path | None = None,
    value_labels: Mapping[Any, Mapping[Any, str]] | None = None,
    description: Description | None = None,
    earlier: Path | None = None,
) -> saved_files.Saved:
    """Train every module on a pretext task. `data` says in words what the table is.

    Without a `description` the table is taken to be public, and every value is kept.
    """
    hardware, description = pick_device(device), description or Description.fit(table, types)
    columns = columns_to_save(description, labels or {}, value_labels or {})
    if len(columns) < 2:
        raise ValueError("Pre-training needs at least two columns that vary and are not identifiers.")
    cells = encode(table, columns).to(hardware)
    with seeded(seed):
        network = objective.build(columns, settings.architecture).to(hardware)

    def batch_loss(step: int) -> Tensor:
        return objective.loss(network, *draw_batch(cells, settings, step), settings)

    described = {
        "columns": [column.record() for column in columns],
        "data": f"{data}: {len(table):,} rows, {len(columns)} columns",
        "min_people": description.min_people,
        "protected": [[name, words] for name, words in description.protected.items()],
    }
    return pretrain(KIND, network, batch_loss, settings, state_file, earlier, seed=seed, **described)


def load_weights(checkpoint: str | Path | None) -> saved_files.Saved:
    return migrated(saved_files.load(checkpoint or SHIPPED, KIND))


def build_network(saved: saved_files.Saved, objective: Objective = RECONSTRUCTION) -> Any:
    with seeded(0):
        network = objective.build(saved_columns(saved), Architecture(**saved.record["settings"]["architecture"]))
    network.load_state_dict({name: tensor for name, tensor in saved.tensors.items() if name != "losses"})
    return network.eval()


@torch.no_grad()
def reconstruction_losses(checkpoint: Path, rows: pd.DataFrame, mask_ratio: float = 0.7) -> pd.DataFrame:
    """Each column's loss on masked cells of these rows, beside that of always predicting its marginal."""
    network = build_network(load_weights(checkpoint))
    cells, columns = encode(rows, network.columns), torch.arange(len(network.columns))
    with seeded(0):
        masked = random_mask(cells, mask_ratio, torch.zeros(len(columns)))
    outputs = network(cells, columns, masked)
    marginal = torch.full_like(outputs, -1e4)
    for j, column in enumerate(network.columns):
        marginal[:, j, : column.n_outputs] = torch.tensor(column.shares or [1.0]).log()
    scored = masked & ~cells.isnan()
    losses = {
        name: (network.cell_losses(o, cells, columns) * scored).sum(0) / scored.sum(0)
        for name, o in [("model", outputs), ("marginal", marginal)]
    }
    return pd.DataFrame(losses, index=[column.name for column in network.columns])
