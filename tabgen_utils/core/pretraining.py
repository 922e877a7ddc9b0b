"""What the models' pre-trainings share: their record, and their place in the cache."""

import time
from collections.abc import Callable, Mapping
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from tabgen_utils.core.cache import entry, in_parallel, once
from tabgen_utils.core.distributed import launch, n_processes, rank
from tabgen_utils.core.hardware import describe
from tabgen_utils.core.storage import Saved
from tabgen_utils.core.training import train


def pretrain(
    kind: str, network: nn.Module, loss: Callable[[int], Tensor], settings: Any, state_file: Path | None, **record: Any
) -> Saved:
    """Train on `settings.schedule`, and return the weights with a record of how they were made."""
    start = time.monotonic()
    losses = train(network, loss, settings.schedule, seed=record["seed"], label="pre-training", state_file=state_file)
    hardware = describe(next(network.parameters()).device) + f", {n_processes()} processes" * (n_processes() > 1)
    record |= {"settings": asdict(settings), "hardware": hardware, "seconds": round(time.monotonic() - start)}
    return Saved(kind, {**network.state_dict(), "losses": torch.tensor(losses)}, record)


def write_weights(path: Path, function: Callable[..., Saved], arguments: Mapping[str, Any]) -> None:
    """An interrupted pre-training goes on from its last saved state."""
    saved = function(**arguments, state_file=path.with_suffix(".state"))
    if rank() == 0:
        saved.save(path)
        path.with_suffix(".state").unlink(missing_ok=True)


def cached_pretrainings(
    function: Callable[..., Saved], units: Mapping[Any, Mapping[str, Any]], n_jobs: int = -1, torchrun: str = ""
) -> dict[Any, Path]:
    """Return the file of each named unit's weights.

    Those that are not stored yet are trained side by side or, given `torchrun`'s options, each on all its processes.
    """
    paths = {name: entry(function, unit, ".safetensors") for name, unit in units.items()}
    jobs = {path: partial(write_weights, path, function, units[name]) for name, path in paths.items()}
    if torchrun:
        for job in (job for path, job in jobs.items() if not path.exists()):
            launch(job, torchrun)
    else:
        in_parallel([partial(once, path, job) for path, job in jobs.items() if not path.exists()], "models", n_jobs)
    return paths
