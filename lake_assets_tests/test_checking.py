"""`check()` and `lake check`."""

import gzip
import json
import subprocess
import sys

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from click.testing import CliRunner

from lake_assets.checking import check
from lake_assets.cli import main
from lake_assets.errors import ConfigError
from lake_assets_tests.quality.test_cases import CASES

ORDERS = {"Order ID": [1, 2, 3], "Amount": [5.0, -1.0, None], "State": ["a", "b", "a"]}
RULES = """Rules = [ IsPrimaryKey "Order ID", ColumnValues "Amount" > 0 where "State = 'b'",
    ColumnExists "Order ID", ColumnExists "order_id", ColumnExists "AMOUNT" ]"""


@pytest.fixture
def lake(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(data, rules, *options):
        (tmp_path / "data.csv").write_text(data)
        (tmp_path / "r.dqdl").write_text(rules)
        return CliRunner().invoke(main, ["check", "data.csv", "--rules", "r.dqdl", *options])

    return run


@pytest.mark.parametrize("kind", ["pandas", "polars", "lazy", "arrow", "csv", "gz", "parquet"])
def test_every_kind_of_input(kind, tmp_path):
    frame, data = pl.DataFrame(ORDERS), tmp_path / f"orders[1].{kind}"
    if kind == "parquet":
        frame.write_parquet(data)
    else:
        text = frame.write_csv().encode()
        data.write_bytes(gzip.compress(text) if kind == "gz" else text)
    tables = {"pandas": pd.DataFrame(ORDERS), "arrow": pa.table(ORDERS), "lazy": frame.lazy()}
    result = check((tables | {"polars": frame}).get(kind, data), RULES)
    assert [outcome.passed for outcome in result.results] == [True, False, True, True, False]
    assert (result.passed, bool(result), result.score) == (False, False, 0.6)
    outcomes = result.row_outcomes()
    assert outcomes["DataQualityEvaluationResult"].to_list() == ["Passed", "Failed", "Passed"]
    assert outcomes["DataQualityRulesFail"][1].to_list() == [result.results[1].rule.text]
    assert outcomes["DataQualityRulesSkip"].list.len().to_list() == [3, 3, 3]
    skipping = result.row_outcomes(skip_filtered=True)
    assert skipping["DataQualityRulesSkip"].list.len().to_list() == [4, 3, 4]


def test_a_pandas_frame_as_it_comes():
    frame = pd.DataFrame(
        {
            "mixed": [1, "x"],
            "kind": pd.Categorical(["a", "b"]),
            "at": pd.to_datetime(["2024-01-01", "2024-01-02"]),
            "none": [None, None],
            0: [0.5, float("nan")],
        },
        index=pd.Index([7, 8], name="id"),
    )
    rules = """Rules = [ IsPrimaryKey id, ColumnDataType mixed = "Long" with threshold = 0.5,
        ColumnValues kind in ["a", "b"], ColumnValues at > "2023-12-31", Completeness "0" = 0.5,
        Completeness none = 0 where "none is null", RowCountMatch other = 2 ]"""
    result = check(frame, rules, references={"other": frame.head(1)})
    assert result.passed, repr(result)
    assert repr(result).splitlines()[-1] == "frame: 7 of 7 rules passed on 2 rows"


def test_wrong_arguments(tmp_path):
    rules = "Rules = [ RowCount > 0 ]"
    with pytest.raises(ConfigError, match="not a file"):
        check(tmp_path / "gone.csv", rules)
    with pytest.raises(ConfigError, match=r"gone\.dqdl cannot be read"):
        check(pl.DataFrame(ORDERS), "gone.dqdl")
    with pytest.raises(ConfigError, match="list is not a path"):
        check([1], rules)
    with pytest.raises(ConfigError, match="delimiter: this is one or more"):
        check(pl.DataFrame(ORDERS), rules, delimiter="")


def test_the_cases_give_the_same_verdicts_from_files(tmp_path):
    for case in (case for case in CASES if case["expect"] != "invalid"):
        paths = {}
        for alias, csv in (case.get("refs", {}) | {"data": case["csv"]}).items():
            paths[alias] = tmp_path / f"{alias}.csv"
            paths[alias].write_text(csv, encoding="utf-8")
        document = check(paths.pop("data"), case["rules"], references=paths).to_json()
        assert [rule["Result"] for rule in document["RuleResults"]] == case["expect"], case["name"]


def test_report_and_exit_codes(lake):
    warning = 'Mean a > 9 labels=["severity"="warn"]'
    passing = lake("a\n1\n3\n", f"Rules = [ RowCount = 2, {warning} ] Analyzers = [ Sum a ]")
    assert passing.exit_code == 0
    assert passing.stdout.splitlines() == [
        "PASS  RowCount = 2",
        'WARN  Mean "a" > 9',
        "      Mean is 2, wanted > 9",
        'INFO  Sum "a"',
        "      Column.a.Sum = 4.0",
        "data.csv: 1 of 2 rules passed on 2 rows",
    ]
    failing = lake("a\n1\n3\n", "Rules = [ RowCount = 1 + 1 * 2 ]", "--json")
    assert (failing.exit_code, json.loads(failing.stdout)["Score"]) == (1, 0)
    assert "left to right" in failing.stderr
    invalid = lake("a\n1\n", "Rules = [ RowCont > 0 ]")
    assert invalid.exit_code == 2
    assert "r.dqdl, line 1, column 11" in invalid.stderr


def test_malformed_and_ambiguous_files(lake):
    malformed = lake("a,b\n1,2\n3\n4,5\n", "Rules = [ RowCount > 0 ]")
    assert malformed.exit_code == 1
    assert "1 malformed row(s). The first is line 3" in malformed.stderr
    data, rules = "id,day\n1,03/04/2024\n", 'Rules = [ ColumnValues day = "2024-04-03" ]'
    ambiguous = lake(data, rules)
    assert (ambiguous.exit_code, "--date-format" in ambiguous.stderr) == (1, True)
    assert lake(data, rules, "--date-format", "dd/MM/yyyy").exit_code == 0
    assert lake(data, "Rules = [ IsComplete id ]").exit_code == 0


def test_references_row_mode_and_unnamed_columns(lake):
    rules = """Rules = [ (ColumnValues a > 5) or (ColumnValues b > 5), SchemaMatch same = 1,
        DatasetMatch same a = 1 ]"""
    data = "a,b,c\n9,0,1.5\n0,9,2.5\n"
    assert lake(data, rules, "--ref", "same=data.csv", "--row-mode").exit_code == 0
    assert lake(data, rules, "--ref", "same=data.csv").exit_code == 1
    assert lake(data, rules, "--ref", "data.csv").exit_code == 2


def test_a_plain_check_imports_no_heavy_library(tmp_path):
    (tmp_path / "a.csv").write_text("id,name\n2,x\n1,y\n")
    script = f"""
import sys
from lake_assets.checking import check
assert check({str(tmp_path / "a.csv")!r}, "Rules = [ IsPrimaryKey id, ColumnLength name = 1 ]")
heavy = {{"dagster", "duckdb", "sqlglot", "pandas", "pyarrow", "pydantic"}}
print(sorted(heavy & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


@pytest.mark.parametrize("blank", ['""', " ", "\u00a0"])
@pytest.mark.parametrize(("usual", "share"), [("7", 0.75), ("2024-01-02", 0.75), ("word", 1.0)])
def test_a_blank_cell_is_missing_among_numbers_and_dates_only(tmp_path, blank, usual, share):
    (path := tmp_path / "a.csv").write_text(f"id,v\n1,{usual}\n2,{blank}\n3,{usual}\n4,{usual}\n")
    [result] = check(path, 'Rules = [ IsComplete "v" ]').results
    assert result.metrics == {"Column.v.Completeness": share}


def test_completeness_needs_no_date_order_and_row_outcomes_stay_typed(tmp_path):
    (path := tmp_path / "a.csv").write_text("id,day\n1,03/04/2024\n2,\n")
    result = check(path, 'Rules = [ IsComplete "day" ]')
    assert result.results[0].failed_rows == 1
    assert result.row_outcomes()["DataQualityEvaluationResult"].to_list() == ["Passed", "Failed"]
    assert check(path, 'Rules = [ IsComplete "id" ]').row_outcomes()["id"].to_list() == [1, 2]
    starred = 'IsComplete "id", CustomSql "select max(id + 1) from (select * from primary)" = 3'
    assert check(path, f"Rules = [ {starred} ]", date_format="dd/MM/yyyy").passed


def test_parquet_columns_that_no_rule_reads(tmp_path):
    frame = pl.DataFrame({"id": [1, 2], "tags": [["a"], None], "at": [1.5, None]})
    frame.write_parquet(path := tmp_path / "a.parquet")
    result = check(path, 'Rules = [ Completeness "tags" = 0.5, ColumnValues "id" > 0 ]')
    assert result.passed
    assert result.row_outcomes().select("id", "tags").rows() == [(1, ["a"]), (2, None)]
