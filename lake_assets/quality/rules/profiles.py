"""Analyzers that describe a column, and the rule that watches a metric for surprises."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from lake_assets.quality.asking import Ask, Facts, Finder, References
from lake_assets.quality.findings import Finding, Unmeasurable, shown
from lake_assets.quality.kept import by_delivery
from lake_assets.quality.registry import DECLARED, rule_type
from lake_assets.quality.rules import keys, numbers, values
from lake_assets.quality.runner import Runner
from lake_assets.schema import types
from lake_assets.schema.names import DELIVERY

MAX_BINS = 20
_OUTSIDE_SHARE, _OUTSIDE_RUNS = 0.05, 3

ANOMALY_WINDOW, ANOMALY_WARM_UP = 20, 3
_DEVIATIONS, _LEAST_MARGIN = 4, 0.1
_MAD_TO_DEVIATION = 1.4826


@rule_type('AllStatistics "amount"', kinds=(), rule=False, analyzer=True)
def all_statistics(ask: Ask) -> Finder:
    [name] = ask.columns()
    builders = [keys.completeness, keys.uniqueness]
    if types.is_numeric(kind := ask.needs.columns[name]):
        builders += [numbers.mean, numbers.sum_, numbers.standard_deviation, keys.entropy]
    if types.is_numeric(kind) or kind == "string":
        builders.append(values.column_values)
    finders, rows = [build(ask) for build in builders], ask.total(pl.len())

    def find(facts: Facts) -> Finding:
        metrics = {key: value for find in finders for key, value in find(facts).metrics.items()}
        sizes = {"RowCount": rows(facts), "ColumnCount": len(ask.needs.columns)}
        return Finding(1.0, metrics | {f"Dataset.*.{k}": float(n) for k, n in sizes.items()})

    return find


@rule_type(
    'Distribution "amount"', kinds=(), rule=False, analyzer=True, tags=("bins", "rebin"), depth=1
)
def distribution(ask: Ask) -> Finder:
    [spelling], bins = ask.clause.parameters, ask.clause.tags.get("bins", str(MAX_BINS))
    if not bins.isdecimal() or not 0 < int(bins) <= MAX_BINS:
        raise Unmeasurable(f"bins is a whole number from 1 to {MAX_BINS}")
    if spelling == "AllColumns":
        chosen = {n: n for n, kind in ask.needs.columns.items() if not types.is_nested(kind)}
    else:
        chosen = {spelling: ask.name(spelling)}
    counts = {
        spelled: (name, _value_counts(ask, name, int(bins)))
        for spelled, name in chosen.items()
        if name not in ask.needs.secret
    }

    def find(facts: Facts) -> Finding:
        described, remember = {}, {}
        for spelled, (name, counted) in counts.items():
            if (frame := counted(facts)) is None:
                continue
            kind, edges, heights = ask.needs.columns[name], frame["x"].to_list(), frame["n"]
            if types.is_numeric(kind):
                edges, heights, memory = _histogram(ask, facts, name, frame, int(bins))
                remember.update(memory)
            fields = {"BinEdges": edges, "Count": list(heights), "DataType": kind}
            described[f"Column.{spelled}.Distribution"] = fields
        return Finding(1.0, distributions=described, remember=remember)

    return find


def _value_counts(ask: Ask, name: str, most: int) -> Any:
    """Every finite number with its count; of other types, the most frequent values."""
    ask.keep([name])
    numeric = types.is_numeric(ask.needs.columns[name])
    sql = f"""
        select {DELIVERY}, x, count(*) as n from (
            select {DELIVERY}, cast(c0 as {"double" if numeric else "string"}) as x from kept
        ) where {"x - x = 0" if numeric else "x is not null"} group by {DELIVERY}, x"""
    if not numeric:
        sql = f"""
            select {DELIVERY}, x, n from (
                select *, row_number() over (partition by {DELIVERY} order by n desc, x) as place
                from ({sql})
            ) where place <= {most} order by place"""

    def compute(runner: Runner, deliveries: Sequence[int], _: References) -> dict[int, Any]:
        found = runner.query(sql, {"kept": ask.kept([name], deliveries, numbered=False)})
        return dict.fromkeys(deliveries) | by_delivery(found)

    return ask.whole((sql, name), compute)


def _histogram(
    ask: Ask, facts: Facts, name: str, counts: pl.DataFrame, bins: int
) -> tuple[list[float], Any, dict[str, float]]:
    """Edges, counts, and what the next run needs in order to keep the edges."""
    x, n = pl.col("x"), pl.col("n")
    memory = [f"Column.{name}.Distribution.{part}" for part in ("Low", "High", "RunsOutside")]
    own = (*counts.select(low=x.min(), high=x.max()).row(0), 0.0)
    earlier = [value for key in memory for value in ask.earlier(key, facts)[:1]]
    low, high, runs = earlier if len(earlier) == len(memory) else own
    outside = counts.select(n.filter(~x.is_between(low, high)).sum() / n.sum()).item()
    runs = runs + 1 if outside > _OUTSIDE_SHARE else 0.0
    if runs >= _OUTSIDE_RUNS and ask.clause.tags.get("rebin", "true").lower() != "false":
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
def detect_anomalies(ask: Ask) -> Finder:
    watched, *parameters = ask.clause.parameters
    kind = DECLARED[watched]
    if not (kind.analyzer or (kind.kinds and kind.tests_metric)):
        raise Unmeasurable(f"{watched} has no metric to watch")
    ask.clause = replace(ask.clause, type=watched, parameters=tuple(parameters), analyzer=True)
    measure = kind.build(ask)

    def find(facts: Facts) -> Finding:
        finding = measure(facts)
        surprises, learning = [], False
        for statistic, value in finding.metrics.items():
            earlier = ask.earlier(statistic, facts)[:ANOMALY_WINDOW]
            if len(earlier) < ANOMALY_WARM_UP:
                learning = True
                continue
            low, high = _usual_range(earlier)
            if not low <= value <= high:
                usual = f"{low:.6g} to {high:.6g}"
                surprises.append(f"{statistic} is {shown(value)}, wanted the usual {usual}")
        note = f"still learning: it takes {ANOMALY_WARM_UP} earlier values" if learning else None
        value_found = 1.0 if finding.metrics else None
        return Finding(value_found, finding.metrics, problem="; ".join(surprises), note=note)

    return find


def _usual_range(earlier: Sequence[float]) -> tuple[float, float]:
    """Medians, so that an earlier anomaly does not widen the range."""
    centre = statistics.median(earlier)
    deviation = _MAD_TO_DEVIATION * statistics.median(abs(value - centre) for value in earlier)
    margin = max(_DEVIATIONS * deviation, _LEAST_MARGIN * abs(centre))
    return centre - margin, centre + margin
