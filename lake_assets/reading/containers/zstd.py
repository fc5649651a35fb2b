"""Zstandard compression."""

import re
import sys
from typing import BinaryIO

from lake_assets.reading.containers._base import Opened, Wrapper
from lake_assets.reading.settings import ReadSettings

# pzstd puts a skippable frame of four bytes before each real one.
_START = re.compile(rb"(?:P\*M\x18\x04\0\0\0....)?\x28\xb5\x2f\xfd", re.DOTALL)


def _open(stream: BinaryIO, settings: ReadSettings) -> Opened:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return zstd.ZstdFile(stream), (EOFError, zstd.ZstdError)


CONTAINER = Wrapper((".zst",), _START.match, _open)
