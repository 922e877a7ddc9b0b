"""How the default method turns a table of any size into rows: parts, selection, effects, completion and wide tables."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtri

from tabgen_utils import LaTable
from tabgen_utils.latable.partition import MIN_SHARE, partition
from tabgen_utils.latable.ranked_table import RankedTable
from tabgen_utils.latable.selection import drop_huggers, match_moments
from tabgen_utils.latable.wide_tables import BLOCK_FIELDS, Factors


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def fitted(table):
    """Without rules, so that what is kept is the generator's doing."""
    return LaTable().fit(table, drop_rules=True, person=False)


def ranked(numbers):
    return RankedTable(np.array(numbers, float)[:, None], np.array([0]), lambda cells: np.zeros(cells.shape, bool))


def test_parts_hold_each_row_once_and_follow_the_level_that_matters(rng):
    matters, idle = np.eye(2)[rng.integers(2, size=(2, 2000))]
    design = np.c_[matters, idle, 3 * matters[:, :1] + rng.normal(size=(2000, 4))]
    parts = partition(design, np.array([0, 0, 1, 1, 2, 3, 4, 5]), 100, rng)
    assert sorted(np.concatenate(parts)) == list(range(2000))
    assert all(MIN_SHARE * 100 <= len(rows) <= 100 for rows in parts)
    assert np.mean([matters[rows, 0].std() for rows in parts]) < 0.05


def test_a_spike_keeps_its_slice_and_a_single_value_reaches_half_way_to_the_next():
    table = ranked([0, 0, 0, 0, 1, 2, 3, 4, 5, 6])  # the zeros own ranks up to 0.4, and each other value a tenth
    thirds = np.array([0, 1 / 3 - 1e-9, 1 / 3 + 1e-9, 2 / 3 - 1e-9, 1])
    assert table.widen(thirds, 0, np.array([0, 6, 9])) == pytest.approx([0, 0.4, 0.5, 0.8, 1], abs=1e-6)


def test_evening_out_fills_the_tail_and_moves_no_row_across_a_spike(rng):
    before = np.r_[rng.uniform(0, 0.4, 70), rng.uniform(0.5, 0.6, 30)][:, None]
    after = ranked([0, 0, 0, 0, 1, 2, 3, 4, 5, 6]).even_out(before, rng)
    assert (after[:70] < 0.4).all() and (after[:, 0].argsort() == before[:, 0].argsort()).all()
    np.testing.assert_allclose(np.sort(after[70:, 0]), np.linspace(0.41, 0.99, 30), atol=0.01)


def test_huggers_are_thinned_to_the_real_rate_and_not_to_none(rng):
    real, made = rng.random(5000), np.r_[rng.random(4000), 0.03 * rng.random(2000)]
    kept = made[drop_huggers(made, real, 1000, rng)]
    assert len(kept) > 3500 and (kept < 0.03).mean() == pytest.approx(0.03, abs=0.012)
    assert len(drop_huggers(made, real, 5500, rng)) == 5500


def test_the_kept_rows_have_the_real_moments(rng):
    real = rng.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]], 3000)
    made = rng.multivariate_normal([0.1, 0], [[1, 0.35], [0.35, 1]], 4000)
    kept = made[match_moments(real, made, np.empty((4000, 0)), 3000, rng)]
    assert len(np.unique(kept, axis=0)) == 3000
    np.testing.assert_allclose(kept.mean(0), real.mean(0), atol=0.01)
    np.testing.assert_allclose(np.cov(kept.T), np.cov(real.T), atol=0.03)


def slope_difference(rows):
    slopes = [np.polyfit(group["dose"], group["y"], 1)[0] for _, group in rows.groupby("arm")]
    return slopes[0] - slopes[1]


EFFECTS = {
    "a weak treatment": (lambda t: 0.3 * (t["arm"] == "a"), lambda t: t.groupby("arm")["y"].mean().diff().iloc[1]),
    "opposite slopes": (lambda t: np.where(t["arm"] == "a", 1, -1) * t["dose"], slope_difference),
    "a slope in one arm": (lambda t: 0.6 * (t["arm"] == "a") * t["dose"], slope_difference),
    "one hour's peak": (lambda t: 3 * (t["hour"] == 8), lambda t: t["y"][t["hour"] == 8].mean() - t["y"].mean()),
}


@pytest.mark.parametrize(("planted", "size"), EFFECTS.values(), ids=EFFECTS)
def test_an_effect_keeps_its_size(planted, size, rng):
    n = 500
    table = pd.DataFrame({"arm": rng.choice(["a", "b"], n), "hour": rng.integers(0, 24, n), "dose": rng.normal(size=n)})
    table = table.assign(idle=rng.normal(size=n), y=planted(table) + rng.normal(size=n))
    assert size(fitted(table).sample(2000, seed=0)) / size(table) == pytest.approx(1, abs=0.15)


