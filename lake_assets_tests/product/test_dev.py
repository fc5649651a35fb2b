"""`lake dev` without a browser."""

import socket
import subprocess
import sys

from lake_assets_tests.product.dev_server import (
    finished_runs,
    free_port,
    graphql,
    lake_dev,
    processes_naming,
    wait_for,
)

CHECKS = """{ assetNodeOrError(assetKey: {path: ["crawled", "orders"]}) { ... on AssetNode {
    assetChecksOrError { ... on AssetChecks { checks { name } } } } } }"""


def test_an_edit_takes_effect_and_even_a_kill_leaves_no_process(box):
    box.feed("orders")
    with lake_dev(box.root) as (process, port):
        box.feed("orders", "rules: 'Rules = [ RowCount > 1 ]'")
        box.drop("orders/a.csv", "n\n1\n")
        assert wait_for(lambda: finished_runs(port, "load_orders")) == ["FAILURE"]
        assert box.states("orders") == [("a.csv", "held")]
        wait_for(lambda: "RowCount" in str(graphql(port, CHECKS)))
        second = box.process("dev", "-p", str(free_port()))
        assert "already runs" in second.communicate()[0]
        process.kill()
    wait_for(lambda: not processes_naming(str(box.root)), 30)


def test_a_port_in_use_is_named(box):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        assert f"Port {port}: Address already" in box.lake("dev", "-p", port, code=2).output


def test_the_supervisor_ends_what_its_command_left_behind(tmp_path):
    sleeper = f"{sys.executable} -c 'import time; time.sleep(99)' {tmp_path}"
    supervisor = [
        sys.executable,
        "-m",
        "lake_assets.cli.process_supervisor",
        "sh",
        "-c",
        f"{sleeper} & exit 7",
    ]
    with subprocess.Popen(supervisor, stdin=subprocess.PIPE) as process:
        assert process.wait() == 7
    wait_for(lambda: not processes_naming(str(tmp_path)), 5)
