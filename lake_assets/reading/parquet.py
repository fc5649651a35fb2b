"""Parquet files, a batch of rows at a time."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import polars as pl

from lake_assets.config.reading import ReadSettings
from lake_assets.errors import Unreadable
from lake_assets.reading import limits
from lake_assets.reading.chunk import Chunk, with_lines
from lake_assets.reading.header import Naming
from lake_assets.reading.model import Layout
from lake_assets.reading.native import to_lake_types
from lake_assets.reading.parquet_sizes import rows_a_batch


class _Watched(io.RawIOBase):
    """Remembers a failure of the disk or bucket, which Arrow reports as it does a damaged file."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self.failure: Exception | None = None

    def read(self, size: int = -1) -> bytes:
        try:
            return self._stream.read(size)
        except Exception as error:
            self.failure = error
            raise

    def readable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        return self._stream.seek(offset, whence)

    def tell(self) -> int:
        return self._stream.tell()


def read(
    stream: BinaryIO,
    settings: ReadSettings,
    naming: Naming,
    groups: range | None = None,
    line: int = 1,
) -> Iterator[Chunk]:
    """A row's line is its number in the file."""
    for frame in _frames(stream, naming, groups):
        frame = pl.DataFrame([to_lake_types(series, settings.timezone) for series in frame])
        strings = frozenset(name for name, dtype in frame.schema.items() if dtype == pl.String)
        yield Chunk(with_lines(frame, line), Layout("parquet"), strings)
        line += frame.height


def row_groups(stream: BinaryIO) -> list[tuple[int, int]]:
    """The rows and the unpacked bytes of each."""
    with _opened(stream) as file:
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        return [(group.num_rows, group.total_byte_size) for group in groups]


def _frames(stream: BinaryIO, naming: Naming, groups: range | None) -> Iterator[pl.DataFrame]:
    with _opened(stream) as file:
        schema, metadata = file.schema_arrow, file.metadata
        names = list(naming.names(schema.names))
        if not metadata.num_rows:
            yield pl.DataFrame(schema.empty_table().rename_columns(names))
            return
        with _opened(stream, metadata) as encoded:
            rows = rows_a_batch(encoded, groups or range(metadata.num_row_groups))
        size, decoded = stream.seek(0, io.SEEK_END), 0
        for batch in file.iter_batches(rows, groups):
            taken = max(batch.get_total_buffer_size(), batch.num_rows)
            decoded += taken
            limits.check_decoded(decoded, size)
            batch.validate(full=True)
            blocks = max(1, taken // limits.BLOCK_BYTES)
            frame = pl.DataFrame(batch.rename_columns(names))
            yield from frame.iter_slices(max(1, frame.height // blocks))


@contextmanager
def _opened(stream: BinaryIO, metadata: Any = None) -> Iterator[Any]:
    """Given the metadata of an earlier opening, columns keep their dictionaries."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    watched = _Watched(stream)
    try:
        yield pq.ParquetFile(
            watched,
            metadata=metadata,
            read_dictionary=metadata and range(metadata.num_columns),
            buffer_size=limits.MEGABYTE,
            pre_buffer=False,
            coerce_int96_timestamp_unit="us",  # as nanoseconds, the year 9999 would wrap around
            arrow_extensions_enabled=False,
        )
    except MemoryError:
        raise  # Arrow's is an ArrowException too, but says nothing of the file
    except (
        pa.ArrowException,
        OSError,
        ValueError,
        pl.exceptions.PolarsError,
        pl.exceptions.PanicException,
    ):
        if watched.failure:
            raise watched.failure from None
        raise Unreadable("the Parquet file is cut short or damaged; ask for it again") from None
