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
    from lake_assets.pipeline.context import FeedContext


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
    raise SystemExit((dry_run_feeds if dry_run else run_feeds)(session, *_chosen(session, feeds)))


def _chosen(session: Session, feeds: tuple[str, ...]) -> tuple[list["FeedContext"], Overview]:
    sound, broken = session.project.feeds(feeds)
    return [session.feed_context(feed.name) for feed in sound], Overview(
        errors=list(broken.items())
    )


@contextmanager
def stops_only(ctx: "FeedContext", overview: Overview) -> Iterator[None]:
    try:
        yield
    except LakeError as error:
        overview.add_error(ctx.name, error)


def run_feeds(session: Session, contexts: Sequence["FeedContext"], overview: Overview) -> int:
    """Returns the exit code."""
    from lake_assets.engines.spark.session import stop_session
    from lake_assets.pipeline.backlog import in_run_order
    from lake_assets.pipeline.discover.freshness import alert_if_late
    from lake_assets.pipeline.discover.missing_files import alert_if_snapshot_vanished
    from lake_assets.pipeline.review.status import feed_status
    from lake_assets.pipeline.run import run_feed

    before, waiting = {}, {}
    for ctx in contexts:
        with stops_only(ctx, overview):
            ctx.refresh()
            before[ctx] = ctx.state.head
    try:
        for ctx in in_run_order(list(before)):
            with stops_only(ctx, overview), session.progress(f"Loading {ctx.name}"):
                waiting[ctx], errors = run_feed(ctx)
                for error in errors:
                    overview.add_error(ctx.name, error)
    finally:
        stop_session()
    listed: dict[str, Collection[object]] = {}
    for ctx, head in before.items():
        with stops_only(ctx, overview):
            _erase_history(ctx)
        with stops_only(ctx, overview):
            ids = {delivery.id for delivery in ctx.log.changed_since(head)}
            listed[ctx.name] = {*ids, None}
            only = None if session.json else ids
            overview.feeds[ctx.name] = feed_status(ctx, ctx.state, waiting.get(ctx), only)
            alert_if_late(ctx)
            if warning := alert_if_snapshot_vanished(ctx):
                session.warn(warning)
    overview.print(session, listed)
    return overview.error_code or int(overview.holds_something)


def _erase_history(ctx: "FeedContext") -> None:
    """Purges a local Dagster's history after a mask has changed. Only then is Dagster imported."""
    from lake_assets.defs.home import dagster_home, needs_purge

    home = dagster_home(ctx.services.project)
    if needs_purge(ctx, str(home)) and home.exists():
        from lake_assets.defs.purge import purge_local_runs

        purge_local_runs(ctx, str(home))


def dry_run_feeds(session: Session, contexts: Sequence["FeedContext"], overview: Overview) -> int:
    from lake_assets.pipeline.discover.listing import list_source
    from lake_assets.pipeline.failures import redacted_errors
    from lake_assets.pipeline.review.status import feed_status
    from lake_assets.pipeline.validate.batching import dry_run

    listed = {}
    for ctx in contexts:
        with stops_only(ctx, overview), redacted_errors(ctx), session.progress(ctx.name):
            state, known = (
                dry_run(ctx, ctx.state, list_source(ctx).arrivals),
                ctx.state.deliveries,
            )
            listed[ctx.name] = {id for id, d in state.deliveries.items() if known.get(id) != d}
            overview.feeds[ctx.name] = feed_status(ctx, state)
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
    from lake_assets.admin import maintain as housekeeping
    from lake_assets.errors import DataError

    (contexts, overview), reports = _chosen(session, feeds), {}
    for ctx in contexts:
        with stops_only(ctx, overview):
            with stops_only(ctx, overview):
                _erase_history(ctx)
            with session.progress(f"Maintaining {ctx.name}"):
                reports[ctx.name] = report = housekeeping.maintain(ctx)
            overview.errors += [(ctx.name, DataError(fault)) for fault in report.faults]
            session.say(
                f"{ctx.name}: {report.compacted:,} small files compacted, {report.vacuumed:,} old "
                f"and {report.staging_removed:,} staged files removed"
            )
    housekeeping.sweep_unfinished(session.services)
    session.emit({"feeds": {name: asdict(report) for name, report in reports.items()}})
    for _, error in overview.errors:
        session.warn(str(error))
    raise SystemExit(overview.error_code)
