"""Any other format, read by the feed's own `source.reader`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from lake_assets.errors import ConfigError
from lake_assets.reading.file_format import FileFormat, OpenFile

if TYPE_CHECKING:
    from lake_assets.reading.chunk import Chunk


def _read(file: OpenFile) -> Iterator[Chunk]:
    from lake_assets.reading import limits
    from lake_assets.reading.dataframes import frames_from, typed_chunk
    from lake_assets.reading.outputs import Layout

    if not (hook := file.source.reader):
        raise ConfigError("`format: custom` needs a `source.reader` in a feed file.")
    line = 1
    for frame in frames_from(hook, file.stream, file.raw.name):
        frame.columns = list(file.namer.names(frame.columns))
        blocks = max(1, int(frame.estimated_size()) // limits.BLOCK_BYTES)
        for part in frame.iter_slices(frame.height // blocks or 1) if frame.height else [frame]:
            yield typed_chunk(part, Layout("custom", typed=True), file.settings.timezone, line)
            line += part.height


FORMAT = FileFormat(names=("custom",), read=_read, binary=True)
