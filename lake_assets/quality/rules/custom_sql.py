"""Rules written in Spark SQL."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import polars as pl

from lake_assets.quality.errors import Unmeasurable
from lake_assets.quality.measuring.context import (
    DeliveryStats,
    Measurer,
    ReferenceColumns,
    References,
    RuleContext,
)
from lake_assets.quality.measuring.measurement import Measurement, RowSet, measured, ratio
from lake_assets.quality.measuring.sql_runner import RetainedTable, SqlRunner
from lake_assets.quality.registry import rule_type
from lake_assets.quality.sql.quoting import quote_name
from lake_assets.schema.names import ROW

Tables = dict[str, RetainedTable | pl.DataFrame]
_TRAITS: dict[str, Any] = {
    "condition_optional": True,
    "threshold": True,
    "analyzer": True,
    "history": True,
    "row_operand": True,
}


@rule_type('CustomSql "select count(*) from primary" > 0', **_TRAITS)
@rule_type('CustomSQL "select count(*) from primary" > 0', **_TRAITS)
def custom_sql(ctx: RuleContext) -> Measurer:
    [text] = ctx.clause.parameters
    ctx.qualifiers = {"CustomSQL": text, "CustomSQL.Compliance": text}
    if ctx.clause.condition or ctx.clause.analyzer:
        cell = _each_delivery(ctx, text, "cell", _one_cell)

        def find_value(stats: DeliveryStats) -> Measurement:
            value = cell(stats)
            note = "the query gave NULL, which is read as 0" if value is None else None
            return measured("CustomSQL", value or 0.0, note=note)

        return find_value

    unreturned = _unreturned(ctx, text)

    def find_rows(stats: DeliveryStats) -> Measurement:
        rows, failing = ctx.rows(stats), unreturned(stats)
        value, wanted = ratio(rows - failing.count, rows), "the query to return every row"
        return measured("CustomSQL.Compliance", value, failing=failing, scope=rows, wanted=wanted)

    return find_rows


def _unreturned(ctx: RuleContext, text: str) -> Callable[[DeliveryStats], RowSet]:
    from lake_assets.quality.sql.statements import narrowed, row_filter

    if test := row_filter(text):
        # Judged block by block, so no row is held. What cannot be is left to the whole query.
        with suppress(Unmeasurable):
            return ctx.failing(pl.col(ctx.sql(test, "boolean")))
    return _each_delivery(ctx, narrowed(text, ctx.requirements.names), "rows", _unreturned_rows)


def _each_delivery(
    ctx: RuleContext,
    text: str,
    form: str,
    measure: Callable[[RuleContext, SqlRunner, str, Tables, int], Any],
) -> Callable[[DeliveryStats], Any]:
    from lake_assets.quality.sql.statements import PRIMARY, UserQuery

    query = UserQuery(text, ctx.column_types, ctx.requirements.aliases)
    ctx.withhold_if_masked(() if query.counts_rows else query.mentioned, "CustomSQL")
    ctx.retain(query.columns)
    columns = {name: name for name in query.columns}

    def wants(references: References) -> ReferenceColumns:
        return dict(query.bound(references).references.values())

    def compute(
        runner: SqlRunner, deliveries: Sequence[int], references: References
    ) -> dict[int, Any]:
        bound = query.bound(references)
        for alias, read in bound.references.values():
            if hashed := sorted(references[alias].encoders.keys() & set(read)):
                raise Unmeasurable(
                    f"`{alias}.{hashed[0]}` is stored hashed, but SQL sees this file in clear; "
                    "ReferentialIntegrity and DatasetMatch can compare the two"
                )
        others: Tables = {
            name: references[alias].frame(read) for name, (alias, read) in bound.references.items()
        }
        return {
            d: measure(ctx, runner, bound.sql, others | {PRIMARY: RetainedTable(columns, [d])}, d)
            for d in deliveries
        }

    return ctx.over_delivery((form, text), compute, wants)


def _one_cell(
    ctx: RuleContext, runner: SqlRunner, sql: str, tables: Tables, delivery: int
) -> float | None:
    answer = runner.query(f"select * from ({sql}\n) as answer limit 2", tables, timed=True)
    if answer.shape != (1, 1):
        rows = ("no row", "one row", "several rows")[answer.height]
        raise Unmeasurable(f"the query gave {rows} of {answer.width} column(s), wanted one value")
    try:
        return None if answer.item() is None else float(answer.item())
    except (TypeError, ValueError):
        raise Unmeasurable("the query's value is not a number") from None


def _unreturned_rows(
    ctx: RuleContext, runner: SqlRunner, sql: str, tables: Tables, delivery: int
) -> RowSet:
    returned = runner.query(
        f"select * from ({sql}\n) as answer limit 0", tables, timed=True
    ).columns
    names = [ctx.requirements.names.find(name) for name in returned]
    keys = [name for name in names if name in ctx.requirements.retained]
    if len(keys) != len(names):
        raise Unmeasurable(
            "without a condition the query must return only columns of `primary`; "
            "to test a number, add a condition such as > 0"
        )
    equal = " and ".join(f"a.c{i} <=> b.{quote_name(name)}" for i, name in enumerate(returned))
    found = runner.query(
        f"select a.{ROW} from _all_rows a left anti join ({sql}\n) as b on {equal}",
        tables | {"_all_rows": ctx.retained_table(keys, [delivery])},
        timed=True,
    )
    return RowSet.of(found[ROW])
