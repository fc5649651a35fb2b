"""After a mask changes, erases the previews, metrics and messages in Dagster's history."""

from collections.abc import Iterator, Sequence
from datetime import datetime

import dagster as dg

from lake_assets.defs.home import erasure_note, remembers_old_values
from lake_assets.errors import ServiceError, first_line
from lake_assets.pipeline.lane import Lane
from lake_assets.views.links import DECISION_OPS
from lake_assets.views.records import INGEST_STAGES

_STAGES = {*INGEST_STAGES, "delta", "warehouse"}
_PAGE = 1000


def forget_local_runs(lane: Lane, home: str) -> None:
    try:
        with dg.DagsterInstance.from_config(home) as instance:
            forget_runs(instance, lane, home)
    except Exception as error:
        raise ServiceError(
            f"A mask of {lane.name} has changed, but Dagster's history in {home} may still show "
            f"the old values, since it could not be erased: {first_line(error)}\n"
            "Mend or delete that folder. Each run will try again."
        ) from None


def forget_runs(instance: dg.DagsterInstance, lane: Lane, home: str) -> None:
    """Once for each instance. Dagster can delete only whole runs, and not single events."""
    if not remembers_old_values(lane, home):
        return
    purged_at, feeds = lane.state.purged_at, lane.services.project.feed_names
    before = datetime.fromisoformat(lane.log.entry(purged_at).time)
    keys = [dg.AssetKey([stage, lane.name]) for stage in ("crawled", "curated")]
    loads = {run_id for key in keys for run_id in _materializing(instance, key, before)}
    ours = [run_id for run_id in loads if _made_only(feeds, instance, run_id)]
    for run_id in [*ours, *_deciding(instance, lane.name, before)]:
        instance.delete_run(run_id)
    instance.wipe_assets(keys)  # check results and the latest preview are kept apart from runs
    lane.note(**{erasure_note(home): str(purged_at)})


def _materializing(
    instance: dg.DagsterInstance, key: dg.AssetKey, before: datetime
) -> Iterator[str]:
    earlier, cursor = dg.AssetRecordsFilter(key, before_timestamp=before.timestamp()), None
    while (page := instance.fetch_materializations(earlier, _PAGE, cursor)).records:
        yield from (record.run_id for record in page.records)
        cursor = page.cursor


def _made_only(feeds: Sequence[str], instance: dg.DagsterInstance, run_id: str) -> bool:
    """The history of a user's own assets is not ours to delete."""
    made = instance.get_records_for_run(run_id, of_type=dg.DagsterEventType.ASSET_MATERIALIZATION)
    keys = [record.asset_key.path for record in made.records if record.asset_key]
    return all(len(path) == 2 and path[0] in _STAGES and path[1] in feeds for path in keys)


def _deciding(instance: dg.DagsterInstance, feed: str, before: datetime) -> Iterator[str]:
    """These runs log the reasons that they decide on."""
    for job, op in DECISION_OPS.items():
        for record in instance.get_run_records(dg.RunsFilter(job_name=job, created_before=before)):
            ops = record.dagster_run.run_config.get("ops")
            if isinstance(ops, dict) and ops.get(op, {}).get("config", {}).get("feed") == feed:
                yield record.dagster_run.run_id
