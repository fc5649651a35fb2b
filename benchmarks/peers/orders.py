"""The ten rules of benchmarks/data.py in pandera, on Polars. As a script, it checks a file."""

import json
import sys

import pandera.polars as pa
import polars as pl

TYPES = {
    "order_id": pl.Int64,
    "customer_id": pl.Int64,
    "ordered_at": pl.Datetime("us"),
    "status": pl.String,
    "country": pl.String,
    "sku": pl.String,
    "quantity": pl.Int64,
    "amount": pl.Float64,
    "discount": pl.Float64,
    "email": pl.String,
    "ssn": pl.String,
    "note": pl.String,
}
SCHEMA = pa.DataFrameSchema(
    {
        "order_id": pa.Column(unique=True),
        "customer_id": pa.Column(),
        "ordered_at": pa.Column(),
        "status": pa.Column(checks=pa.Check.isin(["new", "paid", "shipped", "returned"])),
        "country": pa.Column(checks=pa.Check.str_length(2, 2)),
        "sku": pa.Column(checks=pa.Check.str_matches(r"^SKU-[0-9]{5}$")),
        "quantity": pa.Column(checks=pa.Check.in_range(1, 99)),
        "amount": pa.Column(checks=pa.Check.gt(0)),
        "discount": pa.Column(checks=pa.Check.le(0.5)),
        "email": pa.Column(),
    }
)


def read_valid(path) -> pl.DataFrame:
    return SCHEMA.validate(pl.read_csv(path, schema=TYPES), lazy=True)


if __name__ == "__main__":
    try:
        read_valid(sys.argv[1])
        print("[]")
    except pa.errors.SchemaErrors as errors:
        print(json.dumps(errors.failure_cases["column"].unique().to_list()))
