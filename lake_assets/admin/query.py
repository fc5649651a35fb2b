"""SQL over the Delta tables."""

import re
from typing import Any

import duckdb

from lake_assets import duckdb_connection
from lake_assets.errors import ConfigError, ServiceError
from lake_assets.pipeline.publish.delta_table import DeltaTable
from lake_assets.services.connect import Services


def query_delta(services: Services, sql: str) -> tuple[list[str], list[tuple[Any, ...]]]:
    """Returns the column names and rows of a DuckDB query. Tables are named as feeds."""
    feeds, words = services.project.feed_names, set(re.findall(r"\w+", sql.lower()))
    names = [name for feed in feeds for name in (feed, f"{feed}_history")]
    empty = []
    with duckdb_connection.connect() as connection:
        for name in (name for name in names if name in words or "tables" in words):
            if (table := DeltaTable(services.storage, name)).exists:
                connection.register(name, table.dataset())
            elif name in feeds:
                empty.append(name)
        try:
            result = connection.execute(sql)
            return [column[0] for column in result.description or ()], result.fetchall()
        except duckdb.CatalogException as error:
            if empty:
                raise ConfigError(
                    f"{empty[0]} has loaded nothing yet, so it has no table."
                ) from None
            raise ConfigError(f"{error}\nFeeds: {', '.join(feeds)}") from None
        except duckdb.IOException as error:
            raise ServiceError(str(error)) from None
        except duckdb.Error as error:
            raise ConfigError(str(error)) from None
