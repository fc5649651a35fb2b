"""How a feed's assets are described and linked, before any has run."""

from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from itertools import islice, pairwise

import dagster as dg

from lake_assets.config.cron import ticks
from lake_assets.config.loading import Feed, Project
from lake_assets.pipeline.context import FeedContext
from lake_assets.services.connect import Services

_DESCRIPTIONS = {
    "raw": "Files as the sender left them.",
    "crawled": "The files' schema, and the verdicts on it and on their rows.",
    "curated": "Every row that passed, typed and masked, as Parquet.",
    "delta": "The Delta table.",
    "warehouse": "The warehouse table, which follows Delta.",
}


def asset_specs(project: Project, feed: Feed) -> dict[str, dg.AssetSpec]:
    """Returns the feed's assets by stage."""
    settings = project.settings
    # A card in the graph shows only the feed's name, so a badge tells the stage.
    kinds = {
        "raw": {"raw", "s3" if feed.source.startswith("s3://") else "file"},
        "crawled": {"crawled", "glue" if settings.catalog.type == "glue" else "sqlite"},
        "curated": {"curated", "parquet", "spark" if feed.engine.type == "spark" else "polars"},
        "delta": {"deltalake"},
    }
    if settings.warehouse.type != "none":
        kinds["warehouse"] = {"warehouse", settings.warehouse.type}
    deps = {stage: [dg.AssetKey([before, feed.name])] for before, stage in pairwise(kinds)}
    deps["crawled"] += [dg.AssetKey(["delta", f.name]) for f in upstream_feeds(project, feed)]
    fingerprint = FeedContext(feed, Services(project)).fingerprint
    return {
        stage: dg.AssetSpec(
            [stage, feed.name],
            deps=deps.get(stage),
            description=f"{_DESCRIPTIONS[stage]}\n\n{feed.settings.description or ''}".strip(),
            group_name=feed.name,
            owners=feed.settings.owners,
            kinds=kinds[stage],
            code_version=fingerprint,
            freshness_policy=_freshness(feed) if stage == "raw" else None,
            skippable=True,
        )
        for stage in kinds
    }


def _freshness(feed: Feed) -> dg.FreshnessPolicy | None:
    if span := feed.settings.expected_within:
        return dg.FreshnessPolicy.time_window(span)
    return _deadlines(feed.settings.expect) if feed.settings.expect else None


@cache  # Dagster walks a thousand ticks for each policy, and feeds share their schedules
def _deadlines(schedule: str) -> dg.FreshnessPolicy | None:
    """Dagster's window before a deadline can be no longer than the shortest gap between two."""
    gaps = pairwise(islice(ticks(schedule, datetime.now(UTC)), 100))
    # Its cron dialect is narrower than ours; the `late` alert does not depend on it.
    with suppress(Exception):
        return dg.FreshnessPolicy.cron(schedule, min(later - earlier for earlier, later in gaps))
    return None


def upstream_feeds(project: Project, feed: Feed) -> list[Feed]:
    """Returns the sound feeds that its rules read, but for those that lead back to it."""
    return [other for other in _read_by(project, feed) if not _leads_to(project, other, feed)]


def _read_by(project: Project, feed: Feed) -> list[Feed]:
    names = tuple(name for name in feed.settings.references.values() if name in project.feed_names)
    return project.feeds(names)[0] if names else []


def _leads_to(project: Project, start: Feed, goal: Feed) -> bool:
    seen, left = set(), [start]
    while left:
        if (feed := left.pop()).name not in seen:
            seen.add(feed.name)
            left += _read_by(project, feed)
    return goal.name in seen
