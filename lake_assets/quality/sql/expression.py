"""A Spark SQL expression over one row at a time."""

from collections.abc import Mapping
from datetime import datetime

import polars as pl

from lake_assets.quality.errors import Unmeasurable
from lake_assets.quality.inputs import NameResolver
from lake_assets.quality.sql.session import run_query
from lake_assets.quality.sql.statements import ONE_ROW_AT_A_TIME, PRIMARY, resolve_expression
from lake_assets.schema.dtypes import from_polars, polars_schema, to_polars

_FILLER = "#filler"


class RowExpression:
    """A compiled Spark SQL expression that gives one value for each row.

    Raises `Unmeasurable` when it cannot run on such columns, or is not of the wanted type.
    """

    def __init__(
        self,
        text: str,
        columns: Mapping[str, str],
        aliases: Mapping[str, str],
        now: datetime,
        wanted: str | None = None,
    ) -> None:
        respelled, self.columns = resolve_expression(text, NameResolver(columns, aliases))
        self._sql, self._now = f"select ({respelled}\n) as value from {PRIMARY}", now
        nothing = pl.DataFrame(schema=polars_schema({name: columns[name] for name in self.columns}))
        answer = self._run(nothing)
        if len(answer):
            raise Unmeasurable(ONE_ROW_AT_A_TIME)
        self._nothing = answer
        self.type = from_polars(answer.dtype)
        if isinstance(answer.dtype, pl.Map) and answer.dtype.key != pl.String:
            raise Unmeasurable("the keys of a map must be text")
        if wanted and self.type != wanted:
            raise Unmeasurable(f"`{text}` gives {self.type}, not {wanted}")

    def _run(self, block: pl.DataFrame) -> pl.Series:
        read = [block.get_column(name) for name in self.columns]
        table = pl.DataFrame(read or [pl.repeat(True, block.height, eager=True).alias(_FILLER)])
        return run_query(self._sql, {PRIMARY: table}, self._now, timed=True).to_series()

    def evaluate(self, block: pl.DataFrame) -> pl.Series:
        values = self._run(block) if block.height else self._nothing
        return values.cast(to_polars(self.type))
