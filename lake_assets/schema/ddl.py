"""Glue types and column names as other SQL dialects write them."""

from collections.abc import Mapping, Sequence

from lake_assets.errors import ConfigError, did_you_mean
from lake_assets.schema import types

DIALECTS = ("snowflake", "redshift", "athena")

# Only the types that a dialect spells differently from Glue. Athena has none.
_SCALARS = {
    "duckdb": {"string": "VARCHAR", "binary": "BLOB", "timestamp": "TIMESTAMPTZ"},
    "redshift": {
        "tinyint": "SMALLINT",
        "int": "INTEGER",
        "float": "REAL",
        "double": "DOUBLE PRECISION",
        "string": "VARCHAR(65535)",
        "binary": "VARBYTE",
        "timestamp": "TIMESTAMPTZ",
    },
    "snowflake": {
        **{name: f"NUMBER({digits},0)" for name, digits in types.INTEGER_DIGITS.items()},
        "double": "FLOAT",
        "string": "VARCHAR",
        "timestamp": "TIMESTAMP_LTZ",
    },
}
_SEMI_STRUCTURED = {"redshift": "SUPER", "snowflake": "VARIANT"}


def quote(name: str, dialect: str) -> str:
    """Returns a quoted name. Snowflake's are upper case, so that its users need no quotes."""
    mark = "`" if dialect == "athena" else '"'
    name = name.upper() if dialect == "snowflake" else name
    return mark + name.replace(mark, mark * 2) + mark


def literal(text: str, dialect: str) -> str:
    if dialect == "duckdb":
        return "'" + text.replace("'", "''") + "'"
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"


def sql_type(kind: str, dialect: str) -> str:
    if dialect == "snowflake" and types.decimal_shape(kind):
        return kind.replace("decimal", "NUMBER")
    if not types.is_nested(kind):
        return kind if dialect == "athena" else _SCALARS[dialect].get(kind, kind.upper())
    if dialect in _SEMI_STRUCTURED:
        return _SEMI_STRUCTURED[dialect]
    if element := types.element_type(kind):
        inner = sql_type(element, dialect)
        return f"array<{inner}>" if dialect == "athena" else f"{inner}[]"
    if value := types.value_type(kind):
        inner = sql_type(value, dialect)
        return types.map_of(inner) if dialect == "athena" else f"MAP(VARCHAR, {inner})"
    if not (fields := types.struct_fields(kind)):
        return kind  # such as a map of numbers, in a table that something else made
    if dialect == "athena":
        return types.struct_of({quote(n, dialect): sql_type(k, dialect) for n, k in fields.items()})
    return f"STRUCT({', '.join(column_definitions(fields, dialect))})"


def column_definitions(columns: Mapping[str, str], dialect: str) -> list[str]:
    return [f"{quote(name, dialect)} {sql_type(kind, dialect)}" for name, kind in columns.items()]


def create_table(
    table_name: str,
    columns: Mapping[str, str],
    dialect: str,
    location: str | None = None,
    partition_keys: Sequence[str] = (),
    stored_as: str = "STORED AS PARQUET",
) -> str:
    """Returns CREATE TABLE. `table_name` may be `database.table`.

    Only Athena has a location, a format and partitions. A partition key that is not among `columns`
    is text.
    """
    if dialect not in DIALECTS:
        hint = did_you_mean(dialect, DIALECTS)
        raise ConfigError(f"DDL is written for {', '.join(DIALECTS)}, not `{dialect}`.{hint}")
    name = ".".join(quote(part, dialect) for part in table_name.split("."))
    partitions = {key: columns.get(key, "string") for key in partition_keys}
    if dialect != "athena":
        return f"CREATE TABLE {name} {_column_list({**columns, **partitions}, dialect)};"
    stored = {column: kind for column, kind in columns.items() if column not in partitions}
    clauses = [f"CREATE EXTERNAL TABLE {name} {_column_list(stored, dialect)}"]
    if partitions:
        clauses.append(f"PARTITIONED BY {_column_list(partitions, dialect)}")
    clauses.append(stored_as)
    if location:
        clauses.append(f"LOCATION {literal(location.rstrip('/') + '/', dialect)}")
    return "\n".join(clauses) + ";"


def _column_list(columns: Mapping[str, str], dialect: str) -> str:
    return "(\n  " + ",\n  ".join(column_definitions(columns, dialect)) + "\n)"
