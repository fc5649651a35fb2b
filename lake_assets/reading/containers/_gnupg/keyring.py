"""A private GnuPG home that holds one feed's keys, for as long as this process lives."""

import math
import os
import shutil
import subprocess
import tempfile
from functools import lru_cache

from lake_assets.errors import ConfigError, ServiceError
from lake_assets.reading.settings import PgpKeys

_OPTIONS = (
    *("--batch", "--no-tty", "--no-options", "--no-random-seed-file"),
    *("--disable-dirmngr", "--no-auto-key-retrieve"),  # a message must not make it go online
    *("--no-auto-check-trustdb", "--pinentry-mode", "loopback"),
)
_MEMORY = "/dev/shm"
# Its input ends when this process does, even by SIGKILL, which no exit handler would see.
_CLEAN_UP = 'read line; gpgconf --homedir "$0" --kill gpg-agent; rm -rf "$0"'


class Keyring:
    """A feed's keys, imported. The user's own keyring is never read or changed."""

    def __init__(self, keys: PgpKeys) -> None:
        if not (program := shutil.which("gpg")):
            raise ConfigError(
                "source.decrypt needs GnuPG 2.2 or later. Install it, as with "
                "`apt-get install gnupg` or `brew install gnupg`."
            )
        home = tempfile.mkdtemp(
            prefix="lake-gpg-", dir=_MEMORY if os.access(_MEMORY, os.W_OK) else None
        )
        self._cleaner = subprocess.Popen(
            ["sh", "-c", _CLEAN_UP, home],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        self.command = (program, "--homedir", home, *_OPTIONS)
        self.passphrase = keys.passphrase
        self.signers = None if keys.signers is None else self._import_signers(keys.signers)
        """When each of the sender's keys and subkeys expires, by fingerprint."""
        if not any(record[0] == "sec" for record in self._records(keys.private)):
            raise ConfigError(
                "source.decrypt.key_path holds no private OpenPGP key. "
                "`gpg --armor --export-secret-keys` writes one."
            )
        self._run(keys.private, "--import")
        if not self._run(b"", "--list-secret-keys"):
            raise ServiceError("gpg could not take the private key. Is gpg-agent installed?")

    def _import_signers(self, keys: bytes) -> dict[str, float]:
        expiries, expiry, primary_expiry = {}, math.inf, math.inf
        for kind, *fields in self._records(keys):
            if kind in ("pub", "sec"):
                expiry = primary_expiry = float(fields[5] or math.inf)
            elif kind in ("sub", "ssb"):
                expiry = min(primary_expiry, float(fields[5] or math.inf))
            elif kind == "fpr":
                expiries[fields[8]] = expiry
        if not expiries:
            raise ConfigError(
                "source.decrypt.signed_by holds no OpenPGP key. `gpg --armor --export` writes one."
            )
        self._run(keys, "--import")
        return expiries

    def _records(self, keys: bytes) -> list[list[str]]:
        listing = self._run(keys, "--with-colons", "--show-keys")
        return [line.split(":") for line in listing.splitlines()]

    def _run(self, input: bytes, *arguments: str) -> str:
        done = subprocess.run(
            [*self.command, *arguments], input=input, capture_output=True, check=False
        )
        return done.stdout.decode(errors="replace")


@lru_cache(maxsize=64)
def keyring_of(keys: PgpKeys) -> Keyring:
    return Keyring(keys)
