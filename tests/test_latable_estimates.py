"""The in-context denoiser's closed-form parts, against answers worked out another way."""

import math

import pytest
import torch

from tabgen_utils.latable.estimates import (
    EVIDENCE_FLOOR,
    cell_fits,
    neighbour_means,
    own_log_shares,
    regress,
)
from tabgen_utils.latable.in_context_denoiser import LOG_SHARPNESS, N_HEADS, relevance_of_fields
from tabgen_utils.latable.support import HOT, MAIN, VARIANCE_FLOOR, Support, scores_within, slice_moments


@pytest.fixture
def support():
    """Two numbers, the second with ties, and a category of three levels: five coordinates."""
    x, y, z = torch.randn(3, 40, generator=torch.Generator().manual_seed(0))
    cells = torch.stack([x, (x + y).round(), (x + z).round().clamp(-1, 1) + 1], 1)
    return Support(cells, torch.tensor([0, 0, 3]), tie_spread=1)


X = torch.tensor([0.7, -0.4, 0.1, 1.5, 0.3]).view(1, 5, 1)
NOISE = torch.full((1, 5, 1), 0.5)


def test_the_upper_half_of_a_normal_has_the_half_normals_moments():
    mean, variance = slice_moments(torch.tensor(0.5), torch.tensor(1.0))
    assert (mean.item(), variance.item()) == pytest.approx((math.sqrt(2 / math.pi), 1 - 2 / math.pi), abs=1e-5)


def test_equal_numbers_fill_their_slice_or_keep_to_its_middle():
    within = (torch.arange(2000) + 0.5) / 2000
    low, high = torch.full_like(within, 0.5), torch.ones_like(within)
    filling, apart = (scores_within(low, high, within, tie_spread) for tie_spread in (1, 0.25))
    assert filling.min() == pytest.approx(0, abs=1e-3) and apart.min() > 0.5
    torch.testing.assert_close(apart.mean(), filling.mean(), atol=1e-3, rtol=0)
    torch.testing.assert_close(4 * apart.std(), filling.std())


def test_the_regression_is_the_gaussians_conditional(support):
    regression = regress(support, X, NOISE, *support.regressions(NOISE[..., 0]))
    clean, centred = support.shrunk[MAIN], X[0, :, 0] - support.mean
    noisy = clean + 0.5 * torch.eye(5)
    slopes = torch.linalg.solve(noisy[1:, 1:], clean[1:, 0])
    torch.testing.assert_close(regression.shift[0, MAIN, 0, 0], slopes @ centred[1:])
    torch.testing.assert_close(regression.variance[0, MAIN, 0, 0], clean[0, 0] - slopes @ clean[1:, 0])
    posterior = support.mean + clean @ torch.linalg.solve(noisy, centred)
    torch.testing.assert_close(regression.posterior[0, MAIN, :2, 0], posterior[:2])


def test_a_levels_own_evidence_follows_bayes_rule(support):
    likelihood = torch.distributions.Normal(HOT * torch.eye(3), 0.5**0.5).log_prob(X[0, 2:, 0]).sum(1).exp()
    joint = likelihood * (support.cells[:, 2].long().bincount() + 0.5)
    torch.testing.assert_close(own_log_shares(support, X, NOISE)[0, 2:, 0].exp(), joint / joint.sum())


def test_a_cell_fits_each_support_row_by_its_normal_density(support):
    fits = cell_fits(support, X, torch.full((1, 3), 0.5))[0, :, 0]
    scale = (0.5 + VARIANCE_FLOOR + support.tie_variance[:, 1]).sqrt()
    number = torch.distributions.Normal(support.rows[:, 1], scale).log_prob(X[0, 1])
    category = (
        torch.distributions.Normal(support.rows[:, 2:], (0.5 + VARIANCE_FLOOR) ** 0.5).log_prob(X[0, 2:, 0]).sum(1)
    )
    torch.testing.assert_close(fits[1:], torch.stack([number, category]).softmax(1))


def test_neighbours_are_weighed_by_the_other_field_and_then_by_their_own():
    fits = torch.tensor([[0.2, 0.8], [0.9, 0.1]]).view(1, 2, 1, 2)
    relevance, values = torch.tensor([[[0.0, 1.0], [0.0, 0.0]]]), torch.tensor([0.0, 1.0]).expand(1, 2, 1, 2)
    first, second = 0.9 + EVIDENCE_FLOOR / 2, 0.1 + EVIDENCE_FLOOR / 2
    expected = [second / (first + second), 0.8 * second / (0.2 * first + 0.8 * second), 0.5, 0.1]
    assert neighbour_means(fits, relevance, values).flatten().tolist() == pytest.approx(expected, rel=0.02)


def test_equal_scores_share_a_heads_sharpness_among_the_other_fields():
    zeros = torch.zeros(1, N_HEADS, 3, 3)
    narrowest = relevance_of_fields(zeros, zeros, 2.0).view(3, N_HEADS, 3)[:, -1]
    torch.testing.assert_close(narrowest, math.exp(LOG_SHARPNESS[1]) * (1 - torch.eye(3)))
