"""`columns="auto"`, recodings, and the value labels that they rest on."""

import math

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from tabgen_utils import TabRet, TabRetClassifier
from tabgen_utils.paper.datasets import brfss
from tabgen_utils.paper.datasets.brfss_codebook import VALUE_LABELS
from tabgen_utils.paper.datasets.candidates import load_rdataset
from tabgen_utils.paper.datasets.sources import MissingData
from tabgen_utils.tabret.auto_matching import find_matches
from tabgen_utils.tabret.checkpoint_records import saved_columns
from tabgen_utils.tabret.evidence_scores import Evidence
from tabgen_utils.tabret.masked_pretraining import build_network, load_weights
from tabgen_utils.tabret.match_candidates import information
from tabgen_utils.tabret.matching import Match
from tabgen_utils.tabret.retokenizing import Attached
from tabgen_utils.tabret.token_columns import fit_columns
from tabgen_utils.tabret.value_matching import band_of
from tabgen_utils.tabret.warm_start import start_like_known_columns


def found(table, checkpoint=None):
    matches = find_matches(table, fit_columns(table), build_network(load_weights(checkpoint)))
    return {name: (match.column.name, match.recoding) for name, match in matches.items()}


@pytest.fixture(scope="module")
def people():
    """Made-up people, in which men are taller and the old and heavy feel worse."""
    rng, n = np.random.default_rng(0), 800
    age, is_man, bmi = rng.integers(20, 85, n), rng.random(n) < 0.5, rng.lognormal(3.3, 0.2, n).round(1)
    health = pd.qcut(age / 20 + bmi / 6 + rng.normal(0, 2, n), [0, 0.2, 0.5, 0.8, 0.95, 1], labels=False)
    return pd.DataFrame(
        {
            "Age": age,
            "sex": is_man.astype(int),
            "height_m": rng.normal(np.where(is_man, 1.78, 1.63), 0.07).round(2),
            "BMI": bmi,
            "general_health": 5 - health,
            "has_asthma": rng.random(n) < 0.12,
            "shoe_colour": rng.choice(["red", "black"], n),
            "ever_sailed": rng.random(n) < 0.45,
            "has_dog": rng.choice(["yes", "no"], n),
        }
    )


def test_names_units_and_codes_are_found_and_other_columns_left_alone(people):
    assert found(people) == {
        "Age": ("_AGE80", None),
        "sex": ("SEX", {1: 1, 0: 2}),
        "height_m": ("HTM4", 100),
        "BMI": ("_BMI5", 100),
        "general_health": ("GENHLTH", {1: 5, 2: 4, 3: 3, 4: 2, 5: 1}),
        "has_asthma": ("ASTHMA3", {True: 1, False: 2}),
    }


def test_the_network_tells_swapped_codes_and_without_its_word_bare_codes_are_left_out(people):
    assert found(people[["sex", "height_m"]].assign(sex=1 - people["sex"]))["sex"] == ("SEX", {0: 1, 1: 2})
    assert found(people[["sex"]]) == found(people[["general_health"]]) == {}


def test_words_and_bands_are_read(people):
    ages = pd.cut(
        people["Age"], [17, 24, 34, 44, 54, 64, 99], labels=["18-24", "25-34", "35-44", "45-54", "55-64", "65+"]
    )
    table = pd.DataFrame({"age band": ages, "gender": people["sex"].map({1: "M", 0: "F"})})
    table["q7"] = people["general_health"].map({5: "excellent", 4: "very good", 3: "good", 2: "fair", 1: "poor"})
    assert found(table) == {
        "age band": ("_AGE_G", dict(zip(ages.cat.categories, range(1, 7), strict=True))),
        "gender": ("SEX", {"M": 1, "F": 2}),
        "q7": ("GENHLTH", {"excellent": 1, "very good": 2, "good": 3, "fair": 4, "poor": 5}),
    }


