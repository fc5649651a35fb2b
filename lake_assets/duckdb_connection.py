"""The one way this package opens DuckDB."""

from typing import Any

import duckdb


def connect(database: str = ":memory:", *, read_only: bool = False) -> duckdb.DuckDBPyConnection:
    """A UTC connection that downloads nothing and, in memory, never spills rows to disk."""
    config: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "python_enable_replacements": False,
    }
    if database == ":memory:":
        config["temp_directory"] = ""
    connection = duckdb.connect(database, read_only=read_only, config=config)
    connection.execute("SET TimeZone = 'UTC'")
    return connection
