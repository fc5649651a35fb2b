"""Opens a file, unwraps its containers, and hands it to the reader of its format."""

import codecs
import io
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, BinaryIO

from lake_assets.errors import Unreadable
from lake_assets.reading import detection, limits
from lake_assets.reading.chunk import Chunk, UnparsedLines, draining
from lake_assets.reading.column_names import ColumnNamer
from lake_assets.reading.containers import in_memory
from lake_assets.reading.file_format import OpenFile, Section, TextSection
from lake_assets.reading.formats import defaults_of
from lake_assets.reading.inputs import Expectation, Input, RawFile
from lake_assets.reading.path_columns import refuse_other_name
from lake_assets.reading.settings import ReadSettings
from lake_assets.reading.text import encoding
from lake_assets.reading.unpacking.unpacker import Unpacker


class FileReader:
    """Reads the files of one scan, whatever their formats."""

    def __init__(self, expectation: Expectation) -> None:
        self._expectation = expectation
        self._namer = ColumnNamer(expectation)
        self._cache: dict[Any, Any] = {}

    def read(self, raw: RawFile, source: Input) -> Generator[Chunk | UnparsedLines]:
        """Yields the rows of a file or a section; nothing if it is empty or blank."""
        refuse_other_name(raw.name, source.settings.name)
        with raw.open() as stream:
            file = self._open_file(raw, source, stream)
            if isinstance(raw, Section):
                if isinstance(raw, TextSection):
                    file.pieces = _section_pieces(stream, raw)
                yield from raw.read(file, raw)
                return
            head = next(file.pieces, b"")
            if _is_packed(head, source.settings):
                del head
                yield from self._read_packed(file)
                return
            chunks = _read_plain(file, head)
            del head
            yield from chunks

    def _read_packed(self, packed: OpenFile) -> Iterator[Chunk | UnparsedLines]:
        with Unpacker(packed.raw, packed.stream, packed.settings) as unpacker:
            for content in unpacker.data_files():
                stream, size = content.stream, packed.raw.size
                if detection.binary_format(content.head, content.name, packed.settings.format):
                    stream = in_memory(stream)
                    size = stream.seek(0, io.SEEK_END)
                stream.seek(0)
                pieces = iter(partial(stream.read, limits.PIECE_BYTES), b"")
                raw = replace(packed.raw, name=content.name, size=size)
                file = replace(packed, raw=raw, stream=stream, pieces=pieces)
                yield from _read_plain(file, next(pieces, b""))

    def split(self, raw: RawFile, source: Input, size: int) -> Sequence[Section]:
        """Returns the file's sections; none if it must be read whole, as a faulty one must."""
        settings = source.settings
        with raw.open() as stream:
            head = stream.read(limits.PIECE_BYTES + limits.SAMPLE_BYTES)
            if _is_packed(head, settings):
                return ()
            text = head.removeprefix(codecs.BOM_UTF8)
            file = replace(self._open_file(raw, source, stream), pieces=iter([text]))
            try:
                format = detection.binary_format(head, raw.name, settings.format)
                if not format and encoding.is_utf8(settings.encoding):
                    format = detection.text_format(text, raw.name, settings.format)
                if not (format and format.split) or (
                    settings.trailer and not format.allows_trailer
                ):
                    return ()
                sections = list(format.split(file, size))
            except Unreadable:
                return ()
        if sections and isinstance(lines := sections[0], TextSection):
            start = lines.start + len(head) - len(text)
            return [replace(lines, start=start, size=raw.size - start)] if start < raw.size else ()
        return sections

    def _open_file(self, raw: RawFile, source: Input, stream: BinaryIO) -> OpenFile:
        pieces, defaults = _pieces(stream, raw.size), defaults_of(source.settings)
        return OpenFile(
            raw, source, stream, pieces, self._expectation, self._namer, defaults, self._cache
        )


def unpacked_start(source: Input, whole: bool) -> BinaryIO | None:
    """Returns the start or the `whole` of a packed input's first file; None if it is plain."""
    raw = source.files[0]
    with raw.open() as stream, Unpacker(raw, stream, source.settings) as unpacker:
        if not (content := next(unpacker.data_files())).layers:
            return None
        if whole:
            return in_memory(content.stream)
        content.stream.seek(0)
        return io.BytesIO(content.stream.read(limits.PIECE_BYTES))


def _is_packed(head: bytes, settings: ReadSettings) -> bool:
    """Whether a file is in a container, or must be in one that proves who sent it."""
    return bool(detection.container_of(head) or (settings.decrypt and settings.decrypt.signed_by))


def _read_plain(file: OpenFile, head: bytes) -> Iterator[Chunk | UnparsedLines]:
    """Returns the rows of a file that is in no container, and whose first piece is `head`."""
    settings, name = file.settings, file.raw.name
    if format := detection.binary_format(head, name, settings.format):
        if len(head) == file.raw.size:
            file.stream = io.BytesIO(head)
        file.stream.seek(0)
    else:
        head = _decode(file, head)
        format = detection.text_format(head, name, settings.format)
    if settings.trailer and not format.allows_trailer:
        raise Unreadable(
            "source.trailer is set, but only delimited or fixed-width text and workbooks have one"
        )
    return format.read(file)


def _decode(file: OpenFile, first: bytes) -> bytes:
    """Makes `file.pieces` all of the text, as UTF-8. Returns the first, which is a full sample."""
    pieces = encoding.as_utf8(draining([first], file.pieces), file.settings.encoding)
    head = next(pieces, b"")
    while len(head) < limits.SAMPLE_BYTES and (piece := next(pieces, None)) is not None:
        head += piece
    file.pieces = draining([head], pieces)
    return head


def _pieces(stream: BinaryIO, size: int) -> Iterator[bytes]:
    piece = stream.read(max(4, size + 1)) if size < limits.PIECE_BYTES else _next_piece(stream)
    while piece:
        yield piece
        piece = _next_piece(stream) if len(piece) != size else stream.read(1)


def _next_piece(stream: BinaryIO) -> bytes:
    """Where seeking is free a piece ends with a line, and so need not be copied to be cut."""
    size = limits.PIECE_BYTES
    if isinstance(getattr(stream, "raw", None), io.FileIO):
        start = stream.tell()
        stream.seek(start + size)
        size += len(stream.readline(io.DEFAULT_BUFFER_SIZE))
        stream.seek(start)
    return stream.read(size)


def _section_pieces(stream: BinaryIO, section: TextSection) -> Iterator[bytes]:
    stream.seek(section.start)
    for done in range(0, section.size, limits.PIECE_BYTES):
        yield stream.read(min(limits.PIECE_BYTES, section.size - done))
