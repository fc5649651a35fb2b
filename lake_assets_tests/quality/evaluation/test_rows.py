"""Row outcomes, composites, exempt rows, masked columns and awkward values."""

import json
import math
from datetime import date, timedelta
from decimal import Decimal

import polars as pl
import pytest

from lake_assets.quality.evaluation.results import glue_records, glue_result
from lake_assets.quality.inputs import Reference
from lake_assets_tests.quality.support import NOW, evaluate, failing, result

ORDERS = {"id": [1, 2, 2, None, 5], "qty": [3, -1, 4, None, 9], "state": ["a", "b", "x", "a", None]}
KNOWN = {"known": {"id": [1, 2], "qty": [3, 4]}}


@pytest.mark.parametrize(
    ("rule", "rows", "row_level"),
    [
        ('IsComplete "id"', [4], True),
        ('IsUnique "id"', [2, 3], True),
        ('IsPrimaryKey "id"', [2, 3, 4], True),
        ('UniqueValueRatio "id" > 0.9', [2, 3], True),
        ('DuplicateRowCount "id" = 0', [2, 3], True),
        ('Completeness "id" < 0.5', [4], False),
        ('ColumnValues "qty" > 0', [2, 4], True),
        ('ColumnValues "qty" > 0 where "state = \'a\'"', [4], True),
        ('ColumnValues "qty" > 0 with threshold > 0.9', [2, 4], True),
        ('ColumnValues "qty" > 0 with threshold < 0.5', [2, 4], False),
        ('ColumnLength "state" = 1', [5], True),
        ('CustomSql "select id, qty from primary where qty > 0 or id is null"', [2], True),
        ('ReferentialIntegrity "id" "known.id" = 1', [4, 5], True),
        ('DatasetMatch "known" "qty" "id" = 1', None, False),
        ('Mean "qty" > 100', None, False),
        ('IsComplete "gone"', None, False),
        ('ColumnValues "state" > 0', None, False),
        ('IsComplete "id" where "qty"', None, False),
        ('(IsComplete "id") and (IsComplete "state")', [4, 5], True),
        ('(IsComplete "id") and (ColumnValues "qty" > 0 with threshold > 0.1)', [4], True),
        ('(IsComplete "id") and (RowCount > 99)', [4], False),
        ('(IsComplete "id") or (ColumnValues "qty" > 0)', [4], True),
        ('(IsComplete "id") or (IsComplete "state")', [], False),
    ],
)
def test_failing_rows_and_whether_they_mend(rule, rows, row_level):
    outcome = result(rule, ORDERS, KNOWN)
    assert not outcome.passed
    assert (outcome.failing and failing(outcome), outcome.row_level) == (rows, row_level)
    if row_level:
        rest = pl.DataFrame(ORDERS).filter(~pl.int_range(1, 6).is_in(rows))
        assert result(rule, rest, KNOWN).passed


def test_reasons_and_messages():
    rules = 'ColumnValues "qty" > 0, Completeness "id" > 0.9, Mean "qty" > 5, IsPrimaryKey "id"'
    evaluation = evaluate(rules, ORDERS)
    assert [outcome.message for outcome in evaluation.results] == [
        "2 of 5 rows fail; wanted a value > 0; Minimum is -1; Maximum is 9",
        "Completeness is 0.8, wanted > 0.9; 1 of 5 rows fails",
        "Mean is 3.75, wanted > 5",
        "3 of 5 rows fail; wanted no NULL and no repeat, found 1 with NULL and 2 repeated",
    ]
    assert evaluation.failing_rows(evaluation.results[:3]).rows() == [
        (2, ['ColumnValues "qty" > 0']),
        (4, ['ColumnValues "qty" > 0', 'Completeness "id" > 0.9']),
    ]
    assert evaluation.failing_rows([]).schema == {"_row": pl.Int64, "_reasons": pl.List(pl.String)}


