"""The process that records `lake run` in Dagster, made quick to start."""

import sys
from functools import cache
from typing import Any, Self

import sqlalchemy

from lake_assets.tuning import tuned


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
        sqlalchemy.event.listen(engine, "connect", lambda c, _: c.execute("PRAGMA synchronous = 1"))
        return engine

    def create_engine(url: Any, **options: Any) -> sqlalchemy.Engine:
        if str(url).startswith("sqlite:") and options.get("poolclass") is sqlalchemy.NullPool:
            return lasting(str(url), **options.get("connect_args", {}))
        return create(url, **options)

    sqlalchemy.create_engine = create_engine


if __name__ == "__main__":
    with tuned():
        # Dagster's libraries do without these, which only colour tracebacks.
        sys.modules.update(dict.fromkeys(("pygments", "rich")))  # type: ignore[arg-type]
        _reuse_sqlite_engines()
        from lake_assets.defs.recording import record_runs

        record_runs()
