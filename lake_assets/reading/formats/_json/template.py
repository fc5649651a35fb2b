"""The quick way through JSON Lines.

Polars parses JSON fast, but drops unknown keys and rounds long numbers without a word. So it gets
only text that a regular expression, built from earlier rows, has shown to be free of both.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import polars as pl

from lake_assets.reading import limits
from lake_assets.reading.inference import object_keys

_MOST_KEYS = 300
_SPACE = r"[ \t]*"
_WHOLE = "-?[0-9]{1,18}"
_SHORT_NUMBER = "|".join(rf"[0-9]{{1,{15 - n}}}(?:\.[0-9]{{1,{n}}})?" for n in (2, 6, 9, 14))
_UNIT = r"[^dD\r\n]|[dD][0-7]|[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F]"  # no half characters
_STRING = rf'"(?:[^"\\\r\n]|\\[^u\r\n]|\\u(?:{_UNIT}))*"'
_SCALARS: dict[frozenset[type], tuple[str, pl.DataType]] = {
    frozenset(): ("null", pl.Null()),
    frozenset({str}): (_STRING, pl.String()),
    frozenset({bool}): ("true|false", pl.Boolean()),
    frozenset({int}): (_WHOLE, pl.Int64()),
    frozenset({float}): (f"-?(?:{_SHORT_NUMBER})", pl.Float64()),
    frozenset({int, float}): (f"-?(?:{_SHORT_NUMBER})", pl.Float64()),
}


class _Irregular(Exception):
    pass


@dataclass(frozen=True, slots=True)
class LineTemplate:
    """A regular expression for the lines of a file, and the schema of those that match."""

    pattern: str
    schema: dict[str, pl.DataType]

    @staticmethod
    def of(values: Iterable[object]) -> "LineTemplate | None":
        """None when the objects among the values have no one shape."""
        try:
            pattern, schema = _object([value for value in values if isinstance(value, dict)], 1)
        except _Irregular:
            return None
        if pattern.count('":') > _MOST_KEYS:
            return None
        return LineTemplate(rf"\A(?:{pattern}{_SPACE}(?:\r?\n|\z))+\z", schema)

    def parse(self, data: bytes) -> pl.DataFrame | None:
        """None unless every line fits."""
        try:
            if pl.Series([data]).cast(pl.String).str.contains(self.pattern).item():
                return pl.read_ndjson(data, schema=self.schema)
        except pl.exceptions.PolarsError:
            pass
        return None


def _value(values: list[Any], depth: int) -> tuple[str, pl.DataType]:
    limits.check_nesting(depth)
    present = [value for value in values if value is not None]
    kinds = frozenset(map(type, present))
    if kinds == {dict} and not object_keys.are_data(present):
        pattern, fields = _object(present, depth + 1)
        return pattern, pl.Struct(fields)
    if kinds == {list}:
        pattern, dtype = _value([item for items in present for item in items], depth + 1)
        return rf"\[{_SPACE}(?:(?:{pattern}|null){_SPACE}(?:,{_SPACE})?)*\]", pl.List(dtype)
    if kinds not in _SCALARS:
        raise _Irregular
    return _SCALARS[kinds]


def _object(objects: list[dict[str, Any]], depth: int) -> tuple[str, dict[str, pl.DataType]]:
    """Any key may be missing, but they come in one order, so none can come twice."""
    order: list[str] = []
    layouts = dict.fromkeys(map(tuple, objects))
    for layout in layouts:
        for position, key in enumerate(layout):
            if key not in order:
                order.insert(order.index(layout[position - 1]) + 1 if position else 0, key)
        if len(order) > _MOST_KEYS:
            raise _Irregular
    if not order or object_keys.usual_spellings(order, layouts):
        raise _Irregular
    shapes = {key: _value([each.get(key) for each in objects], depth) for key in order}
    members = ""
    for key, (pattern, _) in shapes.items():
        name = pl.escape_regex(json.dumps(key, ensure_ascii=False))
        members += f"(?:{name}: ?(?:{pattern}|null){_SPACE}(?:,{_SPACE})?)?"
    schema = {key: shapes[key][1] for layout in layouts for key in layout}
    return rf"\{{{_SPACE}{members}\}}", schema
