"""Change data capture, history, partitions and corrections."""

import io
import os
from datetime import UTC, date, datetime

import deltalake
import duckdb
import polars as pl
import pytest

from lake_assets.admin.maintain import maintain
from lake_assets.pipeline.publish.delta_table import DeltaTable
from lake_assets.pipeline.review import approvals, decisions

CDC = "load: cdc\nkey: id\n"
DMS = "source: {format: dms}\nkey: id\ncolumns: {id: int, v: string}\n"


def deliver(box, feed, files):
    box.feed("f", feed)
    for name, content in files.items():
        box.drop(f"f/{name}", content)
        deliveries = box.catch_up("f")
    return deliveries


def test_a_bare_delete_passes_column_rules_and_filters_and_is_not_revived(box):
    feed = CDC + "order_by: t\nwhere: v != 'test'\nrules: Rules = [ IsComplete \"v\" ]"
    files = {
        "2.csv": "Op,id,t,v\nI,7,5,a\nI,8,5,a\n",
        "3.csv": "Op,id,t,v\nD,7,,\n",
        "1.csv": "Op,id,t,v\nU,7,4,late\n",
    }
    assert {d.state for d in deliver(box, feed, files).values()} == {"loaded"}
    assert box.rows("f", "id", "v") == [(8, "a")]
    assert "op" not in box.delta("f").columns


def test_ties_go_by_file_then_row_under_a_composite_key(box):
    feed = "load: cdc\nkey: [shop, id]\norder_by: t"
    header = "op,shop,id,t,v\n"
    deliver(
        box,
        feed,
        {
            "1.csv": header + "I,a,1,1,x\nI,b,1,1,x\nU,b,1,1,y\nI,c,1,1,x\nD,c,1,1,\n",
            "2.csv": header + "u,a,1,1,z\n",
        },
    )
    assert box.rows("f", "shop", "id", "v") == [("a", 1, "z"), ("b", 1, "y")]


@pytest.mark.parametrize("row", ["X,1,1", "U,,1", "U,1,"])
def test_a_row_that_cannot_be_placed_is_bad(box, row):
    (reason,) = deliver(box, CDC + "order_by: t", {"1.csv": f"op,id,t\nI,2,1\n{row}\n"})[
        "1.csv"
    ].reasons
    assert reason.kind == "quality" and "line 3" in reason.message


def test_changes_whose_op_has_another_name_are_not_taken_for_inserts(box):
    assert deliver(box, CDC, {"1.csv": "action,id\nD,1\nI,2\n"})["1.csv"].state == "held"
    box.feed("f", CDC + "columns: {op: {from: action}}")
    box.decide("f", decisions.propose_retry)
    assert box.rows("f", "id") == [(2,)]


def test_a_marker_keeps_the_old_value(box):
    files = {
        "1.csv": "op,id,n,body\nI,1,1,long\n",
        "2.csv": "op,id,n,body\nU,1,2,?\nU,1,?,?\nI,2,1,?\n",
    }
    deliver(box, CDC + "source: {unchanged: '?'}", files)
    assert box.rows("f", "id", "n", "body") == [(1, 2, "long"), (2, 1, None)]


def test_dms_csv_with_a_reload(box):
    box.feed("f", DMS)
    box.drop("f/20240101-1000000000.csv", "U,1,b\nD,2,\nI,4,d\n")
    box.drop("f/LOAD00000009.csv", "1,a\n2,a\n")
    stale = box.drop("f/LOAD0000000A.csv", "3,NULL\n")
    box.catch_up("f")
    assert box.rows("f", "id", "v") == [(1, "b"), (3, None), (4, "d")]
    stale.unlink()
    box.drop("f/20240101-1100000000.csv", "U,1,before the reload\n")
    box.drop("f/LOAD00000009.csv", "1,new\n2,new\n")
    box.drop("f/LOAD0000000B.csv", "5,new\n")
    box.drop("f/20240102-1000000000.csv", "U,2,after\n")
    assert [r.kind for r in box.catch_up("f")["LOAD00000009.csv"].reasons] == ["reload"]
    assert box.rows("f", "id", "v") == [(1, "b"), (3, None), (4, "d")]
    box.lake("approve", "f", "--yes")
    assert box.rows("f", "id", "v") == [(1, "new"), (2, "after"), (5, "new")]


def test_dms_parquet_whose_snapshot_is_stamped_later_than_a_change(box):
    def parquet(**columns):
        pl.DataFrame(columns).write_parquet(buffer := io.BytesIO())
        return buffer.getvalue()

    files = {
        "2024/01/20240101-1.parquet": parquet(
            Op=["U"], t=["2024-01-01 09:00:00.000000"], id=[1], v=["b"]
        ),
        "LOAD00000001.parquet": parquet(
            t=["2024-01-01 10:00:00.000000"] * 2, id=[1, 2], v=["a", "a"]
        ),
    }
    deliver(box, "source: {format: dms}\nkey: id\norder_by: t\nhistory: true", files)
    assert box.rows("f", "id", "v") == [(1, "b"), (2, "a")]
    assert box.delta("f_history").filter(pl.col("_valid_to") < pl.col("_valid_from")).is_empty()


