"""What a container declares."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, BinaryIO

from lake_assets.reading.settings import ReadSettings

DAMAGED = "the archive is cut short or damaged; ask for it again"

Opened = tuple[Any, tuple[type[Exception], ...]]
"""A stream of content, with `read` and `close`, and the errors by which it reports damage."""


@dataclass(frozen=True)
class Member:
    """A file in an archive. Its name is only ever matched and shown, never used as a path."""

    name: str
    offset: int
    open: Callable[[], Opened]


@dataclass(frozen=True)
class Container:
    """A wrapping around files. Its content may be in another container."""

    suffixes: tuple[str, ...]
    recognise: Callable[[bytes], object]
    """Whether a file with these first bytes is one."""


@dataclass(frozen=True)
class Wrapper(Container):
    """A container of one file, which is read from start to end."""

    open: Callable[[BinaryIO, ReadSettings], Opened]
    verifies_sender: bool = False
    """Its stream fails, at its end, unless the key in `decrypt.signed_by` signed it."""


@dataclass(frozen=True)
class Archive(Container):
    """A container of named files."""

    members: Callable[[BinaryIO], list[Member] | None]
    """Returns its files; or None for a document that is built as an archive, as a workbook is."""
    seeks: bool = False
    """Listing it takes more than one pass from start to end."""
