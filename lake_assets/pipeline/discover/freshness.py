"""Notices a delivery that did not come."""

from datetime import UTC, datetime

from lake_assets.config.cron import ticks
from lake_assets.ledger import checkpoints
from lake_assets.pipeline.context import FeedContext
from lake_assets.pipeline.notify.alerts import alert_once


def missed_deadline(ctx: FeedContext, now: datetime) -> datetime | None:
    """Returns the deadline that has passed with nothing arriving for it, if any has."""
    expect = ctx.settings.expect
    if not expect:
        return None
    arrivals = [delivery.modified for delivery in ctx.state.deliveries.values()]
    since = ctx.checkpoints[checkpoints.EXPECTED_SINCE] or now.timestamp()
    if not arrivals:
        ctx.checkpoints[checkpoints.EXPECTED_SINCE] = since
    last = datetime.fromtimestamp(max(arrivals, default=since), UTC)
    if span := ctx.settings.expected_within:
        return last + span if last + span < now else None
    past = ticks(expect, now, backwards=True)
    due, previous = next(past), next(past)
    return due if last <= (previous if arrivals else due) else None


def is_overdue(ctx: FeedContext) -> bool:
    return bool(missed_deadline(ctx, datetime.now(UTC)))


def alert_if_overdue(ctx: FeedContext, now: datetime | None = None) -> None:
    if due := missed_deadline(ctx, now or datetime.now(UTC)):
        when = f"{due:%Y-%m-%d %H:%M} UTC"
        message = (
            f"Nothing arrived in {ctx.feed.source} by {when} (expect: {ctx.settings.expect}).\n\n"
            f"Ask the sender. To see the last deliveries: {ctx.feed.command('status')}"
        )
        alert_once(ctx, "late", "a delivery is late", message, when)
