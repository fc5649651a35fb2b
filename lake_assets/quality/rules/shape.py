"""Rules about the table's size and columns."""

import polars as pl

from lake_assets.quality.asking import Ask, Facts, Finder
from lake_assets.quality.findings import Finding, measured, share
from lake_assets.quality.patterns import found_in, java_pattern
from lake_assets.quality.registry import rule_type


@rule_type("RowCount > 0", parameters=(0, 0), where=True, analyzer=True, history=True)
def row_count(ask: Ask) -> Finder:
    rows = ask.total(ask.filter.sum() if ask.clause.where else pl.len())
    return lambda facts: measured("RowCount", rows(facts))


@rule_type("ColumnCount = 12", parameters=(0, 0), analyzer=True, history=True)
def column_count(ask: Ask) -> Finder:
    return lambda facts: measured("ColumnCount", len(ask.needs.columns))


@rule_type('ColumnExists "id"', kinds=())
def column_exists(ask: Ask) -> Finder:
    ask.needs.names.need(ask.clause.parameters[0])
    return lambda facts: Finding(1.0)


@rule_type('ColumnNamesMatchPattern "^[a-z_]+$"', kinds=())
def column_names_match_pattern(ask: Ask) -> Finder:
    names = pl.Series(list(ask.needs.columns), dtype=pl.String)
    misses = names.filter(~found_in(names, java_pattern(ask.clause.parameters[0], "search")))
    wanted = f"every column name to match, and {len(misses)} of {len(names)} do not"

    def find(facts: Facts) -> Finding:
        ratio = share(len(names) - len(misses), len(names))
        return measured("ColumnNamesPatternMatchRatio", ratio, wanted=wanted)

    return find
