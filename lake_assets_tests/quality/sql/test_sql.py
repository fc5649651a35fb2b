"""Spark SQL's meaning, and the limits on what it can reach."""

import math
import pickle
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime
from decimal import Decimal

import duckdb
import polars as pl
import pytest

from lake_assets.errors import ConfigError, DataError
from lake_assets.quality.sql import session
from lake_assets.quality.sql.row_sql import RowSql, columns_read
from lake_assets.schema.dtypes import from_polars
from lake_assets_tests.quality.support import result

ROW = pl.DataFrame(
    {
        "i": [7],
        "f": [1.005],
        "m": pl.Series([Decimal("12.50")], dtype=pl.Decimal(10, 2)),
        "s": ["AB-12"],
        "digits": ["42"],
        "nothing": pl.Series([None], dtype=pl.String),
        "d": [date(2024, 1, 31)],
        "t": [datetime(2024, 3, 10, 14, 5, 9, tzinfo=UTC)],
        "tags": [["a", "b"]],
        "place": [{"city": "Oslo"}],
    }
)
COLUMNS = {name: from_polars(dtype) for name, dtype in ROW.schema.items()}


def at(*parts):
    return datetime(*parts, tzinfo=UTC)


EXPRESSIONS = {
    "i / 2": 3.5,
    "i / 0": None,
    "-i div 2": -3,
    "m div 5": 2,
    "i div 0": None,
    "-i % 3": -1,
    "i % 0": None,
    "pmod(-i, 3)": 2,
    "log(0)": None,
    "log10(1000)": 3.0,
    "log(2, 8)": 3.0,
    "isnan(sqrt(-i))": True,
    "round(f, 2)": 1.01,
    "round(-i / 2)": -4.0,
    "bround(i / 14)": 0.0,
    "ceil(f)": 2,
    "floor(m)": 12,
    "m * 2 - 0.25": Decimal("24.75"),
    "m / 2 = 6.25": True,
    "digits + 1": 43.0,
    "s * 2": None,
    "digits > 5": True,
    "s > 5": None,
    "digits between 5 and 50": True,
    "i between 7 and 7": True,
    "digits in (41, 42)": True,
    "i in ('7', 'x')": True,
    "coalesce(nothing, i)": "7",
    "case when i > 9 then 'big' else i end": "7",
    "if(i == 7, 'y', 'n')": "y",
    "nothing <=> null": True,
    's = "AB-12"': True,
    r"length('a\tb')": 3,
    "concat(s, nothing)": None,
    "s || i": "AB-127",
    "concat_ws('/', s, nothing, digits)": "AB-12/42",
    "greatest(i, null, 3)": 7,
    "nvl(nothing, 'x')": "x",
    "isnull(nothing) and isnotnull(s)": True,
    "length(i)": 1,
    "i like '7%'": True,
    "s like 'ab%'": False,
    r"'a_c' like 'a\\_c' and 'abc' not like 'a\\_c'": True,
    "trim(' \u00a0x ')": "\u00a0x",
    "substring(s, 0, 2)": "AB",
    "substr(s, -2)": "12",
    "substring(s, 2, -1)": "",
    "left(s, -1)": "",
    "instr(s, '-')": 3,
    "lpad(i, 3, '0')": "007",
    "replace(s, '-')": "AB12",
    "substring_index('a.b.c', '.', -2)": "b.c",
    "initcap('ann lee')": "Ann Lee",
    "split(s, '-')[1]": "12",
    "split(s, '-')[5]": None,
    "split('a,b,c', ',', 2)": ["a", "b,c"],
    "size(split(nothing, '-'))": -1,
    "tags[i - 7]": "a",
    "element_at(tags, -1)": "b",
    "array_contains(tags, 'b')": True,
    "exists(tags, x -> x = 'b')": True,
    "exists(array(1, null), x -> x = 2)": None,
    "forall(tags, x -> x < 'c')": True,
    "forall(tags, x -> x = 'a')": False,
    "forall(array(7, null), x -> x = i)": None,
    "forall(array(1, null), x -> x = i)": False,
    "forall(split(nothing, '-'), x -> x = 'a')": None,
    "forall(filter(tags, x -> x = 'z'), x -> x = 'a')": True,
    r"regexp_substr(s, '(\\d)\\d')": "12",
    "regexp_substr(s, '(?<=-)1')": "1",
    "regexp_substr(s, 'z*')": None,
    "regexp_substr(nothing, 'a')": None,
    "regexp_count(s, '(?<!-)[A-Z0-9]')": 3,
    "format_number(i * 1000, 2)": "7,000.00",
    "format_number(f, 2)": "1.00",
    "format_number(1.015, 2)": "1.02",
    "format_number(m, 0)": "12",
    "format_number(-f / 1000, 1)": "-0.0",
    "format_number(42, int(i) - 6)": "42.0",
    "format_number(i / 0, 1)": None,
    "format_number(i, -1)": None,
    "format_number(m * 100, '$#,##0.0#')": "$1,250.0",
    "format_number(f / 2, '#.##')": "0.5",
    "place.city": "Oslo",
    r"s rlike '\\d{2}$'": True,
    r"s rlike '^(?!ZZ)\\w+-'": True,
    r"nothing rlike '(?=a)'": None,
    "'AB' rlike substr(s, 1, 2)": True,
    r"regexp_replace(s, '(\\w)(\\w)', '$2$1')": "BA-21",
    "regexp_replace(s, '(?<=-)1', '#')": "AB-#2",
    r"regexp_extract(s, '-(\\d)')": "1",
    r"regexp_extract(s, '(?<=-)\\d+', 0)": "12",
    "regexp_extract(s, '(?<=z)(z)')": "",
    "cast(' -7.9 ' as int)": -7,
    "cast('1e3' as int)": None,
    "cast('0x10' as int)": None,
    "cast('1_000' as double)": None,
    "cast('3000000000' as int)": None,
    "cast('' as bigint)": None,
    "cast(-i / 2 as int)": -3,
    "int(s)": None,
    "cast('1e3' as double)": 1000.0,
    "cast('-Infinity' as double)": -math.inf,
    "cast('1.255' as decimal(5,2))": Decimal("1.26"),
    "cast(' Y ' as boolean)": True,
    "cast('2' as boolean)": None,
    "cast(i as boolean)": True,
    "cast(i * 1e7 as string)": "7.0E7",
    "cast(t as string)": "2024-03-10 14:05:09",
    "cast(t as long)": 1710079509,
    "cast('2021' as date)": date(2021, 1, 1),
    "cast('2021-3-4 anything' as date)": date(2021, 3, 4),
    "cast('2021-02-30' as date)": None,
    "cast('2021/03/04' as date)": None,
    "cast('infinity' as date)": None,
    "cast('2021-3' as timestamp)": at(2021, 3, 1),
    "cast('2021-03-04 5:06' as timestamp)": at(2021, 3, 4, 5, 6),
    "cast('2021-03-04T05:06:07.5+02:00' as timestamp)": at(2021, 3, 4, 3, 6, 7, 500000),
    "cast('2021-03-04 05:06:07 Europe/Oslo' as timestamp)": at(2021, 3, 4, 4, 6, 7),
    "cast('2021-03-04 05:06:07 nowhere' as timestamp)": None,
    "cast('2021-03-04 24:00:00' as timestamp)": None,
    "d > '2024-1-5'": True,
    "d = 'soon'": None,
    "t between '2024-03-10' and '2024-03-11'": True,
    "datediff(t, d)": 39,
    "datediff('2024-02-02', d)": 2,
    "date_add(d, 1)": date(2024, 2, 1),
    "date_sub(t, 7)": date(2024, 3, 3),
    "d + 7": date(2024, 2, 7),
    "d - interval 1 day": date(2024, 1, 30),
    "t + interval 2 hours": at(2024, 3, 10, 16, 5, 9),
    "add_months(d, 1)": date(2024, 2, 29),
    "add_months('2024-02-29', 1)": date(2024, 3, 29),
    "months_between('2024-03-31', d)": 2.0,
    "dayofweek(t)": 1,
    "weekday(t)": 6,
    "extract(dow from d) + date_part('year', t)": 2028,
    "timestampdiff(hour, '2024-03-10 12:30:00', t)": 1,
    "datediff(d, t)": -39,
    "from_utc_timestamp(t, 'Europe/Oslo')": at(2024, 3, 10, 15, 5, 9),
    "to_utc_timestamp(t, 'Europe/Oslo')": at(2024, 3, 10, 13, 5, 9),
    "date_format(t, 'ss.SSS')": "09.000",
    "btrim(s, 'A2')": "B-1",
    "year('x')": None,
    "hour(t) + month(d)": 15,
    "trunc(t, 'MM')": date(2024, 3, 1),
    "date_trunc('hour', t)": at(2024, 3, 10, 14),
    "last_day(t)": date(2024, 3, 31),
    "to_date('04/03/2021', 'dd/MM/yyyy')": date(2021, 3, 4),
    "to_date('4/3/2021', 'd/M/yyyy')": date(2021, 3, 4),
    "to_date('4/3/21', 'dd/MM/yyyy')": None,
    "to_timestamp('2021-03-04T05:06', \"yyyy-MM-dd'T'HH:mm\")": at(2021, 3, 4, 5, 6),
    "to_timestamp(s, 'yyyy-MM-dd')": None,
    "date_format(t, 'yyyy-MM-dd HH:mm:ss')": "2024-03-10 14:05:09",
    "date_format(d, 'd MMM yyyy')": "31 Jan 2024",
    "unix_timestamp(t)": 1710079509,
    "from_unixtime(86400)": "1970-01-02 00:00:00",
    "make_date(2023, 2, 29)": None,
    "d < current_date and t < now()": True,
}


