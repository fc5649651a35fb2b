"""Reads a delimited file as chunks, or a small one as lines to be parsed with others."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO

import polars as pl

from lake_assets.errors import Unreadable
from lake_assets.reading.chunk import Chunk, UnparsedLines, draining
from lake_assets.reading.file_format import OpenFile, Section, TextSection
from lake_assets.reading.formats._delimited import parsing
from lake_assets.reading.formats._delimited.sniffing import Sniffer
from lake_assets.reading.outputs import Layout
from lake_assets.reading.settings import TrailerSettings
from lake_assets.reading.text import boundaries
from lake_assets.reading.text.dialect import Dialect
from lake_assets.reading.text.trailer import cut_trailer, trailer_frame
from lake_assets.reading.thread_pool import map_one_ahead

_NO_HEADER = "its first rows are all empty; set source.skip_rows"


def read(file: OpenFile) -> Iterator[Chunk | UnparsedLines]:
    """Yields the rows below the header."""
    head, following = next(file.pieces), next(file.pieces, None)
    if following is None:
        yield from _whole(head, file)
        return
    dialect, start = Sniffer(file).sniff(head)
    if not dialect.names:
        raise Unreadable(_NO_HEADER)
    pieces = draining([head[start:], following], file.pieces)
    del head, following
    yield from _chunks(pieces, dialect, file.settings.trailer, dialect.header_lines + 1)


def split(file: OpenFile, size: int) -> list[Section]:
    """Returns the lines below the header, as one section."""
    dialect, start = Sniffer(file).sniff(next(file.pieces))
    raw, read, line = file.raw, partial(_read_section, dialect), dialect.header_lines + 1
    lines = TextSection(raw.name, raw.size - start, raw.open, read, line, start, dialect.delimiter)
    return [lines] if dialect.names else []


def written_names(path: Path | BinaryIO, layout: Layout) -> list[str]:
    """Returns the column names as the file spells them."""
    if not (layout.delimiter and layout.header_lines):
        return []
    table = pl.scan_csv(
        path,
        glob=False,
        separator=layout.delimiter,
        skip_lines=layout.header_lines - 1,
        encoding="utf8-lossy",
        infer_schema=False,
    )
    return table.collect_schema().names()


def _read_section(dialect: Dialect, file: OpenFile, section: TextSection) -> Iterator[Chunk]:
    trailer = file.settings.trailer if section.is_last else None
    return _chunks(file.pieces, dialect, trailer, section.first_line)


def _whole(data: bytes, file: OpenFile) -> Iterator[UnparsedLines]:
    trailer = file.settings.trailer
    data, last_line = cut_trailer(data, trailer)
    dialect, start = Sniffer(file).sniff(data)
    data, delimiter = data[start:], dialect.delimiter
    if dialect.names:
        yield UnparsedLines(
            data,
            _layout(dialect, b'"' in data),
            shape=dialect,
            parse=partial(_parse_whole, dialect),
            can_be_joined=not boundaries.ends_in_quotes(data, delimiter),
            trailer=trailer_frame(last_line, delimiter, trailer) if trailer else None,
        )
    elif data.strip(b"\r\n\t ,;|" + delimiter.encode()):
        raise Unreadable(_NO_HEADER)


def _parse_whole(dialect: Dialect, data: bytes) -> pl.DataFrame:
    return parsing.parse(data, dialect, dialect.header_lines + 1)[0]


def _chunks(
    pieces: Iterator[bytes], dialect: Dialect, trailer: TrailerSettings | None, line: int
) -> Iterator[Chunk]:
    def parse(block: boundaries.RecordBlock) -> Chunk:
        nonlocal line
        data, quoted, is_last = block
        if is_last:
            data, last_line = cut_trailer(data, trailer)
            quoted = quoted and b'"' in data
        frame, line = parsing.parse(data, dialect, line, quoted)
        control = (
            trailer_frame(last_line, dialect.delimiter, trailer) if is_last and trailer else None
        )
        return Chunk(frame, _layout(dialect, quoted), trailer=control)

    try:
        yield from map_one_ahead(parse, boundaries.blocks(pieces, dialect.delimiter))
    except boundaries.RecordTooLong:
        raise boundaries.too_long(line) from None


def _layout(dialect: Dialect, quoted: bool) -> Layout:
    kind = "tsv" if dialect.delimiter == "\t" else "csv"
    return Layout(kind, dialect.delimiter, quoted, dialect.header_lines)
