"""Delimited text with any separator. Text that no other format claims is read as this."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from lake_assets.reading.file_format import FileFormat, OpenFile, Section, Serde

if TYPE_CHECKING:
    from lake_assets.reading.chunk import Chunk, UnparsedLines
    from lake_assets.reading.outputs import Layout


def _read(file: OpenFile) -> "Iterator[Chunk | UnparsedLines]":
    from lake_assets.reading.formats._delimited import reader

    return reader.read(file)


def _split(file: OpenFile, size: int) -> list[Section]:
    from lake_assets.reading.formats._delimited import reader

    return reader.split(file)


def _written_names(path: Path, layout: "Layout") -> list[str]:
    import polars as pl

    if not (layout.delimiter and layout.header_lines):
        return []
    table = pl.scan_csv(
        path,
        glob=False,
        separator=layout.delimiter,
        skip_lines=layout.header_lines - 1,
        encoding="utf8-lossy",
        infer_schema=False,
    )
    return table.collect_schema().names()


_HIVE = "org.apache.hadoop.hive.serde2"
_QUOTING = {"quoteChar": '"', "escapeChar": "\\"}

FORMAT = FileFormat(
    names=("csv",),
    suffixes=(".csv", ".psv", ".txt", ".dat"),
    read=_read,
    split=_split,
    line_based=True,
    allows_trailer=True,
    written_names=_written_names,
    serdes=(
        Serde(f"{_HIVE}.lazy.LazySimpleSerDe", "csv", delimiter_option="field.delim"),
        Serde(f"{_HIVE}.OpenCSVSerde", "csv", _QUOTING, "separatorChar", quoted=True),
    ),
)
