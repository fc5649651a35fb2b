"""A Snowflake connection whose failures are explained without Snowflake's own words."""

import re
import secrets
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from lake_assets.config.project import WarehouseSettings
from lake_assets.errors import ConfigError, ServiceError
from lake_assets.schema.ddl import quote, sql_type
from lake_assets.schema.types import is_nested
from lake_assets.services.warehouse.tables import Rows, Tables

Connect = Callable[[], AbstractContextManager[Any]]

# Without logical types, timestamps are read as bare integers. By default the text `\N` is NULL.
PARQUET = (
    "FILE_FORMAT = (TYPE = PARQUET USE_LOGICAL_TYPE = TRUE USE_VECTORIZED_SCANNER = TRUE "
    "BINARY_AS_TEXT = FALSE NULL_IF = ())"
)
PARQUET_BY_NAME = f"{PARQUET} MATCH_BY_COLUMN_NAME = CASE_INSENSITIVE"
_POSITIONS = "_LAKE_POSITIONS"
_GRANTS_ADVICE = "`lake setup` prints the grants that the role needs"
_ADVICE_BY_ERROR_NUMBER = {
    606: "No virtual warehouse is in use: set `warehouse.warehouse`",
    2003: f"An object is missing or hidden from this role. {_GRANTS_ADVICE}",
    2043: f"An object is missing or hidden from this role. {_GRANTS_ADVICE}",
    3001: f"The role lacks a privilege. {_GRANTS_ADVICE}",
    90105: f"`warehouse.database` is missing or hidden from this role. {_GRANTS_ADVICE}",
    90106: f"`warehouse.schema` is missing or hidden from this role. {_GRANTS_ADVICE}",
}


def import_connector() -> ModuleType:
    try:
        import snowflake.connector
    except ImportError:
        raise ConfigError(
            "`type: snowflake` needs the extra lake-assets[snowflake]. "
            "In a clone: pip install '.[snowflake]'"
        ) from None
    return snowflake.connector


def identifier(name: str) -> str:
    """A name from the settings, which keeps its case only if it is given in double quotes."""
    return name if re.fullmatch(r'"[^"]+"', name) else quote(name, "snowflake")


@contextmanager
def open_session(settings: WarehouseSettings, connect: Connect) -> Iterator["Session"]:
    driver_error = import_connector().Error
    with ExitStack() as stack:
        try:
            connection = stack.enter_context(connect())
        except driver_error as error:
            raise ServiceError(
                f"Could not sign in to Snowflake account {settings.account} as {settings.user} "
                f"(error {error.errno}). Check the network, the account and the user's key"
            ) from None
        except (OSError, ValueError, TypeError):
            if not settings.private_key_path:
                raise
            raise ConfigError(
                f"Could not read {settings.private_key_path} as a PEM private key. "
                "Check `warehouse.private_key_path` and `private_key_password`"
            ) from None
        try:
            yield Session(connection)
        except BaseException:
            # Dagster's resource leaves a connection open after an error, with its locks.
            with suppress(driver_error):
                connection.close()
            raise


class Session(Tables):
    dialect = "snowflake"
    positions = _POSITIONS

    def __init__(self, connection: Any) -> None:
        self.connection = connection

    def run(self, sql: str) -> Rows:
        try:
            with self.connection.cursor() as cursor:
                return list(cursor.execute(sql).fetchall())
        except import_connector().Error as error:
            raise failure(sql.split()[0], error) from None

    def comment(self, table: str) -> str | None:
        rows = self.run(f"SELECT comment FROM information_schema.tables WHERE {self._is(table)}")
        return (rows[0][0] or "") if rows else None

    def has_positions(self) -> bool:
        return self.comment(_POSITIONS) is not None

    def column_types(self, table: str) -> dict[str, str]:
        """Quoted names, and types as `sql_type` spells them."""
        rows = self.run(
            "SELECT column_name, data_type, numeric_precision, numeric_scale "
            f"FROM information_schema.columns WHERE {self._is(table)} ORDER BY ordinal_position"
        )
        return {
            self.name(name): f"NUMBER({p},{s})"
            if kind == "NUMBER"
            else kind.replace("TEXT", "VARCHAR")
            for name, kind, p, s in rows
        }

    def comparable(self, column: str, kind: str) -> str:
        """A missing nested value is SQL's NULL or JSON's, by the form of COPY that loaded it."""
        if is_nested(kind):
            return f"STRIP_NULL_VALUE({self.name(column)})"
        return super().comparable(column, kind)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """No DDL may run inside: it would commit. Only an explicit COMMIT keeps the work."""
        self.run("BEGIN")
        try:
            yield
        finally:
            with suppress(ServiceError):
                self.run("ROLLBACK")

    def upload(self, files: Sequence[Path]) -> str | None:
        """Stages any number of files with one PUT. The stage ends with the session, even one
        that crashes."""
        if not files:
            return None
        stage = temporary_name()
        self.run(f"CREATE TEMPORARY STAGE {stage}")
        with tempfile.TemporaryDirectory() as folder:
            for number, file in enumerate(files):
                Path(folder, f"{number}.parquet").symlink_to(file.resolve())
            pattern = self.text(f"file://{folder}/*.parquet")
            self.run(f"PUT {pattern} @{stage} AUTO_COMPRESS = FALSE")
        return stage

    def copy(self, table: str, stage: str | None, only: Mapping[str, str] | None = None) -> int:
        """Loads a stage's files, or `only` some columns as some types, and counts the rows."""
        if not stage:
            return 0
        source = f"FROM @{stage} {PARQUET_BY_NAME}"
        if only:
            # A field keeps its letter case, and a normalised name holds no quote.
            fields = (f'$1:"{n}"::{sql_type(k, self.dialect)}' for n, k in only.items())
            names = ", ".join(map(self.name, only))
            source = f"({names}) FROM (SELECT {', '.join(fields)} FROM @{stage}) {PARQUET}"
        results = self.run(
            f"COPY INTO {self.name(table)} {source} ON_ERROR = ABORT_STATEMENT PURGE = TRUE"
        )
        # A row a file: name, status, rows parsed, rows loaded. With no file, only a status.
        return sum(int(result[3]) for result in results if len(result) > 1)

    def _is(self, table: str) -> str:
        return f"table_schema = CURRENT_SCHEMA() AND table_name = {self.text(table.upper())}"


def temporary_name() -> str:
    return f"_LAKE_TEMP_{secrets.token_hex(8).upper()}"


def failure(statement: str, error: Any) -> ServiceError:
    query = f", query {error.sfqid}" if error.sfqid else ""
    advice = _ADVICE_BY_ERROR_NUMBER.get(error.errno, "Snowflake's query history has the details")
    return ServiceError(f"{statement} failed in Snowflake (error {error.errno}{query}). {advice}")
