"""Drift alerts for a catalog table that something else maintains."""

import hashlib
import json
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from lake_assets.config.project import Watch
from lake_assets.errors import ConfigError, LakeError
from lake_assets.escaping import one_line
from lake_assets.schema.drift import Change, diff
from lake_assets.services.alerts import Alert
from lake_assets.services.catalog import TableVersion
from lake_assets.services.catalog.crawler import Crawler
from lake_assets.services.connect import Services

_WATCHED = "#watch"  # no feed can have this name


@dataclass(frozen=True)
class WatchReport:
    """What one look at a watched table found."""

    table: str
    version: int
    previous: int | None
    """The version that it was compared with; None at the first sight of the table."""
    changes: tuple[Change, ...]
    pruned: int

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"changes": [change.to_json() for change in self.changes]}


def watch_table(services: Services, watch: Watch) -> WatchReport:
    """Crawls, compares with what was last seen, alerts, and prunes. A failure alerts too."""
    try:
        return _look(services, watch)
    except LakeError as error:
        command = services.project.command("watch", watch.table)
        message = f"{error}\n\nWhen that is mended, run: {command}"
        failure = _alert(watch, "run_failed", "could not be checked", message, _now())
        try:
            services.alerts.send(failure)
        except LakeError as unsent:
            raise type(error)(f"{error}\n{unsent}") from None
        raise


def current_version(services: Services, watch: Watch) -> TableVersion:
    if found := services.catalog.current(*watch.table.split(".")):
        return found
    local = services.project.settings.catalog.type != "glue"
    advice = (
        "To watch a Glue table, set `catalog: glue`." if local else "Check its name and region."
    )
    raise ConfigError(f"There is no table {watch.table} in {services.catalog}. {advice}")


def _look(services: Services, watch: Watch) -> WatchReport:
    database, name = watch.table.split(".")
    note = services.ledger.checkpoints(_WATCHED).get(watch.table)
    if note is None and (first := services.catalog.current(database, name)):
        # Noted before the crawl, so that the very first one can already show drift.
        note = _remember(services, watch, first)
    if watch.crawler:
        Crawler(services.aws_for("glue"), watch.crawler).run()
    current = current_version(services, watch)
    previous, columns = json.loads(note) if note else (None, current.table.columns)
    if changes := tuple(diff(columns, current.table.columns)):
        services.alerts.send(_drift_alert(services, watch, previous, current, changes))
    if changes or previous != current.number:
        _remember(services, watch, current)
    pruned = services.catalog.prune(database, name, watch.keep) if watch.keep else 0
    return WatchReport(watch.table, current.number, previous, changes, pruned)


def _remember(services: Services, watch: Watch, version: TableVersion) -> str:
    # With the columns themselves, since the version may be pruned before the next look.
    note = json.dumps([version.number, version.table.columns])
    services.ledger.save_checkpoints(_WATCHED, {watch.table: note})
    return note


def _drift_alert(
    services: Services,
    watch: Watch,
    previous: int | None,
    current: TableVersion,
    changes: tuple[Change, ...],
) -> Alert:
    history = services.project.command("schema", "history", "--table", watch.table)
    lines = [
        f"{watch.table} changed between versions {previous} and {current.number}:",
        *(f"- {change.describe()}" for change in changes),
        "",
        f"For its versions, run: {history}",
    ]
    occasion = f"{previous} {current.number} {current.created.timestamp()}"
    message = "\n".join(map(one_line, lines))
    return _alert(watch, "drift", "changed its schema", message, occasion, changes)


def _alert(
    watch: Watch,
    event: str,
    happened: str,
    message: str,
    occasion: str,
    changes: tuple[Change, ...] = (),
) -> Alert:
    return Alert(
        id=hashlib.sha256(f"{watch.table} {event} {occasion}".encode()).hexdigest()[:16],
        time=_now(),
        feed=watch.table,
        event=event,
        subject=f"{watch.table} {happened}",
        message=message,
        changes=tuple(change.to_json() for change in changes),
    )


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
