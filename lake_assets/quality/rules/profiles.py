"""Analyzers that describe a column, and the rule that watches a metric for surprises."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from lake_assets.quality.conditions import format_metric
from lake_assets.quality.errors import Unmeasurable
from lake_assets.quality.measuring.context import DeliveryStats, Measurer, References, RuleContext
from lake_assets.quality.measuring.measurement import Measurement
from lake_assets.quality.measuring.retained_rows import by_delivery
from lake_assets.quality.measuring.sql_runner import SqlRunner
from lake_assets.quality.registry import DECLARED, rule_type
from lake_assets.quality.rules import keys, numbers, values
from lake_assets.schema import types
from lake_assets.schema.names import DELIVERY

MAX_BINS = 20
_OUTSIDE_SHARE, _OUTSIDE_RUNS = 0.05, 3

ANOMALY_WINDOW, ANOMALY_WARM_UP = 20, 3
_DEVIATIONS, _LEAST_MARGIN = 4, 0.1
_MAD_TO_DEVIATION = 1.4826


@rule_type('AllStatistics "amount"', kinds=(), rule=False, analyzer=True)
def all_statistics(ctx: RuleContext) -> Measurer:
    [name] = ctx.columns()
    builders = [keys.completeness, keys.uniqueness]
    if types.is_numeric(kind := ctx.column_types[name]):
        builders += [numbers.mean, numbers.sum_, numbers.standard_deviation, keys.entropy]
    if types.is_numeric(kind) or kind == "string":
        builders.append(values.column_values)
    finders, rows = [build(ctx) for build in builders], ctx.total(pl.len())

    def measure(stats: DeliveryStats) -> Measurement:
        metrics = {key: value for find in finders for key, value in find(stats).metrics.items()}
        sizes = {"RowCount": rows(stats), "ColumnCount": len(ctx.column_types)}
        return Measurement(1.0, metrics | {f"Dataset.*.{k}": float(n) for k, n in sizes.items()})

    return measure


@rule_type(
    'Distribution "amount"', kinds=(), rule=False, analyzer=True, tags=("bins", "rebin"), depth=1
)
def distribution(ctx: RuleContext) -> Measurer:
    [spelling], bins = ctx.clause.parameters, ctx.clause.tags.get("bins", str(MAX_BINS))
    if not bins.isdecimal() or not 0 < int(bins) <= MAX_BINS:
        raise Unmeasurable(f"bins is a whole number from 1 to {MAX_BINS}")
    if spelling == "AllColumns":
        chosen = {n: n for n, kind in ctx.column_types.items() if not types.is_nested(kind)}
    else:
        chosen = {spelling: ctx.name(spelling)}
    counts = {
        spelled: (name, _value_counts(ctx, name, int(bins)))
        for spelled, name in chosen.items()
        if name not in ctx.requirements.secret
    }

    def measure(stats: DeliveryStats) -> Measurement:
        described, remember = {}, {}
        for spelled, (name, counted) in counts.items():
            if (frame := counted(stats)) is None:
                continue
            kind, edges, heights = ctx.column_types[name], frame["x"].to_list(), frame["n"]
            if types.is_numeric(kind):
                edges, heights, memory = _histogram(ctx, stats, name, frame, int(bins))
                remember.update(memory)
            fields = {"BinEdges": edges, "Count": list(heights), "DataType": kind}
            described[f"Column.{spelled}.Distribution"] = fields
        return Measurement(1.0, distributions=described, remember=remember)

    return measure


def _value_counts(ctx: RuleContext, name: str, most: int) -> Any:
    """Every finite number with its count; of other types, the most frequent values."""
    ctx.retain([name])
    numeric = types.is_numeric(ctx.column_types[name])
    sql = f"""
        select {DELIVERY}, x, count(*) as n from (
            select {DELIVERY}, cast(c0 as {"double" if numeric else "string"}) as x from retained
        ) where {"x - x = 0" if numeric else "x is not null"} group by {DELIVERY}, x"""
    if not numeric:
        sql = f"""
            select {DELIVERY}, x, n from (
                select *, row_number() over (partition by {DELIVERY} order by n desc, x) as place
                from ({sql})
            ) where place <= {most} order by place"""

    def compute(runner: SqlRunner, deliveries: Sequence[int], _: References) -> dict[int, Any]:
        found = runner.query(
            sql, {"retained": ctx.retained_table([name], deliveries, numbered=False)}
        )
        return dict.fromkeys(deliveries) | by_delivery(found)

    return ctx.over_delivery((sql, name), compute)


def _histogram(
    ctx: RuleContext, stats: DeliveryStats, name: str, counts: pl.DataFrame, bins: int
) -> tuple[list[float], Any, dict[str, float]]:
    """Edges, counts, and what the next run needs in order to keep the edges."""
    x, n = pl.col("x"), pl.col("n")
    memory = [f"Column.{name}.Distribution.{part}" for part in ("Low", "High", "RunsOutside")]
    own = (*counts.select(low=x.min(), high=x.max()).row(0), 0.0)
    earlier = [value for key in memory for value in ctx.earlier(key, stats)[:1]]
    low, high, runs = earlier if len(earlier) == len(memory) else own
    outside = counts.select(n.filter(~x.is_between(low, high)).sum() / n.sum()).item()
    runs = runs + 1 if outside > _OUTSIDE_SHARE else 0.0
    if runs >= _OUTSIDE_RUNS and ctx.clause.tags.get("rebin", "true").lower() != "false":
        low, high, runs = own
    bins = bins if high > low else 1
    place = (
        ((x - low) / ((high - low) or 1) * bins)
        .floor()
        .fill_nan(bins)
        .clip(0, bins - 1)
        .cast(pl.Int64)
    )
    heights = dict(counts.group_by(place).agg(n.sum()).iter_rows())
    edges = [low * (1 - step / bins) + high * (step / bins) for step in range(bins + 1)]
    remember = dict(zip(memory, (low, high, runs), strict=True))
    return edges, [heights.get(step, 0) for step in range(bins)], remember


@rule_type(
    'DetectAnomalies "RowCount"',
    parameters=(1, math.inf),
    kinds=(),
    wraps=True,
    where=True,
    depth=ANOMALY_WINDOW,
)
def detect_anomalies(ctx: RuleContext) -> Measurer:
    watched, *parameters = ctx.clause.parameters
    kind = DECLARED[watched]
    if not (kind.analyzer or (kind.kinds and kind.tests_metric)):
        raise Unmeasurable(f"{watched} has no metric to watch")
    ctx.clause = replace(ctx.clause, type=watched, parameters=tuple(parameters), analyzer=True)
    measure_watched = kind.build(ctx)

    def measure(stats: DeliveryStats) -> Measurement:
        measurement = measure_watched(stats)
        surprises, learning = [], False
        for statistic, value in measurement.metrics.items():
            earlier = ctx.earlier(statistic, stats)[:ANOMALY_WINDOW]
            if len(earlier) < ANOMALY_WARM_UP:
                learning = True
                continue
            low, high = _usual_range(earlier)
            if not low <= value <= high:
                usual = f"{low:.6g} to {high:.6g}"
                surprises.append(f"{statistic} is {format_metric(value)}, wanted the usual {usual}")
        note = f"still learning: it takes {ANOMALY_WARM_UP} earlier values" if learning else None
        value_found = 1.0 if measurement.metrics else None
        return Measurement(
            value_found, measurement.metrics, problem="; ".join(surprises), note=note
        )

    return measure


def _usual_range(earlier: Sequence[float]) -> tuple[float, float]:
    """Medians, so that an earlier anomaly does not widen the range."""
    centre = statistics.median(earlier)
    deviation = _MAD_TO_DEVIATION * statistics.median(abs(value - centre) for value in earlier)
    margin = max(_DEVIATIONS * deviation, _LEAST_MARGIN * abs(centre))
    return centre - margin, centre + margin
