"""Small files that stand for vast tables, and large ones that are read a part at a time."""

import io
import random
import re
import zipfile
from datetime import date

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lake_assets.reading import limits
from lake_assets.reading.inputs import Expectation
from lake_assets.reading.scan import scan
from lake_assets_tests.reading.formats.test_formats import workbook
from lake_assets_tests.reading.support import read, refusal, source

SHEET = "xl/worksheets/sheet1.xml"


def edited(data, *edits, part=SHEET):
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(buffer, "w") as new:
        for name in old.namelist():
            text = old.read(name).decode()
            for pattern, replacement in edits if name == part else ():
                text = re.sub(pattern, replacement, text)
            new.writestr(name, text)
    return buffer.getvalue()


def with_rows(rows, dimension=""):
    edits = ("<dimension.*?>", dimension), ("</sheetData>", rows + "</sheetData>")
    return edited(workbook(s=[["a", "b"], [1, 2]]), *edits)


@pytest.mark.parametrize("dimension", ["", '<dimension ref="A1:B2"/>'])
@pytest.mark.parametrize(
    "rows",
    [
        '<row r="1048576"><c r="XFD1048576"><v>1</v></c></row>',
        "<row><c s='0' r = 'xfd1048576' ><v>1</v></c></row>",
        '<row r="3"><c r="XFD3"><v>1</v></c></row><row r="999999"><c><v>1</v></c></row>',
        '<row r="1048576">' + "<c/>" * 9000 + "<c><v>1</v></c></row>",
        '<row r="4000000000"><c r="A4000000000"><v>1</v></c></row>',
    ],
    ids=range(5),
)
def test_a_far_cell_is_refused_whatever_the_sheet_states(rows, dimension):
    assert "far from the table" in refusal(with_rows(rows, dimension))


def test_a_far_cell_with_only_a_style_does_no_harm():
    rows = '<row r="1048576"><c r="XFD1048576" s="0"/></row>'
    assert read(with_rows(rows, '<dimension ref="A1:XFD1048576"/>')).rows == [(1, 2)]


def test_a_false_count_of_shared_texts_is_ignored():
    edit = (r'uniqueCount="\d+"', 'uniqueCount="99999999999"')
    assert read(edited(workbook(s=[["a"], ["x"]]), edit, part="xl/sharedStrings.xml"))["a"] == ["x"]


def test_a_shared_text_counts_once_for_each_cell(monkeypatch):
    monkeypatch.setattr(limits, "MAX_WORKBOOK_TEXT_BYTES", 20 << 20)
    assert "MB of text" in refusal(workbook(s=[["a"], *[["x" * 30_000]] * 1000]))


@pytest.mark.parametrize("seed", range(8))
def test_a_sheet_reads_alike_in_runs_of_rows(seed, monkeypatch):
    chance = random.Random(seed)
    late = chance.choice(["x", True, date(2024, 1, 2), 0.5])
    rows = [[None, "id", "day", "late", "rare"]] + [
        [None, n, date(2024, 1, n), late if n > 25 else n / 7, chance.choice([None] * 9 + [n])]
        for n in range(1, 30)
    ]
    at = chance.randrange(3, 28)
    data = workbook(s=[[], *rows[:at], *[[]] * chance.randrange(4), *rows[at:]])
    if seed % 2:
        data = edited(data, (r'<row r="(?:[5-9]|1\d)"', "<row"))
    whole = read(data)
    monkeypatch.setattr(limits, "SHEET_RUN_BYTES", chance.randrange(600, 1500))
    monkeypatch.setattr(limits, "WHOLE_SHEET_BYTES", 2000)
    monkeypatch.setattr(limits, "BLOCK_BYTES", 500)
    in_task_groups = read(data)
    assert len(whole.rows) == 29
    assert (in_task_groups.types, in_task_groups.rows) == (whole.types, whole.rows)
    assert in_task_groups["_line"] == whole["_line"]


def test_a_damaged_workbook_is_read_or_refused():
    chance, data = random.Random(1), workbook(s=[["a", "b"], [1, 2]])
    for _ in range(150):
        at = chance.randrange(len(data) - 700, len(data))
        result = read(data[:at] + bytes([chance.randrange(256)]) + data[at + 1 :], "a.xlsx")
        assert result.reading.unreadable or result.rows == [(1, 2)]


def parquet_of(values):
    buffer = io.BytesIO()
    pq.write_table(pa.table({"a": values}), buffer, store_schema=False)
    return buffer.getvalue()


def test_a_long_repeated_text_is_read_in_small_batches_up_to_a_limit(monkeypatch):
    data = parquet_of(pa.DictionaryArray.from_arrays([0] * 2000, ["x" * 10_000]))
    monkeypatch.setattr(limits, "BLOCK_BYTES", 100_000)
    (group,) = scan([source(data)], Expectation(), lambda _: len).groups
    assert sum(group.results) == 2000
    assert max(group.results) <= 20
    monkeypatch.setattr(limits, "ALWAYS_DECODED_BYTES", 1 << 20)
    monkeypatch.setattr(limits, "MAX_DECODING_RATIO", 100)
    assert "the limit" in refusal(data)


def test_a_vast_list_of_nothing_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "MAX_LIST_VALUES", 1000)
    assert "row group" in refusal(parquet_of([[None] * 100_000]))


def test_a_record_of_too_many_parts_is_refused(monkeypatch, tiny_blocks):
    monkeypatch.setattr(limits, "MAX_RECORD_PARTS", 100)
    record = '{"a":[' + "[]," * 500 + "[]]}"
    assert "line 2 starts a record of more" in refusal(f'{{"a":[]}}\n{record}\n', "a.jsonl")
    assert "more than 100 values" in refusal(f"[{record}]", "a.json")
    assert "more than 100 lines" in refusal("a,b\n" + "1,x\n" * 50 + '1,"' + "x\n" * 200 + '"\n')


def test_the_missing_fields_of_all_structs_count_together(monkeypatch):
    monkeypatch.setattr(limits, "MAX_BLOCK_CELLS", 1000)
    fields = "{" + ",".join(f'"k{n}":1' for n in range(9)) + "}"
    assert "cells a block" in refusal(f'{{"a":{fields},"b":{fields}}}\n' + "{}\n" * 99, "a.jsonl")


def test_irregular_text_reads_alike_in_small_pieces(monkeypatch):
    texts = {
        "a.csv": "a,b\n" + '1,5" nail\r\n\n2,"x\ny"\n3\n' * 20,
        "a.jsonl": '{"a":1}\r\n\nbroken\n{"a":2,"b":"x"}\n' * 20,
    }
    whole = {name: read(text, name).frame for name, text in texts.items()}
    monkeypatch.setattr(limits, "SLOW_PIECE_BYTES", 7)
    monkeypatch.setattr(limits, "JSON_RECORDS", 7)
    for name, text in texts.items():
        assert read(text, name).frame.equals(whole[name])
    assert refusal(texts["a.csv"] + '4,"x\n5,y"\n').startswith("line 102 opens")
