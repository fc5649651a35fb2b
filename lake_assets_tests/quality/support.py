"""Runs a ruleset on a frame the way the pipeline does."""

import re
from datetime import UTC, datetime

import polars as pl

from lake_assets.quality.evaluation.plan import Plan
from lake_assets.quality.inputs import Reference
from lake_assets.quality.parsing.parser import parse_ruleset
from lake_assets.schema.dtypes import from_polars

NOW = datetime(2025, 6, 15, 12, tzinfo=UTC)
_CASE_TYPES = {
    r"-?\d+": pl.Int64,
    r"-?\d+(\.\d+)?": pl.Float64,
    r"\d{4}-\d\d-\d\d": pl.Date,
}


def table(csv):
    """A column is a number or a date when all its values are."""
    frame = pl.read_csv(csv.encode(), infer_schema=False)
    for column in frame.get_columns():
        values = column.drop_nulls().to_list()
        for pattern, dtype in _CASE_TYPES.items():
            if values and all(re.fullmatch(pattern, value) for value in values):
                typed = column.str.to_date() if dtype == pl.Date else column.cast(dtype)
                frame = frame.with_columns(typed)
                break
    return frame


def plan_for(rules, frame, **options):
    text = rules if re.search(r"(?i)(rules|analyzers) *=", rules) else f"Rules = [ {rules} ]"
    columns = {n: from_polars(t) for n, t in frame.schema.items() if n[0] not in "_#"}
    return Plan(parse_ruleset(text), columns, **{"now": NOW} | options)


def numbered(frame, delivery=1):
    rows = pl.Series("_row", range(1, frame.height + 1), pl.Int64)
    return frame.with_columns(rows).with_columns(_delivery=pl.lit(delivery, pl.Int64))


def measure(rules, data, references=None, **options):
    frame = pl.DataFrame(data)
    plan = plan_for(rules, frame, **options)
    offered = {
        alias: other if isinstance(other, Reference) else Reference.of(pl.DataFrame(other))
        for alias, other in (references or {}).items()
    }
    return plan.combine([plan.measure(numbered(frame))], [1], lambda _: offered)[1]


def evaluate(rules, data, references=None, history=None, **options):
    return measure(rules, data, references, **options).judge(history or {})


def result(rule, data, references=None, history=None, **options):
    [only] = evaluate(rule, data, references, history, **options).results
    return only


def failing(outcome):
    return sorted(outcome.failing.numbers())
