"""Notices a delivery that did not come."""

from datetime import UTC, datetime

from cronsim import CronSim, CronSimError

from lake_assets.errors import ConfigError
from lake_assets.pipeline.alerting import alert_once
from lake_assets.pipeline.lane import Lane

_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
}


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
    try:
        past = CronSim(_NICKNAMES.get(expect, expect), now, reverse=True)
        due, previous = next(past), next(past)
    except (CronSimError, StopIteration):
        raise ConfigError(f"{lane.feed.label}: expect: `{expect}` is no cron schedule.") from None
    return due if last <= (previous if arrivals else due) else None


def alert_if_late(lane: Lane, now: datetime | None = None) -> None:
    if due := missed_deadline(lane, now or datetime.now(UTC)):
        when = f"{due:%Y-%m-%d %H:%M} UTC"
        message = (
            f"Nothing arrived in {lane.feed.source} by {when} (expect: {lane.settings.expect}).\n\n"
            f"Ask the sender. To see the last deliveries: lake status {lane.name}"
        )
        alert_once(lane, "late", "a delivery is late", message, when)
