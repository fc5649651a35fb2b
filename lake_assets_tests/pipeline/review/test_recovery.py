"""Any part may be lost, or restored from an older backup."""

import shutil
import subprocess
import time
import zlib
from pathlib import Path

import pytest

from lake_assets_tests.backups import back_up, named_command
from lake_assets_tests.sandbox import Sandbox

UPSERT = "load: upsert\nkey: id"


def load(box, number, row):
    box.drop(f"f/{number}.csv", f"id,v\n{row}\n")
    box.lake("run")


def stored(box):
    return {file.name: file.size for file in box.services().storage.list() if "/" in file.name}


@pytest.mark.parametrize("feed", ["", UPSERT])
def test_a_stale_ledger_stops_the_feed_until_it_is_recovered(any_box, feed):
    box = any_box
    box.feed("f", feed)
    load(box, 1, "1,a")
    restore = back_up(box, "ledger")
    load(box, 2, "2,b")
    box.services().store(box.context("f").feed.source).delete(["2.csv"])
    restore()
    box.drop("f/3.csv", "id,v\n3,c\n")
    before = stored(box)
    for command in (["run"], ["status"], ["maintain"], ["doctor"], ["rebuild", "f"]):
        assert "`lake recover f`" in box.lake(*command, code=2).output
    assert stored(box) == before
    box.lake("recover")
    assert box.rows("f", "id", "v") == [(1, "a"), (2, "b"), (3, "c")]
    assert "nothing to recover" in box.lake("recover").output
    box.lake("maintain")


def test_a_lost_ledger_comes_back_with_its_decisions_and_repeats_no_alert(box):
    box.feed("f", 'source: {archive: done}\nrules: Rules = [ ColumnValues "v" > 0 ]')
    box.feed("g")
    box.drop("g/1.csv", "id\n1\n")
    for number, value in enumerate((5, -1, -2, -3), 1):
        box.drop(f"f/{number}.csv", f"id,v\n{number},{value}\n")
    box.lake("run", code=1)
    box.lake("approve", "f", "2.csv", "--yes", "--reason", "a refund", code=1)
    box.lake("reject", "f", "3.csv", "--yes", code=1)
    status, alerts = box.json("status"), box.alerts("held")
    (box.root / "lake/ledger.sqlite").unlink()
    assert named_command(box.lake("run", code=2)) == ["recover"]
    box.lake("recover", "f", code=1)
    box.lake(*named_command(box.lake("run", code=2)))
    assert (box.json("status"), box.alerts("held")) == (status, alerts)
    assert box.json("show", "f", "2.csv")["decisions"][0]["reason"] == "a refund"
    box.lake("approve", "f", "4.csv", "--yes")
    assert box.rows("f", "id") == [(1,), (2,), (4,)]


def test_another_ledger_takes_over_only_when_told_to(box, tmp_path):
    box.feed("f")
    load(box, 1, "1,a")
    places = {"storage": str(box.root / "lake"), "landing": str(box.root / "landing")}
    other = Sandbox(tmp_path / "other", **places)
    other.feed("f")
    assert "--yes" in other.lake("recover", code=2).stderr
    other.lake("recover", "--yes")
    load(other, 2, "2,b")
    assert other.rows("f", "id") == [(1,), (2,)]
    assert "lake recover" in box.lake("run", code=2).stderr, "the first is now the stale one"


@pytest.mark.parametrize("command", ["run", "maintain"])
@pytest.mark.parametrize("part", ["delta", "warehouse"])
def test_a_restored_table_catches_up_with_no_new_file(box, part, command):
    box.feed("f", UPSERT + "\nhistory: true")
    load(box, 1, "1,old")
    restore = back_up(box, part)
    load(box, 2, "1,new")
    restore()
    box.lake(command)
    assert box.rows("f", "id", "v") == [(1, "new")]
    assert box.rows("f_history", "v", "_is_current") == [("new", True), ("old", False)]


def test_a_table_that_delta_itself_restored_is_reported(box):
    from deltalake import DeltaTable

    box.feed("f", UPSERT)
    load(box, 1, "1,old")
    load(box, 2, "1,new")
    DeltaTable(box.root / "lake/delta/f").restore(0)
    box.lake(*named_command(box.lake("run", code=1)))
    assert box.rows("f", "id", "v") == [(1, "new")]


@pytest.mark.parametrize("part", ["delta", "warehouse"])
def test_a_table_at_the_same_number_of_another_history_is_refused(box, part):
    box.feed("f")
    load(box, 1, "1,a")
    everything = [back_up(box, each) for each in ("ledger", "storage", "warehouse")]
    load(box, 2, "2,abandoned")
    other_history = back_up(box, part)
    for restore in everything:
        restore()
    load(box, 2, "2,kept")
    other_history()
    command = named_command(box.lake("run", code=2))
    assert "--yes" in box.lake(*command, code=2).stderr, "rows would go, so it asks"
    box.lake(*command, "--yes")
    assert box.rows("f", "id", "v") == [(1, "a"), (2, "kept")]


