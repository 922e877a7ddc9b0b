"""Our extension, not in the paper: a denoiser that reads the user's rows, so that nothing is fine-tuned.

Each noisy coordinate gets two kinds of estimate from the support: Gaussian regressions on the other fields, and
averages over the support rows that resemble the noisy row. A small network weighs and corrects them.
Shapes: g groups, r noisy rows, n support rows, f fields, p coordinates, h heads.
"""

import functools
import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tabgen_utils.core.hardware import mixed_precision
from tabgen_utils.core.transformer import mlp
from tabgen_utils.latable.diffusion import IMPOSSIBLE, Denoiser
from tabgen_utils.latable.estimates import (
    Regression,
    neighbour_features,
    own_log_shares,
    quantities_to_average,
    regress,
)
from tabgen_utils.latable.support import MAIN, N_PAIR_STATISTICS, SHRINKAGES, Support

# The shipped weights were trained with these values.
SIGMA_GIVEN = 0.07  # a given cell counts as one with this little noise
N_HEADS = 4
N_LINKS = 4
LOG_SHARPNESS = (-0.5, 1.5)  # from the broadest head to the narrowest, before the network's own term
MAX_LOG_SHARPNESS = 4.0
GAIN = 3.0  # on what becomes a logit or is a small difference, so that weights of ordinary size suffice
MAX_FEATURE = 8.0

CHUNK = 400_000  # fields x noisy rows x support rows that are compared at once, to stay in the processor's cache


@dataclass(frozen=True)
class InContextArchitecture:
    d: int = 48
    n_layers: int = 2
    tie_spread: float = 0.3  # see `scores_within`


def normed(tokens: Tensor) -> Tensor:
    return F.layer_norm(tokens, tokens.shape[-1:])


class Mixing(nn.Module):
    """Coordinates exchange messages along the table's own signed dependences."""

    def __init__(self, d: int) -> None:
        super().__init__()
        self.link_weights = nn.Parameter(torch.randn(N_HEADS, N_LINKS) / 2)
        self.send, self.receive, self.feed = nn.Linear(d, d), nn.Linear(d, d), mlp(d, 2 * d, d)

    def forward(self, tokens: Tensor, routes: Tensor) -> Tensor:
        """tokens (g, p, r, d), routes (g, h, p, p)."""
        messages = self.send(normed(tokens)).unflatten(3, (N_HEADS, -1)).permute(0, 3, 1, 2, 4)
        arrived = (routes @ messages.flatten(3)).view_as(messages)
        tokens = tokens + self.receive(arrived.permute(0, 2, 3, 1, 4).flatten(3))
        return tokens + self.feed(normed(tokens))


