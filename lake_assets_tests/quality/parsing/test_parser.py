import pickle
import random
import re
import subprocess
import sys

import pytest

from lake_assets.quality.parsing.parser import RulesetError, parse_ruleset
from lake_assets.quality.rule_types import RULE_TYPES
from lake_assets_tests.quality.test_cases import CASES

VALID = [case["rules"] for case in CASES if case["expect"] != "invalid"]


def test_an_error_points_at_the_mistake():
    with pytest.raises(RulesetError) as caught:
        parse_ruleset('Rules = [\n  RowCount > 0,\n  IsComplet "id"\n]', "feeds/a.yaml", 10)
    assert str(pickle.loads(pickle.dumps(caught.value))) == (
        "feeds/a.yaml, line 12, column 3: `IsComplet` is not a rule type. "
        'Did you mean `IsComplete`?\n      IsComplet "id"\n      ^'
    )
    assert caught.value.exit_code == 2


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("", "there is no rule"),
        ("rules = [ RowCount > 0 ]", "Did you mean `Rules`"),
        ("RowCount > 0", "inside `Rules = [ ... ]`"),
        ('Rules = [ IsComplete "a" IsUnique "a" ]', "comma is missing"),
        ('Rules = [ IsPrimaryKey "a" IsUnique "a" ]', "comma is missing"),
        ("Rules = [ RowCount > 0 ColumnCount = 2 ]", "comma missing"),
        ("Rules = [ RowCount > 0, ]", "Remove the comma"),
        ("Rules = [ RowCount > 0", "ends too soon"),
        ("Rules = [ IsComplete 'a' ]", "double quotes"),
        ('Rules = [ Completeness "a" > 50% ]', "fraction"),
        ("Rules = [ RowCount > .5 ]", "like 0.5"),
        ("Rules = [ RowCount > 1e3 ]", "like 0.5"),
        ("Rules = [ RowCount > 0 // why\n]", "`#`"),
        ("Rules = [ RowCount BETWEEN 1 and 2 ]", "`between`"),
        ("Rules = [ RowCount > avrg(last(3)) ]", "Did you mean `avg`"),
        ("Rules = [ RowCount > last(0) ]", "1 or more"),
        ("Rules = [ RowCount = NULL ]", "needs a number"),
        ('Rules = [ DataFreshness "a" < 1 day ]', "Did you mean `days`"),
        ('Rules = [ ColumnValues "a" > now() - 3 days ]', "needs parentheses"),
        ('Rules = [ ColumnValues "a" > "2021-02-30" ]', "not a day"),
        ('Rules = [ ColumnValues "a" > "b" ]', "not strings"),
        ('Rules = [ ColumnValues "a" > last() ]', "plain values"),
        ('Rules = [ ColumnValues "a" > 1 with treshold > 0.5 ]', "`threshold`"),
        ('Rules = [ ColumnValues "a" > 1 with threshold > 0 with threshold > 0 ]', "one threshold"),
        ('Rules = [ IsComplete "a" where " " ]', "empty"),
        ('Rules = [ AllStatistics "a" ]', "is an analyzer"),
        ('Analyzers = [ IsComplete "a" ]', "cannot be an analyzer"),
        ('Rules = [ DetectAnomalies "Mean" ]', "Mean cannot take 0"),
        ('Rules = [ (RowCount > 0 labels=["a"="b"]) or (RowCount = 0) ]', "after the whole rule"),
        ('Rules = [ RowCount > 0 labels=["a"="b", "a"="c"] ]', "twice"),
        ("Rules = [ RowCount > 0 labels=[] ]", "cannot be empty"),
        ("n = 5 Rules = [ RowCount > 0 ]", "holds a string"),
        ('a = "x" a = "y" Rules = [ RowCount > 0 ]', "declared twice"),
        ('a = "x" b = "$a" Rules = [ RowCount > 0 ]', "another constant"),
        ('a = ["x"] Rules = [ IsComplete $a ]', "is a list"),
        ("Analyzers = [ RowCount ] Rules = [ RowCount > 0 ]", "out of place"),
        ('Metadata = { "Verson": "1.0" } Rules = [ RowCount > 0 ]', "`Version`"),
        pytest.param("Rules = [" + "(" * 5000, "nest more than", id="deep"),
        pytest.param("Rules = [ RowCount > " + "1 + " * 2000 + "1 ]", "too long", id="long"),
    ],
)
def test_mistakes_get_advice(text, advice):
    with pytest.raises(RulesetError) as caught:
        parse_ruleset(text)
    assert advice in caught.value.problem


