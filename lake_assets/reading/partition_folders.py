"""Columns that a file's folders give it."""

from urllib.parse import unquote

from lake_assets.schema.names import normalise

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def partition_values(relative_name: str) -> dict[str, str | None]:
    """The `k=v` folders of a path such as `year=2024/eu/part.csv`."""
    values: dict[str, str | None] = {}
    for folder in relative_name.split("/")[:-1]:
        key, equals, value = folder.partition("=")
        if equals and (name := normalise(unquote(key))):
            values[name] = None if value in ("", _HIVE_NULL) else unquote(value)
    return values
