"""OpenPGP, against what the real gpg writes."""

import gzip
import pickle
import random
import subprocess
import sys
import time
from pathlib import Path

import pytest

from lake_assets.config.read_options import ReadOptions
from lake_assets.errors import ConfigError
from lake_assets.reading import limits
from lake_assets_tests.gnupg import PASSPHRASE
from lake_assets_tests.reading.containers.support import CSV, ROWS, refusal, rows, tarred, zipped

LONG = b"id,item\n" + b"".join(b"%d,walnut\n" % n for n in range(20_000))


@pytest.fixture(scope="module")
def keys(gpg, tmp_path_factory):
    return gpg.write_keys(tmp_path_factory.mktemp("keys"))


@pytest.mark.parametrize(
    "options",
    [(), ("--armor",), ("-z", "0"), ("--compress-algo", "bzip2"), ("--throw-keyids",), ("-t",)],
)
def test_a_message_is_read_however_it_is_written(gpg, keys, options):
    assert rows(gpg.encrypt(CSV, *options, signer="acme"), decrypt=keys) == ROWS


@pytest.mark.parametrize("signer", [None, "stranger"])
def test_without_signed_by_no_signature_is_needed(gpg, keys, signer):
    assert rows(gpg.encrypt(CSV, signer=signer), decrypt={"key_path": keys["key_path"]}) == ROWS


def test_containers_nest_either_way(gpg, keys):
    for inner in (gzip.compress(CSV), zipped({"a.csv": CSV}), tarred({"a.csv": CSV}, "gz")):
        assert rows(gpg.encrypt(inner, signer="acme"), decrypt=keys) == ROWS
    message = gpg.encrypt(CSV, signer="acme")
    assert rows(zipped({"a.csv.pgp": message}), decrypt=keys) == ROWS
    mixed = zipped({"a.pgp": message, "b.csv": CSV})
    assert "b.csv: it is not a signed" in refusal(mixed, decrypt=keys, member="*")


@pytest.mark.parametrize(
    ("how", "cause"),
    [
        ({"to": "stranger", "signer": "acme"}, "encrypted to a key that source.decrypt.key_path"),
        ({}, "it is not signed"),
        ({"signer": "stranger"}, "signed by a key that source.decrypt.signed_by lacks"),
        ({"signer": "ours"}, "signed by a key that source.decrypt.signed_by lacks"),
    ],
)
def test_the_wrong_keys_are_named(gpg, keys, how, cause):
    for content in (CSV, LONG, zipped({"a.csv": LONG})):
        assert cause in refusal(gpg.encrypt(content, **how), decrypt=keys)


def test_content_changed_after_signing_is_refused_as_that(gpg, keys, monkeypatch):
    monkeypatch.setattr(limits, "PIECE_BYTES", 10_000)
    monkeypatch.setattr(limits, "SAMPLE_BYTES", 10_000)
    signed = gpg.run("-z", "0", "--local-user", "=acme", "--sign", input=LONG)
    assert len(rows(signed, decrypt=keys)) == 20_000
    for change in (b"7,peanut", b"7,\xff\xff\xff\xff\xff\xff"):
        forged = gpg.encrypt(signed.replace(b"7,walnut", change, 1), "--no-literal", "-z", "0")
        assert "its signature is bad" in refusal(forged, decrypt=keys)


def test_a_cut_changed_or_doubled_message_never_loads(gpg, keys):
    chance, unsigned = random.Random(1), {"key_path": keys["key_path"]}
    for options in (("-z", "0"), ("--armor",)):
        message = gpg.encrypt(LONG, *options)
        for at in (len(message) - 40, *chance.sample(range(200, len(message) - 40), 3)):
            changed = message[:at] + bytes([message[at] ^ 1]) + message[at + 1 :]
            for bad in (message[:at], changed):
                assert "cut short, damaged" in refusal(bad, decrypt=unsigned)
        assert "cut short, damaged" in refusal(message * 2, decrypt=unsigned)


def test_a_message_with_no_integrity_check_is_refused(gpg, keys):
    old = gpg.encrypt(CSV, "--rfc2440", "--cipher-algo", "3DES", signer="acme")
    assert "no integrity check" in refusal(old, decrypt=keys)


def test_a_plain_file_cannot_pass_for_a_signed_one(keys):
    assert "not a signed OpenPGP message" in refusal(CSV, decrypt=keys)
    assert rows(CSV, decrypt={"key_path": keys["key_path"]}) == ROWS


def test_a_key_that_has_expired_since_still_vouches(gpg, tmp_path):
    then = ("--faked-system-time", "20200101T000000!")
    gpg.make_key("old", *then, algorithm="rsa2048", expires="1y")
    signed = gpg.run(*then, "--local-user", "=old", "--sign", input=CSV)
    assert rows(signed, decrypt=gpg.write_keys(tmp_path, sender="old")) == ROWS


@pytest.mark.parametrize("options", [(), ("--armor",)])
def test_without_decrypt_it_says_what_the_file_is(gpg, options):
    assert "OpenPGP message" in (message := refusal(gpg.encrypt(CSV, *options)))
    assert "source.decrypt.key_path" in message


def test_a_bomb_is_refused(gpg, keys, monkeypatch):
    monkeypatch.setattr(limits, "ALWAYS_UNPACKED_BYTES", 1000)
    assert "times its size" in refusal(
        gpg.encrypt(b"a\n" * 500_000, "--compress-algo", "bzip2", signer="acme"), decrypt=keys
    )


def test_faults_of_the_setup_are_not_the_files(gpg, tmp_path):
    keys = gpg.write_keys(tmp_path, ours="locked")
    message = gpg.encrypt(CSV, to="locked", signer="acme")
    assert rows(message, decrypt=keys | {"passphrase": PASSPHRASE}) == ROWS
    for change, cause in [
        ({}, "passphrase is missing"),
        ({"passphrase": "wrong"}, "does not unlock"),
        ({"key_path": keys["signed_by"]}, "no private OpenPGP key"),
        ({"key_path": "absent.asc"}, "cannot be read"),
        ({"signed_by": __file__}, "holds no OpenPGP key"),
    ]:
        with pytest.raises(ConfigError, match=cause):
            rows(message, decrypt=keys | change)


def test_the_keys_travel_with_the_settings_and_are_never_shown(gpg, tmp_path):
    settings = ReadOptions(decrypt=gpg.write_keys(tmp_path) | {"passphrase": PASSPHRASE})
    keys = settings.decrypt.keys
    (tmp_path / "ours.asc").unlink()
    assert pickle.loads(pickle.dumps(settings)).decrypt.keys == keys
    assert PASSPHRASE not in f"{settings!r} {keys!r} {settings.model_dump_json()}"


KILLED = """
import os, sys
from lake_assets.config.decrypt import Decrypt
from lake_assets.reading.containers._gnupg.keyring import keyring_of
print(keyring_of(Decrypt(key_path=sys.argv[1]).keys).command[2], flush=True)
os.kill(os.getpid(), 9)
"""


def test_a_killed_process_leaves_no_copy_of_the_key(keys):
    done = subprocess.run([sys.executable, "-c", KILLED, keys["key_path"]], capture_output=True)
    home, deadline = Path(done.stdout.decode().strip()), time.monotonic() + 20
    assert home.name.startswith("lake-gpg-"), done.stderr
    while home.exists() and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not home.exists()
