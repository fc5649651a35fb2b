"""gzip compression."""

import gzip
import zlib
from typing import BinaryIO

from lake_assets.reading.containers._base import Opened, Wrapper
from lake_assets.reading.settings import ReadSettings


def _open(stream: BinaryIO, settings: ReadSettings) -> Opened:
    return gzip.GzipFile(fileobj=stream, mode="rb"), (EOFError, zlib.error, gzip.BadGzipFile)


CONTAINER = Wrapper((".gz", ".tgz"), lambda head: head.startswith(b"\x1f\x8b"), _open)
