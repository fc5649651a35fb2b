"""Patterns mean what they mean in Java, on whichever engine runs them."""

import polars as pl
import pytest

from lake_assets.quality import java_regex
from lake_assets.quality.sql.row_sql import RowSql
from lake_assets_tests.quality.support import failing, result

WHOLE = [
    (r"\d+", "12", "١٢"),
    (r"\w+", "a_1", "é"),
    (r"[\s\d]+", " 1\t", "\u00a0"),
    (r"[^\D]", "1", "a"),
    (r"a.b", "a-b", "a\rb"),
    (r"(?s)a.b", "a\nb", "ab"),
    (r"a|b", "b", "ab"),
    (r"^ab$", "ab", "ab\n"),
    (r"\Q.*\E\<", ".*<", "ab<"),
    (r"\p{Alpha}\p{L}\p{IsGreek}", "aéλ", "éaλ"),
    (r"[a-z&&[^aeiou]]+", "xyz", "xaz"),
    (r"[\w.-]+@[+~|]", "a.b-c@~", "a,b@~"),
    (r"(?i)oslo", "OSLO", "0SLO"),
    (r"(?x) a \  b # comment", "a b", "ab"),
    (r"a++b?", "aab", "b"),
    (r"(?<c>.)\k<c>", "zz", "za"),
    (r"\u00e9\x41\0101", "éAA", "eAA"),
    (r".*(?<!\.tmp)", "a.csv", "a.tmp"),
    (r"", "", "a"),
]


@pytest.mark.parametrize(("pattern", "good", "bad"), WHOLE)
def test_matches(pattern, good, bad):
    assert failing(result(f'ColumnValues "v" matches "{pattern}"', {"v": [good, bad, None]})) == [
        2,
        3,
    ]
    backtracking = java_regex.compiled(java_regex.java_pattern(pattern, "whole").text)
    assert [bool(backtracking.search(value)) for value in (good, bad)] == [True, False]
    in_sql = "\\A(?:" + pattern + "\n" * pattern.startswith("(?x)") + ")\\z"
    sql = RowSql({"ok": "v rlike '" + in_sql.replace("\\", "\\\\") + "'"}, {"v": "string"})
    assert sql.apply(pl.DataFrame({"v": [good, bad]}))["ok"].to_list() == [True, False]


@pytest.mark.parametrize("pattern", ["(a", "a)(b", "[a", r"\y", "*a", "[z-a]"])
def test_a_broken_pattern_fails_its_rule(pattern):
    outcome = result(f'ColumnValues "v" matches "{pattern}"', {"v": ["a"]})
    assert (outcome.passed, outcome.row_level) == (False, False)
    assert "not valid" in outcome.message


def test_a_runaway_pattern_is_stopped(monkeypatch):
    monkeypatch.setattr(java_regex, "SECONDS_PER_VALUE", 0.05)
    outcome = result('ColumnValues "v" matches "(?=a)(a|aa)+\\1b"', {"v": ["a" * 80 + "cb"]})
    assert (outcome.passed, outcome.row_level) == (False, False)
    assert "took over" in outcome.message
