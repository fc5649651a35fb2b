"""The `scale` group: many rows, many feeds, a long ledger, and the wait for a dropped file."""

import json
import os
import signal
import socket
import subprocess
import time
import urllib.request
from contextlib import suppress

from benchmarks import data
from benchmarks.harness import LAKE, Bench, Project, Row, against
from benchmarks.outputs import Expected, upserted
from benchmarks.timing import ENVIRONMENT, Failed, Timing

MEMORY_CAP = 4000
SAME_COST = 1.25
"""How much slower a run may be and still count as costing the same."""


def load_and_change(bench: Bench, rows: int, recent: int) -> list[Timing]:
    project = bench.project(data.KEYED_FEED)
    project.drop(data.orders_csv(rows), "1.csv")
    timings = [project.lake("run", megabytes=MEMORY_CAP)]
    for seed, warehouse in ((1, "none"), (2, "duckdb")):
        project.configure(warehouse=warehouse)
        project.lake("run")  # fills the warehouse, once there is one
        change = data.orders(range(rows - recent, rows), seed)
        project.drop_rows(change, f"{seed + 1}.csv")
        timings.append(project.lake("run"))
    expected = Expected(map(data.masked, upserted(data.order_chunks(rows), change)))
    expected.check("Delta", project.delta())
    expected.check("the warehouse", project.warehouse())
    return timings


def many_rows(bench: Bench) -> list[Row]:
    rows, recent = bench.size(5_000_000), bench.size(50_000)
    small, large = (load_and_change(bench, size, recent) for size in (rows, rows * 10))
    works = ["Load", f"Change the newest {recent:,} keys in Delta", "The same, on into DuckDB"]
    capped = f"Peak memory, loading {rows * 10:,} rows under a cap"
    table = [against(capped, large[0].megabytes, " MB", MEMORY_CAP)]
    for work, limit, one, ten in zip(works, (12, 2, 2), small, large, strict=True):
        times = f"{ten.seconds:.1f} s at {rows * 10:,} rows against {one.seconds:.1f} s at {rows:,}"
        table.append(against(f"{work}: {times}", ten.seconds / one.seconds, "x", limit))
    return table


def many_feeds(bench: Bench) -> list[Row]:
    feeds, project = bench.size(200), bench.project(data.KEYED_FEED)
    project.drop(data.orders_csv(100), "1.csv")
    project.lake("run")
    one_idle = project.lake("run")
    for name in (f"orders_{number}" for number in range(1, feeds)):
        project.add_feed(name, data.KEYED_FEED)
        os.link(data.orders_csv(100), project.landing(name) / "1.csv")
    first = project.lake("run")
    return [
        against("An idle `lake run`, one feed", one_idle.seconds, " s", 1),
        against(f"{feeds} feeds: loading a small file for each", first.seconds, " s"),
        against(f"{feeds} feeds: definitions load", project.probe("load").seconds, " s", 5),
        against(f"{feeds} feeds: an idle `lake run`", project.lake("run").seconds, " s", 2),
    ]


def long_ledger(bench: Bench) -> list[Row]:
    deliveries, project = bench.size(100_000), bench.project(data.APPEND_FEED)
    loaded = []

    def small_file() -> float:
        loaded.append(data.orders(range(100), seed=len(loaded)))
        project.drop_rows(loaded[-1], f"new-{len(loaded)}.csv")
        return project.lake("run").seconds

    small_file()  # makes the table
    day_one = min(small_file(), small_file())
    for number in range(deliveries):
        (project.landing() / f"history-{number:06}.csv").write_text(f"order_id\n{number}\n")
    project.lake("skip", "orders", "--before", "new")
    later = min(small_file(), small_file())
    Expected(map(data.masked, loaded)).check("Delta", project.delta())
    known = f"{deliveries:,} deliveries"
    new_file = f"{known}: a new small file, {later:.1f} s against {day_one:.1f} s on day one"
    # A tick lists one page of the folder, and the last page is short.
    first_tick, *ticks = (float(project.probe("tick").output) for _ in range(3))
    return [
        against(f"{known}: `lake status`", project.lake("status").seconds, " s", 2),
        against(f"{known}: an idle `lake run`", project.lake("run").seconds, " s", 2),
        against(f"{known}: the sensor's first tick", first_tick, " s"),
        against(f"{known}: an idle sensor tick", max(ticks), " s", 2),
        against(new_file, later / day_one, "x", SAME_COST),
    ]


def end_of_run(port: int, number: int) -> float:
    """Asks Dagster, since a reader of the DuckDB file would keep its writer waiting."""
    query = "{runsOrError(filter: {statuses: [SUCCESS]}) {... on Runs {results {endTime}}}}"
    request = urllib.request.Request(
        f"http://127.0.0.1:{port}/graphql",
        json.dumps({"query": query}).encode(),
        {"Content-Type": "application/json"},
    )
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    deadline = time.monotonic() + 180
    while time.monotonic() < deadline:
        time.sleep(1)
        with suppress(OSError), direct.open(request, timeout=30) as answer:
            runs = json.load(answer)["data"]["runsOrError"]["results"]
            if len(runs) >= number:
                return max(run["endTime"] for run in runs)
    raise Failed("The sensor of `lake dev` did not load the file in three minutes.")


def start_dev(project: Project) -> tuple[subprocess.Popen, int]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    command = [LAKE, "dev", "--port", str(port)]
    return subprocess.Popen(command, cwd=project.root, env=ENVIRONMENT, **quiet), port


def sensor(bench: Bench) -> list[Row]:
    project = bench.project(data.KEYED_FEED, warehouse="duckdb")
    files = [data.orders(range(start, start + 1000)) for start in (0, 1000)]
    server, port = start_dev(project)
    try:
        for number, frame in enumerate(files, 1):  # the first also waits for Dagster to start
            dropped = time.time()
            project.drop_rows(frame, f"{number}.csv")
            seconds = end_of_run(port, number) - dropped
    finally:
        server.send_signal(signal.SIGINT)
        server.wait()
    Expected(map(data.masked, files)).check("the warehouse", project.warehouse())
    return [against("From a dropped file to warehouse rows, under `lake dev`", seconds, " s", 15)]


CASES = {"rows": many_rows, "feeds": many_feeds, "ledger": long_ledger, "sensor": sensor}
