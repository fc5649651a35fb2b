"""Rules about the table's size and columns."""

import polars as pl

from lake_assets.errors import did_you_mean
from lake_assets.quality.errors import Unmeasurable
from lake_assets.quality.java_regex import found_in, java_pattern
from lake_assets.quality.measuring.context import DeliveryStats, Measurer, RuleContext
from lake_assets.quality.measuring.measurement import Measurement, measured, ratio
from lake_assets.quality.registry import rule_type


@rule_type("RowCount > 0", parameters=(0, 0), where=True, analyzer=True, history=True)
def row_count(ctx: RuleContext) -> Measurer:
    rows = ctx.total(ctx.filter.sum() if ctx.clause.where else pl.len())
    return lambda stats: measured("RowCount", rows(stats))


@rule_type("ColumnCount = 12", parameters=(0, 0), analyzer=True, history=True)
def column_count(ctx: RuleContext) -> Measurer:
    return lambda stats: measured("ColumnCount", len(ctx.column_types))


@rule_type('ColumnExists "id"', kinds=(), headers=True)
def column_exists(ctx: RuleContext) -> Measurer:
    [spelling] = ctx.clause.parameters
    name = ctx.requirements.names.need(spelling)

    def measure(stats: DeliveryStats) -> Measurement:
        if stats.headers and spelling not in (name, *stats.headers):
            raise Unmeasurable(
                f"no column is spelled `{spelling}`.{did_you_mean(name, stats.headers)}"
            )
        return Measurement(1.0)

    return measure


@rule_type('ColumnNamesMatchPattern "^[a-z_]+$"', kinds=(), headers=True)
def column_names_match_pattern(ctx: RuleContext) -> Measurer:
    pattern = java_pattern(ctx.clause.parameters[0], "search")

    def measure(stats: DeliveryStats) -> Measurement:
        names = pl.Series(list(stats.headers or ctx.column_types), dtype=pl.String)
        matching = int(found_in(names, pattern).sum())
        wanted = f"every column name to match, and {matching} of {len(names)} do"
        return measured("ColumnNamesPatternMatchRatio", ratio(matching, len(names)), wanted=wanted)

    return measure
