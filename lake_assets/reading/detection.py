"""Tells a file's container and format, from its first bytes, its name and `source.format`."""

import re

from lake_assets.errors import Unreadable
from lake_assets.reading.containers import CONTAINERS, Archive, Wrapper
from lake_assets.reading.file_format import FileFormat
from lake_assets.reading.formats import FORMATS

_DEFAULT = "csv"
_HEAD_BYTES = 4096
_CONTAINER_SUFFIXES = tuple(suffix for each in CONTAINERS for suffix in each.suffixes)
# A NUL further down may be padding in a text field.
_BINARY = re.compile(rb"\A[^\r\n]*\0|\0[\x01-\x08]|[\x01-\x08]\0")


def container_of(head: bytes) -> Archive | Wrapper | None:
    """Returns the container that starts with `head`."""
    return next((container for container in CONTAINERS if container.recognise(head)), None)


def unwrapped_name(name: str) -> str:
    """Returns a name without the endings of containers: `a.csv` for `a.csv.gz.pgp`."""
    while name.lower().endswith(_CONTAINER_SUFFIXES):
        name = name.rpartition(".")[0]
    return name


def binary_format(head: bytes, name: str, stated: str | None) -> FileFormat | None:
    """Returns the binary format, or None for text. Raises Unreadable if it is not `stated`."""
    if not head:
        return None
    if stated and FORMATS[stated].binary:
        return FORMATS[stated]
    found = _best_match(head, "" if stated else name, binary=True)
    if found and stated and not FORMATS[stated].allows_binary:
        raise Unreadable(f"it is a {found.names[0]} file, but source.format says {stated}")
    return found


def text_format(head: bytes, name: str, stated: str | None) -> FileFormat:
    """Returns the format of UTF-8 text. Raises Unreadable if `head` is not text."""
    is_binary = head.find(b"\0", 0, _HEAD_BYTES) >= 0 and _BINARY.search(head, 0, _HEAD_BYTES)
    if is_binary and not FORMATS["xml"].recognise(head):  # XML states its own encoding
        raise Unreadable(
            "it is not text, Parquet or xlsx; if it is UTF-16 text, set source.encoding: utf-16"
        )
    found = FORMATS[stated] if stated else _best_match(head, name, binary=False)
    # An empty file counts as text, even where a binary format is stated.
    return found if found and not found.binary else FORMATS[_DEFAULT]


def _best_match(head: bytes, name: str, binary: bool) -> FileFormat | None:
    name = unwrapped_name(name).lower()
    formats = [each for each in FORMATS.values() if each.binary == binary]
    if recognised := [each for each in formats if each.recognise(head)]:
        return min(recognised, key=lambda each: (each.fallback, not name.endswith(each.suffixes)))
    return next((each for each in formats if name.endswith(each.suffixes)), None)
