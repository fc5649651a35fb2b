"""Tar archives. A compressed one is a tar inside another container."""

import tarfile
from functools import partial
from typing import BinaryIO

from lake_assets.errors import Unreadable
from lake_assets.reading import limits
from lake_assets.reading.containers._base import DAMAGED, Archive, Member, Opened
from lake_assets.reading.containers._streams import IndexGuard

_MAGIC_AT = 257


def _members(stream: BinaryIO) -> list[Member]:
    guard, entries = IndexGuard(stream), []
    try:
        archive = tarfile.TarFile(fileobj=guard, errors="replace")
        for entry in archive:
            entries.append(entry)
            limits.check_members(len(entries))
            if entry.size < 0:
                raise Unreadable(DAMAGED)
    except (tarfile.TarError, ValueError, IndexError, OverflowError, RecursionError):
        raise Unreadable(DAMAGED) from None
    guard.lift()
    _check_end(stream, archive.offset)
    return [Member(e.name, e.offset, partial(_open, archive, e)) for e in entries if not e.isdir()]


def _check_end(stream: BinaryIO, offset: int) -> None:
    """A whole tar ends with zeros. tarfile also stops, in silence, at a cut or damaged header."""
    stream.seek(offset)
    size = 0
    while piece := stream.read(limits.MEGABYTE):
        size += len(piece)
        if piece.count(0) < len(piece):
            raise Unreadable(DAMAGED)
    if size < tarfile.BLOCKSIZE:
        raise Unreadable(DAMAGED)


def _open(archive: tarfile.TarFile, entry: tarfile.TarInfo) -> Opened:
    if not entry.isreg():
        raise Unreadable("it is a link or a device, not a file; ask for the file itself")
    return archive.extractfile(entry), (tarfile.TarError,)


CONTAINER = Archive(
    (".tar",), lambda head: head.startswith((b"ustar\0", b"ustar  \0"), _MAGIC_AT), _members
)
