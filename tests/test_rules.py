"""Rules between columns are found without being declared, and kept by `sample` and `impute`."""

import numpy as np
import pandas as pd
import pytest

from tabgen_utils import FineTuning, LaTable
from tabgen_utils.rules.rulebook import Rulebook
from tabgen_utils.tables.description import Description

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
DAY = pd.Timedelta(days=1)
TESTS = pd.Series({"sodium": 140, "potassium": 4.2, "ferritin": 900})


def lawful(n=200, seed=0):
    rng = np.random.default_rng(seed)
    town, test, drives = rng.integers(0, 14, n), rng.choice(TESTS.index, n), rng.random(n) < 0.6
    table = pd.DataFrame(
        {
            "town": [f"town {i}" for i in town],
            "country": [f"land {i % 3}" for i in town],
            "start": pd.Timestamp("2021-01-01") + rng.integers(0, 900, n) * DAY,
            "fare": rng.gamma(3, 9, n).round(2),
            "tip": rng.gamma(1, 3, n).round(2),
            "height": rng.normal(1.7, 0.1, n).round(2),
            "weight": rng.normal(75, 12, n).round(),
            "seats": rng.integers(10, 60, n),
            "months": rng.integers(1, 70, n),
            "price": rng.uniform(20, 110, n).round(2),
            "drives": np.where(drives, "yes", "no"),
            "miles": np.where(drives, rng.integers(100, 9000, n), 0),
            "car": pd.Series(rng.choice(["van", "coupe"], n)).where(drives),
            "test": test,
            "result": (TESTS[test].to_numpy() * rng.normal(1, 0.08, n)).round(1),
        }
    )
    shares = (100 * rng.dirichlet([1, 2, 0.5], n)).round()
    return table.assign(
        end=table["start"] + rng.integers(1, 11, n) * DAY,
        paid=(table["fare"] + table["tip"]).round(2),
        bmi=(table["weight"] / table["height"] ** 2).round(1),
        taken=rng.binomial(table["seats"], rng.uniform(0.2, 1, n)),
        billed=(table["months"] * table["price"] * rng.normal(1, 0.02, n)).round(2),
        **{"a": shares[:, 0], "b": np.minimum(shares[:, 1], 100 - shares[:, 0])},
        c=lambda t: 100 - t["a"] - t["b"],
        **pd.get_dummies(rng.choice(list("wxyz"), n), dtype=int),
    )


CHECKS = {
    "lookup": lambda t: t["country"].str[5:].astype(int) == t["town"].str[5:].astype(int) % 3,
    "stay": lambda t: (t["end"] - t["start"]).dt.days.between(1, 10),
    "sum": lambda t: abs(t["fare"] + t["tip"] - t["paid"]) < 0.005,
    "shares": lambda t: (t[list("abc")].sum(axis=1) == 100) & (t[list("abc")] >= 0).all(axis=1),
    "quotient": lambda t: abs(t["weight"] / t["height"] ** 2 - t["bmi"]) <= 0.051,
    "part": lambda t: t["taken"] <= t["seats"],
    "near product": lambda t: (t["billed"] / t["months"] / t["price"]).between(0.9, 1.1),
    "one-hot": lambda t: t[list("wxyz")].sum(axis=1) == 1,
    "zeros": lambda t: (t["miles"] == 0) == (t["drives"] == "no"),
    "gaps": lambda t: t["car"].isna() == (t["drives"] == "no"),
    "scale": lambda t: (t["result"] / t["test"].map(TESTS)).between(0.65, 1.35),
}


def breaches(rows):
    return {name: int(n) for name, check in CHECKS.items() if (n := (~check(rows)).sum())}


@pytest.fixture(scope="module")
def model():
    return LaTable().fit(lawful())


def test_rows_keep_every_rule_and_their_distributions(model):
    table, rows = lawful(), model.sample(1000, seed=0)
    assert breaches(table) == breaches(rows) == {}
    numbers = table.select_dtypes("number")
    assert (abs(rows[numbers.columns].mean() - numbers.mean()) < 0.1 * numbers.std()).all()
    assert (rows[numbers.columns].std() / numbers.std()).between(0.85, 1.1).all()
    assert (rows["billed"] / rows["months"] / rows["price"]).std() == pytest.approx(0.02, rel=0.3)


