"""The `shapes` group: Lake Assets alone, on data and feeds unlike those of the comparison."""

import gzip
import hmac
import itertools
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import polars as pl

from benchmarks import data
from benchmarks.cloud import client
from benchmarks.harness import MASK_KEY, Bench, Row
from benchmarks.outputs import Expected, delta_rows, upserted
from benchmarks.timing import Timing, medians
from lake_assets.stand_ins import local_aws

ROWS = 1_000_000
Frames = list[pl.DataFrame]
ID = pl.col("order_id")
WIDTHS = {
    "order_id": 8,
    "customer_id": 7,
    "ordered_at": 19,
    "status": 8,
    "country": 2,
    "sku": 9,
    "quantity": 3,
    "amount": 7,
    "discount": 4,
    "email": 24,
    "ssn": 11,
    "note": 20,
}


def plain(rows: int) -> Frames:
    return [data.orders(range(rows))]


def wide(rows: int) -> Frames:
    frame = data.orders(range(rows))
    kinds = ["customer_id", "amount", "status", "sku", "ordered_at"]
    more = (pl.col(kinds[n % 5]).shuffle(n).alias(f"extra_{n}") for n in range(500 - frame.width))
    return [frame.with_columns(more)]


def long_text(rows: int) -> Frames:
    line = pl.format('Parcel {}, marked "{}", was left with a neighbour.\n', "sku", "note")
    return [data.orders(range(rows)).with_columns(note=pl.concat_str([line] * 16))]


def some_bad(rows: int) -> Frames:
    amount = pl.when(ID % 100 == 0).then(-1.0).otherwise("amount")
    return [data.orders(range(rows)).with_columns(amount=amount)]


def string_keys(rows: int) -> Frames:
    """Unique and in no order, as UUIDs are."""
    key = pl.format("ord-{}-{}", ID.shuffle(0) + 10**9, "sku")
    return [data.orders(range(rows)).with_columns(order_id=key)]


def then_changes(rows: int) -> Frames:
    base = rows * 4 // 5
    return [data.orders(range(base)), data.orders(range(0, base, 4), seed=1)]


def then_operations(rows: int) -> Frames:
    base, changes = then_changes(rows)
    op = pl.when(ID % 5 == 0).then(pl.lit("D")).otherwise(pl.lit("U"))
    return [base.with_columns(op=pl.lit("I")), changes.with_columns(op=op)]


def all_rows(frames: Frames) -> pl.DataFrame:
    return data.masked(pl.concat(frames))


def newest(frames: Frames) -> pl.DataFrame:
    return all_rows(list(upserted(frames[:1], frames[1])))


def hashed(frames: Frames) -> pl.DataFrame:
    def digests(column: pl.Series) -> pl.Series:
        key = MASK_KEY.encode()
        return pl.Series(
            column.name, [hmac.digest(key, v.encode(), "sha256").hex() for v in column]
        )

    return frames[0].with_columns(digests(frames[0][column]) for column in data.MASKS)


def write_gzip(frame: pl.DataFrame, path: Path) -> None:
    path.write_bytes(gzip.compress(data.write_csv(frame, None).encode(), compresslevel=6))


def write_zip(frame: pl.DataFrame, path: Path) -> None:
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("orders.csv", data.write_csv(frame, None))


def write_fixed_width(frame: pl.DataFrame, path: Path) -> None:
    text = frame.with_columns(pl.col("ordered_at").dt.to_string("%Y-%m-%d %H:%M:%S"))
    fields = (pl.col(name).cast(pl.String).str.pad_end(width) for name, width in WIDTHS.items())
    text.select(pl.concat_str(fields)).write_csv(path, include_header=False, quote_style="never")


def fixed_width_columns() -> dict:
    ends = itertools.accumulate(WIDTHS.values())
    return {
        name: {"at": f"{end - width + 1}-{end}"}
        for (name, width), end in zip(WIDTHS.items(), ends, strict=True)
    }


def write_xlsx(frame: pl.DataFrame, path: Path) -> None:
    with path.open("wb") as file:
        frame.with_columns(pl.col("ordered_at").dt.replace_time_zone(None)).write_excel(file)


@dataclass(frozen=True)
class Shape:
    work: str
    deliveries: Callable[[int], Frames] = plain
    rows: int = ROWS
    suffix: str = "csv"
    write: Callable[[pl.DataFrame, Path], object] = data.write_csv
    feed: dict = field(default_factory=dict)
    table: Callable[[Frames], pl.DataFrame] = all_rows


