"""The `spark` group: the Spark engine against a hand-written PySpark job."""

import sys
from pathlib import Path

import polars as pl

from benchmarks import data
from benchmarks.harness import Bench, Row
from benchmarks.outputs import Expected
from benchmarks.timing import Timing, medians, timed
from benchmarks.versus import compared

MASTER = "local[2]"
ROWS = 5_000_000


def on_spark(bench: Bench, rows: int) -> Timing:
    project = bench.project(data.KEYED_FEED, engine={"type": "spark", "master": MASTER})
    project.drop(data.orders_csv(rows), "1.csv")
    timing = project.lake("run")
    Expected(map(data.masked, data.order_chunks(rows))).check("Lake Assets", project.delta())
    return timing


def by_hand(bench: Bench, rows: int) -> Timing:
    script, out = Path(__file__).with_name("spark_peer.py"), bench.empty("peer") / "orders"
    timing = timed([sys.executable, script, data.orders_csv(rows), out, MASTER], out.parent)
    written = pl.scan_parquet(out / "*.parquet").collect_batches()
    Expected(map(data.masked, data.order_chunks(rows))).check("PySpark", written)
    return timing


def spark(bench: Bench) -> list[Row]:
    table = []
    for rows, goals in ((bench.size(ROWS // 10), ()), (bench.size(ROWS), (1, 2))):
        sides = (lambda n=rows, side=side: side(bench, n) for side in (on_spark, by_hand))
        row = compared(f"{rows:,} rows", "PySpark", *medians(bench.repeat, *sides), *goals)
        # The JVM and its workers do the work, and their CPU time is not seen from here.
        table.append({name: cell for name, cell in row.items() if "CPU" not in name})
    return table


CASES = {"spark": spark}
