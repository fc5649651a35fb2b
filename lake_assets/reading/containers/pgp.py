"""OpenPGP messages, binary or armoured."""

import re

from lake_assets.reading.containers._base import Wrapper
from lake_assets.reading.plugins import lazy

# The packets that can open a message (RFC 9580), each with its length and version.
_START = re.compile(
    rb"""
      (?:\xef\xbb\xbf)?\s{0,80}-----BEGIN\ PGP\ (?:SIGNED\ )?MESSAGE-----
    | (?:\x84.|\x85..|\x86....|\xc1(?:[\0-\xbf]|[\xc0-\xdf].|\xff....))[\x03\x06]  # to a key
    | [\x8c\xc3].[\x04-\x06][\x01-\x0d]  # to a passphrase
    | [\xa8\xca]\x03PGP  # a marker
    | \xa3[\x01-\x03] | [\x90\xc4]\x0d\x03  # signed, and not encrypted
    """,
    re.DOTALL | re.VERBOSE,
)

CONTAINER = Wrapper(
    (".pgp", ".gpg", ".asc"),
    _START.match,
    lazy("lake_assets.reading.containers._gnupg.decryption:open_message"),
    verifies_sender=True,
)
