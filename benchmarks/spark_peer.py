"""A plain PySpark job: read orders, test the ten rules, mask two columns, write Parquet.

python spark_peer.py CSV OUT MASTER
"""

import sys

from pyspark.sql import SparkSession
from pyspark.sql import functions as f

SCHEMA = """order_id bigint, customer_id bigint, ordered_at timestamp, status string,
    country string, sku string, quantity bigint, amount double, discount double, email string,
    ssn string, note string"""
ROW_RULES = [
    "order_id is not null",
    "customer_id is not null",
    "ordered_at is not null",
    "status in ('new', 'paid', 'shipped', 'returned')",
    "length(country) = 2",
    "sku rlike '^SKU-[0-9]{5}$'",
    "quantity > 0 and quantity < 100",
    "amount > 0",
    "discount <= 0.5",
    "email is not null",
]


def main(csv: str, out: str, master: str) -> None:
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.sql.session.timeZone": "UTC",
    }
    spark = SparkSession.builder.master(master).config(map=settings).getOrCreate()
    orders = spark.read.csv(
        csv, SCHEMA, header=True, mode="FAILFAST", timestampFormat="yyyy-MM-dd HH:mm:ss"
    )
    rows, *passed = orders.agg(
        f.count("*"),
        f.count_distinct("order_id"),
        *(f.count_if(f.expr(rule)) for rule in ROW_RULES),
    ).first()
    if any(count != rows for count in passed):
        sys.exit("a rule failed")
    masks = {name: f.when(f.col(name).isNotNull(), "*" * 10) for name in ("email", "ssn")}
    orders.withColumns(masks).write.parquet(out, compression="snappy")
    spark.stop()


if __name__ == "__main__":
    main(*sys.argv[1:])
