"""The DuckDB that runs rules' SQL. It sees the frames that it is handed, and nothing else."""

import re
import threading
from collections.abc import Mapping
from datetime import datetime
from functools import cache, lru_cache
from inspect import Parameter, Signature
from typing import Any
from weakref import WeakValueDictionary

import duckdb
import polars as pl

from lake_assets.duckdb_connection import connect
from lake_assets.quality.errors import Unmeasurable
from lake_assets.quality.limits import LimitedRun, OverLimit, limited, memory_limit, out_of_memory
from lake_assets.quality.sql.macros import MACROS
from lake_assets.quality.sql.regexes import PYTHON_FUNCTIONS
from lake_assets.quality.sql.size_limits import fits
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
_OUT_OF_MEMORY = re.compile(r"(got external error: )?(Out of Memory Error|.{0,20}std::bad_alloc)")
_PYTHON_FUNCTIONS: dict[str, tuple[Any, list[str], str]] = {
    **{name: (run, ["VARCHAR"] * 3, kind) for name, (run, kind) in PYTHON_FUNCTIONS.items()},
    "lake_fits": (fits, ["DOUBLE"], "BOOLEAN"),
}
# DuckDB calls Python on its own threads, so a query tells its functions which attempt it is.
_attempts: WeakValueDictionary[int, LimitedRun] = WeakValueDictionary()
_Shapes = tuple[tuple[str, tuple[tuple[str, str], ...]], ...]


class _Stream:
    """Hands a frame over by Arrow's C interface, which spares importing PyArrow."""

    def __init__(self, frame: pl.DataFrame) -> None:
        naive = pl.selectors.datetime().dt.replace_time_zone(None)
        frame = frame.with_columns(naive, pl.selectors.by_dtype(pl.Null).cast(pl.String))
        # A series goes over chunk by chunk, where a frame would first be copied into one.
        self._rows = frame.to_struct()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._rows.__arrow_c_stream__(requested_schema)


@cache
def _memory_limit() -> int:
    """For all queries together."""
    return memory_limit()


@cache
def _database() -> duckdb.DuckDBPyConnection:
    connection = connect()
    macros = [f"create macro spark_{head} as {body}" for head, body in MACROS.items()]
    settings = (f"memory_limit = '{_memory_limit()}B'", *_SETTINGS)
    connection.execute(";".join(macros + [f"set global {setting}" for setting in settings]))
    return connection


@cache
def _add_python_function(name: str) -> None:
    function, takes, returns = _PYTHON_FUNCTIONS[name]

    def within_limits(*arguments: Any) -> Any:
        *arrays, attempts = arguments
        attempt = _attempts[attempts[0].as_py()] if len(attempts) else LimitedRun()
        with attempt.current():
            return function(*arrays)

    kinds: Any = [duckdb.sqltype(kind) for kind in (*takes, "UBIGINT")]
    # DuckDB counts the parameters.
    parameters = [Parameter(f"p{i}", Parameter.POSITIONAL_ONLY) for i in range(len(kinds))]
    within_limits.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    arrow: Any = "arrow"
    _database().create_function(name, within_limits, kinds, duckdb.sqltype(returns), type=arrow)


@lru_cache(maxsize=4096)
def _translated(sql: str, shapes: _Shapes, now: datetime) -> str:
    return to_duckdb(sql, {table: dict(columns) for table, columns in shapes}, now)


def _execute(sql: str, tables: Mapping[str, pl.DataFrame], attempt: LimitedRun) -> pl.DataFrame:
    python_functions = [name for name in _PYTHON_FUNCTIONS if name in sql.lower()]
    with _SETUP:
        for name in python_functions:
            _add_python_function(name)
        cursor = _database().cursor()
    with cursor, attempt.watched(cursor.interrupt):
        if python_functions:
            _attempts[id(attempt)] = attempt
            cursor.execute(f"set variable attempt = {id(attempt)}")
        for name, frame in tables.items():
            cursor.register(TABLE_PREFIX + name, _Stream(frame))
        try:
            relation = cursor.sql(sql)
            if any("INTERVAL" in str(kind) for kind in relation.types):
                raise Unmeasurable("the SQL gives an interval; use datediff() or unix_timestamp()")
            answer = pl.DataFrame(relation)
        except (*_FAILURES, MemoryError) as error:
            if isinstance(error, MemoryError) or _OUT_OF_MEMORY.match(str(error)):
                raise OverLimit(out_of_memory(_memory_limit())) from None
            raise
    return answer.with_columns(pl.selectors.datetime().dt.replace_time_zone("UTC"))


def run_query(
    sql: str, tables: Mapping[str, pl.DataFrame], now: datetime, timed: bool = False
) -> pl.DataFrame:
    """Runs a Spark query, within the memory limit. Safe to call from several threads at once."""
    shapes = tuple((table, tuple(glue_schema(frame).items())) for table, frame in tables.items())
    translated = _translated(sql, shapes, now)
    if not timed:
        return _answer(translated, tables, LimitedRun())
    rows = sum(frame.height for frame in tables.values())
    size = sum(int(frame.estimated_size()) for frame in tables.values())
    with limited("the SQL", (sql, now), rows, size) as attempt:
        return _answer(translated, tables, attempt)


def _answer(sql: str, tables: Mapping[str, pl.DataFrame], attempt: LimitedRun) -> pl.DataFrame:
    try:
        return _execute(sql, tables, attempt)
    except _FAILURES:
        pass
    # An error can quote a cell. One that also arises without any rows has none to quote.
    try:
        _execute(sql, {name: frame.clear() for name, frame in tables.items()}, attempt)
    except _FAILURES as error:
        reason = re.sub(r"^[\w ]+ Error: |spark_|#", "", str(error).partition("\n")[0])
        raise Unmeasurable(f"the SQL cannot run: {reason[:200]}") from None
    raise Unmeasurable(
        "the SQL failed on some value: types clashed, a number overflowed, a subquery gave "
        "several rows, or a pattern was not valid"
    )
