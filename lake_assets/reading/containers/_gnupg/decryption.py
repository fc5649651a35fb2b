"""Pipes a message through `gpg`, and judges it by gpg's status lines (doc/DETAILS in GnuPG)."""

import os
import shutil
import subprocess
from collections import defaultdict
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import IO, BinaryIO, cast

from lake_assets.errors import ConfigError, ServiceError, Unreadable, as_setting
from lake_assets.reading import limits
from lake_assets.reading.containers._base import Opened
from lake_assets.reading.containers._gnupg.keyring import Keyring, keyring_of
from lake_assets.reading.settings import ReadSettings

Status = Mapping[str, list[list[str]]]
"""By keyword, the arguments of each status line."""

_DAMAGED = (
    "its OpenPGP encryption is cut short, damaged or has no integrity check; ask for it again"
)
_FAULTS = {"DECRYPTION_FAILED", "BADMDC", "BADARMOR", "NODATA", "UNEXPECTED", "ERROR"}
_BAD_OR_NO_PASSPHRASE = {11, 177}
_NO_AGENT = 77


def open_message(stream: BinaryIO, settings: ReadSettings) -> Opened:
    """Returns the plain text as a stream, whose last read raises unless all was in order."""
    if not settings.decrypt:
        setting = as_setting("source.decrypt.key_path", "keys/private.asc")
        raise Unreadable(f"it is an OpenPGP message; name your private key's file, as in {setting}")
    return _Decryption(stream, keyring_of(settings.decrypt.keys)), ()


class _Decryption:
    def __init__(self, message: BinaryIO, keyring: Keyring) -> None:
        self._keyring = keyring
        # Through a pipe, since other users can see a command line.
        secret, secret_writer = os.pipe()
        os.write(secret_writer, keyring.passphrase.encode() + b"\n")
        os.close(secret_writer)
        options = ["--status-fd", "2", "--logger-file", os.devnull, "--passphrase-fd", str(secret)]
        if keyring.signers is None:
            options.append("--skip-verify")
        try:
            self._gpg = subprocess.Popen(
                [*keyring.command, *options, "--output", "-", "--decrypt"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                pass_fds=[secret],
            )
        finally:
            os.close(secret)
        self._plain = cast(IO[bytes], self._gpg.stdout)
        self._threads = ThreadPoolExecutor(2, "lake-gpg")
        self._fed = self._threads.submit(_feed, message, cast(IO[bytes], self._gpg.stdin))
        self._status = self._threads.submit(_read_status, cast(IO[bytes], self._gpg.stderr))

    def read(self, size: int) -> bytes:
        data = self._plain.read(size)
        if len(data) < size:
            self._fed.result()  # a failed disk or bucket is no fault of the message
            status = self._status.result()
            _check_decryption(status, self._gpg.wait())
            if self._keyring.signers is not None:
                _check_signature(status, self._keyring.signers)
        return data

    def close(self) -> None:
        self._gpg.kill()
        self._threads.shutdown()
        self._plain.close()
        self._gpg.wait()


def _feed(message: BinaryIO, pipe: IO[bytes]) -> None:
    with suppress(BrokenPipeError), pipe:
        shutil.copyfileobj(message, pipe, limits.MEGABYTE)


def _read_status(pipe: IO[bytes]) -> Status:
    with pipe:
        text = pipe.read(limits.MEGABYTE)
        if pipe.read(1):
            raise Unreadable(_DAMAGED)
    status = defaultdict(list)
    for line in text.split(b"\n"):
        if line.startswith(b"[GNUPG:] "):
            _, keyword, *arguments = line.decode(errors="replace").split(" ")
            status[keyword].append(arguments)
    return dict(status)


def _check_decryption(status: Status, exit_code: int) -> None:
    codes = {int(e[1]) & 0xFFFF for e in status.get("ERROR", ()) if e[1:] and e[1].isdecimal()}
    if exit_code < 0 or _NO_AGENT in codes:
        raise ServiceError("gpg was stopped, or could not reach gpg-agent. Run again.")
    if "ENC_TO" in status and "DECRYPTION_KEY" not in status and "PLAINTEXT" not in status:
        if codes & _BAD_OR_NO_PASSPHRASE:
            raise ConfigError("source.decrypt.passphrase is missing, or does not unlock the key.")
        if len(status.get("NO_SECKEY", ())) == len(status["ENC_TO"]):
            ids = ", ".join(arguments[0] for arguments in status["ENC_TO"][:5])
            raise Unreadable(f"it is encrypted to a key that source.decrypt.key_path lacks: {ids}")
    if "NEED_PASSPHRASE_SYM" in status and "PLAINTEXT" not in status:
        raise Unreadable("it is encrypted with a passphrase; ask for it encrypted to your key")
    is_whole = len(status.get("PLAINTEXT", ())) == 1 and _FAULTS.isdisjoint(status)
    # gpg also fails for a signature that it cannot accept, which is judged apart.
    is_explained = not exit_code or status.keys() & {"BADSIG", "ERRSIG", "EXPKEYSIG", "REVKEYSIG"}
    if not (is_whole and is_explained):
        raise Unreadable(_DAMAGED)


def _check_signature(status: Status, signers: Mapping[str, float]) -> None:
    if "BADSIG" in status:
        raise Unreadable("its signature is bad: it was changed after it was signed")
    if "REVKEYSIG" in status or "EXPSIG" in status:
        raise Unreadable("its signature has expired, or the key that made it is revoked")
    signed = [(key, float(at)) for key, _, at, *_ in status.get("VALIDSIG", ()) if key in signers]
    # A key that has expired since still vouches for old files, which a rebuild reads again.
    if any(at < signers[key] for key, at in signed):
        return
    if signed:
        raise Unreadable("it was signed after the key in source.decrypt.signed_by had expired")
    if others := [*status.get("VALIDSIG", ()), *status.get("ERRSIG", ())]:
        raise Unreadable(
            f"it is signed by a key that source.decrypt.signed_by lacks: {others[0][0]}"
        )
    raise Unreadable("it is not signed, and source.decrypt.signed_by asks for a signature")
