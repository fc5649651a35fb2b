"""JSON values as typed columns."""

import json
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import polars as pl

from lake_assets.errors import DataError
from lake_assets.reading import limits
from lake_assets.reading.column_names import normalised_names
from lake_assets.reading.inference.convert import convert, with_elements, with_fields
from lake_assets.reading.inference.number_parsing import EXACT_INTEGERS
from lake_assets.schema import types
from lake_assets.schema.dtypes import to_polars


class RepeatedKey(ValueError):
    """A JSON object has the same key twice."""


def _fraction(text: str) -> float | Decimal:
    """A float, unless that would lose a digit."""
    value = float(text)
    if len(text) <= 15 and value and abs(value) < EXACT_INTEGERS:
        return value
    exact = Decimal(text)
    return value if Decimal(repr(value)) == exact else exact


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise RepeatedKey
    return members


DECODER = json.JSONDecoder(parse_float=_fraction, object_pairs_hook=_object, strict=False)


def to_json(value: object) -> str:
    """Returns JSON text in which decimals keep their digits."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{to_json(k)}:{to_json(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(to_json, value)) + "]"
    return str(value) if isinstance(value, Decimal) else json.dumps(value, ensure_ascii=False)


class CellCount:
    """Counts the cells of a block's objects, the absent ones too, at every depth."""

    def __init__(self) -> None:
        self._cells = 0

    def add(self, rows: int, keys: int) -> None:
        self._cells += rows * keys
        limits.check_cells(rows, self._cells // max(1, rows))


def members(objects: Sequence[dict[str, Any] | None], cells: CellCount) -> dict[str, list[Any]]:
    """The values under each key, in order of first appearance."""
    rows = [row or {} for row in objects]
    keys: dict[str, None] = {}
    for layout in dict.fromkeys(map(tuple, rows)):
        keys |= dict.fromkeys(layout)
        limits.check_columns(len(keys))
    cells.add(len(rows), len(keys))
    return {key: [row.get(key) for row in rows] for key in keys}


def to_series(values: list[Any], cells: CellCount, depth: int = 1) -> pl.Series:
    """The narrowest type that keeps every value. Values of several kinds become text."""
    limits.check_nesting(depth)
    kinds = set(map(type, values)) - {type(None)}
    if kinds <= {str} or kinds == {bool}:
        return pl.Series(
            values, dtype=pl.String if str in kinds else pl.Boolean if kinds else pl.Null
        )
    if kinds <= {int, float, Decimal} and (numbers := _numbers(values, kinds)) is not None:
        return numbers
    if kinds == {list}:
        elements = to_series(
            [item for items in values if items for item in items], cells, depth + 1
        )
        lengths = pl.Series([None if items is None else len(items) for items in values])
        return with_elements(
            pl.zeros(len(values), pl.Int8, eager=True).repeat_by(lengths), elements
        )
    if kinds == {dict} and (fields := members(values, cells)):
        names = normalised_names(list(fields))
        series = [to_series(field, cells, depth + 1) for field in fields.values()]
        present = pl.Series([None if value is None else True for value in values])
        return with_fields(present, [each.alias(n) for each, n in zip(series, names, strict=True)])
    texts = [v if v is None or isinstance(v, str) else to_json(v) for v in values]
    return pl.Series(texts, dtype=pl.String)


def _numbers(values: list[Any], kinds: set[type]) -> pl.Series | None:
    largest = max((abs(value) for value in values if type(value) is int), default=0)
    if kinds == {int} and (largest < 2**63 or all(-(2**63) <= (v or 0) < 2**63 for v in values)):
        return pl.Series(values, dtype=pl.Int64)
    if float in kinds and Decimal not in kinds and largest <= EXACT_INTEGERS:
        return pl.Series(values, dtype=pl.Float64, strict=False)
    exact = [None if value is None else Decimal(str(value)) for value in values]
    present = [value for value in exact if value is not None]
    if not all(value.is_finite() for value in present):
        return None
    scale = max(0, *(-int(value.as_tuple().exponent) for value in present))
    whole = max(0, *(value.adjusted() + 1 for value in present))
    if whole + scale > types.MAX_PRECISION:
        return None
    texts = pl.Series([None if value is None else f"{value:f}" for value in exact])
    return texts.cast(to_polars(types.roomy_decimal(whole, scale)))


def parse(texts: pl.Series, kind: str) -> pl.Series:
    """JSON texts as a nested type; NULL for those that do not fit it."""
    try:
        return convert(to_series([DECODER.decode(text) for text in texts], CellCount()), kind)
    except (ValueError, RecursionError, DataError):
        if len(texts) == 1:
            return pl.Series(dtype=to_polars(kind)).clear(1)
    half = len(texts) // 2
    return pl.concat([parse(texts[:half], kind), parse(texts[half:], kind)])