class InContextNetwork(nn.Module):
    def __init__(self, architecture: InContextArchitecture) -> None:
        super().__init__()
        d, n_layers, self.tie_spread = architecture.d, architecture.n_layers, architecture.tie_spread
        self.pair = nn.Sequential(
            mlp(N_PAIR_STATISTICS + 4, 32, 32), nn.SiLU(), nn.Linear(32, (2 + n_layers) * N_HEADS)
        )
        self.read = nn.Linear(2 + 4 * len(SHRINKAGES) + 8 * N_HEADS, d, bias=False)
        self.describe, self.lift = mlp(9, d, d), nn.Linear(d, d)
        self.layers = nn.ModuleList(Mixing(d) for _ in range(n_layers))
        self.head, self.out = nn.Linear(d, d), nn.Linear(d, 2)
        nn.init.zeros_(self.out.weight)
        nn.init.zeros_(self.out.bias)

    def bind(self, support: Support) -> Denoiser:
        return Denoiser(support.space, functools.partial(self, support))

    def forward(self, support: Support, state: Tensor, sigma: Tensor, given: Tensor) -> Tensor:
        """Denoise a state (g, r, f, k). The rows of a group share their sigma and which fields are given."""
        x = state[:, :, support.field, support.level].mT  # (g, p, r)
        field_sigma = torch.where(given[:, 0], SIGMA_GIVEN, sigma[:, 0])  # (g, f)
        noise = field_sigma[:, support.field, None].square()  # (g, p, 1)

        # What all rows of a group share.
        coefficients, variance = support.regressions(noise[..., 0])
        scores = self.score_pairs(support, field_sigma)
        relevance = relevance_of_fields(scores[:, 0], scores[:, 1], support.sharpness)
        routes = self.routes(support, coefficients, scores[:, 2:])
        description = self.describe_coordinates(support, noise)
        quantities = quantities_to_average(support, coefficients)

        alone = own_log_shares(support, x, noise)
        regression = regress(support, x, noise, coefficients, variance)
        features = gaussian_features(support, x, noise, alone, regression)
        n_chunks = 1 if self.training else math.ceil(x.shape[2] * support.n_fields * support.n_neighbours / CHUNK)
        corrections = []
        for some_x, some_features in zip(x.chunk(n_chunks, 2), features.chunk(n_chunks, 3), strict=True):
            nearby = neighbour_features(support, some_x, field_sigma**2, relevance, quantities)
            corrections.append(self.correct(torch.cat([some_features, nearby]), description, routes))
        for_number, for_level = torch.cat(corrections, 2).float().unbind(3)

        number = regression.posterior[:, MAIN] + (noise / (1 + noise)).sqrt() * for_number
        from_others = regression.shift[:, MAIN] / support.spread[:, None] ** 2 + GAIN * for_level
        guidance = torch.where(given[:, :1].any(2, keepdim=True), 1, support.guidance)
        outputs = torch.where(support.is_level[:, None], alone + guidance * from_others, number)
        return support.to_fields(outputs.mT, IMPOSSIBLE)

    def score_pairs(self, support: Support, sigma: Tensor) -> Tensor:
        """From each two fields' statistics and noise, (g, 2 + layers, h, f, f): relevance, sharpness and gates."""
        shape = (*sigma.shape, support.n_fields)
        extra = sigma.log()[:, None], sigma.log()[..., None], *support.log_sizes[:2]
        pairs = torch.cat([support.pairs.expand(*shape, -1), torch.stack([part.expand(shape) for part in extra], 3)], 3)
        return self.pair(pairs).permute(0, 3, 1, 2).unflatten(1, (-1, N_HEADS))

    def routes(self, support: Support, coefficients: Tensor, gates: Tensor) -> Tensor:
        """sigmoid(gate) * a learned sum of correlation, siblinghood and two regressions: (g, layers, h, p, p)."""
        correlation = support.correlation / (1 + support.correlation.square().sum(1, keepdim=True)).sqrt()
        siblings = support.same_field / support.same_field.sum(1)
        links = torch.broadcast_tensors(correlation, siblings, 2 * coefficients[:, 0], 2 * coefficients[:, 1])
        weights = torch.stack([layer.get_parameter("link_weights") for layer in self.layers])
        gates = gates.sigmoid()[:, :, :, support.field][..., support.field]
        return torch.einsum("lhm,gmpq->glhpq", weights, torch.stack(links, 1)) * gates

    def describe_coordinates(self, support: Support, noise: Tensor) -> Tensor:
        """Embed what is true of a coordinate in every row: (g, p, 1, d)."""
        ties = support.tie_variance.mean(0)[support.field]
        own = [fact[:, None] for fact in (support.is_level, support.log_share / 3, support.spread, ties)]
        facts = *own, noise.log() / 2, 1 / (1 + noise), *support.log_sizes
        return self.describe(torch.stack([fact.expand_as(noise) for fact in facts], 3))

    def correct(self, features: Tensor, description: Tensor, routes: Tensor) -> Tensor:
        """(features, g, p, r) to a correction for a number and one for a logit, (g, p, r, 2)."""
        features = features.clamp(-MAX_FEATURE, MAX_FEATURE)
        with mixed_precision(features.device):
            tokens = self.read(features.flatten(1).T).unflatten(0, features.shape[1:])
            tokens = self.lift(F.silu(tokens + description.to(tokens.dtype)))
            for i, layer in enumerate(self.layers):
                tokens = layer(tokens, routes[:, i])
            return self.out(F.silu(self.head(normed(tokens))))


def relevance_of_fields(scores: Tensor, log_sharpness: Tensor, sharpness: float) -> Tensor:
    """How much each field counts in finding another's neighbours: (g, h, f, f) to (g, f h, f).

    relevance = share * sharpness * exp(the head's own term + sum of share * log_sharpness), where the shares are a
    softmax of the scores over the other fields.
    """
    other = 1 - torch.eye(scores.shape[3], device=scores.device)
    shares = (GAIN * scores + IMPOSSIBLE * (1 - other)).softmax(3) * other
    of_head = torch.linspace(*LOG_SHARPNESS, N_HEADS, device=scores.device)[:, None, None]
    exponent = ((shares * log_sharpness).sum(3, keepdim=True) + of_head).clamp(max=MAX_LOG_SHARPNESS)
    return (shares * sharpness * exponent.exp()).transpose(1, 2).flatten(1, 2)


def gaussian_features(support: Support, x: Tensor, noise: Tensor, alone: Tensor, regression: Regression) -> Tensor:
    """The noisy cell, and what it and the regressions say, each of about unit size: (2 + 4 s, g, p, r)."""
    shift, variance, surprise, posterior = regression
    own = [x / (1 + noise).sqrt(), torch.where(support.is_level[:, None], alone.exp(), x / (1 + noise))]
    noise = noise[:, None]
    regressed = [
        shift / support.spread[:, None],
        variance.log().expand_as(shift) / 2,
        surprise / (variance + noise).sqrt(),
        GAIN * (posterior - posterior.mean(1, keepdim=True)) / (noise / (1 + noise)).sqrt(),
    ]
    return torch.cat([torch.stack(own), torch.cat(regressed, 1).transpose(0, 1)])
