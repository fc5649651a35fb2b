"""Spark SQL over one row at a time, for a feed's `derive` and `where`."""

from collections.abc import Mapping
from datetime import UTC, datetime

import polars as pl

from lake_assets.errors import ConfigError, DataError
from lake_assets.quality.errors import Unmeasurable
from lake_assets.schema.field_paths import column_of
from lake_assets.schema.names import normalise


def columns_read(expression: str) -> frozenset[str]:
    """Returns the normalised column names. Raises `ConfigError` unless it reads one row."""
    return frozenset(map(column_of, paths_read(expression)))


def paths_read(expression: str) -> frozenset[str]:
    """As `columns_read`, but gives `customer.id` where only that field of a column is read."""
    from lake_assets.quality.sql.statements import column_identifiers, parse_expression

    try:
        tree = parse_expression(expression)
    except Unmeasurable as problem:
        raise ConfigError(f"`{expression}`: {problem}") from None
    paths = set()
    for table, name in column_identifiers(tree):
        parts = getattr(name.parent, "parts", [name])[1 if table else 0 :]
        paths.add(".".join(normalise(part.name) for part in parts if part.name != "*"))
    return frozenset(paths)


class RowSql:
    """Named expressions, each of which may use those before it. Thread-safe and picklable."""

    def __init__(
        self,
        expressions: Mapping[str, str],
        columns: Mapping[str, str],
        aliases: Mapping[str, str] = {},
        now: datetime | None = None,
    ) -> None:
        self.types: dict[str, str] = {}
        self._steps = []
        now = now or datetime.now(UTC)
        for name, text in expressions.items():
            from lake_assets.quality.sql.expression import RowExpression

            try:
                step = RowExpression(text, {**columns, **self.types}, aliases, now)
            except Unmeasurable as problem:
                raise DataError(f"`{text}`: {problem}") from None
            self._steps.append((name, text, step))
            self.types[name] = step.type

    def apply(self, block: pl.DataFrame) -> pl.DataFrame:
        """The block, with a column added or replaced for each expression."""
        for name, text, step in self._steps:
            try:
                block = block.with_columns(step.evaluate(block).alias(name))
            except Unmeasurable as problem:
                raise DataError(f"`{text}`: {problem}") from None
        return block
