"""Keeps one file from stopping its feed for ever, by counting the crashes that it was read in."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from lake_assets.errors import where_raised
from lake_assets.pipeline.lane import Lane
from lake_assets.pipeline.records import Delivery

MOST_CRASHES = 4


class Crashes:
    def __init__(self, lane: Lane, leased: bool) -> None:
        """Without the lease, a mark may be a living run's, so it is neither counted nor made."""
        self._lane = lane
        self._leased = leased
        self._counts: dict[str, int] = json.loads(lane.notes.get("crashes", "{}"))
        self._causes: dict[int, str] = {}
        self._at_once: int | None = None
        """Halved after each error, until its file stands alone."""
        if leased and (reading := lane.notes.get("reading")):
            self._count(json.loads(reading))

    def together(self, deliveries: Sequence[Delivery]) -> Sequence[Delivery]:
        """The first of them that may be read at once: a suspect is read alone."""
        deliveries = deliveries[: self._at_once]
        suspects = {*map(int, self._counts), *self._causes}
        suspect = next((i for i, d in enumerate(deliveries) if d.id in suspects), None)
        return deliveries if suspect is None else deliveries[: suspect or 1]

    def verdict(self, delivery: Delivery) -> str | None:
        if self._counts.get(str(delivery.id), 0) >= MOST_CRASHES:
            return (
                f"reading it crashed the process {MOST_CRASHES} times, perhaps for lack of memory"
            )
        return self._causes.get(delivery.id)

    @contextmanager
    def reading(self, deliveries: Sequence[Delivery]) -> Iterator[None]:
        if self._leased:
            self._lane.note(reading=json.dumps([delivery.id for delivery in deliveries]))
        try:
            yield
        finally:
            if self._leased:
                self._lane.note(reading=None)

    def blame(self, deliveries: Sequence[Delivery], error: BaseException) -> None:
        """For an error that left the process alive. Its text may quote data, so it is dropped."""
        self._at_once = len(deliveries) // 2 or None
        if len(deliveries) == 1:
            self._causes[deliveries[0].id] = f"the engine failed on it: {where_raised(error)}"

    def clear(self, deliveries: Sequence[Delivery]) -> None:
        for delivery in deliveries:
            self._counts.pop(str(delivery.id), None)
        self._save()

    def _count(self, ids: Sequence[int]) -> None:
        self._counts |= {str(id): self._counts.get(str(id), 0) + 1 for id in ids}
        self._save()

    def _save(self) -> None:
        self._lane.note(crashes=json.dumps(self._counts) if self._counts else None, reading=None)
