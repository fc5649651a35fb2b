"""Appending through Snowpipe, from files that are already in the lake's storage.

The pipe takes no S3 events. It is handed exactly the files of a step, after the table has gained
their columns, so it never sees a file that was loaded by COPY, or one that compaction rewrote.
"""

import re
import time

from lake_assets.errors import ConfigError, ServiceError
from lake_assets.services.warehouse import WarehouseChange
from lake_assets.services.warehouse.session import TableState
from lake_assets.services.warehouse.snowflake_session import (
    PARQUET_BY_NAME,
    SnowflakeSession,
    identifier,
)

WAIT_SECONDS = 300.0
POLL_SECONDS = 5.0

_HISTORY_HOURS = 14 * 24 - 1
_FEED_FOLDER = re.compile(r"s3://.+/curated/[^/]+/")


def append(
    session: SnowflakeSession, load: WarehouseChange, state: TableState, integration: str | None
) -> bool:
    """Pipes a load's files and waits. Safe to repeat: the table's history shows those done."""
    folder = _FEED_FOLDER.match(load.piped[0])
    if not (folder and integration):
        raise ConfigError(
            "`via: snowpipe` needs `storage` on S3 and `warehouse.storage_integration` in lake.yaml"
        )
    stage, pipe = _names(state)
    session.run(
        f"CREATE STAGE IF NOT EXISTS {stage} URL = {session.text(folder[0])} "
        f"STORAGE_INTEGRATION = {identifier(integration)}"
    )
    session.run(
        f"CREATE PIPE IF NOT EXISTS {pipe} AS COPY INTO {session.name(load.table)} "
        f"FROM @{stage} {PARQUET_BY_NAME} ON_ERROR = SKIP_FILE"
    )
    if not session.mark_as_piped(load, state.mark):
        return False
    files = [url.removeprefix(folder[0]) for url in load.piped]
    known = _history(session, load, pipe)
    for file in files:
        if file not in known:
            session.run(f"ALTER PIPE {pipe} REFRESH PREFIX = {session.text(file)}")
    loaded = _confirmed_rows(session, load, pipe, files)
    if loaded != load.rows:
        raise ServiceError(
            f"Snowpipe took {loaded:,} rows for {load.table} where {load.rows:,} were expected. "
            + _start_again(load)
        )
    return session.advance(load, state.mark)


def refuse_while_unconfirmed(load: WarehouseChange, state: TableState) -> None:
    """Raises while a pipe may be loading, since COPY could then load the same rows again."""
    if state.piped > state.position:
        raise ServiceError(
            f"Snowpipe may still be loading files into {load.table}. Keep `via: snowpipe` until "
            f"a run confirms them. {_start_again(load)}"
        )


def drop(session: SnowflakeSession, state: TableState) -> None:
    """Drops a table's pipe and stage, with whatever is still queued."""
    if state.piped:
        stage, pipe = _names(state)
        session.run(f"DROP PIPE IF EXISTS {pipe}")
        session.run(f"DROP STAGE IF EXISTS {stage}")


def _names(state: TableState) -> tuple[str, str]:
    """A table that is made again gets another pipe, with no memory of files."""
    return f"_LAKE_STAGE_{state.mark.upper()}", f"_LAKE_PIPE_{state.mark.upper()}"


def _confirmed_rows(
    session: SnowflakeSession, load: WarehouseChange, pipe: str, files: list[str]
) -> int:
    deadline = time.monotonic() + WAIT_SECONDS
    while True:
        history = _history(session, load, pipe)
        statuses = {file: history[file][0] for file in files if file in history}
        for file, status in statuses.items():
            if status not in ("loaded", "load in progress"):
                raise ServiceError(
                    f"Snowpipe did not load {file} into {load.table} ({status}). COPY_HISTORY "
                    f"has the cause, and a pipe never retries a file. {_start_again(load)}"
                )
        waiting = [file for file in files if statuses.get(file) != "loaded"]
        if not waiting:
            return sum(history[file][1] for file in files)
        if time.monotonic() >= deadline:
            raise ServiceError(
                f"Snowpipe has not confirmed {waiting[0]} for {load.table} ({len(waiting)} "
                f"waiting). The next run looks again; check that the pipe {pipe} is running. "
                f"It cannot take a file older than 7 days. {_start_again(load)}"
            )
        time.sleep(POLL_SECONDS)


def _history(
    session: SnowflakeSession, load: WarehouseChange, pipe: str
) -> dict[str, tuple[str, int]]:
    """Status and rows by file. That a file was loaded outranks any later skip of it."""
    rows = session.run(
        "SELECT file_name, LOWER(status), row_count FROM TABLE(information_schema.copy_history("
        f"TABLE_NAME => {session.text(session.name(load.table))}, "
        f"START_TIME => DATEADD(hour, -{_HISTORY_HOURS}, CURRENT_TIMESTAMP()))) "
        f"WHERE pipe_name = '{pipe}'"
    )
    rows.sort(key=lambda row: row[1] == "loaded")
    return {file: (status, int(count or 0)) for file, status, count in rows}


def _start_again(load: WarehouseChange) -> str:
    return f"To start again, drop {load.table} in Snowflake: the next run loads it whole, by COPY"
