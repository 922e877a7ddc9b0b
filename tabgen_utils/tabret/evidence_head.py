"""Ours: the evidence head's linear part, which needs no validation set.

It averages ready-made scores by how well each fits the labels, and adds a shrunk linear model of the
table's own columns. How far to shrink is averaged over too, by marginal likelihood.
"""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, log_expit, logit, logsumexp, softmax

from tabgen_utils.tabret.bayesian_regression import bernoulli_log_likelihood, linear_fits, logistic_fit
from tabgen_utils.tabret.features import Inputs


@dataclass(frozen=True)
class EvidenceSettings:
    # The prior on which score the target resembles: see `ScorePrior`.
    sibling_penalty: float = 1.5
    spread_penalty: float = 1.0
    rate_penalty: float = 0.4
    side_bonus: float = 1.5
    own_share: float = 0.4
    named_odds: float = 50.0
    trusted_share: float = 0.4  # of columns matched, from which the scores are trusted in full
    # The likelihood of a score.
    tempering: float = 0.7  # many scores are near copies, and none is the target itself
    class_slope: float = 1.0  # log-odds for each standard deviation of a score
    number_slope: float = 0.5
    # The linear model. A scale is the prior standard deviation of its output.
    scales: tuple[float, ...] = (0.125, 0.25, 0.5, 1, 2, 4, 8, 16, 32)
    typical_scale: float = 0.7
    typical_scale_beside_scores: float = 0.3
    score_weight_sd: float = 0.2
    intercept_sd: float = 10.0
    noises: tuple[float, ...] = (1, 0.8, 0.6, 0.45, 0.3, 0.2, 0.1, 0.04, 0.01, 0.001)  # a number's unexplained variance


SETTINGS = EvidenceSettings()


@dataclass
class ScorePrior:
    """Which score a target is likely to resemble, before any label is read. It names no column of any table."""

    sources: pd.DataFrame  # each score's column, its category's share, its spread over the user's rows, and is_own
    similar_to: Hashable = None
    matched_share: float = 1.0  # of the user's columns

    @property
    def trust(self) -> float:
        """From 0 to 1. A table with a match or two among many columns is mostly about other things."""
        return 1.0 if self.similar_to is not None else min(1.0, self.matched_share / SETTINGS.trusted_share) ** 2

    def log_weights(self, rate: float | None) -> np.ndarray:
        """Return (2, scores): for each score as it is, and reversed.

        log prior = - sibling_penalty log(the column's number of scores)   so that columns count about equally
                    - spread_penalty log(spread)^2    against scores that hardly vary, or restate a visible column
                    - rate_penalty (logit(share) - logit(rate))^2   for categories as frequent as the target
                    + side_bonus                      if both are the minority, or both the majority

        The table's own scores then get `own_share` of the weight, and the column that the user named `named_odds` times
        what all had.
        """
        is_own, spreads = self.sources["is_own"].to_numpy(bool), self.sources["spread"].to_numpy(float)
        families = 2 * pd.factorize(self.sources["column"], use_na_sentinel=False)[0] + is_own
        n_siblings = np.bincount(families)[families]
        either_way = -SETTINGS.sibling_penalty * np.log(n_siblings) - SETTINGS.spread_penalty * np.log(spreads) ** 2
        priors = np.stack([either_way, either_way])
        if rate is not None:
            odds = logit(self.sources["share"].to_numpy(float).clip(1e-3, 1 - 1e-3))
            odds = np.stack([odds, -odds])
            priors += SETTINGS.side_bonus * (odds * logit(rate) > 0) - SETTINGS.rate_penalty * (odds - logit(rate)) ** 2
        if is_own.any():
            odds_so_far = logsumexp(priors[:, is_own]) - logsumexp(priors[:, ~is_own])
            priors[:, is_own] += logit(SETTINGS.own_share) - odds_so_far
        if self.similar_to is not None:
            is_named = np.array([name == self.similar_to for name in self.sources["column"]]) & ~is_own
            priors[:, is_named] += np.log(SETTINGS.named_odds) + logsumexp(priors) - logsumexp(priors[:, is_named])
        return priors


def smoothed_rate(y: np.ndarray) -> float:
    """The share of ones, never quite 0 or 1."""
    return (y.sum() + 0.1) / (len(y) + 0.2)


