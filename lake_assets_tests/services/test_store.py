"""What every store promises, on a folder and on S3."""

import io
import pickle
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from lake_assets.errors import FileChanged
from lake_assets.services.storage.local import LocalStore
from lake_assets.services.storage.s3 import S3Store

ODD_NAMES = [
    "a b+c.csv",
    "100%25 sure.csv",
    "k=v/q?x=1&y#z.csv",
    "größe/日本語😀.csv",
    "[a]*'\"<&>.csv",
    "tab\tinside.csv",
    "back\\slash.csv",
]


@pytest.fixture(params=["local", "s3"])
def store(request, tmp_path):
    if request.param == "local":
        return LocalStore(str(tmp_path / "root"))
    return S3Store(
        request.getfixturevalue("cloud"), f"s3://{request.getfixturevalue('bucket')}/root"
    )


def names(store, *arguments):
    return [file.name for file in store.list(*arguments)]


@pytest.mark.parametrize("data", [b"", b"abc", memoryview(b"abc")])
def test_what_is_written_reads_back(store, data):
    store.write("a/b.bin", data)
    (listed,) = store.list()
    assert (listed.name, listed.size) == ("a/b.bin", len(data))
    assert store.stat("a/b.bin") == listed
    assert store.read("a/b.bin", listed.etag) == bytes(data)


def test_a_stream_is_written_from_where_it_stands_and_left_open(store):
    stream = io.BytesIO(b"skip-keep")
    stream.seek(5)
    store.write("a", stream)
    assert store.read("a") == b"keep"
    assert not stream.closed


def test_a_stream_that_fails_leaves_the_old_file(store):
    class Failing(io.BytesIO):
        def read(self, *_):
            raise FileChanged("the source went")

    store.write("a", b"old")
    with pytest.raises(FileChanged, match="the source went"):
        store.write("a", Failing())
    assert (names(store), store.read("a")) == (["a"], b"old")


def test_absent_things(store):
    store.write("folder/a", b"")
    assert names(store, "nothing") == []
    assert store.stat("nothing") is None
    assert store.stat("folder") is None
    assert store.delete_version("nothing", "1") is False
    store.delete(["nothing", "folder/a/below"])
    for use in (store.read, store.open, lambda name: store.copy(name, "b")):
        with pytest.raises(FileChanged, match="nothing is gone"):
            use("nothing")


def test_listing_is_in_byte_order_from_any_starting_point(store):
    rng = random.Random(7)
    folders = ["", "a/", "a-/", "a/a/", "a0/", "é/"]
    files = sorted({rng.choice(folders) + rng.choice(["a.x", "a+", "Z", "é."]) for _ in range(25)})
    for name in files:
        store.write(name, b"")
    assert names(store) == sorted(files, key=str.encode)
    for start in [*rng.sample(files, 5), "a", "a/", "a/a", "zzz"]:
        assert names(store, "", start) == [name for name in files if name > start]
    inside = [name for name in files if name.startswith("a/")]
    assert names(store, "a") == names(store, "a/") == inside
    assert names(store, "a", inside[0]) == inside[1:]


def test_odd_names_stay_as_they_are(store):
    for name in ODD_NAMES:
        store.write(name, name.encode())
        store.copy(name, f"copies/{name}")
        assert store.read(f"copies/{name}") == name.encode()
    assert names(store) == sorted(ODD_NAMES + [f"copies/{name}" for name in ODD_NAMES])
    store.delete(names(store))
    assert names(store) == []


def test_reads_and_deletes_are_pinned_to_the_version_listed(store):
    store.write("a", b"one")
    old = store.stat("a").etag
    store.write("a", b"three")
    for use in (store.read, store.open):
        with pytest.raises(FileChanged, match="changed since it was listed"):
            use("a", old)
    assert store.delete_version("a", old) is False
    assert store.read("a") == b"three"
    assert store.delete_version("a", store.stat("a").etag) is True
    assert names(store) == []


def test_a_stream_seeks_like_a_file(store):
    rng = random.Random(3)
    data = rng.randbytes(700_000)
    store.write("a", data)
    model = io.BytesIO(data)
    with store.open("a") as stream:
        for offset, whence in [(0, 0), (-8, 2), (5, 0), (400_000, 1), (-300_000, 1), (9, 2)]:
            assert stream.seek(offset, whence) == model.seek(offset, whence)
            count = rng.choice([1, 1000, 50_000])
            assert stream.read(count) == model.read(count)
            assert stream.tell() == model.tell()
        stream.seek(1)
        assert stream.read() == data[1:]


def test_of_racing_creators_one_wins(store):
    with ThreadPoolExecutor(6) as pool:
        won = list(pool.map(lambda n: store.create("claim", b"%d" % n), range(6)))
    assert won.count(True) == 1
    assert store.read("claim") == b"%d" % won.index(True)
    assert store.create("claim", store.read("claim")) is False


def test_a_copy_can_be_repeated_and_outlives_its_source(store):
    store.write("a", b"one")
    store.copy("a", "x/b")
    store.copy("a", "x/b")
    store.write("a", b"two")
    store.delete(["a"])
    assert (names(store), store.read("x/b")) == (["x/b"], b"one")


def test_a_used_store_can_be_pickled(store):
    store.write("a", b"one")
    assert pickle.loads(pickle.dumps(store)).read("a") == b"one"


def test_delta_reaches_the_store_with_its_options(store):
    import polars as pl

    options = store.delta_options()
    pl.DataFrame({"n": [1, 2]}).write_delta(store.url("t"), storage_options=options)
    assert names(store, "t/_delta_log") == [f"t/_delta_log/{0:020d}.json"]
