"""Rules written in Spark SQL."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import polars as pl

from lake_assets.quality.asking import Ask, Facts, Finder, References, Wants
from lake_assets.quality.findings import Finding, Rows, Unmeasurable, measured, share
from lake_assets.quality.registry import rule_type
from lake_assets.quality.runner import Kept, Runner, quoted
from lake_assets.schema.names import ROW

Tables = dict[str, Kept | pl.DataFrame]
_TRAITS: dict[str, Any] = {
    "condition_optional": True,
    "threshold": True,
    "analyzer": True,
    "history": True,
    "row_operand": True,
}


@rule_type('CustomSql "select count(*) from primary" > 0', **_TRAITS)
@rule_type('CustomSQL "select count(*) from primary" > 0', **_TRAITS)
def custom_sql(ask: Ask) -> Finder:
    [text] = ask.clause.parameters
    ask.qualifiers = {"CustomSQL": text, "CustomSQL.Compliance": text}
    if ask.clause.condition or ask.clause.analyzer:
        cell = _each_delivery(ask, text, "cell", _one_cell)

        def find_value(facts: Facts) -> Finding:
            value = cell(facts)
            note = "the query gave NULL, which is read as 0" if value is None else None
            return measured("CustomSQL", value or 0.0, note=note)

        return find_value

    unreturned = _unreturned(ask, text)

    def find_rows(facts: Facts) -> Finding:
        rows, failing = ask.rows(facts), unreturned(facts)
        value, wanted = share(rows - failing.count, rows), "the query to return every row"
        return measured("CustomSQL.Compliance", value, failing=failing, scope=rows, wanted=wanted)

    return find_rows


def _unreturned(ask: Ask, text: str) -> Callable[[Facts], Rows]:
    from lake_assets.quality.sql.statements import narrowed, row_filter

    if test := row_filter(text):
        # Judged block by block, so no row is held. What cannot be is left to the whole query.
        with suppress(Unmeasurable):
            return ask.failing(pl.col(ask.sql(test, "boolean")))
    return _each_delivery(ask, narrowed(text, ask.needs.names), "rows", _unreturned_rows)


def _each_delivery(
    ask: Ask, text: str, form: str, measure: Callable[[Ask, Runner, str, Tables, int], Any]
) -> Callable[[Facts], Any]:
    from lake_assets.quality.sql.statements import PRIMARY, UserQuery

    query = UserQuery(text, ask.needs.columns, ask.needs.aliases)
    ask.reveals(() if query.counts_rows else query.mentioned, "CustomSQL")
    ask.keep(query.columns)
    columns = {name: name for name in query.columns}

    def wants(references: References) -> Wants:
        return dict(query.bound(references).references.values())

    def compute(
        runner: Runner, deliveries: Sequence[int], references: References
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
            d: measure(ask, runner, bound.sql, others | {PRIMARY: Kept(columns, [d])}, d)
            for d in deliveries
        }

    return ask.whole((form, text), compute, wants)


def _one_cell(ask: Ask, runner: Runner, sql: str, tables: Tables, delivery: int) -> float | None:
    answer = runner.query(f"select * from ({sql}\n) as answer limit 2", tables, timed=True)
    if answer.shape != (1, 1):
        rows = ("no row", "one row", "several rows")[answer.height]
        raise Unmeasurable(f"the query gave {rows} of {answer.width} column(s), wanted one value")
    try:
        return None if answer.item() is None else float(answer.item())
    except (TypeError, ValueError):
        raise Unmeasurable("the query's value is not a number") from None


def _unreturned_rows(ask: Ask, runner: Runner, sql: str, tables: Tables, delivery: int) -> Rows:
    returned = runner.query(
        f"select * from ({sql}\n) as answer limit 0", tables, timed=True
    ).columns
    names = [ask.needs.names.find(name) for name in returned]
    keys = [name for name in names if name in ask.needs.kept]
    if len(keys) != len(names):
        raise Unmeasurable(
            "without a condition the query must return only columns of `primary`; "
            "to test a number, add a condition such as > 0"
        )
    equal = " and ".join(f"a.c{i} <=> b.{quoted(name)}" for i, name in enumerate(returned))
    found = runner.query(
        f"select a.{ROW} from _all_rows a left anti join ({sql}\n) as b on {equal}",
        tables | {"_all_rows": ask.kept(keys, [delivery])},
        timed=True,
    )
    return Rows.of(found[ROW])
