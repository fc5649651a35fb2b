"""`lake run` and `lake maintain`."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from lake_assets.cli.overview import Overview
from lake_assets.cli.session import Session, pass_session
from lake_assets.errors import LakeError

if TYPE_CHECKING:
    from lake_assets.pipeline.lane import Lane


@click.command()
@click.argument("feeds", nargs=-1, metavar="[FEED]...")
@click.option("--dry-run", is_flag=True, help="Only judge: record and load nothing.")
@pass_session
def run(session: Session, feeds: tuple[str, ...], dry_run: bool) -> None:
    """Take everything that waits as far as it can go.

    \b
    Example:
      lake run orders --dry-run
    """
    raise SystemExit((rehearse_lanes if dry_run else run_lanes)(session, *_chosen(session, feeds)))


def _chosen(session: Session, feeds: tuple[str, ...]) -> tuple[list["Lane"], Overview]:
    sound, broken = session.project.feeds(feeds)
    return [session.lane(feed.name) for feed in sound], Overview(errors=list(broken.items()))


@contextmanager
def stops_only(lane: "Lane", overview: Overview) -> Iterator[None]:
    try:
        yield
    except LakeError as error:
        overview.add_error(lane.name, error)


def run_lanes(session: Session, lanes: Sequence["Lane"], overview: Overview) -> int:
    """Returns the exit code."""
    from lake_assets.engines.spark.session import stop_session
    from lake_assets.pipeline.backlog import in_run_order
    from lake_assets.pipeline.freshness import alert_if_late
    from lake_assets.pipeline.run import run_feed
    from lake_assets.pipeline.status import feed_status
    from lake_assets.pipeline.vanished import alert_if_snapshot_vanished

    before, waiting = {}, {}
    for lane in lanes:
        with stops_only(lane, overview):
            lane.refresh()
            before[lane] = lane.state.head
    try:
        for lane in in_run_order(list(before)):
            with stops_only(lane, overview), session.progress(f"Loading {lane.name}"):
                waiting[lane], errors = run_feed(lane)
                for error in errors:
                    overview.add_error(lane.name, error)
    finally:
        stop_session()
    listed: dict[str, Collection[object]] = {}
    for lane, head in before.items():
        with stops_only(lane, overview):
            _erase_history(lane)
        with stops_only(lane, overview):
            ids = {delivery.id for delivery in lane.log.changed_since(head)}
            listed[lane.name] = {*ids, None}
            only = None if session.json else ids
            overview.feeds[lane.name] = feed_status(lane, lane.state, waiting.get(lane), only)
            alert_if_late(lane)
            if warning := alert_if_snapshot_vanished(lane):
                session.warn(warning)
    overview.print(session, listed)
    return overview.error_code or int(overview.holds_something)


def _erase_history(lane: "Lane") -> None:
    """After a mask has changed. Dagster is imported only until that has been done."""
    from lake_assets.defs.home import dagster_home, remembers_old_values

    if lane.state.purged_at:
        home = str(dagster_home(lane.services.project))
        if remembers_old_values(lane, home):
            from lake_assets.defs.forgetting import forget_local_runs

            forget_local_runs(lane, home)


def rehearse_lanes(session: Session, lanes: Sequence["Lane"], overview: Overview) -> int:
    from lake_assets.pipeline.arrival import list_source
    from lake_assets.pipeline.curate import rehearse
    from lake_assets.pipeline.failures import without_data_in_errors
    from lake_assets.pipeline.status import feed_status

    listed = {}
    for lane in lanes:
        with stops_only(lane, overview), without_data_in_errors(lane), session.progress(lane.name):
            state, known = (
                rehearse(lane, lane.state, list_source(lane).arrivals),
                lane.state.deliveries,
            )
            listed[lane.name] = {id for id, d in state.deliveries.items() if known.get(id) != d}
            overview.feeds[lane.name] = feed_status(lane, state)
    overview.print(session, dict(listed))
    session.say("This was a dry run: nothing was recorded or loaded, so run it before deciding.")
    return overview.error_code or int(overview.holds_something)


@click.command()
@click.argument("feeds", nargs=-1, metavar="[FEED]...")
@pass_session
def maintain(session: Session, feeds: tuple[str, ...]) -> None:
    """Compact and vacuum the Delta tables, and reconcile them with the ledger.

    \b
    Example:
      lake maintain orders
    """
    from lake_assets.errors import DataError
    from lake_assets.pipeline import maintain as housekeeping

    (lanes, overview), reports = _chosen(session, feeds), {}
    for lane in lanes:
        with stops_only(lane, overview):
            with stops_only(lane, overview):
                _erase_history(lane)
            with session.progress(f"Maintaining {lane.name}"):
                reports[lane.name] = report = housekeeping.maintain(lane)
            overview.errors += [(lane.name, DataError(fault)) for fault in report.faults]
            session.say(
                f"{lane.name}: {report.compacted:,} small files compacted, {report.vacuumed:,} old "
                f"and {report.staging_removed:,} staged files removed"
            )
    housekeeping.sweep_unfinished(session.services)
    session.emit({"feeds": {name: asdict(report) for name, report in reports.items()}})
    for _, error in overview.errors:
        session.warn(str(error))
    raise SystemExit(overview.error_code)
