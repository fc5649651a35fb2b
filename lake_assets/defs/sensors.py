"""A sensor for each feed's files, and one for runs that die."""

import json
import time
from dataclasses import asdict, dataclass, field

import dagster as dg

from lake_assets.config.loading import Feed
from lake_assets.defs.assets import known_failures
from lake_assets.defs.keys import FEED_TAG, ingest_op_name, job_name
from lake_assets.defs.resources import LakeResource
from lake_assets.pipeline.alerting import alert_failure
from lake_assets.pipeline.arrival import list_source, unseen
from lake_assets.pipeline.backlog import has_work
from lake_assets.pipeline.freshness import alert_if_late
from lake_assets.pipeline.lane import Lane
from lake_assets.pipeline.polling import Bookmark, poll
from lake_assets.pipeline.records import digest

SETTLE_SECONDS = 2
FIRST_RETRY_SECONDS = 30
LONGEST_RETRY_SECONDS = 900
LONGEST_WAIT_FOR_REFERENCE = 300
_UNFINISHED = [
    dg.DagsterRunStatus.QUEUED,
    dg.DagsterRunStatus.NOT_STARTED,
    dg.DagsterRunStatus.STARTING,
    dg.DagsterRunStatus.STARTED,
]
# A run whose process was killed can stay "started"; after this, it no longer stands in the way.
PRESUMED_DEAD_SECONDS = 3600


@dataclass
class Cursor:
    bookmark: dict = field(default_factory=dict)
    work: str = ""
    """What the last run was asked to do. If that is still to do, the run failed."""
    tries: int = 0
    not_before: float = 0
    waiting_since: float = 0


def feed_sensor(feed: Feed) -> dg.SensorDefinition:
    listing_is_free = not feed.source.startswith("s3://")

    @dg.sensor(
        name=f"{feed.name}_files",
        job_name=job_name(feed),
        description=f"Starts a run when a file arrives for {feed.name}, or anything else waits.",
        minimum_interval_seconds=2 if listing_is_free or feed.settings.source.queue else 30,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def sensor(context: dg.SensorEvaluationContext, lake: LakeResource) -> dg.SensorResult:
        if _is_running(context.instance, feed):
            return dg.SensorResult(skip_reason="A run is under way.")
        cursor = Cursor(**json.loads(context.cursor or "{}"))
        with known_failures():
            idle = _why_not(
                Lane((services := lake.services()).project.feed(feed.name), services), cursor
            )
        config = {"ops": {ingest_op_name(feed): {"config": {"settle_seconds": SETTLE_SECONDS}}}}
        requests = [] if idle else [dg.RunRequest(run_config=config)]
        return dg.SensorResult(requests, skip_reason=idle, cursor=json.dumps(asdict(cursor)))

    return sensor


def _why_not(lane: Lane, cursor: Cursor) -> str | None:
    bookmark = Bookmark(**cursor.bookmark)
    arrivals = poll(lane, bookmark, SETTLE_SECONDS)
    cursor.bookmark = asdict(bookmark)
    new = unseen(lane, arrivals, SETTLE_SECONDS)
    if not new:
        alert_if_late(lane)
    if not has_work(lane, arrivals, SETTLE_SECONDS):
        cursor.work = ""
        return "Nothing is waiting."
    work = digest(lane.state.head, lane.fingerprint, new[:100], len(new))
    if work == cursor.work and time.time() < cursor.not_before:
        return "The last run left work undone; waiting before trying again."
    if first := _reference_behind(lane):
        cursor.waiting_since = cursor.waiting_since or time.time()
        if time.time() - cursor.waiting_since < LONGEST_WAIT_FOR_REFERENCE:
            return f"Waiting for {first}, which its rules read."
    cursor.waiting_since = 0
    cursor.tries = cursor.tries + 1 if work == cursor.work else 0
    pause = min(FIRST_RETRY_SECONDS * 2 ** min(cursor.tries, 10), LONGEST_RETRY_SECONDS)
    cursor.work, cursor.not_before = work, time.time() + pause
    return None


def _reference_behind(lane: Lane) -> str | None:
    project = lane.services.project
    names = tuple(
        n for n in lane.settings.references.values() if n in project.feed_names and n != lane.name
    )
    for feed in project.feeds(names)[0] if names else ():
        other = Lane(feed, lane.services)
        if has_work(other, list_source(other).arrivals):
            return feed.name
    return None


def _is_running(instance: dg.DagsterInstance, feed: Feed) -> bool:
    runs = instance.get_run_records(dg.RunsFilter(job_name=job_name(feed), statuses=_UNFINISHED))
    return any(
        time.time() - run.update_timestamp.timestamp() < PRESUMED_DEAD_SECONDS for run in runs
    )


def broken_feed_sensor(name: str) -> dg.SensorDefinition:
    """A broken feed file stops its own feed only, and shows as this sensor's error."""

    @dg.sensor(
        name=f"{name}_files",
        description="This feed's file has a mistake.",
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def sensor(lake: LakeResource) -> dg.SkipReason:
        with known_failures():
            lake.services().project.feed(name)
        return dg.SkipReason("The feed file is mended. Reload the code location.")

    return sensor


@dg.run_failure_sensor(
    description="Alerts on a run that died. A step that fails sends its own alert.",
    default_status=dg.DefaultSensorStatus.RUNNING,
)
def lake_crashed_runs(context: dg.RunFailureSensorContext, lake: LakeResource) -> None:
    name = context.dagster_run.tags.get(FEED_TAG)
    if name and not context.get_step_failure_events():
        services = lake.services()
        cause = f"Run {context.dagster_run.run_id} ended without finishing its steps."
        alert_failure(Lane(services.project.feed(name), services), "run_failed", cause)
