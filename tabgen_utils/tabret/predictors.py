"""The two ways from a pre-trained network and a few labels to predictions.

Both take `rows`, all that there are, of which the first `len(y)` have the labels. Both give (rows, classes)
log-probabilities, or (rows, 1) standardised numbers.
"""

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch

from tabgen_utils.tabret.autoencoder import Network
from tabgen_utils.tabret.calibration import Intervals, best_sharpness, sharpened
from tabgen_utils.tabret.committee import Committee
from tabgen_utils.tabret.evidence_head import ScorePrior
from tabgen_utils.tabret.evidence_scores import Evidence, Scores
from tabgen_utils.tabret.features import MAX_CELLS, Features, Inputs, component_rotation
from tabgen_utils.tabret.retokenizing import Attached, Epochs, PaperHead, encode_rows, retokenize, train_epochs
from tabgen_utils.tabret.token_columns import Column, target_column
from tabgen_utils.tabret.warm_start import start_like_known_columns

N_REFERENCE_ROWS = 2000  # on which features are standardised, unless more than that have labels
N_SCORED_ROWS = 800  # the same for the network's scores
N_START_ROWS = 600  # from which new columns get their first tokens
N_ROWS_AT_ONCE = 4000


@dataclass(frozen=True)
class BriefRetokenizing:
    """A fixed number of steps, as there is no validation set to stop on."""

    n_steps: int
    cells_per_step: int  # so that wide tables get smaller batches
    max_batch_size: int
    learning_rate: float
    mask_ratio: float

    def run(self, network: Network, attached: Attached, rows: pd.DataFrame, seed: int) -> None:
        batch_size = min(len(rows), self.max_batch_size, max(16, self.cells_per_step // len(attached.numbers)))
        cells = attached.cells(rows.sample(min(len(rows), self.n_steps * batch_size), random_state=seed))
        n_epochs = round(self.n_steps / math.ceil(len(cells) / batch_size))
        epochs = Epochs(self.learning_rate * 256 / batch_size, n_epochs, batch_size, n_warmup=n_epochs / 6)
        retokenize(network, cells, attached.numbers, epochs, self.mask_ratio, seed)


FOR_EVIDENCE_HEAD = BriefRetokenizing(20, 2048, 96, learning_rate=0.02, mask_ratio=0.3)
FOR_PAPER_HEAD = BriefRetokenizing(160, 3072, 128, learning_rate=0.02, mask_ratio=0.5)


class EvidencePredictor:
    """Ours. Without `attached`, as when no column is matched, it learns from the table's `own` columns alone."""

    def __init__(
        self,
        attached: Attached | None,
        own: Sequence[Column],
        rows: pd.DataFrame,
        y: np.ndarray,
        n_classes: int,
        similar_to: Hashable,
        seed: int,
    ) -> None:
        reference = rows.head(max(len(y), N_REFERENCE_ROWS))
        self.features = Features(reference, own, len(reference))
        features = self.features(reference)
        self.rotation = component_rotation(features)
        inputs, prior = Inputs(features, features @ self.rotation, np.empty((len(reference), 0))), None
        self.scores = None
        if attached and (evidence := evidence_of(attached, rows, seed)):
            self.scores = Scores(evidence, self.features, inputs, rows.head(max(len(y), N_SCORED_ROWS)))
            inputs = inputs._replace(scores=self.scores.of_first_rows)
            prior = ScorePrior(self.scores.sources, similar_to, len(attached.matched) / len(attached.columns))
        inputs = inputs.take(np.arange(len(y)))
        self.committee = Committee(inputs, as_targets(y, n_classes), n_classes > 0, prior, seed)
        self.rates = np.bincount(y) / len(y) if n_classes else None
        self.sharpness, self.intervals = 1.0, None
        if (held_out := self.committee.held_out) is None:
            return
        if self.rates is not None:
            self.sharpness = best_sharpness(held_out, y, self.rates)
        else:
            self.intervals = Intervals(self.error_clues(inputs, held_out), y - held_out[:, 0], seed)

    def error_clues(self, inputs: Inputs, outputs: np.ndarray) -> np.ndarray:
        """What the size of an error is predicted from."""
        return np.hstack([outputs, inputs.features[:, self.committee.folds[0].kept]])

    def chunks(self, table: pd.DataFrame) -> Iterator[Inputs]:
        size = min(N_ROWS_AT_ONCE, MAX_CELLS // max(1, len(self.rotation)))
        for start in range(0, len(table), size):
            rows = table.iloc[start : start + size]
            features = self.features(rows)
            components = features @ self.rotation
            scores = self.scores(rows, components) if self.scores else np.empty((len(rows), 0))
            yield Inputs(features, components, scores)

    def __call__(self, table: pd.DataFrame) -> np.ndarray:
        outputs = np.concatenate([self.committee.predict(inputs) for inputs in self.chunks(table)])
        return outputs if self.rates is None else sharpened(outputs, self.rates, self.sharpness)

    def bounds(self, table: pd.DataFrame, coverage: float) -> np.ndarray:
        """Return (rows, 2): the ends of intervals for the standardised number."""
        if not self.intervals:
            raise ValueError("There are too few labels to judge errors by. Label more rows.")
        parts = []
        for inputs in self.chunks(table):
            outputs = self.committee.predict(inputs)
            parts.append(outputs + self.intervals.margins(self.error_clues(inputs, outputs), coverage))
        return np.concatenate(parts)

    def resemblances(self) -> pd.DataFrame:
        """The pre-training categories that the target is taken to resemble, by weight."""
        if not self.scores:
            return pd.DataFrame(columns=["column", "category", "meaning", "weight"])
        outputs = [output for members in self.committee.folds for output in members.linear.outputs]
        weights = np.mean([output.weights.sum(0) for output in outputs], 0)
        known = self.scores.sources.assign(weight=weights)[~self.scores.sources["is_own"]]
        return known[["column", "category", "meaning", "weight"]].nlargest(10, "weight")


def evidence_of(attached: Attached, rows: pd.DataFrame, seed: int) -> Evidence | None:
    """Retokenize, and ask about every pre-training column that the table lacks. None if it lacks none."""
    network, shared = attached.model, set(attached.numbers.tolist())
    assert isinstance(network, Network)
    if not (asked := [j for j in range(len(network.columns)) if j not in shared]):
        return None
    evidence = Evidence(network, attached, asked)
    start_like_known_columns(evidence, attached.cells(rows.head(N_START_ROWS)))
    FOR_EVIDENCE_HEAD.run(network, attached, rows, seed)
    return evidence


def as_targets(y: np.ndarray, n_classes: int) -> np.ndarray:
    return np.eye(n_classes)[y] if n_classes > 2 else y[:, None].astype(float)


class PaperPredictor:
    """The paper's head, at a fixed rate and length, as there is no validation set to choose them on."""

    EPOCHS = Epochs(base_rate=5e-2, n_epochs=60)

    def __init__(
        self, network: Network, attached: Attached, rows: pd.DataFrame, y: np.ndarray, n_classes: int, seed: int
    ) -> None:
        if not attached.columns:
            raise ValueError("No column varies, so the paper's head has nothing to read.")
        self.network, self.attached = network, attached
        FOR_PAPER_HEAD.run(network, attached, rows, seed)
        self.head = PaperHead(network, target_column(y, n_classes), seed)
        encoded, labels = self.encode(rows.head(len(y))), torch.tensor(y, dtype=torch.float32, device=network.device)
        train_epochs(network, lambda i: self.head.loss(encoded[i], labels[i]), len(y), self.EPOCHS, seed)

    def encode(self, table: pd.DataFrame) -> torch.Tensor:
        return encode_rows(self.network, self.attached.cells(table), self.attached.numbers)

    def __call__(self, table: pd.DataFrame) -> np.ndarray:
        starts = range(0, len(table), N_ROWS_AT_ONCE)
        return np.concatenate([self.head.outputs(self.encode(table.iloc[i : i + N_ROWS_AT_ONCE])) for i in starts])
