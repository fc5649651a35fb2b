"""Rules that test each row's value."""

import re
from collections.abc import Callable
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any

import polars as pl

from lake_assets.errors import did_you_mean
from lake_assets.quality.aggregates import extremes
from lake_assets.quality.asking import Ask, Facts, Finder, column
from lake_assets.quality.conditions import MEMBERSHIP, NUMERAL, Condition, Keyword, Kind, Moment
from lake_assets.quality.findings import Finding, Unmeasurable, share
from lake_assets.quality.limits import limited
from lake_assets.quality.patterns import Engine, found_in, java_pattern
from lake_assets.quality.registry import rule_type
from lake_assets.quality.runner import quoted
from lake_assets.schema import types
from lake_assets.schema.dtypes import TIMESTAMP

Metrics = Callable[[Facts], dict[str, float]]
_SQL_TYPES = {"Integer": "int", "Long": "bigint"} | {
    name: name.lower() for name in ("Boolean", "Date", "Timestamp", "Float", "Double")
}
_TEMPORAL = ("date", "timestamp")
_QUICKER_COMPARED = 8
"""Up to so many texts, comparing with each is quicker than looking a value up."""


def _each_row(ask: Ask, passes: pl.Expr, subject: str, bounds: Metrics | None = None) -> Finder:
    """The share of rows that pass. Where `bounds` is given, they are the metrics.

    Rules with bounds need a row to pass, and report the share only to a threshold.
    """
    assert ask.clause.condition
    failures, wanted = ask.failing(passes), f"{subject} {ask.clause.condition.text}"
    compliance = (ask.clause.threshold or not bounds) and f"{ask.clause.type}.Compliance"
    if compliance:
        ask.qualifiers[compliance] = ask.clause.condition.text

    def find(facts: Facts) -> Finding:
        rows, failing = ask.rows(facts), failures(facts)
        value = share(rows - failing.count, rows)
        metrics = {compliance: value} if compliance and value is not None else {}
        metrics |= bounds(facts) if bounds else {}
        return Finding(value, metrics, failing, rows, wanted=wanted, needs_rows=bool(bounds))

    return find


def _flat(ask: Ask, name: str) -> str:
    kind = ask.needs.columns[name]
    if types.is_nested(kind) or kind == "binary":
        raise Unmeasurable(f"`{name}` is {kind}, which this rule cannot compare")
    return kind


def _text(ask: Ask, name: str) -> pl.Expr:
    kind = _flat(ask, name)
    if kind == "timestamp" or kind in types.FLOATS:
        return ask.cast(name, "string")
    return column(name).cast(pl.String)


def _lengths(ask: Ask, name: str) -> pl.Expr:
    return _text(ask, name).str.len_chars().fill_null(0).cast(pl.Int64)


def _length_bounds(ask: Ask, name: str) -> Metrics:
    return _bounds(ask, _lengths(ask, name), "Length")


def _value_bounds(ask: Ask, name: str) -> Metrics:
    ask.reveals([name], "Minimum", "Maximum")
    return _bounds(ask, column(name), "")


def _bounds(ask: Ask, values: pl.Expr, suffix: str) -> Metrics:
    found, names = extremes(ask, values), (f"Minimum{suffix}", f"Maximum{suffix}")
    return lambda facts: dict(zip(names, found(facts) or (), strict=False))


def _profile(bounds: Metrics) -> Finder:
    return lambda facts: Finding(1.0, bounds(facts))


@rule_type(
    'ColumnLength "zip" = 5',
    tests_metric=False,
    where=True,
    threshold=True,
    analyzer=True,
    row_operand=True,
)
def column_length(ask: Ask) -> Finder:
    [name] = ask.columns()
    bounds = _length_bounds(ask, name)
    if not (condition := ask.clause.condition):
        return _profile(bounds)
    passes = _numbers_pass(_lengths(ask, name), "bigint", condition, list(condition.operands))
    return _each_row(ask, passes, "a length", bounds)


