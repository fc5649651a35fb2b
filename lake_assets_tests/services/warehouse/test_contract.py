"""What every warehouse promises."""

import random
from contextlib import closing
from dataclasses import replace
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from lake_assets import duckdb_connection
from lake_assets.errors import ConfigError, ServiceError
from lake_assets.services.warehouse import factory

OWNER = "ledger/orders"


@pytest.fixture(params=["duckdb", "snowflake"])
def project(request, project_with):
    local = request.param == "duckdb"
    return project_with("duckdb" if local else request.getfixturevalue("snowflake_settings"))


@pytest.fixture
def warehouse(project):
    return factory.open_warehouse(project)


@pytest.fixture
def by_hand(project, warehouse):
    def run(sql):
        warehouse.prepare()
        local = project.settings.warehouse.type == "duckdb"
        path = str(project.local_folder / "warehouse.duckdb")
        with closing(
            duckdb_connection.connect(path) if local else factory._connect(project)
        ) as connection:
            connection.cursor().execute(sql)

    return run


def rows(warehouse):
    return warehouse.query("select * from orders order by id")[1]


def test_an_empty_warehouse(warehouse):
    warehouse.ping()
    warehouse.drop("orders", OWNER)
    assert warehouse.position("orders", OWNER).number == 0
    assert warehouse.count("orders") == (0, 0)
    warehouse.prepare()
    warehouse.prepare()
    assert warehouse.address()


def test_a_step_applies_once(warehouse, step):
    first, second = step(0, [(1, "a")], [(2, "b")]), step(1, [(2, "c")], position=7)
    outcomes = [warehouse.load(load) for load in (second, first, first, second, second)]
    assert outcomes == [False, True, False, True, False]
    assert warehouse.position("orders", OWNER).number == 7
    assert warehouse.count("orders") == (3, 3)
    assert warehouse.count("orders", ["id"]) == (3, 2)
    assert warehouse.query("select name from orders where id = 1") == (["name"], [("a",)])


def test_random_steps_match_a_model(warehouse, step):
    chance, model = random.Random(3), {}
    for position in range(8):
        touched = chance.sample([(i, name) for i in range(4) for name in "ab"], chance.randrange(6))
        kept = [(*key, position) for key in touched if chance.random() < 0.7]
        whole = position % 4 == 3
        model = {} if whole else {key: row for key, row in model.items() if key not in touched}
        model |= {row[:2]: row for row in kept}
        columns = {"id": "bigint", "name": "string", "version": "int"}
        files = [kept] if kept else []
        how = {"replace": True} if whole else {"delete": touched, "key": ["id", "name"]}
        assert warehouse.load(step(position, *files, columns=columns, **how))
        assert sorted(rows(warehouse)) == sorted(model.values())


def test_added_columns_are_null_in_older_rows_and_files(warehouse, step):
    warehouse.load(step(0, [(1, "a")]))
    columns = {"id": "bigint", "name": "string", "select": "int", "größe": "string"}
    assert warehouse.load(step(1, [(2, "b")], [(3, "c", 5, "L")], columns=columns, delete=[(9,)]))
    assert rows(warehouse) == [(1, "a", None, None), (2, "b", None, None), (3, "c", 5, "L")]


@pytest.mark.parametrize("purge", [False, True])
def test_replace_may_change_types_and_columns(warehouse, step, purge):
    warehouse.load(step(0, [(1, "a")]))
    columns = {"id": "string", "amount": "decimal(9,2)"}
    load = step(1, [("01", Decimal("1.50"))], columns=columns, replace=True, purge=purge)
    assert warehouse.load(load)
    assert warehouse.load(step(2, [("02", None)], columns=columns))
    assert rows(warehouse) == [("01", Decimal("1.50")), ("02", None)]


