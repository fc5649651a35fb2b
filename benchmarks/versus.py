"""The `peers` group: Lake Assets against dlt, pandera and Great Expectations."""

import json
import subprocess
import sys
from functools import cache, partial
from pathlib import Path

import polars as pl

from benchmarks import data
from benchmarks.harness import Bench, Row, Snapshot
from benchmarks.outputs import Expected, delta_rows, duckdb_rows, upserted
from benchmarks.timing import Failed, Timing, medians, timed

ROWS = 5_000_000
SCRIPTS = Path(__file__).with_name("peers")
SPOILT = {
    "order_id": 1,
    "customer_id": None,
    "ordered_at": None,
    "status": "lost",
    "country": "USA",
    "sku": "SKU-123456",
    "quantity": 100,
    "amount": 0.0,
    "discount": 0.51,
    "email": None,
}
"""A value that just breaks each rule."""


@cache
def peers_python() -> Path:
    uv, home = Path(sys.executable).with_name("uv"), data.ROOT / ".venv-peers"
    python = home / "bin" / "python"
    if not python.exists():
        subprocess.run([uv, "venv", "-q", "--python", sys.executable, home], check=True)
    sync = [uv, "pip", "sync", "-q", "--compile-bytecode", "--python", python]
    subprocess.run([*sync, SCRIPTS / "requirements.txt"], check=True)
    return python


def dlt(folder: Path, target: str, mode: str, source: Path) -> Timing:
    command = [peers_python(), SCRIPTS / "load.py", folder, target, mode, source]
    return timed(command, folder, {"DLT_DATA_DIR": str(folder / "dlt")})


def compared(work: str, peer: str, ours: Timing, theirs: Timing, *goals, megabytes=None) -> Row:
    """`goals` are the ratio that must be reached and the one aimed at."""
    ratio = theirs.seconds / ours.seconds
    row: Row = {
        "Work": work,
        "Peer": peer,
        "Lake s": ours.seconds,
        "Peer s": theirs.seconds,
        "Lake CPU s": ours.cpu_seconds,
        "Peer CPU s": theirs.cpu_seconds,
        "Lake MB": round(ours.megabytes),
        "Peer MB": round(theirs.megabytes),
        "Ratio": f"{ratio:.2f}x",
    }
    if goals:
        must, aim = goals
        met = ratio >= must and not (megabytes and ours.megabytes >= megabytes)
        row["Must reach"] = f"{must}x" + (f", under {megabytes:,} MB" if megabytes else "")
        row |= {"Aim": f"{aim}x", "Met": "NO" if not met else "aim too" if ratio >= aim else "yes"}
    return row


def first_load(bench: Bench, source: Path, rows: int, target: str, mode: str) -> list[Timing]:
    expected = Expected(map(data.masked, data.order_chunks(rows)))

    def ours() -> Timing:
        feed = data.KEYED_FEED if mode == "upsert" else data.APPEND_FEED
        project = bench.project(feed, warehouse="none" if target == "delta" else target)
        project.drop(source, source.name)
        timing = project.lake("run")
        expected.check("Lake Assets", project.delta() if target == "delta" else project.warehouse())
        return timing

    def theirs() -> Timing:
        folder = bench.empty("peer")
        timing = dlt(folder, target, mode, source)
        if target == "delta":
            expected.check("dlt", delta_rows(folder / "lake/shop/orders"))
        else:
            expected.check("dlt", duckdb_rows(folder / "warehouse.duckdb", "shop.orders"))
        return timing

    return medians(bench.repeat, ours, theirs)


def load(bench: Bench) -> list[Row]:
    rows = bench.size(ROWS)
    timings = first_load(bench, data.orders_csv(rows), rows, "delta", "upsert")
    work = f"{rows:,} rows of CSV to a keyed Delta table"
    return [compared(work, "dlt + pandera", *timings, 2.5, 4, megabytes=1000)]


def change(bench: Bench) -> list[Row]:
    rows, file = bench.size(ROWS), bench.scratch / "change.csv"
    changed = data.orders(range(0, rows, 100), seed=1)
    data.write_csv(changed, file)
    expected = Expected(map(data.masked, upserted(data.order_chunks(rows), changed)))
    project, folder = bench.project(data.KEYED_FEED), bench.empty("peer")
    project.drop(data.orders_csv(rows), "1.csv")
    project.lake("run")
    dlt(folder, "delta", "upsert", data.orders_csv(rows))
    our_base, their_base = Snapshot(project.root), Snapshot(folder)

    def ours() -> Timing:
        our_base.restore()
        project.drop(file, "2.csv")
        timing = project.lake("run")
        expected.check("Lake Assets", project.delta())
        return timing

    def theirs() -> Timing:
        their_base.restore()
        timing = dlt(folder, "delta", "upsert", file)
        expected.check("dlt", delta_rows(folder / "lake/shop/orders"))
        return timing

    timings = medians(bench.repeat, ours, theirs)
    return [compared("A 1% change spread over that table", "dlt + pandera", *timings, 2, 3)]


def small_files(bench: Bench) -> list[Row]:
    files, folder = bench.size(1000), bench.empty("files")
    parts = pl.concat(data.order_chunks(files * 100)).iter_slices(100)
    for number, part in enumerate(parts):
        data.write_csv(part, folder / f"{number:06}.csv")
    timings = first_load(bench, folder, files * 100, "delta", "append")
    work = f"{files:,} files of 100 rows, each judged alone"
    return [compared(work, "dlt + pandera", *timings, 8, 15)]


def check(bench: Bench) -> list[Row]:
    def judge(script: str | None, file: Path, should_fail: set[str]) -> Timing:
        if script:
            timing = timed([peers_python(), SCRIPTS / script, file], bench.scratch)
            failed = set(json.loads(timing.output))
        else:
            timing = bench.check(file, data.RULES, code=int(bool(should_fail)))
            results = json.loads(timing.output)["RuleResults"]
            failed = {r["Description"].split('"')[1] for r in results if r["Result"] != "PASS"}
        if failed != should_fail:
            raise Failed(f"Verdicts differ: {script or 'lake check'} failed {sorted(failed)}.")
        return timing

    # Passing a good file proves little, so each side must first catch a breach of every rule.
    good, spoilt = data.orders(range(100)), bench.scratch / "spoilt.csv"
    bad = good.tail(1).with_columns(
        pl.lit(value, good.schema[column]).alias(column) for column, value in SPOILT.items()
    )
    data.write_csv(pl.concat([good, bad]), spoilt)
    scripts, rows = (None, "orders.py", "expectations.py"), bench.size(ROWS)
    for script in scripts:
        judge(script, spoilt, set(SPOILT))
    sides = (partial(judge, script, data.orders_csv(rows), set()) for script in scripts)
    ours, pandera, expectations = medians(bench.repeat, *sides)
    work = f"`lake check`, ten rules, {rows:,} rows"
    return [
        compared(work, "pandera", ours, pandera, 3, 5),
        compared(work, "Great Expectations", ours, expectations),
    ]


def warehouse(bench: Bench) -> list[Row]:
    rows = bench.size(ROWS)
    timings = first_load(bench, data.orders_csv(rows), rows, "duckdb", "upsert")
    return [compared(f"{rows:,} rows of CSV on into DuckDB", "dlt + pandera", *timings, 2, 3)]


CASES = {
    "load": load,
    "change": change,
    "small-files": small_files,
    "check": check,
    "warehouse": warehouse,
}
