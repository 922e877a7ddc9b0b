"""Ours: a new column's tokens start as those of pre-training columns like it, so that a few steps retokenize it."""

import torch
import torch.nn.functional as F
from torch import Tensor

from tabgen_utils.tabret.autoencoder import Network
from tabgen_utils.tabret.evidence_scores import Evidence

FOCUS = 12.0  # of the softmax over likenesses, as shares of the greatest
FULL_LIKENESS = 0.25  # the correlation, beyond chance, from which a start has its full size


def average_embeddings(network: Network) -> Tensor:
    """Each column's, over its cells. A number's score averages 0."""
    embeddings = network.joined("embedding").split(network.n_outputs.tolist())
    return torch.stack([e.new_tensor(c.shares or [0]) @ e for c, e in zip(network.columns, embeddings, strict=True)])


@torch.no_grad()
def start_like_known_columns(evidence: Evidence, cells: Tensor) -> None:
    """A new level or number is like the categories whose predictions, from the matched `cells` alone, follow it.

    weight = softmax(FOCUS |correlation| / its greatest - log(the prediction's spread)^2), over those categories.
    Its embedding is the weighted mean of theirs, less their columns' averages, and signed as the correlation is.
    """
    network, attached, n_matched = evidence.network, evidence.attached, len(evidence.attached.matched)
    beliefs = evidence.scores(cells[:, :n_matched], attached.numbers[:n_matched])
    columns, levels = evidence.asked_places()
    averages, shares = average_embeddings(network), beliefs.new_tensor(evidence.sources["share"].tolist())
    steps = (network.joined("embedding")[network.first_slot[columns] + levels] - averages[columns]) / (
        1 - shares[:, None]
    )
    centres, positions = (network.joined("token_bias") + averages)[columns], network.joined("position")[columns]
    unit, doubt = F.normalize(beliefs - beliefs.mean(0), dim=0), (beliefs.std(0) + 1e-3).log() ** 2
    new = dict(network.groups[-1].named_parameters())
    embeddings = new["embedding"].split([column.n_outputs for column in attached.new])
    for i, (column, own) in enumerate(zip(attached.new, cells[:, n_matched:, None].unbind(1), strict=True)):
        values = (own == torch.arange(column.n_outputs).to(own)).float() if column.levels else own.nan_to_num()
        correlations = F.normalize(values - values.mean(0), dim=0).T @ unit
        greatest = correlations.abs().amax(1, keepdim=True)
        weights = (FOCUS * correlations.abs() / greatest.clamp(min=0.1) - doubt).softmax(1)
        size = ((greatest - 2 / len(cells) ** 0.5) / FULL_LIKENESS).clamp(0, 1) * (0.5 if len(weights) <= 2 else 1)
        start = size * (weights * correlations.sign()) @ steps
        embeddings[i].copy_(start - start.new_tensor(column.shares or [0]) @ start)
        new["token_bias"][i], new["position"][i] = weights.mean(0) @ centres, weights.mean(0) @ positions
    new["projector"].zero_()
