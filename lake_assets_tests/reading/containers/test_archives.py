"""Zip and tar: which members are read, and what is refused."""

import bz2
import gzip
import io
import lzma
import random
import stat
import tarfile
import zipfile
from functools import partial

import polars as pl
import pyarrow as pa
import pytest

from lake_assets import check
from lake_assets.errors import Unreadable
from lake_assets.reading import limits
from lake_assets_tests.advice import follow_advice
from lake_assets_tests.reading.containers.support import CSV, ROWS, refusal, rows, tarred, zipped

PACKERS = {
    "zip": zipped,
    "stored zip": partial(zipped, method=zipfile.ZIP_STORED),
    "bzip2 zip": partial(zipped, method=zipfile.ZIP_BZIP2),
    "tar": tarred,
    **{f"tar.{kind}": partial(tarred, compression=kind) for kind in ("gz", "bz2", "xz")},
}
each_archive = pytest.mark.parametrize("pack", PACKERS.values(), ids=PACKERS)


def written(method):
    out = io.BytesIO()
    getattr(pl.read_csv(CSV), method)(out)
    return out.getvalue()


@each_archive
def test_one_data_file_needs_no_setting(pack):
    litter = {"__MACOSX/._a.csv": b"\0", ".DS_Store": b"\0", "README.txt": b"Hello"}
    assert rows(pack({"./out/a.csv": CSV, **litter})) == ROWS


@each_archive
def test_matching_members_of_any_format_are_read_in_name_order(pack):
    files = {
        "c10.csv.gz": gzip.compress(b"item,id\nfig,10\n"),
        "other.csv": b"x\n1\n",
        "C2.csv": b"id,item\n3,date\n",
        "c1.csv": CSV,
    }
    assert rows(pack(files), member="c*") == [*ROWS, (3, "date"), (10, "fig")]


@pytest.mark.parametrize("method", ["write_parquet", "write_excel", "write_ndjson"])
def test_any_format_may_be_inside(method):
    data = written(method)
    for packed in (zipped({"a": data}), tarred({"a": data}, "gz"), gzip.compress(data)):
        assert rows(packed) == ROWS


@pytest.mark.parametrize("method", ["write_parquet", "write_csv"])
def test_a_check_sees_the_names_as_the_member_spells_them(method, tmp_path):
    getattr(pl.DataFrame({"Order ID": [1], "Qty": [2]}), method)(out := io.BytesIO())
    (path := tmp_path / "a.zip").write_bytes(zipped({"a": out.getvalue()}))
    assert check(path, 'Rules = [ColumnNamesMatchPattern "[A-Z].*"]').passed


def test_a_members_name_tells_its_format():
    text = b"a,b\n1,2\n"
    assert rows(zipped({"a.csv": text}), name="a.jsonl.zip") == [(1, 2)]
    assert "JSON" in refusal(zipped({"a.jsonl": text}), name="a.csv.zip")


def test_a_workbook_is_no_archive_whatever_the_order_of_its_parts():
    with zipfile.ZipFile(io.BytesIO(written("write_excel"))) as book:
        parts = {name: book.read(name) for name in book.namelist()}
    assert rows(zipped({"customXml/item1.xml": b"<a/>", **parts})) == ROWS


def test_containers_nest_up_to_a_limit():
    inner = zipped({"a.csv": CSV, "b.csv": b"x\n1\n"})
    assert rows(tarred({"inner.zip": inner}, "gz"), member="a.csv") == ROWS
    assert rows(lzma.compress(bz2.compress(CSV))) == ROWS
    deep = CSV
    for _ in range(limits.MAX_CONTAINER_DEPTH + 1):
        deep = zipped({"a.zip": deep})
    assert "packed more than" in refusal(deep)


@pytest.mark.parametrize("settings", ["", "source: {member: absent.csv}"])
def test_a_choice_of_members_is_offered_and_works(box, settings):
    box.feed("f", settings)
    box.drop("f/a.zip", zipped({"a [1].csv": CSV, "b.csv": b"x\n1\n"}))
    box.lake("run", code=1)
    follow_advice(box, only=0)
    assert box.rows("f", "id", "item") == ROWS


@each_archive
def test_a_cut_archive_never_loads_in_part(pack):
    whole = pack({"a.csv": CSV, "b.csv": CSV * 40})
    end = len(whole.rstrip(b"\0"))
    for size in {512, 1024, 1536, end - 1, *random.Random(2).sample(range(20, end), 12)}:
        if size < end and (pack is not tarred or size > 265):
            assert "cut short or damaged" in refusal(whole[:size], member="*"), size


