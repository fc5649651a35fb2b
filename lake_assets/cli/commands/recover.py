"""`lake recover`."""

import sys

import click

from lake_assets.cli.commands.decisions import decision, user_name
from lake_assets.cli.commands.run import isolate_errors, run_feeds
from lake_assets.cli.session import Session
from lake_assets.cli.status_report import StatusReport


@decision
@click.argument("feeds", nargs=-1, metavar="[FEED]...")
def recover(session: Session, feeds: tuple[str, ...], yes: bool, reason: str | None) -> None:
    """Make a lost or stale ledger whole from the log's mirror in storage, then run.

    \b
    Example:
      lake recover orders
    """
    from lake_assets.pipeline.failures import redacted_errors
    from lake_assets.pipeline.review.recovery import (
        copy_missing_entries,
        find_missing_entries,
        find_unlogged_rows,
        record_recovery,
    )

    sound, broken = session.project.feeds(feeds)
    report = StatusReport(errors=list(broken.items()))
    # A script need not confirm what loses nothing.
    unasked = yes or not sys.stdin.isatty()
    _replace_lost_ledger(session, yes, unasked)
    recovered = []
    for name in (feed.name for feed in sound):
        ctx = session.feed_context(name)
        with isolate_errors(ctx, report), redacted_errors(ctx):
            if missing := find_missing_entries(ctx):
                session.say(missing.describe(name))
                session.confirm("Recover?", unasked)
                copy_missing_entries(ctx, missing)
            ctx = session.feed_context(name)
            if unlogged := find_unlogged_rows(ctx):
                session.say(unlogged.describe(name))
                session.confirm("Give those rows up?", yes)
            if missing or unlogged:
                record_recovery(ctx, unlogged, user_name(), reason)
            else:
                session.say(f"{name} has nothing to recover.")
            recovered.append(session.feed_context(name))
    raise SystemExit(run_feeds(session, recovered, report))


def _replace_lost_ledger(session: Session, yes: bool, unasked: bool) -> None:
    services = session.services
    owner = services.storage_owner()
    if owner and owner.identity != services.ledger.identity():
        session.say(
            f"{services.ledger} will take the place of the ledger that the storage "
            f"{services.storage.url()} belongs to, which was kept in {owner.kept_in}."
        )
        session.confirm(
            "Is that one lost?", unasked if owner.kept_in == str(services.ledger) else yes
        )
        services.replace_owner(owner)
