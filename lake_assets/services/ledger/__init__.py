"""One gapless log a feed, with a few mutable notes beside it."""

from collections.abc import Iterator, Mapping
from typing import Protocol

FORMAT_VERSION = 1


class Ledger(Protocol):
    """Stamped with `FORMAT_VERSION` when it is made; a later format is refused, not misread.

    Bodies are of any size, and every read is strongly consistent.
    """

    def identity(self) -> str:
        """Random, and fixed when the ledger is made."""

    def append(self, feed: str, number: int, body: bytes) -> bool:
        """Inserts entry `number`, unless another writer has."""

    def overwrite(self, feed: str, number: int, body: bytes) -> None:
        """Replaces an entry's body, and keeps no copy of the old one."""

    def entries(self, feed: str, after: int = 0) -> Iterator[tuple[int, bytes]]:
        """Lazily, in order."""

    def entry(self, feed: str, number: int) -> bytes: ...

    def notes(self, feed: str) -> dict[str, str]:
        """Small facts: how far each follower has come, and which storage and tables are in use."""

    def set_notes(self, feed: str, notes: Mapping[str, str | None]) -> None:
        """None removes a note; notes not named stay."""

    def snapshot(self, feed: str) -> bytes | None:
        """The last one saved, so that a reader need not replay the whole log."""

    def save_snapshot(self, feed: str, body: bytes) -> None: ...
