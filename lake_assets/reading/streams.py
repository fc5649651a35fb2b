"""A file's bytes: unpacked, and turned into UTF-8."""

import codecs
import gzip
import io
import sys
import zlib
from collections.abc import Iterable, Iterator
from typing import BinaryIO

from lake_assets.errors import Unreadable
from lake_assets.reading import limits

_GZIP, _ZSTD = b"\x1f\x8b", b"\x28\xb5\x2f\xfd"


def is_packed(head: bytes) -> bool:
    return head.startswith((_GZIP, _ZSTD))


def is_utf8(encoding: str) -> bool:
    return encoding in ("utf-8", "utf-8-sig")


def unpacked(stream: BinaryIO, size: int) -> Iterator[bytes]:
    """The content a piece at a time."""
    piece = stream.read(max(4, size + 1)) if size < limits.PIECE_BYTES else _lines_from(stream)
    if not is_packed(piece):
        while piece:
            yield piece
            piece = _lines_from(stream) if len(piece) != size else stream.read(1)
        return
    stream.seek(0)
    damage: tuple[type[Exception], ...] = (EOFError, zlib.error, gzip.BadGzipFile)
    if piece.startswith(_GZIP):
        read = gzip.GzipFile(fileobj=stream, mode="rb").read
    else:
        if sys.version_info >= (3, 14):
            from compression import zstd
        else:
            from backports import zstd
        read, damage = zstd.ZstdFile(stream).read, (EOFError, zstd.ZstdError)
    total = 0
    try:
        while piece := read(limits.PIECE_BYTES):
            total += len(piece)
            limits.check_unpacked(total, size)
            yield piece
    except damage:
        raise Unreadable("the archive is cut short or damaged; ask for it again") from None


def _lines_from(stream: BinaryIO) -> bytes:
    """A piece. Where seeking is free it ends with a line, and so need not be copied to be cut."""
    size = limits.PIECE_BYTES
    if isinstance(getattr(stream, "raw", None), io.FileIO):
        start = stream.tell()
        stream.seek(start + size)
        size += len(stream.readline(io.DEFAULT_BUFFER_SIZE))
        stream.seek(start)
    return stream.read(size)


def as_utf8(pieces: Iterable[bytes], encoding: str) -> Iterator[bytes]:
    """Drops a byte-order mark. UTF-8 itself is checked later, when it is parsed."""
    recoded = pieces if is_utf8(encoding) else map(str.encode, as_text(pieces, encoding))
    for index, piece in enumerate(recoded):
        yield piece if index else piece.removeprefix(codecs.BOM_UTF8)


def as_text(pieces: Iterable[bytes], encoding: str = "UTF-8") -> Iterator[str]:
    line = 1
    try:
        for text in codecs.iterdecode(pieces, encoding):
            line += text.count("\n")
            yield text
    except UnicodeDecodeError as error:
        raise _wrong_encoding(line + error.object.count(b"\n", 0, error.start), encoding) from None
    except UnicodeError:
        raise _wrong_encoding(line, encoding) from None


def decoded(data: bytes, first_line: int) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        raise _wrong_encoding(first_line + count_lines(data[: error.start]), "UTF-8") from None


def count_lines(data: bytes) -> int:
    """The line ends in `data`, of any of the three kinds."""
    lone_returns = data.count(b"\r") - data.count(b"\r\n") if b"\r" in data else 0
    return data.count(b"\n") + lone_returns


def _wrong_encoding(line: int, encoding: str) -> Unreadable:
    return Unreadable(
        f"line {line} has bytes that are not {encoding}; "
        "set source.encoding to the sender's, such as cp1252 or utf-16"
    )
