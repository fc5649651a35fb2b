"""In a keyed feed, a row that `where` leaves out ends its key's earlier row."""

import polars as pl
import pytest

from lake_assets.defs import metadata
from lake_assets.pipeline.review import approvals, decisions

OPEN = "key: id\nwhere: st = 'open'\n"
UPSERT = "load: upsert\n" + OPEN


def load(box, name, text):
    box.drop(f"f/{name}.csv", text)
    return box.catch_up("f")[f"{name}.csv"]


@pytest.mark.parametrize("mode", ["upsert", "cdc"])
def test_it_ranks_like_a_delete(box, mode):
    box.feed("f", f"load: {mode}\n{OPEN}order_by: n\nhistory: true")
    head = "op,id,n,st\n"
    load(box, 1, head + "".join(f"I,{id},5,open\n" for id in range(1, 12)))
    delivery = load(box, 2, head + "U,1,7,closed\nU,2,3,closed\nU,3,,closed\nU,,9,closed\n")
    assert (delivery.rows, delivery.loaded, delivery.filtered) == (4, 0, 4)
    assert box.rows("f", "id", "n").count((2, 5)) == 1
    assert {id for (id,) in box.rows("f", "id")} == {2, *range(4, 12)}
    load(box, 3, head + "U,1,6,open\nU,3,8,open\n")
    assert {id for (id,) in box.rows("f", "id")} == set(range(2, 12))
    versions = box.rows("f_history", "id", "_valid_from", "_valid_to")
    assert [v for v in versions if v[0] in (1, 3)] == [
        (1, 5, 6),
        (1, 6, 7),
        (3, 5, 5),
        (3, 8, None),
    ]


def test_an_upsert_feed_keeps_a_column_called_op(box):
    box.feed("f", UPSERT)
    load(box, 1, "id,op,st\n1,D,open\n2,D,open\n1,D,open\n2,I,closed\n")
    assert box.rows("f", "id", "op") == [(1, "D")]


def test_only_its_masked_key_is_stored_and_it_shows_as_no_row(box):
    box.feed("f", UPSERT + "mask: {id: hash}")
    load(box, 1, "id,st,note\nPlantedkey,open,a\nb,open,b\n")
    load(box, 2, "id,st,note\nPlantedkey,Plantedstate,Plantednote\n")
    assert box.rows("f", "note") == [("b",)]
    assert box.files_holding("Planted") == []
    assert pl.read_parquet(box.root / "lake/curated/f/*.parquet").height == 2
    shown = metadata.curated(box.context("f")) | metadata.preview(box.context("f"))
    assert shown["dagster/row_count"] == 2 and "open" in str(shown["preview"])


def test_a_personal_key_holds_the_file_though_its_row_is_left_out(box):
    box.feed("f", UPSERT)
    assert load(box, 1, "id,st\na,open\n219-09-9999,closed\n").state == "held"
    assert box.files_holding("219-09-9999") == []


def test_it_survives_widening_and_rebuilding_and_goes_with_its_delivery(box):
    box.feed("f", UPSERT)
    load(box, 1, "id,st\n1,open\n2,open\n")
    load(box, 2, "id,st\n1,closed\n")
    load(box, 3, "id,st\nx,open\n")
    box.decide("f", approvals.propose_approval, None, {})
    assert box.rows("f", "id") == [("2",), ("x",)]
    box.lake("rebuild", "f", "--yes")
    assert box.rows("f", "id") == [("2",), ("x",)]
    box.lake("unload", "f", "2.csv", "--yes")
    assert box.rows("f", "id") == [("1",), ("2",), ("x",)]


def test_a_quarantined_row_that_a_retry_leaves_out_ends_its_key(box):
    feed = "load: upsert\nkey: id\non_failure: quarantine\n"
    feed += 'rules: Rules = [ ColumnValues "n" > 0 ]\n'
    box.feed("f", feed)
    load(box, 1, "id,n\n1,1\n2,2\n1,-1\n")
    box.feed("f", feed + "where: n = 1")
    delivery = box.decide("f", decisions.propose_retry, None)["1.csv"]
    assert (delivery.loaded, delivery.quarantined, delivery.filtered) == (2, 0, 1)
    assert box.rows("f", "id") == [(2,)]


def test_a_row_that_leaves_the_filtered_column_unchanged_keeps_its_verdict(box):
    box.feed("f", UPSERT + "source: {unchanged: same}")
    load(box, 1, "id,st,v\n1,open,a\n2,open,b\n3,open,c\n4,open,d\n")
    load(box, 2, "id,st,v\n1,same,A\n2,closed,same\n3,closed,same\n4,closed,D\n")
    load(box, 3, "id,st,v\n2,same,B\n3,open,same\n4,open,same\n5,same,e\n")
    assert box.rows("f", "id", "st", "v") == [(1, "open", "A"), (3, "open", "c"), (4, "open", None)]


def test_a_row_that_gives_where_only_some_of_its_values_is_bad(box):
    box.feed("f", "load: upsert\nkey: id\nwhere: st = v\nsource: {unchanged: same}")
    load(box, 1, "id,st,v\n1,a,a\n")
    assert "`where` reads unchanged" in load(box, 2, "id,st,v\n1,same,a\n").reasons[0].message
    assert box.rows("f", "id") == [(1,)]
