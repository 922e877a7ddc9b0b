"""The frozen text encoder f_LLM, with its vectors cached on disk by model and string."""

import functools
import hashlib
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from typing import Any

import numpy as np

from tabgen_utils.core.folders import cache_folder

SMALL_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
PAPER_ENCODER = "WhereIsAI/UAE-Large-V1"
DUMMY_ENCODER = "dummy"  # Table 3: a random vector for each string


@functools.cache
def load_encoder(name: str) -> Any:
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(name)


def digest(encoder: str, text: str) -> bytes:
    """The cache holds this and not the text, which may be a user's."""
    return hashlib.sha256(f"{encoder}\0{text}".encode()).digest()


def embed(texts: Sequence[str], encoder: str = SMALL_ENCODER) -> np.ndarray:
    """Return one vector for each text. The encoder is loaded only if the cache lacks some."""
    keys = [digest(encoder, text) for text in texts]
    if encoder == DUMMY_ENCODER:
        return np.stack([np.random.default_rng(list(key)).standard_normal(384, np.float32) for key in keys])
    cache_folder().mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(cache_folder() / "embeddings.sqlite", timeout=60)) as store:
        store.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)")

        def stored(key: bytes) -> tuple[bytes] | None:
            return store.execute("SELECT vector FROM vectors WHERE key = ?", [key]).fetchone()

        new = {key: text for key, text in zip(keys, texts, strict=True) if not stored(key)}
        if new:
            vectors = load_encoder(encoder).encode(
                list(new.values()), batch_size=128, show_progress_bar=len(new) > 2000
            )
            with store:
                rows = zip(new, (vector.astype(np.float32).tobytes() for vector in vectors), strict=True)
                store.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", rows)
        return np.stack([np.frombuffer(row[0], np.float32) for row in map(stored, keys) if row])
