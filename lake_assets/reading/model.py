"""What goes into a scan, and what comes out."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import BinaryIO, Generic, TypeVar

import polars as pl

from lake_assets.config.reading import ReadSettings
from lake_assets.schema.columns import Column

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class RawFile:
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
    """Columns from `k=v` folders, as text. The parts of a folder each go by their own."""
    optional_positions: int = 0
    """How many of the last `positions` a file may lack."""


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
    decimal_commas: bool = False
    """Earlier files had them, so `1.234` may be a whole number."""


@dataclass(frozen=True, slots=True)
class Layout:
    """How a file was written, as a catalog describes it."""

    format: str
    delimiter: str | None = None
    quoted: bool = False
    header_lines: int = 0


@dataclass(frozen=True, slots=True)
class Reading:
    """What one input turned out to be."""

    columns: tuple[Column, ...] = ()
    """In file order. A type is the declared one, else the agreed one if it fits, else as found."""
    read_as: Mapping[str, str] = field(default_factory=dict)
    """The types of the blocks: as `columns`, but widened to hold the agreed type too."""
    rows: int = 0
    """Data rows, bad ones included."""
    layout: Layout | None = None
    trailer: pl.DataFrame | None = None
    unreadable: str | None = None
    """The cause, and the setting that would settle it. Any blocks of this input are void."""


BlockWork = Callable[[pl.DataFrame], T]
"""Called once a block, from several threads at once.

A block holds rows of one large input, or of many small ones that are read as the same types.
After the data columns come `_delivery` (Int64, the input's id), `_row` (Int64, from 1 within the
input), `_line` (Int64, where the row starts in its file) and `#problem` (String; NULL for a good
row, else why it is bad). Cells that could not be read are NULL, as are all cells of a short or long
row. With the `unchanged` setting, marked cells are NULL and named in `_unchanged` (List[String]).
"""


@dataclass(frozen=True, slots=True)
class Group(Generic[T]):
    """Inputs that were read as the same types, and the work done on their blocks, in order."""

    ids: tuple[int, ...]
    read_as: Mapping[str, str]
    results: tuple[T, ...]


@dataclass(frozen=True, slots=True)
class Scan(Generic[T]):
    readings: Mapping[int, Reading]
    groups: tuple[Group[T], ...]
