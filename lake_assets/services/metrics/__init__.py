"""Numbers for dashboards and alarms."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Protocol


class Metric(NamedTuple):
    name: str
    value: float
    unit: Literal["Count", "Seconds"] = "Count"


class Metrics(Protocol):
    def put(self, feed: str, metrics: Sequence[Metric]) -> None: ...


class NoMetrics:
    def put(self, feed: str, metrics: Sequence[Metric]) -> None:
        """Sends them nowhere."""
