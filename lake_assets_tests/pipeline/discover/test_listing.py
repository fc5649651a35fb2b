import os

import pytest

from lake_assets.errors import DataError
from lake_assets.pipeline.review import approvals, decisions
from lake_assets_tests.pipeline.support import why


def states(deliveries):
    return {file: delivery.state for file, delivery in deliveries.items()}


def kinds(delivery):
    return [reason.kind for reason in delivery.reasons]


def test_a_file_loads_once_however_it_is_touched_deleted_or_resent(box):
    box.feed("f")
    paths = [box.drop(f"f/{name}.csv", f"id\n{name}\n") for name in "abc"]
    box.catch_up("f")
    os.utime(paths[1], (1, 1))
    paths[0].unlink()
    box.drop("f/again.csv", "id\na\n")
    old = box.drop("f/old.csv", "id\nd\n")
    os.utime(old, (1, 1))
    assert states(box.catch_up("f"))["again.csv"] == "duplicate"
    assert box.rows("f", "id") == [("a",), ("b",), ("c",), ("d",)]
    assert [alert["files"] for alert in box.alerts("duplicate")] == [["again.csv"]]
    assert len(box.context("f").state.deliveries) == 5


def test_hidden_temporary_and_unmatched_files_are_left_alone(box):
    box.feed("f", "source: {pattern: '*.csv*'}")
    for name in (".a.csv", "a.csv.part", "~$a.csv", "_temporary/a.csv", "a.txt", "sub/B.CSV"):
        box.drop(f"f/{name}", f"id\n{len(name)}\n")
    assert list(box.catch_up("f")) == ["sub/B.CSV"]


def test_the_same_bytes_in_another_partition_are_no_duplicate(box):
    box.feed("f")
    for folder in ("p/day=1", "p/day=2", "q/day=2"):
        box.drop(f"f/{folder}/a.csv", "id\n7\n")
    assert list(states(box.catch_up("f")).values()) == ["loaded", "loaded", "duplicate"]
    assert box.rows("f", "id", "day") == [(7, 1), (7, 2)]


def test_a_folder_is_one_delivery_once_its_marker_comes(box):
    box.feed("f", "rules: Rules = [ RowCount = 2 ]\nsource: {archive: done}")
    box.drop("f/run1/part-00000.csv", "id\n1\n")
    assert box.catch_up("f") == {}
    assert box.json("status")["feeds"]["f"]["deliveries"][0]["waits_for"] == "_SUCCESS"
    box.drop("f/run1/part-00001.csv", "id\n2\n")
    box.drop("f/run1/_SUCCESS", "")
    assert states(box.catch_up("f")) == {"run1": "loaded"}
    assert box.rows("f", "id", "_row") == [(1, 1), (2, 2)]
    assert not [path for path in (box.root / "landing").rglob("*") if path.is_file()]
    box.lake("rebuild", "f")
    assert box.rows("f", "id") == [(1,), (2,)]


@pytest.mark.parametrize(
    ("overwrites", "rows"), [("hold", [1, 2]), ("replace", [1]), ("append", [1, 1, 2])]
)
def test_a_rewritten_file_in_an_append_feed(box, overwrites, rows):
    box.feed("f", f"source: {{overwrites: {overwrites}}}")
    box.drop("f/a.csv", "id\n1\n2\n")
    box.drop("f/b.csv", "id\n9\n")
    box.catch_up("f")
    box.drop("f/a.csv", "id\n1\n")
    rewritten = box.catch_up("f")["a.csv"]
    assert box.rows("f", "id") == [(id,) for id in [*rows, 9]]
    if overwrites == "hold":
        assert kinds(rewritten) == ["overwrite"]
        box.decide("f", approvals.propose_approval, "a.csv", {})
        assert box.rows("f", "id") == [(1,), (9,)]


def test_identity_makes_versions_and_unloading_one_brings_the_last_back(box):
    box.feed("f", r"source: {identity: 'f_(\d+)', overwrites: replace}")
    box.drop("f/f_1.csv", "id\n1\n")
    box.drop("f/f_1_fixed.csv", "id\n2\n")
    assert states(box.catch_up("f")) == {"f_1.csv": "superseded", "f_1_fixed.csv": "loaded"}
    assert box.rows("f", "id") == [(2,)]
    box.lake("unload", "f", "f_1_fixed.csv", "--yes")
    assert box.rows("f", "id") == [(1,)]


def test_later_files_wait_behind_a_held_one_until_it_is_corrected(box):
    box.feed("f", "load: upsert\nkey: id")
    box.drop("f/1.csv", "id,v\n1,a\n")
    box.drop("f/2.csv", "v\nb\n")
    box.drop("f/10.csv", "id,v\n1,c\n")
    assert list(states(box.catch_up("f")).values()) == ["loaded", "held", "pending"]
    assert "waits for 2.csv" in box.lake("status").stdout
    with pytest.raises(DataError, match="needs it as its `key`"):
        box.decide("f", approvals.propose_approval, None, {})
    box.drop("f/2.csv", "id,v\n1,b\n2,b\n")
    box.catch_up("f")
    assert box.rows("f", "id", "v") == [(1, "c"), (2, "b")]


