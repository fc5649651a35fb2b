"""One feed's log: entry n+1 is the only commit, and whoever inserts it first wins."""

import zlib
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import msgspec
from pydantic_core import to_jsonable_python

from lake_assets.pipeline.records import Delivery, Entry
from lake_assets.pipeline.state import State
from lake_assets.services.ledger import Ledger

Record = TypeVar("Record", Entry, State)

# A snapshot is saved once this much would have to be replayed; a delivery counts 1, an entry 10.
REPLAY_LIMIT = 500
WORTH_REMEMBERING = 1000
# A run opens a feed's log several times, and a sensor every few seconds.
_FOLDED: dict[tuple[str, str], tuple[State, bytes, int]] = {}


class Conflict(Exception):
    """Another writer came first. Look again, and plan again."""


class Log:
    def __init__(self, ledger: Ledger, feed: str) -> None:
        self._ledger = ledger
        self._feed = feed
        self._recent: dict[int, Entry] = {}
        self._replay = 0
        self._last_body = b""
        self._start()
        if self.refresh() or self._key not in _FOLDED:
            self._remember()

    @property
    def _key(self) -> tuple[str, str]:
        return str(self._ledger), self._feed

    def _start(self) -> None:
        """From what this process folded before, if the ledger still has that very entry."""
        if known := _FOLDED.get(self._key):
            state, body, replay = known
            if next(self._ledger.entries(self._feed, state.head - 1), None) == (state.head, body):
                self.state, self._last_body, self._replay = state.copy(), body, replay
                return
            _FOLDED.pop(self._key, None)
        snapshot = self._ledger.snapshot(self._feed)
        self.state = _decode(State, snapshot) if snapshot else State()

    def _remember(self) -> None:
        if len(self.state.deliveries) > WORTH_REMEMBERING:
            body = self._last_body or self._ledger.entry(self._feed, self.state.head)
            _ = self.state.open, self.state.latest
            _FOLDED[self._key] = self.state.copy(), body, self._replay

    def refresh(self) -> bool:
        """Takes in what other writers have committed, and says whether there was anything."""
        before = self.state.head
        for _, body in self._ledger.entries(self._feed, after=before):
            self._apply(_decode(Entry, body), body)
        return self.state.head > before

    def commit(self, entry: Entry) -> None:
        if not all(name in self.state.files for name in entry.removed):
            raise Conflict  # it was planned on another state, and no reader could apply it
        if not self._ledger.append(self._feed, self.state.head + 1, body := encode(entry)):
            raise Conflict
        self._apply(entry, body)
        # A larger snapshot is saved less often, so that its cost for each delivery stays the same.
        if self._replay > REPLAY_LIMIT + len(self.state.deliveries) // 50:
            self._ledger.save_snapshot(self._feed, encode(self.state))
            self._replay = 0
            self._recent = dict(list(self._recent.items())[-4:])

    def entry(self, number: int) -> Entry:
        return self._recent.get(number) or _decode(Entry, self._ledger.entry(self._feed, number))

    def results_of(self, deliveries: Sequence[Delivery]) -> dict[int, list[dict[str, Any]]]:
        """By id, the records of the rules that each was last judged by."""
        results = {n: self.entry(n).results for n in {d.judged for d in deliveries} - {0}}
        return {d.id: results.get(d.judged, {}).get(d.id, []) for d in deliveries}

    def since(self, after: int) -> Iterator[tuple[int, Entry]]:
        numbers = range(after + 1, self.state.head + 1)
        if not numbers or numbers[0] in self._recent:
            return ((number, self.entry(number)) for number in numbers)
        bodies = zip(numbers, self._ledger.entries(self._feed, after), strict=False)
        return ((number, _decode(Entry, body)) for number, (_, body) in bodies)

    def changed_since(self, after: int) -> list[Delivery]:
        """As they stand now, oldest first."""
        ids = {delivery.id for _, entry in self.since(after) for delivery in entry.deliveries}
        return [self.state.deliveries[id] for id in sorted(ids)]

    def _apply(self, entry: Entry, body: bytes) -> None:
        self.state.apply(entry)
        self._last_body = body
        self._recent[self.state.head] = entry
        self._replay += 10 + len(entry.deliveries)


def encode(record: Entry | State) -> bytes:
    """The format is a list of one record."""
    return zlib.compress(msgspec.json.encode([record], enc_hook=to_jsonable_python), 1)


def _decode(kind: type[Record], body: bytes) -> Record:
    return msgspec.json.decode(zlib.decompress(body), type=list[kind])[0]  # type: ignore[valid-type]
