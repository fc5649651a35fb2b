"""Which row of a key counts. The outcome depends on the rows alone, never on when they loaded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from lake_assets.engines.files import DataFile
from lake_assets.schema.names import (
    DELIVERY,
    IS_CURRENT,
    LOADED_AT,
    OP,
    RESERVED,
    ROW,
    UNCHANGED,
    VALID_FROM,
    VALID_TO,
)

TIER = "#tier"
PLACE = "#place"
ORDER = "#order"


@dataclass(frozen=True)
class Ranking:
    """Rank is: changes above the snapshot, then `order_by`, source order, version and row."""

    key: Sequence[str]
    order_by: str | None
    places: Mapping[int, tuple[bool, int]]
    """By delivery: whether it is a change, and its place in source order."""
    columns: Mapping[str, str]
    """The table's."""
    deletes: bool
    partial_rows: bool
    """Rows may leave out unchanged values."""
    history: bool

    @property
    def log_columns(self) -> dict[str, str]:
        columns = {
            n: k for n, k in self.columns.items() if n not in (VALID_FROM, VALID_TO, IS_CURRENT)
        }
        columns |= {OP: "string"} if self.deletes else {}
        return columns | ({UNCHANGED: "array<string>"} if self.partial_rows else {})

    @property
    def stores_rows_as_logged(self) -> bool:
        return not (self.deletes or self.partial_rows or self.history)

    def rivals(self, old: Sequence[DataFile], new: Sequence[DataFile]) -> list[DataFile]:
        """The old files whose rows could bear on the outcome of the new ones."""
        if self.history or self.partial_rows:
            return list(old)
        lowest = [self._extreme(file, 0) for file in new]
        floor = tuple(None if None in part else min(part) for part in zip(*lowest, strict=True))
        return [file for file in old if not _below(self._extreme(file, 1), floor)]

    def _extreme(self, file: DataFile, end: int) -> tuple:
        """A rank that none of the file's rows is below (end 0) or above (end 1)."""
        tiers, places = zip(*(self.places[id] for id in file.deliveries), strict=True)
        bounds = None if file.unordered else file.bounds.get(self.order_by or "")
        order = (bounds[end] if bounds else None) if self.order_by else 0
        pick = max if end else min
        return pick(tiers), order, pick(places)

    def resolve(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The table's rows for some keys, from every logged row that bears on them."""
        rows = self._fill_unchanged(self._ranked(rows))
        if self.history:
            return self._versions(rows).select(list(self.columns))
        last = ~self._same_key(-1)
        return rows.filter(last & ~self._is_delete()).select(list(self.columns))

    def resolve_lone(self, rows: pl.DataFrame) -> pl.DataFrame:
        """As `resolve`, for rows that each have their key to themselves."""
        if self.history:
            rows = rows.with_columns(
                pl.col(self.order_by or LOADED_AT).alias(VALID_FROM),
                pl.when(False).then(pl.col(self.order_by or LOADED_AT)).alias(VALID_TO),
                pl.lit(True).alias(IS_CURRENT),
            )
        return rows.filter(~self._is_delete()).select(list(self.columns))

    def _ranked(self, rows: pl.DataFrame) -> pl.DataFrame:
        ids = rows[DELIVERY].unique().to_list()
        tiers, places = ([self.places[id][part] for id in ids] for part in (0, 1))
        rows = rows.with_columns(
            pl.col(DELIVERY).replace_strict(ids, tiers, return_dtype=pl.Boolean).alias(TIER),
            pl.col(DELIVERY).replace_strict(ids, places, return_dtype=pl.Int64).alias(PLACE),
        )
        if not self.order_by:
            return rows.sort(*self.key, TIER, PLACE, ROW)
        order = pl.col(self.order_by)
        if self.deletes and rows[self.order_by].has_nulls():
            # A bare delete takes the highest order among the changes that came before it.
            rows = rows.sort(*self.key, TIER, PLACE, ROW)
            highest = order.rank("dense").cum_max().forward_fill().over(*self.key, TIER)
            peak = pl.when(order.rank("dense").over(*self.key, TIER) == highest).then(order)
            rows = rows.with_columns(peak.alias(ORDER))
            inherited = pl.col(ORDER).forward_fill().over(*self.key, TIER)
            order = pl.when(self._is_delete()).then(order.fill_null(inherited)).otherwise(order)
        return rows.with_columns(order.alias(ORDER)).sort(*self.key, TIER, ORDER, PLACE, ROW)

    def _fill_unchanged(self, rows: pl.DataFrame) -> pl.DataFrame:
        if not self.partial_rows:
            return rows
        marked = set(rows[UNCHANGED].explode().drop_nulls().unique()) & self.columns.keys()
        fills = []
        for name in marked:
            given = ~pl.col(UNCHANGED).list.contains(name).fill_null(False) | ~self._same_key(1)
            last_given = pl.when(given).then(pl.int_range(pl.len())).forward_fill()
            fills.append(pl.col(name).gather(last_given))
        return rows.with_columns(fills)

    def _versions(self, rows: pl.DataFrame) -> pl.DataFrame:
        values = [name for name in self.columns if name not in RESERVED]
        unchanged = [pl.col(name).eq_missing(pl.col(name).shift()) for name in values]
        rows = rows.with_columns(self._is_delete().alias("#delete"))
        repeats = pl.all_horizontal(*unchanged, ~pl.col("#delete"), ~pl.col("#delete").shift())
        rows = rows.filter(~repeats.fill_null(False))
        start = pl.col(ORDER if self.order_by else LOADED_AT)
        # A snapshot can be stamped later than the changes above it; versions must not overlap.
        rank = start.rank("dense")
        earliest = pl.when(rank == rank.cum_min(reverse=True)).then(start).backward_fill()
        start = pl.when(start.is_not_null()).then(earliest.over(self.key))
        rows = rows.with_columns(start.alias(VALID_FROM))
        ends = pl.col(VALID_FROM).shift(-1).fill_null(pl.col(VALID_FROM))
        return rows.with_columns(
            pl.when(self._same_key(-1)).then(ends).alias(VALID_TO),
            (~self._same_key(-1)).alias(IS_CURRENT),
        ).filter(~pl.col("#delete"))

    def _same_key(self, offset: int) -> pl.Expr:
        return pl.all_horizontal(pl.col(c).eq_missing(pl.col(c).shift(offset)) for c in self.key)

    def _is_delete(self) -> pl.Expr:
        return pl.col(OP).eq_missing("D") if self.deletes else pl.repeat(False, pl.len())


def _below(rank: tuple, floor: tuple) -> bool:
    """False where an unknown part leaves it open."""
    for own, other in zip(rank, floor, strict=True):
        if own is None or type(own) is not type(other):
            return False
        if own != other:
            return own < other
    return False
