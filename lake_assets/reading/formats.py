"""Telling a file's format, and reading it as chunks."""

import io
import re
from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import polars as pl

from lake_assets.errors import Unreadable
from lake_assets.reading import delimited, json_rows, limits, parquet, records, streams, workbook
from lake_assets.reading.chunk import Chunk, draining
from lake_assets.reading.dialect import Dialect, Sniffer
from lake_assets.reading.header import Naming
from lake_assets.reading.lane import one_ahead
from lake_assets.reading.model import Expectation, Input, Layout, RawFile
from lake_assets.reading.trailer import cut_trailer, trailer_frame

if TYPE_CHECKING:
    from lake_assets.config.read_options import Trailer

_SIGNATURES = {b"PAR1": "parquet", b"PK\x03\x04": "xlsx", b"\xd0\xcf\x11\xe0": "xlsx"}
_HEAD_BYTES = 4096
# A NUL further down may be padding in a text field.
_BINARY = re.compile(rb"\A[^\r\n]*\0|\0[\x01-\x08]|[\x01-\x08]\0")


@dataclass(frozen=True, slots=True)
class Body:
    """A whole delimited file below its header, which can be parsed together with others."""

    data: bytes
    dialect: Dialect
    trailer: pl.DataFrame | None

    @property
    def layout(self) -> Layout:
        return _layout(self.dialect, b'"' in self.data)

    def chunk(self) -> Chunk:
        frame, _ = delimited.parse(self.data, self.dialect, self.dialect.header_lines + 1)
        return Chunk(frame, self.layout, trailer=self.trailer)


def _layout(dialect: Dialect, quoted: bool) -> Layout:
    kind = "tsv" if dialect.delimiter == "\t" else "csv"
    return Layout(kind, dialect.delimiter, quoted, dialect.header_lines)


class Formats:
    def __init__(self, expectation: Expectation) -> None:
        self.naming = Naming(expectation)
        self.sniffer = Sniffer(self.naming)

    def read(self, file: RawFile, source: Input) -> Generator[Chunk | Body]:
        """Nothing at all for a file that is empty or blank."""
        settings = source.settings
        with file.open() as stream:
            pieces = streams.unpacked(stream, file.size)
            head = next(pieces, b"")
            kind = binary_format(head, file.name, settings.format)
            if kind is None:
                pieces = streams.as_utf8(draining([head], pieces), settings.encoding)
                del head
                yield from self._read_text(pieces, file.name, source)
                return
            stream.seek(0)
            if stream.read(4) != head[:4]:
                raise Unreadable(
                    f"a {kind} file is compressed already; send it without gzip or zstd"
                )
            stream.seek(0)
            if kind == "xlsx":
                yield from workbook.read(stream, file.size, source, self.naming)
            else:
                _refuse_trailer(source)
                whole = io.BytesIO(head) if len(head) == file.size else stream
                yield from parquet.read(whole, settings, self.naming)

    def _read_text(
        self, pieces: Iterator[bytes], name: str, source: Input
    ) -> Iterator[Chunk | Body]:
        head = next(pieces, b"")
        while len(head) < limits.SAMPLE_BYTES and (piece := next(pieces, None)) is not None:
            head += piece
        following = next(pieces, None)
        if not is_text(head):
            raise Unreadable(
                "it is not text, Parquet or xlsx; if it is UTF-16 text, set source.encoding: utf-16"
            )
        if is_json(head, name, source.settings.format):
            _refuse_trailer(source)
            pieces = draining([head, following or b""], pieces)
            del head, following
            yield from json_rows.read(pieces, source.settings, self.naming)
        elif following is None:
            yield from self._whole(head, source)
        else:
            dialect, start = self.sniffer.sniff(head, source)
            if not dialect.names:
                raise Unreadable("its first rows are all empty; set source.skip_rows")
            pieces = draining([head[start:], following], pieces)
            del head, following
            line = dialect.header_lines + 1
            yield from delimited_chunks(pieces, dialect, source.settings.trailer, line)

    def _whole(self, data: bytes, source: Input) -> Iterator[Body]:
        trailer, line = source.settings.trailer, ""
        data = data.removesuffix(b"\x1a")
        if trailer:
            data, line = cut_trailer(data, trailer)
        dialect, start = self.sniffer.sniff(data, source)
        if dialect.names:
            frame = trailer_frame(line, dialect.delimiter, trailer) if trailer else None
            yield Body(data[start:], dialect, frame)
        elif data[start:].strip(b"\r\n\t ,;|" + dialect.delimiter.encode()):
            raise Unreadable("its first rows are all empty; set source.skip_rows")


def delimited_chunks(
    pieces: Iterator[bytes], dialect: Dialect, trailer: "Trailer | None", line: int
) -> Iterator[Chunk]:
    def parse(block: records.Block) -> Chunk:
        nonlocal line
        (data, quoted, is_last), text = block, None
        if is_last:
            data = data.removesuffix(b"\x1a")
            if trailer:
                data, text = cut_trailer(data, trailer)
                quoted = b'"' in data
        frame, line = delimited.parse(data, dialect, line, quoted)
        chunk = Chunk(frame, _layout(dialect, quoted))
        if trailer and text is not None:
            chunk = replace(chunk, trailer=trailer_frame(text, dialect.delimiter, trailer))
        return chunk

    try:
        yield from one_ahead(parse, records.blocks(pieces, dialect.delimiter))
    except records.RecordTooLong:
        raise records.too_long(line) from None


def _suffix(name: str) -> str:
    return name.lower().removesuffix(".gz").removesuffix(".zst").rpartition(".")[2]


def binary_format(head: bytes, name: str, stated: str | None) -> str | None:
    if not head:
        return None
    if stated in ("parquet", "xlsx"):
        return stated
    kind = _SIGNATURES.get(head[:4])
    if kind == "parquet" and b" " <= head[4:5] <= b"~":
        kind = None  # a header that starts with these four letters
    if kind and stated not in (None, "dms"):
        raise Unreadable(f"it is a {kind} file, but source.format says {stated}")
    return kind or ("parquet" if stated is None and _suffix(name) == "parquet" else None)


def is_text(head: bytes) -> bool:
    return head.find(b"\0", 0, _HEAD_BYTES) < 0 or not _BINARY.search(head, 0, _HEAD_BYTES)


def is_json(head: bytes, name: str, stated: str | None) -> bool:
    if stated:
        return stated in ("json", "jsonl")
    if _suffix(name) in ("json", "jsonl", "ndjson"):
        return True
    return b"".join(head[:256].split(None, 2)).startswith((b'{"', b"[{"))


def _refuse_trailer(source: Input) -> None:
    if source.settings.trailer:
        raise Unreadable("source.trailer is set, but only delimited files and workbooks have one")