def class_log_likelihoods(log_odds: np.ndarray, y: np.ndarray) -> np.ndarray:
    """log p(y) under each row of `log_odds` (scores, rows), once Newton's steps have fitted its intercept."""
    log_odds = log_odds + logit(smoothed_rate(y))
    for _ in range(3):
        p = expit(log_odds)
        log_odds += ((y - p).sum(1) / (p * (1 - p)).sum(1)).clip(-1, 1)[:, None]
    return bernoulli_log_likelihood(log_odds, y)


def number_log_likelihoods(guesses: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The same for normal errors, whose mean and variance are fitted: -n log(variance) / 2, and a constant."""
    return -len(y) / 2 * np.log((y - guesses).var(1) + 1e-12)


def score_weights(scores: np.ndarray, y: np.ndarray, is_class: bool, prior: ScorePrior) -> np.ndarray:
    """softmax(log prior + tempering log likelihood), as (2, scores). Naming a similar column ends the tempering."""
    likelihood = class_log_likelihoods if is_class else number_log_likelihoods
    slope = SETTINGS.class_slope if is_class else SETTINGS.number_slope
    likelihoods = np.stack([likelihood(sign * slope * scores.T, y) for sign in (1, -1)])
    tempering = SETTINGS.tempering if prior.similar_to is None else 1
    return softmax(prior.log_weights(smoothed_rate(y) if is_class else None) + tempering * likelihoods)


def averaged_coefficients(design: np.ndarray, y: np.ndarray, is_class: bool, trust: float) -> np.ndarray:
    """Fit [intercept, blended score, components] at each scale, and average by p(y | scale) p(scale).

    log p(scale) = -log(scale / typical_scale)^2. The more `trust` there is in the scores, the smaller is the
    typical scale. The score's weight is expected to equal the trust, and is the freer the freer the components are.
    """
    n_components = design.shape[1] - 2
    typical_scale = np.interp(trust, [0, 1], [SETTINGS.typical_scale, SETTINGS.typical_scale_beside_scores])
    prior_mean = np.r_[logit(smoothed_rate(y)) if is_class else 0, trust, np.zeros(n_components)]
    weights, log_posteriors = [], []
    for scale in SETTINGS.scales:
        prior_sd = np.r_[SETTINGS.intercept_sd, np.hypot(SETTINGS.score_weight_sd, scale / 4), [scale] * n_components]
        if is_class:
            fits = [logistic_fit(design, y, prior_mean, prior_sd)]
        else:
            fits = linear_fits(design, y, prior_mean, prior_sd, SETTINGS.noises)
        weights += [fit.weights for fit in fits]
        log_posteriors += [fit.log_evidence - np.log(scale / typical_scale) ** 2 for fit in fits]
        if max(log_posteriors[-len(fits) :]) < max(log_posteriors) - 6:
            break  # past the peak, wider scales would get no weight
    return softmax(log_posteriors) @ np.array(weights)


class LinearOutput:
    """One output: a class's log-odds against the rest, or a standardised number."""

    def __init__(self, inputs: Inputs, y: np.ndarray, is_class: bool, prior: ScorePrior | None) -> None:
        self.weights = score_weights(inputs.scores, y, is_class, prior) if prior else np.zeros((2, 0))
        self.slopes = (SETTINGS.class_slope if is_class else SETTINGS.number_slope) * (
            self.weights[0] - self.weights[1]
        )
        self.coefficients = averaged_coefficients(self.design(inputs), y, is_class, prior.trust if prior else 0)

    def design(self, inputs: Inputs) -> np.ndarray:
        return np.column_stack([np.ones(len(inputs.scores)), inputs.scores @ self.slopes, inputs.components])

    def predict(self, inputs: Inputs) -> np.ndarray:
        return self.design(inputs) @ self.coefficients


class LinearPart:
    """A `LinearOutput` for each column of the targets. It gives probabilities, or a standardised number."""

    def __init__(self, inputs: Inputs, targets: np.ndarray, is_class: bool, prior: ScorePrior | None) -> None:
        self.outputs, self.is_class = [LinearOutput(inputs, y, is_class, prior) for y in targets.T], is_class

    def predict(self, inputs: Inputs) -> np.ndarray:
        outputs = np.column_stack([output.predict(inputs) for output in self.outputs])
        if not self.is_class:
            return outputs
        return expit(outputs) if len(self.outputs) == 1 else softmax(log_expit(outputs), 1)

    def blended_scores(self, inputs: Inputs) -> np.ndarray:
        return np.column_stack([inputs.scores @ output.slopes for output in self.outputs])