def test_row_mode():
    rule, data = '(ColumnValues "a" > 5) or (ColumnValues "b" > 5)', {"a": [9, 0], "b": [0, 9]}
    assert not result(rule, data).passed
    assert result(rule, data, row_mode=True).passed
    data = {"a": [9, 0, 0, 9], "b": [0, 9, 0, None]}
    outcome = result(f'({rule}) and (IsComplete "b")', data, row_mode=True)
    assert (outcome.passed, failing(outcome), outcome.row_level) == (False, [3, 4], True)
    by_column = '(ColumnValues "a" > 5 with threshold > 0.9) or (ColumnValues "b" > 5)'
    assert not result(by_column, {"a": [9, 0], "b": [0, 9]}, row_mode=True).passed


def test_exempt_rows_are_only_counted():
    rules = 'RowCount = 3, IsComplete "v", IsPrimaryKey "id", Mean "v" = 4, ColumnValues "v" > 0'
    data = {"id": [1, 1, 2], "v": [4, None, None], "#exempt": [False, True, True]}
    assert evaluate(rules + ', CustomSql "select id from primary where v > 0"', data).score == 1
    assert evaluate(rules, data | {"#exempt": [True] * 3}).score == 1
    outcome = result('ColumnValues "id" > 1', data | {"#exempt": [True, False, False]})
    assert failing(outcome) == [2]


def test_masked_columns_give_verdicts_without_numbers():
    rules = """Rules = [ ColumnValues "pay" > 7000 with threshold > 0.9, Mean "pay" > 1,
        Sum "Pay" < 1, Range "pay" < 1, CustomSql "select max(PAY) from primary" < 1,
        AggregateMatch "sum(pay)" "sum(one)" < 1, Mean "pay" > last(), ColumnValues "pay" < 1,
        CustomSql "select max(pay) from (select * from primary)" < 1 ]
        Analyzers = [ AllStatistics "pay", Distribution "AllColumns", ColumnValues "pay" ]"""
    evaluation = evaluate(rules, {"pay": [6543, 8765], "one": [1, 0]}, secret=frozenset({"pay"}))
    assert [outcome.passed for outcome in evaluation.results] == [False, True] + [False] * 7
    assert evaluation.results[0].metrics == {"Column.pay.ColumnValues.Compliance": 0.5}
    for number in ("6543", "8765", "7654", "15308", "2222", "1111"):
        assert number not in repr(evaluation)


def test_references_load_once_and_compare_hashed_columns():
    loads, stored = [], pl.DataFrame({"email": ["#a", "#b"], "n": [1, 2], "unused": [0, 0]})

    def load(names):
        loads.append(list(names))
        return stored.select(names)

    columns = {"email": "string", "n": "bigint", "unused": "bigint"}
    people = Reference(columns, load, {"email": lambda values: "#" + values})
    rules = """RowCountMatch "people" = 1, ReferentialIntegrity "mail" "people.Email" = 0.5,
        DatasetMatch "people" "mail->email" = 0.5, AggregateMatch "sum(n)" "sum(people.n)" = 1"""
    assert evaluate(rules, {"mail": ["a", "z"], "n": [1, 2]}, {"people": people}).score == 1
    assert loads == [["email", "n"]]


MONEY = pl.Series([Decimal("0.10"), Decimal("0.20")], dtype=pl.Decimal(12, 2))
RECENT = [NOW - timedelta(hours=1), NOW - timedelta(minutes=5)]


