"""Deliveries that come with a manifest."""

import gzip
import hashlib

import pytest

from lake_assets_tests.advice import follow_advice
from lake_assets_tests.gnupg import PASSPHRASE
from lake_assets_tests.reading.containers.support import CSV, ROWS, tarred, zipped

COUNTED = """
source: {manifest: "{stem}.ctl", archive: archive}
rules: Rules = [CustomSql "select count(*) - (select max(records) from manifest) from primary" = 0]
"""


def md5(data):
    return hashlib.md5(data).hexdigest()


def deliveries(box):
    return box.json("status", "f", code=None)["feeds"]["f"]["deliveries"]


def names(folder):
    return sorted(path.name for path in folder.rglob("*") if path.is_file())


def test_a_delivery_waits_is_corrected_is_archived_and_is_rebuilt(box):
    box.feed("f", COUNTED)
    box.drop("f/a.csv", CSV)
    box.lake("run")
    assert [d["waits_for"] for d in deliveries(box)] == ["its manifest a.ctl"]
    box.drop("f/a.ctl", "records=3\n")
    box.lake("run", code=1)
    assert box.states("f") == [("a.csv", "held")]
    box.drop("f/a.ctl", "records=2\n")
    box.lake("run")
    assert box.states("f") == [("a.csv", "loaded")]
    assert (names(box.root / "landing"), names(box.root / "archive")) == ([], ["a.csv", "a.ctl"])
    box.drop("f/a.ctl", "records=9\n")  # for the next file of that name
    box.lake("rebuild", "f", "--yes")
    assert box.states("f") == [("a.csv", "loaded")]
    assert box.rows("f", "id", "item") == ROWS


def test_each_kind_of_manifest_is_the_reference_of_its_own_delivery(box):
    box.feed("f", COUNTED)
    kinds = [
        "File|Records\nx|000%d\n",
        "records\n%d",
        "# made today\nDate: 01/02/2024\nRECORDS = %d\r\n",
        '\ufeff{"records": %d, "by": {"job": 1}}',
        '{"day": "2024-01-02", "files": [{"records": "%d"}]}',
    ]
    for n, kind in enumerate(kinds):
        for name, stated in ((f"{n}_right", n + 1), (f"{n}_wrong", n + 2)):
            box.drop(f"f/{name}.csv", "item\n" + f"{name}\n" * (n + 1))
            box.drop(f"f/{name}.ctl", kind % stated)
    box.lake("run", code=1)
    found = [(d["state"], [r["kind"] for r in d["reasons"]]) for d in deliveries(box)]
    assert found == [("loaded", []), ("held", ["quality"])] * len(kinds)


def test_a_manifest_may_be_inside_an_archive_or_a_folder(box):
    box.feed("f", COUNTED)
    box.drop("f/a.zip", zipped({"a.csv": CSV, "a.ctl": "records=2"}))
    box.drop("f/b.tar.gz", tarred({"x.csv": CSV + b"3,fig\n", "x.ctl": b"records=3"}, "gz"))
    box.drop("f/c.zip", zipped({"c.csv": CSV}))
    box.drop("f/d.zip", zipped({"d.csv": CSV})[:-30])
    for name, content in {"part-00000.csv": CSV, "e.ctl": "records=2", "_SUCCESS": ""}.items():
        box.drop(f"f/e/{name}", content)
    box.lake("run", code=1)
    assert dict(box.states("f")) == {
        **dict.fromkeys(["a.zip", "b.tar.gz", "e"], "loaded"),
        "c.zip": "pending",
        "d.zip": "held",
    }
    assert names(box.root / "landing") == ["c.zip", "d.zip"]


def test_no_change_overtakes_one_that_waits(box):
    box.feed("f", "source: {manifest: '{name}.ok'}\nload: upsert\nkey: id")
    for name, content in {"1.csv": CSV, "2.csv": CSV + b"3,fig\n", "2.csv.ok": ""}.items():
        box.drop(f"f/{name}", content)
    box.lake("run")
    assert [d["waits_for"] for d in deliveries(box)] == ["its manifest 1.csv.ok", "1.csv"]
    box.drop("f/1.csv.ok", "")
    box.lake("run")
    assert box.states("f") == [("1.csv", "loaded"), ("2.csv", "loaded")]


def test_a_checksum_may_be_of_the_file_or_of_what_it_holds(box):
    box.feed("f", "source: {manifest: '{stem}.ctl', member: 'x*'}")
    other = md5(b"other")
    cases = {
        "file": ("loaded", lambda file, member: f"MD5={md5(file).upper()}"),
        "member": ("loaded", lambda file, member: f"{other}  y.csv\n{md5(member)} *x.csv.gz"),
        "plain": (
            "loaded",
            lambda file, member: f"sha256={hashlib.sha256(gzip.decompress(member)).hexdigest()}",
        ),
        "number": ("loaded", lambda file, member: "checksum=1234"),
        "wrong": ("held", lambda file, member: f'{{"checksum": "{other}"}}'),
        "swapped": ("held", lambda file, member: f"table,md5\nx,{other}\ny,{md5(member)}"),
        "blank": ("held", lambda file, member: f"table,md5\nx,\ny,{other}"),
        "tagged": ("held", lambda file, member: f"MD5 (x.csv.gz) = {other}"),
        "bare": ("held", lambda file, member: f"x.csv.gz|1|{other}"),
        "titled": ("held", lambda file, member: f"Control file\n\nfile,rows,md5\nx,1,{other}"),
        "cut": ("held", lambda file, member: f"md5={md5(file)[:-1]}"),
    }
    for name, (_, manifest) in cases.items():
        member = gzip.compress(f"item\n{name}\n".encode())
        box.drop(f"f/{name}.zip", file := zipped({"x.csv.gz": member, "y.csv": "other"}))
        box.drop(f"f/{name}.ctl", manifest(file, member))
    box.lake("run", code=1)
    assert dict(box.states("f")) == {f"{name}.zip": state for name, (state, _) in cases.items()}
    follow_advice(box)
    assert {state for _, state in box.states("f")} == {"loaded"}


