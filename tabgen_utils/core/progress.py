"""Progress bars, as plain text so that JupyterLab, Papermill and a terminal all show them."""

import multiprocessing
from collections.abc import Iterable
from typing import Any, TypeVar

from tqdm import tqdm

Item = TypeVar("Item")


def progress(items: Iterable[Item], label: str | None, **options: Any) -> Iterable[Item]:
    """Short work shows no bar. In a worker only long work does, as its parent already counts the units."""
    delay = 120 if multiprocessing.parent_process() else 2
    return tqdm(items, label, leave=False, delay=delay, mininterval=1, **options) if label else items
