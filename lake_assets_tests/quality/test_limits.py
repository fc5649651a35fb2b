"""SQL and patterns that would not end, or would not fit, fail their rule at a limit."""

import random
import subprocess
import sys
import time
from datetime import UTC, datetime

import polars as pl
import pytest

import lake_assets
from lake_assets.errors import ConfigError
from lake_assets.quality import limits, memory
from lake_assets_tests.quality.support import failing, numbered, plan_for, result

ENDLESS = (
    "with recursive r(n) as (select {} union all select n + 1 from r where n > 0) "
    "select count(*) from r"
)
SLOW_ROW = "exists(sequence(1, n), a -> exists(sequence(1, n), b -> a * b < 0))"


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setenv("LAKE_SQL_SECONDS", "0.2")


def checked(data, rules):
    return lake_assets.check(pl.DataFrame(data), f"Rules = [ {rules} ]").results


@pytest.mark.parametrize(
    "rule",
    [
        f'CustomSql "{ENDLESS.format(1)}" > 0',
        'CustomSql "select max(a.n * b.n * c.n) from primary a, primary b, primary c" > 0',
        f'CustomSql "select * from primary where {SLOW_ROW}"',
        f'RowCount > 0 where "{SLOW_ROW}"',
        'ColumnValues "text" matches "(?=a)(a|aa)+"',
        "RowCount > 0 where \"text rlike '^(?=a)(a|aa)+$'\"",
    ],
)
def test_runaway_work_fails_its_rule_alone(impatient, rule):
    data = {"n": range(1000, 3000), "text": [f"{'a' * 22}!{n}" for n in range(2000)]}
    started = time.monotonic()
    runaway, other = checked(data, f'{rule}, IsUnique "n"')
    assert time.monotonic() - started < 10
    assert "time limit of 0.2 s" in runaway.message
    assert "LAKE_SQL_SECONDS" in runaway.message
    assert other.passed


def outcomes_by_file(rule, values):
    frame = pl.DataFrame({"n": values})
    plan = plan_for(rule, frame, now=datetime.now(UTC))
    rows = pl.concat(numbered(frame[id], id) for id in range(len(values)))
    measured = plan.combine([plan.measure(rows)], range(len(values)))
    return [one.judge().results[0] for one in measured.values()]


def test_many_files_do_not_each_wait_out_the_limit(impatient):
    started = time.monotonic()
    outcomes = outcomes_by_file(f'CustomSql "{ENDLESS.format(1)}" > 0', [1] * 2000)
    assert time.monotonic() - started < 10
    assert all("time limit" in outcome.message for outcome in outcomes)


def test_one_file_that_overruns_does_not_fail_its_neighbours(monkeypatch):
    monkeypatch.setenv("LAKE_SQL_SECONDS", "2")
    query = ENDLESS.format("max(n) from primary")
    outcomes = outcomes_by_file(f'CustomSql "{query}" > 0', [0, 1, 0])
    assert [outcome.passed for outcome in outcomes] == [True, False, True]


def test_time_grows_with_the_input(impatient):
    with limits.limited("the SQL", "large", rows=50_000_000) as attempt:
        time.sleep(0.25)
        assert not attempt.must_stop()


@pytest.mark.parametrize("seconds", ["soon", "0", "nan"])
def test_a_bad_time_limit_is_a_mistake_in_the_settings(monkeypatch, seconds):
    monkeypatch.setenv("LAKE_SQL_SECONDS", seconds)
    with pytest.raises(ConfigError, match="LAKE_SQL_SECONDS"):
        checked({"n": [1]}, 'RowCount > 0 where "n > 0"')


@pytest.mark.parametrize(
    "value",
    [
        "repeat('x', 2000000000)",
        "repeat(repeat(repeat('x', 1000), 1000), 1000)",
        "space(n)",
        "lpad('x', n, '0')",
        "sequence(1, n)",
        "sequence(timestamp'2000-01-01', timestamp'2999-01-01', interval 1 second)",
    ],
)
def test_a_huge_value_is_refused_before_it_is_made(value):
    [outcome] = checked({"n": [2_000_000_000]}, f'RowCount > 0 where "{value} = {value}"')
    assert "memory limit" in outcome.message


