"""What the in-context denoiser knows about a table: statistics of the user's rows (the support), in closed form.

Shapes: n support rows, f fields, p coordinates (one per number and one per level), g groups.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.special import ndtri

from tabgen_utils.latable.diffusion import Space, ranks_among

# The shipped weights were trained with these values.
HOT = 2.0  # a category is its one-hot vector times this
SHRINKAGES = (0.03, 0.3, 0.7)  # of the covariance between fields, towards none
MAIN = 1  # the shrinkage whose regression the network corrects
VARIANCE_FLOOR = 0.02  # added to every coordinate's
N_PAIR_STATISTICS = 11
MAX_NEIGHBOURS = 256  # the first rows of a larger support; the rest inform only its Gaussian

START_RIDGE = 0.2  # keeps the start from reading too much into given cells


def slice_moments(low: Tensor, high: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and variance of a standard normal between two of its quantiles."""
    a, b = (ndtri(quantile.double().clamp(1e-9, 1 - 1e-9)) for quantile in (low, high))
    at_a, at_b = ((-z * z / 2).exp() / math.sqrt(2 * math.pi) / (high.double() - low) for z in (a, b))
    mean = at_a - at_b
    return mean.float(), (1 + a * at_a - b * at_b - mean**2).clamp(min=0).float()


def scores_within(low: Tensor, high: Tensor, within: Tensor | None, tie_spread: float) -> Tensor:
    """A number's score: the mean of its slice of the normal, and `tie_spread` of the way to a place `within` it.

    At 1, equal numbers fill their slice and touch the next. Below it they stay apart, so noise confuses them less.
    """
    mean = slice_moments(low, high)[0]
    if within is None:
        return mean
    return mean.lerp(ndtri(low.lerp(high, within).clamp(1e-4, 1 - 1e-4)).float(), tie_spread)


def invert(matrices: Tensor) -> Tensor:
    return torch.cholesky_inverse(torch.linalg.cholesky(matrices))


