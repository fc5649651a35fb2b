"""xlsx, xls and ods, and choosing their sheets."""

import random
import struct
from datetime import UTC, date, datetime, time

import pytest

from lake_assets.reading import limits
from lake_assets.reading.formats import FORMATS
from lake_assets.reading.formats._workbooks import xlsx_xml
from lake_assets.reading.settings import ColumnFormat
from lake_assets_tests.advice import follow_advice
from lake_assets_tests.reading.formats.workbooks import ods, ods_of, xls, xlsx, zip_of
from lake_assets_tests.reading.support import read, refusal

MAY_6 = date(2024, 5, 6)
each_kind = pytest.mark.parametrize("write", [xlsx, xls, ods])


@each_kind
def test_every_kind_reads_alike_whatever_its_name(write, caplog):
    moment, nine = datetime(2024, 5, 6, 3, 4), time(9, 30)
    rows = [
        [],
        [None, "ID", "Day", "At", "Time", "Ok", "Zip", "Rate", "Blank", "Mixed", "Due"],
        [None, 1, MAY_6, moment, nine, True, "007", 0.1 + 0.7, None, 0.123456789012, MAY_6],
        [],
        [None, 2, "N/A", MAY_6, None, False, 12, "#N/A", None, nine, "2024-05-06 00:00:00"],
        [None, 3, MAY_6, None, None, None, None, 1e-7, None, "å", "soon"],
    ]
    result = read(write(Data=rows), "export.csv")
    assert result.reading.layout.format == write.__name__
    assert [result[name] for name in result.types] == [
        [1, 2, 3],
        [MAY_6, None, MAY_6],
        [moment.replace(tzinfo=UTC), datetime(2024, 5, 6, tzinfo=UTC), None],
        ["09:30:00", None, None],
        [True, False, None],
        ["007", "12", None],
        [0.1 + 0.7, None, 1e-7],
        [None] * 3,
        ["0.123456789012", "09:30:00", "å"],
        ["2024-05-06", "2024-05-06 00:00:00", "soon"],
    ]
    assert (result["_line"], caplog.text) == ([3, 5, 6], "")


@each_kind
@pytest.mark.parametrize("decimal", [",", None])
def test_number_cells_keep_their_value_among_decimal_commas(write, decimal):
    prices = ["1,50 €", 1.234, "1.234", -0.5, 123456789.25, "n/a"]
    data = write(s=[["price", "note"], *([price, "a, 1,5"] for price in prices), [1, 2.5]])
    result = read(data, decimal=decimal, formats={"price": ColumnFormat(strip="€")})
    assert result["price"] == [1.5, 1.234, 1234, -0.5, 123456789.25, None, 1]
    assert read(write(s=[["a"], ["word"], [2.5]]), decimal=decimal)["a"] == ["word", "2.5"]


def test_each_format_recognises_only_its_own_zips():
    book = {"s": [["a"], [1]]}
    others = [
        zip_of({"a.xlsx": xlsx(**book)}),
        zip_of({"a.ods": ods(**book)}),
        zip_of({"[Content_Types].xml": "", "word/document.xml": ""}),
        ods_of("", kind="text"),
    ]
    found = [
        [name for name, each in FORMATS.items() if each.recognise(data)]
        for data in (xlsx(**book), ods(**book), *others)
    ]
    assert found == [["xlsx"], ["ods"], [], [], [], []]


@each_kind
def test_a_glob_stacks_sheets(write, either_path):
    sheets = {
        "01": [["id", "qty"], [1, 2]],
        "Notes": [["by hand"]],
        "02": [],
        "03": [["qty", "id", "new"], [2.5, 2, "x"]],
        "_04": [["id", "qty"], [9, 9]],
    }
    result = read(write(**sheets), sheet="*0?")
    assert [result[name] for name in ("id", "qty", "new", "sheet")] == [
        [1, 2],
        [2, 2.5],
        [None, "x"],
        ["01", "03"],
    ]
    assert result.reading.layout.unread_sheets == ("Notes", "_04")
    assert "sheet Notes: it has the column by_hand and lacks id" in refusal(
        write(**sheets), sheet="*"
    )
    assert "no sheet `X*`" in refusal(write(**sheets), sheet="X*")
    assert read(write(**sheets), sheet="_04").rows == [(9, 9)]


def test_holds_name_settings_that_read_the_sheets(box):
    box.feed("f", "")
    sheets = {"A": [["sheet", "qty"], ["x", 1]], "B": [["sheet", "units"], ["y", 2]]}
    box.drop("f/1.ods", ods(**sheets, _Old=[["a"], [1]]))
    box.lake("run", code=1)
    for _ in range(3):
        follow_advice(box, only=0)
    assert box.rows("f", "sheet", "own_sheet", "qty") == [("A", "x", 1), ("B", "y", 2)]
    assert "Sheets that were not read: _Old" in box.lake("show", "f", "1.ods").output


