"""Statistics of numeric columns."""

import math
from collections.abc import Callable, Sequence

from lake_assets.quality.aggregates import central_moments, extremes, total_of
from lake_assets.quality.asking import Ask, Facts, Finder, References
from lake_assets.quality.conditions import divide
from lake_assets.quality.findings import Finding, measured
from lake_assets.quality.registry import rule_type
from lake_assets.quality.runner import Runner
from lake_assets.schema.names import DELIVERY


def _values(ask: Ask, statistic: str) -> list[str]:
    """The rule's columns, of whose values its metric tells something."""
    names = ask.columns()
    ask.reveals(names, statistic)
    return names


@rule_type('Mean "amount" > 10', where=True, analyzer=True, history=True)
def mean(ask: Ask) -> Finder:
    total = total_of(ask, *_values(ask, "Mean"))
    return lambda facts: measured("Mean", total(facts).mean)


@rule_type('Sum "amount" > 0', where=True, analyzer=True, history=True)
def sum_(ask: Ask) -> Finder:
    total = total_of(ask, *_values(ask, "Sum"))
    return lambda facts: measured("Sum", total(facts).sum)


def _from_moments(ask: Ask, name: str, powers: list[int], formula: Callable[..., float]) -> Finder:
    values = ask.number(*_values(ask, name))
    moments = central_moments(ask, values, values, [(power, 0) for power in powers])

    def find(facts: Facts) -> Finding:
        found = moments(facts)
        return measured(name, formula(*found) if found else None)

    return find


@rule_type('StandardDeviation "amount" < 5', where=True, analyzer=True, history=True)
def standard_deviation(ask: Ask) -> Finder:
    return _from_moments(ask, "StandardDeviation", [2], math.sqrt)


@rule_type('Variance "amount" < 25', where=True, analyzer=True, history=True)
def variance(ask: Ask) -> Finder:
    return _from_moments(ask, "Variance", [2], float)


@rule_type('Skewness "amount" < 1', where=True)
def skewness(ask: Ask) -> Finder:
    return _from_moments(ask, "Skewness", [2, 3], lambda m2, m3: m2 and m3 / m2 / math.sqrt(m2))


@rule_type('Kurtosis "amount" < 3', where=True)
def kurtosis(ask: Ask) -> Finder:
    return _from_moments(ask, "Kurtosis", [2, 4], lambda m2, m4: m2 and m4 / m2 / m2 - 3)


@rule_type(
    'ColumnCorrelation "a" "b" > 0.8', parameters=(2, 2), where=True, analyzer=True, history=True
)
def column_correlation(ask: Ask) -> Finder:
    x, y = map(ask.number, _values(ask, "ColumnCorrelation"))
    moments = central_moments(ask, x, y, [(1, 1), (2, 0), (0, 2)])

    def find(facts: Facts) -> Finding:
        found = moments(facts)
        value = divide(found[0], math.sqrt(found[1] * found[2])) if found else None
        return measured("ColumnCorrelation", value)

    return find


@rule_type('Range "amount" < 100', where=True)
def range_(ask: Ask) -> Finder:
    bounds = extremes(ask, ask.number(*_values(ask, "Range")))

    def find(facts: Facts) -> Finding:
        found = bounds(facts)
        return measured("Range", found[1] - found[0] if found else None)

    return find


@rule_type('InterquartileRange "amount" < 20', where=True)
def interquartile_range(ask: Ask) -> Finder:
    names = _values(ask, "InterquartileRange")
    ask.number(*names)
    ask.keep(names)
    sql = f"""
        select {DELIVERY}, percentile(x, 0.75) - percentile(x, 0.25) as spread
        from (select {DELIVERY}, cast(c0 as double) as x from kept) group by {DELIVERY}"""

    def compute(
        runner: Runner, deliveries: Sequence[int], _: References
    ) -> dict[int, float | None]:
        found = runner.query(sql, {"kept": ask.kept(names, deliveries, numbered=False)})
        return dict.fromkeys(deliveries) | dict(found.iter_rows())

    spread = ask.whole(("quartiles", *names), compute)
    return lambda facts: measured("InterquartileRange", spread(facts))


@rule_type('ZerosCount "amount" = 0', where=True)
def zeros_count(ask: Ask) -> Finder:
    zeros = ask.count(ask.number(*ask.columns()) == 0)

    def find(facts: Facts) -> Finding:
        counted = ask.rows(facts) or ask.clause.where
        return measured("ZerosCount", zeros(facts) if counted else None)

    return find
