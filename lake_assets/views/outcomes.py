"""Runs one step of a feed, and says what it made and what its checks found."""

from collections.abc import Callable, Sequence
from functools import partial

from lake_assets.errors import ConfigError, DataError, LakeError, ServiceError
from lake_assets.pipeline import steps
from lake_assets.pipeline.announce import announce
from lake_assets.pipeline.arrival import Arrival
from lake_assets.pipeline.delta_table import DeltaTable
from lake_assets.pipeline.lane import Lane
from lake_assets.pipeline.reconcile import reconcile_delta, reconcile_warehouse
from lake_assets.pipeline.tables import warehouse_is_behind
from lake_assets.views import metadata
from lake_assets.views.records import Made, Outcome, Verdict
from lake_assets.views.verdicts import gate_verdicts

Events = list[Made | Verdict]
_TABLES = {
    "delta": (steps.update_delta, reconcile_delta, metadata.delta_metadata),
    "warehouse": (steps.update_warehouse, reconcile_warehouse, metadata.warehouse_metadata),
}


def perform(
    step: str,
    lane: Lane,
    checks_only: bool = False,
    settle: float = 0,
    arrivals: Sequence[Arrival] | None = None,
) -> Outcome:
    work: Callable[[], Events] = partial(_catch_up, step, lane, checks_only)
    if step == "ingest":
        work = partial(_ingest, lane, checks_only, settle, arrivals)
    try:
        with steps.without_data_in_errors(lane):
            lane.refresh()
            outcome = Outcome(work())
    except LakeError as error:
        outcome = Outcome(failure=_plain(error))
    try:
        with steps.without_data_in_errors(lane):
            announce(lane)
    except ServiceError as error:  # the rows need not wait for it
        return outcome._replace(unsent=str(error))
    except LakeError as error:
        return Outcome(failure=outcome.failure or _plain(error))
    return outcome


def _plain(error: LakeError) -> LakeError:
    """Without its context, which may quote data, and of a kind that any process can unpickle."""
    return {1: DataError, 2: ConfigError, 3: ServiceError}[error.exit_code](str(error))


def _ingest(
    lane: Lane, checks_only: bool, settle: float, arrivals: Sequence[Arrival] | None
) -> Events:
    arrived, judged, behind = (
        steps.Ingested() if checks_only else steps.ingest(lane, settle, arrivals)
    )
    all_held = bool(judged) and all(delivery.state == "held" for delivery in judged)
    events: Events = [
        Made("crawled", metadata.crawled_metadata(lane, judged)),
        *gate_verdicts(lane, judged, blocks=all_held and not behind),
    ]
    if arrived or not lane.settings.expect:  # an idle run must not make a late feed fresh
        events.insert(0, Made("raw", metadata.raw_metadata(lane, arrived)))
    if lane.state.changed_at and (behind or not all_held):
        events.append(Made("curated", metadata.curated_metadata(lane, judged)))
    return events


def _catch_up(stage: str, lane: Lane, checks_only: bool) -> Events:
    update, reconcile, describe = _TABLES[stage]
    loaded = not checks_only and update(lane)
    table = DeltaTable(lane.store, lane.name)
    events: Events = [Verdict(stage, *found) for found in reconcile(lane, table, not loaded)]
    if table.exists and (stage == "delta" or not warehouse_is_behind(lane)):
        events.insert(0, Made(stage, describe(lane, table)))
    return events
