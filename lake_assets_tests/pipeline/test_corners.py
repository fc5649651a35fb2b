"""Features in combination, where a plain reading of each would lose, double or leak rows."""

import io
import os
from datetime import UTC, date, datetime

import polars as pl
import pytest

from lake_assets.engines import parquet
from lake_assets.errors import ConfigError, DataError
from lake_assets.pipeline import decide, log
from lake_assets.pipeline.rebuild import propose_rebuild
from lake_assets.services.storage.local import LocalStore
from lake_assets_tests.sandbox import step

UPSERT = "load: upsert\nkey: id\n"
DMS = "key: id\ncolumns:\n  id: int\n  v: string\n"


def deliver(box, feed, *contents, suffix="csv"):
    """Runs after each file, and gives the last delivery."""
    box.feed("f", feed)
    for content in contents:
        name = f"{len(box.lane('f').state.deliveries) + 1}.{suffix}"
        box.drop(f"f/{name}", content)
        last = box.catch_up("f")[name]
    return last


def why(delivery):
    return " ".join(reason.message for reason in delivery.reasons)


def test_a_decision_that_another_run_overtakes_is_void(box, monkeypatch):
    deliver(box, "source: {overwrites: replace}", "id\n1\n")
    lane = box.lane("f")
    proposal, place = propose_rebuild(lane), decide.place_files

    def overtaken(lane):
        box.drop("f/1.csv", "id\n2\n")
        box.catch_up("f")
        lane.refresh()
        place(lane)

    monkeypatch.setattr(decide, "place_files", overtaken)
    with pytest.raises(DataError, match="changed in the meantime"):
        decide.carry_out(lane, proposal, "tester", None)
    assert box.rows("f", "id") == [(2,)]


def test_a_rebuild_keeps_a_delivery_whose_name_a_new_file_has_taken(box):
    deliver(box, "source: {archive: done, overwrites: append}", "id\n1\n")
    box.drop("f/1.csv", "id\n2\n")
    box.decide("f", propose_rebuild)
    assert box.rows("f", "id") == [(1,), (2,)]


def test_a_run_under_the_old_feed_file_cannot_undo_a_new_mask(box):
    deliver(box, "", "id,v\n1,Planted\n")
    old = box.lane("f")
    box.drop("f/2.csv", "id,v\n2,Planted\n")
    examine = old.engine.examine

    def meanwhile(*arguments):
        old.engine.examine = examine
        box.feed("f", "mask: {v: redact}")
        decide.carry_out(new := box.lane("f"), propose_rebuild(new), "tester", None)
        return examine(*arguments)

    old.engine.examine = meanwhile
    with pytest.raises(ConfigError):
        step(old, "ingest")
    box.catch_up("f")
    assert box.files_holding("Planted") == [] and len(box.rows("f", "id")) == 2


def test_a_copy_whose_original_is_replaced_is_reported_and_can_be_loaded(box):
    deliver(box, "source: {overwrites: replace}", "id\n2\n", "id\n2\n")
    box.drop("f/1.csv", "id\n1\n")
    box.catch_up("f")
    assert "lake retry f 2.csv" in box.alerts("duplicate")[-1]["message"]
    box.decide("f", decide.propose_retry, "2.csv")
    assert box.rows("f", "id") == [(1,), (2,)]


def test_a_rejection_can_be_taken_back(box):
    deliver(box, "rules: Rules = [ RowCount > 5 ]", "id\n1\n")
    box.decide("f", decide.propose_rejection, None)
    box.feed("f")
    box.lake("retry", "f", "1.csv")
    assert box.rows("f", "id") == [(1,)]


def test_a_reload_keeps_the_snapshot_files_that_did_not_change(box):
    box.feed("f", DMS + "source: {format: dms, archive: done}")
    for first in ("1,a\n", "1,b\n"):
        box.drop("f/LOAD00000001.csv", first)
        box.drop("f/LOAD00000002.csv", "2,a\n")
        box.catch_up("f")
    box.decide("f", decide.propose_approval, None, {})
    assert box.rows("f", "id", "v") == [(1, "b"), (2, "a")]


