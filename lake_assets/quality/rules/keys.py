"""Rules about missing and repeated values."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import polars as pl

from lake_assets.quality.asking import Ask, Facts, Finder, References, column
from lake_assets.quality.findings import Finding, Rows, Unmeasurable, measured, share
from lake_assets.quality.kept import by_delivery
from lake_assets.quality.registry import rule_type
from lake_assets.quality.runner import Runner
from lake_assets.schema.names import DELIVERY, ROW

_SEVERAL = (1, math.inf)


def complete_rows(names: Sequence[str]) -> pl.Expr:
    return pl.all_horizontal(column(name).is_not_null() for name in names)


@rule_type('IsComplete "id"', kinds=(), where=True, row_operand=True)
@rule_type('Completeness "email" > 0.9', where=True, analyzer=True, history=True)
def completeness(ask: Ask) -> Finder:
    nulls = ask.failing(complete_rows(ask.columns(nulls_only=True)))

    def find(facts: Facts) -> Finding:
        rows, failing = ask.rows(facts), nulls(facts)
        value = share(rows - failing.count, rows)
        return measured("Completeness", value, failing=failing, scope=rows, wanted="no NULL")

    return find


def _some_value(names: Sequence[str]) -> str:
    return " or ".join(f"c{index} is not null" for index in range(len(names)))


def repeats(ask: Ask, names: Sequence[str]) -> Callable[[Facts], Rows]:
    """The rows whose values occur more than once, rows of only NULLs apart."""
    if not names:
        raise Unmeasurable("there are no columns")
    ask.keep(names)
    key = ", ".join(f"c{index}" for index in range(len(names)))
    sql = f"""
        select {DELIVERY}, {ROW} from (
            select {DELIVERY}, {ROW}, count(*) over (partition by {DELIVERY}, {key}) as n
            from kept where {_some_value(names)}
        ) where n > 1"""

    def compute(runner: Runner, deliveries: Sequence[int], _: References) -> dict[int, Rows]:
        kept = ask.kept(names, deliveries, repeats_only=True)
        return rows_by_delivery(runner.query(sql, {"kept": kept}), deliveries)

    return ask.whole(("repeats", *names), compute)


def rows_by_delivery(frame: pl.DataFrame, deliveries: Sequence[int]) -> dict[int, Rows]:
    parts = by_delivery(frame)
    return {d: Rows.of(parts[d][ROW]) if d in parts else Rows() for d in deliveries}


@rule_type('IsUnique "id"', parameters=_SEVERAL, kinds=(), where=True, row_operand=True)
@rule_type('Uniqueness "id" > 0.9', parameters=_SEVERAL, where=True, analyzer=True, history=True)
def uniqueness(ask: Ask) -> Finder:
    names = ask.columns()
    repeated = repeats(ask, names)
    counted = ask.count(pl.any_horizontal(column(name).is_not_null() for name in names))

    def find(facts: Facts) -> Finding:
        rows, failing = counted(facts), repeated(facts)
        value, scope = share(rows - failing.count, rows), ask.rows(facts)
        return measured("Uniqueness", value, failing=failing, scope=scope, wanted="no repeat")

    return find


@rule_type('IsPrimaryKey "id"', parameters=_SEVERAL, kinds=(), where=True, row_operand=True)
def is_primary_key(ask: Ask) -> Finder:
    unique, incomplete = uniqueness(ask), ask.failing(complete_rows(ask.columns()))

    def find(facts: Facts) -> Finding:
        finding, nulls = unique(facts), incomplete(facts)
        if nulls.count and finding.failing:
            found = f"{nulls.count:,} with NULL and {finding.failing.count:,} repeated"
            finding.problem = f"wanted no NULL and no repeat, found {found}"
            finding.failing = Rows.in_any([finding.failing, nulls])
        return finding

    return find


@rule_type('DuplicateRowCount "a" "b" = 0', parameters=(0, math.inf), where=True)
def duplicate_row_count(ask: Ask) -> Finder:
    repeated = repeats(ask, ask.columns() if ask.clause.parameters else list(ask.needs.columns))

    def find(facts: Facts) -> Finding:
        rows = repeated(facts)
        return measured(
            "DuplicateRowCount", rows.count, failing=rows, scope=ask.rows(facts), mended=0.0
        )

    return find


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


def _frequencies(ask: Ask, name: str) -> Callable[[Facts], _Frequencies]:
    ask.keep([name])
    sql = f"""
        select {DELIVERY}, n, count(*) as how_many from (
            select {DELIVERY}, count(*) as n from kept where c0 is not null group by {DELIVERY}, c0
        ) group by {DELIVERY}, n"""

    def compute(
        runner: Runner, deliveries: Sequence[int], _: References
    ) -> dict[int, _Frequencies]:
        found = {delivery: _Frequencies({}) for delivery in deliveries}
        kept = ask.kept([name], deliveries, numbered=False)
        for delivery, count, values in runner.query(sql, {"kept": kept}).iter_rows():
            found[delivery].values_by_count[count] = values
        return found

    return ask.whole(("frequencies", name), compute)


@rule_type('UniqueValueRatio "id" > 0.9', where=True, analyzer=True, history=True)
def unique_value_ratio(ask: Ask) -> Finder:
    names = ask.columns()
    frequencies, repeated = _frequencies(ask, *names), repeats(ask, names)

    def find(facts: Facts) -> Finding:
        seen = frequencies(facts)
        value = share(seen.values_by_count.get(1, 0), seen.distinct)
        return measured("UniqueValueRatio", value, failing=repeated(facts), scope=ask.rows(facts))

    return find


@rule_type('DistinctValuesCount "state" <= 50', where=True, analyzer=True, history=True)
def distinct_values_count(ask: Ask) -> Finder:
    [name] = ask.columns()
    frequencies, nulls = _frequencies(ask, name), ask.count(column(name).is_null())
    return lambda facts: measured(
        "DistinctValuesCount", frequencies(facts).distinct + bool(nulls(facts))
    )


@rule_type('Entropy "state" > 1', where=True, analyzer=True, history=True)
def entropy(ask: Ask) -> Finder:
    frequencies = _frequencies(ask, *ask.columns())
    return lambda facts: measured("Entropy", frequencies(facts).entropy)
