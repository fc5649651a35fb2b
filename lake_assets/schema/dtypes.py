"""Glue type names to Polars types and back."""

from collections.abc import Mapping

import polars as pl

from lake_assets.schema import types

AnyType = pl.DataType | pl.datatypes.DataTypeClass
TIMESTAMP = pl.Datetime("us", "UTC")
_SCALARS: dict[str, pl.DataType] = {
    "tinyint": pl.Int8(),
    "smallint": pl.Int16(),
    "int": pl.Int32(),
    "bigint": pl.Int64(),
    "float": pl.Float32(),
    "double": pl.Float64(),
    "boolean": pl.Boolean(),
    "string": pl.String(),
    "binary": pl.Binary(),
    "date": pl.Date(),
    "timestamp": TIMESTAMP,
}


def to_polars(kind: str) -> pl.DataType:
    if kind in _SCALARS:
        return _SCALARS[kind]
    if kind == types.VOID:
        return pl.Null()
    if shape := types.decimal_shape(kind):
        return pl.Decimal(*shape)
    if element := types.element_type(kind):
        return pl.List(to_polars(element))
    if value := types.value_type(kind):
        return pl.Map(pl.String, to_polars(value))
    return pl.Struct(polars_schema(types.struct_fields(kind) or {}))


def polars_schema(columns: Mapping[str, str]) -> dict[str, pl.DataType]:
    return {name: to_polars(kind) for name, kind in columns.items()}


def from_polars(dtype: AnyType, null: str = "string") -> str:
    """The type that holds every value of `dtype`; text where a lake has no such type."""
    if dtype == pl.Null:
        return null
    if isinstance(dtype, pl.Decimal):
        return f"decimal({dtype.precision},{dtype.scale})"
    if isinstance(dtype, pl.List | pl.Array):
        return f"array<{from_polars(dtype.inner, null)}>"
    if isinstance(dtype, pl.Map):
        return types.map_of(from_polars(dtype.value, null))
    if isinstance(dtype, pl.Struct) and dtype.fields:
        return types.struct_of({f.name: from_polars(f.dtype, null) for f in dtype.fields})
    if dtype == pl.Datetime:
        return "timestamp"
    if dtype.is_unsigned_integer():
        return "decimal(20,0)" if dtype == pl.UInt64 else "bigint"
    return next((name for name, scalar in _SCALARS.items() if scalar == dtype), "string")


def glue_schema(frame: pl.DataFrame) -> dict[str, str]:
    return {name: from_polars(dtype) for name, dtype in frame.schema.items()}
