"""JSON Lines: one object a line."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from lake_assets.reading.file_format import FileFormat, OpenFile, Section, Serde

if TYPE_CHECKING:
    from lake_assets.reading.chunk import Chunk


def _read(file: OpenFile) -> "Iterator[Chunk]":
    from lake_assets.reading.formats._json import reader

    return reader.read(file)


def _split(file: OpenFile, size: int) -> list[Section]:
    from lake_assets.reading.formats._json import reader

    return reader.split(file)


FORMAT = FileFormat(
    names=("jsonl",),
    suffixes=(".jsonl", ".ndjson"),
    recognise=lambda head: b"".join(head[:256].split(None, 2)).startswith((b'{"', b"[{")),
    read=_read,
    split=_split,
    line_based=True,
    serdes=(Serde("org.openx.data.jsonserde.JsonSerDe", "json"),),
)
