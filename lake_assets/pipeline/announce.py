"""Tells the world what the log holds: alerts, the catalog and metrics."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import partial
from posixpath import dirname

from lake_assets.errors import ServiceError
from lake_assets.pipeline.alerting import EVENTS, send_notices
from lake_assets.pipeline.lane import Entries, Lane
from lake_assets.pipeline.tables import (
    delta_folder,
    delta_is_behind,
    table_columns,
    tables_are_behind,
)
from lake_assets.reading.folders import partition_values
from lake_assets.services.catalog import Table
from lake_assets.services.metrics import Metric

CRAWL_NUMBER = "lake_assets.crawl"


def has_news(lane: Lane) -> bool:
    return bool(_due(lane))


def announce(lane: Lane) -> None:
    """A service that fails delays only its own news."""
    failures, done = [], {}
    due = _due(lane)
    places = {name: int(lane.notes.get(name, 0)) for name in due}
    entries = list(lane.log.since(min(places.values(), default=lane.state.head)))
    for name, act in due.items():
        try:
            act(lane, [(number, entry) for number, entry in entries if number > places[name]])
            done[name] = str(entries[-1][0])
        except ServiceError as error:
            failures.append(str(error))
    lane.note(**done)
    if failures:
        raise ServiceError("\n".join(dict.fromkeys(failures)))


def skip_messages(lane: Lane, last: int) -> None:
    """Marks the alerts and metrics of entries up to `last` as sent."""
    lane.note(**dict.fromkeys(["metrics", *(f"alerts.{event}" for event in EVENTS)], str(last)))


def _due(lane: Lane) -> dict[str, Callable[[Lane, Entries], None]]:
    catalog = lane.services.project.settings.catalog
    where = f"{catalog.type}.{catalog.database}"
    followers: dict[str, Callable[[Lane, Entries], None]] = {
        **{f"alerts.{event}": partial(send_notices, event) for event in EVENTS},
        f"crawled.{where}": _register_crawls,
        "metrics": _put_metrics,
        (tables := f"tables.{where}.{len(lane.feed.tables)}"): _register_tables,
    }
    due = {name: act for name, act in followers.items() if lane.is_behind(name)}
    # Whoever hears of a table, or of a load, must be able to read it.
    if tables in due and (lane.state.rebuilding or delta_is_behind(lane)):
        del due[tables]
    if "alerts.loaded" in due and tables_are_behind(lane):
        del due["alerts.loaded"]
    return due


def _register_tables(lane: Lane, entries: Entries) -> None:
    if not any(entry.shape for _, entry in entries):
        return
    for name in lane.feed.tables:
        lane.services.catalog.put(
            Table(
                database=lane.services.project.settings.catalog.database,
                name=name,
                location=lane.store.url(delta_folder(name)),
                format="delta",
                columns=table_columns(lane, name),
                description=lane.settings.description,
            )
        )


def _register_crawls(lane: Lane, entries: Entries) -> None:
    catalog = lane.services.catalog
    database = lane.services.project.settings.catalog.raw_database
    crawls = [(f"{n:08}.{i:04}", c) for n, entry in entries for i, c in enumerate(entry.crawls)]
    current = catalog.current(database, lane.name) if crawls else None
    for number, crawl in crawls:
        if not current or current.table.parameters.get(CRAWL_NUMBER, "") < number:
            catalog.put(
                Table(
                    database=database,
                    name=lane.name,
                    location=lane.feed.source,
                    format="csv" if crawl.delimiter else crawl.format,
                    columns=crawl.columns,
                    partition_keys=crawl.partition_keys,
                    delimiter=crawl.delimiter,
                    quoted=crawl.quoted,
                    header_lines=crawl.header_lines,
                    description=lane.settings.description,
                    parameters={CRAWL_NUMBER: number},
                )
            )
    if not (lane.state.crawl and lane.state.crawl.partition_keys):
        return
    folders: dict[Sequence[str], str] = {}
    for name in (d.stored_files[0].name for _, e in entries for d in e.deliveries if d.rows):
        values = partition_values(name)
        if tuple(values) == lane.state.crawl.partition_keys:
            texts = tuple(value or "__HIVE_DEFAULT_PARTITION__" for value in values.values())
            folders[texts] = f"{lane.feed.source}/{dirname(name)}"
    if folders:
        catalog.add_partitions(database, lane.name, folders)


def _put_metrics(lane: Lane, entries: Entries) -> None:
    counts: dict[str, float] = defaultdict(float)
    lag = []
    for _, entry in entries:
        for records in entry.results.values():
            failed = sum(record["outcome"] != "Passed" for record in records)
            counts["RulesFailed"] += failed
            counts["RulesPassed"] += len(records) - failed
        for delivery in entry.deliveries:
            if delivery.state == "loaded" and delivery.loaded_at == entry.time:
                counts["RowsLoaded"] += delivery.loaded
                counts["RowsQuarantined"] += delivery.quarantined
                lag.append(datetime.now(UTC).timestamp() - delivery.modified)
    counts["DeliveriesHeld"] = len(lane.state.having("held"))
    metrics = [Metric(name, value) for name, value in counts.items()]
    metrics += [Metric("Lag", max(0, *lag), "Seconds")] if lag else []
    lane.services.metrics.put(lane.name, metrics)
