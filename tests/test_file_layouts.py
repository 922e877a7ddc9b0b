"""Titles, headers, totals and footnotes are told from records, in text files and in workbooks alike."""

import csv
import datetime
import io

import openpyxl
import pytest
import xlwt

from tabgen_utils import read_table

HEADER = "region,units,price\n"
BODY = "North,14,2.5\nSouth,23,1.75\nEast,8,4.2\nWest,31,3.1\n"
RECORDS = [["North", 14, 2.5], ["South", 23, 1.75], ["East", 8, 4.2], ["West", 31, 3.1]]


def as_value(text):
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            pass
    return text or None


def save_sheet(path, rows, merged=(), formats=()):
    """`merged` holds (top, bottom, left, right) from 0, and `formats` one number format for each column."""
    formats = [*formats, *["General"] * 20]
    if path.suffix == ".xls":
        sheet = (book := xlwt.Workbook()).add_sheet("data", cell_overwrite_ok=True)
        for i, row in enumerate(rows):
            for j, value in enumerate(row):
                sheet.write(i, j, value, xlwt.easyxf(num_format_str=formats[j]))
        for area in merged:
            sheet.merge(*area)
    else:
        sheet = (book := openpyxl.Workbook()).active
        for i, row in enumerate(rows):
            for j, value in enumerate(row):
                sheet.cell(i + 1, j + 1, value).number_format = formats[j]
        for top, bottom, left, right in merged:
            sheet.merge_cells(None, top + 1, left + 1, bottom + 1, right + 1)
    book.save(path)
    return path


@pytest.fixture(params=["commas", "semicolons", "workbook"])
def read(request, tmp_path):
    def read(text, **options):
        rows = list(csv.reader(io.StringIO(text)))
        if request.param == "workbook":
            return read_table(save_sheet(tmp_path / "t.xlsx", [list(map(as_value, row)) for row in rows]), **options)
        if request.param == "semicolons":
            width = max(map(len, rows))
            rows = [[c.replace(".", ",") if isinstance(as_value(c), float) else c for c in row] for row in rows]
            text = "".join(";".join([*row, *[""] * width][:width]) + "\n" for row in rows)
        (tmp_path / "t.csv").write_text(text, "utf-8")
        return read_table(tmp_path / "t.csv", **options)

    return read


@pytest.mark.parametrize(
    "above",
    [
        "Sales report\n",
        "Sales report,,2024-01-01\n",
        "Sales report,31 March 2024\n",
        "Sales report,,March 2024\n",
        ",,Printed 01.02.2024\n\n",
        "Sales report,,Confidential\n",
        "Report,Sales\nExported,2024-01-01 10:00\nRows,4\n\n",
        "Author:,Accounts\nUnit:,pieces\n",
        ",Sold,\n",
        "Where,What,What\n",
    ],
)
def test_what_stands_above_the_header_is_left_out(read, above):
    table = read(above + HEADER + BODY)
    assert list(table) == ["region", "units", "price"] and table.to_numpy().tolist() == RECORDS


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("Staff,,2024-01-01\nname,town,role\nAnn,Rome,cook\nBo,Oslo,clerk\n", ["name", "town", "role"]),
        ("Sales,2024-01-01\nregion,units\nN,1\nS,3\nE,9\n", ["region", "units"]),
        ("Sales,,2024-01-01\nregion,2019,2020\nN,1,5\nS,3,4\nE,9,2\n", ["region", "2019", "2020"]),
        (",town,role\na,Rome,cook\nb,Oslo,clerk\n", ["column 1", "town", "role"]),
        ("name,,role\nAnn,Rome,cook\nBo,Oslo,clerk\n", ["name", "column 2", "role"]),
        ("0,1,2\n5,3,8\n4,4,1\n9,2,7\n", ["0", "1", "2"]),
        ("id,Kg,,Cm,\n,pre,post,pre,post\na,1,5,2,6\nb,3,4,8,1\n", ["id", "Kg pre", "Kg post", "Cm pre", "Cm post"]),
        (",Cost,,Pay,\nid,2019,2020,2019,2020\na,1,5,2,6\nb,3,4,8,1\n", ["id", "Cost 2019", "Cost 2020", "Pay 2019"]),
    ],
)
def test_the_header_is_found(read, text, names):
    assert list(read(text))[: len(names)] == names


