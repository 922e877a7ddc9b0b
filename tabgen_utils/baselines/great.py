"""GReaT (Borisov et al., 2023): its makers' package fine-tunes distilgpt2 on rows written as sentences."""

import contextlib
import io
import tempfile
from typing import Any

import numpy as np
import pandas as pd
import torch

from tabgen_utils.baselines.controls import within_range
from tabgen_utils.core.hardware import has_bf16, pick_device, seeded
from tabgen_utils.evaluation.generation import BaselineFailed, Examples


def prompted_rows(model: Any, texts: pd.DataFrame, target: str, n_rows: int, rng: np.random.Generator) -> pd.DataFrame:
    """Name the columns one by one, in random order, and let the model write only the values.

    A briefly trained model repeats and omits columns, so that the package's own sampler rejects almost every row.
    This is what its `guided_sampling` does, for a whole batch at once.
    """
    tokenizer, rows = model.tokenizer, {target: rng.choice(texts[target].to_numpy(), n_rows).tolist()}
    sentences = [f"{target} is {value}" for value in rows[target]]
    for name in rng.permutation(texts.columns.drop(target)).tolist():
        prompts = tokenizer(
            [f"{s}, {name} is" for s in sentences], return_tensors="pt", padding=True, padding_side="left"
        )
        longest = max(len(tokenizer(f" {value}").input_ids) for value in texts[name].unique())
        options = {"do_sample": True, "temperature": 0.7, "pad_token_id": tokenizer.pad_token_id}
        tokens = model.model.generate(**prompts.to(model.model.device), max_new_tokens=longest, **options)
        written = tokenizer.batch_decode(tokens[:, prompts.input_ids.shape[1] :], skip_special_tokens=True)
        rows[name] = [text.partition(",")[0].strip() for text in written]
        sentences = [f"{s}, {name} is {value}" for s, value in zip(sentences, rows[name], strict=True)]
    return pd.DataFrame(rows)


def great(train: Examples, n_rows: int, seed: int, max_steps: int = -1) -> pd.DataFrame:
    """`max_steps` cuts the default 100 epochs short."""
    from be_great import GReaT

    device, rng, quiet = pick_device(), np.random.default_rng(seed), io.StringIO()
    table = train.rows.round(4).astype(dict.fromkeys(train.categories, str))
    texts, bf16 = table.astype(str), has_bf16(device.type)
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(quiet), seeded(seed):
        options = {"save_strategy": "no", "use_cpu": device.type == "cpu", "bf16": bf16, "seed": seed}
        model = GReaT("distilbert/distilgpt2", folder, max_steps=max_steps, **options)
        sentences = (", ".join(f"{name} is {value}" for name, value in row.items()) for _, row in texts.iterrows())
        length = max(len(model.tokenizer(sentence).input_ids) for sentence in sentences) + 5
        if length > model.model.config.n_positions:
            raise BaselineFailed(f"a row takes {length} tokens, more than distilgpt2 can read")
        model.fit(table, conditional_col=train.target)
        model.model.eval().to(torch.bfloat16 if bf16 else torch.float32)
        if max_steps < 0:
            rows = model.sample(n_rows, max_length=length, device=device.type)
        else:
            batches = [
                prompted_rows(model, texts, train.target, min(50, n_rows - i), rng) for i in range(0, n_rows, 50)
            ]
            rows = pd.concat(batches, ignore_index=True)
    for name in train.rows.columns:
        known = dict(zip(texts[name], train.rows[name], strict=True))
        rows[name] = rows[name].map(known) if name in train.categories else pd.to_numeric(rows[name], errors="coerce")
    if (usable := rows.count().sum() / (n_rows * train.rows.shape[1])) < 0.5:
        raise BaselineFailed(f"only {usable:.0%} of its cells could be parsed")
    # A value that the model made up is replaced by that of a random training row.
    fills = train.rows.sample(len(rows), replace=True, random_state=seed).reset_index(drop=True)
    return within_range(rows.fillna(fills), train)
