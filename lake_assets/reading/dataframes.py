"""A caller's pandas, Polars or Arrow table, as Polars."""

from typing import Any

import polars as pl

from lake_assets.errors import ConfigError
from lake_assets.reading.column_names import distinct_names


def as_polars(data: Any) -> pl.DataFrame:
    """Returns the table as a Polars frame. Raises ConfigError for what is no table."""
    if isinstance(data, pl.DataFrame | pl.LazyFrame):
        return data.lazy().collect()
    if type(data).__module__.startswith("pandas") and hasattr(data, "columns"):
        if any(data.index.names):
            data = data.reset_index(allow_duplicates=True)
        names = distinct_names([*map(str, data.columns)], [*map(str, data.columns)])
        return pl.DataFrame([_from_pandas(data.iloc[:, i]).alias(n) for i, n in enumerate(names)])
    if hasattr(data, "__arrow_c_stream__"):
        return pl.DataFrame(data)
    raise ConfigError(f"{type(data).__name__} is not a path, or a pandas, Polars or Arrow table")


def _from_pandas(column: Any) -> pl.Series:
    try:
        return pl.Series(pl.from_pandas(column))
    except (TypeError, ValueError, OverflowError):  # objects of several types
        return pl.Series(pl.from_pandas(column.astype("string")))
