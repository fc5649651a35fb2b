"""`lake schema`."""

import json

import pytest
from click.testing import CliRunner

from lake_assets.cli import main
from lake_assets.config.loading import Project
from lake_assets.services.catalog import Table
from lake_assets.services.connect import Services

LAYOUTS = [{"id": "int"}, {"id": "int", "rep": "string"}, {"id": "double", "rep": "string"}]


@pytest.fixture
def schema(tmp_path):
    (tmp_path / "feeds").mkdir()
    for feed in ("orders", "unused"):
        (tmp_path / "feeds" / f"{feed}.yaml").touch()
    catalog = Services(Project(tmp_path)).catalog
    for columns in LAYOUTS:
        catalog.put(Table("lake_raw", "orders", "s3://b/in", "csv", columns))
    catalog.put(
        Table("lake", "orders", "s3://b/delta", "delta", {"id": "double", "_row": "bigint"})
    )
    catalog.put(Table("web", "clicks", "s3://b/c", "parquet", {"n": "int", "d": "date"}, ("d",)))

    def run(line, exits=0):
        result = CliRunner().invoke(main, ["schema", *line.split(), "--project", str(tmp_path)])
        assert result.exit_code == exits, (result.output, result.exception)
        return json.loads(result.stdout) if "--json" in line else result.output

    return run


def test_history_says_what_each_version_changed(schema):
    assert [v["columns"] for v in schema("history orders --json")["versions"]] == LAYOUTS
    *_, second, third = schema("history --table lake_raw.orders").splitlines()
    assert second.endswith("column rep was added (string)")
    assert third.endswith("column id was retyped from int to double")


@pytest.mark.parametrize(
    ("words", "versions", "changes"),
    [
        ("orders", (2, 3), ["retyped id"]),
        ("orders 1", (1, 3), ["retyped id", "added rep"]),
        ("orders 2 1", (2, 1), ["dropped rep"]),
        ("--table lake_raw.orders 1 2", (1, 2), ["added rep"]),
        ("--table web.clicks", (1, 1), []),
    ],
)
def test_diff_of_any_two_versions(schema, words, versions, changes):
    found = schema(f"diff {words} --json")
    assert (found["from"], found["to"]) == versions
    assert [f"{each['change']} {each['column']}" for each in found["changes"]] == changes


def test_ddl_is_for_the_loaded_table(schema):
    assert schema("ddl orders").startswith('CREATE TABLE "ORDERS" (\n  "ID" ')
    assert '"_row" BIGINT' in schema("ddl orders --dialect redshift --json")["ddl"]


def test_athena_is_never_told_that_other_files_are_parquet(schema):
    delta = schema("ddl orders --dialect athena")
    assert delta.endswith("LOCATION 's3://b/delta/'\nTBLPROPERTIES ('table_type' = 'DELTA');\n")
    assert "--   `id` double" in delta
    parquet = schema("ddl --table web.clicks --dialect athena")
    assert "PARTITIONED BY" in parquet
    assert "LOCATION 's3://b/c/'" in parquet
    text = schema("ddl --table lake_raw.orders --dialect athena")
    assert "PARQUET" not in text and "LazySimpleSerDe" in text and "LOCATION 's3://b/in/'" in text


def test_prune_keeps_the_last_versions(schema):
    assert schema("prune orders --keep 2 --json")["deleted"] == 1
    assert "no version 1. Its versions run from 2 to 3" in schema("diff orders 1", exits=2)


@pytest.mark.parametrize(
    ("line", "text"),
    [
        ("history", "either a feed or --table"),
        ("history orders --table a.b", "either a feed or --table"),
        ("history --table clicks", "DATABASE.TABLE"),
        ("history order", "Did you mean `orders`?"),
        ("history web.clicks", "write --table web.clicks"),
        ("ddl unused", "`lake run unused` makes it"),
        ("prune --table web.nothing --keep 1", "There is no table web.nothing"),
        ("prune orders --keep 0", "--keep"),
        ("diff orders one two", "two version numbers"),
    ],
)
def test_mistakes_are_explained(schema, line, text):
    assert text in schema(line, exits=2)