def test_a_stray_value_or_a_filler_word_does_not_cost_a_match(people):
    is_married = people["Age"] + np.random.default_rng(0).normal(0, 10, len(people)) > 40
    table = people[["Age", "height_m"]].assign(
        gender=people["sex"].map({1: "Male", 0: "Female"}), is_married=is_married
    )
    table.loc[0, "gender"] = "Other"
    matches = found(table)
    assert matches["gender"] == ("SEX", {"Male": 1, "Female": 2, "Other": None})
    assert matches["is_married"] == ("MARITAL", {True: 1, False: 5})


def test_a_new_column_says_the_right_thing_before_any_step_of_retokenizing(people):
    known = {"_AGE80": people["Age"], "_BMI5": 100 * people["BMI"], "GENHLTH": 6 - people["general_health"]}
    is_frail = people["Age"] / 20 - people["general_health"] + np.random.default_rng(0).normal(size=len(people)) > 0.5
    table = pd.DataFrame(known).assign(frail=is_frail)
    attached = Attached(network := build_network(load_weights(None)), table)
    evidence = Evidence(network, attached, [j for j in range(len(network.columns)) if j not in attached.numbers])
    start_like_known_columns(evidence, attached.cells(table))
    change = (evidence(table.assign(frail=True)) - evidence(table.assign(frail=False))).mean(0)
    assert (change[evidence.sources["column"].isin(["DIFFWALK", "HAVARTH3"])] > 0.2).tolist() == [True, True]


def test_an_unrelated_table_gets_no_match():
    assert found(load_rdataset("ggplot2/diamonds").head(1000)) == {}


def test_it_works_on_a_users_own_checkpoint(patients, tmp_path):
    coded = patients.assign(smoker=patients["smoker"].map({"yes": 3, "no": 8}))
    pretrained = TabRet(n_steps=40, min_people=1)
    pretrained.fit(coded, labels={"pressure": "blood pressure"}, value_labels={"smoker": {3: "Yes", 8: "No"}})
    pretrained.save(tmp_path / "model")
    table = pd.DataFrame({"Blood pressure": patients["pressure"] / 10, "Smoker?": patients["smoker"] == "yes"})
    expected = {"Blood pressure": ("pressure", 10), "Smoker?": ("smoker", {True: 3, False: 8})}
    assert found(table, tmp_path / "model") == expected


def test_the_matches_can_be_edited_and_passed_back(people):
    x, y = people[:10], people["Age"][:10] > 50
    model = TabRetClassifier(columns="auto", random_state=0).fit(x, y, unlabelled=people)
    again = clone(model.set_params(columns=model.columns_)).fit(x, y, unlabelled=people)
    np.testing.assert_array_equal(again.predict_proba(people[:50]), model.predict_proba(people[:50]))
    edited = model.columns_.copy()
    edited.loc["BMI", "pre-training column"] = None
    edited.at["sex", "recoding"] = {0: 1, 1: 2}
    shown = TabRetClassifier(columns=edited).fit(x, y).columns_
    assert shown.loc["BMI", "use"] == "retokenized" and shown.loc["sex", "recoding"] == {0: 1, 1: 2}
    with pytest.raises(ValueError, match="'BMI' holds"):
        model.predict(people.assign(BMI=people["BMI"] * 100))


def test_a_recoding_takes_values_bands_and_factors():
    known = {column.name: column for column in saved_columns(load_weights(None))}
    bands = {0: None, pd.Interval(18, 65, "left"): 1, pd.Interval(65, math.inf, "left"): 2}
    assert Match(known["_AGE65YR"], bands).recode(pd.Series([0, 64.9, 65, 7, None])).tolist() == [
        None,
        1,
        2,
        None,
        None,
    ]
    assert Match(known["HTM4"], 100.0).recode(pd.Series([1.71, 9.0])).tolist() == [170, 900]


