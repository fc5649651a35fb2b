"""What a container declares, and the stream of its content."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, BinaryIO

from lake_assets.errors import Unreadable
from lake_assets.reading import limits
from lake_assets.reading.settings import ReadSettings

Opened = tuple[Any, tuple[type[Exception], ...]]
"""A seekable stream of a container's content, and the errors by which it reports damage."""


@dataclass(frozen=True)
class Container:
    """A wrapping around one file. Its content may be in a container of another kind."""

    suffix: str
    recognise: Callable[[bytes, str], bool]
    """Whether a file with these first bytes and this name is one."""
    open: Callable[[BinaryIO, ReadSettings], Opened]
    allows_binary: bool = False
    """It may hold a binary format, whose reader seeks about in it."""


class UnpackedStream(io.RawIOBase):
    """A container's content. Raises Unreadable for damage, or past the limit on unpacking."""

    def __init__(self, opened: Opened, packed_size: int) -> None:
        (self._stream, self._damage), self._packed_size = opened, packed_size

    def read(self, size: int = -1) -> bytes:
        try:
            data: bytes = self._stream.read(size)
        except self._damage:
            raise Unreadable("the archive is cut short or damaged; ask for it again") from None
        limits.check_unpacked(self._stream.tell(), self._packed_size)
        return data

    def seek(self, offset: int, whence: int = 0) -> int:
        return int(self._stream.seek(offset, whence))

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True