@pytest.mark.parametrize(("expression", "expected"), EXPRESSIONS.items())
def test_spark_meaning(expression, expected):
    assert RowSql({"x": expression}, COLUMNS).apply(ROW)["x"].to_list() == [expected]


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("hash(i)", "`hash` is not available; `md5` and `sha2` are"),
        ("xxhash64(i, s)", "`xxhash64` is not available"),
        ("format_number(f, '0.0E0')", "format_number.. takes decimal places, or a pattern like"),
    ],
)
def test_what_cannot_match_spark_is_refused_by_name(expression, cause):
    with pytest.raises(DataError, match=cause):
        RowSql({"x": expression}, COLUMNS).apply(ROW)


SALES = {"id": [1, 2, 3, 4], "shop": ["a", "a", "b", None], "qty": [1, 2, 6, None]}
QUERIES = {
    "select variance(qty) from primary": 7,
    "select percentile(qty, 0.25) from primary": 1.5,
    "select qty is null from primary order by qty limit 1;": 1,
    "select count(distinct shop, qty) from primary -- pairs": 3,
    "select count(*) from primary a left semi join primary b on a.qty = b.id": 2,
    "select max(n) from (select sum(qty) over (partition by shop) n from primary)": 6,
    "select count(*) from primary a where exists (select 1 from primary b where b.qty = a.id)": 2,
    "select sum(qty) as total from primary group by shop having total > 3": 6,
    "select count(*) from (select shop from primary union select 'z')": 4,
    "select count(*) from primary lateral view explode(array(1, 2)) t as n where n = 2": 4,
    "select count(*) from primary a join primary b using (ID)": 4,
    "select count_if(qty > 1) / count(1) from PRIMARY": 0.5,
    "select sum(distinct id % 2) filter (where shop = 'a') from primary": 1,
    "select max(primary.qty) from primary": 6,
    "select count(*) from primary where id not in (select qty from primary)": 0,
}


