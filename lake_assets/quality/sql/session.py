"""The DuckDB that runs rules' SQL. It sees the frames that it is handed, and nothing else."""

import re
import threading
from collections.abc import Mapping
from datetime import datetime
from functools import cache, lru_cache
from typing import Any

import duckdb
import polars as pl

from lake_assets.duck import connect
from lake_assets.quality.findings import Unmeasurable
from lake_assets.quality.sql.macros import MACROS
from lake_assets.quality.sql.regexes import PYTHON_FUNCTIONS
from lake_assets.quality.sql.translate import TABLE_PREFIX, to_duckdb
from lake_assets.schema.dtypes import glue_schema

_SETUP = threading.Lock()
_SETTINGS = (
    "TimeZone = 'UTC'",
    "lambda_syntax = 'ENABLE_SINGLE_ARROW'",  # which SQLGlot writes
    "enable_external_access = false",
    "lock_configuration = true",
)
_FAILURES = (duckdb.Error, pl.exceptions.PolarsError, pl.exceptions.PanicException)
_Shapes = tuple[tuple[str, tuple[tuple[str, str], ...]], ...]


class _Stream:
    """Hands a frame over by Arrow's C interface, which spares importing PyArrow."""

    def __init__(self, frame: pl.DataFrame) -> None:
        naive = pl.selectors.datetime().dt.replace_time_zone(None)
        self._frame = frame.with_columns(naive, pl.selectors.by_dtype(pl.Null).cast(pl.String))

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._frame.__arrow_c_stream__(requested_schema)


@cache
def _database() -> duckdb.DuckDBPyConnection:
    connection = connect()
    macros = [f"create macro spark_{head} as {body}" for head, body in MACROS.items()]
    connection.execute(";".join(macros + [f"set global {setting}" for setting in _SETTINGS]))
    return connection


@cache
def _add_python_function(name: str) -> None:
    function, returns = PYTHON_FUNCTIONS[name]
    texts: Any = [duckdb.sqltype("VARCHAR")] * 3
    kind: Any = "arrow"
    _database().create_function(name, function, texts, duckdb.sqltype(returns), type=kind)


@lru_cache(maxsize=4096)
def _translated(sql: str, shapes: _Shapes, now: datetime) -> str:
    return to_duckdb(sql, {table: dict(columns) for table, columns in shapes}, now)


def _execute(sql: str, tables: Mapping[str, pl.DataFrame]) -> pl.DataFrame:
    with _SETUP:
        for name in PYTHON_FUNCTIONS:
            if name in sql.lower():
                _add_python_function(name)
        cursor = _database().cursor()
    with cursor:
        for name, frame in tables.items():
            cursor.register(TABLE_PREFIX + name, _Stream(frame))
        relation = cursor.sql(sql)
        if any("INTERVAL" in str(kind) for kind in relation.types):
            raise Unmeasurable("the SQL gives an interval; use datediff() or unix_timestamp()")
        answer = pl.DataFrame(relation)
    return answer.with_columns(pl.selectors.datetime().dt.replace_time_zone("UTC"))


def run_query(sql: str, tables: Mapping[str, pl.DataFrame], now: datetime) -> pl.DataFrame:
    """Runs a Spark query. Safe to call from several threads at once."""
    shapes = tuple((table, tuple(glue_schema(frame).items())) for table, frame in tables.items())
    translated = _translated(sql, shapes, now)
    try:
        return _execute(translated, tables)
    except _FAILURES:
        pass
    # An error can quote a cell. One that also arises without any rows has none to quote.
    try:
        _execute(translated, {name: frame.clear() for name, frame in tables.items()})
    except _FAILURES as error:
        reason = re.sub(r"^[\w ]+ Error: |spark_|#", "", str(error).partition("\n")[0])
        raise Unmeasurable(f"the SQL cannot run: {reason[:200]}") from None
    raise Unmeasurable(
        "the SQL failed on some value: types clashed, a number overflowed, a subquery gave "
        "several rows, a pattern took too long, or memory ran out"
    )
