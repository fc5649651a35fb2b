import os
import secrets
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from lake_assets import duckdb_connection
from lake_assets.errors import ConfigError, ServiceError
from lake_assets.services.warehouse import local
from lake_assets.services.warehouse.factory import open_warehouse

OWNER = "ledger/orders"
HOLD_OPEN = """
import sys
from lake_assets import duckdb_connection
connection = duckdb_connection.connect(sys.argv[1])
print(flush=True)
sys.stdin.read()
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "lake" / "warehouse.duckdb"


@pytest.fixture
def warehouse(project_with):
    return open_warehouse(project_with("duckdb"))


def test_looking_makes_no_file_and_imports_no_driver(warehouse, path, tmp_path):
    assert (warehouse.position("orders", OWNER).number, warehouse.address()) == (0, None)
    assert not path.parent.exists()
    script = """
import sys
from lake_assets.services.warehouse.factory import Project, open_warehouse
open_warehouse(Project(sys.argv[1])).address()
assert not {"duckdb", "snowflake.connector", "polars"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)


def test_settings_choose_the_file(project_with, tmp_path):
    assert open_warehouse(project_with("none")) is None
    open_warehouse(project_with({"path": "dw/it's.db"})).prepare()
    assert (tmp_path / "dw" / "it's.db").exists()


def test_users_see_only_their_tables(warehouse, step):
    warehouse.load(step(0, [(1, "a")]))
    assert warehouse.query("show tables")[1] == [("orders",)]


def test_a_lock_is_waited_for_then_named(warehouse, path, step, monkeypatch):
    warehouse.prepare()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLD_OPEN, path], **pipes) as holder:
        holder.stdout.readline()
        with monkeypatch.context() as patch:
            patch.setattr(local, "LOCK_WAIT_SECONDS", 0.1)
            with pytest.raises(ServiceError, match=f"locked by process {holder.pid}"):
                warehouse.position("orders", OWNER)
        holder.stdin.close()
        assert warehouse.load(step(0, [(1, "a")]))


def test_one_of_several_threads_wins(warehouse, step):
    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(warehouse.load, [step(0, [(1, "a")])] * 4)) == 1
    assert warehouse.count("orders") == (1, 1)


@pytest.mark.parametrize("interrupted", [False, True])
def test_purge_leaves_no_old_bytes(warehouse, path, step, monkeypatch, interrupted):
    def on_disk():
        return any(secret.encode() in file.read_bytes() for file in path.parent.iterdir())

    secret = secrets.token_hex(4)  # short, so that it is stored as it is
    warehouse.load(step(0, [(1, secret)]))
    warehouse.load(step(0, [(7, "kept")], table="other"))
    with duckdb_connection.connect(str(path)) as connection:
        connection.execute("create view mine as select name from other")
    path.chmod(0o600)
    assert on_disk()
    purge = step(1, [(1, "*")], replace=True, purge=True)
    if interrupted:
        with monkeypatch.context() as patch, pytest.raises(ServiceError):
            patch.setattr(local.shutil, "copymode", lambda *_: os.stat(path / "missing"))
            warehouse.load(purge)
    else:
        warehouse.load(purge)
    assert warehouse.position("orders", OWNER).number == 2
    assert not on_disk()
    assert list(path.parent.iterdir()) == [path]
    assert path.stat().st_mode & 0o777 == 0o600
    assert warehouse.query("from mine")[1] == [("kept",)]
    assert warehouse.position("other", OWNER).number == 1


def test_a_query_touches_no_file(warehouse, tmp_path, step):
    warehouse.load(step(0, [(1, "a")]))
    for sql in (f"from read_text('{tmp_path}/lake.yaml')", f"copy orders to '{tmp_path}/out.csv'"):
        with pytest.raises(ConfigError):
            warehouse.query(sql)
    assert not (tmp_path / "out.csv").exists()


def test_a_damaged_file_is_explained(warehouse, path):
    path.parent.mkdir()
    path.write_bytes(b"not a database" * 1000)
    with pytest.raises(ServiceError, match="damaged file can be deleted"):
        warehouse.ping()