@pytest.mark.parametrize(("query", "expected"), QUERIES.items())
def test_queries(query, expected):
    outcome = result(f'CustomSql "{query}" = {expected}', SALES)
    assert outcome.passed, outcome.message


def test_names_in_any_spelling_and_dotted_aliases():
    query = """select count(*) from primary p join crm.people r
        on p.`Customer No` = r.CustomerID where r.`Is Active`"""
    people = {"customer_id": [1, 2], "is_active": [True, False]}
    outcome = result(
        f'CustomSql "{query}" = 2',
        {"customer_id": [1, 1, 2]},
        {"crm.people": people},
        aliases={"customer_no": "customer_id"},
    )
    assert outcome.passed, outcome.message


@pytest.mark.parametrize(
    ("query", "reason"),
    [
        ("select count(*) from read_csv('{file}')", "not table functions"),
        ("select count(*) from `{file}`", "there is no table"),
        ("select count(*) from csv.`{file}`", "there is no table"),
        ("select count(*) from primary, lateral read_text('{file}')", "not available"),
        ("select count(*) from duckdb_settings()", "not table functions"),
        ("select count(*) from information_schema.tables", "there is no table"),
        ("select count(*) from duckdb_views, (with duckdb_views as (select 1) select 2)", "exist"),
        ("select current_setting('threads')", "not available"),
        ("select 1; select 2", "exactly one statement"),
        ("set threads = 1", "can only read"),
        ("create table t as select 1", "can only read"),
        ("select max(_row) from primary", "there is no column `_row`"),
        ("select count(*) from kept", "there is no table `kept`"),
    ],
)
def test_sql_reads_its_tables_and_nothing_else(tmp_path, query, reason):
    file = tmp_path / "other.csv"
    file.write_text("a\n1\n")
    outcome = result(f'CustomSql "{query.format(file=file)}" >= 0', SALES)
    assert not outcome.passed
    assert reason in outcome.message


