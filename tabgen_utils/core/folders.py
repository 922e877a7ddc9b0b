"""Where files live, and how they are written."""

import itertools
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

PACKAGE = Path(__file__).resolve().parents[1]
ROOT = PACKAGE.parent
WEIGHTS = PACKAGE / "weights"


def folder_from(variable: str, default: Path) -> Path:
    """Return the folder that an environment variable names. A relative one starts at the repository's root."""
    return ROOT / Path(os.environ.get(variable) or default).expanduser()


def cache_folder() -> Path:
    in_checkout = (ROOT / "run_all.sh").exists()
    return folder_from("TABGEN_CACHE", ROOT / "data/cache" if in_checkout else platformdirs.user_cache_path("tabgen"))


def cache_bytes() -> int:
    return sum(path.stat().st_size for path in cache_folder().rglob("*"))


@contextmanager
def atomic(path: str | Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` only once it is fully written."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".partial") as folder:
        scratch = Path(folder, path.name)
        yield scratch
        scratch.replace(path)


def unused_path(path: str | Path) -> Path:
    """Return `path`, or a numbered one beside it if that is taken, so that no file of a user's is overwritten."""
    path = Path(path)
    numbered = (path.with_stem(f"{path.stem}_{i}") for i in itertools.count(2))
    return next(candidate for candidate in itertools.chain([path], numbered) if not candidate.exists())
