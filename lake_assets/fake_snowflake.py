"""A stand-in for Snowflake on this machine, for demos and tests. It needs the `dev` extra."""

import os
import re
import socket
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

from lake_assets.offline import OFFLINE_ENVIRONMENT

# Valid Snowflake that fakesnow lacks, and the nearest thing that it can run.
_SUBSTITUTES = {
    r"^ALTER TABLE .* SET DATA_RETENTION_TIME_IN_DAYS = 0$": "SELECT 1",
}


@contextmanager
def fake_snowflake() -> Iterator[dict[str, Any]]:
    """Serves fakesnow on 127.0.0.1, and yields the `warehouse:` settings that reach it.

    Any database and schema springs into being when a connection names it. It has no pipes.
    """
    probes = "SNOWFLAKE_DISABLE_PLATFORM_DETECTION"
    os.environ[probes] = OFFLINE_ENVIRONMENT[probes]
    import duckdb
    import uvicorn

    warnings.filterwarnings("ignore", module="fakesnow")
    real_connect = duckdb.connect

    def connect_offline(database: str, config: dict[str, Any]) -> duckdb.DuckDBPyConnection:
        offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
        return real_connect(database, config=config | offline)

    with mock.patch("duckdb.connect", connect_offline):
        from fakesnow.cursor import FakeSnowflakeCursor
        from fakesnow.server import app

    real_execute = FakeSnowflakeCursor.execute

    def execute(cursor: FakeSnowflakeCursor, sql: str, *args: Any, **kwargs: Any) -> Any:
        for pattern, substitute in _SUBSTITUTES.items():
            sql = re.sub(pattern, substitute, sql)
        return real_execute(cursor, sql, *args, **kwargs)

    server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False))
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        mock.patch.object(FakeSnowflakeCursor, "execute", execute),
    ):
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        while thread.is_alive() and not server.started:
            time.sleep(0.02)
        try:
            yield _settings(listener.getsockname()[1])
        finally:
            server.should_exit = True
            thread.join()


def _settings(port: int) -> dict[str, Any]:
    return {
        "type": "snowflake",
        "account": "fakesnow",
        "user": "fake",
        "password": "snow",
        "database": "LAKE",
        "schema": "RAW",
        "connection": {
            "host": "127.0.0.1",
            "port": str(port),
            "protocol": "http",
            "network_timeout": "10",
            "disable_ocsp_checks": "true",
            "platform_detection_timeout_seconds": "0.0",
        },
    }
