"""Notices a delivery that did not come."""

from datetime import UTC, datetime

from lake_assets.config.cron import ticks
from lake_assets.pipeline.alerting import alert_once
from lake_assets.pipeline.lane import Lane


def missed_deadline(lane: Lane, now: datetime) -> datetime | None:
    """The deadline that has passed with nothing arriving for it, if there is one."""
    expect = lane.settings.expect
    if not expect:
        return None
    arrivals = [delivery.modified for delivery in lane.state.deliveries.values()]
    if not arrivals:
        lane.note(expected_since=lane.notes.get("expected_since", str(now.timestamp())))
    last = datetime.fromtimestamp(max(arrivals or [float(lane.notes["expected_since"])]), UTC)
    if span := lane.settings.expected_within:
        return last + span if last + span < now else None
    past = ticks(expect, now, backwards=True)
    due, previous = next(past), next(past)
    return due if last <= (previous if arrivals else due) else None


def alert_if_late(lane: Lane, now: datetime | None = None) -> None:
    if due := missed_deadline(lane, now or datetime.now(UTC)):
        when = f"{due:%Y-%m-%d %H:%M} UTC"
        message = (
            f"Nothing arrived in {lane.feed.source} by {when} (expect: {lane.settings.expect}).\n\n"
            f"Ask the sender. To see the last deliveries: {lane.feed.command('status')}"
        )
        alert_once(lane, "late", "a delivery is late", message, when)
