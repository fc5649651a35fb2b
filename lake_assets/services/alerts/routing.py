"""Which destination gets which alert."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from lake_assets.config.project import AlertSettings
from lake_assets.errors import LakeError, ServiceError
from lake_assets.services.alerts import Alert, Alerts
from lake_assets.services.ledger_db import LedgerDb

_PARTLY_SENT = "#alerts"  # no feed can have this name


def wants(settings: AlertSettings, alert: Alert) -> bool:
    """Whether an alert passes a destination's `events` and `owners` filters."""
    events = {alert.event, *alert.also}
    asked_for = events & set(settings.events) if settings.events else events - {"loaded"}
    owners = {owner.casefold() for owner in alert.owners}
    owned = not settings.owners or any(owner.casefold() in owners for owner in settings.owners)
    return bool(asked_for) and owned


class Route(NamedTuple):
    """A destination, and the filters that lead to it."""

    name: str
    """Stable, and no secret."""
    destination: Alerts
    filters: Sequence[AlertSettings]
    """An alert needs to pass one."""


@dataclass(frozen=True)
class Router:
    """Sends each alert to the destinations that want it.

    While one is down and an alert is tried again, the others get it only once.
    """

    routes: Sequence[Route]
    ledger: LedgerDb

    def send(self, alert: Alert) -> None:
        routes = [r for r in self.routes if any(wants(each, alert) for each in r.filters)]
        earlier = self._reached(alert) if len(routes) > 1 else []
        reached, failures = list(earlier), []
        for route in routes:
            if route.name not in earlier:
                try:
                    route.destination.send(alert)
                    reached.append(route.name)
                except LakeError as error:
                    failures.append(str(error))
        remembered = reached if failures else []
        if remembered != earlier:
            with suppress(LakeError):
                self.ledger.save_checkpoints(_PARTLY_SENT, {alert.id: " ".join(remembered) or None})
        if failures:
            raise ServiceError(f"An alert for {alert.feed} was not sent. {' '.join(failures)}")

    def _reached(self, alert: Alert) -> list[str]:
        try:
            return self.ledger.checkpoints(_PARTLY_SENT).get(alert.id, "").split()
        except LakeError:  # the alert may be about this very failure
            return []
