"""Rules about missing and repeated values."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import polars as pl

from lake_assets.quality.errors import Unmeasurable
from lake_assets.quality.measuring.context import (
    DeliveryStats,
    Measurer,
    References,
    RuleContext,
    column,
)
from lake_assets.quality.measuring.measurement import Measurement, RowSet, measured, ratio
from lake_assets.quality.measuring.retained_rows import by_delivery
from lake_assets.quality.measuring.sql_runner import SqlRunner
from lake_assets.quality.registry import rule_type
from lake_assets.schema.names import DELIVERY, ROW

_SEVERAL = (1, math.inf)


def complete_rows(names: Sequence[str]) -> pl.Expr:
    return pl.all_horizontal(column(name).is_not_null() for name in names)


@rule_type('IsComplete "id"', kinds=(), where=True, row_operand=True)
@rule_type('Completeness "email" > 0.9', where=True, analyzer=True, history=True)
def completeness(ctx: RuleContext) -> Measurer:
    nulls = ctx.failing(complete_rows(ctx.columns(nulls_only=True)))

    def measure(stats: DeliveryStats) -> Measurement:
        rows, failing = ctx.rows(stats), nulls(stats)
        value = ratio(rows - failing.count, rows)
        return measured("Completeness", value, failing=failing, scope=rows, wanted="no NULL")

    return measure


def _some_value(names: Sequence[str]) -> str:
    return " or ".join(f"c{index} is not null" for index in range(len(names)))


def repeats(ctx: RuleContext, names: Sequence[str]) -> Callable[[DeliveryStats], RowSet]:
    """The rows whose values occur more than once, rows of only NULLs apart."""
    if not names:
        raise Unmeasurable("there are no columns")
    ctx.retain(names)
    key = ", ".join(f"c{index}" for index in range(len(names)))
    sql = f"""
        select {DELIVERY}, {ROW} from (
            select {DELIVERY}, {ROW}, count(*) over (partition by {DELIVERY}, {key}) as n
            from retained where {_some_value(names)}
        ) where n > 1"""

    def compute(runner: SqlRunner, deliveries: Sequence[int], _: References) -> dict[int, RowSet]:
        retained = ctx.retained_table(names, deliveries, repeats_only=True)
        return rows_by_delivery(runner.query(sql, {"retained": retained}), deliveries)

    return ctx.over_delivery(("repeats", *names), compute)


def rows_by_delivery(frame: pl.DataFrame, deliveries: Sequence[int]) -> dict[int, RowSet]:
    parts = by_delivery(frame)
    return {d: RowSet.of(parts[d][ROW]) if d in parts else RowSet() for d in deliveries}


@rule_type('IsUnique "id"', parameters=_SEVERAL, kinds=(), where=True, row_operand=True)
@rule_type('Uniqueness "id" > 0.9', parameters=_SEVERAL, where=True, analyzer=True, history=True)
def uniqueness(ctx: RuleContext) -> Measurer:
    names = ctx.columns()
    repeated = repeats(ctx, names)
    counted = ctx.count(pl.any_horizontal(column(name).is_not_null() for name in names))

    def measure(stats: DeliveryStats) -> Measurement:
        rows, failing = counted(stats), repeated(stats)
        value, scope = ratio(rows - failing.count, rows), ctx.rows(stats)
        return measured("Uniqueness", value, failing=failing, scope=scope, wanted="no repeat")

    return measure


@rule_type('IsPrimaryKey "id"', parameters=_SEVERAL, kinds=(), where=True, row_operand=True)
def is_primary_key(ctx: RuleContext) -> Measurer:
    unique, incomplete = uniqueness(ctx), ctx.failing(complete_rows(ctx.columns()))

    def measure(stats: DeliveryStats) -> Measurement:
        measurement, nulls = unique(stats), incomplete(stats)
        if nulls.count and measurement.failing:
            found = f"{nulls.count:,} with NULL and {measurement.failing.count:,} repeated"
            measurement.problem = f"wanted no NULL and no repeat, found {found}"
            measurement.failing = RowSet.in_any([measurement.failing, nulls])
        return measurement

    return measure


@rule_type('DuplicateRowCount "a" "b" = 0', parameters=(0, math.inf), where=True)
def duplicate_row_count(ctx: RuleContext) -> Measurer:
    repeated = repeats(ctx, ctx.columns() if ctx.clause.parameters else list(ctx.column_types))

    def measure(stats: DeliveryStats) -> Measurement:
        rows = repeated(stats)
        return measured(
            "DuplicateRowCount",
            rows.count,
            failing=rows,
            scope=ctx.rows(stats),
            value_without_failures=0.0,
        )

    return measure


@dataclass(frozen=True, slots=True)
class _Frequencies:
    values_by_count: dict[int, int]
    """How many distinct values occur once, twice and so on. NULL is no value."""

    @property
    def distinct(self) -> int:
        return sum(self.values_by_count.values())

    @property
    def entropy(self) -> float | None:
        counts = self.values_by_count.items()
        rows = sum(count * values for count, values in counts)
        terms = (values * count / rows * math.log(rows / count) for count, values in counts)
        return math.fsum(terms) if rows else None


def _frequencies(ctx: RuleContext, name: str) -> Callable[[DeliveryStats], _Frequencies]:
    ctx.retain([name])
    sql = f"""
        select {DELIVERY}, n, count(*) as how_many from (
            select {DELIVERY}, count(*) as n from retained
            where c0 is not null group by {DELIVERY}, c0
        ) group by {DELIVERY}, n"""

    def compute(
        runner: SqlRunner, deliveries: Sequence[int], _: References
    ) -> dict[int, _Frequencies]:
        found = {delivery: _Frequencies({}) for delivery in deliveries}
        retained = ctx.retained_table([name], deliveries, numbered=False)
        for delivery, count, values in runner.query(sql, {"retained": retained}).iter_rows():
            found[delivery].values_by_count[count] = values
        return found

    return ctx.over_delivery(("frequencies", name), compute)


@rule_type('UniqueValueRatio "id" > 0.9', where=True, analyzer=True, history=True)
def unique_value_ratio(ctx: RuleContext) -> Measurer:
    names = ctx.columns()
    frequencies, repeated = _frequencies(ctx, *names), repeats(ctx, names)

    def measure(stats: DeliveryStats) -> Measurement:
        seen = frequencies(stats)
        value = ratio(seen.values_by_count.get(1, 0), seen.distinct)
        return measured("UniqueValueRatio", value, failing=repeated(stats), scope=ctx.rows(stats))

    return measure


@rule_type('DistinctValuesCount "state" <= 50', where=True, analyzer=True, history=True)
def distinct_values_count(ctx: RuleContext) -> Measurer:
    [name] = ctx.columns()
    frequencies, nulls = _frequencies(ctx, name), ctx.count(column(name).is_null())
    return lambda stats: measured(
        "DistinctValuesCount", frequencies(stats).distinct + bool(nulls(stats))
    )


@rule_type('Entropy "state" > 1', where=True, analyzer=True, history=True)
def entropy(ctx: RuleContext) -> Measurer:
    frequencies = _frequencies(ctx, *ctx.columns())
    return lambda stats: measured("Entropy", frequencies(stats).entropy)
