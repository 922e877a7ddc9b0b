"""Any table that the gate accepts gives rows with its own schema, and the same ones after saving and loading."""

import datetime
import os
import tempfile
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tabgen_utils import LaTable, TabRetClassifier
from tabgen_utils.latable.methods import FineTuning

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
# The examples are the same in every run. Set TABGEN_EXAMPLES to try more.
N_EXAMPLES = int(os.environ.get("TABGEN_EXAMPLES", 60))
seeded = settings(max_examples=N_EXAMPLES, derandomize=True, database=None, deadline=None)

words = st.text(max_size=8)
moments = st.datetimes(datetime.datetime(1800, 1, 1), datetime.datetime(2200, 1, 1))
# dtype, values, whether it can hold a gap
KINDS = [
    ("int8", st.integers(-128, 127), False),
    ("int64", st.integers(-(2**63), 2**63 - 1), False),
    ("uint64", st.integers(0, 2**64 - 1), False),
    ("Int64", st.integers(-1000, 1000), True),
    ("float64", st.floats(allow_infinity=False), True),
    ("float32", st.floats(allow_infinity=False, width=32), True),
    ("Float64", st.floats(-100, 100), True),
    ("bool", st.booleans(), False),
    ("boolean", st.booleans(), True),
    ("object", words, True),
    ("object", words | st.integers(0, 9) | st.booleans(), True),
    ("object", st.dates(), True),
    ("object", st.decimals(-1000, 1000, places=2), True),
    ("string", words, True),
    ("category", words, True),
    ("category", st.integers(0, 50), True),
    ("datetime64[ns]", moments, True),
    ("datetime64[us, UTC]", moments, True),
    ("timedelta64[us]", st.timedeltas(datetime.timedelta(-9000), datetime.timedelta(9000)), True),
]


@st.composite
def tables(draw):
    n_rows, columns = draw(st.integers(5, 25)), {}
    for name in draw(st.lists(words | st.integers(0, 5), min_size=1, max_size=4, unique=True)):
        dtype, values, may_have_gaps = draw(st.sampled_from(KINDS))
        if draw(st.booleans()):
            values = st.sampled_from(draw(st.lists(values, min_size=1, max_size=4)))
        if may_have_gaps and draw(st.booleans()):
            values |= st.none()
        columns[name] = pd.Series(draw(st.lists(values, min_size=n_rows, max_size=n_rows)), dtype=dtype)
    return pd.DataFrame(columns)


def check_rows_and_saving(table, model):
    before = table.copy()
    rows = model.fit(table).sample(20, seed=0)
    pd.testing.assert_frame_equal(table, before)
    assert len(rows) == 20 and list(rows.columns) == list(table.columns)
    for name, kind in model.types_.items():
        real, made = table[name].dropna(), rows[name].dropna()
        assert table[name].hasnans or len(made) == 20
        if kind != "identifier":
            assert rows[name].dtype == table[name].dtype
        if kind == "category":
            assert set(made) <= set(real)
        if kind == "number" and len(made):
            assert real.min() <= made.min() and made.max() <= real.max()
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder, "model"), include_rows=True)
        pd.testing.assert_frame_equal(LaTable.load(path).sample(20, seed=0), rows)


@seeded
@given(tables())
def test_in_context_rows_keep_the_schema_and_survive_saving(table):
    check_rows_and_saving(table, LaTable())


@settings(seeded, max_examples=N_EXAMPLES // 4)
@given(tables())
def test_fine_tuned_rows_keep_the_schema_and_survive_saving(table):
    check_rows_and_saving(table, LaTable("fine_tune", fine_tuning=FineTuning(1, n_rows=8, copy_margin=None)))


@seeded
@given(tables())
def test_imputing_changes_nothing_but_gaps(table):
    filled = LaTable().fit(table).impute(table, seed=0)
    for name, column in table.items():
        assert filled[name][column.notna()].tolist() == column.dropna().tolist()


@seeded
@given(tables())
def test_a_classifier_gives_probabilities_for_any_table(table):
    labels = [i % 2 for i in range(len(table))]
    probabilities = TabRetClassifier(random_state=0).fit(table, labels).predict_proba(table)
    assert (probabilities >= 0).all() and probabilities.sum(1) == pytest.approx(1)
