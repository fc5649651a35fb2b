"""A feed's log, folded into how things stand now."""

from dataclasses import dataclass, field, replace

from lake_assets.engines.files import DataFile
from lake_assets.pipeline.records import Crawl, Delivery, DeliveryState, Entry, Shape

METRICS_KEPT = 1000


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

    def apply(self, entry: Entry) -> None:
        self.head += 1
        for delivery in entry.deliveries:
            self.deliveries[delivery.id] = delivery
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
        return replace(self, **{k: v.copy() for k, v in vars(self).items() if hasattr(v, "copy")})

    def having(self, *states: DeliveryState) -> list[Delivery]:
        return [delivery for delivery in self.deliveries.values() if delivery.state in states]

    def latest_by_path(self) -> dict[tuple[bool, str], Delivery]:
        return {(delivery.apart, delivery.file): delivery for delivery in self.deliveries.values()}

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
