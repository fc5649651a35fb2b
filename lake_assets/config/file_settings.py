"""How to read one file outside a project, for `lake add` and `lake check`."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from lake_assets.config.feed import FeedSettings
from lake_assets.errors import ConfigError
from lake_assets.reading.inputs import Expectation, Input
from lake_assets.reading.scan import local_input
from lake_assets.reading.settings import ReadSettings


def file_settings(source: Mapping[str, Any], columns: Mapping[str, Any]) -> FeedSettings:
    """Returns the reading part of a feed file, validated. Raises `ConfigError`."""
    if others := sorted(source.keys() - ReadSettings.__dataclass_fields__.keys()):
        raise ConfigError(f"{others[0]}: this is not a setting for reading one file")
    try:
        return FeedSettings.model_validate({"source": source, "columns": columns, "load": "append"})
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])).removeprefix("source").lstrip(".")
        problem = first["msg"].removeprefix("Value error, ")
        raise ConfigError(f"{where}: {problem}" if where else problem) from None


def input_under(settings: FeedSettings, path: Path) -> tuple[Input, Expectation]:
    """Returns what a scan needs to read a local file under those settings."""
    declared = {name: column.type for name, column in settings.columns.items() if column.type}
    aliases = {a: name for name, column in settings.columns.items() for a in column.aliases}
    source = replace(
        local_input(path, settings.source),
        positions=settings.positions,
        optional=settings.optional_columns,
    )
    known = frozenset(settings.columns)
    return source, Expectation(
        declared, aliases=aliases, known=known, formats=settings.column_formats
    )
