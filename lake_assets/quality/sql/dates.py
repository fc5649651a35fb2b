"""Spark's date and time functions, where SQLGlot's own translation would differ."""

from typing import Any

from sqlglot import exp

from lake_assets.quality.sql.coercion import as_date, as_timestamp, call, parse_time, typed

_UNITS = {"MM": "MONTH", "MON": "MONTH", "YY": "YEAR", "YYYY": "YEAR", "DD": "DAY"}


def to_date(node: Any) -> Any:
    layout = node.args.get("format")
    return as_date(parse_time(node.this, layout) if layout else node.this)


def format_time(node: Any) -> Any:
    layout = node.args["format"]
    if not layout.is_string:
        return node
    written = layout.name.replace("strict", "").replace("'", "").replace("SSS", "%g")
    return call("strftime", node.this, written)


def truncate(node: Any) -> Any:
    unit = node.text("unit").upper()
    kind = "date" if isinstance(node, exp.DateTrunc) else "timestamp"
    return typed(exp.cast(call("date_trunc", _UNITS.get(unit, unit), node.this), kind), kind)


def extract(field: str, value: Any) -> Any:
    value = as_timestamp(value)
    if field.upper() in ("DOW", "DAYOFWEEK"):
        return typed(call("spark_dayofweek", value), "int")
    return typed(call("date_part", field, value), "int")


def difference(node: Any) -> Any:
    """Counts whole units between two times, as Spark does, and not boundaries crossed."""
    start, end = as_timestamp(node.expression), as_timestamp(node.this)
    return typed(call("date_sub", node.text("unit") or "day", start, end), "bigint")


def from_utc(node: Any) -> Any:
    instant = call("timezone", "UTC", as_timestamp(node.this))
    return typed(call("timezone", node.args["zone"], instant), "timestamp")


def to_utc(node: Any) -> Any:
    instant = call("timezone", node.args["zone"], as_timestamp(node.this))
    return typed(call("timezone", "UTC", instant), "timestamp")
