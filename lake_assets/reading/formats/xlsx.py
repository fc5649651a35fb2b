"""Excel workbooks. Only the content tells, since senders also name CSV files `.xlsx`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from lake_assets.reading.file_format import FileFormat, OpenFile

if TYPE_CHECKING:
    from lake_assets.reading.chunk import Chunk


def _read(file: OpenFile) -> "Iterator[Chunk]":
    from lake_assets.reading.formats._xlsx import reader

    return reader.read(file)


FORMAT = FileFormat(
    names=("xlsx",),
    # Any zip archive or old Office file, so that the refusal can say what to send instead.
    recognise=lambda head: head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")),
    fallback=True,
    binary=True,
    read=_read,
    allows_trailer=True,
)
