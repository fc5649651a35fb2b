from datetime import UTC, date, datetime
from decimal import Decimal

import polars as pl
import pytest

from lake_assets.errors import DataError
from lake_assets.reading.inference.convert import convert
from lake_assets.schema.dtypes import to_polars

NOON = datetime(2024, 1, 2, 12, tzinfo=UTC)


def series(value, kind):
    return pl.Series("v", [value, None], to_polars(kind))


@pytest.mark.parametrize(
    ("value", "kind", "to", "expected"),
    [
        (2**53, "bigint", "double", 2.0**53),
        (7, "int", "decimal(12,2)", Decimal("7.00")),
        (0.1, "float", "double", 0.1),
        (3.0, "double", "bigint", 3),
        (Decimal("0.10"), "decimal(5,2)", "double", 0.1),
        (Decimal("0.10"), "decimal(5,2)", "string", "0.10"),
        (12.5, "double", "string", "12.5"),
        (True, "boolean", "string", "true"),
        (b"\xff", "binary", "string", "\\xff"),
        (date(2024, 1, 2), "date", "timestamp", NOON.replace(hour=0)),
        (NOON, "timestamp", "string", "2024-01-02T12:00:00Z"),
        ([1, None], "array<int>", "array<string>", ["1", None]),
        ([], "array<int>", "array<double>", []),
        ({"a": 1}, "struct<a:int>", "struct<b:date,a:double>", {"b": None, "a": 1.0}),
        (
            {"a": ['x"', None], "b": NOON},
            "struct<a:array<string>,b:timestamp>",
            "string",
            '{"a":["x\\"",null],"b":"2024-01-02T12:00:00Z"}',
        ),
        (
            [{"a": Decimal("1.50")}, None],
            "array<struct<a:decimal(4,2)>>",
            "string",
            '[{"a":1.50},null]',
        ),
        (None, "string", "array<date>", None),
    ],
)
def test_values_survive(value, kind, to, expected):
    converted = convert(series(value, kind), to)
    assert (converted.name, converted.dtype) == ("v", to_polars(to))
    assert converted.to_list() == [expected, None]


@pytest.mark.parametrize(
    ("value", "kind", "to"),
    [
        (2**53 + 1, "bigint", "double"),
        (2**63 - 1, "bigint", "double"),
        (300, "int", "tinyint"),
        (1.5, "double", "bigint"),
        (1.239, "double", "decimal(5,2)"),
        (Decimal("0.1234567890123456789"), "decimal(20,19)", "double"),
        (NOON, "timestamp", "date"),
        ("007", "string", "bigint"),
        ([2**53 + 1], "array<bigint>", "array<double>"),
        ({"a": 1, "b": 2}, "struct<a:int,b:int>", "struct<a:int>"),
    ],
)
def test_a_change_that_would_alter_a_value_is_refused(value, kind, to):
    with pytest.raises(DataError, match="column v"):
        convert(series(value, kind), to)
