"""Dynamic rules, anomalies and analyzers."""

import pytest

from lake_assets_tests.quality.support import evaluate, result


def runs(rules, tables):
    history = {}
    for data in tables:
        evaluation = evaluate(rules, data, history=history)
        for key, value in evaluation.observed.items():
            history[key] = [value, *history.get(key, [])]
        yield evaluation


def rows(count):
    return {"v": list(range(count))}


@pytest.mark.parametrize(
    ("operand", "value"),
    [
        ("last()", "10"),
        ("avg(last(2)) * 0.5", "7.5"),
        ("median(last(9))", "25"),
        ("max(last(3)) - min(last(3))", "20"),
        ("sum(last(4))", "100"),
        ("std(last(2))", "5"),
        ("index(last(3), 2)", "30"),
        ("abs(0 - last())", "10"),
        ("2 + 3 * last()", "50"),
    ],
)
def test_functions_of_earlier_values(operand, value):
    outcome = result(
        f"RowCount > {operand}", rows(1), history={"Dataset.*.RowCount": [10, 20, 30, 40]}
    )
    assert outcome.evaluated == f"RowCount > {value}"
    assert outcome.message == f"RowCount is 1, wanted > {value} (from > {operand})"


def test_no_history_is_zero_and_lists_are_errors():
    assert result("RowCount > avg(last(5))", rows(1)).evaluated == "RowCount > 0"
    for rule in ("RowCount > last(5)", "RowCount > last(5) * 0.9", "RowCount > index(last(5), 1)"):
        assert not result(rule, rows(1)).passed


def test_histories_are_kept_apart_and_follow_the_column():
    rules = """RowCount = last() where "v > 1", RowCount = last(), Mean "V" = last(),
        CustomSql "select min(v) from primary" = last(), CustomSql "select 7" = last(),
        ColumnDataType v = "Long" with threshold = last(),
        ColumnDataType v = "Date" with threshold = last()"""
    _, second = runs(rules, [rows(4), rows(4)])
    assert second.score == 1
    assert second.observed["Column.v.Mean"] == 1.5


def test_anomalies_after_three_runs():
    tables = map(rows, [100, 104, 98, 103, 10, 101, 300])
    outcomes = [run.results[0] for run in runs('DetectAnomalies "RowCount"', tables)]
    assert [outcome.passed for outcome in outcomes] == [True] * 4 + [False, True, False]
    assert "still learning" in outcomes[0].message
    assert outcomes[4].message == "RowCount is 10, wanted the usual 89.6392 to 113.361"


def test_anomalies_in_a_column():
    tables = [{"v": [1, 9]}] * 3 + [{"v": [1, 90]}]
    *_, last = runs(
        'DetectAnomalies "ColumnValues" "v", DetectAnomalies "Completeness" "v"', tables
    )
    assert [outcome.message for outcome in last.results] == [
        "Maximum is 90, wanted the usual 8.1 to 9.9",
        None,
    ]


def test_analyzers():
    rules = """Analyzers = [ AllStatistics n, AllStatistics s, Distribution s, Mean gone,
        CustomSql "select count(*) from primary" ]"""
    evaluation = evaluate(rules, {"n": [1, 3, None], "s": ["b", "aa", "b"]})
    numbers, texts, frequent, missing, counted = evaluation.analyzers
    assert {
        key.rpartition(".")[2]: value for key, value in numbers.metrics.items()
    } == pytest.approx(
        {"RowCount": 3, "ColumnCount": 2, "Completeness": 2 / 3, "Uniqueness": 1, "Mean": 2}
        | {"Sum": 4, "StandardDeviation": 1, "Entropy": 0.693147, "Minimum": 1, "Maximum": 3}
    )
    assert texts.metrics["Column.s.MaximumLength"] == 2
    assert frequent.distributions == {
        "Column.s.Distribution": {"BinEdges": ["b", "aa"], "Count": [2, 1], "DataType": "string"}
    }
    assert missing.message == "there is no column `gone`"
    assert counted.metrics == {"Dataset.*.CustomSQL": 3}
    assert evaluation.passed


def test_a_distribution_keeps_its_edges_until_three_runs_fall_outside():
    tables = [{"v": [0, 1, 10]}] + [{"v": [20, 40]}] * 3
    found = [
        run.analyzers[0].distributions["Column.v.Distribution"]
        for run in runs("Analyzers = [ Distribution v with bins = 2 ]", tables)
    ]
    assert [each["BinEdges"] for each in found] == [[0, 5, 10]] * 3 + [[20, 30, 40]]
    assert [each["Count"] for each in found] == [[2, 1], [0, 2], [0, 2], [1, 1]]