@rule_type(
    'ColumnValues "amount" > 0',
    kinds=(Kind.NUMBER, Kind.TEXT, Kind.DATE),
    tests_metric=False,
    where=True,
    threshold=True,
    analyzer=True,
    row_operand=True,
)
def column_values(ask: Ask) -> Finder:
    [name] = ask.columns()
    numeric = types.is_numeric(ask.needs.columns[name])
    if not (condition := ask.clause.condition):
        return _profile(_value_bounds(ask, name) if numeric else _length_bounds(ask, name))
    passes = _value_passes(ask, name, condition)
    if condition.operator in MEMBERSHIP:
        null_passes = (Keyword.NULL in condition.operands) != condition.negated
        passes = pl.when(column(name).is_null()).then(null_passes).otherwise(passes)
    bounds = _value_bounds(ask, name) if numeric else lambda facts: {}
    return _each_row(ask, passes, "a value", bounds)


def _value_passes(ask: Ask, name: str, condition: Condition) -> pl.Expr:
    """Whether each value that is not NULL meets the condition."""
    operands: list[Any] = [item for item in condition.operands if item is not Keyword.NULL]
    if not operands:
        return pl.lit(condition.negated)
    kind = _flat(ask, name)
    if condition.operator.endswith("matches"):
        return _matches(ask, name, operands[0]) != condition.negated
    if condition.kind is Kind.DATE:
        return _moments_pass(ask, name, condition, operands)
    if condition.kind is Kind.NUMBER:
        if kind == "string" and condition.operator in MEMBERSHIP:
            listed = _numbers_pass(ask.cast(name, "double"), "double", condition, operands)
            return listed.fill_null(condition.negated)
        return _numbers_pass(ask.number(name), kind, condition, operands)
    texts = ["" if item is Keyword.EMPTY else item for item in operands]
    texts = [text for text in texts if isinstance(text, str)]
    if types.is_numeric(kind):
        numbers = [Decimal(text) for text in texts if NUMERAL.fullmatch(text)]
        return _numbers_pass(column(name), kind, condition, numbers)
    values = _text(ask, name)
    listed = _is_one_of(values, [text.lower() for text in texts] if kind == "boolean" else texts)
    if Keyword.WHITESPACES_ONLY in operands:
        listed |= values.str.contains(r"\A +\z")
    return listed != condition.negated


def _is_one_of(values: pl.Expr, texts: list[str]) -> pl.Expr:
    if not 0 < len(texts) <= _QUICKER_COMPARED:
        return values.is_in(texts)
    return pl.any_horizontal(values == text for text in texts)


def _numbers_pass(values: pl.Expr, kind: str, condition: Condition, numbers: list[Any]) -> pl.Expr:
    """Whole numbers and decimals are compared exactly, and others as doubles."""
    whole = kind in types.INTEGER_DIGITS
    if whole and all(number == int(number) and abs(number) < 2**63 for number in numbers):
        return condition.holds(values.cast(pl.Int64), [int(number) for number in numbers])
    if shape := (types.INTEGER_DIGITS[kind], 0) if whole else types.decimal_shape(kind):
        scale = max([shape[1], *(-number.as_tuple().exponent for number in numbers)])
        digits = max([shape[0] - shape[1], *(number.adjusted() + 1 for number in numbers)])
        if digits + scale <= types.MAX_PRECISION:
            exact = pl.Decimal(digits + scale, scale)
            listed = pl.Series(numbers, dtype=exact)
            if condition.operator in MEMBERSHIP:
                return values.cast(exact).is_in(listed.implode()) != condition.negated
            return condition.holds(values.cast(exact), [pl.lit(n, exact) for n in listed])
    return condition.holds(values.cast(pl.Float64), [float(number) for number in numbers])