def test_headerless_files_from_before_a_column_was_added_still_read(box):
    box.drop("f/LOAD00000001.csv", "1,a\n2,b\n")
    deliver(box, "source: {format: dms}\n" + DMS, "U,2,c\n")
    deliver(
        box, f"source: {{format: dms}}\n{DMS}  w: {{type: string, required: false}}", "U,1,a,x\n"
    )
    box.decide("f", propose_rebuild)
    assert box.rows("f", "id", "v", "w") == [(1, "a", "x"), (2, "c", None)]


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


@pytest.mark.parametrize(
    ("feed", "files", "message", "final"),
    [
        ("order_by: t", ["id,t\n1,9\n1,10\n", "id,t\n2,soon\n"], "would compare differently", True),
        ("order_by: t", ["id,t\n1,12/25/2023 10:00\n2,NULL\n"], "read as text", False),
        ("", ["id,t\n1.1,a\n1.10,b\n"], "1.1 and 1.10 are one key", False),
    ],
)
def test_a_guessed_type_does_not_decide_identity_or_order(box, feed, files, message, final):
    (reason,) = deliver(box, UPSERT + "drift: evolve\n" + feed, *files).reasons
    assert message in reason.message and reason.final == final


def test_a_rebuild_reads_with_the_agreed_types_and_so_restores_spellings(box):
    deliver(box, "drift: evolve", "code\n250.00\n", "code\nV70\n")
    box.decide("f", propose_rebuild)
    assert box.rows("f", "code") == [("250.00",), ("V70",)]


@pytest.mark.parametrize("folder", ["run1/", ""])
def test_a_jobs_whole_output_replaces_a_table(box, folder):
    box.feed("f", "load: replace")
    for id, region in enumerate(("EU", "US")):
        box.drop(f"f/{folder}region={region}/part-0000{id}.csv", f"id\n{id}\n")
    assert box.catch_up("f") == {}
    box.drop(f"f/{folder}_SUCCESS", "")
    assert len(box.catch_up("f")) == 1
    assert box.rows("f", "id", "region") == [(0, "EU"), (1, "US")]


