import itertools
import secrets

import polars as pl
import pytest
import yaml

from lake_assets.config.loading import Project
from lake_assets.schema.dtypes import polars_schema
from lake_assets.services.warehouse import WarehouseChange


@pytest.fixture
def project_with(tmp_path):
    def make(settings):
        (tmp_path / "lake.yaml").write_text(yaml.safe_dump({"warehouse": settings}))
        return Project(tmp_path)

    return make


@pytest.fixture
def snowflake_settings(snowflake):
    return snowflake | {"schema": f"S{secrets.token_hex(4)}"}


@pytest.fixture
def step(tmp_path):
    """Builds the load that takes `orders` one position on, with a file for each list of rows."""
    folder = tmp_path / "it's [a] k=v *"
    folder.mkdir()
    numbers = itertools.count()

    def write(rows, columns):
        path = folder / f"{next(numbers)}.parquet"
        # By column, since Polars builds NULL from a map that is given in a row.
        values = {name: [row[i] for row in rows] for i, name in enumerate(columns)}
        pl.DataFrame(values, schema=polars_schema(columns)).write_parquet(path)
        return path

    def make(after, *files, columns=None, delete=None, **settings):
        columns = columns or {"id": "bigint", "name": "string"}
        if delete is not None:
            key = settings.setdefault("key", ["id"])
            settings["delete_keys"] = [write(delete, {name: columns[name] for name in key})]
        defaults = {
            "table": "orders",
            "owner": "ledger/orders",
            "position": after + 1,
            "rows": sum(map(len, files)),
        }
        # Short rows make a file that lacks the last columns.
        paths = [write(rows, dict(list(columns.items())[: len(rows[0])])) for rows in files]
        return WarehouseChange(columns=columns, after=after, files=paths, **defaults | settings)

    return make