@pytest.mark.parametrize("second", ["Area,Units sold,Price each\n", ",pcs,EUR\n", ",,(€)\n", "-,n,%\n"])
def test_a_second_header_or_a_row_of_units_is_named(read, second):
    with pytest.raises(ValueError, match=r"row 2 looks like a second header or a row of units.*skip_rows=\[2\]"):
        read(HEADER + second + BODY)
    assert read(HEADER + second + BODY, skip_rows=[2]).to_numpy().tolist() == RECORDS


def test_a_second_header_is_found_above_words_too(read):
    with pytest.raises(ValueError, match="second header"):
        read("Q1,Q2\nDo you smoke?,How do you feel?\n" + "yes,well\nno,ill\nno,well\n" * 5)


def test_a_header_that_comes_again_or_starts_another_table_is_named(read):
    with pytest.raises(ValueError, match=r"row 7 looks like the header of a second table.*skip_rows=\[7, 8\]"):
        read(HEADER + BODY + "\nshop,staff,rent\nA,3,7\n")
    with pytest.raises(ValueError, match="row 6 looks like the header again"):
        read(HEADER + BODY + HEADER + BODY)


def test_a_first_record_is_not_taken_for_a_header(read):
    with pytest.raises(ValueError, match=r"row 1 looks like a record.*names="):
        read(BODY)
    assert read(BODY, names=["a", "b", "c"]).to_numpy().tolist() == RECORDS
    assert list(read(BODY, header_row=1))[:2] == ["North", "14"]
    assert read(HEADER + BODY, header_row=1, names=["a", "b", "c"])["b"].tolist() == [14, 23, 8, 31]


GROUPS = "a,14,2.5\nb,23,1.75\n{}37,4.25\nc,8,4.2\nd,31,3.1\ne,5,1\n{}44,8.3\n"


@pytest.mark.parametrize(
    ("body", "rows"),
    [
        *[(BODY + f"{label},76,11.55\n", [6]) for label in ("Total", "Summe", "Yhteensä", "合計", "All regions", "")],
        (BODY + "Kokku,76,2.89\n", [6]),
        ("a,1,0.25\nb,2,0.4\nc,4,0.35\nKokku,2,1\n", [5]),
        ("a,1,1\nb,0,1\n" * 40 + "Kokku,40,80\n", [82]),
        ("a,x,y\nb,z,y\nTotal,,\n", [4]),
        (BODY + "\nGrand total,77,\n", [7]),
        (BODY + "Total,200,30.5\n", [6]),
        (BODY + "Average,19,2.89\n", [6]),
        (BODY + "Total,76,11.55\nMean,19,2.89\n", [6, 7]),
        ("World,76,11.55\n" + BODY, [2]),
        (GROUPS.format("Subtotal,", "Subtotal,"), [4, 8]),
        (GROUPS.format("Norra,", "Södra,") + "Hela landet,81,12.55\n", [4, 8, 9]),
        (GROUPS.format("A total,", "B total,") + "Total,81,12.55\n", [4, 8, 9]),
        ("One,37,4.25\na,14,2.5\nb,23,1.75\nTwo,44,8.3\nc,8,4.2\nd,31,3.1\ne,5,1\n", [2, 5]),
        ("a,-14,2.5\nb,23,-1.75\nc,40,3\nd,-7,9\nSaldo,42,12.75\n", [6]),
    ],
)
def test_totals_are_named_whatever_their_label(read, body, rows):
    with pytest.raises(ValueError, match="looks like a total") as error:
        read(HEADER + body)
    assert f"skip_rows={rows}" in str(error.value)
    assert len(read(HEADER + body, skip_rows=rows)) == len(read(HEADER + body, check_rows=False)) - len(rows)


@pytest.mark.parametrize(
    "body",
    [
        BODY + "Total,12,3.3\n",
        "Total,12,3.3\n" + BODY,
        BODY + "Centre,,\n",
        BODY + "Centre,,2.2\n",
        "Centre,,\n" + BODY,
        "a,10,100\nb,20,200\nc,30,300\n",
        "a,1,1\nb,2,1\nc,3,2\nd,4,4\n",
        "a,10,5.5\nb,20,1.2\nc,30,7.1\n" * 12,
        "".join(f"a,{2**n},1.5\n" for n in range(12)),
    ],
)
def test_records_stay_that_only_resemble_something_else(read, body):
    assert len(read(HEADER + body)) == body.count("\n")


