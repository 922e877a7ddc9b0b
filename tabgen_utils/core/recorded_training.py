"""Pre-training that keeps a record of its settings, hardware and time."""

import time
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from tabgen_utils.core.gradients import n_processes
from tabgen_utils.core.hardware import describe
from tabgen_utils.core.saved_files import Saved, load
from tabgen_utils.core.training_loop import train

STAGE_KEYS = ("settings", "data", "seed", "hardware", "seconds", "earlier")


def pretrain(
    kind: str,
    network: nn.Module,
    loss: Callable[[int], Tensor],
    settings: Any,
    state_file: Path | None,
    earlier: Path | None = None,
    **record: Any,
) -> Saved:
    """Train on `settings.schedule`, and return the weights with a record of how they were made.

    A long training goes in stages, each from the `earlier` one's weights. The record and the losses cover them all.
    """
    earlier_losses = []
    if earlier:
        stage = load(earlier, kind)
        earlier_losses = stage.tensors["losses"].tolist()
        network.load_state_dict({name: stage.tensors[name] for name in network.state_dict()})
        record["earlier"] = {key: value for key, value in stage.record.items() if key in STAGE_KEYS}
    start = time.monotonic()
    losses = train(network, loss, settings.schedule, seed=record["seed"], label="pre-training", state_file=state_file)
    hardware = describe(next(network.parameters()).device) + f", {n_processes()} processes" * (n_processes() > 1)
    record |= {"settings": asdict(settings), "hardware": hardware, "seconds": round(time.monotonic() - start)}
    return Saved(kind, {**network.state_dict(), "losses": torch.tensor(earlier_losses + losses)}, record)


def steps_in_all(record: dict[str, Any]) -> int:
    return record["settings"]["schedule"]["n_steps"] + (steps_in_all(record["earlier"]) if "earlier" in record else 0)