def test_the_database_itself_is_closed(tmp_path):
    (tmp_path / "other.csv").write_text("a\n1\n")
    for statement in (f"from '{tmp_path}/other.csv'", "set enable_external_access = true"):
        with pytest.raises(duckdb.Error):
            session._database().cursor().execute(statement)


def test_an_engine_error_never_quotes_a_value():
    data = {"n": [2**62 + 12345], "note": ["private"]}
    for rule in ('CustomSql "select n * n from primary" > 0', 'RowCount > 0 where "n * n > 0"'):
        message = result(rule, data).message
        assert "overflowed" in message
        assert str(data["n"][0]) not in message
    assert "private" not in result('CustomSql "select note from primary" > 0', data).message


def test_row_sql_chains_and_travels():
    steps = {"net": "M - 2.5", "#keep": "Net > 5", "one": "1", "none": "null"}
    sql = pickle.loads(pickle.dumps(RowSql(steps, COLUMNS)))
    assert sql.types["#keep"] == "boolean"
    assert sql.types["net"].startswith("decimal")
    with ThreadPoolExecutor(4) as pool:
        blocks = list(pool.map(sql.apply, [pl.concat([ROW] * n) for n in range(1, 9)]))
    assert [block.height for block in blocks] == list(range(1, 9))
    assert blocks[-1].select(list(steps)).row(7) == (Decimal("10.00"), True, 1, None)
    assert sql.apply(ROW.clear()).columns == [*ROW.columns, *steps]


def test_row_sql_keeps_the_order_of_a_large_block():
    block = pl.DataFrame({"n": range(400_000)})
    assert RowSql({"m": "n + 0"}, {"n": "bigint"}).apply(block)["m"].equals(block["n"])


def test_row_sql_errors():
    assert columns_read("`Unit Price` * Qty + length(place.city)") == {"unit_price", "qty", "place"}
    for bad in ("a +", "sum(a)", "(select 1)", "rank() over (order by a)", "drop table t", "a, b"):
        with pytest.raises(ConfigError):
            columns_read(bad)
    for unusable in ("mean(i)", "t - t", "floor()", "hash(s)"):
        with pytest.raises(DataError):
            RowSql({"x": unusable}, COLUMNS)
    with pytest.raises(DataError, match=r"no column `digit`\. Did you mean `digits`"):
        RowSql({"x": "digit + 1"}, COLUMNS)
