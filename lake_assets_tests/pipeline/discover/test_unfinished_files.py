"""Files that are still being written, copies that pause, and the archive."""

import os
import time
from datetime import date

import pytest

from lake_assets.pipeline.discover import archive
from lake_assets.services.storage import local, s3
from lake_assets.services.storage.local import LocalStore

ARCHIVE = "source: {archive: done}"
CDC = "load: cdc\nkey: id"


def names_in(box, folder):
    return [file.name for file in box.services().store(folder).list()]


def test_a_file_that_is_open_for_writing_waits_and_so_do_later_changes(box):
    box.feed("f", f"load: upsert\nkey: id\n{ARCHIVE}")
    with box.drop("f/1.csv", "").open("w") as writer:
        writer.write("id,v\n1,100\n2,2")
        writer.flush()
        box.drop("f/2.csv", "id,v\n1,101\n")
        assert "waits for a writer to finish" in box.lake("run").output
        writer.write("00\n3,300\n")
    box.lake("run")
    assert box.rows("f", "id", "v") == [(1, 101), (2, 200), (3, 300)]
    assert (names_in(box, "landing"), names_in(box, "done")) == ([], ["1.csv", "2.csv"])


@pytest.mark.parametrize("source", ["", ARCHIVE])
def test_a_delete_that_was_cut_short_is_taken_back(box, source):
    box.feed("f", f"{CDC}\nhistory: true\n{source}")
    box.drop("f/1.csv", "op,v,id\nI,a,12\nI,b,1234\n")
    path = box.drop("f/2.csv", "op,v,id\nD,,12")
    box.drop("f/3.csv", "op,v,id\nI,c,5\n")
    box.lake("run")
    with path.open("a") as writer:
        writer.write("34\n")
    box.lake("run")
    assert box.rows("f", "id") == [(12,), (5,)]
    assert box.rows("f_history", "id", "_is_current") == [(12, True), (1234, False), (5, True)]
    box.lake("rebuild", "f")
    assert box.rows("f", "id") == [(12,), (5,)]


@pytest.mark.parametrize("overwrites", ["hold", "append"])
def test_a_first_file_that_pauses_at_any_byte_loads_as_if_it_had_not(box, overwrites):
    text = "id,amount\n1,10.5\n2,7\n"
    for cut in range(0, len(text), 2):
        box.feed(f"f{cut}", f"source: {{overwrites: {overwrites}}}")
        for content in (text[:cut], text[: cut + 1], text):
            box.drop(f"f{cut}/a.csv", content)
            box.catch_up(f"f{cut}")
        assert box.rows(f"f{cut}", "id", "amount") == [(1, 10.5), (2, 7.0)]
        assert box.delta(f"f{cut}").columns[:3] == ["id", "amount", "_delivery"]


def test_a_longer_file_with_other_bytes_is_still_an_overwrite(box):
    box.feed("f")
    box.drop("f/a.csv", "id\n1\n")
    box.lake("run")
    box.drop("f/a.csv", "id\n2\n3\n")
    assert "new version" in box.lake("run", code=1).output


@pytest.mark.parametrize(
    "source", ["source: {overwrites: append}", "source: {overwrites: append, archive: done}"]
)
def test_another_file_of_the_same_size_and_time_is_read(box, source):
    box.feed("f", source)
    for value in (1, 2):
        os.utime(box.drop("f/a.csv", f"id\n{value}\n"), (1_000_000, 1_000_000))
        box.lake("run")
    assert box.rows("f", "id") == [(1,), (2,)]


def test_where_a_writer_cannot_be_seen_a_file_is_copied_now_and_deleted_later(box, monkeypatch):
    monkeypatch.setattr(local, "is_open_for_writing", lambda path: None)
    box.feed("f", ARCHIVE)
    with box.drop("f/a.csv", "id\n1\n").open("a") as writer:
        box.lake("run")
        assert names_in(box, "done") == names_in(box, "landing/f") == ["a.csv"]
        writer.write("2\n")
    box.lake("run")
    assert box.rows("f", "id") == [(1,), (2,)]
    later = time.time() + archive.GRACE_SECONDS + 1
    monkeypatch.setattr(time, "time", lambda: later)
    box.lake("run")
    assert names_in(box, "landing") == []
    box.lake("rebuild", "f")


