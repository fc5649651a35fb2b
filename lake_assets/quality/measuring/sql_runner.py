"""Runs the Spark SQL of whole-delivery measures over the retained rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from itertools import pairwise
from typing import Protocol

import polars as pl

from lake_assets.quality.inputs import Encoder
from lake_assets.quality.measuring.retained_rows import RetainedRows, by_delivery
from lake_assets.schema.names import DELIVERY, ROW

_HASHES_AT_ONCE = 6_000_000


@dataclass(frozen=True, slots=True)
class RetainedTable:
    """A description of a table that a `SqlRunner` builds from retained rows."""

    columns: Mapping[str, str]
    """Each column's name in the table, and the retained column that fills it."""
    deliveries: Sequence[int]
    scope: str | None = None
    """A retained Boolean column. Only rows where it is true belong."""
    encoders: Mapping[str, Encoder] = field(default_factory=dict)
    """Applied to columns, by their names in the table."""
    repeats_only: bool = False
    """Rows whose values occur once in their delivery do not affect the query's result."""


class SqlRunner(Protocol):
    """Runs SQL where the retained rows are: in this process, or on Spark."""

    def query(
        self, sql: str, tables: Mapping[str, RetainedTable | pl.DataFrame], timed: bool = False
    ) -> pl.DataFrame:
        """Runs Spark SQL with ANSI mode off. Raises `Unmeasurable`, in words that quote no data.

        An empty result need have no columns. A user's query is `timed`, since it may never end.
        """


class LocalSqlRunner:
    """A `SqlRunner` on DuckDB. A search for repeats is skipped if hashes show none."""

    def __init__(self, blocks: Sequence[RetainedRows], empty: RetainedRows, now: datetime) -> None:
        self._blocks, self._empty, self._now = blocks, empty, now
        self._split: dict[tuple[int, tuple[str, ...]], dict[int, pl.DataFrame]] = {}

    def query(
        self, sql: str, tables: Mapping[str, RetainedTable | pl.DataFrame], timed: bool = False
    ) -> pl.DataFrame:
        frames = {}
        for name, table in tables.items():
            frames[name] = self.frame(table) if isinstance(table, RetainedTable) else table
            if isinstance(table, RetainedTable) and table.repeats_only and frames[name].is_empty():
                return pl.DataFrame()
        from lake_assets.quality.sql.session import run_query

        return run_query(sql, frames, self._now, timed)

    @cached_property
    def _deliveries(self) -> list[set[int]]:
        return [set(block.runs[DELIVERY].unique()) for block in self._blocks]

    def frame(self, table: RetainedTable) -> pl.DataFrame:
        columns, wanted = list(dict.fromkeys(table.columns.values())), set(table.deliveries)
        blocks = [index for index, held in enumerate(self._deliveries) if held & wanted]
        if table.repeats_only:
            pieces = self._repeats(blocks, columns, table)
        else:
            pieces = [self._piece(index, columns, table) for index in blocks]
        frame = pl.concat(pieces or [self._empty.frame(columns)], rechunk=False)
        return pl.DataFrame(
            table.encoders.get(name, lambda same: same)(frame.get_column(retained)).alias(name)
            for name, retained in table.columns.items()
        )

    def _piece(self, index: int, columns: list[str], table: RetainedTable) -> pl.DataFrame:
        names = list(dict.fromkeys([*columns, table.scope] if table.scope else columns))
        if self._deliveries[index] <= set(table.deliveries):
            piece = self._blocks[index].frame(names)
        else:
            # Split once, since each of a thousand deliveries may ask for its own rows.
            if (key := (index, tuple(names))) not in self._split:
                whole = self._blocks[index].frame(list(dict.fromkeys([DELIVERY, *names])))
                self._split[key] = by_delivery(whole)
            parts = self._split[key]
            piece = pl.concat(parts[delivery] for delivery in table.deliveries if delivery in parts)
        piece = piece.filter(piece.get_column(table.scope)) if table.scope else piece
        return pl.DataFrame([piece.get_column(name) for name in columns])

    def _repeats(
        self, blocks: list[int], columns: list[str], table: RetainedTable
    ) -> list[pl.DataFrame]:
        """The rows that may be repeats. One block's worth is widened at a time, to save memory."""
        ignored = {ROW} if len(table.deliveries) > 1 else {ROW, DELIVERY}
        key = [name for name in columns if name not in ignored]
        if len(key) == 1 and _ascending([self._piece(i, key, table).to_series() for i in blocks]):
            return []
        suspects = _repeated([self._piece(i, key, table).hash_rows() for i in blocks])
        if suspects.is_empty():
            return []
        pieces = (self._piece(index, columns, table) for index in blocks)
        return [
            piece.filter(
                pl.DataFrame([piece[n] for n in key]).hash_rows().is_in(suspects.implode())
            )
            for piece in pieces
        ]


def _ascending(pieces: list[pl.Series]) -> bool:
    pieces = [piece for piece in pieces if len(piece)]
    if not pieces or pieces[0].dtype.is_nested():
        return not pieces
    seams = [pl.concat([a.tail(1), b.head(1)]) for a, b in pairwise(pieces)]
    return all(not p.has_nulls() and (p.slice(1) > p.head(-1)).all() for p in seams + pieces)


def _repeated(hashes: list[pl.Series]) -> pl.Series:
    """The values that occur twice. Many are searched a range at a time, to save memory."""
    ranges = -(-sum(map(len, hashes)) // _HASHES_AT_ONCE)
    cuts = [[0, len(series)] for series in hashes]
    if ranges > 1:
        edges = pl.Series([2**64 * step // ranges for step in range(ranges)], dtype=pl.UInt64)
        cuts = [[*s.sort(in_place=True).search_sorted(edges, side="left"), len(s)] for s in hashes]
    found = [pl.Series(dtype=pl.UInt64)]
    for step in range(ranges):
        slices = [s[cut[step] : cut[step + 1]] for s, cut in zip(hashes, cuts, strict=True)]
        merged = pl.concat(slices).sort()
        found.append(merged.filter(merged == merged.shift()).unique().alias(""))
    return pl.concat(found)
