"""The layout of one delimited file."""

from dataclasses import dataclass

from lake_assets.reading.text.syntax import Syntax


@dataclass(frozen=True, slots=True)
class Dialect:
    """A delimited file's separator, header and width."""

    delimiter: str
    """One byte. With a `syntax`, that of the rewritten text."""
    names: tuple[str, ...]
    width: int
    """Fields a record, counting the empty ones that trailing separators make."""
    header: tuple[str, ...] = ()
    header_lines: int = 0
    spaced: bool = False
    """A space follows each separator, and is part of it."""
    multiline: bool = False
    """No quote is stray, whatever it encloses."""
    syntax: Syntax | None = None
    """How the file is written, if that is not as standard CSV."""
    skipped_lines: tuple[tuple[int, int], ...] = ()
    blank_lines: str | None = None
    """The setting of that name."""
    has_unnamed: bool = False
    """The fields past `names` have blank cells in the header."""