@each_kind
def test_no_sheet_with_data_is_left_out_in_silence(write):
    table = [["a", "b"], [1, 2]]
    result = read(write(Data=table, Codes=[["code"], [1]], Empty=[], _Old=table))
    assert result.reading.layout.unread_sheets == ("Codes", "_Old")
    assert '`source.sheet: "_Old"`' in refusal(write(Empty=[], _Old=table))


def repeated(rows, columns, text=b""):
    return (
        b'<table:table-row table:number-rows-repeated="%d">'
        b'<table:table-cell table:number-columns-repeated="%d"><text:p>%s</text:p>'
        b"</table:table-cell></table:table-row>" % (rows, columns, text)
    )


def test_ods_repeats_spaces_and_comments():
    cell = (
        b"<table:table-cell><office:annotation><text:p>ask</text:p></office:annotation>"
        b'<text:p>a<text:s text:c="2"/><text:span>b</text:span></text:p><text:p>c</text:p>'
        b"</table:table-cell>"
    )
    rows = [["p", "q"], repeated(2, 2, b"x"), repeated(3, 9), [cell], repeated(10**6, 16384)]
    result = read(ods(s=rows))
    assert result.rows == [("x", "x"), ("x", "x"), ("a  b\nc", None)]
    assert result["_line"] == [2, 3, 7]


@pytest.mark.parametrize(
    "rows",
    [
        [repeated(10**30, 10**30, b"x")],
        [repeated(10**9, 1), ["x"]],
        [repeated(1, 10**6, b"x")],
        [repeated(10**6, 2, b"x" * 1000)],
        [repeated(1, 1, b'<text:s text:c="99999999999"/>')],
    ],
    ids=range(5),
)
def test_an_ods_that_stands_for_too_much_is_refused(rows):
    assert "limit" in refusal(ods(s=[["a", "b"], *rows]))


def test_an_ods_with_entities_is_refused():
    assert "document type" in refusal(ods_of('<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>'))


def test_an_xls_keeps_to_the_limits(monkeypatch):
    monkeypatch.setattr(limits, "MAX_SHEET_RUN_CELLS", 10_000)
    assert "far from the table" in refusal(xls(s=[["a"], *[[]] * 99, [None] * 200 + [1]]))
    monkeypatch.setattr(limits, "MAX_WORKBOOK_TEXT_BYTES", 10_000)
    assert "of text" in refusal(xls(s=[["a"], *[["x" * 200]] * 99]))


def test_an_xls_whose_sectors_form_a_ring_is_refused():
    data = bytearray(xls(s=[["a"], [1]]))
    entry = data.index("Workbook".encode("utf-16-le"))
    # The workbook becomes a short stream, whose table is a spare sector of zeros: 0 leads to 0.
    struct.pack_into("<II", data, entry - 128 + 116, 1, 512)
    struct.pack_into("<II", data, entry + 116, 0, 64)
    struct.pack_into("<II", data, 60, 7, 1)
    assert "not a whole xls" in refusal(bytes(data))


@pytest.mark.parametrize("write", [xls, ods])
def test_damage_is_read_or_refused_quietly(write, capfd):
    chance, data = random.Random(1), write(s=[["a", "b"], [1, MAY_6]])
    assert "not a whole" in refusal(data[: len(data) // 2])
    for _ in range(100):
        at = chance.randrange(len(data))
        reading = read(data[:at] + bytes([chance.randrange(256)]) + data[at + 1 :]).reading
        assert reading.unreadable or reading.rows <= 1
    assert capfd.readouterr() == ("", "")


def test_a_stated_size_is_believed_only_if_every_cell_is_within_it():
    chance = random.Random(1)
    letters = ["A", "C", "Z", "AA", "AB", "AZ", "BA", "CB"]
    for _ in range(60):
        last, at = ((chance.randint(1, 130), chance.randrange(8)) for _ in range(2))
        cell = f'<row r="1" ht="9"><c r="{letters[at[1]]}{at[0]}" s="1"><v>1</v></c></row>'
        xml = f'<dimension ref="A1:{letters[last[1]]}{last[0]}"/><sheetData>{cell}</sheetData>'
        size = xlsx_xml.proven_size(xlsx_xml.as_series(xml.encode()), 10**6)
        assert (size is not None) == (at[0] <= last[0] and at[1] <= last[1])
