"""Messages for people."""

from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True)
class Alert:
    id: str
    """The same when an alert is sent again after a crash."""
    time: str
    feed: str
    event: str
    subject: str
    message: str
    """Plain text: what happened, to which file, and the command that mends it."""
    files: tuple[str, ...] = ()
    owners: tuple[str, ...] = ()
    also: tuple[str, ...] = ()
    """Other events that it reports: one alert tells of a hold and of the drift behind it."""
    changes: tuple[dict[str, str | None], ...] = ()


class Alerts(Protocol):
    def send(self, alert: Alert) -> None:
        """Tries every destination that wants it, then raises `ServiceError` if one failed."""
