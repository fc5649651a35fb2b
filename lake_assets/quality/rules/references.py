"""Rules that compare the table with another."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import TypeVar

import polars as pl

from lake_assets.quality.conditions import divide
from lake_assets.quality.errors import Unmeasurable
from lake_assets.quality.inputs import NameResolver, Reference
from lake_assets.quality.measuring.aggregates import ExactSum, exact_sum, partial_sum
from lake_assets.quality.measuring.context import (
    DeliveryStats,
    Measurer,
    ReferenceColumns,
    References,
    RuleContext,
    column,
)
from lake_assets.quality.measuring.measurement import Measurement, RowSet, measured, ratio
from lake_assets.quality.measuring.sql_runner import SqlRunner
from lake_assets.quality.registry import rule_type
from lake_assets.quality.rules.keys import complete_rows, repeats, rows_by_delivery
from lake_assets.schema import types
from lake_assets.schema.names import DELIVERY, ROW

T = TypeVar("T")
_AGGREGATE = re.compile(r"\s*(sum|avg)\s*\(\s*(.+?)\s*\)\s*", re.IGNORECASE)
_DOUBLE_DIGITS = 15


@lru_cache(maxsize=256)
def _names(names: tuple[str, ...]) -> NameResolver:
    return NameResolver(names)


def _against(
    ctx: RuleContext,
    key: tuple[str, ...],
    alias: str,
    spellings: Sequence[str],
    compute: Callable[[SqlRunner, Sequence[int], Reference, list[str]], Mapping[int, T]],
) -> Callable[[DeliveryStats], T]:
    """A measure that is given one reference, and the true names of the columns that it reads."""

    def wants(references: References) -> ReferenceColumns:
        found = _names(tuple(references)).need(alias, "reference")
        columns = _names(tuple(references[found].columns))
        return {found: [columns.need(name, place=f" in `{alias}`") for name in spellings]}

    def run(
        runner: SqlRunner, deliveries: Sequence[int], references: References
    ) -> Mapping[int, T]:
        [(found, columns)] = wants(references).items()
        return compute(runner, deliveries, references[found], list(columns))

    return ctx.over_delivery((*key, alias, *spellings), run, wants)


def _same_for_all(
    measure: Callable[[Reference, list[str]], T],
) -> Callable[[SqlRunner, Sequence[int], Reference, list[str]], Mapping[int, T]]:
    return lambda _, deliveries, other, names: dict.fromkeys(deliveries, measure(other, names))


@rule_type('RowCountMatch "reference" = 1', history=True)
def row_count_match(ctx: RuleContext) -> Measurer:
    [alias] = ctx.clause.parameters
    ctx.set_subject([alias], [alias], "Dataset")
    ours = ctx.total(pl.len())
    theirs = _against(ctx, ("rows",), alias, (), _same_for_all(lambda r, _: r.frame().height))
    return lambda stats: measured("RowCountMatch", divide(ours(stats), theirs(stats)))


@rule_type('SchemaMatch "reference" = 1', history=True)
def schema_match(ctx: RuleContext) -> Measurer:
    [alias], ours = ctx.clause.parameters, ctx.column_types
    ctx.set_subject([alias], [alias], "Dataset")
    ctx.requirements.read.update(ours)
    columns = _against(ctx, ("schema",), alias, (), _same_for_all(lambda r, _: r.columns))

    def measure(stats: DeliveryStats) -> Measurement:
        theirs = columns(stats)
        if len(theirs) != len(ours):
            problem = f"there are {len(ours)} columns, and `{alias}` has {len(theirs)}"
            return measured("SchemaMatch", 0.0, problem=problem)
        alike = sum(
            ours.get(ctx.requirements.names.find(n) or "") == kind for n, kind in theirs.items()
        )
        return measured("SchemaMatch", ratio(alike, len(ours)))

    return measure


def _numbered(reference: Reference, names: Sequence[str]) -> pl.DataFrame:
    frame = reference.frame(names)
    return pl.DataFrame([frame.get_column(name).alias(f"c{i}") for i, name in enumerate(names)])


def _without_partner(
    ctx: RuleContext, statistic: str, alias: str, ours: list[str], theirs: list[str], keys: int
) -> Measurer:
    """A partner is equal in the first `keys` columns, and equal or alike NULL in the others."""
    ctx.retain(ours)
    equal = " and ".join(f"a.c{i} {'=' if i < keys else '<=>'} b.c{i}" for i in range(len(ours)))
    sql = f"select a.{DELIVERY}, a.{ROW} from ours a left anti join theirs b on {equal}"

    def compute(
        runner: SqlRunner, deliveries: Sequence[int], reference: Reference, names: list[str]
    ) -> dict[int, RowSet]:
        hashed = reference.encoders
        encoders = {f"c{i}": hashed[name] for i, name in enumerate(names) if name in hashed}
        retained = ctx.retained_table(ours, deliveries, encoders=encoders)
        found = runner.query(sql, {"ours": retained, "theirs": _numbered(reference, names)})
        return rows_by_delivery(found, deliveries)

    lonely = _against(ctx, (sql, *ours), alias, theirs, compute)
    ctx.qualifiers[statistic] = ",".join(ours)

    def measure(stats: DeliveryStats) -> Measurement:
        rows, failing = ctx.rows(stats), lonely(stats)
        return measured(statistic, ratio(rows - failing.count, rows), failing=failing, scope=rows)

    return measure


def _listed(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


@rule_type('ReferentialIntegrity "zip" "reference.zip" = 1', parameters=(2, 2), history=True)
def referential_integrity(ctx: RuleContext) -> Measurer:
    ours = [ctx.name(name) for name in _listed(ctx.clause.parameters[0])]
    target = re.fullmatch(r"(.+)\.(?:\{(.+)\}|([^.{}]+))", ctx.clause.parameters[1].strip())
    if not target:
        raise Unmeasurable('name the reference as "alias.column" or "alias.{a,b}"')
    alias, theirs = target[1], _listed(target[2] or target[3])
    if len(ours) != len(theirs):
        raise Unmeasurable(f"{len(ours)} column(s) cannot be compared with {len(theirs)}")
    ctx.set_subject([alias], [alias])
    return _without_partner(ctx, "ReferentialIntegrity", alias, ours, theirs, len(ours))


def _mappings(ctx: RuleContext, text: str) -> list[tuple[str, str]]:
    pairs = (item.partition("->") for item in _listed(text))
    return [(ctx.name(ours.strip()), (theirs or ours).strip()) for ours, _, theirs in pairs]


@rule_type('DatasetMatch "reference" "id" >= 0.9', parameters=(2, 3), history=True)
def dataset_match(ctx: RuleContext) -> Measurer:
    alias, key_text, *compared = ctx.clause.parameters
    ctx.set_subject([alias], [alias], "Dataset")
    keys = _mappings(ctx, key_text)
    our_key, their_key = [ours for ours, _ in keys], [theirs for _, theirs in keys]
    others = [(name, name) for name in ctx.column_types if name not in our_key]
    pairs = keys + (_mappings(ctx, compared[0]) if compared else others)
    ours, theirs = [ours for ours, _ in pairs], [theirs for _, theirs in pairs]
    matched = _without_partner(ctx, "DatasetMatch", alias, ours, theirs, len(keys))
    repeated, incomplete = repeats(ctx, our_key), ctx.count(~complete_rows(our_key))
    listed = [f"c{index}" for index in range(len(keys))]
    sql = f"""select 1 as bad from theirs group by {", ".join(listed)}
        having count(*) > 1 or {" or ".join(f"{name} is null" for name in listed)} limit 1"""

    def check_key(
        runner: SqlRunner, deliveries: Sequence[int], reference: Reference, names: list[str]
    ) -> dict[int, int]:
        found = runner.query(sql, {"theirs": _numbered(reference, names)})
        return dict.fromkeys(deliveries, found.height)

    their_faults = _against(ctx, ("key",), alias, their_key, check_key)

    def measure(stats: DeliveryStats) -> Measurement:
        if repeated(stats).count or incomplete(stats):
            raise Unmeasurable("the key is repeated or NULL in the data")
        if their_faults(stats):
            raise Unmeasurable(f"the key is repeated or NULL in `{alias}`")
        return matched(stats)

    return measure


def _reference_total(reference: Reference, names: list[str]) -> ExactSum:
    [name] = names
    frame, kind = reference.frame(names), reference.columns[name]
    if not frame.get_column(name).count():
        return ExactSum.of([], kind)
    if not types.is_numeric(kind):
        raise Unmeasurable(f"`{name}` of the reference is {kind}, not numeric")
    return ExactSum.of([frame.select(partial_sum(column(name), kind)).item()], kind)


def _aggregate(ctx: RuleContext, text: str) -> tuple[str, Callable[[DeliveryStats], float | None]]:
    """The column that `sum(a)` or `avg(ref.a)` names, and its value."""
    if not (call := _AGGREGATE.fullmatch(text)):
        raise Unmeasurable(f"`{text}` is not sum(column) or avg(column)")
    alias, _, spelling = call[2].replace("`", "").replace('"', "").rpartition(".")
    if alias in ("", "primary"):
        ctx.withhold_if_masked([ctx.name(spelling)], "AggregateMatch")
        total = exact_sum(ctx, ctx.name(spelling))
    else:
        ctx.withhold_if_masked((), "AggregateMatch")
        total = _against(ctx, ("total",), alias, [spelling], _same_for_all(_reference_total))

    def value(stats: DeliveryStats) -> float | None:
        exact = total(stats).sum if call[1].lower() == "sum" else total(stats).mean
        # Control totals are decimal, so the last bits of a sum of doubles must not decide.
        return None if exact is None else float(f"{exact:.{_DOUBLE_DIGITS}g}")

    return spelling, value


@rule_type('AggregateMatch "sum(amount)" "sum(reference.amount)" = 1', parameters=(2, 2))
def aggregate_match(ctx: RuleContext) -> Measurer:
    (left, first), (right, second) = (_aggregate(ctx, text) for text in ctx.clause.parameters)
    names = list(dict.fromkeys((left, right)))
    ctx.set_subject(names, names, "Column")
    ctx.qualifiers["AggregateMatch"] = " ".join(ctx.clause.parameters)

    def measure(stats: DeliveryStats) -> Measurement:
        dividend, divisor = first(stats), second(stats)
        if divisor is None:
            raise Unmeasurable(f"{ctx.clause.parameters[1]} has no values")
        if dividend is None:
            return Measurement(None)
        return measured("AggregateMatch", dividend / divisor if divisor else float(not dividend))

    return measure