def test_an_archive_that_cannot_be_written_fails_alone(box):
    box.feed("f", ARCHIVE)
    (box.root / "done").write_text("in the way")
    for number in (1, 2):
        box.drop(f"f/{number}.csv", f"id\n{number}\n")
        assert "done" in box.lake("run", code=3).stderr
    assert box.rows("f", "id") == [(1,), (2,)]
    assert len(box.alerts("run_failed")) == 1
    (box.root / "done").unlink()
    box.lake("run")
    assert (names_in(box, "landing"), names_in(box, "done")) == ([], ["1.csv", "2.csv"])


def test_a_copy_that_the_archive_damages_deletes_nothing(box, monkeypatch):
    def cutting(write):
        def method(store, name, data):
            return write(store, name, data.read(3) if store.root.endswith("done") else data)

        return method

    for name in ("create", "write"):
        monkeypatch.setattr(local.LocalStore, name, cutting(getattr(local.LocalStore, name)))
    box.feed("f", ARCHIVE)
    box.drop("f/a.csv", "id\n1\n")
    assert "differs" in box.lake("run", code=3).stderr
    assert names_in(box, "landing/f") == ["a.csv"]
    monkeypatch.undo()
    box.lake("run")
    assert names_in(box, "landing") == []
    box.lake("rebuild", "f")


def test_a_large_file_never_overwrites_one_in_an_s3_archive(box, bucket, monkeypatch):
    monkeypatch.setattr(s3, "PART_BYTES", 5 << 20)
    store, data = box.services().store(f"s3://{bucket}/done"), os.urandom(6 << 20)
    assert store.create("a", data) and not store.create("a", data[::-1])
    assert store.read("a") == data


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


@pytest.mark.parametrize("load", ["append", "replace"])
def test_whole_rows_stay_while_a_longer_version_is_held(box, load):
    box.feed("f", f'load: {load}\nrules: Rules = [ ColumnValues "v" > 0 ]')
    box.drop("f/a.csv", "id,v\n1,1\n")
    box.lake("run")
    box.drop("f/a.csv", "id,v\n1,1\n2,-1\n")
    box.lake("run", code=1)
    box.lake("reject", "f", "--yes")
    assert box.rows("f", "id") == [(1,)]
    box.drop("f/a.csv", "id,v\n1,1\n2,1.5\n")
    box.lake("run")
    assert box.rows("f", "id", "v") == [(1, 1.0), (2, 1.5)]


@pytest.mark.parametrize("name", ["2.csv", "2/p.csv"])
def test_a_copy_that_starts_again_and_pauses_earlier(box, name):
    box.feed("f", CDC)
    box.drop("f/1.csv", "op,v,id\nI,a,12\nI,b,1234\n")
    box.drop("f/2/_SUCCESS", "")
    text = "op,v,id\nU,z,56\nD,,1234\n"
    for end in (-3, -8, None):
        box.drop(f"f/{name}", text[:end])
        box.lake("run")
    assert box.rows("f", "id") == [(12,), (56,)]
    box.lake("rebuild", "f")


def test_a_column_that_a_cut_header_added_goes_with_it(box):
    box.feed("f")
    box.drop("f/1.csv", "id\n1\n")
    for text in ("id,da", "id,day\n2,2024", "id,day\n2,2024-01-02\n"):
        box.drop("f/2.csv", text)
        box.lake("run")
    assert box.delta("f").columns[:3] == ["id", "day", "_delivery"]
    assert box.rows("f", "id", "day") == [(1, None), (2, date(2024, 1, 2))]


@pytest.mark.parametrize(("name", "encoding"), [("POL.20240101", "utf-8"), ("a.csv", "utf-16-le")])
def test_any_text_that_ends_mid_line_stays_in_the_source(box, name, encoding):
    box.feed("f", f"source: {{archive: done, encoding: {encoding}}}")
    path = box.drop(f"f/{name}", "id,v\n1,100\n2,2".encode(encoding))
    box.lake("run")
    with path.open("ab") as writer:
        writer.write("00\n".encode(encoding))
    box.lake("run")
    assert (box.rows("f", "v"), names_in(box, "landing")) == ([(100,), (200,)], [])


def test_an_archive_that_is_a_link_to_the_source_deletes_nothing(box):
    box.feed("f", ARCHIVE)
    path = box.drop("f/a.csv", "id\n1\n")
    (box.root / "done").symlink_to(path.parent)
    assert "leads to the source itself" in box.lake("run", code=2).stderr
    assert path.exists()