def test_order_by_time(box):
    box.feed("f", "load: replace\nsource: {order: time}")
    box.drop("f/jan.csv", "id\n1\n")
    box.drop("f/feb.csv", "id\n2\n")
    box.catch_up("f")
    assert box.rows("f", "id") == [(2,)]


@pytest.mark.parametrize("content", ["id\n", ""])
def test_a_delivery_with_no_rows_never_empties_a_table_unasked(box, content):
    box.feed("f", "load: replace")
    box.drop("f/1.csv", "id\n1\n")
    box.drop("f/2.csv", content)
    assert kinds(box.catch_up("f")["2.csv"]) == ["empty"]
    assert box.rows("f", "id") == [(1,)]
    box.decide("f", approvals.propose_approval, None, {})
    assert box.rows("f", "id") == []


def test_an_approval_is_void_if_the_bytes_have_changed(box):
    box.feed("f", 'rules: Rules = [ ColumnValues "n" > 0 ]')
    box.drop("f/a.csv", "n\n-1\n")
    box.catch_up("f")
    ctx = box.context("f")
    proposal = approvals.propose_approval(ctx, "a.csv", {})
    box.drop("f/a.csv", "n\n-2\n")
    assert "has changed" in box.lake("approve", "f", "a.csv", "--yes", code=1).stderr
    decisions.commit_decision(ctx, proposal, "tester", None)
    assert box.catch_up("f")["a.csv"].state == "held"
    assert box.context("f").state.curated == []


def test_an_approval_is_void_under_another_feed_file(box):
    box.feed("f", 'rules: Rules = [ ColumnValues "n" > 0 ]')
    box.drop("f/a.csv", "n\n-1\n")
    box.catch_up("f")
    ctx = box.context("f")
    decisions.commit_decision(ctx, approvals.propose_approval(ctx, "a.csv", {}), "tester", None)
    box.feed("f", 'rules: Rules = [ ColumnValues "n" > 0 ]\nderive: {m: n * 2}')
    assert box.catch_up("f")["a.csv"].state == "held"


def test_skip_leaves_history_unloaded(box):
    box.feed("f")
    paths = [box.drop(f"f/{day}.csv", f"id\n{day}\n") for day in (8, 9, 10, 11)]
    box.lake("skip", "f", "--before", "10.csv")
    paths[0].touch()
    assert list(states(box.catch_up("f")).values()) == ["skipped", "skipped", "loaded", "loaded"]


def test_the_archive_keeps_every_version_and_no_held_file(any_box):
    landing = any_box.services().project.settings.landing
    any_box.feed("f", f"load: upsert\nkey: id\nsource: {{archive: '{landing}/f/done'}}")
    for text in ("id,v\n1,a\n", "id,v\n2,b\n", "v\nc\n"):
        any_box.drop("f/a b+é.csv", text)
        any_box.catch_up("f")
    store = any_box.services().store(landing)
    kept = {file.name.split("/")[1]: file.size for file in store.list("f")}
    assert len(list(store.list("f/done"))) == 2 and kept["a b+é.csv"] == 4
    any_box.decide("f", decisions.propose_rejection, None)
    any_box.lake("rebuild", "f")
    assert any_box.rows("f", "id", "v") == [(1, "a"), (2, "b")]


def test_an_unreadable_file_is_held_and_its_neighbours_load(box):
    box.feed("f")
    box.drop("f/a.csv", 'id,v\n1,"open\n2,b\n')
    box.drop("f/b.csv", bytes(range(256)) * 4)
    box.drop("f/it's; $(odd) *.csv", "id,v\n3,c\n")
    found = box.catch_up("f")
    assert kinds(found["a.csv"]) == kinds(found["b.csv"]) == ["unreadable"]
    assert box.rows("f", "id", "_file") == [(3, "it's; $(odd) *.csv")]
    assert len(box.alerts("held")) == 1
    assert "cannot be approved" in box.lake("approve", "f", "--yes", code=1).stderr


@pytest.mark.parametrize("folder", ["run1/", ""])
def test_a_jobs_whole_output_replaces_a_table(box, folder):
    box.feed("f", "load: replace")
    for id, region in enumerate(("EU", "US")):
        box.drop(f"f/{folder}region={region}/part-0000{id}.csv", f"id\n{id}\n")
    assert box.catch_up("f") == {}
    box.drop(f"f/{folder}_SUCCESS", "")
    assert len(box.catch_up("f")) == 1
    assert box.rows("f", "id", "region") == [(0, "EU"), (1, "US")]


def test_a_name_that_is_not_utf8_holds_only_its_own_file(box):
    path = box.drop("f/a.csv", "id\n1\n")
    path.with_name(os.fsdecode(b"caf\xe9.csv")).write_text("id\n2\n")
    box.feed("f")
    assert "not UTF-8" in why(box.catch_up("f")["caf\ufffd.csv"])
    assert box.rows("f", "id") == [(1,)]
