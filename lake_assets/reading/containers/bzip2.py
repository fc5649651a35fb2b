"""bzip2 compression."""

import bz2
import re
from typing import BinaryIO

from lake_assets.reading.containers._base import Opened, Wrapper
from lake_assets.reading.containers._streams import JoinedStreams
from lake_assets.reading.settings import ReadSettings

_START = re.compile(rb"BZh[1-9](?:1AY&SY|\x17rE8P\x90)")


def _open(stream: BinaryIO, settings: ReadSettings) -> Opened:
    return JoinedStreams(stream, bz2.BZ2Decompressor), (EOFError, OSError)


CONTAINER = Wrapper((".bz2", ".tbz2"), _START.match, _open)
