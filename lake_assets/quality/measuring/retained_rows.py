"""The rows that outlive their block: columns for whole-delivery measures, and failing rows."""

from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from lake_assets.schema.names import DELIVERY, ROW

_LENGTH = "#length"
_BITS_PER_INDEX = 32


@dataclass(frozen=True, slots=True)
class RetainedRows:
    """The columns of one block that SQL will read later, and which rows failed each test."""

    runs: pl.DataFrame
    """`_delivery` and `_row` as runs of consecutive rows: usually one a delivery."""
    columns: pl.DataFrame
    failing: Mapping[str, pl.Series]
    """For each test that some row failed, a bit mask or, when smaller, the positions."""

    @staticmethod
    def of(block: pl.DataFrame, columns: list[str], failed: list[str]) -> "RetainedRows":
        masks = {name: block.get_column(name) for name in failed}
        failing = {
            name: mask.arg_true() if mask.sum() * _BITS_PER_INDEX < len(mask) else mask
            for name, mask in masks.items()
        }
        retained = pl.DataFrame([block.get_column(name) for name in columns])
        return RetainedRows(_runs_of(block), retained, failing)

    def positions(self) -> pl.DataFrame:
        """`_delivery` and `_row` of every row."""
        numbers = pl.int_ranges(ROW, pl.col(ROW) + pl.col(_LENGTH))
        return self.runs.select(DELIVERY, numbers).explode(ROW, empty_as_null=False)

    def frame(self, columns: list[str]) -> pl.DataFrame:
        """The named columns, of which `_delivery` and `_row` can be two."""
        held = self.columns
        if ROW in columns or (DELIVERY in columns and self.runs[DELIVERY].n_unique() != 1):
            held = self.positions().hstack(held.get_columns())
        elif DELIVERY in columns:
            only = pl.repeat(self.runs[DELIVERY][0], int(self.runs[_LENGTH].sum()), dtype=pl.Int64)
            held = pl.select(only.alias(DELIVERY)).hstack(held.get_columns())
        return pl.DataFrame([held.get_column(name) for name in columns])

    def failures(self, test: str) -> pl.DataFrame:
        """`_delivery` and `_row` of the rows that failed a test."""
        chosen = self.failing[test]
        positions = self.positions()
        return positions.filter(chosen) if chosen.dtype == pl.Boolean else positions[chosen]


def _runs_of(block: pl.DataFrame) -> pl.DataFrame:
    ids, rows = block[DELIVERY], block[ROW]
    if block.height and ids.min() == ids.max() and rows[-1] - rows[0] == block.height - 1:
        return pl.DataFrame({DELIVERY: [ids[0]], ROW: [rows[0]], _LENGTH: [block.height]})
    breaks = (pl.col(ROW).diff() != 1) | (pl.col(DELIVERY).diff() != 0)
    starts = block.select(breaks.fill_null(True).arg_true()).to_series()
    lengths = (starts.shift(-1, fill_value=block.height) - starts).cast(pl.Int64)
    return block.select(DELIVERY, ROW)[starts].with_columns(lengths.alias(_LENGTH))


def by_delivery(frame: pl.DataFrame) -> dict[int, pl.DataFrame]:
    if frame.is_empty():
        return {}
    return {key[0]: part for key, part in frame.partition_by(DELIVERY, as_dict=True).items()}
