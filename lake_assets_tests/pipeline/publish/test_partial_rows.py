"""Rows that lack their order, their values or their partition."""

from lake_assets.pipeline.review import decisions
from lake_assets_tests.pipeline.support import UPSERT, deliver, why


def test_history_of_a_snapshot_that_lacks_order_by(box):
    box.drop("full/a.csv", "id,v\n1,a\n")
    feed = "load: cdc\nkey: id\norder_by: t\nhistory: true\n"
    box.feed("f", feed := feed + "source: {full_load: {path: landing/full}}")
    box.catch_up("f")
    deliver(box, feed, "op,id,v,t\nU,1,b,5\n")
    assert box.rows("f_history", "v", "_valid_from", "_valid_to") == [
        ("a", None, 5),
        ("b", 5, None),
    ]


def test_a_file_of_bare_json_deletes_drops_no_column(box):
    feed = 'load: cdc\nkey: id\nmask: {v: hash}\nrules: Rules = [ IsComplete "v" ]'
    inserts = '{"op": "I", "id": 1, "v": "a"}\n{"op": "I", "id": 2, "v": "b"}\n'
    assert deliver(box, feed, inserts, '{"op": "D", "id": 1}\n', suffix="jsonl").state == "loaded"
    assert deliver(box, feed, '{"op": "U", "id": 2}\n', suffix="jsonl").state == "held"
    assert box.rows("f", "id") == [(2,)]


def test_an_empty_partition_value_is_no_key(box):
    assert "the key p is NULL" in why(
        deliver(box, "load: upsert\nkey: [id, p]\npartition_by: p", 'id,p\n1,""\n2,a\n')
    )


def test_kept_values_stay_when_the_marker_setting_goes(box):
    deliver(box, UPSERT + "source: {unchanged: '?'}", "id,v\n1,big\n", "id,v\n1,?\n", "id,v\n2,x\n")
    box.feed("f", UPSERT)
    box.decide("f", decisions.propose_unload, "3.csv")
    assert box.rows("f", "id", "v") == [(1, "big")]
