"""Ours: ready-made scores for a target, which may resemble a pre-training column or one of its own table's."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from tabgen_utils.tabret.autoencoder import Network
from tabgen_utils.tabret.features import Features, Inputs
from tabgen_utils.tabret.retokenizing import Attached, chunk_size
from tabgen_utils.tabret.token_columns import Column

MIN_SHARE = 0.02
N_ASKED = 24  # columns in one pass
MAX_OWN = 200  # scores from the table's own columns


def scored_levels(column: Column) -> list[int]:
    """The places of a column's common levels. Yes and no are one score, and so is a number."""
    shares = column.shares
    common = [k for k, share in enumerate(shares) if share >= MIN_SHARE]
    if len(common) == 2:
        return [min(common, key=shares.__getitem__)]
    return common or [int(np.argmax(shares or [0]))]


def sources_of(levels: Iterable[tuple[Column, int]], is_own: bool) -> pd.DataFrame:
    """Say which column and category each score stands for, and how frequent that category is."""
    rows = []
    for column, k in levels:
        level, share = (column.levels[k], column.shares[k]) if column.levels else (None, 0.5)
        rows.append((column.name, level, column.meanings.get(level, ""), share))
    return pd.DataFrame(rows, columns=["column", "category", "meaning", "share"], dtype=object).assign(is_own=is_own)


class Evidence:
    """The log-odds of each common category, and the value of each number, for the `asked` pre-training columns."""

    def __init__(self, network: Network, attached: Attached, asked: list[int]) -> None:
        self.network, self.attached, self.passes = network, attached, []
        levels = []
        by_size = sorted(asked, key=lambda j: network.columns[j].n_outputs)  # a pass is padded to its largest column
        for group in np.array_split(by_size, -(-len(asked) // N_ASKED)):
            places = [(place, k) for place, j in enumerate(group) for k in scored_levels(network.columns[j])]
            levels += [(network.columns[group[place]], k) for place, k in places]
            self.passes.append((attached.numbers.new_tensor(group), *attached.numbers.new_tensor(places).T))
        self.sources = sources_of(levels, is_own=False)

    @torch.no_grad()
    def __call__(self, table: pd.DataFrame) -> np.ndarray:
        chunks = self.attached.cells(table).split(chunk_size(len(self.attached.numbers)))
        return torch.cat([self.scores(chunk, self.attached.numbers) for chunk in chunks]).double().cpu().numpy()

    def asked_places(self) -> tuple[Tensor, Tensor]:
        """Each score's column in the network, and its level's place in that column."""
        columns, levels = zip(*((asked[place], level) for asked, place, level in self.passes), strict=True)
        return torch.cat(columns), torch.cat(levels)

    def scores(self, cells: Tensor, columns: Tensor) -> Tensor:
        encoded, scores = self.network.encode(cells, columns), []
        for asked, place, level in self.passes:
            outputs = self.network.predict(encoded, asked).transpose(0, 1)
            log_odds = torch.logit(outputs.softmax(2)[place, :, level], eps=1e-5)
            is_category = self.network.n_outputs[asked[place], None] > 1
            scores.append(torch.where(is_category, log_odds, outputs[place, :, level]))
        return torch.cat(scores).T


class Straightening:
    """Average each score with its linear fit, as its bends suit its own column more than the target. Standardise."""

    def __init__(self, scores: np.ndarray, components: np.ndarray) -> None:
        self.mean = scores.mean(0)
        self.slopes = np.linalg.lstsq(components, scores - self.mean, rcond=1e-2)[0]
        self.scale = (scores - self.mean + components @ self.slopes).std(0) + 1e-3

    def __call__(self, scores: np.ndarray, components: np.ndarray) -> np.ndarray:
        return (scores - self.mean + components @ self.slopes) / self.scale


class OwnScores:
    """For each number and common category of the table: all components, each weighted by its covariance with it.

    Columns are collected because they bear on one subject, so a target is often like one of them. These scores cover
    what pre-training lacks, and they learn from the unlabelled rows.
    """

    def __init__(self, features: Features, inputs: Inputs) -> None:
        levels = [
            (first + k, column, k)
            for first, column in zip(features.first, features.columns, strict=True)
            for k in scored_levels(column)
            if k < features.n_levels
        ]
        slopes = (inputs.components.T @ inputs.features)[:, [place for place, _, _ in levels]] / len(inputs.features)
        spreads = np.sqrt(inputs.components.var(0) @ slopes**2)  # components are uncorrelated
        kept = np.argsort(-spreads, kind="stable")[:MAX_OWN]
        self.slopes = slopes[:, kept] / (spreads[kept] + 1e-6)
        self.sources = sources_of((levels[i][1:] for i in kept), is_own=True)

    def __call__(self, components: np.ndarray) -> np.ndarray:
        return components @ self.slopes


class Scores:
    """The network's scores and then the table's own, standardised on the first of the rows whose `inputs` are given."""

    def __init__(self, evidence: Evidence, features: Features, inputs: Inputs, first_rows: pd.DataFrame) -> None:
        self.evidence, beliefs, components = evidence, evidence(first_rows), inputs.components[: len(first_rows)]
        self.straightening, self.own = Straightening(beliefs, components), OwnScores(features, inputs)
        sources = evidence.sources.assign(spread=beliefs.std(0) + 1e-3), self.own.sources.assign(spread=1.0)
        self.sources = pd.concat([part for part in sources if len(part)], ignore_index=True)
        self.of_first_rows = self.joined(beliefs, components)

    def joined(self, beliefs: np.ndarray, components: np.ndarray) -> np.ndarray:
        return np.hstack([self.straightening(beliefs, components), self.own(components)])

    def __call__(self, rows: pd.DataFrame, components: np.ndarray) -> np.ndarray:
        return self.joined(self.evidence(rows), components)
