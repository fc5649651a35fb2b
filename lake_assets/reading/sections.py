"""A part of a large file that can be read alone, and gives the rows that the whole would."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import BinaryIO

from lake_assets.reading import json_rows, limits, parquet
from lake_assets.reading.chunk import Chunk
from lake_assets.reading.dialect import Dialect
from lake_assets.reading.formats import Body, Formats, delimited_chunks
from lake_assets.reading.model import Input, RawFile


@dataclass(frozen=True, slots=True)
class TextSection(RawFile):
    """`size` bytes of whole records."""

    start: int
    first_line: int
    dialect: Dialect | None
    """None for JSON Lines."""
    is_last: bool


@dataclass(frozen=True, slots=True)
class ParquetSection(RawFile):
    row_groups: range
    first_line: int


class SectionFormats(Formats):
    def read(self, file: RawFile, source: Input) -> Generator[Chunk | Body]:
        settings = source.settings
        if not isinstance(file, TextSection | ParquetSection):
            yield from super().read(file, source)
            return
        with file.open() as stream:
            if isinstance(file, ParquetSection):
                yield from parquet.read(
                    stream, settings, self.naming, file.row_groups, file.first_line
                )
            elif file.dialect is None:
                pieces = _pieces(stream, file)
                yield from json_rows.read(pieces, settings, self.naming, file.first_line)
            else:
                trailer = settings.trailer if file.is_last else None
                pieces = _pieces(stream, file)
                yield from delimited_chunks(pieces, file.dialect, trailer, file.first_line)


def _pieces(stream: BinaryIO, section: TextSection) -> Iterator[bytes]:
    stream.seek(section.start)
    for done in range(0, section.size, limits.PIECE_BYTES):
        yield stream.read(min(limits.PIECE_BYTES, section.size - done))
