"""Apache Parquet."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from lake_assets.reading.file_format import FileFormat, OpenFile, Section, Serde

if TYPE_CHECKING:
    from lake_assets.reading.chunk import Chunk
    from lake_assets.reading.outputs import Layout


def _recognise(head: bytes) -> bool:
    # Text after these four letters makes them the start of a header.
    return head.startswith(b"PAR1") and not b" " <= head[4:5] <= b"~"


def _read(file: OpenFile) -> "Iterator[Chunk]":
    from lake_assets.reading.formats._parquet import reader

    return reader.read(file)


def _split(file: OpenFile, size: int) -> list[Section]:
    from lake_assets.reading.formats._parquet import reader

    return list(reader.split(file, size))


def _written_names(path: Path, layout: "Layout") -> list[str]:
    import polars as pl

    return pl.scan_parquet(path, glob=False).collect_schema().names()


_HIVE = "org.apache.hadoop.hive.ql.io.parquet"
_SERDE = Serde(
    f"{_HIVE}.serde.ParquetHiveSerDe",
    "parquet",
    {"serialization.format": "1"},
    stored_as="PARQUET",
    input_format=f"{_HIVE}.MapredParquetInputFormat",
    output_format=f"{_HIVE}.MapredParquetOutputFormat",
)

FORMAT = FileFormat(
    names=("parquet",),
    suffixes=(".parquet",),
    recognise=_recognise,
    binary=True,
    read=_read,
    split=_split,
    written_names=_written_names,
    serdes=(_SERDE,),
)