@pytest.mark.parametrize("pack", [zipped, PACKERS["stored zip"], PACKERS["tar.gz"]])
def test_a_changed_byte_is_refused_or_harmless(pack):
    whole, chance = pack({"a.csv": CSV}), random.Random(3)
    for at in range(4, len(whole)):
        changed = bytearray(whole)
        changed[at] ^= 1 << chance.randrange(8)
        try:
            found = rows(bytes(changed))
        except Unreadable:
            continue
        assert found == ROWS, at


def test_a_cut_zip_is_not_taken_for_the_zip_inside_it():
    whole = zipped({"a.zip": zipped({"a.csv": CSV}), "b.csv": CSV}, zipfile.ZIP_STORED)
    assert "cut short" in refusal(whole[: whole.index(b"b.csv")])


def test_names_are_never_paths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for pack in (zipped, tarred):
        assert rows(pack({"../a.csv": CSV, f"{tmp_path}/b.csv": CSV}), member="*.csv") == ROWS * 2
    assert not [*tmp_path.iterdir(), *tmp_path.parent.glob("a.csv")]


def test_links_passwords_twins_and_nothing_are_refused():
    for kind in (tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.FIFOTYPE):
        link = tarfile.TarInfo("b.csv")
        link.type, link.linkname = kind, "a.csv"
        assert "b.csv: it is a link" in refusal(tarred({"a.csv": CSV, link: b""}), member="*")
    link = zipfile.ZipInfo("a.csv")
    link.external_attr = stat.S_IFLNK << 16
    assert "it is a link" in refusal(zipped({link: b"b.csv"}))
    locked = bytearray(zipped({"a.csv": CSV}))
    locked[locked.index(b"PK\x01\x02") + 8] |= 1
    assert "has a password" in refusal(bytes(locked))
    assert "rare method" in refusal(zipped({"a.csv": CSV}, zipfile.ZIP_LZMA))
    assert "2 files called a.csv" in refusal(tarred({"a.csv": CSV, tarfile.TarInfo("a.csv"): CSV}))
    assert "no data file" in refusal(zipped({}))


@pytest.mark.parametrize("pack", [zipped, PACKERS["bzip2 zip"], PACKERS["tar.gz"]])
def test_members_count_together_towards_the_limit(pack, monkeypatch):
    monkeypatch.setattr(limits, "ALWAYS_UNPACKED_BYTES", 500_000)
    monkeypatch.setattr(limits, "MAX_PACKING_RATIO", 20)
    bomb = pack({f"{n}.csv": b"a,b\n" + b"1,2\n" * 50_000 for n in range(4)})
    assert "times its size" in refusal(bomb, member="*")


@pytest.mark.parametrize(
    ("limit", "cause"),
    [
        ("MAX_MEMBERS", "more than 3 files"),
        ("MAX_ARCHIVE_INDEX_BYTES", "its list of files"),
        ("MAX_IN_MEMORY_BYTES", "unpacked in memory"),
    ],
)
def test_other_limits(limit, cause, monkeypatch):
    monkeypatch.setattr(limits, limit, 3)
    for pack in (zipped, tarred):
        assert cause in refusal(gzip.compress(pack(dict.fromkeys("dcba", CSV))), member="*")


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lzma.compress])
def test_no_stream_after_the_first_is_dropped(compress):
    first, second = compress(CSV), compress(b"3,fig\n")
    for padding in (b"", bytes(4), bytes(70_000)):
        assert rows(first + padding + second + padding) == [*ROWS, (3, "fig")]
    for rest in (b"?" + second[1:], second[:-1], second[:3], b"3,fig\n"):
        assert "cut short or damaged" in refusal(first + rest)


def test_zstd_may_start_with_a_skippable_frame():
    frame = pa.compress(CSV, "zstd", asbytes=True)
    assert rows(b"P*M\x18\x04\0\0\0" + len(frame).to_bytes(4, "little") + frame) == ROWS


def test_a_glob_does_not_make_rows_of_a_readme():
    archive = zipped({"a.txt": CSV, "README.txt": b"note\nHello\n"})
    assert rows(archive, member="*.txt") == ROWS
    assert rows(archive, member="readme.txt") == [("Hello",)]
