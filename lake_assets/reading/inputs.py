"""What goes into a scan: files, and what the feed expects of them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, BinaryIO

from lake_assets.reading.hooks import Hook
from lake_assets.reading.settings import ColumnFormat, ReadSettings

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True, slots=True)
class RawFile:
    """A file as it was delivered."""

    name: str
    size: int
    open: Callable[[], BinaryIO]
    """Opens a seekable stream, as often as needed. It may raise `ServiceError`."""


@dataclass(frozen=True, slots=True)
class Input:
    """One delivery: a file, or the parts of a folder."""

    id: int
    files: tuple[RawFile, ...]
    settings: ReadSettings
    positions: tuple[str, ...] = ()
    """Column names in order, for files without a header."""
    partitions: Mapping[str, str | None] = field(default_factory=dict)
    """Columns from the path, as text. The parts of a folder each go by their own."""
    optional_positions: int = 0
    """How many of the last `positions` a file may lack."""
    optional: frozenset[str] = frozenset()
    """Columns that are not required, which the end of a fixed-width line may lack."""
    manifest: "pl.DataFrame | None" = None
    """Its manifest, as text."""
    reader: Hook | None = None
    """The user's own reader, for `format: custom`."""
    transform: "Transform | None" = None


@dataclass(frozen=True, slots=True)
class Expectation:
    """What the feed knows before it sees a file."""

    declared: Mapping[str, str] = field(default_factory=dict)
    """Casts, by column. A value that will not cast whole makes a bad row."""
    agreed: Mapping[str, str] = field(default_factory=dict)
    """Types so far. A column is read as this when every value fits, else as a wider type."""
    aliases: Mapping[str, str] = field(default_factory=dict)
    """A normalised header, and the column that it stands for."""
    known: frozenset[str] = frozenset()
    """Every column name that the feed knows, typed or not."""
    secretive: bool = False
    """The feed masks something, so no message may quote any cell."""
    masked: frozenset[str] = frozenset()
    """The masked columns and fields. They are agreed as text, yet read nested for `derive`."""
    decimal_commas: bool = False
    """Earlier files had them, so `1.234` may be a whole number."""
    formats: Mapping[str, ColumnFormat] = field(default_factory=dict)
    """By column, for those that state one."""


@dataclass(frozen=True, slots=True)
class Transform:
    """The user's function over an input's rows, and how they are typed before it sees them."""

    hook: Hook
    expectation: Expectation
