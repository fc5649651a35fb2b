"""Hides masked values that may have slipped into another column of a quarantined row."""

from collections.abc import Iterable, Mapping

import polars as pl

from lake_assets.privacy.masks import REDACTED
from lake_assets.privacy.shapes import WHOLE_CELL

_PERSONAL = "|".join(WHOLE_CELL.values())


def hide_cells(
    rows: pl.DataFrame, columns: Iterable[str], masks: Mapping[str, str]
) -> pl.DataFrame:
    """For bad rows, where any cell may be another's. Even a partial mask could show too much."""
    hidden = []
    for name in (name for name in columns if masks.get(name) != "hash"):
        cell, kind = pl.col(name), rows.schema[name]
        stand_in = pl.lit(REDACTED) if kind == pl.String else pl.lit(None, kind)
        hidden.append(pl.when(cell.is_not_null()).then(stand_in).alias(name))
    return rows.with_columns(hidden)


def hide_personal_cells(rows: pl.DataFrame, columns: Iterable[str]) -> pl.DataFrame:
    """For rows that fit every type but failed a rule, whose values people need to see."""
    return rows.with_columns(
        pl.when(pl.col(name).str.strip_chars().str.contains(_PERSONAL))
        .then(pl.lit(REDACTED))
        .otherwise(pl.col(name))
        .alias(name)
        for name in columns
        if rows.schema.get(name) == pl.String
    )
