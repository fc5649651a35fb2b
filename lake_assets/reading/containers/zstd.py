"""Zstandard compression."""

import sys
from typing import BinaryIO

from lake_assets.reading.containers._base import Opened, Wrapper
from lake_assets.reading.settings import ReadSettings


def _open(stream: BinaryIO, settings: ReadSettings) -> Opened:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return zstd.ZstdFile(stream), (EOFError, zstd.ZstdError)


CONTAINER = Wrapper((".zst",), lambda head: head.startswith(b"\x28\xb5\x2f\xfd"), _open)
