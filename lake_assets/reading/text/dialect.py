"""The layout of one delimited file."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Dialect:
    """A delimited file's separator, header and width."""

    delimiter: str
    names: tuple[str, ...]
    width: int
    """Fields a record, counting the empty ones that trailing separators make."""
    header: tuple[str, ...] = ()
    header_lines: int = 0
    spaced: bool = False
    """A space follows each separator, and is part of it."""
    multiline: bool = False
    """No quote is stray, whatever it encloses."""
