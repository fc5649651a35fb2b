"""Typed columns from Parquet, Avro and workbooks, brought to the types that a lake has."""

import polars as pl

from lake_assets.reading import limits
from lake_assets.reading.column_names import normalised_names
from lake_assets.reading.inference.convert import convert
from lake_assets.reading.inference.date_parsing import to_utc
from lake_assets.schema import types
from lake_assets.schema.dtypes import TIMESTAMP, from_polars
from lake_assets.schema.nested_values import (
    elements_of,
    entries_of,
    maps_of,
    with_elements,
    with_fields,
)


def to_lake_types(series: pl.Series, zone: str, depth: int = 1, maps: bool = True) -> pl.Series:
    """Returns the series in a lake's type, or as text if none holds it exactly (nanoseconds).

    Without `maps`, a map becomes a list of its keys and values.
    """
    limits.check_nesting(depth)
    dtype = series.dtype
    if isinstance(dtype, pl.BaseExtension):
        return to_lake_types(series.ext.storage(), zone, depth, maps)
    if isinstance(dtype, pl.Array):
        return to_lake_types(series.arr.to_list(), zone, depth, maps)
    if isinstance(dtype, pl.Map):
        as_map = _map(series, zone, depth) if maps else None
        return to_lake_types(series.map.entries(), zone, depth, maps) if as_map is None else as_map
    if isinstance(dtype, pl.List):
        elements = to_lake_types(elements_of(series), zone, depth + 1, maps)
        is_same = elements.dtype == dtype.inner
        return series if is_same else with_elements(series, elements).alias(series.name)
    if isinstance(dtype, pl.Struct):
        keys = [field.name for field in dtype.fields]
        names = normalised_names(keys)
        fields = [
            to_lake_types(field.alias(name), zone, depth + 1, maps)
            for field, name in zip(series.struct.unnest(), names, strict=True)
        ]
        return with_fields(series, fields).alias(series.name)
    if isinstance(dtype, pl.Datetime):
        return _timestamps(series, dtype, zone)
    if dtype == pl.Float16:
        return series.cast(pl.Float32)
    return convert(series, from_polars(dtype, types.VOID))


def _map(series: pl.Series, zone: str, depth: int) -> pl.Series | None:
    """Returns the maps with text keys; None if one repeats a key, which only a list can keep."""
    keys, values = (to_lake_types(part, zone, depth + 1) for part in entries_of(series))
    maps = maps_of(series.map.len(), convert(keys, "string"), values)
    return maps.alias(series.name) if maps.map.len().sum() == len(keys) else None


def _timestamps(series: pl.Series, dtype: pl.Datetime, zone: str) -> pl.Series:
    if dtype.time_zone:
        instants = series.dt.convert_time_zone("UTC")
    else:
        instants = pl.select(to_utc(pl.lit(series), zone)).to_series().alias(series.name)
        if instants.null_count() > series.null_count():
            return convert(series, "string")
    if dtype.time_unit == "ns" and (instants.to_physical() % 1000 != 0).any():
        return convert(instants, "string")
    return instants.cast(TIMESTAMP)
