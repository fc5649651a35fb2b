"""Columns from a file's name, and the user's own reader and transform, through whole runs."""

import gzip
from datetime import date

import pytest

from lake_assets.reading import limits
from lake_assets_tests.backups import named_command

NAME = "source: {name: '^POL_(?P<BusinessDate>[0-9-]{10})', archive: done, overwrites: append}"
HOOKS = """
import polars as pl

def read(stream):
    for line in stream.read().decode().split("~"):
        if line.strip():
            tag, *cells = line.strip().split("*")
            yield pl.DataFrame({"Tag": [tag], "qty": [int(cells[0])], "note": cells[1:] or [None]})

def double(frame):
    return frame.with_columns(twice=pl.col("qty") * 2).rename({"n": "name"})

def unpivot(frame):
    return frame.unpivot(index="id", variable_name="month").filter(pl.col("value") > 0)

def expose(frame):
    return frame.select("id", email=pl.col("a") + "@" + pl.col("b"))

def fail(frame):
    raise ValueError(frame.rows())

def lazy_failure(frame):
    return frame.lazy().select(pl.col("n").cast(pl.Int64))

def forget(frame):
    frame.head()

def objects(frame):
    return frame.with_columns(pl.Series("n", [object()], pl.Object))
"""


@pytest.fixture
def hooked(box):
    (box.root / "hooks.py").write_text(HOOKS)
    return box


def test_the_same_bytes_under_another_date_are_a_new_delivery(box):
    box.feed("f", NAME)
    for name in ("2024-01-01", "2024-01-02", "2024-01-02 (copy)"):
        box.drop(f"f/POL_{name}.csv", "id\n1\n")
    box.lake("run")
    box.drop("f/POL_2024-01-01.csv", "id\n2\n")
    box.drop("f/other.csv", "id\n3\n")
    assert "does not match source.name" in box.lake("run", code=1).output
    rows = [(1, date(2024, 1, 1)), (1, date(2024, 1, 2)), (2, date(2024, 1, 1))]
    assert box.rows("f", "id", "business_date") == rows
    box.lake("rebuild", "f", code=1)
    assert box.rows("f", "id", "business_date") == rows


def test_a_file_with_no_header_has_no_field_for_its_name_but_one_that_derive_replaces(box):
    box.feed(
        "f",
        """
        source: {header: false, name: '(?P<day>[0-9]+)'}
        columns: {day: int, id: int, name: string, size: int}
        derive: {name: upper(name), size: length(name)}
        """,
    )
    box.drop("f/7.csv", "1,ab\n")
    box.lake("run")
    assert box.rows("f", "day", "id", "name", "size") == [(7, 1, "AB", 2)]


def test_a_column_from_the_name_may_be_the_only_one_that_is_masked(box):
    box.feed("f", "source: {name: '(?P<client>[a-z]+)'}\nmask: {client: redact}")
    box.drop("f/acme.csv", "id,item\n1,pen\n")
    box.lake("run")
    assert box.rows("f", "id", "client") == [(1, "**********")]


def test_a_reader_gets_the_unpacked_bytes_and_its_rows_are_judged_and_masked(hooked):
    rules = 'rules: Rules = [ ColumnValues "qty" > 0 ]\non_failure: quarantine'
    hooked.feed("f", f"source: {{reader: 'hooks.py:read'}}\nmask: {{note: redact}}\n{rules}")
    hooked.drop("f/a.edi.gz", gzip.compress(b"PO*1~PO*2*Planted~PO*-3~"))
    hooked.lake("run")
    assert hooked.rows("f", "tag", "qty", "note") == [("PO", 1, None), ("PO", 2, "**********")]
    assert hooked.files_holding("Planted") == []


def test_a_transform_sees_typed_rows_and_bad_ones_pass_by_it(hooked):
    hooked.feed(
        "f", "transform: hooks.py:double\ncolumns: {qty: int, n: string}\non_failure: quarantine"
    )
    for number in (1, 2):
        hooked.drop(f"f/{number}.csv", f"qty,n\nx,a\n{number},007\n3,b\n")
        hooked.lake("run")
    assert hooked.rows("f", "twice", "name") == [(2, "007"), (4, "007"), (6, "b"), (6, "b")]
    assert [row["_line"] for row in hooked.json("show", "f", "1.csv")["failing_rows"]] == [2]
    assert hooked.alerts("drift") == []


def test_a_transform_may_add_and_drop_rows_over_many_blocks(hooked, monkeypatch):
    for name in ("BLOCK_BYTES", "PIECE_BYTES", "SAMPLE_BYTES"):
        monkeypatch.setattr(limits, name, 2000)
    hooked.feed("f", "transform: hooks.py:unpivot\nrules: Rules = [ RowCount = 1500 ]")
    rows = [f"{id},{id % 2},{1.5 if id == 999 else 1}\n" for id in range(1000)]
    hooked.drop("f/a.csv", "id,jan,feb\n" + "".join(rows))
    hooked.lake("run")
    table = hooked.delta("f")
    assert (table["_row"].n_unique(), table["value"].sum()) == (1500, 1500.5)


def test_detectors_and_masks_see_what_a_transform_returns(hooked):
    hooked.feed("f", "transform: hooks.py:expose")
    hooked.drop("f/a.csv", "id,a,b\n1,planted,example.com\n")
    assert "column email has no mask" in hooked.lake("run", code=1).output
    hooked.feed("f", "transform: hooks.py:expose\nmask: {email: domain}")
    hooked.lake("retry", "f")
    assert hooked.rows("f", "email") == [("example.com",)]
    assert hooked.files_holding("planted") == []


@pytest.mark.parametrize(
    ("setting", "said"),
    [
        ("transform: hooks.py:fail", "hooks.py:fail raised ValueError at line 20 on a.csv"),
        ("transform: hooks.py:lazy_failure", "hooks.py:lazy_failure raised"),
        ("transform: hooks.py:forget", "gave NoneType, not a data frame"),
        ("transform: hooks.py:objects", "gave a column of Python objects"),
        ("transform: hooks.py:dubble", "Did you mean `double`?"),
        ("transform: gone.py:f", "there is no file gone.py"),
        ("source: {reader: 'hooks.py:read'}", "hooks.py:read raised IndexError"),
        ("source: {format: custom}", "`reader`"),
    ],
)
def test_a_hooks_error_is_the_users_and_quotes_no_row(hooked, caplog, setting, said):
    hooked.feed("f", setting)
    hooked.drop("f/a.csv", "n\nPlanted\n")
    output = hooked.lake("run", code=2).output
    assert said in output and "Planted" not in output + caplog.text
    assert hooked.files_holding("Planted") == []
    hooked.feed("f")
    hooked.lake("run")


def test_a_hooks_code_is_part_of_the_fingerprint_and_of_how_keys_are_made(hooked):
    hooked.feed("f", "transform: hooks.py:double\nload: upsert\nkey: twice")
    hooked.drop("f/a.csv", "qty,n\n1,a\n")
    hooked.lake("run")
    before = hooked.context("f").fingerprint
    (hooked.root / "hooks.py").write_text(HOOKS + "# a comment\n")
    assert hooked.context("f").fingerprint == before
    (hooked.root / "hooks.py").write_text(HOOKS.replace("* 2", "* 3"))
    assert hooked.context("f").fingerprint != before
    hooked.lake(*named_command(hooked.lake("run", code=2)))
    assert hooked.rows("f", "twice") == [(3,)]
