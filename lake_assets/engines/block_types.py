"""What goes into the pass over a block, and what comes out."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime

import polars as pl

from lake_assets.config.feed import FeedSettings
from lake_assets.engines.files import DataFile
from lake_assets.engines.parquet import Writer
from lake_assets.quality.plan import Partial
from lake_assets.quality.ruleset import Ruleset
from lake_assets.reading.inputs import Expectation

OFFSET = "#offset"
EXAMPLES = 3


@dataclass(frozen=True)
class Recipe:
    """All that a block needs to know of its feed and batch."""

    settings: FeedSettings
    ruleset: Ruleset | None
    expectation: Expectation
    writer: Writer
    files: Mapping[int, str]
    loaded_at: Mapping[int, datetime]
    snapshots: frozenset[int]
    ignore_added: bool
    mask_key: bytes | None = field(repr=False)
    now: datetime = field(default_factory=lambda: datetime.now(UTC))
    """The one clock of every block's rules, on whatever machine."""


@dataclass
class Notes:
    """What a delivery's rows showed, apart from the rules."""

    filtered: int = 0
    bad: int = 0
    examples: list[tuple[int, str]] = field(default_factory=list)
    """The line and problem of the first bad rows."""
    measured_bad: list[int] = field(default_factory=list)
    """Bad rows that the rules saw, and so may refuse as well."""
    suspects: dict[str, str] = field(default_factory=dict)
    error: str | None = None
    totals_row: int = 0
    """The last row, if it begins as a row of totals does."""
    only_deletes: bool = True
    """Known only of a file with no columns beyond the key."""

    def add(self, later: "Notes") -> None:
        self.filtered += later.filtered
        self.bad += later.bad
        self.examples = (self.examples + later.examples)[:EXAMPLES]
        self.measured_bad += later.measured_bad
        self.suspects |= later.suspects
        self.error = self.error or later.error
        self.totals_row = later.totals_row
        self.only_deletes &= later.only_deletes


@dataclass(frozen=True)
class Part:
    """A block's masked rows, staged until the verdict."""

    types: Mapping[str, str]
    good: DataFile | None
    bad: DataFile | None
    filtered: DataFile | None
    """The keys and ranks of rows that `where` left out of a keyed feed."""
    masks: Mapping[str, str]
    lines: pl.DataFrame
    """Each row from which `_line` is `_row` plus another offset."""


@dataclass(frozen=True)
class Outcome:
    notes: dict[int, Notes]
    partial: Partial | None = None
    part: Part | None = None
