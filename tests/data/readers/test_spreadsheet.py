"""Workbooks are written by XlsxWriter, and not by the library that reads them."""

import zipfile
from datetime import date, datetime, time

import pytest
import xlsxwriter

from benchmark.data.readers.records import Naming, Record, read_records
from benchmark.errors import InputError

TABLE = [["text", "label"], ["good,\r\ncafé", 1], ["007", 0]]


@pytest.fixture
def book(tmp_path):
    def book(hidden=(), **sheets):
        with xlsxwriter.Workbook(tmp_path / "a.xlsx") as workbook:
            for title, rows in sheets.items():
                sheet = workbook.add_worksheet(title)
                if title in hidden:
                    sheet.hide()
                for line, row in enumerate(rows):
                    for column, cell in enumerate(row):
                        value, code, *result = cell if isinstance(cell, tuple) else (cell, None)
                        sheet.write(line, column, value, code and workbook.add_format({"num_format": code}), *result)
        return tmp_path / "a.xlsx"

    return book


def test_the_columns_reveal_the_sheet_and_the_header(book):
    titled = [["Reviews of May"], [], *([None, *row] for row in TABLE)]
    path = book(hidden=["Old"], Notes=[["Read me"], ["first"]], Old=TABLE, Data=titled)
    assert list(read_records(path, ["Text", "label"])) == [
        Record(4, {"Text": "good,\r\ncafé", "label": "1"}),
        Record(5, {"Text": "007", "label": "0"}),
    ]


def test_cells_read_as_excel_shows_them(book):
    """The codes and their results follow Microsoft's guide to number formats."""
    moment = datetime(2024, 3, 5, 16, 7, 9)
    shown = [
        ((0.1 + 0.2, None), "0.3"),
        ((3.0, None), "3"),
        ((True, None), "TRUE"),
        (("=1+2", None, 3), "3"),
        ((1234.59, "####.#"), "1234.6"),
        ((8.9, "#.000"), "8.900"),
        ((0.631, "0.#"), "0.6"),
        ((2.5, "0"), "3"),
        ((12000, "#,###"), "12,000"),
        ((12200000, "0.0,,"), "12.2"),
        ((7, "00000"), "00007"),
        ((0.125, "0.0%"), "12.5%"),
        ((-1234.5, "$#,##0.00"), "-$1,234.50"),
        ((-5, "0.00_);[Red](0.00)"), "(5.00)"),
        ((3, '0 "kg"'), "3 kg"),
        ((4.5, "0.00 [$€-407]"), "4.50 €"),
        ((12200000, "0.00E+00"), "1.22E+07"),
        ((date(2024, 3, 5), 14), "2024-03-05"),
        ((moment, "dd.mm.yyyy hh:mm"), "05.03.2024 16:07"),
        ((moment, "dddd, mmm d, yy"), "Tuesday, Mar 5, 24"),
        ((time(16, 7, 9), "h:mm:ss AM/PM"), "4:07:09 PM"),
        ((1.5, "[h]:mm"), "36:00"),
    ]
    path = book(Data=[["cell"], *([cell] for cell, _ in shown)])
    assert [record.values["cell"] for record in read_records(path, ["cell"])] == [text for _, text in shown]


def test_a_sheet_without_a_header_takes_its_names(book):
    found = read_records(book(Data=TABLE[1:]), ["label"], naming=Naming(("text", "label")))
    assert list(found) == [Record(1, {"label": "1"}), Record(2, {"label": "0"})]


def test_a_workbook_that_is_saved_again_is_read_again(book):
    for text in ("one", "two"):
        assert next(read_records(book(Data=[["text"], [text]]), ["text"])).values == {"text": text}


@pytest.mark.parametrize(
    ("sheets", "message"),
    [
        ({"Train": TABLE, "Test": TABLE}, r": several sheets have these columns \(Train, Test\)"),
        ({"Data": [*TABLE, ["odd", ("=NA()", None, "#N/A")]]}, ':4: "label" shows the error #N/A'),
        ({"Data": [["text", "lable"], ["a", 1]]}, ':1: no column "label"'),
        ({"Data": []}, ": empty"),
    ],
)
def test_a_bad_workbook_is_refused_with_its_place(book, sheets, message):
    with pytest.raises(InputError, match=r"a\.xlsx" + message):
        list(read_records(book(**sheets), ["text", "label"]))


def test_a_large_workbook_is_refused_before_it_is_parsed(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("xl/worksheets/sheet1.xml", bytes(51_000_000))
    with pytest.raises(InputError, match=r"51\.0 MB, and the limit for a spreadsheet is 50 MB"):
        list(read_records(tmp_path / "a.xlsx", ["text"]))
