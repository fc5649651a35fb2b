"""A sensor for each feed's files, and one for runs that die."""

import json
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field

import dagster as dg

from lake_assets.config.loading import Feed
from lake_assets.defs.events import known_failures
from lake_assets.defs.keys import FEED_TAG, job_name, op_name
from lake_assets.defs.resources import LakeResource
from lake_assets.errors import LakeError
from lake_assets.ledger import checkpoints
from lake_assets.ledger.entries import digest
from lake_assets.ledger.lease import LEASE_SECONDS, is_held
from lake_assets.pipeline.backlog import has_work
from lake_assets.pipeline.context import FeedContext
from lake_assets.pipeline.discover.freshness import alert_if_late
from lake_assets.pipeline.discover.listing import finished, unseen
from lake_assets.pipeline.discover.missing_files import alert_if_snapshot_vanished
from lake_assets.pipeline.discover.polling import Bookmark, peek, poll
from lake_assets.pipeline.notify.alerts import alert_failure
from lake_assets.pipeline.publish.positions import check_positions
from lake_assets.views.outline import upstream_feeds

MIN_AGE_SECONDS = 2
TICKS_PER_SECOND = 12
"""Of all feeds together. Even an idle tick costs the daemon some tens of milliseconds."""
FIRST_RETRY_SECONDS = 30
LONGEST_RETRY_SECONDS = 900
LONGEST_WAIT_FOR_REFERENCE = 300
POSITIONS_SECONDS = 300
"""How often the tables of an idle feed are asked where they stand."""
_DEAD = 0
_UNFINISHED = [
    dg.DagsterRunStatus.QUEUED,
    dg.DagsterRunStatus.NOT_STARTED,
    dg.DagsterRunStatus.STARTING,
    dg.DagsterRunStatus.STARTED,
]


@dataclass
class Cursor:
    bookmark: dict = field(default_factory=dict)
    work: str = ""
    """What the last run was asked to do. If that is still to do, the run failed."""
    tries: int = 0
    not_before: float = 0
    waiting_since: float = 0
    positions_checked_at: float = 0
    unleased_since: dict[str, float] = field(default_factory=dict)
    """By unfinished Dagster run, since when the feed has had no lease."""


def feed_sensor(feed: Feed, lake: LakeResource, feeds: int) -> dg.SensorDefinition:
    """An idle tick takes no resource and no instance: either would open Dagster's databases."""
    looking_is_cheap = feed.settings.source.queue or not feed.source.startswith("s3://")

    @dg.sensor(
        name=f"{feed.name}_files",
        job_name=job_name(feed.name),
        description=f"Starts a run when a file arrives for {feed.name}, or anything else waits.",
        minimum_interval_seconds=max(2 if looking_is_cheap else 30, feeds // TICKS_PER_SECOND),
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        cursor = Cursor(**json.loads(context.cursor or "{}"))
        with known_failures():
            ctx = _fresh_context(lake, feed.name)
            try:
                idle = _why_not(context, ctx, cursor)
            except LakeError as error:  # no run will start, so nothing else would tell
                alert_failure(ctx, "run_failed", str(error))
                raise
        config = {
            "ops": {op_name("ingest", feed.name): {"config": {"min_age_seconds": MIN_AGE_SECONDS}}}
        }
        requests = [] if idle else [dg.RunRequest(run_config=config)]
        return dg.SensorResult(requests, skip_reason=idle, cursor=json.dumps(asdict(cursor)))

    return sensor


def _fresh_context(lake: LakeResource, name: str) -> FeedContext:
    services = lake.services()
    return FeedContext(services.project.feed(name), services)


def _why_not(context: dg.SensorEvaluationContext, ctx: FeedContext, cursor: Cursor) -> str | None:
    bookmark = Bookmark(**cursor.bookmark)
    arrivals = poll(ctx, bookmark, MIN_AGE_SECONDS)
    cursor.bookmark = asdict(bookmark)
    new = finished(ctx, unseen(ctx, arrivals), MIN_AGE_SECONDS)
    if time.time() > cursor.positions_checked_at + POSITIONS_SECONDS:
        # Asking Snowflake would keep a paid warehouse awake, so only runs do that.
        check_positions(ctx, ctx.services.project.settings.warehouse.type == "duckdb")
        alert_if_snapshot_vanished(ctx)
        cursor.positions_checked_at = time.time()
    if not (bookmark.partway or new or unseen(ctx, arrivals)):
        alert_if_late(ctx)
    if not has_work(ctx, arrivals, MIN_AGE_SECONDS):
        cursor.work = ""
        return "Nothing is waiting."
    if _is_running(context.instance, ctx, cursor):
        return "A run is under way."
    work = digest(ctx.state.head, ctx.fingerprint, new[:100], len(new))
    if work == cursor.work and time.time() < cursor.not_before:
        return "The last run left work undone; waiting before trying again."
    if first := _reference_behind(ctx):
        cursor.waiting_since = cursor.waiting_since or time.time()
        if time.time() - cursor.waiting_since < LONGEST_WAIT_FOR_REFERENCE:
            return f"Waiting for {first}, which its rules read."
    cursor.waiting_since = 0
    cursor.tries = cursor.tries + 1 if work == cursor.work else 0
    pause = min(FIRST_RETRY_SECONDS * 2 ** min(cursor.tries, 10), LONGEST_RETRY_SECONDS)
    cursor.work, cursor.not_before = work, time.time() + pause
    return None


def _reference_behind(ctx: FeedContext) -> str | None:
    for feed in upstream_feeds(ctx.services.project, ctx.feed):
        other = FeedContext(feed, ctx.services)
        with suppress(LakeError):  # its own sensor reports that
            if has_work(other, peek(other)):
                return feed.name
    return None


def _is_running(instance: dg.DagsterInstance, ctx: FeedContext, cursor: Cursor) -> bool:
    """Goes by the lease, since Dagster shows a run whose machine died as started for ever.

    A run that is starting, or between two steps, has as long as a lease lasts to take it.
    """
    now, leased = time.time(), is_held(ctx.checkpoints[checkpoints.LEASE])
    runs = instance.get_runs(dg.RunsFilter(job_name=job_name(ctx.name), statuses=_UNFINISHED))
    seen, cursor.unleased_since = cursor.unleased_since, {}
    for run in runs:
        since = seen.get(run.run_id, now)
        if since != _DEAD and (leased or run.status == dg.DagsterRunStatus.QUEUED):
            since = now
        cursor.unleased_since[run.run_id] = since if now - since < LEASE_SECONDS else _DEAD
    return leased or any(since != _DEAD for since in cursor.unleased_since.values())


def broken_feed_sensor(name: str, mistake: Exception) -> dg.SensorDefinition:
    """A broken feed file stops its own feed only, and shows as this sensor's error."""

    @dg.sensor(
        name=f"{name}_files",
        description=f"This feed is stopped: {mistake}",
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def sensor(lake: LakeResource) -> dg.SkipReason:
        with known_failures():
            lake.services().project.feed(name)
        return dg.SkipReason("Reload the code location once the feed file is mended.")

    return sensor


@dg.run_failure_sensor(
    description="Alerts on a run that died. A step that fails sends its own alert.",
    default_status=dg.DefaultSensorStatus.RUNNING,
)
def lake_crashed_runs(context: dg.RunFailureSensorContext, lake: LakeResource) -> None:
    name = context.dagster_run.tags.get(FEED_TAG)
    if name and not context.get_step_failure_events():
        cause = f"Run {context.dagster_run.run_id} ended without finishing its steps."
        alert_failure(_fresh_context(lake, name), "run_failed", cause)
