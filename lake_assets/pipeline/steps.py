"""The steps of a run: their order, and when a run stops. `lake run` and Dagster both use them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

from lake_assets.errors import ConfigError, LakeError
from lake_assets.pipeline.alerting import alert_failure
from lake_assets.pipeline.announce import announce
from lake_assets.pipeline.archive import archive
from lake_assets.pipeline.arrival import Arrival, list_source
from lake_assets.pipeline.curate import curate
from lake_assets.pipeline.delta_table import DeltaTable
from lake_assets.pipeline.failures import alerted, without_data_in_errors
from lake_assets.pipeline.lane import Lane
from lake_assets.pipeline.lease import Busy, lease
from lake_assets.pipeline.load import load_warehouse
from lake_assets.pipeline.positions import check_positions
from lake_assets.pipeline.publish import publish
from lake_assets.pipeline.reconcile import Agreement, reconcile_delta, reconcile_warehouse
from lake_assets.pipeline.records import Delivery
from lake_assets.pipeline.tables import delta_is_behind, tables_are_behind, warehouse_is_behind

Step = Literal["ingest", "delta", "warehouse"]


@dataclass
class StepResult:
    """What one step did."""

    step: Step
    goes_on: bool = False
    """Its output is there for the next step."""
    failure: LakeError | None = None
    delayed: list[LakeError] = field(default_factory=list)
    """Failures that stop no table, such as an alert's or the archive's. A later run tries again."""
    arrived: Sequence[Delivery] = ()
    judged: Sequence[Delivery] = ()
    blocked: bool = False
    """Every file that was judged is held, and the tables have nothing else to take."""
    table: DeltaTable | None = None
    checks: Sequence[Agreement] = ()


def steps_of(lane: Lane) -> tuple[Step, ...]:
    return ("ingest", "delta", "warehouse") if lane.services.warehouse else ("ingest", "delta")


def run_steps(lane: Lane, arrivals: Sequence[Arrival] | None = None) -> list[StepResult]:
    """Takes a feed as far as it can go, under one lease."""
    results = []
    with alerted(lane, "run_failed"), lease(lane):
        for step in steps_of(lane):
            results.append(run_step(lane, step, arrivals=arrivals))
            if not results[-1].goes_on:
                break
    return results


def run_step(
    lane: Lane,
    step: Step,
    *,
    checks_only: bool = False,
    settle: float = 0,
    arrivals: Sequence[Arrival] | None = None,
) -> StepResult:
    """Runs one step, then the followers that are due. Failures are returned, not raised."""
    result = StepResult(step)
    try:
        with alerted(lane, "warehouse_failed" if step == "warehouse" else "run_failed"):
            if checks_only:
                lane.refresh()
                _reconcile(lane, result, thorough=True)
            else:
                with lease(lane):
                    _work(lane, result, settle, arrivals)
    except LakeError as error:
        result.failure, result.goes_on = error, False
    with _delaying(lane, result):
        announce(lane)
    is_last = not result.goes_on or step == steps_of(lane)[-1]
    is_stopped = step == "ingest" and isinstance(result.failure, ConfigError | Busy)
    if lane.feed.archive and is_last and not (checks_only or is_stopped):
        with _delaying(lane, result), alerted(lane, "run_failed", "archive_failed"), lease(lane):
            archive(lane)
            lane.note(archive_failed=None)
    return result


def _work(
    lane: Lane, result: StepResult, settle: float, arrivals: Sequence[Arrival] | None
) -> None:
    if not lane.positions_checked:
        check_positions(lane)
    if result.step == "ingest":
        _ingest(lane, result, settle, arrivals)
    elif result.step == "delta":
        loads = delta_is_behind(lane)
        publish(lane)
        lane.note(run_failed=None)
        _reconcile(lane, result, thorough=not loads)
    else:
        loads = warehouse_is_behind(lane)
        load_warehouse(lane)
        _reconcile(lane, result, thorough=not loads)


def _ingest(
    lane: Lane, result: StepResult, settle: float, arrivals: Sequence[Arrival] | None
) -> None:
    """Raw, crawled and curated in one, so that a file is parsed once and staged masked."""
    known, start = len(lane.state.deliveries), lane.state.head
    if arrivals is None:
        arrivals = list_source(lane, known_too=False).arrivals
    unread = curate(lane, arrivals, settle)
    changed, behind = lane.log.changed_since(start), tables_are_behind(lane)
    result.arrived = [delivery for delivery in changed if delivery.id > known]
    result.judged = [d for d in changed if d.state in ("loaded", "held", "duplicate")]
    all_held = bool(result.judged) and all(d.state == "held" for d in result.judged)
    result.blocked = all_held and not behind
    result.goes_on = bool(lane.state.changed_at) and not result.blocked
    if not unread:
        lane.note(read_failed=None)
        return
    alert_failure(lane, "run_failed", str(unread), "read_failed")
    if result.judged or behind:
        result.delayed.append(unread)
    else:
        result.failure, result.goes_on = unread, False


def _reconcile(lane: Lane, result: StepResult, thorough: bool) -> None:
    if result.step == "ingest":
        return
    result.table = table = DeltaTable(lane.store, lane.name)
    reconcile = reconcile_delta if result.step == "delta" else reconcile_warehouse
    result.checks = list(reconcile(lane, table, thorough))
    result.goes_on = table.exists and (result.step == "delta" or not warehouse_is_behind(lane))


@contextmanager
def _delaying(lane: Lane, result: StepResult) -> Iterator[None]:
    try:
        with without_data_in_errors(lane):
            yield
    except LakeError as error:
        result.delayed.append(error)