@pytest.mark.parametrize(
    ("values", "holds", "fails"),
    [
        ([2**53 + 1], f"ColumnValues v > {2**53}", f"ColumnValues v = {2**53}"),
        ([2**62] * 4, f"Sum v = {2**64}", "Mean v < 0"),
        ([1, 2], "ColumnValues v in [1.0, 2, 2.5]", "ColumnValues v > 1.5"),
        ([1, 2], 'ColumnValues v in ["1", "2", EMPTY]', 'ColumnValues v matches "1"'),
        (["01", "x"], "ColumnValues v != 2", "ColumnValues v not in [1]"),
        (MONEY * -1, "Sum v = -0.3", "Mean v != -0.15"),
        (MONEY, "Sum v = 0.3", "ColumnValues v > 0.1"),
        (MONEY, "ColumnValues v in [0.1, 0.2, 100]", "ColumnValues v >= 0.101"),
        ([0.1] * 7, "StandardDeviation v = 0", "Skewness v != 0"),
        ([1.0, math.nan], "Mean v != 1", "Mean v not between 5 and 6"),
        ([1.0, math.inf], "Sum v > 1", "Variance v >= 0"),
        ([0.0, -0.0], "ZerosCount v = 2", "IsUnique v"),
        ([True, False], 'ColumnValues v in ["true", "false"]', "Sum v >= 0"),
        (["09:00"], 'ColumnValues v in ["09:00", "10:00"]', 'ColumnValues v = "10:00"'),
        (["2024-1-5"], 'ColumnValues v = "2024-01-05"', "DataFreshness v < 1 days"),
        (RECENT, "ColumnValues v > (now() - 2 hours)", 'ColumnValues v > "11:30 AM"'),
        (RECENT, 'ColumnValues v = "2025-06-15"', 'ColumnValues v > "2025-06-15"'),
        (RECENT, "DataFreshness v <= 60 minutes", "DataFreshness v < 1 hours"),
        ([date(9999, 12, 31)], "DataFreshness v < 1 hours", "ColumnValues v < now()"),
        (
            ["31/01/2024"],
            'ColumnDataType v = "Date" with format = "dd/MM/yyyy"',
            'ColumnDataType v = "Date"',
        ),
        (["12.345"], 'ColumnDataType v = "Decimal(4,2)"', 'ColumnDataType v = "Decimal(3,2)"'),
        (["x"], 'ColumnDataType v != "Long"', 'ColumnDataType v = "String"'),
        ([12345], "ColumnLength v = 5", "DataFreshness v > 1 days"),
        ([[1], [1]], "IsComplete v", "IsUnique v"),
        ([[1], [2]], "IsUnique v", "ColumnLength v > 0"),
        (pl.Series([None], dtype=pl.String), 'Mean v > 0 where "true"', "Mean v > 0"),
        (
            pl.Series([None], dtype=pl.String),
            'IsUnique v where "true"',
            'IsPrimaryKey v where "true"',
        ),
    ],
)
def test_awkward_values(values, holds, fails):
    first, second = evaluate(f"{holds}, {fails}", {"v": values}).results
    assert (first.passed, second.passed) == (True, False), first.message


def test_control_totals_of_doubles_match():
    rule = 'AggregateMatch "sum(v)" "sum(trailer.total)" = 1'
    assert result(rule, {"v": [0.1, 0.2]}, {"trailer": {"total": [0.3]}}).passed
    assert not result(rule, {"v": [0.1, 0.2]}, {"trailer": {"total": [0.31]}}).passed


def test_glue_shapes_hold_no_nan():
    rules = (
        'Rules = [ ColumnCorrelation a b > 0, Sum a = 3 labels=["k"="v"] ] Analyzers = [ RowCount ]'
    )
    evaluation = evaluate(rules, {"a": [1, 2], "b": [5, 5]})
    document = glue_result(evaluation, name="t", started=NOW, completed=NOW)
    records = glue_records(
        evaluation, database="d", table="t", run_id="r", started=NOW, completed=NOW
    )
    json.dumps([document, records], allow_nan=False)
    assert document["Score"] == 0.5
    assert document["RuleResults"][1] == {
        "Name": "Rule_2",
        "Description": 'Sum "a" = 3',
        "Result": "PASS",
        "EvaluatedMetrics": {"Column.a.Sum": 3.0},
        "EvaluatedRule": 'Sum "a" = 3',
        "Labels": {"k": "v"},
    }
    assert document["AnalyzerResults"][0]["EvaluatedMetrics"] == {"Dataset.*.RowCount": 2.0}
    assert records[0]["outcome"] == "Failed"
    assert records[0]["failureReason"] == "ColumnCorrelation is nan, wanted > 0"