def test_a_large_tables_fine_structure_is_kept_and_its_values_are_not(rng):
    x = rng.uniform(0, 12, 3000)
    table = pd.DataFrame({"x": x, "y": np.sin(x) + rng.normal(0, 0.1, 3000), "z": rng.normal(size=3000)})
    rows = fitted(table).sample(3000, seed=0)
    assert (rows["y"] - np.sin(rows["x"])).abs().median() < 0.12  # the real rows' is 0.07
    assert not rows.isin(table.to_dict("list")).any().any()


def test_a_best_guess_is_near_the_median_and_a_draw_has_the_spread(rng):
    x = rng.normal(size=600)
    table = pd.DataFrame({"x": x, "y": x + rng.normal(0, 0.5, 600), "sign": np.where(x > 0, "plus", "minus")})
    hidden = rng.random(table.shape) < [0, 0.3, 0.3]
    model = fitted(gappy := table.mask(hidden))
    guessed, drawn = model.impute(gappy, draw=False), model.impute(gappy, seed=0)
    assert (guessed["y"] - x)[hidden[:, 1]].std() < 0.2
    assert (drawn["y"] - x)[hidden[:, 1]].std() == pytest.approx(0.5, abs=0.1)
    assert (guessed["sign"] == table["sign"])[hidden[:, 2]].mean() > 0.93


def test_giving_a_real_rows_cells_does_not_bring_back_its_others(rng):
    table = pd.DataFrame(rng.normal(size=(100, 6)), columns=list("abcdef"))
    rows = fitted(table).sample(100, given=table[list("abcde")], seed=0)
    assert abs(rows["f"].corr(table["f"])) < 0.25


def wide_numbers(rng, n_columns):
    """Every third column shares a factor, and the last nearly repeats the first."""
    numbers = rng.normal(size=(100, 3))[:, np.arange(n_columns) % 3] + rng.normal(size=(100, n_columns))
    numbers[:, -1] = numbers[:, 0] + rng.normal(0, 0.1, 100)
    return numbers


def test_factors_are_counted_and_blocks_keep_related_fields_together(rng):
    factors = Factors(wide_numbers(rng, 300), np.zeros(300, int))
    blocks = factors.blocks()
    assert factors.scores.shape == (100, 3) and sorted(np.concatenate(blocks)) == list(range(300))
    assert max(map(len, blocks)) <= BLOCK_FIELDS and any({0, 299} <= set(block) for block in blocks)


def test_factors_are_inferred_from_a_few_cells(rng):
    numbers = wide_numbers(rng, 300)
    factors = Factors(numbers, np.zeros(300, int))
    inferred = factors.infer(np.where(rng.random(numbers.shape) < 0.8, np.nan, numbers), None)
    scores = ndtri((factors.scores.argsort(0).argsort(0) + 0.5) / 100)
    assert (inferred - scores).std() < 0.35


def test_a_wide_table_keeps_its_common_factors_and_its_close_pairs(rng):
    table = pd.DataFrame(wide_numbers(rng, 420))
    rows, same_factor = fitted(table).sample(100, seed=0), np.s_[0:210:3, 210:419:3]
    real, made = (np.corrcoef(frame.T)[same_factor].mean() for frame in (table, rows))
    assert made == pytest.approx(real, abs=0.05) and rows[0].corr(rows[419]) > 0.95


def test_a_table_too_wide_to_fine_tune_is_refused(rng):
    with pytest.raises(ValueError, match=r"up to 256 columns.*has 30\d"):
        LaTable("fine_tune").fit(pd.DataFrame(wide_numbers(rng, 300)))


def test_gaps_that_go_together_keep_their_rate(rng):
    table = pd.DataFrame(rng.normal(size=(400, 1)) + rng.normal(size=(400, 10)))
    table.iloc[:100, 3:] = np.nan
    np.testing.assert_allclose(fitted(table).sample(1000, seed=0).isna().mean(), table.isna().mean(), atol=0.015)


@pytest.mark.parametrize(("code", "n_rows", "gaps"), [(-9, 100, 0), (999, 100, 0.1), (0, 600, 0)])
def test_rows_of_one_code_stay_whole_and_keep_their_share(code, n_rows, gaps, rng):
    table = pd.DataFrame(rng.integers(5, 90, (n_rows, 8)).astype(float)).mask(rng.random((n_rows, 8)) < gaps)
    table[: n_rows // 20] = code
    rows = LaTable().fit(table.assign(arm=rng.choice(["a", "b"], n_rows))).sample(1000, seed=0).drop(columns="arm")
    is_blank = (rows == code).all(axis=1)
    assert is_blank.mean() == pytest.approx(0.05, abs=0.01)
    assert rows[~is_blank].min().min() >= 5 and rows[~is_blank].max().max() < 90
