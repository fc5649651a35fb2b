"""Making the parts that a project's settings name, where they are missing."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from lake_assets.config.loading import Feed, Project
from lake_assets.errors import ConfigError, LakeError
from lake_assets.services.alerts.sns import SnsAlerts
from lake_assets.services.catalog.glue import GlueCatalog
from lake_assets.services.connect import Services
from lake_assets.services.disk import disk_errors
from lake_assets.services.ledger_db.dynamodb import DynamoLedger
from lake_assets.services.storage.s3 import S3Store


class Finding(NamedTuple):
    part: str
    status: Literal["ok", "created", "failed"]
    detail: str = ""
    exit_code: int = 0


def attempt(part: str, step: Callable[[], object]) -> Finding:
    """A step returns True when it made something, or a remark. Its failure stops no other."""
    try:
        outcome = step()
    except LakeError as error:
        return Finding(part, "failed", str(error), error.exit_code)
    if outcome is True:
        return Finding(part, "created")
    return Finding(part, "ok", outcome if isinstance(outcome, str) else "")


def feeds_and_faults(project: Project) -> tuple[list[Feed], list[Finding]]:
    feeds, broken = project.feeds()
    return feeds, [Finding(f"feed {n}", "failed", str(e), e.exit_code) for n, e in broken.items()]


def glue_databases(project: Project) -> tuple[str, str]:
    catalog = project.settings.catalog
    return catalog.database, catalog.raw_database


def provision(services: Services) -> Iterator[Finding]:
    """Repeatable: whatever exists is left as it is."""
    project = services.project
    feeds, faults = feeds_and_faults(project)
    yield from faults
    for place in _places(project, feeds):
        yield attempt(place, partial(_prepare_place, services, place))
    if isinstance(ledger := services.ledger, DynamoLedger):
        yield attempt(f"DynamoDB table {project.settings.ledger.table}", ledger.prepare)
    if isinstance(catalog := services.catalog, GlueCatalog):
        for database in glue_databases(project):
            yield attempt(f"Glue database {database}", partial(catalog.prepare, database))
    for settings in project.settings.alerts:
        if isinstance(topic := services.destination(settings), SnsAlerts):
            yield attempt(str(topic), topic.prepare)
    for url in dict.fromkeys(f.settings.source.queue for f in feeds if f.settings.source.queue):
        yield attempt(url, partial(_prepare_queue, services, url, feeds))
    yield attempt("storage belongs to this ledger", services.claim_storage)
    if services.warehouse:
        yield attempt("warehouse", services.warehouse.prepare)


def _places(project: Project, feeds: Sequence[Feed]) -> list[str]:
    """Folders and buckets: S3 needs no prefix to be made."""
    of_feeds = [place for f in feeds for place in (f.source, f.full_load, f.archive) if place]
    locations = [project.storage, *(of_feeds or [project.locate(project.settings.landing)])]
    roots = ("/".join(p.split("/")[:3]) if p.startswith("s3://") else p for p in locations)
    return list(dict.fromkeys(roots))


def _prepare_place(services: Services, place: str) -> bool:
    if isinstance(store := services.store(place), S3Store):
        return store.prepare()
    missing = not os.path.isdir(place)
    with disk_errors("make", Path(place)):
        os.makedirs(place, exist_ok=True)
    return missing


def _prepare_queue(services: Services, url: str, feeds: Sequence[Feed]) -> bool:
    sources = [event_source(services, f) for f in feeds if f.settings.source.queue == url]
    return services.queue(url).prepare(sources)


def event_source(services: Services, feed: Feed) -> S3Store:
    if not isinstance(store := services.store(feed.source), S3Store):
        raise ConfigError(f"{feed.label}: `source.queue` needs a source in S3.")
    return store