@pytest.mark.parametrize(
    ("text", "band"),
    [
        ("18-24", (18, 24)),
        ("$10,000 to $14,999", (10_000, 14_999)),
        ("75k+", (75_000, math.inf)),
        ("80 or older", (80, math.inf)),
        ("under 25", (0, 25)),
        ("None", (0, 0)),
        ("married", None),
    ],
)
def test_bands_in_words(text, band):
    assert band_of(text) == band


def test_information_has_its_closed_form_for_a_flag_that_is_predicted_rightly_or_wrongly():
    is_same = np.arange(100)[:, None] % 2 == np.arange(100) % 2
    for p in (0.9, 0.5, 0.1):
        expected = np.log(2 * p**0.5 / (p**0.5 + (1 - p) ** 0.5))
        assert information(np.log(np.where(is_same, p, 1 - p))) == pytest.approx(expected)


def test_the_shipped_weights_hold_the_codebook_and_every_common_code_has_a_label():
    counts = ("PHYSHLTH", "MENTHLTH", "CHILDREN", "SLEPTIM1", "HTIN4", "HTM4")
    for column in saved_columns(load_weights(None)):
        labels = VALUE_LABELS.get(column.name, {})
        assert column.meanings == {level: labels[level] for level in column.levels if level in labels}
        unlabelled = sum(share for k, share in zip(column.levels, column.shares, strict=True) if k not in labels)
        assert unlabelled < 1e-3 or column.name in counts, column.name


def test_the_labels_of_calculated_columns_agree_with_the_answers_behind_them():
    try:
        survey = brfss.load(brfss.SHIPPED_COLUMNS, "BRFSS 2016")[0].head(30_000)
    except MissingData:
        pytest.skip("needs BRFSS")
    words = pd.DataFrame({name: survey[name].map(labels) for name, labels in VALUE_LABELS.items() if name in survey})
    implications = [
        ("GENHLTH", "Poor", "_RFHLTH", "No"),
        ("ASTHMA3", "Yes", "_LTASTH1", "Yes"),
        ("_ASTHMS1", "Current", "_CASTHM1", "Yes"),
        ("ASTHMA3", "No", "_ASTHMS1", "Never"),
        ("SMOKE100", "No", "_SMOKER3", "Never smoked"),
        ("_SMOKER3", "Former smoker", "_RFSMOK3", "No"),
        ("_BMI5CAT", "Obese", "_RFBMI5", "Yes"),
        ("CVDINFR4", "Yes", "_MICHD", "Yes"),
        ("EXERANY2", "Yes", "_TOTINDA", "Yes"),
        ("HAVARTH3", "Yes", "_DRDXAR1", "Yes"),
        ("HIVTST6", "Yes", "_AIDTST3", "Yes"),
        ("_HCVU651", "No", "HLTHPLN1", "No"),
        ("SEATBELT", "Nearly always", "_RFSEAT2", "Yes"),
        ("SEATBELT", "Nearly always", "_RFSEAT3", "No"),
        ("ALCDAY5", "None", "DRNKANY5", "No"),
        ("_RFBING5", "Yes", "DRNKANY5", "Yes"),
        ("_RFDRHV5", "Yes", "DRNKANY5", "Yes"),
        ("CHILDREN", "None", "_CHLDCNT", "None"),
        ("EDUCA", "Some college", "_EDUCAG", "Some college"),
        ("INCOME2", "$35,000 to $49,999", "_INCOMG", "$35,000 to $49,999"),
        ("DIABETE3", "Only during pregnancy", "SEX", "Female"),
    ]
    for given, answer, name, implied in implications:
        assert (words.loc[words[given] == answer, name] == implied).mean() > 0.99, (given, name)
    for name in ("_AGEG5YR", "_AGE65YR", "_AGE_G"):
        for text, ages in survey["_AGE80"].groupby(words[name]):
            assert not band_of(text) or ages.between(*band_of(text)).all(), (name, text)