def test_archiving_a_folder_is_finished_after_a_crash_marker_and_all(box, monkeypatch):
    box.feed("f", "source: {archive: done, overwrites: replace}")
    for id in (0, 1):
        box.drop(f"f/job/d=1/part-0000{id}.csv", f"id\n{id}\n")
    box.drop("f/job/_SUCCESS", "")
    delete = LocalStore.delete_version

    def delete_and_die(*arguments):
        delete(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(LocalStore, "delete_version", delete_and_die)
        box.catch_up("f")
    box.catch_up("f")
    assert box.rows("f", "id") == [(0,), (1,)]
    assert not [path for path in (box.root / "landing").rglob("*") if path.is_file()]


def test_an_unlike_name_is_offered_for_a_masked_column_and_derive_cannot_use_it(box):
    deliver(box, "mask: {name: redact}", "id,name\n1,Planted\n", "id,insured\n2,Planted\n")
    assert "--rename insured=name" in box.lake("status").stdout
    box.decide("f", decide.propose_approval, None, {"insured": "name"})
    last = deliver(
        box, "mask: {name: redact}\nderive: {x: trim(insured)}", "id,insured\n3,Planted\n"
    )
    assert last.state == "held" and box.files_holding("Planted") == []


def test_field_names_inside_a_masked_column_stay_secret(box):
    deliver(
        box,
        "mask: {c: redact}",
        *(f'{{"id": {n}, "c": {{"planted{n}": 1}}}}\n' for n in (1, 2)),
        suffix="jsonl",
    )
    assert len(box.rows("f", "id", "c")) == 2 and box.files_holding("planted") == []


def test_a_file_of_bare_json_deletes_drops_no_column(box):
    feed = 'load: cdc\nkey: id\nmask: {v: hash}\nrules: Rules = [ IsComplete "v" ]'
    inserts = '{"op": "I", "id": 1, "v": "a"}\n{"op": "I", "id": 2, "v": "b"}\n'
    assert deliver(box, feed, inserts, '{"op": "D", "id": 1}\n', suffix="jsonl").state == "loaded"
    assert deliver(box, feed, '{"op": "U", "id": 2}\n', suffix="jsonl").state == "held"
    assert box.rows("f", "id") == [(2,)]


def test_a_name_that_is_not_utf8_holds_only_its_own_file(box):
    path = box.drop("f/a.csv", "id\n1\n")
    path.with_name(os.fsdecode(b"caf\xe9.csv")).write_text("id\n2\n")
    box.feed("f")
    assert "not UTF-8" in why(box.catch_up("f")["caf\ufffd.csv"])
    assert box.rows("f", "id") == [(1,)]


def test_an_empty_partition_value_is_no_key(box):
    assert "the key p is NULL" in why(
        deliver(box, "load: upsert\nkey: [id, p]\npartition_by: p", 'id,p\n1,""\n2,a\n')
    )


def test_a_restored_version_that_is_held_does_not_freeze_the_tables(box):
    feed = "source: {identity: '^', overwrites: replace}\n"
    deliver(box, feed, "id\n1\n", "id\n2\n")
    box.feed("f", feed + "rules: Rules = [ RowCount > 5 ]")
    assert box.decide("f", decide.propose_unload, "2.csv")["1.csv"].state == "held"
    assert box.rows("f", "id") == []


def test_kept_values_stay_when_the_marker_setting_goes(box):
    deliver(box, UPSERT + "source: {unchanged: '?'}", "id,v\n1,big\n", "id,v\n1,?\n", "id,v\n2,x\n")
    box.feed("f", UPSERT)
    box.decide("f", decide.propose_unload, "3.csv")
    assert box.rows("f", "id", "v") == [(1, "big")]


def test_rows_still_add_up_when_a_retry_finds_a_trailer(box):
    deliver(box, "on_failure: quarantine", "id,v\n1,a\n2,b\n3,c\nTRL\n")
    box.feed("f", "on_failure: quarantine\nsource: {trailer: {match: ^TRL, columns: [tag]}}")
    (delivery,) = box.json("retry", "f")["feeds"]["f"]["deliveries"]
    assert [delivery[key] for key in ("rows", "loaded", "quarantined", "filtered")] == [3, 3, 0, 0]


def test_a_derived_column_widens_to_text_when_it_must(box):
    deliver(box, "derive: {d: v}\ndrift: evolve", "v\n9007199254740993\n", "v\n0.5\n")
    assert box.rows("f", "d") == [("0.5",), ("9007199254740993",)]


@pytest.mark.parametrize(
    ("feed", "files", "message"),
    [
        ("", ["Artikel;Preis, netto\nA;1,50\nB;2,75\n"], "source.delimiter"),
        ("", ["id;a\n1;1.234,50\n", "id;a\n2;1.234\n"], "source.decimal"),
        ("source: {timezone: America/New_York}", ["t\n2024-03-10 02:30:00\n"], "line 2"),
        (
            "mask: {ssn: redact}",
            ["id,name\n1,x\n"],
            "masked ones included, is in its first row: ssn",
        ),
        ("", ["region,amount\nnorth,1\nsouth,2\nTotal,3\n"], "row of totals"),
        ("partition_by: day", ["id\n1\n"], "no column day to partition by"),
    ],
)
def test_what_cannot_be_told_is_held_with_its_cause(box, feed, files, message):
    assert message in why(deliver(box, feed, *files))


@pytest.mark.parametrize("kind", ["", "columns: {day: date}"])
def test_one_stray_date_does_not_turn_a_files_other_dates_round(box, kind):
    files = ["day\n25/03/2024\n", "day\n2024-03-26\n", "day\n03/04/2024\n04/13/2024\n"]
    assert "day had the day first, and now has the month first" in why(deliver(box, kind, *files))
    box.decide("f", decide.propose_approval, None, {})
    box.drop("f/4.csv", "day\n04/14/2024\n")
    box.catch_up("f")
    box.decide("f", propose_rebuild)
    days = [(3, 25), (3, 26), (3, 4), (4, 13), (4, 14)]
    assert box.rows("f", "day") == [(date(2024, *day),) for day in days]


def test_a_feed_may_let_the_order_of_day_and_month_change(box):
    deliver(box, "drift: {retyped: evolve}", "day\n03/25/2024\n", "day\n26/03/2024\n")
    assert box.rows("f", "day") == [(date(2024, 3, 25),), (date(2024, 3, 26),)]


@pytest.mark.parametrize("title", ["Sales report, March 2024\n", "Sales,\n\n", "Sales,March\n\n"])
def test_a_title_as_wide_as_the_table(box, title):
    deliver(box, "", title + "id,at_time\n1,2024-01-01 10:00\n")
    assert box.rows("f", "id", "at_time") == [(1, datetime(2024, 1, 1, 10, tzinfo=UTC))]


def test_key_columns_are_fetched_from_s3_by_themselves(cloud_box, monkeypatch):
    monkeypatch.setattr(parquet, "LARGE_REMOTE_BYTES", 0)
    deliver(
        cloud_box,
        "load: cdc\nkey: [id, t]",
        "op,id,t,v\nI,a,2024-01-01 10:00,1\nI,b,2024-01-01 10:00,1\n",
        "op,id,t,v\nU,a,2024-01-01 10:00,2\n",
    )
    assert cloud_box.rows("f", "id", "v") == [("a", 2), ("b", 1)]


def test_a_remembered_state_is_dropped_when_the_ledger_is_restored(box, monkeypatch):
    monkeypatch.setattr(log, "WORTH_REMEMBERING", 0)
    deliver(box, "", "id\n1\n")
    ledger = box.root / "lake/ledger.sqlite"
    backup = ledger.read_bytes()
    deliver(box, "", "id\n2\n")
    assert len(box.lane("f").state.deliveries) == 2
    ledger.write_bytes(backup)
    assert len(box.lane("f").state.deliveries) == 1


@pytest.mark.parametrize(
    ("feed", "rows"),
    [("source: {trailer: {match: ^Total, columns: [tag, n]}}", 1), ("columns: {k: string}", 2)],
)
def test_a_row_of_totals_is_settled_either_way(box, feed, rows):
    assert deliver(box, feed, "k,n\na,1\nTotal,1\n").loaded == rows


def test_a_workbooks_row_of_totals_is_held_too(box):
    pl.DataFrame({"k": ["a", "TOTAL"], "n": [1, 1]}).write_excel(workbook := io.BytesIO())
    assert "row of totals" in why(deliver(box, "", workbook.getvalue(), suffix="xlsx"))


def test_a_ledger_refuses_other_storage_unless_it_was_moved_whole(box):
    box.configure(storage="first")
    deliver(box, "", "id\n1\n")
    box.configure(storage="second")
    with pytest.raises(ConfigError, match="keeps its tables in"):
        deliver(box, "", "id\n2\n")
    (box.root / "first").rename(box.root / "second")
    box.catch_up("f")
    assert box.rows("f", "id") == [(1,), (2,)]


def test_printed_commands_keep_the_environment(box):
    (box.root / "lake.prod.yaml").write_text("")
    box.feed("f", "rules: Rules = [ RowCount > 5 ]")
    box.drop("f/a.csv", "id\n1\n")
    assert "lake approve f --env prod a.csv" in box.lake("run", "--env", "prod", code=1).stdout


def test_sql_refuses_to_compare_clear_text_with_hashes(box):
    box.feed("users", "mask: {v: hash}")
    box.drop("users/a.csv", "v\na\n")
    box.catch_up("users")
    rule = 'CustomSql "select count(*) from primary p join u on p.v = u.v" = 0'
    assert "stored hashed" in why(
        deliver(box, f"references: {{u: users}}\nrules: Rules = [ {rule} ]", "v\na\n")
    )
