import pytest
import sqlglot

from lake_assets.errors import ConfigError
from lake_assets.schema import types
from lake_assets.schema.ddl import DIALECTS, create_table

COLUMNS = {"order": "bigint", "net": "decimal(12,2)", "tags": "array<struct<k:string>>"}


def one_line(sql):
    return " ".join(sql.split())


def test_each_dialect():
    def ddl(dialect):
        return one_line(create_table("db.t", COLUMNS, dialect, "s3://b/it's", ["order", "day"]))

    assert ddl("snowflake") == (
        'CREATE TABLE "DB"."T" ( "ORDER" NUMBER(19,0), "NET" NUMBER(12,2), "TAGS" VARIANT, '
        '"DAY" VARCHAR );'
    )
    assert ddl("redshift") == (
        'CREATE TABLE "db"."t" ( "order" BIGINT, "net" DECIMAL(12,2), "tags" SUPER, '
        '"day" VARCHAR(65535) );'
    )
    assert ddl("athena") == (
        "CREATE EXTERNAL TABLE `db`.`t` ( `net` decimal(12,2), `tags` array<struct<`k`:string>> ) "
        "PARTITIONED BY ( `order` bigint, `day` string ) STORED AS PARQUET "
        "LOCATION 's3://b/it\\'s/';"
    )


@pytest.mark.parametrize("dialect", DIALECTS)
def test_every_type_parses_and_names_stay_names(dialect):
    columns = {f'A"`); {kind.upper()}': kind for kind in types.SCALARS}
    sql = create_table("t", columns, dialect)
    parsed = sqlglot.parse_one(sql, dialect="hive" if dialect == "athena" else dialect)
    assert [column.name for column in parsed.this.expressions] == list(columns)


def test_an_unknown_dialect():
    with pytest.raises(ConfigError, match="Did you mean `redshift`"):
        create_table("t", COLUMNS, "redshif")