def test_an_empty_checksum_file_vouches_for_nothing(box):
    box.feed("f", "source: {manifest: '{name}.md5'}")
    box.drop("f/a.csv", CSV)
    box.drop("f/a.csv.md5", "")
    assert "states no checksum" in box.lake("run", code=1).output
    box.drop("f/a.csv.md5", md5(CSV))
    box.lake("retry", "f")
    assert box.states("f") == [("a.csv", "loaded")]


def test_a_named_checksum_must_be_there_and_a_manifest_must_be_readable(box):
    box.feed("f", "source: {manifest: '{stem}.ctl', checksum: Seal}")
    for name, manifest in {"a": f"seal={md5(CSV)}", "b": "records=1", "c": '{"walnut'}.items():
        box.drop(f"f/{name}.csv", CSV if name == "a" else f"id,item\n9,{name}\n")
        box.drop(f"f/{name}.ctl", manifest)
    box.lake("run", code=1)
    assert [[r["message"] for r in d["reasons"]] for d in deliveries(box)] == [
        [],
        ["its manifest states no checksum in `seal`"],
        ["its manifest cannot be read: it is not valid JSON"],
    ]


@pytest.mark.parametrize("source", ["manifest: '{name}'", "manifest: a/b", "checksum: md5"])
def test_settings_that_cannot_work_are_refused(box, source):
    box.feed("f", f"source: {{{source}}}")
    assert "feeds/f.yaml:1: source." in box.lake("run", code=2).output


def test_an_encrypted_archive_leaves_nothing_in_clear(box, gpg):
    gpg.write_keys(box.root / "keys", ours="locked")
    (box.root / ".env").write_text(f"PGP_PASS={PASSPHRASE}\n")
    box.feed(
        "f",
        """
        source:
          manifest: manifest.txt
          decrypt: {key_path: keys/ours.asc, passphrase: "${PGP_PASS}", signed_by: keys/sender.asc}
        mask: {item: redact}
        """,
    )
    archive = zipped({"a.csv": CSV, "manifest.txt": f"md5={md5(CSV)}"})
    box.drop("f/a.zip.pgp", gpg.encrypt(archive, to="locked", signer="stranger"))
    box.drop("f/b.zip.pgp", gpg.encrypt(archive, to="locked", signer="acme"))
    box.lake("run", code=1)
    assert box.states("f") == [("a.zip.pgp", "held"), ("b.zip.pgp", "loaded")]
    assert box.rows("f", "id") == [(1,), (2,)]
    assert box.files_holding("walnut", PASSPHRASE) == [".env"]


def test_a_checksum_in_an_inner_object_is_checked_and_xml_gets_advice_that_works(box):
    box.feed("f", "source: {manifest: '{stem}.ctl'}")
    manifests = {
        "a": '{"file": {"name": "a.csv", "md5": "%s"}}',
        "b": '{"file": {"name": "b.csv", "md5": "%s"}}',
        "c": '{"checksum": {"algorithm": "md5", "value": "%s"}}',
        "d": "<?xml version='1.0'?>\n<m>\n<md5>%s</md5>\n</m>",
    }
    for name, manifest in manifests.items():
        box.drop(f"f/{name}.csv", f"id,item\n1,{name}\n")
        box.drop(f"f/{name}.ctl", manifest % md5(b"id,item\n1,a\n"))
    box.lake("run", code=1)
    assert [state for _, state in box.states("f")] == ["loaded", "held", "held", "held"]
    follow_advice(box, only=0)
    assert {state for _, state in box.states("f")} == {"loaded"}


def test_every_listed_part_must_be_there_and_is_checked_against_its_own_row(box):
    box.feed("f", "source: {manifest: '{stem}.ctl', member: 'c*.csv'}")
    one, two = b"id,item\n1,a\n", b"id,item\n2,b\n"
    cases = {
        "lacking": ({"c1.csv": one}, "{}  c1.csv\n{}  c2.csv"),
        "other_table": ({"c1.csv": one, "d.csv": two}, "{}  c1.csv\n{}  d.csv"),
        "twins": ({"e/c.csv": one, "w/c.csv": two}, "{}  ./e/c.csv\n{}  w\\c.csv"),
        "batch": (
            {"c1.csv": one, "c2.csv": two},
            "batch,file,md5\nbatch.zip,c1.csv,{}\nbatch.zip,c2.csv,{}",
        ),
    }
    for name, (files, manifest) in cases.items():
        box.drop(f"f/{name}.zip", zipped(files))
        box.drop(f"f/{name}.ctl", manifest.format(md5(one), md5(two)))
    listed = f"{md5(one)}  part-00000.csv\n{md5(two)}  part-00001.csv"
    for name, content in {"part-00000.csv": one, "job.ctl": listed, "_SUCCESS": ""}.items():
        box.drop(f"f/job/{name}", content)
    assert "it lacks 1 of the parts" in box.lake("run", code=1).output
    assert dict(box.states("f")) == {
        **dict.fromkeys(["other_table.zip", "twins.zip", "batch.zip"], "loaded"),
        **dict.fromkeys(["lacking.zip", "job"], "held"),
    }
