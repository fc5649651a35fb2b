"""Files as AWS DMS names and deletes them."""

import re

import pytest

from lake_assets.pipeline.discover import listing
from lake_assets.pipeline.review import approvals
from lake_assets.pipeline.review.rebuild import propose_rebuild
from lake_assets.pipeline.validate import breaking_changes
from lake_assets_tests.pipeline.support import DMS, deliver

FEED = "source: {format: dms}\nkey: id\ncolumns: {id: int, v: string}"


@pytest.mark.parametrize("name", ["SEGMENT1_LOAD00000001", "p2024-LOAD0000000A", "LOAD00000001_2"])
def test_a_parallel_loads_snapshot_ranks_below_the_changes(box, name):
    box.feed("f", FEED)
    box.drop(f"f/{name}.csv", "1,old\n2,old\n")
    box.drop("f/20240101-000000001.csv", "U,1,new\nD,2,\n")
    box.lake("run")
    assert box.rows("f", "id", "v") == [(1, "new")]


@pytest.mark.parametrize("source", ["", ", archive: done"])
def test_a_truncate_alerts_once_and_its_rows_can_be_unloaded(box, source):
    box.feed("f", FEED.replace("dms", f"dms{source}"))
    files = [box.drop("f/LOAD00000001.csv", "1,a\n"), box.drop("f/20240101-1.csv", "I,2,b\n")]
    box.lake("run")
    for path in files:
        path.unlink(missing_ok=True)
    box.drop("f/20240102-1.csv", "I,3,c\n")
    box.lake("run")
    box.lake("run")
    [alert] = box.alerts("missing")
    assert "`lake unload f --missing`" in alert["message"]
    box.lake("unload", "f", "--missing", "--yes")
    assert box.rows("f", "id") == [(3,)]


def test_a_reload_keeps_the_snapshot_files_that_did_not_change(box):
    box.feed("f", DMS + "source: {format: dms, archive: done}")
    for first in ("1,a\n", "1,b\n"):
        box.drop("f/LOAD00000001.csv", first)
        box.drop("f/LOAD00000002.csv", "2,a\n")
        box.catch_up("f")
    box.decide("f", approvals.propose_approval, None, {})
    assert box.rows("f", "id", "v") == [(1, "b"), (2, "a")]


def test_headerless_files_from_before_a_column_was_added_still_read(box):
    box.drop("f/LOAD00000001.csv", "1,a\n2,b\n")
    deliver(box, "source: {format: dms}\n" + DMS, "U,2,c\n")
    deliver(
        box, f"source: {{format: dms}}\n{DMS}  w: {{type: string, required: false}}", "U,1,a,x\n"
    )
    box.decide("f", propose_rebuild)
    assert box.rows("f", "id", "v", "w") == [(1, "a", "x"), (2, "c", None)]


def test_a_parallel_load_that_format_1_took_for_changes_stops_the_feed(box, monkeypatch):
    with monkeypatch.context() as as_in_format_1:
        as_in_format_1.setattr(listing, "_DMS_FULL_LOAD", re.compile("LOAD"))
        as_in_format_1.setattr(breaking_changes, "key_settings", lambda settings: {})
        box.feed("f", FEED)
        box.drop("f/SEGMENT1_LOAD00000001.csv", "I,1,old\n")
        box.drop("f/20240101-000000001.csv", "U,1,new\n")
        box.lake("run")
    assert "lake rebuild f" in box.lake("run", code=2).stderr
    box.lake("rebuild", "f")
    assert box.rows("f", "v") == [("new",)]
