"""Spark's `format_number`, which is Java's DecimalFormat."""

import re
from decimal import ROUND_HALF_EVEN, Decimal, localcontext
from typing import Any

import polars as pl
from sqlglot import exp

from lake_assets.quality.errors import Unmeasurable
from lake_assets.quality.java_regex import over_distinct
from lake_assets.quality.sql.coercion import as_number, call, call_python, cast, family, typed

_TEXT = r"[^#0-9,.;'%‰¤E-]*"
_PATTERN = re.compile(
    rf"(?P<before>{_TEXT})(?P<whole>(?=[#0,]*[#0])[#,]*[0,]*(?<!,))"
    rf"(?:\.(?=[#0])(?P<fraction>0*#*))?(?P<after>{_TEXT})"
)
_MOST_PLACES = 340  # Java's, for a double


def format_number(value: Any, form: Any) -> Any:
    """Translates the call. `form` is a number of decimal places, or such as `#,##0.00`."""
    value = as_number(value)
    if family(form) == "text":
        if not (form.is_string and _PATTERN.fullmatch(form.name)):
            raise Unmeasurable("format_number() takes decimal places, or a pattern like '#,##0.00'")
    else:
        places = cast(form, "int")
        zeros = call("repeat", "0", call("least", places.copy(), _MOST_PLACES))
        form = exp.Case().when(places.eq(0), "'#,##0'")
        form = form.when(places > 0, call("concat", "#,##0.", zeros))
    return typed(
        call_python(
            "java_format_number", call("spark_digits", value), form, call("typeof", value.copy())
        ),
        "text",
    )


def formatted(values: pl.Series, pattern: str, kind: str) -> pl.Series:
    parts = _PATTERN.fullmatch(pattern or "0")
    assert parts
    return over_distinct(values, lambda text, timeout: _written(text, parts, kind), pl.String())


def _written(text: str, pattern: re.Match[str], kind: str) -> str:
    number = Decimal(text)
    if number.is_nan():
        return "NaN"
    sign, places = "-" * number.is_signed(), len(pattern["fraction"] or "")
    if (
        kind in ("DOUBLE", "FLOAT")
        and number.is_finite()
        and -int(number.as_tuple().exponent) > places
    ):
        number = Decimal(float(text))  # 1.005 is a little less than that, so it goes down
    digits = _digits(number.copy_abs(), pattern) if number.is_finite() else "∞"
    return sign + pattern["before"] + digits + pattern["after"]


def _digits(number: Decimal, pattern: re.Match[str]) -> str:
    left, right = pattern["whole"], pattern["fraction"] or ""
    with localcontext(rounding=ROUND_HALF_EVEN):
        whole, _, fraction = f"{number:.{len(right)}f}".partition(".")
    fraction = fraction.rstrip("0").ljust(right.count("0"), "0")
    # A pattern with a point and no `0` still shows the units.
    least = left.count("0") or int(bool(right) and "0" not in right)
    whole = whole.lstrip("0").rjust(least, "0")
    if "," in left:
        group = len(left.rpartition(",")[2])
        whole = re.sub(rf"(?<=\d)(?=(?:\d{{{group}}})+$)", ",", whole)
    return f"{whole}.{fraction}" if fraction else whole or "0"
