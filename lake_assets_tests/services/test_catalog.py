"""What every catalog promises, in SQLite and in Glue."""

import random
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from lake_assets.services.catalog import Table
from lake_assets.services.catalog.glue import GlueCatalog
from lake_assets.services.catalog.sqlite import SqliteCatalog


@pytest.fixture(params=["sqlite", "glue"])
def catalog(request, tmp_path):
    if request.param == "sqlite":
        return SqliteCatalog(tmp_path / "catalog.sqlite")
    return GlueCatalog(request.getfixturevalue("cloud"))


@pytest.fixture
def table(unique_name):
    return Table(unique_name, "t", "s3://b/t", "jsonl", {"a": "int", "day": "string"}, ("day",))


def test_an_unknown_table_is_empty(catalog, table):
    where = table.database, table.name
    assert catalog.current(*where) is None
    assert (catalog.versions(*where), catalog.partitions(*where)) == ([], {})
    assert catalog.prune(*where, keep=1) == 0


def test_any_table_reads_back_as_it_was_put(catalog, unique_name):
    rng = random.Random(11)
    kinds = ["bigint", "double", "date", "decimal(12,2)", "array<string>", "struct<>", "string"]
    for _ in range(30):
        names = rng.sample(["id", "größe", "_file", "day", "2nd"], rng.randint(1, 5))
        table = Table(
            unique_name,
            "t",
            rng.choice(["s3://b/t", "/data/t"]),
            rng.choice(["delta", "csv", "csv", "jsonl", "json", "parquet", "xlsx"]),
            {name: rng.choice(kinds) for name in names},
            tuple(rng.sample(names, rng.randint(0, min(2, len(names))))),
            delimiter=rng.choice([None, ",", "\t"]),
            quoted=rng.random() < 0.5,
            header_lines=rng.randint(0, 2),
            description=rng.choice([None, "", "two\nlines", "long " * 500]),
            parameters=rng.choice([{}, {"owner": "sales"}, {"classification": "mine"}]),
        )
        catalog.put(table)
        assert catalog.current(unique_name, "t").table.to_json() == table.to_json()


def test_only_a_change_makes_a_version(catalog, table):
    reordered = replace(table, columns={"day": "string", "a": "int"})
    for each in (table, table, reordered, reordered, table):
        catalog.put(each)
    versions = catalog.versions(table.database, "T")
    assert [list(version.table.columns) for version in versions] == [
        ["a", "day"],
        ["day", "a"],
        ["a", "day"],
    ]
    assert catalog.current(table.database, "t").number == versions[-1].number
    assert abs((datetime.now(UTC) - versions[0].created).total_seconds()) < 60


def test_pruning_keeps_the_newest_by_number_and_numbering_goes_on(catalog, table):
    for n in range(12):
        catalog.put(replace(table, description=str(n)))
    first = catalog.versions(table.database, "t")[0].number
    assert [catalog.prune(table.database, "t", keep=3) for _ in range(2)] == [9, 0]
    catalog.put(replace(table, description="12"))
    kept = catalog.versions(table.database, "t")
    assert [(v.number - first, v.table.description) for v in kept] == [
        (n, str(n)) for n in range(9, 13)
    ]


def test_known_partitions_are_left_alone(catalog, table):
    catalog.put(table)
    catalog.add_partitions(table.database, "t", {("1",): "s3://b/t/day=1"})
    catalog.add_partitions(table.database, "t", {("1",): "s3://b/other", ("a b",): "s3://b/t/x"})
    assert catalog.partitions(table.database, "t") == {
        ("1",): "s3://b/t/day=1",
        ("a b",): "s3://b/t/x",
    }


def test_partitions_outlive_new_columns_but_not_new_keys(catalog, table):
    catalog.put(table)
    catalog.add_partitions(table.database, "t", {("1",): "s3://b/t/day=1"})
    catalog.put(replace(table, columns={"a": "double", "day": "string"}))
    assert list(catalog.partitions(table.database, "t")) == [("1",)]
    catalog.put(replace(table, partition_keys=("a", "day")))
    assert catalog.partitions(table.database, "t") == {}
