"""Numbers for dashboards and alarms."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Protocol


class Metric(NamedTuple):
    """One named number, with its CloudWatch unit."""

    name: str
    value: float
    unit: Literal["Count", "Seconds"] = "Count"


class Metrics(Protocol):
    """Somewhere to send a feed's metrics."""

    def put(self, feed: str, metrics: Sequence[Metric]) -> None: ...


class NoMetrics:
    """The `Metrics` of a project that sends none."""

    def put(self, feed: str, metrics: Sequence[Metric]) -> None:
        """Sends them nowhere."""
