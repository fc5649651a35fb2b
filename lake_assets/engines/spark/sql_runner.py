"""Runs the SQL of whole-delivery measures in Spark, over the rows that the executors hold."""

import pickle
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Any
from uuid import uuid4

import polars as pl
import pyarrow as pa
from py4j.protocol import Py4JError
from pyspark.errors import PySparkException
from pyspark.sql import functions
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

from lake_assets.engines.spark.cluster import Cluster
from lake_assets.engines.spark.session import renew_log_level
from lake_assets.quality.errors import Unmeasurable
from lake_assets.quality.limits import limited
from lake_assets.quality.measuring.retained_rows import RetainedRows
from lake_assets.quality.measuring.sql_runner import LocalSqlRunner, RetainedTable
from lake_assets.quality.sql.quoting import quote_name
from lake_assets.quality.sql.session import run_query
from lake_assets.quality.sql.statements import at_time, may_overflow
from lake_assets.schema.names import DELIVERY, ROW

# These would fail again, so they fail the rule. Anything else is the cluster's fault.
_FAULT_OF_THE_QUERY = re.compile(
    r"SQLSTATE: (?:21|22|42|0A)"  # several rows for one; a bad value; wrong or unsupported SQL
    r"|UNSUPPORTED_DATA_TYPE_FOR_ARROW_CONVERSION"
    r"|\b(?:PatternSyntax|Arithmetic|NumberFormat|DateTime|DateTimeParse)Exception"
)
_SECONDS_TO_START = 10
_ANSI = "spark.sql.ansi.enabled"
_KEY = "c0"
_FALLS = f"""
    select 1 from (
        select {_KEY}, lag({_KEY}) over (partition by {DELIVERY} order by {ROW}) as previous
        from ends
    ) where previous >= {_KEY}"""
_Pick = Callable[[pl.DataFrame], pl.DataFrame]