@pytest.mark.parametrize(
    "notes", ["Source: ledger\n", "* estimated\nAccounts\n", "Prices exclude tax and duty\n", "4 records,,\n", "n=4\n"]
)
def test_footnotes_are_left_out_aloud(read, notes):
    with pytest.warns(UserWarning, match="From row 7 on.*footnotes"):
        assert read(HEADER + BODY + "\n" + notes).to_numpy().tolist() == RECORDS
    with pytest.raises(ValueError, match=r"row 6 looks like a footnote.*skip_rows=\[6"):
        read(HEADER + BODY + notes)


@pytest.mark.parametrize("suffix", [".xlsx", ".xls"])
def test_merged_cells_fill_their_range_unless_they_are_a_title(tmp_path, suffix):
    rows = [["Harvest"], ["site", "Wheat", None, "Rye"], [None, "wet", "dry", "wet"]]
    rows += [["hill", 4.2, 1, 7], [None, 3.9, 5, None], ["vale", 5.1, None, 2], [None, 5.6, 3, 9]]
    merged = [(0, 0, 0, 3), (1, 2, 0, 0), (1, 1, 1, 2), (3, 4, 0, 0), (5, 6, 0, 0), (3, 4, 3, 3), (5, 5, 1, 2)]
    assert read_table(save_sheet(tmp_path / f"t{suffix}", rows, merged)).to_dict("list") == {
        "site": ["hill", "hill", "vale", "vale"],
        "Wheat wet": [4.2, 3.9, 5.1, 5.6],
        "Wheat dry": [1, 5, 5.1, 3],
        "Rye wet": [7, 7, 2, 9],
    }


@pytest.mark.parametrize("suffix", [".xlsx", ".xls"])
@pytest.mark.parametrize(
    ("number_format", "value", "expected"),
    [
        ("00000", 1852, "01852"),
        ("000-00-0000", 12345678, "012-34-5678"),
        ("00000\\-0000", 18520001, "01852-0001"),
        ('"P-"000', 7, "P-007"),
        ("0.00", 1.234, 1.234),
        ("#,##0", 1234, 1234),
        ("0%", 0.125, 0.125),
        ("dd/mm/yy", datetime.datetime(1948, 4, 3), datetime.datetime(1948, 4, 3)),
        ("[h]:mm", 1.5, datetime.timedelta(hours=36)),
        ("General", True, True),
    ],
)
def test_a_workbooks_numbers_are_kept_and_its_codes_are_read_as_shown(tmp_path, suffix, number_format, value, expected):
    path = save_sheet(tmp_path / f"t{suffix}", [["a", "b"], [value, "1.234,5"]], formats=[number_format])
    assert read_table(path, decimal=",").iloc[0].tolist() == [expected, 1234.5]


def test_a_stored_number_and_a_typed_one_share_a_column(tmp_path):
    assert read_table(save_sheet(tmp_path / "t.xlsx", [["a"], [1.234], ["2,5"]]))["a"].tolist() == [1.234, 2.5]


def test_a_format_in_a_far_corner_adds_no_cells(tmp_path):
    book = openpyxl.load_workbook(path := save_sheet(tmp_path / "t.xlsx", [["a"], [4]]))
    book.active["XFD1048576"].number_format = "0.00"
    book.save(path)
    assert read_table(path).shape == (1, 1)


def test_a_formula_without_a_result_is_no_gap(tmp_path):
    path = save_sheet(tmp_path / "t.xlsx", [["a"], [4], [7], ["=SUM(A2:A3)"]])
    with pytest.raises(ValueError, match="A4 holds a formula"):
        read_table(path)
    assert read_table(path, skip_rows=[4])["a"].tolist() == [4, 7]


def test_the_sheet_is_chosen_or_asked_for(tmp_path):
    book = openpyxl.load_workbook(path := save_sheet(tmp_path / "t.xlsx", [["Notes for the reader"]]))
    for name, value in {"Patients": 1, "Visits": 2}.items():
        book.create_sheet(name).append(["a", "b"])
        book[name].append([value, "x"])
    book.save(path)
    with pytest.raises(ValueError, match=r"'Patients', 'Visits'. Pass sheet="):
        read_table(path)
    with pytest.raises(ValueError, match="Did you mean 'Visits'"):
        read_table(path, sheet="visit")
    assert read_table(path, sheet="Visits")["a"][0] == 2
    book["Visits"].sheet_state = "hidden"
    book.save(path)
    assert read_table(path)["a"][0] == 1
