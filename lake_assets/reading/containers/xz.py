"""xz compression."""

import lzma
from typing import BinaryIO

from lake_assets.reading.containers._base import Opened, Wrapper
from lake_assets.reading.containers._streams import JoinedStreams
from lake_assets.reading.settings import ReadSettings


def _open(stream: BinaryIO, settings: ReadSettings) -> Opened:
    return JoinedStreams(stream, lzma.LZMADecompressor), (EOFError, lzma.LZMAError)


CONTAINER = Wrapper((".xz", ".txz"), lambda head: head.startswith(b"\xfd7zXZ\0"), _open)