class SparkSqlRunner:
    """A `SqlRunner` over the retained rows of a `CachedJob`."""

    def __init__(
        self,
        cluster: Cluster,
        blocks: Any,
        empty: RetainedRows,
        now: datetime,
        rows: Mapping[int, int],
    ) -> None:
        """`rows` counts each delivery's."""
        self._cluster, self._blocks, self._empty, self._now = cluster, blocks, empty, now
        self._rows = rows

    def query(
        self, sql: str, tables: Mapping[str, RetainedTable | pl.DataFrame], timed: bool = False
    ) -> pl.DataFrame:
        nothing = LocalSqlRunner([], self._empty, self._now)
        shapes = {
            name: nothing.frame(table) if isinstance(table, RetainedTable) else table.clear()
            for name, table in tables.items()
        }
        for name, table in tables.items():
            if (
                isinstance(table, RetainedTable)
                and table.repeats_only
                and self._rises(table, shapes[name])
            ):
                return pl.DataFrame()
        # Both engines refuse the same queries, such as those that would call Java.
        columns = run_query(sql, shapes, self._now, timed).columns
        with self._cluster.relay.receiving():
            views = {name: self._view(table, shapes[name]) for name, table in tables.items()}
            if timed:
                with self._time_limit(sql, tables):
                    answer = _users_answer(self._cluster.spark, at_time(sql, self._now), views)
            else:
                answer = _answer(self._cluster.spark, sql, views)
        return pl.DataFrame(answer.rename_columns(columns))

    @contextmanager
    def _time_limit(
        self, sql: str, tables: Mapping[str, RetainedTable | pl.DataFrame]
    ) -> Iterator[None]:
        rows = sum(
            sum(self._rows[id] for id in t.deliveries) if isinstance(t, RetainedTable) else t.height
            for t in tables.values()
        )
        context, tag = self._cluster.spark.sparkContext, f"lake-{uuid4()}"
        context.addJobTag(tag)
        try:
            with (
                limited("the SQL", (sql, self._now), rows, overhead=_SECONDS_TO_START) as attempt,
                attempt.watched(partial(context.cancelJobsWithTag, tag), memory=False),
            ):
                yield
        finally:
            context.removeJobTag(tag)

    def _rises(self, table: RetainedTable, shape: pl.DataFrame) -> bool:
        """A key that only counts up has no repeats, which the ends of its blocks can show."""
        if shape.columns != [DELIVERY, _KEY, ROW] or not shape[_KEY].dtype.is_integer():
            return False
        with self._cluster.relay.receiving():
            views = {"ends": self._view(table, shape, _ends)}
            return not _answer(self._cluster.spark, _FALLS, views).num_rows

    def _view(
        self,
        table: RetainedTable | pl.DataFrame,
        shape: pl.DataFrame,
        pick: _Pick = pl.DataFrame.clone,
    ) -> Any:
        schema = from_arrow_schema(_to_arrow(shape).schema)
        layout = to_arrow_schema(schema)
        if isinstance(table, pl.DataFrame):
            return self._cluster.spark.createDataFrame(_to_arrow(table).cast(layout), schema)
        unpack = partial(_unpacked, table, pick, self._empty, self._now, layout)
        relay = self._cluster.relay

        def lake_rows(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for batch in batches:
                for block in batch.column(0):
                    yield from relay.attempt(partial(unpack, block.as_py()))

        wanted = functions.expr(f"array({', '.join(f'{id}L' for id in table.deliveries)})")
        blocks = self._blocks.where(functions.arrays_overlap("deliveries", wanted))
        return blocks.select("pickled").mapInArrow(lake_rows, schema)


def _ends(rows: pl.DataFrame) -> pl.DataFrame:
    """Each delivery's first and last row; or, unless the key rises between them, a row twice."""
    key, delivery = pl.col(_KEY), pl.col(DELIVERY)
    is_first, is_last = (delivery.ne_missing(delivery.shift(step)) for step in (1, -1))
    rises = key.is_not_null() & (is_first | (key > key.shift()))
    if rows.select(rises.fill_null(False).all()).item():
        return rows.filter(is_first | is_last)
    return rows[[0, 0]].fill_null(0)


def _users_answer(spark: Any, sql: str, views: Mapping[str, Any]) -> pa.Table:
    """With ANSI mode off an integer wraps around in silence, so arithmetic is tried with it on."""
    if may_overflow(sql):
        spark.conf.set(_ANSI, "true")
        try:
            _answer(spark, sql, views)
        except Unmeasurable as problem:
            if "ARITHMETIC_OVERFLOW" in str(problem):
                raise Unmeasurable("the SQL failed on some value: a number overflowed") from None
        finally:
            spark.conf.set(_ANSI, "false")
    return _answer(spark, sql, views)


def _answer(spark: Any, sql: str, views: Mapping[str, Any]) -> pa.Table:
    renew_log_level(spark)
    try:
        for name, view in views.items():
            view.createOrReplaceTempView(quote_name(name))
        return spark.sql(sql).toArrow()
    except (Py4JError, PySparkException) as error:
        if not (fault := _FAULT_OF_THE_QUERY.search(str(error))):
            raise
        kind = error.getCondition() if isinstance(error, PySparkException) else None
        raise Unmeasurable(f"the SQL failed in Spark, with {kind or fault[0]}") from None
    finally:
        for name in views:
            spark.catalog.dropTempView(quote_name(name))


def _to_arrow(frame: pl.DataFrame) -> pa.Table:
    textual = frame.with_columns(pl.selectors.by_dtype(pl.Null).cast(pl.String))
    return textual.to_arrow(compat_level=pl.CompatLevel.oldest())


def _unpacked(
    table: RetainedTable,
    pick: _Pick,
    empty: RetainedRows,
    now: datetime,
    layout: pa.Schema,
    block: bytes,
) -> list[pa.RecordBatch]:
    # A value may be repeated in another block.
    rows = LocalSqlRunner([pickle.loads(block)], empty, now).frame(
        replace(table, repeats_only=False)
    )
    return _to_arrow(pick(rows)).cast(layout).to_batches()
