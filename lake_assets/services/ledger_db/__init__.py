"""The ledger's database: one gapless log a feed, with its checkpoints beside it."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple, Protocol

FORMAT_VERSION = 2


class Position(NamedTuple):
    """The entry that a table has reached. Two histories can share a number, but not an identity."""

    number: int = 0
    identity: int = 0
    """0 for a table that was last written in format 1."""


class LedgerDb(Protocol):
    """A database of logs. Bodies are of any size, and every read is strongly consistent.

    The first write stamps it with `FORMAT_VERSION`. A later format is refused, not misread.
    """

    def identity(self) -> str:
        """Returns the random name that the ledger got when it was made."""

    def assume_identity(self, identity: str) -> None:
        """Takes the place of a lost ledger."""

    def append(self, feed: str, number: int, body: bytes) -> bool:
        """Inserts entry `number`, unless another writer has."""

    def overwrite(self, feed: str, number: int, body: bytes) -> None:
        """Replaces an entry's body, and keeps no copy of the old one."""

    def truncate(self, feed: str, after: int) -> None:
        """Deletes the snapshot and the entries after that one."""

    def entries(self, feed: str, after: int = 0) -> Iterator[tuple[int, bytes]]:
        """Yields the number and body of each entry after that one, lazily and in order."""

    def entry(self, feed: str, number: int) -> bytes: ...

    def checkpoints(self, feed: str) -> dict[str, str]:
        """Returns the feed's checkpoints as text, by name."""

    def save_checkpoints(self, feed: str, values: Mapping[str, str | None]) -> None:
        """Saves some checkpoints. None removes one."""

    def swap_checkpoint(self, feed: str, name: str, old: str, new: str) -> bool:
        """Saves a checkpoint only if it is still `old`. An absent one counts as empty."""

    def snapshot(self, feed: str) -> bytes | None:
        """Returns the last saved state, so that a reader need not replay the whole log."""

    def save_snapshot(self, feed: str, body: bytes) -> None: ...
