"""The streams through which containers are read. None of them touches a disk."""

import io
from collections.abc import Callable
from typing import Any, BinaryIO

from lake_assets.errors import Unreadable
from lake_assets.reading import limits
from lake_assets.reading.containers._base import DAMAGED, Opened

_HEAD_BYTES = 4096
_PACKED_BYTES = 1 << 16


class UnpackedStream(io.RawIOBase):
    """A container's content. Raises Unreadable for damage. To seek back, it starts again."""

    def __init__(self, start: Callable[[], Opened], on_new: Callable[[bytes], None]) -> None:
        """`on_new` is shown each byte once, in order, and may refuse it."""
        self._start, self._on_new = start, on_new
        self._opened: Opened | None = None
        self._failure: Unreadable | None = None
        self._position = self._taken = self._furthest = 0
        self._has_ended = False
        self.head = b""
        self.head = self._take(_HEAD_BYTES)

    def read(self, size: int = -1) -> bytes:
        if size < 0:
            return self.readall()
        data = self.head[self._position : self._position + size]
        if len(data) < size:
            self._skip_to(self._position + len(data))
            data += self._take(size - len(data))
        self._position += len(data)
        return data

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence == io.SEEK_END:
            raise io.UnsupportedOperation("the end of packed content is not known")
        self._position = offset + (self._position if whence == io.SEEK_CUR else 0)
        return self._position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def verify(self) -> None:
        """Reads on to the end, where checksums and signatures are."""
        while not self._has_ended:
            self._take(limits.MEGABYTE)

    def close(self) -> None:
        if self._opened:
            self._opened[0].close()
        self._opened, self._taken = None, 0

    def _skip_to(self, position: int) -> None:
        if position < self._taken:
            self.close()
        while self._taken < position and self._take(min(position - self._taken, limits.MEGABYTE)):
            pass

    def _take(self, size: int) -> bytes:
        if self._failure:
            raise self._failure
        try:
            stream, damage = self._opened = self._opened or self._start()
            try:
                data: bytes = stream.read(size)
            except damage as error:
                if getattr(error, "errno", None):  # the disk's fault, not the sender's
                    raise
                raise Unreadable(DAMAGED) from None
            self._on_new(data[self._furthest - self._taken :])
            self._taken += len(data)
        except Unreadable as error:
            self._failure = error
            self.close()
            raise
        self._furthest = max(self._furthest, self._taken)
        self._has_ended |= not data
        return data


class JoinedStreams:
    """The content of bzip2 or xz streams that follow each other, as parallel packers write them.

    BZ2File and LZMAFile stop in silence at a later stream that is damaged or comes after padding.
    """

    def __init__(self, stream: BinaryIO, new_decompressor: Callable[[], Any]) -> None:
        self._stream, self._new_decompressor = stream, new_decompressor
        self._decompressor = new_decompressor()

    def read(self, size: int) -> bytes:
        parts = []
        while size > 0:
            packed = b""
            if self._decompressor.eof:
                if not (packed := self._after_padding()):
                    break
                self._decompressor = self._new_decompressor()
            elif self._decompressor.needs_input:
                packed = self._stream.read(_PACKED_BYTES)
                if not packed:
                    raise EOFError
            parts.append(self._decompressor.decompress(packed, size))
            size -= len(parts[-1])
        return b"".join(parts)

    def close(self) -> None:
        """The packed stream is its owner's to close."""

    def _after_padding(self) -> bytes:
        packed: bytes = self._decompressor.unused_data.lstrip(b"\0")
        while not packed and (more := self._stream.read(_PACKED_BYTES)):
            packed = more.lstrip(b"\0")
        return packed


class IndexGuard(io.RawIOBase):
    """An archive's bytes. Until `lift`, it refuses to hand over more than an index may take."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self._index_bytes: int | None = 0

    def lift(self) -> None:
        self._index_bytes = None

    def read(self, size: int = -1) -> bytes:
        if self._index_bytes is not None:
            self._index_bytes += max(0, size)
            limits.check_archive_index(self._index_bytes)
        return self._stream.read(size)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._stream.seek(offset, whence)

    def seekable(self) -> bool:
        return True


def in_memory(stream: BinaryIO) -> io.BytesIO:
    """Returns all of a stream, for a reader that seeks about in it."""
    stream.seek(0)
    if isinstance(stream, io.BytesIO):
        return stream
    whole = io.BytesIO()
    while piece := stream.read(limits.PIECE_BYTES):
        whole.write(piece)
        limits.check_in_memory(whole.tell())
    whole.seek(0)
    return whole