def test_values_come_back_as_they_went_in(warehouse, step):
    values = {
        "bigint": 2**63 - 1,
        "tinyint": -128,
        "double": 0.1,
        "decimal(38,9)": Decimal("12345678901234567890.123456789"),
        "boolean": True,
        "string": "\\N 'é' 𝄞",
        "binary": b"\xff\x00",
        "date": date(9999, 12, 31),
        "timestamp": datetime(2024, 2, 29, 1, 2, 3, 456789, UTC),
    }
    columns = {f"c{i}": kind for i, kind in enumerate(values)}
    nested = {"tags": "array<string>", "place": "struct<order:int,zip:array<string>>"}
    nested["by_sku"] = "map<string,bigint>"
    row = (*values.values(), ["x"], {"order": 1, "zip": ["007"]}, {"A-1": 2})
    warehouse.load(step(0, [row], columns=columns | nested))
    [(*scalars, tags, place, by_sku)] = warehouse.query("select * from orders")[1]
    assert scalars == list(values.values())
    assert "x" in tags and "007" in str(place) and "A-1" in str(by_sku)


@pytest.mark.parametrize(
    "how",
    [
        {"delete": [(1,)]},
        {"replace": True},
        {"replace": True, "columns": {"id": "double", "name": "string"}},
    ],
)
def test_a_wrong_row_count_changes_nothing(warehouse, step, how):
    warehouse.load(step(0, [(1, "a")]))
    load = step(1, [(2, "b")], **how)
    with pytest.raises(ServiceError, match="took 1 rows for orders where 2 were"):
        warehouse.load(replace(load, rows=2))
    assert (warehouse.position("orders", OWNER).number, rows(warehouse)) == (1, [(1, "a")])
    assert warehouse.load(load)


def test_a_failure_quotes_no_value(warehouse, step):
    warehouse.load(step(0, [(1, "a")]))
    with pytest.raises(ServiceError) as failure:
        warehouse.load(step(1, [("123-45-6789",)], columns={"id": "string"}))
    assert "6789" not in str(failure.value) and failure.value.__suppress_context__
    assert rows(warehouse) == [(1, "a")]


def test_a_position_that_was_read_before_follows_an_outside_change(warehouse, step, by_hand):
    warehouse.load(step(0, [(1, "a")]))
    assert [warehouse.position("orders", OWNER).number for _ in range(2)] == [1, 1]
    with pytest.raises(ConfigError, match="belongs to another feed"):
        warehouse.position("orders", "another owner")
    by_hand("drop table orders")
    assert warehouse.position("orders", OWNER).number == 0


def test_a_dropped_table_starts_again(warehouse, step, by_hand):
    for drop in (lambda: by_hand("drop table orders"), lambda: warehouse.drop("orders", OWNER)):
        assert warehouse.load(step(0, [(1, "a")]))
        assert rows(warehouse) == [(1, "a")]
        drop()
        assert warehouse.position("orders", OWNER).number == 0
        assert not warehouse.load(step(1, [(2, "b")]))


def test_tables_of_others_are_left_alone(warehouse, step, by_hand):
    warehouse.load(step(0, [(1, "a")]))
    with pytest.raises(ConfigError, match="another feed or ledger"):
        warehouse.load(step(0, [(2, "b")], owner="other", table="ORDERS", replace=True))
    by_hand(
        "create or replace table orders comment = 'mine' as select 5 as id"
        if "snowflake" in warehouse.address().partition(":")[0]
        else "create or replace table orders as select 5 as id"
    )
    by_hand("create table recent (id int)")
    for attempt in (
        lambda: warehouse.load(step(1, [(2, "b")], replace=True)),
        lambda: warehouse.drop("orders", OWNER),
        lambda: warehouse.position("recent", OWNER),
    ):
        with pytest.raises(ConfigError, match="not made by this lake"):
            attempt()
    assert rows(warehouse) == [(5,)]


def test_a_query_only_reads(warehouse, step):
    warehouse.load(step(0, [(1, "secret")]))
    for sql in (
        "delete from orders",
        "select 1; drop table orders",
        "selec 1 from",
        "select nothing from orders",
        "select name::int from orders",
        "",
    ):
        with pytest.raises(ConfigError) as refusal:
            warehouse.query(sql)
        assert "secret" not in str(refusal.value)
    assert rows(warehouse) == [(1, "secret")]
