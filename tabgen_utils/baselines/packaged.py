"""CTGAN, TVAE and GReaT, from their makers' packages and with their defaults."""

import contextlib
import io
import tempfile
from typing import Any

import pandas as pd
import torch

from tabgen_utils.baselines.controls import within_range
from tabgen_utils.core.hardware import has_bf16, pick_device
from tabgen_utils.evaluation.generation import BaselineFailed, Examples


def fit_and_sample(model: Any, train: Examples, n_rows: int, seed: int) -> pd.DataFrame:
    model.set_random_state(seed)
    model.fit(train.rows, train.categories)
    return within_range(model.sample(n_rows), train)


def ctgan(train: Examples, n_rows: int, seed: int, epochs: int = 300) -> pd.DataFrame:
    from ctgan import CTGAN

    return fit_and_sample(CTGAN(epochs=epochs), train, n_rows, seed)


def tvae(train: Examples, n_rows: int, seed: int, epochs: int = 300) -> pd.DataFrame:
    from ctgan import TVAE

    return fit_and_sample(TVAE(epochs=epochs), train, n_rows, seed)


def great(train: Examples, n_rows: int, seed: int, max_steps: int = -1, **training: Any) -> pd.DataFrame:
    """Fine-tune distilgpt2 on rows as sentences. `max_steps` cuts the default 100 epochs short."""
    from be_great import GReaT

    device, texts = pick_device(), train.rows.astype(dict.fromkeys(train.categories, str))
    quiet = io.StringIO()
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(quiet), contextlib.redirect_stderr(quiet):
        options = {"save_strategy": "no", "use_cpu": device.type == "cpu", "bf16": has_bf16(device.type), **training}
        model = GReaT("distilbert/distilgpt2", folder, float_precision=4, max_steps=max_steps, seed=seed, **options)
        sentences = (
            ", ".join(f"{name} is {value}" for name, value in row.items()) for _, row in texts.round(4).iterrows()
        )
        length = max(len(model.tokenizer(sentence).input_ids) for sentence in sentences) + 5
        if length > model.model.config.n_positions:
            raise BaselineFailed(f"a row takes {length} tokens, more than distilgpt2 can read")
        model.fit(texts, conditional_col=train.target)
        torch.manual_seed(seed)
        model.model.to(torch.bfloat16 if has_bf16(device.type) else torch.float32)
        rows = model.sample(n_rows, max_length=length, device=device.type)
    # Cells that the model left out or made up are filled from random training rows.
    for name in train.categories:
        rows[name] = rows[name].map(dict(zip(texts[name], train.rows[name], strict=True)))
    if rows[train.target].count() < n_rows / 4:
        raise BaselineFailed(f"only {rows[train.target].count()} of {n_rows} rows could be parsed")
    fills = train.rows.sample(len(rows), replace=True, random_state=seed).reset_index(drop=True)
    return within_range(rows.fillna(fills)[rows[train.target].notna()], train)