def test_a_snapshot_with_a_header_kept_apart_from_headerless_changes(box):
    box.drop("full/export.csv", "V,ID\na,1\na,2\n")
    source = "source: {header: false, full_load: {path: landing/full}}\n"
    deliver(
        box, CDC + source + "columns: {op: string, id: int, v: string}", {"1.csv": "U,1,b\nD,2,\n"}
    )
    assert box.rows("f", "id", "v") == [(1, "b")]


def test_history_places_a_late_version_between_its_neighbours(box):
    files = {
        "1.csv": "op,id,t,v\nI,1,2024-01-01,a\nU,1,2024-01-03,c\nD,1,2024-01-04,\n",
        "2.csv": "op,id,t,v\nU,1,2024-01-02,b\nI,1,2024-01-09,d\n",
    }
    deliver(box, CDC + "order_by: t\nhistory: true", files)
    assert box.rows("f_history", "v", "_valid_from", "_valid_to", "_is_current") == [
        ("a", date(2024, 1, 1), date(2024, 1, 2), False),
        ("b", date(2024, 1, 2), date(2024, 1, 3), False),
        ("c", date(2024, 1, 3), date(2024, 1, 4), False),
        ("d", date(2024, 1, 9), None, True),
    ]


def test_partition_values_stay_text_and_a_row_can_move(any_box):
    values = ["a b/../%41", "é=#?", "x" * 300, None]
    first = pl.DataFrame({"id": range(4), "p": values}).write_csv()
    deliver(
        any_box,
        "load: upsert\nkey: id\npartition_by: p",
        {"1.csv": first, "2.csv": "id,p\n0,moved\n1,é=#?\n"},
    )
    assert any_box.rows("f", "id", "p") == list(enumerate(["moved", *values[1:]]))
    assert any_box.json("query", "select id from f where p = 'é=#?'") == [{"id": 1}]
    any_box.feed("f", "load: upsert\nkey: id")
    any_box.catch_up("f")
    assert DeltaTable(any_box.services().storage, "f").partition_by == ()
    assert len(any_box.rows("f", "id")) == 4


def test_a_change_rewrites_only_the_files_that_hold_its_keys(box):
    files = {f"{n}.csv": "id,v\n" + "".join(f"{n}{i},old\n" for i in range(9)) for n in (1, 2, 3)}
    deliver(box, "load: upsert\nkey: id", files)
    before = {file.name for file in DeltaTable(box.services().storage, "f").files}
    deliver(box, "load: upsert\nkey: id", {"4.csv": "id,v\n31,new\n"})
    after = {file.name for file in DeltaTable(box.services().storage, "f").files}
    assert len(before - after) == 1


def test_a_second_reader_sees_the_same_rows_at_reader_version_1(box):
    files = {
        "1.csv": "id,at_time\n1,2024-01-01 10:00:00.000001\n2,\n",
        "2.csv": "id,at_time,w\n2,2024-06-01T00:00:00+02:00,x\n",
    }
    deliver(box, "load: upsert\nkey: id", files)
    expected = [
        (1, datetime(2024, 1, 1, 10, 0, 0, 1, UTC), None),
        (2, datetime(2024, 5, 31, 22, tzinfo=UTC), "x"),
    ]
    folder = box.root / "lake/delta/f"
    assert deltalake.DeltaTable(folder).protocol().min_reader_version == 1
    # The protocol read by hand in DuckDB, with no code of delta-rs's.
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as reader:
        log = f"read_ndjson('{folder}/_delta_log/*.json', union_by_name=true)"
        live = reader.sql(
            f"select add.path from {log} where add is not null except select remove.path from {log}"
        )
        paths = [str(folder / path) for (path,) in live.fetchall()]
        rows = reader.read_parquet(paths, union_by_name=True).select("id, at_time, w").order("id")
        assert rows.fetchall() == box.rows("f", "id", "at_time", "w") == expected


def test_an_edit_that_changes_meaning_stops_the_feed_until_it_is_rebuilt(box):
    deliver(box, "", {"1.csv": "id,v\n1,a\n", "2.csv": "id,v\n1,b\n"})
    box.feed("f", "load: upsert\nkey: id")
    assert "load was append, is upsert" in box.lake("run", code=2).stderr
    original = box.root / "landing/f/1.csv"
    original.write_text("id,v\n1,z\n")
    assert "gone or changed: 1.csv" in box.lake("rebuild", "f", code=2).stderr
    assert box.delta("f").height == 2
    original.write_text("id,v\n1,a\n")
    box.lake("rebuild", "f")
    assert box.rows("f", "id", "v") == [(1, "b")]


