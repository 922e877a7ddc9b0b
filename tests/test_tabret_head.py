"""The evidence head: its closed forms against known answers, and what it can learn."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, optimize, stats
from scipy.special import expit, softmax
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import roc_auc_score

from tabgen_utils import TabRetClassifier, TabRetRegressor
from tabgen_utils.tabret import features
from tabgen_utils.tabret.bayesian_regression import linear_fits, logistic_fit
from tabgen_utils.tabret.calibration import best_sharpness, conformal_bounds, sharpened
from tabgen_utils.tabret.committee import deal_folds, member_weights
from tabgen_utils.tabret.evidence_head import (
    SETTINGS,
    ScorePrior,
    averaged_coefficients,
    class_log_likelihoods,
    score_weights,
)
from tabgen_utils.tabret.evidence_scores import OwnScores
from tabgen_utils.tabret.gaussian_process import GaussianProcess, likelihood_gradient
from tabgen_utils.tabret.token_columns import fit_columns


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_the_linear_fit_is_ridge_regression_and_its_evidence_a_normal_density(rng):
    x, y, mean = rng.normal(size=(30, 3)), rng.normal(size=30), np.array([1.0, 0, -1])
    [fit] = linear_fits(x, y, mean, np.full(3, 2.0), [0.5])
    np.testing.assert_allclose(fit.weights - mean, Ridge(0.5 / 4, fit_intercept=False).fit(x, y - x @ mean).coef_)
    assert fit.log_evidence == pytest.approx(
        stats.multivariate_normal(x @ mean, 4 * x @ x.T + np.eye(30) / 2).logpdf(y)
    )


def test_the_logistic_fit_is_penalised_regression_and_its_evidence_nearly_the_integral(rng):
    x = rng.normal(size=(200, 1))
    y = 1.0 * (rng.random(200) < expit(x[:, 0]))
    fit = logistic_fit(x, y, np.zeros(1), np.array([2.0]))
    assert fit.weights == pytest.approx(LogisticRegression(C=4, fit_intercept=False).fit(x, y).coef_[0], abs=1e-3)
    grid = np.linspace(-1, 4, 500)
    joint = stats.bernoulli(expit(x * grid)).pmf(y[:, None]).prod(0) * stats.norm(0, 2).pdf(grid)
    assert fit.log_evidence == pytest.approx(np.log(integrate.trapezoid(joint, grid)), abs=0.02)


def test_a_scores_likelihood_has_the_best_intercept(rng):
    scores, y = rng.normal(size=(1, 80)), 1.0 * (rng.random(80) < 0.2)
    best = optimize.minimize_scalar(lambda shift: -stats.bernoulli(expit(scores[0] + shift)).logpmf(y).sum())
    assert class_log_likelihoods(scores, y)[0] == pytest.approx(-best.fun)


def test_the_prior_follows_shares_and_the_named_column_and_the_labels_overrule_it(rng):
    sources = pd.DataFrame({"column": ["a", "b", "c"], "share": [0.1, 0.5, 0.9], "spread": 1, "is_own": False})
    prior = softmax(ScorePrior(sources).log_weights(0.1))
    assert prior[0, 0] == pytest.approx(prior[1, 2]) and prior[0, 0] == pytest.approx(prior.max())
    named = softmax(ScorePrior(sources, "b").log_weights(None))
    assert named[:, 1].sum() / named[:, 0].sum() == pytest.approx(3 * SETTINGS.named_odds)
    scores = rng.normal(size=(100, 3))
    assert score_weights(scores, 1.0 * (scores[:, 1] < -1), True, ScorePrior(sources))[1, 1] > 0.99


def test_the_tables_own_scores_have_their_share_of_the_prior_and_a_namesake_is_not_the_named_column():
    sources = pd.DataFrame({"column": ["a", "b", "b"], "share": 0.3, "spread": 1, "is_own": [False, False, True]})
    assert softmax(ScorePrior(sources).log_weights(0.1))[:, 2].sum() == pytest.approx(SETTINGS.own_share)
    assert softmax(ScorePrior(sources, "b").log_weights(0.1))[:, 2].sum() < 0.01
    assert np.isfinite(ScorePrior(sources.assign(column=["a", ("b", 1), None])).log_weights(0.1)).all()


def test_a_columns_own_score_takes_in_the_columns_that_go_with_it(rng):
    hidden = rng.normal(size=2000)
    table = pd.DataFrame(hidden[:, None] * [1, 1, 1, 1, 0] + rng.normal(size=(2000, 5)), columns=list("abcde"))
    reader = features.Features(table, fit_columns(table), len(table))
    components = reader(table) @ features.component_rotation(reader(table))
    own = OwnScores(reader, features.Inputs(reader(table), components, np.empty((2000, 0))))
    scores = pd.DataFrame(own(components), columns=own.sources["column"])
    np.testing.assert_allclose(scores.std(), 1, atol=0.01)
    assert np.corrcoef(scores["a"], hidden)[0, 1] > np.corrcoef(table["a"], hidden)[0, 1] + 0.12
    assert np.corrcoef(scores["e"], table["e"])[0, 1] > 0.9


def test_components_are_uncorrelated_and_share_one_unit_of_variance(rng):
    x = rng.normal(size=(500, 4)) @ rng.normal(size=(4, 6))
    components = x @ features.component_rotation(x)
    products = components.T @ components / 500
    assert products.shape == (4, 4) and np.trace(products) == pytest.approx(1)
    np.testing.assert_allclose(products, np.diag(products.diagonal()), atol=1e-8)


def test_the_process_climbs_the_true_gradient_of_its_likelihood(rng):
    x, y, logs = rng.normal(size=(25, 3)), rng.normal(size=(25, 2)), rng.normal(size=6) / 2

    def likelihood(logs):
        (bends, slopes, noise), z = np.exp(logs[:3]), x * np.exp(logs[3:] / 2)
        covariance = bends * kernels.Matern(nu=1.5)(z) + slopes * z @ z.T + noise * np.eye(25)
        return stats.multivariate_normal(cov=covariance).logpdf(y.T).mean()

    np.testing.assert_allclose(likelihood_gradient(x, y, logs), optimize.approx_fprime(logs, likelihood), atol=1e-4)


def test_the_process_finds_the_feature_that_matters_and_predicts_as_scikit_learns_does(rng):
    x, new = rng.normal(size=(2, 60, 3))
    y = np.sin(2 * x[:, :1])
    ours = GaussianProcess(x, y, 0)
    assert ours.stretch[0] > 5 * ours.stretch[1:].max()
    kernel = ours.bends * kernels.Matern(nu=1.5) + ours.slopes * kernels.DotProduct(1e-9)
    theirs = GaussianProcessRegressor(kernel, alpha=ours.noise, optimizer=None, normalize_y=True)
    np.testing.assert_allclose(
        ours.predict(new)[:, 0], theirs.fit(x * ours.stretch, y).predict(new * ours.stretch), atol=1e-6
    )


def test_folds_share_out_sorted_classes_evenly(rng):
    y = np.repeat([0, 1], [95, 5])
    assert (pd.crosstab(y, deal_folds(y, 5, rng)).to_numpy() == [[19], [1]]).all()


def test_members_with_independent_errors_are_weighed_by_their_precision(rng):
    targets, spreads = rng.normal(size=(20_000, 1)), np.array([1, 0.5, 1, 2])
    held_out = targets + spreads[:, None, None] * rng.normal(size=(4, 20_000, 1))
    precisions = spreads**-2
    np.testing.assert_allclose(member_weights(held_out, targets, False, 0), precisions / precisions.sum(), atol=0.01)


def test_sharpening_undoes_timid_probabilities(rng):
    log_odds, rates = rng.normal(0, 2, (20_000, 1)), np.array([0.5, 0.5])
    y = (rng.random(20_000) < expit(log_odds[:, 0])).astype(int)
    assert best_sharpness(expit(log_odds / 2), y, rates) == pytest.approx(2, abs=0.06)
    np.testing.assert_allclose(np.exp(sharpened(expit(log_odds / 2), rates, 2))[:, 1:], expit(log_odds))


def test_conformal_bounds_are_order_statistics():
    assert conformal_bounds(np.arange(1.0, 100), 0.9).tolist() == [5, 95]
    with pytest.raises(ValueError, match="needs 19 labels, and fit had 18"):
        conformal_bounds(np.arange(18.0), 0.9)
    with pytest.raises(ValueError, match="between 0 and 1"):
        conformal_bounds(np.arange(99.0), 90)


def test_it_learns_an_interaction_with_honest_probabilities(rng):
    x = rng.normal(size=(2300, 4))
    risk = expit(4 * x[:, 0] * x[:, 1])
    y = rng.random(2300) < risk
    model = TabRetClassifier(random_state=0).fit(x[:300], y[:300])
    said = model.predict_proba(x[300:])[:, 1]
    assert roc_auc_score(y[300:], said) > 0.85 and model.members_["linear"] < 0.1
    bins = pd.DataFrame({"said": said, "true": risk[300:]}).groupby(pd.qcut(said, 5).codes).mean()
    np.testing.assert_allclose(bins["said"], bins["true"], atol=0.1)


def test_intervals_hold_their_rate_and_widen_with_the_noise(rng):
    x = rng.normal(size=(3500, 2))
    is_noisy = x[:, 1] > 0
    y = x[:, 0] ** 2 + rng.exponential(size=3500) * np.where(is_noisy, 2, 0.3)
    low, high = TabRetRegressor(random_state=0).fit(x[:500], y[:500]).predict_interval(x[500:], 0.8).T
    assert ((low <= y[500:]) & (y[500:] <= high)).mean() == pytest.approx(0.8, abs=0.05)
    assert (high - low)[is_noisy[500:]].mean() > 1.7 * (high - low)[~is_noisy[500:]].mean()


@pytest.mark.parametrize("y", [[0] * 29 + [1], [0, 1] * 14 + [2, 3]])
def test_a_class_with_one_label_leaves_proper_probabilities(rng, y):
    x = rng.normal(size=(30, 2))
    probabilities = TabRetClassifier(random_state=0).fit(x, y).predict_proba(x)
    assert (probabilities > 0).all() and np.allclose(probabilities.sum(1), 1)


def test_columns_or_targets_that_never_vary_give_the_plain_average(rng):
    x, y = rng.normal(size=(30, 2)), np.arange(30.0)
    assert TabRetRegressor(random_state=0).fit(0 * x, y).predict(0 * x[:1]) == pytest.approx(14.5, abs=0.1)
    assert TabRetRegressor(random_state=0).fit(x, 0 * y + 3).predict_interval(x[:1]).tolist() == [[3, 3]]


def test_too_many_levels_for_memory_leave_the_commonest(rng, monkeypatch):
    monkeypatch.setattr(features, "MAX_CELLS", 200 * 12)
    table = pd.DataFrame(rng.integers(0, 20, (200, 3)))
    columns = fit_columns(table, dict.fromkeys(table, "category"))
    assert features.Features(table, columns, 200)(table).shape == (200, 12)


def test_a_lone_match_among_unrelated_columns_does_not_put_useless_scores_first(rng):
    sources = pd.DataFrame({"column": ["a"], "share": [0.5]})
    assert [ScorePrior(sources, None, share).trust for share in (0.2, 0.4, 1)] == [0.25, 1, 1]
    design = np.c_[np.ones(20), rng.normal(size=(20, 2)) * 1e-3]  # too faint to move the prior
    for trust in (0.25, 1):
        assert averaged_coefficients(design, np.arange(20.0) % 2, True, trust)[1] == pytest.approx(trust, abs=0.01)
