"""Pre-training on one large table, and the checkpoints that come of it."""

import time
from collections.abc import Hashable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

import pandas as pd
import torch
from torch import Tensor

from tabgen_utils.core import storage
from tabgen_utils.core.folders import WEIGHTS
from tabgen_utils.core.hardware import describe, pick_device, seeded
from tabgen_utils.core.training import Schedule, train
from tabgen_utils.tabret.coding import Column, encode, fit_columns
from tabgen_utils.tabret.masking import masked_loss
from tabgen_utils.tabret.network import Architecture, Network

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


def draw_batch(cells: Tensor, settings: Pretraining, step: int) -> tuple[Tensor, Tensor]:
    """Return random rows, and the numbers of the columns that they are cut down to."""
    columns = torch.arange(cells.shape[1], device=cells.device)
    if settings.n_columns:
        columns = columns[torch.randperm(len(columns))[: settings.n_columns[step % len(settings.n_columns)]]]
    return cells[torch.randint(len(cells), (settings.batch_size,))][:, columns], columns


def pretrain_tabret(
    table: pd.DataFrame,
    settings: Pretraining,
    data: str,
    types: Mapping[Hashable, str] | None = None,
    labels: Mapping[str, str] | None = None,
    seed: int = 0,
    device: str = "auto",
    state_file: Path | None = None,
) -> storage.Saved:
    """Train every module by masked reconstruction (figure 2a). `data` says in words what the table is."""
    start, hardware = time.monotonic(), pick_device(device)
    columns = fit_columns(table, types, labels)
    if len(columns) < 2:
        raise ValueError("Pre-training needs at least two columns that vary and are not identifiers.")
    cells = encode(table, columns).to(hardware)
    with seeded(seed):
        network = Network(columns, settings.architecture).to(hardware)

    def batch_loss(step: int) -> Tensor:
        return masked_loss(network, *draw_batch(cells, settings, step), settings.mask_ratio, settings.shuffle_ratio)

    losses = train(network, batch_loss, settings.schedule, seed=seed, label="TabRet", state_file=state_file)
    record = {
        "columns": [asdict(column) for column in columns],
        "settings": asdict(settings),
        "data": f"{data}: {len(table):,} rows, {len(columns)} columns",
        "hardware": describe(hardware),
        "seconds": round(time.monotonic() - start),
        "seed": seed,
    }
    return storage.Saved(KIND, {**network.state_dict(), "losses": torch.tensor(losses)}, record)


def load_weights(checkpoint: str | Path | None) -> storage.Saved:
    return storage.load(checkpoint or SHIPPED, KIND)


def build_network(saved: storage.Saved) -> Network:
    columns = [Column(**column) for column in saved.record["columns"]]
    with seeded(0):
        network = Network(columns, Architecture(**saved.record["settings"]["architecture"]))
    network.load_state_dict({name: tensor for name, tensor in saved.tensors.items() if name != "losses"})
    return network.eval()