def _matches(ask: Ask, name: str, source: str) -> pl.Expr:
    pattern, values = java_pattern(source, "whole"), _text(ask, name)
    if pattern.engine < Engine.BACKTRACKING:
        return values.str.contains(pattern.text)

    def match(block: pl.DataFrame) -> pl.Series:
        texts = block.select(values).to_series()
        if texts.is_empty():
            return found_in(texts, pattern)
        work, size = (name, source, ask.needs.now), int(texts.estimated_size())
        with (
            limited("the regular expression", work, len(texts), size) as attempt,
            attempt.current(),
        ):
            return found_in(texts, pattern)

    return pl.col(ask.derive(("matches", name, source), lambda: match))


def _instants(ask: Ask, name: str) -> pl.Expr:
    kind = ask.needs.columns[name]
    if kind == "string":
        return ask.cast(name, "timestamp")
    return ask.typed(name, kind in _TEMPORAL, "a date", TIMESTAMP).cast(TIMESTAMP)


def _moments_pass(ask: Ask, name: str, condition: Condition, moments: list[Moment]) -> pl.Expr:
    kind, listed = ask.needs.columns[name], condition.operator in MEMBERSHIP
    if kind == "string" and listed and all(isinstance(m.when, time) for m in moments):
        return condition.holds(column(name), [moment.written for moment in moments])
    instants = [moment.at(ask.needs.now) for moment in moments]
    if kind == "timestamp" and not listed and not any(isinstance(m.when, date) for m in moments):
        return condition.holds(column(name), instants)
    days = column(name) if kind == "date" else _instants(ask, name).dt.date()
    passes = condition.holds(days, [instant.date() for instant in instants])
    return passes.fill_null(listed and condition.negated)


@rule_type(
    'DataFreshness "updated_at" <= 24 hours',
    kinds=(Kind.DURATION,),
    tests_metric=False,
    where=True,
    row_operand=True,
)
def data_freshness(ask: Ask) -> Finder:
    condition, step = ask.clause.condition, timedelta(hours=0.01)
    assert condition
    ages = (pl.lit(ask.needs.now, TIMESTAMP) - _instants(ask, *ask.columns())).cast(pl.Int64)
    steps = (ages / (step // timedelta(microseconds=1))).round().cast(pl.Int64)
    spans = [round(span / step) for span in condition.operands if isinstance(span, timedelta)]
    passes = condition.holds(steps, spans)
    return _each_row(ask, passes, "an age")


@rule_type(
    'ColumnDataType "id" = "Integer"',
    kinds=(Kind.TEXT,),
    tests_metric=False,
    where=True,
    threshold=True,
    history=True,
    tags=("format",),
)
def column_data_type(ask: Ask) -> Finder:
    [name], condition = ask.columns(), ask.clause.condition
    assert condition
    if condition.operator not in ("=", "!="):
        raise Unmeasurable("ColumnDataType takes only = and !=")
    target, kind = _sql_type(str(condition.operands[0])), _flat(ask, name)
    if (layout := ask.clause.tags.get("format")) and target == "date" and kind not in _TEMPORAL:
        if not re.fullmatch(r"(dd?|MM?|yy|yyyy)([-/.](dd?|MM?|yy|yyyy)){1,2}", layout):
            raise Unmeasurable('the format names day, month and year, as in "dd/MM/yyyy"')
        cast = pl.col(ask.sql(f"to_date(cast({quoted(name)} as string), '{layout}')"))
    else:
        cast = column(name) if kind == target else ask.cast(name, target)
    passes = cast.is_not_null() != condition.negated
    return _each_row(ask, passes, "a type")


def _sql_type(name: str) -> str:
    if known := _SQL_TYPES.get(name.strip().capitalize()):
        return known
    try:
        if types.decimal_shape(kind := types.canonical(name)):
            return kind
    except ValueError:
        pass
    listed = ", ".join(_SQL_TYPES)
    raise Unmeasurable(
        f"`{name}` is not one of {listed} and Decimal(p,s).{did_you_mean(name, _SQL_TYPES)}"
    )
