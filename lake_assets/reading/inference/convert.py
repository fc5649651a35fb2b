"""Changing the type of typed values, without changing one of them."""

import json

import polars as pl

from lake_assets.errors import DataError
from lake_assets.reading.inference import number_parsing
from lake_assets.reading.inference.number_parsing import EXACT_INTEGERS
from lake_assets.schema.dtypes import TIMESTAMP, AnyType, from_polars, to_polars
from lake_assets.schema.nested_values import (
    elements_of,
    entries_of,
    maps_of,
    with_elements,
    with_fields,
)

_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}


def convert(series: pl.Series, to: str) -> pl.Series:
    """Returns the series as type `to`. Raises DataError if any value would be altered."""
    converted = _convert(series, to_polars(to))
    if converted is None:
        raise DataError(
            f"column {series.name} holds {from_polars(series.dtype)} values that {to} would alter"
        )
    return converted.alias(series.name)


def _convert(series: pl.Series, to: AnyType) -> pl.Series | None:
    source = series.dtype
    if source == to:
        return series
    if series.null_count() == len(series):
        return pl.Series(dtype=to).clear(len(series))
    if to == pl.String:
        return _as_text(series)
    if isinstance(source, pl.List) and isinstance(to, pl.List):
        elements = _convert_part(elements_of(series), to.inner)
        return None if elements is None else with_elements(series, elements)
    if isinstance(source, pl.Struct) and isinstance(to, pl.Struct):
        return _convert_struct(series, to)
    if isinstance(source, pl.Map) and isinstance(to, pl.Map):
        keys, old = entries_of(series)
        values = _convert_part(old, to.value)
        return None if values is None else maps_of(series.map.len(), keys, values)
    if source.is_numeric() and to.is_numeric():
        return _convert_number(series, to)
    if source in (pl.Date, pl.Datetime) and to in (pl.Date, TIMESTAMP):
        converted = series.cast(to, strict=False)
        return converted if converted.cast(source).equals(series) else None
    return None


def _convert_part(series: pl.Series, to: AnyType) -> pl.Series | None:
    """Converts what is inside a nested value. There, plainly written text takes a declared type."""
    if series.dtype != pl.String:
        return _convert(series, to)
    text = series.str.strip_chars() if to != pl.String else series
    if to.is_numeric():
        typed = number_parsing.parse(text.set(text.str.contains(","), None), from_polars(to), ".")
    elif to == pl.Boolean:
        typed = text.replace_strict(_BOOLEANS, default=None, return_dtype=pl.Boolean)
    elif to == pl.Date:
        typed = text.str.extract(r"^([0-9]{4}-.*)").str.to_date("%Y-%m-%d", strict=False)
    else:
        return _convert(series, to)
    return typed if typed.null_count() == series.null_count() else None


def _convert_number(series: pl.Series, to: AnyType) -> pl.Series | None:
    source = series.dtype
    # Through text, so that the float 0.1 stays 0.1 and does not become 0.10000000149.
    by_spelling = not source.is_integer() and not to.is_integer()
    converted = (series.cast(pl.String) if by_spelling else series).cast(to, strict=False)
    if converted.null_count() > series.null_count():
        return None
    if source.is_integer() and to.is_float():
        too_large = (series.cast(pl.Int128).abs() > EXACT_INTEGERS).any()
        return None if too_large or not converted.cast(source).equals(series) else converted
    back = (converted.cast(pl.String) if by_spelling else converted).cast(source, strict=False)
    return converted if back.equals(series) else None


def _convert_struct(series: pl.Series, to: pl.Struct) -> pl.Series | None:
    old = {field.name: field for field in series.struct.unnest()}
    fields = []
    for field in to.fields:
        values = _convert_part(old.pop(field.name, pl.Series().clear(len(series))), field.dtype)
        if values is None:
            return None
        fields.append(values.alias(field.name))
    if any(dropped.null_count() < len(series) for dropped in old.values()):
        return None
    return with_fields(series, fields)


def _as_text(series: pl.Series) -> pl.Series:
    dtype = series.dtype
    if dtype.is_nested():
        return _as_json(series)
    if isinstance(dtype, pl.Datetime):
        zoned = series.dt.convert_time_zone("UTC") if dtype.time_zone else series
        return zoned.dt.to_string("%Y-%m-%dT%H:%M:%S%.f" + ("Z" if dtype.time_zone else ""))
    if dtype == pl.Time:
        return series.dt.to_string("%H:%M:%S%.f")
    if dtype == pl.Duration:
        return series.dt.to_string("iso")
    if dtype == pl.Binary:
        return pl.Series(
            [None if raw is None else _spelled(raw) for raw in series], dtype=pl.String
        )
    return series.cast(pl.String)


def _spelled(raw: bytes) -> str:
    try:
        return raw.decode()
    except UnicodeDecodeError:
        return "\\x" + raw.hex()


def _as_json(series: pl.Series) -> pl.Series:
    """JSON text in which numbers keep their digits; NULL stays NULL."""
    dtype, value = series.dtype, pl.col("value")
    if dtype == pl.List:
        elements = with_elements(series, _as_json(elements_of(series)).fill_null("null"))
        return "[" + elements.list.join(",") + "]"
    if dtype == pl.Map:
        keys, values = entries_of(series)
        pairs = _as_json(keys) + ":" + _as_json(values).fill_null("null")
        return "{" + with_elements(series.map.entries(), pairs).list.join(",") + "}"
    if dtype == pl.Struct:
        members = [
            json.dumps(field.name, ensure_ascii=False) + ":" + _as_json(field).fill_null("null")
            for field in series.struct.unnest()
        ]
        text = "{" + pl.select(pl.concat_str(members, separator=",")).to_series() + "}"
        return text.set(series.is_null(), None)
    text = _as_text(series)
    if dtype.is_numeric() or dtype in (pl.Boolean, pl.Null):
        return text.replace({"inf": "Infinity", "-inf": "-Infinity"})
    quoted = pl.struct(value).struct.json_encode().str.slice(len('{"value":')).str.head(-1)
    return text.to_frame("value").select(pl.when(value.is_not_null()).then(quoted)).to_series()