class Support:
    def __init__(self, cells: Tensor, n_levels: Tensor, tie_spread: float) -> None:
        (self.n_rows, self.n_fields), device = cells.shape, cells.device
        self.cells, self.is_category = cells, n_levels > 0
        self.sharpness = 1.0  # above 1, estimates lean on fewer and nearer neighbours
        self.guidance = 1.0  # above 1, a category listens more to the rest of its row
        widths = n_levels.clamp(min=1)
        self.width = int(widths.max())
        one_hot = HOT * torch.eye(self.width, device=device).expand(1, self.n_fields, -1, -1)
        self.space = Space(n_levels[None], one_hot)

        self.field = torch.arange(self.n_fields, device=device).repeat_interleave(widths)  # of each coordinate
        self.first = widths.cumsum(0) - widths  # each field's first coordinate
        self.level = torch.arange(len(self.field), device=device) - self.first[self.field]
        self.is_level = self.is_category[self.field]
        self.same_field = (self.field[:, None] == self.field).float()

        below, equal = ranks_among(cells, cells)
        mean, variance = slice_moments(below / self.n_rows, (below + equal) / self.n_rows)
        self.tie_variance = tie_spread**2 * variance * ~self.is_category
        self.rows = torch.where(self.is_level, HOT * (cells[:, self.field] == self.level), mean[:, self.field])
        self.coordinate = self.first + cells.long() * self.is_category  # where each cell is written
        self.mean = self.rows.mean(0)
        centred = self.rows - self.mean
        self.covariance = centred.T @ centred / self.n_rows
        self.covariance += torch.diag(VARIANCE_FLOOR + self.tie_variance.mean(0)[self.field])
        self.spread = self.covariance.diagonal().sqrt()
        self.correlation = self.covariance / self.spread / self.spread[:, None] * (1 - self.same_field)
        shrinkage = torch.tensor(SHRINKAGES, device=device)[:, None, None]
        self.shrunk = self.covariance * (1 - shrinkage * (1 - self.same_field))
        self.log_share = (self.mean / HOT + 0.5 / self.n_rows).abs().log() * self.is_level
        self.n_neighbours = min(self.n_rows, MAX_NEIGHBOURS)
        sizes = min(self.n_fields, 64) / 16, self.n_neighbours / 100, min(self.n_rows, 1000) / 100
        self.log_sizes = cells.new_tensor(sizes).log()
        self.pairs = self.pair_statistics(centred, n_levels)

    def pair_statistics(self, centred: Tensor, n_levels: Tensor) -> Tensor:
        """How strongly each two fields depend on each other, in several senses: (f, f, statistics)."""
        precision = invert(self.shrunk[:2] + 0.05 * torch.eye(len(self.field), device=centred.device))
        scale = precision.diagonal(0, 1, 2).sqrt()
        partial = precision / scale[:, None] / scale[..., None]
        straight, bent = F.normalize(centred, dim=0), F.normalize(centred**2 - (centred**2).mean(0), dim=0)
        curved = bent.T @ straight
        strengths = torch.stack([self.correlation, *partial, curved, curved.T, bent.T @ bent]) * (1 - self.same_field)
        member = F.one_hot(self.field).float()
        freedom = (n_levels - 1).clamp(min=1)
        by_chance = (freedom * freedom[:, None] / min(self.n_rows, 1000)).sqrt()
        ties = self.tie_variance.mean(0)
        others = by_chance, self.is_category, self.is_category[:, None], ties, ties[:, None]
        pooled = (member.T @ strengths.square() @ member).sqrt()
        return torch.stack([*(2 * pooled), *(part.expand_as(by_chance) for part in others)], 2)

    def regressions(self, noise_variance: Tensor) -> tuple[Tensor, Tensor]:
        """Predict each field from the noisy others under a Gaussian, at every shrinkage.

        With precision Q and its diagonal blocks B, the prediction is x - B^-1 Q (x - mean), with variance B^-1.
        Takes (g, p). Returns the coefficients (g, shrinkages, p, p) and the clean cell's variance (g, shrinkages, p).
        """
        precision = invert(self.shrunk + torch.diag_embed(noise_variance)[:, None])
        blocks = invert(precision * self.same_field)
        variance = (blocks.diagonal(0, 2, 3) - noise_variance[:, None]).clamp(min=0.01)
        return -(blocks @ precision) * (1 - self.same_field), variance

    def to_fields(self, coordinates: Tensor, padding: float) -> Tensor:
        """(g, r, p) to (g, r, f, k)."""
        fields = coordinates.new_full((*coordinates.shape[:2], len(self.first) * self.width), padding)
        return fields.index_copy(2, self.field * self.width + self.level, coordinates).unflatten(2, (-1, self.width))

    def draw_state(self, known: Tensor, sigma: float, generator: torch.Generator) -> Tensor:
        """Noisy rows from the support's Gaussian, given the `known` cells (g, r, f), from which sampling starts.

        A draw z becomes one given x by z + C[:, given] C[given, given]^-1 (x - z)[given], where C is the covariance.
        """
        eye = torch.eye(len(self.field), device=self.mean.device)
        noise = torch.randn(2, *known.shape[:2], len(eye), generator=generator, device=eye.device)
        drawn = self.mean + noise[0] @ torch.linalg.cholesky(self.covariance).T
        given = ~known[:, :1, self.field].isnan()
        if given.any():
            wanted = self.space.embed(known)[:, :, self.field, self.level]
            missed = (wanted - drawn - START_RIDGE**0.5 * noise[1]) * given
            among_given = self.covariance * (given & given.mT) + START_RIDGE * eye
            drawn = drawn + torch.linalg.solve(among_given, missed.mT).mT @ self.covariance
        return self.to_fields(drawn + sigma * noise[1], 0)