@pytest.mark.parametrize(
    "test",
    [
        "repeat('ab', n) = 'ababab' and repeat('a', null) is null",
        "lpad('7', n, '0') = '007' and space(n) = '   '",
        "sequence(1, n) = array(1, 2, 3) and sequence(n, 1) = array(3, 2, 1)",
        "sequence(1, 7, n) = array(1, 4, 7)",
        "size(sequence(date'2024-01-01', date'2024-01-03')) = n",
        "size(sequence(date'2024-01-01', date'2024-03-01', interval 1 month)) = n",
    ],
)
def test_small_values_are_made_as_in_spark(test):
    assert result(f'RowCount = 1 where "{test}"', {"n": [3]}).message is None


def test_memory_is_limited_under_a_cap_on_the_process(tmp_path):
    (data := tmp_path / "a.csv").write_text("n\n" + "\n".join(map(str, range(2000))))
    query = "select size(collect_list(a.n + b.n + c.n)) from primary a, primary b, primary c"
    script = f"""
import resource, lake_assets
lake_assets.check({str(data)!r}, 'Rules = [ IsUnique "n" ]')
import lake_assets.quality.sql.session, lake_assets.duckdb_connection
lake_assets.duckdb_connection.connect()
cap = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize() + (900 << 20)
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
print(lake_assets.check({str(data)!r}, 'Rules = [ CustomSql "{query}" > 0, IsUnique "n" ]'))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "memory limit of" in done.stdout
    assert "1 of 2 rules passed" in done.stdout


@pytest.mark.parametrize(
    ("membership", "folder", "limit_file", "statistic"),
    [
        ("0::/pod/job", "pod", "memory.max", "anon"),
        ("4:memory:/seen/from/outside", "memory", "memory.limit_in_bytes", "total_rss"),
    ],
)
def test_memory_left_respects_a_cgroup(
    tmp_path, monkeypatch, membership, folder, limit_file, statistic
):
    (tmp_path / "cgroup").write_text(f"3:cpu:/\n{membership}\n")
    (tmp_path / folder / "job").mkdir(parents=True)
    (tmp_path / folder / "job" / limit_file).write_text("max\n")
    (tmp_path / folder / limit_file).write_text("5000\n")
    (tmp_path / folder / "memory.stat").write_text(f"file 3000\n{statistic} 1000\n")
    monkeypatch.setattr(memory, "_PROCESS", tmp_path)
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    assert memory.memory_left() == 4000


@pytest.mark.parametrize(
    ("query", "held"),
    [
        ("select * from primary where a > 1 or b is null;", []),
        ("SELECT p.* FROM primary p WHERE p.A > 1 -- why", []),
        ("select * from primary where a > (select avg(a) from primary)", ["a"]),
        ("select * from primary where b in (select b from other)", ["b"]),
        ("select p.* from primary p join other o using (b) where a > 0", ["a", "b"]),
        ("select * from primary natural join other", ["a", "b", "c"]),
        ("select * from primary where a > 0 order by a, b, c limit 5", ["a", "b", "c"]),
    ],
)
def test_select_star_holds_only_the_columns_that_decide(query, held):
    chance = random.Random(1)
    frame = pl.DataFrame({name: chance.choices([0, 1, 2, 3, None], k=200) for name in "abc"})
    other = {"other": {"b": [1, 2]}}
    whole = result(
        f'CustomSql "select a, b, c from ({query.split("--")[0].rstrip(";")}) q"', frame, other
    )
    assert failing(result(f'CustomSql "{query}"', frame, other)) == failing(whole) != []
    rows = plan_for(f'CustomSql "{query}"', frame).measure(numbered(frame)).rows
    assert rows.columns.columns == held


def test_a_runaway_derive_holds_only_the_files_that_cause_it(box, monkeypatch):
    monkeypatch.setenv("LAKE_SQL_SECONDS", "2")
    box.feed("f", f"derive: {{slow: '{SLOW_ROW}'}}")
    box.drop("f/a.csv", "n\n1\n")
    box.drop("f/b.csv", "n\n" + "".join(f"{n}\n" for n in range(2000, 3000)))
    box.drop("f/c.csv", "n\n2\n")
    deliveries = box.catch_up("f")
    assert [deliveries[f"{name}.csv"].state for name in "abc"] == ["loaded", "held", "loaded"]
    assert "time limit" in str(deliveries["b.csv"].reasons)
