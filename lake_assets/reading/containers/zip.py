"""Zip archives."""

import bz2
import re
import stat
import zipfile
import zlib
from functools import partial
from typing import BinaryIO

from lake_assets.errors import Unreadable
from lake_assets.reading import limits
from lake_assets.reading.containers._base import DAMAGED, Archive, Member, Opened
from lake_assets.reading.containers._streams import IndexGuard

_START = re.compile(rb"PK(?:\x03\x04|\x05\x06|\x07\x08PK)")
# The first member's name tells a workbook even when the index at its end is cut off.
_WORKBOOK_START = re.compile(
    rb"PK\x03\x04.{26}(?:\[Content_Types\]\.xml|_rels/|docProps/|xl/work|mimetypeapplication/)",
    re.DOTALL,
)
_WORKBOOK_PARTS = ({"[Content_Types].xml"}, {"mimetype", "content.xml"})
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError)
_ENCRYPTED = 0x1
_SPANNING_MARK_BYTES = 4


def _members(stream: BinaryIO) -> list[Member] | None:
    guard = IndexGuard(stream)
    try:
        archive = zipfile.ZipFile(guard)
    except _DAMAGE:
        raise Unreadable(DAMAGED) from None
    guard.lift()
    entries, names = archive.infolist(), set(archive.namelist())
    if any(parts <= names for parts in _WORKBOOK_PARTS):
        return None
    limits.check_members(len(entries))
    # A zip that is cut short may end with the index of another that it holds.
    if not 0 <= min((e.header_offset for e in entries), default=0) <= _SPANNING_MARK_BYTES:
        raise Unreadable(DAMAGED)
    return [
        Member(name, entry.header_offset, partial(_open, archive, entry))
        for entry in entries
        if not (name := entry.filename.replace("\\", "/")).endswith("/")
    ]


def _open(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Opened:
    if entry.flag_bits & _ENCRYPTED:
        raise Unreadable("the zip has a password; ask for it without one, or with OpenPGP instead")
    if stat.S_ISLNK(entry.external_attr >> 16):
        raise Unreadable("it is a link, not a file; ask for the file itself")
    try:
        if entry.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            return archive.open(entry), _DAMAGE
        if entry.compress_type == zipfile.ZIP_BZIP2:
            return bz2.BZ2File(archive.open(_as_stored(entry))), (*_DAMAGE, OSError)
    except _DAMAGE:
        raise Unreadable(DAMAGED) from None
    raise Unreadable(
        "the zip is compressed by a rare method, such as Deflate64 or LZMA; ask for it with Deflate"
    )


def _as_stored(entry: zipfile.ZipInfo) -> zipfile.ZipInfo:
    """Returns an entry for the compressed bytes, since zipfile unpacks bzip2 with no bound."""
    stored = zipfile.ZipInfo(entry.orig_filename)
    stored.header_offset = entry.header_offset
    stored.file_size = stored.compress_size = entry.compress_size
    return stored


CONTAINER = Archive(
    (".zip",),
    lambda head: _START.match(head) and not _WORKBOOK_START.match(head),
    _members,
    seeks=True,
)
