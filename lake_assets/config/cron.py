"""Cron schedules, in UTC."""

from collections.abc import Iterator
from datetime import UTC, datetime

from cronsim import CronSim, CronSimError

_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
}


def ticks(schedule: str, start: datetime, backwards: bool = False) -> Iterator[datetime]:
    return CronSim(_NICKNAMES.get(schedule, schedule), start, reverse=backwards)


def is_cron(text: str) -> bool:
    """Whether the text is a five-field schedule that fires at some time."""
    if text not in _NICKNAMES and len(text.split()) != 5:
        return False
    try:
        return next(ticks(text, datetime.now(UTC)), None) is not None
    except CronSimError:
        return False
