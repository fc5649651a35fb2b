"""How rows are cut into blocks, or batched with other deliveries, never changes an outcome."""

import math
import pickle
import random
import statistics
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from decimal import Decimal
from itertools import pairwise

import polars as pl
import pytest

from lake_assets.quality.inputs import Reference
from lake_assets.quality.measuring import sql_runner
from lake_assets.quality.sql import session
from lake_assets_tests.quality.support import evaluate, failing, numbered, plan_for

RULES = """RowCount > 5, RowCount > 2 where "x > 0", IsComplete s, IsPrimaryKey id, IsUnique s n,
    IsUnique id where "n > 1", UniqueValueRatio n > 0.5, DistinctValuesCount s > 2, Entropy s > 1,
    Mean x > 0, Sum n > 9, StandardDeviation x > 1, Skewness x > 0, Kurtosis x > 0, Range n > 2,
    InterquartileRange x > 1, ColumnCorrelation x n > 0, ZerosCount n = 0, DuplicateRowCount = 0,
    ColumnValues n in [1, 2, NULL], ColumnValues s matches "(.)\\1", ColumnLength s = 2, Mean s > 0,
    ColumnDataType s = "Integer" with threshold > 0.2, Variance x > 1 where "s = 'aa'",
    CustomSql "select max(n) from primary" > 2, CustomSql "select id from primary where x > 0",
    ReferentialIntegrity "n" "ref.n" = 1, RowCountMatch ref > 1, DatasetMatch ref id n > 0.1,
    AggregateMatch "avg(x)" "sum(ref.n)" > 0, (ColumnValues x > 0) or (IsUnique n)"""
SCHEMA = {"id": pl.Int64, "n": pl.Int64, "x": pl.Float64, "s": pl.String}
REFERENCES = {"ref": Reference.of(pl.DataFrame({"id": [1, 2, 3], "n": [1, 2, 2]}))}


def random_table(chance, height):
    ids = list(range(height)) if chance.random() < 0.5 else chance.choices(range(99), k=height)
    rows = [
        (
            key,
            chance.choice([None, 0, 1, 2, 3]),
            chance.choice([None, chance.gauss(1, 5), chance.expovariate(1)]),
            chance.choice([None, "aa", "ab", "11", ""]),
        )
        for key in ids
    ]
    return pl.DataFrame(rows, SCHEMA, orient="row")


def cut(chance, frame, pieces):
    edges = sorted(chance.choices(range(frame.height + 1), k=pieces))
    return [frame[start:end] for start, end in pairwise([0, *edges, frame.height])]


@pytest.mark.parametrize("seed", range(3))
def test_batched_and_cut_equals_alone(seed):
    chance = random.Random(seed)
    tables = {d: random_table(chance, height) for d, height in enumerate([30, 0, 1, 12])}
    plan = plan_for(RULES, tables[0], row_mode=True)
    rows = pl.concat(numbered(table, delivery) for delivery, table in tables.items())
    rows = rows.sample(fraction=1, shuffle=seed == 0, seed=seed)
    with ThreadPoolExecutor(3) as pool:
        partials = list(pool.map(pickle.loads(pickle.dumps(plan)).measure, cut(chance, rows, 5)))
    measured = plan.combine(
        pickle.loads(pickle.dumps(partials)), list(tables), lambda _: REFERENCES
    )
    for delivery, table in tables.items():
        alone = evaluate(RULES, table, REFERENCES, row_mode=True).results
        for got, expected in zip(measured[delivery].judge().results, alone, strict=True):
            assert got.passed == expected.passed, got.rule.text
            assert got.metrics == pytest.approx(expected.metrics, nan_ok=True), got.rule.text
            assert (got.failing and failing(got)) == (expected.failing and failing(expected))
            assert "SQL" not in (got.message or "").replace("CustomSQL", "")