def test_rules_are_listed_in_plain_words(model):
    expected = {"town decides country", "paid = fare + tip", "exactly one is set of w, x, y, z"}
    expected |= {"start is never after end", "taken is never above seats", "billed stays close to months * price"}
    assert expected <= set(model.rules_)


def test_found_rules_hold_on_unseen_rows(model):
    assert np.any([*model.rulebook_.broken(lawful(2000, seed=1)).values()], 0).mean() < 0.01


def test_even_an_untrained_model_keeps_the_rules_after_saving(tmp_path):
    model = LaTable("fine_tune", fine_tuning=FineTuning(n_steps=0)).fit(lawful())
    model.save(tmp_path / "model")
    loaded = LaTable.load(tmp_path / "model")
    assert loaded.rules_ == model.rules_ and breaches(loaded.sample(100, seed=0)) == {}


@pytest.mark.parametrize("draw", [True, False])
@pytest.mark.parametrize("is_fitted_with_gaps", [False, True])
def test_impute_keeps_the_rules(model, draw, is_fitted_with_gaps):
    table = lawful(seed=0 if is_fitted_with_gaps else 2)
    is_hidden = np.random.default_rng(0).random(table.shape) < 0.05 * (table.columns != "car")
    gappy = table.mask(is_hidden)
    with pytest.warns(UserWarning, match="gaps stay in 'car'"):
        filled = (LaTable().fit(gappy) if is_fitted_with_gaps else model).impute(gappy, seed=0, draw=draw)
    assert breaches(filled) == {} and filled.drop(columns="car").notna().all().all()
    pd.testing.assert_frame_equal(filled.mask(is_hidden), gappy)
    is_deducible = gappy[["fare", "tip", "paid"]].isna().sum(axis=1) == 1
    np.testing.assert_allclose(filled["tip"][is_deducible], table["tip"][is_deducible])


def test_the_best_guess_is_nearer_than_a_draw(patients):
    model, gappy = LaTable().fit(patients[:150]), patients[150:].assign(pressure=np.nan)
    best, drawn = (model.impute(gappy, seed=0, draw=draw)["pressure"] for draw in (False, True))
    assert abs(best - patients["pressure"]).mean() < 0.9 * abs(drawn - patients["pressure"]).mean()
    assert best.equals(model.impute(gappy, seed=1, draw=False)["pressure"])


@pytest.mark.parametrize(
    "given",
    [
        {"country": "land 1"},
        {"paid": 40, "bmi": 25},
        {"end": "2022-05-01", "taken": 45},
        {"x": 1, "miles": 0},
        {"w": 0, "x": 0, "y": 0},
        {"car": None},
        {"result": slice(None, 5), "town": ["town 1", "town 2"]},
        {"paid": slice(20, 21), "a": [10, 20]},
        lawful(60, seed=3)[["town", "drives", "test"]],
    ],
    ids=lambda given: " ".join(given),
)
def test_conditions_on_any_column_are_met_with_the_rules(model, given):
    rows = model.sample(60, given, seed=0)
    assert len(rows) == 60 and breaches(rows) == {}
    for name, value in given.items():
        if isinstance(value, slice):
            assert rows[name].between(value.start or 0, value.stop).all()
        elif isinstance(value, list):
            assert set(rows[name]) == set(value)
        else:
            assert (rows[name].isna() if value is None else rows[name] == value).all()


@pytest.mark.parametrize(
    ("given", "rule"),
    [
        ({"town": "town 1", "country": "land 2"}, "town decides country"),
        ({"town": ["town 1", "town 4"], "country": "land 2"}, "town decides country"),
        ({"start": "2022-06-01", "end": "2022-05-01"}, "start"),
        ({"fare": 50, "paid": 20}, "paid"),
        ({"w": 1, "z": 1}, "exactly one"),
        ({"drives": "no", "car": "van"}, "never"),
        ({"test": "potassium", "result": 140}, "range of its own"),
    ],
)
def test_conditions_that_contradict_a_rule_are_an_error(model, given, rule):
    with pytest.raises(ValueError, match=f"contradict the rule.*{rule}"):
        model.sample(5, given)


def test_a_range_moves_the_other_columns(patients):
    model = LaTable().fit(patients)
    for ages in (slice(55, None), slice(76, 78)):
        rows = model.sample(300, {"age": ages}, seed=0)
        assert (rows["pressure"] - rows["age"]).mean() == pytest.approx(90, abs=4)


