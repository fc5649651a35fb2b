"""A file that is cut into splits gives the rows, lines and types of the whole. Needs no Spark."""

import gzip
import io
import json
import random

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from lake_assets.errors import FileChanged
from lake_assets.reading import limits
from lake_assets.reading.inputs import Expectation, Input, RawFile
from lake_assets.reading.settings import ReadSettings
from lake_assets.reading.splitting.split_input import count_splits
from lake_assets.reading.splitting.split_points import splits_of
from lake_assets_tests.reading.support import raw, read_all, source

NOTHING = Expectation()


def here(task, items):
    return [task(item) for item in items]


def same_as_whole(input, size):
    """Returns the reading, and the number of splits."""
    parts = splits_of([input], NOTHING, size, here)[input.id]
    split_input = count_splits([(input, parts)], NOTHING, here)[input.id]
    blocks = None
    while not split_input.reading(here).unreadable and blocks is None:
        blocks = split_input.results(
            [s.try_types(split_input.profile, lambda b: b) for s in split_input.splits]
        )
    reading, whole = split_input.reading(here), read_all([input])[input.id]
    for field in ("unreadable", "columns", "read_as", "rows", "layout", "nulled"):
        assert getattr(reading, field) == getattr(whole.reading, field)
    if blocks:
        assert_frame_equal(pl.concat(blocks), whole.frame)
    if whole.reading.trailer is not None:
        assert_frame_equal(reading.trailer, whole.reading.trailer)
    return reading, len(parts)


@pytest.mark.parametrize("seed", range(25))
def test_no_cut_breaks_a_record(seed):
    chance = random.Random(seed)
    end = chance.choice(["\n", "\r\n", "\r"])
    cells = ["plain", "", '""', '5" nail', '"a,b"', '"say ""hi"""', "é", "too,many"]
    cells += [f'"two{end}lines"', f'"{end}""{end}"', '"' + f"7,looks like,a row{end}" * 12 + '"']
    rows = [f"{n},{chance.choice(cells)},{chance.choice(cells)}" for n in range(60)]
    rows = [row + end * (chance.random() < 0.1) for row in rows]
    text = chance.choice(["", "\ufeff"]) + end.join(["id,a,b", "0,x,y", *rows])
    text, size = text + end * (seed % 3), chance.randrange(90, 500)
    assert "opens a quote" in same_as_whole(source(text), size)[0].unreadable
    reading, splits = same_as_whole(source(text, multiline=True), size)
    assert reading.rows == 61
    assert splits > 3


@pytest.mark.parametrize(
    ("early", "late", "kind"),
    [
        ("1", "1.5", "double"),
        ("1", "word", "string"),
        ("", "7", "bigint"),
        ("N/A", "7", "bigint"),
        ("1.5", "N/A", "double"),
        ("1", "007", "string"),
        ("9007199254740993", "0.5", "decimal"),
        ("03/04/2024", "25/04/2024", "date"),
        ("2024-01-01", "2024-01-01 10:00:00", "timestamp"),
    ],
)
def test_the_whole_file_decides_a_type(early, late, kind):
    rows = [f"{n},{early if n < 90 else late},x" for n in range(100)]
    reading, _ = same_as_whole(source("\n".join(["id,v,w", *rows])), 200)
    assert reading.read_as["v"].startswith(kind)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (b'80,"never closed,x', "line 82 opens a quote"),
        (b"80,caf\xe9,x", "line 82 has bytes that are not UTF-8"),
        (b"80,03/04/2024,x", "line 82"),
    ],
)
def test_a_refusal_names_the_line_in_the_whole_file(row, cause):
    rows = [row if n == 80 else b"%d,,x" % n for n in range(100)]
    reading, _ = same_as_whole(source(b"\n".join([b"id,v,w", *rows])), 100)
    assert cause in reading.unreadable


def test_title_rows_and_a_trailer_before_blank_lines():
    rows = [f"{n};x;y" for n in range(100)]
    text = "\n".join(["Report", "", "id;a;b", *rows, "TRL;100"]) + "\n" * 500
    trailer = {"match": "^TRL", "columns": ["tag", "rows"]}
    reading, splits = same_as_whole(source(text, trailer=trailer), 150)
    assert (reading.rows, reading.trailer.row(0), splits > 3) == (100, ("TRL", 100), True)


def test_json_lines_with_a_late_field_and_broken_lines():
    lines = [json.dumps({"id": n} | ({"late": [n]} if n > 70 else {})) for n in range(100)]
    lines[30:60] = ["[not json"] * 29 + [""]
    reading, splits = same_as_whole(source("\n".join(lines), "a.jsonl"), 100)
    assert (reading.read_as, splits > 9) == ({"id": "bigint", "late": "array<bigint>"}, True)


def test_parquet_is_cut_between_row_groups():
    file = io.BytesIO()
    pl.DataFrame({"id": range(1000)}).write_parquet(file, row_group_size=100)
    reading, splits = same_as_whole(source(file.getvalue(), "a.parquet"), 300)
    assert (reading.rows, splits) == (1000, 10)


ROWS = "id,a,b\n" + "".join(f"{n},x,y\n" for n in range(200))


@pytest.mark.parametrize(
    "input",
    [
        source(gzip.compress(ROWS.encode())),
        source(ROWS.encode("utf-16"), encoding="utf-16"),
        source(json.dumps([{"id": n} for n in range(200)], indent=1), "a.json"),
        source(b"PAR1\x15" + bytes(500), "a.parquet"),
    ],
)
def test_what_cannot_be_cut_is_one_share(input):
    assert same_as_whole(input, 100)[1] == 1


def test_a_line_past_the_limit_is_left_to_the_reader(monkeypatch):
    monkeypatch.setattr(limits, "MAX_RECORD_BYTES", 1000)
    assert len(splits_of([source(ROWS + "x" * 400_000)], NOTHING, 100_000, here)[1]) == 1


def test_the_files_of_a_folder_are_numbered_as_one_and_named_in_a_refusal():
    files = [raw(ROWS, "a.csv"), raw("id,a,b\n1,x,y\n", "b.csv"), raw(ROWS, "c.csv")]
    assert same_as_whole(Input(1, tuple(files), ReadSettings()), 500)[0].rows == 401
    files[2] = raw(ROWS + '1,"open\n2,x,y\n', "c.csv")
    reading, _ = same_as_whole(Input(1, tuple(files), ReadSettings()), 500)
    assert reading.unreadable.startswith("c.csv: line 202")


def test_a_file_that_changes_between_the_passes():
    content = [ROWS.encode()]
    file = RawFile("a.csv", len(ROWS), lambda: io.BytesIO(content[0]))
    input = Input(1, (file,), ReadSettings())
    split_input = count_splits([(input, splits_of([input], NOTHING, 500, here)[1])], NOTHING, here)[
        1
    ]
    content[0] = content[0][:-50]
    with pytest.raises(FileChanged):
        split_input.splits[-1].try_types(split_input.profile, len)