@pytest.mark.parametrize("seed", range(6))
def test_repeats_and_spread_agree_with_plain_python(seed, monkeypatch):
    monkeypatch.setattr(sql_runner, "_HASHES_AT_ONCE", 50)
    chance = random.Random(seed)
    keys = sorted(chance.choices(range(10 ** (3 + seed % 3)), k=400))
    keys = chance.sample(keys, 400) if seed % 2 else keys
    values = [1e9 + chance.random() for _ in keys]
    frame = pl.DataFrame({"k": keys, "v": values})
    plan = plan_for("IsUnique k, StandardDeviation v > 0", frame)
    partials = [plan.measure(block) for block in cut(chance, numbered(frame), 60)]
    unique, spread = plan.combine(partials, [1])[1].judge().results
    counts = Counter(keys)
    assert failing(unique) == [row for row, key in enumerate(keys, 1) if counts[key] > 1]
    assert spread.metrics["Column.v.StandardDeviation"] == pytest.approx(statistics.pstdev(values))


def test_a_repeat_across_two_sorted_blocks():
    frame = numbered(pl.DataFrame({"k": [1, 2, 2, 3]}))
    plan = plan_for("IsUnique k", frame)
    partials = [plan.measure(frame[:2]), plan.measure(frame[2:])]
    assert failing(plan.combine(partials, [1])[1].judge().results[0]) == [2, 3]


def test_many_deliveries_share_their_queries(monkeypatch):
    queries, run_query = [], session.run_query
    monkeypatch.setattr(session, "run_query", lambda *given: queries.append(1) or run_query(*given))
    rows = pl.concat(numbered(pl.DataFrame({"n": [1, 1 + d % 3]}), d) for d in range(300))
    rules = """IsUnique n, Entropy n > 0, ReferentialIntegrity "n" "ref.n" = 1,
        AggregateMatch "sum(n)" "sum(trailer.total)" = 1"""
    plan = plan_for(rules, rows)
    trailers = {d: Reference.of(pl.DataFrame({"total": [2 + d % 2]})) for d in range(300)}
    measured = plan.combine(
        [plan.measure(rows)], range(300), lambda d: REFERENCES | {"trailer": trailers[d]}
    )
    verdicts = [[outcome.passed for outcome in measured[d].judge().results] for d in (0, 1, 299)]
    assert verdicts == [[False, False, True, True], [True] * 4, [True, True, False, False]]
    assert len(queries) == 3


def test_sql_that_fails_on_one_delivery_spares_its_neighbours():
    rows = pl.concat(numbered(pl.DataFrame({"n": [n]}), d) for d, n in enumerate([2, 2**62, 3]))
    plan = plan_for(
        'IsComplete n where "n * n > 0", CustomSql "select n * n from primary" > 0', rows
    )
    measured = plan.combine([plan.measure(rows)], [0, 1, 2])
    assert [measured[d].judge().score for d in range(3)] == [1, 0, 1]


EVERY_KIND_OF_RULE = """Rules = [ IsPrimaryKey v, DuplicateRowCount = 0, Entropy v > 0, Sum v > 0,
    Kurtosis v > 0, InterquartileRange v > 0, ColumnLength v > 0, ColumnValues v > 0.5,
    ColumnValues v in [1, NULL], ColumnValues v != EMPTY, ColumnValues v matches "(?=a)",
    ColumnValues v > now(), DataFreshness v > 1 days, ColumnDataType v = "Timestamp",
    CustomSql "select * from primary", ReferentialIntegrity v "ref.n" = 1,
    AggregateMatch "sum(v)" "avg(v)" > 0, RowCount > 0 ]
    Analyzers = [ AllStatistics v, Distribution v ]"""


@pytest.mark.parametrize(
    "values",
    [
        pl.Series([1, 127, None], dtype=pl.Int8),
        pl.Series([1, math.inf, math.nan], dtype=pl.Float32),
        pl.Series([Decimal("9" * 36 + ".11")] * 3, dtype=pl.Decimal(38, 2)),
        pl.Series([1e308, -1e308, 1e308]),
        pl.Series([b"\xff", b"a", None]),
        pl.Series([date.min, date.max, None]),
        pl.Series([{"a": [1]}, None, {"a": []}]),
    ],
    ids=lambda values: str(values.dtype),
)
def test_no_type_or_value_stops_the_other_rules(values):
    rows = numbered(values.to_frame("v")).with_columns(_delivery=pl.Series([1, 1, 2]))
    plan = plan_for(EVERY_KIND_OF_RULE, rows)
    measured = plan.combine([plan.measure(rows)], [1, 2, 3], lambda _: REFERENCES)
    assert [each.judge().results[-1].passed for each in measured.values()] == [True, True, False]