def test_a_rebuild_keeps_decisions_and_the_old_tables_while_something_is_held(box):
    rules = 'rules: Rules = [ ColumnValues "n" > 0{} ]'
    deliver(box, rules.format(""), {"1.csv": "n\n-1\n", "2.csv": "n\n-2\n", "3.csv": "n\n30\n"})
    box.decide("f", approvals.propose_approval, "1.csv", {})
    box.decide("f", decisions.propose_rejection, "2.csv")
    box.feed("f", rules.format(', ColumnValues "n" < 10'))
    assert "rebuild is unfinished" in box.lake("rebuild", "f", code=1).stdout
    assert box.rows("f", "n") == [(-1,), (30,)]
    box.lake("reject", "f", "--yes")
    assert box.rows("f", "n") == [(-1,)]


def test_another_mask_key_stops_the_feed(box):
    deliver(box, "mask: {v: hash}", {"1.csv": "v\na\n"})
    (box.root / ".env").write_text("LAKE_MASK_KEY=another\n")
    assert "LAKE_MASK_KEY is another key" in box.lake("run", code=2).stderr


def test_maintain_compacts_and_vacuums_without_harming_curated_files(box):
    deliver(box, "", {f"{n}.csv": f"id\n{n}\n" for n in range(5)})
    curated = sorted(box.root.glob("lake/curated/f/*"))
    orphan = box.root / "lake/delta/f/00000001-lost.parquet"
    orphan.write_bytes(curated[0].read_bytes())
    os.utime(orphan, (1, 1))
    box.services().storage.write("_staging/f/00009999-lost.parquet", b"")
    box.services().storage.write(
        f"_staging/f/{box.context('f').state.head + 1:08}-lost.parquet", b""
    )
    report = box.json("maintain")["feeds"]["f"]
    assert (report["compacted"], report["vacuumed"], report["faults"]) == (5, 1, [])
    assert not orphan.exists() and len(list(box.root.glob("lake/_staging/f/*"))) == 1
    assert sorted(box.root.glob("lake/curated/f/*")) == curated
    box.decide("f", decisions.propose_unload, "2.csv")
    assert box.rows("f", "id") == [(0,), (1,), (3,), (4,)]


def test_reconciliation_sees_changes_behind_our_back_until_the_tables_are_rebuilt(box):
    deliver(box, "load: upsert\nkey: id", {"1.csv": "id,v\n1,a\n2,a\n"})
    deltalake.DeltaTable(box.root / "lake/delta/f").update(
        new_values={"v": "tampered"}, predicate="id = 1"
    )
    with duckdb.connect(box.root / "lake/warehouse.duckdb") as warehouse:
        warehouse.execute("insert into f select * from f where id = 2")
    box.drop("f/2.csv", "id,v\n3,a\n")
    complaints = box.lake("run", code=1).stderr
    assert "Delta table f was changed by something else" in complaints
    assert "warehouse table f has 4 rows, but the ledger expects 3" in complaints
    assert len(maintain(box.context("f")).faults) == 3
    box.lake("rebuild", "f", "--tables")
    assert maintain(box.context("f")).faults == []
    assert box.rows("f", "id", "v") == [(1, "a"), (2, "a"), (3, "a")]


def test_another_writers_compaction_is_no_fault(box):
    deliver(
        box,
        "load: upsert\nkey: id\npartition_by: p",
        {"1.csv": "id,p\n1,7\n", "2.csv": "id,p\n2,7\n"},
    )
    deltalake.DeltaTable(box.root / "lake/delta/f").optimize.compact()
    box.drop("f/3.csv", "id,p\n1,8\n")
    box.lake("run")
    assert box.rows("f", "id", "p") == [(1, 8), (2, 7)]


def test_deleted_tables_are_made_again(box):
    deliver(box, "", {"1.csv": "id\n1\n"})
    store = box.services().storage
    store.delete([file.name for file in store.list("delta")] + ["warehouse.duckdb"])
    box.lake("run")
    assert box.rows("f", "id") == [(1,)]


def test_a_hundred_thousand_updates(box):
    base = pl.DataFrame({"id": range(300_000)}).with_columns(v=0)
    change = pl.DataFrame({"id": range(0, 400_000, 4)}).with_columns(v=1)
    deliver(box, "load: upsert\nkey: id", {"1.csv": base.write_csv(), "2.csv": change.write_csv()})
    sql = "select count(*) n, count(distinct id) k, sum(v) v from f"
    expected = [{"n": 325_000, "k": 325_000, "v": 100_000}]
    assert box.json("query", sql) == box.json("query", "--warehouse", sql) == expected