def test_a_whole_document():
    ruleset = parse_ruleset(
        'Metadata = { "Version": "1.0" }\r\n'
        'DataSources = { "Primary": "t", "AdditionalDataSources": ["a"] }\r\n'
        'state = "open" DefaultLabels = ["team"="data"]\r\n'
        "Rules = [ ColumnCorrelation of a and b > 0, IsComplete a and IsUnique a or RowCount=0,\n"
        "  ColumnValues s in [$state,null] with threshold>avg(last(7))\n"
        '    labels=["severity"="warn"],\n'
        '  FileSize "f" > 2 KB with recentFiles = 1 ]\n'
        "Analyzers = [ Distribution x with bins = 5, rebin = false ] # no newline"
    )
    assert [rule.text for rule in ruleset.rules + ruleset.analyzers] == [
        'ColumnCorrelation "a" "b" > 0',
        '((IsComplete "a") and (IsUnique "a")) or (RowCount = 0)',
        'ColumnValues "s" in ["open", NULL] with threshold > avg(last(7))',
        'FileSize "f" > 2 KB with recentFiles = 1',
        'Distribution "x" with bins = 5 with rebin = false',
    ]
    assert ruleset.rules[2].labels == {"team": "data", "severity": "warn"}
    assert [rule.warn_only for rule in ruleset.rules] == [False, False, True, False]
    assert (ruleset.history_depth, ruleset.uses_files) == (7, True)
    assert [ruleset.rules[3].name, ruleset.analyzers[0].name] == ["Rule_4", "Analyzer_1"]


def test_warnings():
    [order] = parse_ruleset("Rules = [ RowCount = 2 + 3 * 4 ]").warnings
    assert "left to right" in order
    [tag] = parse_ruleset("Rules = [ FileSize > 0 with recentFile = 1 ]").warnings
    assert "`recentFiles`" in tag
    assert parse_ruleset("Rules = [ RowCount = 2 * 3 + 4 ]").warnings == ()


def test_slugs_are_readable_and_unique():
    rules = 'IsPrimaryKey "order_id", Mean "Unit Price" > 1, Mean "Unit Price" < 9, Sum "é" > 0'
    slugs = [rule.slug for rule in parse_ruleset(f"Rules = [ {rules}, {rules}, {rules} ]").rules]
    assert slugs[:2] == ["IsPrimaryKey_order_id", "Mean_Unit_Price"]
    assert len(set(slugs)) == 12
    assert all(re.fullmatch("[A-Za-z0-9_]+", slug) for slug in slugs)


def test_canonical_text_and_examples_parse_to_themselves():
    texts = [rule.text for rules in VALID for rule in parse_ruleset(rules).rules]
    for text in texts + [kind.example for kind in RULE_TYPES.values() if kind.rule]:
        assert parse_ruleset(f"Rules = [ {text} ]").rules[0].text == text


def test_damaged_rulesets_parse_or_get_a_ruleset_error():
    chance = random.Random(1)
    rulesets = [re.findall(r'"[^"]*"|[\w.$]+|[^\s\w]', rules) for rules in VALID]
    words = [word for ruleset in rulesets for word in ruleset]
    refused = 0
    for _ in range(1500):
        damaged = list(chance.choice(rulesets))
        place = chance.randrange(len(damaged))
        damaged[place : place + chance.randrange(2)] = chance.sample(words, chance.randrange(3))
        try:
            parse_ruleset(" ".join(damaged))
        except RulesetError as error:
            refused += error.line >= 1
    assert refused > 1000


def test_the_usual_rules_need_no_sql_engine():
    script = """
import sys
from lake_assets_tests.quality.support import evaluate
rules = 'IsPrimaryKey "a", IsUnique "b" "a", Mean "a" > 0, ColumnValues "b" matches "[a-z]"'
assert evaluate(rules, {"a": [3, 1, 2], "b": ["x", "y", "x"]}).passed
print(sorted({"duckdb", "sqlglot", "pyarrow", "numpy"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
