"""Hides masked values that may have slipped into another column of a quarantined row."""

from collections.abc import Iterable, Mapping

import polars as pl

from lake_assets.privacy.masks import REDACTED
from lake_assets.privacy.patterns import WHOLE_CELL
from lake_assets.schema.names import PROBLEM, RESERVED

SHORTEST_PERSONAL_NUMBER = 1_000_000
_PERSONAL = "|".join(WHOLE_CELL.values())
_NUMBER = r"^\P{L}*[0-9]\P{L}*$"


def numbers_are_in_place(clear: pl.DataFrame, masked: Iterable[str]) -> pl.Series:
    """By row, whether no small number can be a masked value.

    That is so if the row has all its masked values, and good rows show that they are not numbers.
    """
    safe, is_good = pl.repeat(True, clear.height, eager=True), clear[PROBLEM].is_null()
    for cells in (clear[name] for name in masked if name in clear):
        wordy = cells.dtype == pl.String and not cells.str.contains(_NUMBER).any()
        known = (wordy or cells.dtype.is_temporal()) and (cells.is_not_null() & is_good).any()
        safe &= cells.is_not_null() & known
    return safe


def hide_cells(
    rows: pl.DataFrame, columns: Iterable[str], masks: Mapping[str, str], keep_numbers: pl.Series
) -> pl.DataFrame:
    """Hides the cells of bad rows, in which any value may be another column's.

    Hashes stay, and small numbers where `keep_numbers` is true. A partial mask could show too much.
    """
    hidden = []
    for name in (name for name in columns if masks.get(name) != "hash"):
        cell, kind = pl.col(name), rows.schema[name]
        if kind == pl.String:
            shown = pl.when(cell.is_not_null()).then(pl.lit(REDACTED))
        elif kind.is_numeric() and name not in masks:
            small = cell.cast(pl.Float64).abs() < SHORTEST_PERSONAL_NUMBER
            shown = pl.when(small & pl.lit(keep_numbers)).then(cell)
        else:
            shown = pl.when(False).then(cell)
        hidden.append(shown.alias(name))
    return rows.with_columns(hidden)


def hide_personal_cells(rows: pl.DataFrame, masks: Mapping[str, str]) -> pl.DataFrame:
    """Hides only cells that look personal, in rows that fit their types but failed a rule."""
    if set(masks.values()) <= {"keep"}:
        return rows
    return rows.with_columns(
        pl.when(pl.col(name).str.strip_chars().str.contains(_PERSONAL))
        .then(pl.lit(REDACTED))
        .otherwise(pl.col(name))
        .alias(name)
        for name, kind in rows.schema.items()
        if kind == pl.String and name not in masks and name not in RESERVED
    )
