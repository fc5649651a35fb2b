"""Rules about the table's size and columns."""

import polars as pl

from lake_assets.errors import did_you_mean
from lake_assets.quality.asking import Ask, Facts, Finder
from lake_assets.quality.findings import Finding, Unmeasurable, measured, share
from lake_assets.quality.patterns import found_in, java_pattern
from lake_assets.quality.registry import rule_type


@rule_type("RowCount > 0", parameters=(0, 0), where=True, analyzer=True, history=True)
def row_count(ask: Ask) -> Finder:
    rows = ask.total(ask.filter.sum() if ask.clause.where else pl.len())
    return lambda facts: measured("RowCount", rows(facts))


@rule_type("ColumnCount = 12", parameters=(0, 0), analyzer=True, history=True)
def column_count(ask: Ask) -> Finder:
    return lambda facts: measured("ColumnCount", len(ask.needs.columns))


@rule_type('ColumnExists "id"', kinds=(), headers=True)
def column_exists(ask: Ask) -> Finder:
    [spelling] = ask.clause.parameters
    name = ask.needs.names.need(spelling)

    def find(facts: Facts) -> Finding:
        if facts.headers and spelling not in (name, *facts.headers):
            raise Unmeasurable(
                f"no column is spelled `{spelling}`.{did_you_mean(name, facts.headers)}"
            )
        return Finding(1.0)

    return find


@rule_type('ColumnNamesMatchPattern "^[a-z_]+$"', kinds=(), headers=True)
def column_names_match_pattern(ask: Ask) -> Finder:
    pattern = java_pattern(ask.clause.parameters[0], "search")

    def find(facts: Facts) -> Finding:
        names = pl.Series(list(facts.headers or ask.needs.columns), dtype=pl.String)
        matching = int(found_in(names, pattern).sum())
        wanted = f"every column name to match, and {matching} of {len(names)} do"
        return measured("ColumnNamesPatternMatchRatio", share(matching, len(names)), wanted=wanted)

    return find
