"""`make wheel-check`: the installed package, with no extras, outside the checkout.

Its name keeps it out of `make test`, since it builds an environment of its own.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

from lake_assets_tests.product.dev_server import finished_runs, lake_dev, wait_for

CHECKOUT = Path(__file__).parents[2]


def uv(*arguments):
    subprocess.run([sys.executable, "-m", "uv", "--quiet", *map(str, arguments)], check=True)


def test_the_installed_package_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    if not (package := os.environ.get("LAKE_INSTALL_FROM")):
        uv("build", CHECKOUT, "--out-dir", "dist")  # by way of the sdist, so both are tried
        (package,) = tmp_path.glob("dist/*.whl")
    uv("venv", "--python", sys.executable, "venv")
    uv("pip", "install", "--python", "venv", "-c", CHECKOUT / "constraints.txt", package)
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    program, project = str(tmp_path / "venv" / "bin" / "lake"), tmp_path / "demo"

    def lake(*arguments):
        command = [program, "--project", project, "--json", *arguments]
        return json.loads(subprocess.check_output(command))

    def sell(order):
        rows = f"Order ID,Region,Amount\n{order},east,1.00\n"
        (project / "landing" / "sales" / f"{order}.csv").write_text(rows)

    lake("demo")
    sell(5)
    lake("run", "sales")
    assert lake("report")["feeds"] == ["customers", "invoices", "policies", "sales"]
    with lake_dev(project, [program]) as (_, port):
        by_the_demo = len(finished_runs(port, "load_sales"))
        sell(6)
        assert wait_for(lambda: finished_runs(port, "load_sales")[by_the_demo:]) == ["SUCCESS"]
    assert lake("query", "--warehouse", "select count(*) as n from sales") == [{"n": 6}]
