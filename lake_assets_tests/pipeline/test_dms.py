"""Files as AWS DMS names and deletes them."""

import pytest

FEED = "source: {format: dms}\nkey: id\ncolumns: {id: int, v: string}"


@pytest.mark.parametrize("name", ["SEGMENT1_LOAD00000001", "p2024-LOAD0000000A", "LOAD00000001_2"])
def test_a_parallel_loads_snapshot_ranks_below_the_changes(box, name):
    box.feed("f", FEED)
    box.drop(f"f/{name}.csv", "1,old\n2,old\n")
    box.drop("f/20240101-000000001.csv", "U,1,new\nD,2,\n")
    box.lake("run")
    assert box.rows("f", "id", "v") == [(1, "new")]


def test_a_truncate_alerts_once_and_its_rows_can_be_unloaded(box):
    box.feed("f", FEED)
    files = [box.drop("f/LOAD00000001.csv", "1,a\n"), box.drop("f/20240101-1.csv", "I,2,b\n")]
    box.lake("run")
    for path in files:
        path.unlink()
    box.drop("f/20240102-1.csv", "I,3,c\n")
    assert "`lake unload f --missing`" in box.lake("run").stderr
    box.lake("run")
    assert len(box.alerts("missing")) == 1
    box.lake("unload", "f", "--missing", "--yes")
    assert box.rows("f", "id") == [(3,)]
