"""Rows that cannot be ranked, and what quarantine keeps of a row that may have slipped."""

import io

import polars as pl
import pytest

QUARANTINE = "on_failure: quarantine\nquarantine_limit: 1\n"
UPSERT = QUARANTINE + "load: upsert\nkey: id\norder_by: n\n"
NAN, INFINITY = float("nan"), float("inf")


def quarantined(box):
    return pl.read_parquet(box.root / "lake/quarantine/f/*.parquet")


@pytest.mark.parametrize("format", ["csv", "parquet32", "jsonl"])
def test_a_key_or_order_that_is_not_finite_is_a_bad_row(box, format):
    kind = "float" if format == "parquet32" else "double"
    box.feed("f", UPSERT + f"columns: {{id: {kind}, n: {kind}}}")
    rows = [(1, NAN), (1, INFINITY), (1, 2), (NAN, 1), (-INFINITY, 1), (0.0, 1), (-0.0, 2)]
    dtype = pl.Float32 if kind == "float" else pl.Float64
    frame, data = pl.DataFrame(rows, {"id": dtype, "n": dtype}, orient="row"), io.BytesIO()
    writers = {"csv": frame.write_csv, "jsonl": frame.cast(pl.String).write_ndjson}
    writers.get(format, frame.write_parquet)(data)
    box.drop(f"f/1.{format.removesuffix('32')}", data.getvalue())
    box.catch_up("f")
    assert repr(box.rows("f", "id", "n")) == "[(0.0, 2.0), (1.0, 2.0)]"
    assert quarantined(box)["_reasons"].explode().to_list() == [
        f"{name} is not a finite number" for name in ("n", "n", "id", "id")
    ]


def test_an_order_of_nan_holds_the_file_by_default(box):
    box.feed("f", "load: upsert\nkey: id\norder_by: n")
    box.drop("f/1.csv", "id,n\n1,NaN\n1,2\n")
    assert "line 2: n is not a finite number" in box.catch_up("f")["1.csv"].reasons[0].message


def test_a_derived_order_and_a_filtered_rows_order_must_be_finite_too(box):
    box.feed("f", UPSERT + "derive: {n: sqrt(x)}\nwhere: st = 'open'")
    box.drop("f/1.csv", "id,x,st\n1,-1,open\n1,4,open\n1,-1,Planted\n")
    delivery = box.catch_up("f")["1.csv"]
    assert (delivery.loaded, delivery.quarantined, delivery.filtered) == (1, 2, 0)
    assert box.rows("f", "id", "n") == [(1, 2.0)]
    assert box.files_holding("Planted") == []


@pytest.mark.parametrize(
    ("row", "value"),
    [
        ("planted@example.com,x,,,,", "planted@"),  # into the first column
        ("b,x,54321,,,", "54321"),  # a small number
        ("b,x,,,,planted@hidden.org", "hidden.org"),  # under a mask that shows a part
        (",1,,,,planted@hidden.org", "hidden.org"),  # fits every type, but has no key
        ("planted@example.com,-1,,,,", "planted@"),  # fits every type, but fails a rule
    ],
)
def test_quarantine_keeps_no_masked_value_that_slipped(box, row, value):
    box.feed(
        "f",
        UPSERT + "columns: {n: int, qty: int}\nmask: {email: hash, pay: redact, work: domain}\n"
        'rules: Rules = [ ColumnValues "n" > 0 ]',
    )
    good = "".join(f"{id},1,1,a@example.com,12345,a@example.com\n" for id in "acd")
    box.drop("f/1.csv", f"id,n,qty,email,pay,work\n{good}{row}\n")
    box.catch_up("f")
    assert quarantined(box)["_line"].to_list() == [5]
    assert value not in repr(quarantined(box).drop("_loaded_at").rows())
    assert value.isdecimal() or box.files_holding(value) == []
