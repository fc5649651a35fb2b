"""Checks that a table holds exactly the expected rows, in any order."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import polars as pl

from benchmarks.timing import Failed
from lake_assets import duckdb_connection


class Expected:
    """A count and a sum of row hashes, so that no table has to fit in memory."""

    def __init__(self, frames: Iterable[pl.DataFrame]) -> None:
        self.schema = None
        self.rows, self.digest = self._summarise(frames)

    def _summarise(self, frames: Iterable[pl.DataFrame]) -> tuple[int, int]:
        rows = digest = 0
        for frame in frames:
            self.schema = self.schema or frame.schema
            typed = frame.select(self.schema.names()).cast(self.schema)
            rows, digest = rows + frame.height, digest + typed.hash_rows().sum()
        return rows, digest % 2**64

    def check(self, whose: str, frames: Iterable[pl.DataFrame]) -> None:
        rows, digest = self._summarise(frames)
        if rows != self.rows:
            raise Failed(f"Outputs differ: {whose} has {rows:,} rows, not {self.rows:,}.")
        if digest != self.digest:
            raise Failed(f"Outputs differ: {whose} has the right number of rows but other values.")


def delta_rows(table: Path | str, options=None) -> Iterator[pl.DataFrame]:
    return pl.scan_delta(str(table), storage_options=options).collect_batches()


def duckdb_rows(file: Path, table: str) -> Iterator[pl.DataFrame]:
    with duckdb_connection.connect(str(file), read_only=True) as connection:
        for batch in connection.sql(f"select * from {table}").to_arrow_reader(500_000):
            yield pl.DataFrame(batch)


def upserted(chunks: Iterable[pl.DataFrame], change: pl.DataFrame) -> Iterator[pl.DataFrame]:
    yield from (chunk.join(change, on="order_id", how="anti") for chunk in chunks)
    yield change
