"""Blank lines in a table of one column, where each may be a row whose value is NULL."""

import polars as pl

from lake_assets.errors import Unreadable, as_setting
from lake_assets.schema.names import LINE


def settled(frame: pl.DataFrame, is_blank: pl.Series, setting: str | None) -> pl.DataFrame:
    """Returns the rows as `source.blank_lines` has it. Raises Unreadable if it must be set."""
    if not is_blank.any():
        return frame
    if setting == "skip":
        return frame.filter(~is_blank)
    if setting == "keep":
        return frame.with_columns(pl.when(~is_blank).then(pl.col(frame.columns[0])))
    raise Unreadable(
        f"line {frame[LINE].filter(is_blank)[0]} is blank, which in a file of one column may be a "
        f"missing value. To read such lines as NULL, set {as_setting('source.blank_lines', 'keep')}"
        f". To leave them out, set {as_setting('source.blank_lines', 'skip')}"
    )
