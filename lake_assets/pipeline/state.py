"""A feed's log, folded into how things stand now."""

import copy
from dataclasses import dataclass, field
from functools import cached_property

from lake_assets.engines.files import DataFile
from lake_assets.pipeline.records import Crawl, Delivery, DeliveryState, Entry, Shape
from lake_assets.services.ledger import Position

METRICS_KEPT = 1000
_OPEN = frozenset({"pending", "held"})


@dataclass
class State:
    head: int = 0
    deliveries: dict[int, Delivery] = field(default_factory=dict)
    files: dict[str, DataFile] = field(default_factory=dict)
    """Curated and quarantined."""
    shape: Shape = field(default_factory=Shape)
    renames: dict[str, str] = field(default_factory=dict)
    crawl: Crawl | None = None
    alerted: set[str] = field(default_factory=set)
    """Schema changes that people have been told of."""
    observed: dict[int, dict[str, float]] = field(default_factory=dict)
    retired_at: dict[int, int] = field(default_factory=dict)
    changed_at: int = 0
    """The last entry that the tables must follow."""
    rewritten_at: int = 0
    purged_at: int = 0
    abandoned: set[Position] = field(default_factory=set)

    def apply(self, entry: Entry) -> None:
        self.head += 1
        for delivery in entry.deliveries:
            self.deliveries[delivery.id] = delivery
            self._index(delivery)
        for name in entry.removed:
            del self.files[name]
        self.files.update((file.name, file) for file in entry.added)
        for id in entry.retired:
            self.retired_at[id] = self.head
            self.observed.pop(id, None)
        self.observed.update(entry.observed)
        for id in list(self.observed)[:-METRICS_KEPT]:
            del self.observed[id]
        self.renames.update(entry.renames)
        self.abandoned.update(entry.abandoned)
        self.crawl = entry.crawls[-1] if entry.crawls else self.crawl
        self.alerted.update(c.describe() for notice in entry.notices for c in notice.changes)
        self.shape = entry.shape or self.shape
        if entry.shape or entry.retired or entry.rewrite or any(map(is_curated, entry.added)):
            self.changed_at = self.head
        if entry.rewrite:
            self.rewritten_at = self.head
        if entry.purge:
            self.purged_at = self.head

    def copy(self) -> "State":
        """For trying entries out."""
        other = copy.copy(self)
        vars(other).update({k: v.copy() for k, v in vars(self).items() if hasattr(v, "copy")})
        return other

    def having(self, *states: DeliveryState) -> list[Delivery]:
        among = self.open if _OPEN.issuperset(states) else self.deliveries
        return [delivery for delivery in among.values() if delivery.state in states]

    # The indexes below are made when first asked for, and `apply` keeps them up.

    @cached_property
    def open(self) -> dict[int, Delivery]:
        """What waits for a run or a person."""
        return {id: d for id, d in self.deliveries.items() if d.state in _OPEN or d.again}

    @cached_property
    def latest(self) -> dict[tuple[bool, str], Delivery]:
        """The last version of each path."""
        return {(delivery.apart, delivery.file): delivery for delivery in self.deliveries.values()}

    def _index(self, delivery: Delivery) -> None:
        if "open" in vars(self):
            self.open.pop(delivery.id, None)
            if delivery.state in _OPEN or delivery.again:
                self.open[delivery.id] = delivery
        if "latest" in vars(self) and self.latest.get(delivery.path, delivery).id <= delivery.id:
            self.latest[delivery.path] = delivery

    @property
    def curated(self) -> list[DataFile]:
        return [file for file in self.files.values() if is_curated(file)]

    @property
    def quarantined(self) -> list[DataFile]:
        return [file for file in self.files.values() if not is_curated(file)]

    @property
    def rebuilding(self) -> bool:
        """Until it is over, readers keep the old tables rather than half of the new."""
        return any(delivery.again == "rebuild" for delivery in self.having("pending", "held"))


def is_curated(file: DataFile) -> bool:
    return file.name.startswith("curated/")