SHAPES = {
    "plain": Shape("Plain CSV"),
    "wide": Shape("500 columns", wide, ROWS * 12 // 500),
    "long-text": Shape("1 kB of quoted text a row, with line breaks", long_text, ROWS // 10),
    "gzip": Shape("gzip", suffix="csv.gz", write=write_gzip),
    "zip": Shape("zip", suffix="zip", write=write_zip),
    "fixed-width": Shape(
        "Fixed width",
        suffix="txt",
        write=write_fixed_width,
        feed={"source": {"format": "fixed"}, "columns": fixed_width_columns()},
    ),
    "jsonl": Shape("JSON Lines", suffix="jsonl", write=pl.DataFrame.write_ndjson),
    "parquet": Shape("Parquet", suffix="parquet", write=pl.DataFrame.write_parquet),
    "xlsx": Shape("xlsx", rows=ROWS // 4, suffix="xlsx", write=write_xlsx),
    "semicolons": Shape(
        "Semicolons and decimal commas",
        write=partial(data.write_csv, separator=";", decimal_comma=True),
        feed={"source": {"decimal": ","}},
    ),
    "hash": Shape("`hash` masks", feed={"mask": dict.fromkeys(data.MASKS, "hash")}, table=hashed),
    "quarantine": Shape(
        "1% quarantined",
        some_bad,
        feed={"on_failure": "quarantine"},
        table=lambda frames: all_rows(frames).filter(pl.col("amount") > 0),
    ),
    "string-keys": Shape("String keys, in no order", string_keys),
    "composite-keys": Shape("A key of three columns", feed={"key": ["country", "sku", "order_id"]}),
    "scd2": Shape(
        "SCD type 2: a file, then changes to a quarter of it",
        then_changes,
        feed={"history": True},
        table=newest,
    ),
    "cdc": Shape(
        "`cdc`: inserts, then updates and deletes of a quarter",
        then_operations,
        feed={"load": "cdc"},
        table=lambda frames: newest(frames).filter(pl.col("op") != "D").drop("op"),
    ),
}


def throughput(work: str, timing: Timing, files: list[Path], rows: int, columns: int = 12) -> Row:
    megabytes = sum(file.stat().st_size for file in files) / 1e6
    return {
        "Work": work,
        "Rows": rows,
        "Input MB": round(megabytes),
        "Seconds": timing.seconds,
        "CPU s": timing.cpu_seconds,
        "MB/s": round(megabytes / timing.seconds),
        "Million cells/s": rows * columns / 1e6 / timing.seconds,
        "Peak MB": round(timing.megabytes),
    }


def load_shape(name: str, bench: Bench) -> list[Row]:
    shape = SHAPES[name]
    frames = shape.deliveries(bench.size(shape.rows))
    rows, expected = sum(map(len, frames)), Expected([shape.table(frames)])

    def write(folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        for number, frame in enumerate(frames):
            shape.write(frame, folder / f"{number}.{shape.suffix}")

    folder = data.cached(f"{name}-{rows}", write)

    def run() -> Timing:
        project = bench.project(data.KEYED_FEED | shape.feed)
        project.drop(folder, "files")
        timing = project.lake("run")
        expected.check("Delta", project.delta())
        if shape.feed.get("history"):
            Expected([all_rows(frames)]).check("the history", project.delta("orders_history"))
        return timing

    [timing] = medians(bench.repeat, run)
    return [throughput(shape.work, timing, list(folder.iterdir()), rows, frames[0].width)]


def s3(bench: Bench) -> list[Row]:
    rows = bench.size(ROWS)
    file, expected = data.orders_csv(rows), Expected(map(data.masked, data.order_chunks(rows)))

    def run() -> Timing:
        places = {"landing": "s3://bench/landing", "storage": "s3://bench/lake"}
        project = bench.project(data.KEYED_FEED, **places)
        with local_aws() as project.environment:
            bucket = client("s3", project.environment)
            bucket.create_bucket(Bucket="bench")
            bucket.put_object(Bucket="bench", Key="landing/orders/1.csv", Body=file.read_bytes())
            timing = project.lake("run")
            names = ("AWS_ENDPOINT_URL", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_REGION")
            options = {name: project.environment[name] for name in names}
            table = delta_rows("s3://bench/lake/delta/orders", options | {"AWS_ALLOW_HTTP": "true"})
            expected.check("Delta on S3", table)
        return timing

    [timing] = medians(bench.repeat, run)
    return [throughput("From and to S3 (moto, on the same cores)", timing, [file], rows)]


def row_rules(count: int) -> str:
    """Rules that all differ, so that none can be answered from another."""
    kinds = [
        'ColumnValues "amount" < {}',
        'ColumnValues "quantity" between 0 and {}',
        'ColumnLength "note" < {}',
        'ColumnValues "status" in ["new", "paid", "shipped", "returned", "code {}"]',
        'ColumnValues "sku" matches "SKU-[0-9]{{5}}|OLD-{}"',
    ]
    return f"Rules = [{', '.join(kinds[n % 5].format(1000 + n) for n in range(count))}]"


def check_rules(bench: Bench) -> list[Row]:
    rows = bench.size(ROWS)
    checks = [
        ("`lake check`, 10 row rules", rows, row_rules(10)),
        ("`lake check`, 100 row rules", rows, row_rules(100)),
        ("`lake check`, a small file", 1000, data.RULES),
    ]
    sides = [partial(bench.check, data.orders_csv(size), rules) for _, size, rules in checks]
    return [
        throughput(work, timing, [data.orders_csv(size)], size)
        for (work, size, _), timing in zip(checks, medians(bench.repeat, *sides), strict=True)
    ]


CASES = {name: partial(load_shape, name) for name in SHAPES} | {"s3": s3, "rules": check_rules}
