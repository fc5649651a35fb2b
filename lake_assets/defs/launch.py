"""`lake run` as a Dagster run, in this process."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import dagster as dg
import sqlalchemy
from filelock import FileLock

from lake_assets.config.loading import Feed, Project
from lake_assets.defs.assets import feed_assets
from lake_assets.defs.home import dagster_home
from lake_assets.defs.resources import LakeResource
from lake_assets.errors import ConfigError, DataError, LakeError, ServiceError
from lake_assets.pipeline.steps import Steps

OPENING_SECONDS = 60
_ERRORS = {1: DataError, 2: ConfigError, 3: ServiceError}


def launch(project: Project, feeds: Sequence[Feed], work: Steps) -> list[tuple[str, LakeError]]:
    """Returns what went wrong, by feed. A held delivery is the ledger's to tell."""
    assets = {feed.name: feed_assets(project, feed, work) for feed in feeds}
    definitions = dg.Definitions(
        assets=[asset for some in assets.values() for asset in some],
        jobs=[dg.define_asset_job("lake_run")],
        resources={"lake": LakeResource(project_dir=str(project.root), env=project.env)},
    )
    with _instance(project) as instance:
        result = definitions.resolve_job_def("lake_run").execute_in_process(
            instance=instance,
            raise_on_error=False,
            run_config={"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}},
        )
    problems: list[tuple[str, LakeError]] = []
    for event in result.get_step_failure_events():
        feed, data = (event.step_key or "").partition("_")[2], event.step_failure_data
        if known := data.user_failure_data:
            kind = _ERRORS[known.metadata["exit_code"].value]  # type: ignore[index]
            problems.append((feed, kind(known.description)))
        elif data.error and data.error.cls_name != "DagsterAssetCheckFailedError":
            problems.append((feed, ServiceError((data.error.cause or data.error).message)))
    for check in result.get_asset_check_evaluations():
        stage, feed = check.asset_key.path
        if stage != "crawled" and not check.passed:
            problems.append((feed, DataError(check.description)))
    return problems


@contextmanager
def _instance(project: Project) -> Iterator[dg.DagsterInstance]:
    home = dagster_home(project)
    with _quick_sqlite(), ExitStack() as stack:
        try:
            # Dagster makes its databases on first use, and two processes doing so would collide.
            with FileLock(home / "opening.lock", timeout=OPENING_SECONDS):
                instance = stack.enter_context(dg.DagsterInstance.from_config(str(home)))
        except Exception as error:
            raise ServiceError(
                f"Dagster's storage in {home} cannot be opened: {error}\n"
                "It holds only the history of runs, so it can be deleted."
            ) from None
        yield instance


@contextmanager
def _quick_sqlite() -> Iterator[None]:
    """Dagster connects anew for each event, and each time SQLite would sync and tidy its log."""
    keepers: dict[str, sqlite3.Connection] = {}

    def on_connect(connection: object, _: object) -> None:
        if not isinstance(connection, sqlite3.Connection):
            return
        # With a write-ahead log this risks only the last events, and only on loss of power.
        connection.execute("PRAGMA synchronous = NORMAL")
        path = connection.execute("PRAGMA database_list").fetchone()[2]
        if path not in keepers:
            keepers[path] = sqlite3.connect(path, check_same_thread=False)
        keepers[path].execute("PRAGMA schema_version").fetchall()

    sqlalchemy.event.listen(sqlalchemy.Engine, "connect", on_connect)
    try:
        yield
    finally:
        sqlalchemy.event.remove(sqlalchemy.Engine, "connect", on_connect)
        for keeper in keepers.values():
            keeper.close()
