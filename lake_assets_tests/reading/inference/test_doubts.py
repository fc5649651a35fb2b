"""Dates that do not fit their format, and spellings of a missing value."""

from datetime import date

import pytest

from lake_assets.reading.settings import ColumnFormat
from lake_assets_tests.advice import follow_advice, settings_in
from lake_assets_tests.reading.support import read, read_all, refusal, source

JANUARY_21 = date(2019, 1, 21)


def table(cells):
    return "id|v\n" + "".join(f"{at}|{cell}\n" for at, cell in enumerate(cells))


@pytest.mark.parametrize(
    ("cell", "stated"),
    [
        ("1/21/19", None),
        ("21/1/19", None),
        ("21-Jan-19", None),
        ("21 Jan 19", None),
        ("1/21/19", "dd/MM/yy"),
        ("1/21/19", "dd/MM/yyyy"),
        ("21.01.2019", "MM/dd/yyyy"),
        ("01-21-19", "dd-MM-yy"),
        ("01212019", "ddMMyyyy"),
    ],
)
def test_each_suggested_format_fits_the_values(cell, stated, either_path):
    text = table(["2019-01-21"] * 12 + [cell])
    *formats, as_text = settings_in(refusal(text, date_format=stated))
    assert formats
    assert as_text == (["columns", "v", "type"], "string")
    for path, value in formats:
        own = {"date_format": stated, "formats": {"v": ColumnFormat(date_format=value)}}
        result = read(text, **(own if path[0] == "columns" else {"date_format": value}))
        assert result["v"] == [JANUARY_21] * 13


@pytest.mark.parametrize("other", ["01/21/2019", "31/02/2019", "00/00/0000"])
def test_no_format_is_suggested_where_none_fits(other):
    text = table(["21/01/2019", other])
    message = refusal(text, date_format="dd/MM/yyyy")
    assert [value for _, value in settings_in(message)] == ["date", "string"]
    result = read(text, date_format="dd/MM/yyyy", declared={"v": "date"})
    assert (result["v"], len(result.problems)) == ([JANUARY_21, None], 1)
    assert read(table([other, "soon"]), date_format="dd/MM/yyyy").types["v"] == "string"


def test_following_the_advice_loads_the_dates(box):
    box.feed("f", "source: {date_format: dd/MM/yy}")
    box.drop("f/1.csv", "id,v\n1,1/2/19\n2,1/21/19\n")
    box.lake("run", code=1)
    follow_advice(box, only=0)
    assert box.rows("f", "v") == [(date(2019, 1, 2),), (JANUARY_21,)]


@pytest.mark.parametrize(
    ("cell", "value"), [("5", 5), ("2.5", 2.5), ("21/01/2019", JANUARY_21), ("x", None)]
)
@pytest.mark.parametrize("leading", [0, 40])
def test_nothing_is_null_among_numbers_and_dates(cell, value, leading, either_path):
    cells = ["NA"] * leading + [cell, "n/a", "#N/A", *[cell] * 30, " NULL", "\\N"]
    result = read(table(cells))
    assert result["v"] == ([value if each == cell else None for each in cells] if value else cells)
    assert result.reading.nulled == ({"v": leading + 4} if value else {})
    assert not result.problems


@pytest.mark.parametrize("cells", [["NA"], ["NA", "007"], ["true", "NA"]])
def test_other_columns_keep_it(cells, either_path):
    for expected in ({}, {"agreed": {"v": "string"}}, {"declared": {"v": "string"}}):
        result = read(table(cells), **expected)
        assert result["v"] == cells
        assert not (result.reading.columns[1].blank or result.reading.columns[1].digits)


@pytest.mark.parametrize(
    "expected",
    [
        {"agreed": {"v": "bigint"}},
        {"declared": {"v": "int"}},
        {"formats": {"v": ColumnFormat(scale=1)}},
    ],
)
def test_each_delivery_counts_its_own(expected, either_path):
    files = [["1", "NA"], ["NA"] * 50, ["2"]]
    results = read_all([source(table(c), id=id) for id, c in enumerate(files)], **expected)
    assert [each.reading.nulled for each in results.values()] == [{"v": 1}, {"v": 50}, {}]
    assert (results[1]["v"], results[1].problems) == ([None] * 50, [])


def test_show_counts_them(box):
    box.feed("f", "")
    box.drop("f/1.csv", "country,qty\nNA,1\nNO,n/a\n")
    box.lake("run")
    assert box.rows("f", "country", "qty") == [("NA", 1), ("NO", None)]
    assert "read as NULL: 1 in qty" in box.lake("show", "f", "1.csv").output


def test_nothing_among_json_numbers(either_path):
    result = read('{"n":1,"s":"x"}\n' * 20 + '{"n":"N/A","s":"N/A"}\n' * 20, "a.jsonl")
    assert result.rows == [(1, "x")] * 20 + [(None, "N/A")] * 20
