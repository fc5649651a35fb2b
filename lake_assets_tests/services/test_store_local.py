import errno
import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from lake_assets.errors import ServiceError
from lake_assets.services.storage.local import LocalStore


@pytest.fixture
def store(tmp_path):
    return LocalStore(str(tmp_path))


def failing(code):
    def fail(*_, **__):
        raise OSError(code, os.strerror(code))

    return fail


def test_links_are_followed_but_loops_and_special_files_are_not(tmp_path):
    root, outside = tmp_path / "root", tmp_path / "outside"
    (root / "a").mkdir(parents=True)
    outside.mkdir()
    (outside / "x").write_text("x")
    (root / "a" / "up").symlink_to(root)
    (root / "linked").symlink_to(outside)
    (root / "broken").symlink_to(root / "nothing")
    (root / "itself").symlink_to(root / "itself")
    os.mkfifo(root / "pipe")
    assert [file.name for file in LocalStore(str(root)).list()] == ["linked/x"]


@pytest.mark.parametrize("name", ["../out", "a/../../out", "/out"])
def test_a_name_cannot_lead_out_of_the_folder(store, name):
    with pytest.raises(ServiceError, match="would lead out of"):
        store.local_path(name)


@pytest.mark.parametrize(
    ("code", "cause"), [(errno.ENOSPC, "the disk is full"), (errno.EACCES, "permission denied")]
)
def test_a_failed_write_names_its_cause_and_leaves_nothing(store, monkeypatch, code, cause):
    store.write("a", b"old")
    monkeypatch.setattr(os, "fsync", failing(code))
    with pytest.raises(ServiceError, match=f"Cannot write {store.url('a')}: {cause}"):
        store.write("a", b"new")
    assert (os.listdir(store.root), store.read("a")) == (["a"], b"old")


def test_an_unreadable_folder_is_not_taken_for_an_empty_one(store, monkeypatch):
    monkeypatch.setattr(os, "scandir", failing(errno.EACCES))
    with pytest.raises(ServiceError, match="permission denied"):
        list(store.list())


def test_a_file_in_the_way_of_a_folder_is_named(store):
    store.write("a", b"")
    with pytest.raises(ServiceError, match="Not a directory"):
        store.write("a/b", b"")


def test_a_copy_is_a_link_where_links_work(store, monkeypatch):
    store.write("a", b"one")
    store.copy("a", "linked")
    monkeypatch.setattr(os, "link", failing(errno.EXDEV))
    store.copy("a", "copied")
    assert os.path.samefile(store.url("a"), store.url("linked"))
    assert store.read("copied") == b"one"
    assert sorted(os.listdir(store.root)) == ["a", "copied", "linked"]


def test_emptied_folders_go_without_tripping_writers(store):
    def churn(worker):
        for _ in range(40):
            store.write(f"a/b/c/{worker}", b"x")
            assert store.read(f"a/b/c/{worker}") == b"x"
            store.delete([f"a/b/c/{worker}"])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(churn, range(4)))
    assert os.listdir(store.root) == []


def test_a_file_replaced_while_it_is_being_archived_stays(store, monkeypatch):
    store.write("a", b"old")
    listed = store.stat("a")
    store.write("a", b"newer")
    monkeypatch.setattr(LocalStore, "stat", lambda *_: listed)
    assert store.delete_version("a", listed.etag) is False
    assert (os.listdir(store.root), store.read("a")) == (["a"], b"newer")


def test_the_remains_of_a_killed_write_are_unlisted_and_swept(store, tmp_path):
    store.write("a/kept", b"")
    (tmp_path / "a" / ".lake-unfinished-00").write_text("half")
    assert [file.name for file in store.list()] == ["a/kept"]
    assert store.sweep(time.time() - 60) == 0
    assert store.sweep(time.time() + 60) == 1
    assert os.listdir(tmp_path / "a") == ["kept"]
