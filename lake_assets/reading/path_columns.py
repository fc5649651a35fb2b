"""Columns that a file's path gives it: its `k=v` folders, and the groups of `source.name`."""

import re
from urllib.parse import unquote

from lake_assets.errors import Unreadable
from lake_assets.schema.names import normalise

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def partition_values(relative_name: str) -> dict[str, str | None]:
    """Returns the `k=v` folders of a path such as `year=2024/eu/part.csv`."""
    values: dict[str, str | None] = {}
    for folder in relative_name.split("/")[:-1]:
        key, equals, value = folder.partition("=")
        if equals and (name := normalise(unquote(key))):
            values[name] = None if value in ("", _HIVE_NULL) else unquote(value)
    return values


def path_columns(relative_name: str, pattern: str | None) -> dict[str, str | None]:
    """Returns the values of the path's folders, and of the pattern's named groups."""
    found = re.search(pattern, relative_name) if pattern else None
    groups = found.groupdict().items() if found else ()
    return partition_values(relative_name) | {normalise(k): text or None for k, text in groups}


def name_columns(pattern: str | None) -> list[str]:
    """Returns the columns that a `source.name` pattern gives."""
    return [normalise(group) for group in re.compile(pattern).groupindex] if pattern else []


def refuse_other_name(relative_name: str, pattern: str | None) -> None:
    if pattern and not re.search(pattern, relative_name):
        raise Unreadable(
            f"its name does not match source.name, so it has no {name_columns(pattern)[0]}. Rename "
            "it, correct that pattern, or leave such files out with source.pattern"
        )
