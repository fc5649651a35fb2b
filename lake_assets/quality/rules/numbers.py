"""Statistics of numeric columns."""

import math
from collections.abc import Callable, Sequence

from lake_assets.quality.conditions import divide
from lake_assets.quality.measuring.aggregates import central_moments, exact_sum, extremes
from lake_assets.quality.measuring.context import DeliveryStats, Measurer, References, RuleContext
from lake_assets.quality.measuring.measurement import Measurement, measured
from lake_assets.quality.measuring.sql_runner import SqlRunner
from lake_assets.quality.registry import rule_type
from lake_assets.schema.names import DELIVERY


def _values(ctx: RuleContext, statistic: str) -> list[str]:
    """The rule's columns, of whose values its metric tells something."""
    names = ctx.columns()
    ctx.withhold_if_masked(names, statistic)
    return names


@rule_type('Mean "amount" > 10', where=True, analyzer=True, history=True)
def mean(ctx: RuleContext) -> Measurer:
    total = exact_sum(ctx, *_values(ctx, "Mean"))
    return lambda stats: measured("Mean", total(stats).mean)


@rule_type('Sum "amount" > 0', where=True, analyzer=True, history=True)
def sum_(ctx: RuleContext) -> Measurer:
    total = exact_sum(ctx, *_values(ctx, "Sum"))
    return lambda stats: measured("Sum", total(stats).sum)


def _from_moments(
    ctx: RuleContext, name: str, powers: list[int], formula: Callable[..., float]
) -> Measurer:
    values = ctx.number(*_values(ctx, name))
    moments = central_moments(ctx, values, values, [(power, 0) for power in powers])

    def measure(stats: DeliveryStats) -> Measurement:
        found = moments(stats)
        return measured(name, formula(*found) if found else None)

    return measure


@rule_type('StandardDeviation "amount" < 5', where=True, analyzer=True, history=True)
def standard_deviation(ctx: RuleContext) -> Measurer:
    return _from_moments(ctx, "StandardDeviation", [2], math.sqrt)


@rule_type('Variance "amount" < 25', where=True, analyzer=True, history=True)
def variance(ctx: RuleContext) -> Measurer:
    return _from_moments(ctx, "Variance", [2], float)


@rule_type('Skewness "amount" < 1', where=True)
def skewness(ctx: RuleContext) -> Measurer:
    return _from_moments(ctx, "Skewness", [2, 3], lambda m2, m3: m2 and m3 / m2 / math.sqrt(m2))


@rule_type('Kurtosis "amount" < 3', where=True)
def kurtosis(ctx: RuleContext) -> Measurer:
    return _from_moments(ctx, "Kurtosis", [2, 4], lambda m2, m4: m2 and m4 / m2 / m2 - 3)


@rule_type(
    'ColumnCorrelation "a" "b" > 0.8', parameters=(2, 2), where=True, analyzer=True, history=True
)
def column_correlation(ctx: RuleContext) -> Measurer:
    x, y = map(ctx.number, _values(ctx, "ColumnCorrelation"))
    moments = central_moments(ctx, x, y, [(1, 1), (2, 0), (0, 2)])

    def measure(stats: DeliveryStats) -> Measurement:
        found = moments(stats)
        value = divide(found[0], math.sqrt(found[1] * found[2])) if found else None
        return measured("ColumnCorrelation", value)

    return measure


@rule_type('Range "amount" < 100', where=True)
def range_(ctx: RuleContext) -> Measurer:
    bounds = extremes(ctx, ctx.number(*_values(ctx, "Range")))

    def measure(stats: DeliveryStats) -> Measurement:
        found = bounds(stats)
        return measured("Range", found[1] - found[0] if found else None)

    return measure


@rule_type('InterquartileRange "amount" < 20', where=True)
def interquartile_range(ctx: RuleContext) -> Measurer:
    names = _values(ctx, "InterquartileRange")
    ctx.number(*names)
    ctx.retain(names)
    sql = f"""
        select {DELIVERY}, percentile(x, 0.75) - percentile(x, 0.25) as spread
        from (select {DELIVERY}, cast(c0 as double) as x from retained) group by {DELIVERY}"""

    def compute(
        runner: SqlRunner, deliveries: Sequence[int], _: References
    ) -> dict[int, float | None]:
        found = runner.query(
            sql, {"retained": ctx.retained_table(names, deliveries, numbered=False)}
        )
        return dict.fromkeys(deliveries) | dict(found.iter_rows())

    spread = ctx.over_delivery(("quartiles", *names), compute)
    return lambda stats: measured("InterquartileRange", spread(stats))


@rule_type('ZerosCount "amount" = 0', where=True)
def zeros_count(ctx: RuleContext) -> Measurer:
    zeros = ctx.count(ctx.number(*ctx.columns()) == 0)

    def measure(stats: DeliveryStats) -> Measurement:
        counted = ctx.rows(stats) or ctx.clause.where
        return measured("ZerosCount", zeros(stats) if counted else None)

    return measure