def test_a_warehouse_that_is_ahead_of_everything_stops_the_feed_first(any_box):
    box = any_box
    box.feed("f")
    load(box, 1, "1,a")
    restores = [back_up(box, part) for part in ("ledger", "storage")]
    load(box, 2, "2,b")
    for restore in restores:
        restore()
    head = box.context("f").state.head
    command = named_command(box.lake("run", code=2))
    assert box.context("f").state.head == head
    box.lake(*command, "--yes")
    assert box.rows("f", "id") == [(1,), (2,)]


def test_a_ledger_from_another_history_gives_way_to_storage(any_box):
    box = any_box
    box.feed("f")
    load(box, 1, "1,a")
    ledger, storage = back_up(box, "ledger"), back_up(box, "storage")
    box.drop("f/2.csv", "other\n2\n")
    box.lake("run", code=1)
    other_history = back_up(box, "ledger")
    ledger(), storage()
    load(box, 2, "2,b")
    other_history()
    box.lake(*named_command(box.lake("run", code=2)))
    assert box.states("f") == [("1.csv", "loaded"), ("2.csv", "loaded")]
    assert box.rows("f", "id") == [(1,), (2,)]


@pytest.mark.parametrize("feed", ["", UPSERT])
def test_storage_that_is_older_than_the_ledger_is_rebuilt(box, feed):
    box.feed("f", feed)
    load(box, 1, "1,a")
    restore = back_up(box, "storage")
    load(box, 2, "2,b")
    restore()
    box.lake(*named_command(box.lake("run", code=2)))
    assert box.rows("f", "id") == [(1,), (2,)]
    box.lake("maintain")


def test_maintenance_reports_lost_curated_files_and_mends_the_mirror(box):
    box.feed("f")
    load(box, 1, "1,a")
    first = min((box.root / "lake/_log/f").iterdir())
    first.unlink()
    shutil.rmtree(box.root / "lake/curated")
    box.lake(*named_command(box.lake("maintain", code=1)))
    box.lake("maintain")
    assert first.exists()


@pytest.mark.parametrize("part", ["ledger", "delta", "warehouse"])
def test_what_was_erased_does_not_come_back_with_a_backup(box, part):
    box.feed("f", "load: upsert\nkey: login")
    box.drop("f/1.csv", "login\nPlanted-Secret\n")
    box.lake("run")
    restore = back_up(box, part)
    box.feed("f", "load: upsert\nkey: login\nmask: {login: hash}")
    box.lake("rebuild", "f")
    restore()
    box.lake("recover")
    bodies = [body for _, body in box.services().ledger.entries("f")]
    bodies += [path.read_bytes() for path in (box.root / "lake/_log/f").iterdir()]
    assert not [body for body in bodies if b"Planted" in zlib.decompress(body)]
    assert box.files_holding("Planted-Secret") == []


def test_the_manuals_backup_and_restore(box):
    manual = (Path(__file__).parents[3] / "docs/production.md").read_text()
    section = manual.partition("## Back up and restore")[2]
    backup, restore = (block.partition("```")[0] for block in section.split("```sh\n")[1:3])

    def follow(script):
        for line in script.splitlines():
            if line.startswith("lake "):
                box.lake(*line.partition("#")[0].split()[1:])
            else:
                subprocess.run(line, shell=True, cwd=box.root, check=True)

    box.feed("f", UPSERT + "\nsource: {archive: archive/f}")
    load(box, 1, "1,a")
    follow(backup)
    time.sleep(0.02)
    load(box, 2, "1,b\n2,b")
    shutil.rmtree(box.root / "lake")
    follow(restore)
    assert box.rows("f", "id", "v") == [(1, "b"), (2, "b")]


def test_maintenance_deletes_clear_text_that_a_backup_laid_over_storage(box):
    box.feed("f")
    load(box, 1, "1,Planted-Secret")
    shutil.copytree(box.root / "lake/curated", box.root / "landing/backup")
    box.feed("f", "mask: {v: redact}")
    box.lake("rebuild", "f")
    shutil.copytree(box.root / "landing/backup", box.root / "lake/curated", dirs_exist_ok=True)
    box.lake("maintain")
    assert box.files_holding("Planted-Secret") == []


def test_maintenance_names_the_cure_for_lost_delta_files(box):
    box.feed("f")
    load(box, 1, "1,a")
    load(box, 2, "2,b")
    min((box.root / "lake/delta/f").glob("*.parquet")).unlink()
    box.lake(*named_command(box.lake("maintain", code=1)))
    assert box.rows("f", "id") == [(1,), (2,)]
