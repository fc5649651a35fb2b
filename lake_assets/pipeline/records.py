"""What the ledger stores. A change here that old ledgers cannot meet needs a new format version."""

import hashlib
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal

from msgspec import Struct, structs

from lake_assets.engines.files import DataFile
from lake_assets.schema.columns import Column
from lake_assets.schema.drift import Change
from lake_assets.services.ledger import Position
from lake_assets.services.storage import StoredFile

DeliveryState = Literal[
    "pending", "loaded", "held", "rejected", "duplicate", "superseded", "skipped"
]
ReasonKind = Literal[
    "unreadable", "drift", "personal_data", "quality", "overwrite", "order", "reload", "empty"
]


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


@dataclass(frozen=True, slots=True)
class Reason:
    kind: ReasonKind
    message: str
    subject: str = ""
    """Tells it from other reasons of its kind, and stays the same when it is judged again."""
    final: bool = False
    """No approval overrides it."""
    extent: tuple[str, ...] = ()
    """What was found, from the general to the particular. It never holds a row's value."""

    @property
    def token(self) -> str:
        return ":".join([self.kind, *map(digest, (self.subject, *self.extent))])


@dataclass(frozen=True, slots=True)
class Approval:
    feed_file: str
    """The fingerprint of the feed file that it was given under; empty for any."""
    waived: tuple[str, ...] = ()
    """Reason tokens. The first parts of one, such as its kind, waive all that begin so."""
    retires: tuple[int, ...] = ()
    """Deliveries that go when this one loads."""


# There may be a million of these two. Structs decode three times as fast as dataclasses.


class Decision(Struct, frozen=True, omit_defaults=True, gc=False):
    action: str
    by: str
    time: str
    reason: str | None = None


class Delivery(Struct, frozen=True, omit_defaults=True, gc=False):
    """One version of a file, or of a folder closed by `_SUCCESS`."""

    id: int
    file: str
    size: int
    etag: str
    modified: float
    sha256: str
    place: str
    """Sorts deliveries into source order. Versions of one delivery share it."""
    state: DeliveryState
    parts: tuple[StoredFile, ...] = ()
    apart: bool = False
    """It lies under `source.full_load`."""
    snapshot: bool = False
    rows: int = 0
    quarantined: int = 0
    filtered: int = 0
    reasons: tuple[Reason, ...] = ()
    changes: tuple[Change, ...] = ()
    judged: int = 0
    """The entry that holds its last rule results."""
    feed_file: str = ""
    """The fingerprint of the feed file that held it."""
    loaded_at: str = ""
    related: int = 0
    """What it duplicates, or what superseded it."""
    approval: Approval | None = None
    decisions: tuple[Decision, ...] = ()
    again: Literal["retry", "rebuild", "restore"] | None = None
    """It has loaded, and is to be judged once more."""
    extends: int = 0
    """The unfinished version of the file that this one completes, whose rows had loaded."""

    def but(self, **changes: Any) -> "Delivery":
        return structs.replace(self, **changes)

    @property
    def path(self) -> tuple[bool, str]:
        return self.apart, self.file

    @property
    def rank(self) -> tuple[str, int]:
        return self.place, self.id

    @property
    def loaded(self) -> int:
        return self.rows - self.quarantined - self.filtered if self.state == "loaded" else 0

    def waived_under(self, feed_file: str) -> tuple[str, ...]:
        """What its approval waives, unless that was given under another feed file."""
        approval = self.approval
        return approval.waived if approval and approval.feed_file in ("", feed_file) else ()

    def superseded_by(self, id: int) -> "Delivery":
        return self.but(state="superseded", related=id, reasons=(), again=None)

    @property
    def stored_files(self) -> tuple[StoredFile, ...]:
        return self.parts or (StoredFile(self.file, self.size, self.etag, self.modified),)


@dataclass(frozen=True, slots=True)
class Notice:
    """One delivery's share of an alert."""

    event: str
    file: str
    lines: tuple[str, ...]
    changes: tuple[Change, ...] = ()


@dataclass(frozen=True, slots=True)
class Crawl:
    """The shape of what arrives, whether or not it passes."""

    columns: dict[str, str]
    partition_keys: tuple[str, ...]
    format: str
    delimiter: str | None = None
    header_lines: int = 0
    quoted: bool = False


@dataclass(frozen=True, slots=True)
class Shape:
    """What the loaded rows look like, and what they mean."""

    agreed: tuple[Column, ...] = ()
    stored: dict[str, str] = field(default_factory=dict)
    """The table's columns: derived and masked."""
    meaning: dict[str, str] = field(default_factory=dict)
    """The settings that the rows were loaded under."""
    earlier: dict[str, str] = field(default_factory=dict)
    """The types from before a rebuild, which its files are read as wherever they fit."""

    @property
    def known_types(self) -> dict[str, str]:
        return self.earlier | {c.name: c.type for c in self.agreed if not c.blank}


@dataclass(slots=True)
class Entry:
    """One commit. It is all that a follower needs, and only `forgetting` ever changes it."""

    time: str = field(default_factory=now)
    deliveries: list[Delivery] = field(default_factory=list)
    added: list[DataFile] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    retired: list[int] = field(default_factory=list)
    """Deliveries whose rows leave the tables."""
    shape: Shape | None = None
    rewrite: bool = False
    """The tables must be made again from the curated files."""
    purge: bool = False
    """Their old files hold clear text."""
    renames: dict[str, str] = field(default_factory=dict)
    crawls: list[Crawl] = field(default_factory=list)
    results: dict[int, list[dict[str, Any]]] = field(default_factory=dict)
    """By delivery, one record a rule."""
    observed: dict[int, dict[str, float]] = field(default_factory=dict)
    """By loaded delivery, the metrics that later rules may look back on."""
    notices: list[Notice] = field(default_factory=list)
    abandoned: list[Position] = field(default_factory=list)
    """Positions from another history. A table that is at one may be overwritten."""
    decision: Decision | None = None
    """Who asked for the entry, if a person did."""

    @property
    def identity(self) -> int:
        """Tells it from an entry of the same number in another history, and survives erasing."""
        return int(digest(self.time)[:15], 16)
