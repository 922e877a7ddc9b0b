"""A file as people save it gives the clean table, or a message that names the cause."""

import gzip
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from tabgen_utils import LaTable, TabRetClassifier, read_table, write_table

CLEAN = """town,zip,weight,visits,seen,dose,member
Köln,01067,1234.5,3,2020-03-25,None,true
São Paulo,10115,70.25,,2020-04-03,low,false
"Bath, UK",80331,,12,2021-12-01,NA,true
"""
EXPECTED = pd.DataFrame(
    {
        "town": ["Köln", "São Paulo", "Bath, UK"],
        "zip": ["01067", "10115", "80331"],
        "weight": [1234.5, 70.25, np.nan],
        "visits": pd.array([3, None, 12], "Int64"),
        "seen": pd.to_datetime(["2020-03-25", "2020-04-03", "2021-12-01"]).as_unit("us"),
        "dose": ["None", "low", "NA"],
        "member": [True, False, True],
    }
)
GERMAN = """town;zip;weight;visits;seen;dose;member
Köln;01067;1.234,5;3;25.03.2020;None;TRUE
São Paulo;10115;70,25;-;03.04.2020;low;FALSE
Bath, UK;80331;n/a;12;01.12.2021;NA;TRUE
"""
VARIANTS = {
    "clean": CLEAN.encode(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "Windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old Mac line ends": CLEAN.replace("\n", "\r").encode(),
    "UTF-16 with tabs": CLEAN.replace(",", "\t").replace("\t UK", ", UK").encode("utf-16"),
    "semicolons and decimal commas": GERMAN.encode(),
    "declared separator": f"sep=;\n{GERMAN}".encode(),
    "title": f"Clinic export\n\n{CLEAN}".encode(),
    "padded title and empty rows": f"Clinic export,,,,,,\n{CLEAN},,,,,,\n\n".encode(),
    "rows of nothing but gaps": (CLEAN.replace("member\n", "member\n,,-,-,-,,\n") + "NULL," * 6 + "N/A").encode(),
    "no-break spaces": CLEAN.replace(" ", "\u00a0").encode(),
    "stray spaces": CLEAN.replace("zip,", " zip , ").replace("low", " low ").replace(",3,", ", 3 ,").encode(),
    "full-width digits": CLEAN.replace("70.25", "\uff17\uff10\uff0e\uff12\uff15").encode(),
    "spelled gaps": CLEAN.replace(",,12", ",NULL,12").replace("25,,", "25,?,").encode(),
    "US dates and dollars": CLEAN.replace("2020-03-25", "3/25/2020")
    .replace("2020-04-03", "4/3/2020")
    .replace("2021-12-01", "12/1/2021")
    .replace("1234.5", '"$1,234.50"')
    .encode(),
}


@pytest.mark.parametrize("content", VARIANTS.values(), ids=VARIANTS)
def test_text_files(content, tmp_path):
    (tmp_path / "table.csv").write_bytes(content)
    pd.testing.assert_frame_equal(read_table(tmp_path / "table.csv"), EXPECTED)


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx", ".parquet"])
def test_what_is_written_is_read_back_zipped_or_not(suffix, tmp_path):
    write_table(EXPECTED, path := tmp_path / f"table{suffix}")
    with zipfile.ZipFile(tmp_path / "table.zip", "w") as archive:
        archive.write(path, path.name)
        archive.writestr("__MACOSX/._table", "")
    (tmp_path / f"table{suffix}.gz").write_bytes(gzip.compress(path.read_bytes()))
    for name in (path.name, "table.zip", f"table{suffix}.gz"):
        pd.testing.assert_frame_equal(read_table(tmp_path / name), EXPECTED)


@pytest.mark.parametrize(
    ("content", "message", "options", "value"),
    [
        ("a,b\n03/04/2020,1\n", "'03/04/2020'.*dayfirst", {"dayfirst": True}, pd.Timestamp("2020-04-03")),
        ("a;b\n1.234;1\n", "'1.234'.*decimal", {"decimal": ","}, 1234),
        ("a,b\n2020-02-30,1\n", "'a' holds a date that does not exist", {"text": ["a"]}, "2020-02-30"),
    ],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(content, message, options, value, tmp_path):
    (path := tmp_path / "table.csv").write_text(content)
    with pytest.raises(ValueError, match=message):
        read_table(path)
    assert read_table(path, **options)["a"][0] == value


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("a,b\n", "no rows"),
        ("a,b\nNULL,N/A\n", "all its values are missing"),
        ("a,b\nx\0y,1\n", "not text"),
        ("a,b,c\nx,u,1\ny,v,2\nTotal,,3\n", "row 4 looks like a total"),
        ("a,b\nkg,x\n1.5,x\n2.5,y\n3.5,y\n", "'a' holds numbers, but also 'kg'"),
        ("a,a\n1,2\n", "repeats 'a'"),
        ("a,b,c\n1,2,3\n4,5,6\n7,8\n", "row 4 has 2 cells"),
        ('a,b\n1,"open\n2,x\n3,y\n', "quot"),
    ],
)
def test_a_broken_file_is_refused(content, message, tmp_path):
    (path := tmp_path / "table.csv").write_text(content)
    with pytest.raises(ValueError, match=message):
        read_table(path)


def test_na_among_words_is_a_gap_only_in_a_file_that_writes_gaps_so_and_then_with_a_warning(tmp_path):
    (path := tmp_path / "table.csv").write_text("country,n\nNA,1\nDE,NA\n")
    with pytest.warns(UserWarning, match="'country'"):
        assert read_table(path)["country"].isna()[0]
    assert read_table(path, text=["country"])["country"][0] == "NA"


def test_text_stays_text_in_spreadsheets(tmp_path):
    table = pd.DataFrame({"=head": ["=1+1", "@SUM(A1)", "-low"], "n": [-1, 2, 3]})
    write_table(table, tmp_path / "table.xlsx")
    write_table(table, tmp_path / "table.csv")
    assert {cell.data_type for cell in openpyxl.load_workbook(tmp_path / "table.xlsx").active["A"]} == {"s"}
    assert (tmp_path / "table.csv").read_text().split() == ["'=head,n", "'=1+1,-1", "'@SUM(A1),2", "'-low,3"]
    pd.testing.assert_frame_equal(read_table(tmp_path / "table.csv"), table)


@pytest.mark.parametrize("fit", [LaTable().fit, lambda x: TabRetClassifier().fit(x, np.arange(len(x)) % 2)])
@pytest.mark.parametrize(
    ("table", "message"),
    [
        (pd.DataFrame({"a": []}), "empty"),
        (pd.DataFrame(np.ones((9, 2)), columns=["a", "a"]), "more than once: 'a'"),
        (pd.DataFrame({"a": [1, np.inf] * 5}), "'a' holds infinities"),
        (pd.DataFrame({"a": [[1]] * 9}), "'a' holds lists"),
        (pd.DataFrame(np.ones((9, 1001))), "limit is 1,000"),
    ],
)
def test_one_gate_checks_tables_for_both_models(fit, table, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fit(table)


@pytest.mark.parametrize("text", ["2020-01-02\n9999-12-31\n1600-03-04", "02/01/2020\n31/12/9999\n04/03/1600"])
def test_dates_far_from_today_are_read(tmp_path, text):
    (tmp_path / "t.csv").write_text(f"until\n{text}\n")
    dates = read_table(tmp_path / "t.csv")["until"]
    assert [(date.year, date.month, date.day) for date in dates] == [(2020, 1, 2), (9999, 12, 31), (1600, 3, 4)]
