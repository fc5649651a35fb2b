"""A caller's pandas, Polars or Arrow table, as Polars."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from lake_assets.errors import ConfigError
from lake_assets.reading.chunk import Chunk, with_lines
from lake_assets.reading.column_names import distinct_names
from lake_assets.reading.hooks import Hook
from lake_assets.reading.inference.typed_columns import to_lake_types
from lake_assets.reading.outputs import Layout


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


def frames_from(hook: Hook, argument: object, file_name: str) -> Iterator[pl.DataFrame]:
    """Calls a hook, and yields the table or tables that it gives, as Polars frames."""
    with hook.running(file_name):
        result = hook.load()(argument)
        for table in result if isinstance(result, Iterator | list | tuple) else [result]:
            if not (isinstance(table, pl.LazyFrame) or hasattr(table, "__arrow_c_stream__")):
                raise ConfigError(f"{hook} gave {type(table).__name__}, not a data frame.")
            frame = as_polars(table).clone()
            if pl.Object in frame.dtypes:
                raise ConfigError(f"{hook} gave a column of Python objects. Give it a type.")
            yield frame


def typed_chunk(frame: pl.DataFrame, layout: Layout, timezone: str, first_line: int) -> Chunk:
    """Returns a table whose types are stated as a chunk. A row's line is its number."""
    frame = pl.DataFrame([to_lake_types(series, timezone) for series in frame])
    strings = frozenset(name for name, dtype in frame.schema.items() if dtype == pl.String)
    return Chunk(with_lines(frame, first_line), layout, strings)


def _from_pandas(column: Any) -> pl.Series:
    try:
        return pl.Series(pl.from_pandas(column))
    except (TypeError, ValueError, OverflowError):  # objects of several types
        return pl.Series(pl.from_pandas(column.astype("string")))