def test_a_rule_can_be_added_and_survives_saving(patients, tmp_path):
    table = patients.rename(columns={"cough": "cough score"}).assign(double=2 * patients["age"] + (patients.index < 9))
    rules = ["age >= 40 or smoker == 'no'", "`cough score` < 8", "double == 2 * age"]
    LaTable().fit(table, rules=rules).save(tmp_path / "model", include_rows=True)
    model = LaTable.load(tmp_path / "model")
    rows = model.sample(500, seed=0)
    assert set(rules) <= set(model.rules_) and all(rows.eval(rule).all() for rule in rules)
    assert (rows["smoker"] == "yes").mean() > 0.1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rules": ["agee > 3"]}, "Did you mean 'age'"),
        ({"rules": ["age.to_csv('x') > 3"]}, "Cannot read"),
        ({"rules": ["age >"]}, "Cannot read"),
        ({"rules": ["age + 3"]}, "neither true nor false"),
        ({"rules": ["smoker > 3"]}, "Cannot compute"),
        ({"rules": ["age > pressure"]}, "100% of the table's own rows"),
        ({"drop_rules": ["presure"]}, "Did you mean 'pressure'"),
    ],
)
def test_a_bad_rule_is_an_error(patients, options, message):
    with pytest.raises(ValueError, match=message):
        LaTable().fit(patients, **options)


@pytest.mark.parametrize("dropped", [["paid = fare + tip"], ["tip"], True])
def test_a_rule_can_be_dropped(dropped):
    table = lawful()[["fare", "tip", "paid"]]
    assert not CHECKS["sum"](LaTable().fit(table, drop_rules=dropped).sample(50, seed=0)).all()


def test_unrelated_columns_rarely_get_a_rule():
    def n_rules(seed):
        rng, table = np.random.default_rng(seed), lawful(30 * (1 + seed % 4), seed)
        table = pd.DataFrame({name: rng.permutation(column) for name, column in table.items()})
        return len(Rulebook.find(table, Description.fit(table, min_people=2)).rules)

    assert sum(map(n_rules, range(20))) <= 1


def test_visits_are_no_evidence_about_people():
    rng, person = np.random.default_rng(0), np.arange(240) % 6
    table = pd.DataFrame({"patient_id": person, "pulse": rng.normal(size=240)})
    table = table.assign(site=np.array(list("xxxyyy"))[person], arm=np.array(list("aaabbb"))[person])
    assert LaTable().fit(table).rules_ == []


def test_a_numeric_code_does_not_scramble_what_it_decides():
    rng = np.random.default_rng(0)
    codes, k = rng.choice(np.arange(100, 900), 80, replace=False), rng.integers(0, 80, 1000)
    table = pd.DataFrame(
        {"zip": codes[k], "state": np.array(list("abcd"))[k % 4], "rent": k % 4 + rng.normal(0, 0.3, 1000)}
    )
    rows = LaTable().fit(table).sample(1000, seed=0)
    assert len(rows.merge(table[["zip", "state"]].drop_duplicates())) == 1000
    np.testing.assert_allclose(rows.groupby("state")["rent"].mean(), range(4), atol=0.15)


def test_a_rule_about_people_must_hold_in_all_their_rows():
    rng, person = np.random.default_rng(0), np.arange(600) % 100
    table = pd.DataFrame({"patient_id": person, "site": np.where(person % 2, "x", "y")})
    table["arm"] = pd.Series(np.where(person % 3, "a", "b")).where(person % 2 == 0).mask(rng.random(600) < 0.2)
    rulebook = Rulebook.find(table, Description.fit(table, min_people=2))
    assert not any(broken.any() for broken in rulebook.broken(table).values())


def test_a_persons_other_rows_do_not_fill_a_gap_that_a_rule_demands():
    rng, person = np.random.default_rng(0), np.arange(600) % 100
    table = pd.DataFrame({"patient_id": person, "smokes": rng.choice(["yes", "no"], 600)})
    table["brand"] = pd.Series(rng.choice(list("abc"), 100)[person]).where(table["smokes"] == "yes")
    model, lost = LaTable().fit(table), table["brand"].first_valid_index()
    filled = model.impute(table.assign(brand=table["brand"].drop(lost)), draw=False)
    assert "brand" in model.rulebook_.description.people.constant
    pd.testing.assert_frame_equal(filled, table)
