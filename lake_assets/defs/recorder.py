"""The process that records `lake run` in Dagster, made quick to start."""

import importlib
import sys
from contextlib import suppress
from functools import cache
from typing import Any, Self

import sqlalchemy

from lake_assets.errors import first_line
from lake_assets.tuning import tuned

_COLOURING = ("pygments", "rich")


class _LastingPool(sqlalchemy.QueuePool):
    def dispose(self) -> None:
        pass

    def recreate(self) -> Self:
        return self


def _reuse_sqlite_engines() -> None:
    """Dagster makes an engine for each event, which would connect and compile its SQL anew."""
    create = sqlalchemy.create_engine

    @cache
    def lasting(url: str, **arguments: Any) -> sqlalchemy.Engine:
        engine = create(url, poolclass=_LastingPool, connect_args=arguments)
        # With a write-ahead log this risks only the last events, and only on loss of power.
        sqlalchemy.event.listen(
            engine, "connect", lambda opened, _: opened.execute("PRAGMA synchronous = NORMAL")
        )
        return engine

    def create_engine(url: Any, **options: Any) -> sqlalchemy.Engine:
        if str(url).startswith("sqlite:") and options.get("poolclass") is sqlalchemy.NullPool:
            return lasting(str(url), **options.get("connect_args", {}))
        return create(url, **options)

    sqlalchemy.create_engine = create_engine


def _import_dagster() -> None:
    """Its storage too, while there is time to spare; but not what only colours tracebacks."""
    sys.modules.update(dict.fromkeys(_COLOURING))  # type: ignore[arg-type]
    with suppress(ImportError):
        importlib.import_module("dagster._core.storage.sqlite_storage")
    for name in _COLOURING:
        del sys.modules[name]


if __name__ == "__main__":
    with tuned():
        _reuse_sqlite_engines()
        _import_dagster()
        from lake_assets.defs.recording import record_runs

        try:
            record_runs()
        except Exception as error:
            sys.exit(first_line(error))
