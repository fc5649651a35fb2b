"""The settings for reading a file. `config/read_options.py` validates them, with Pydantic."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Literal, Protocol

WHITESPACE = "whitespace"
NO_QUOTE = "none"

_SPELLINGS = {
    "%Y": "yyyy YYYY uuuu",
    "%y": "yy YY",
    "%b": "MMMM MMM MON %B",
    "%m": "MM M %-m",
    "%d": "dd d DD D %-d %e",
    "%H": "HH H hh h %I",
    "%M": "mm",
    "%S": "ss",
    "%f": " ".join("S" * digits for digits in range(1, 10)),
    "%p": "a",
    "%z": "XXX XX X Z %:z",
}
_DIRECTIVES = {word: key for key, words in _SPELLINGS.items() for word in (key, *words.split())}


def date_format_parts(text: str) -> list[str]:
    """A date format in either notation, as `%` directives and the literal text between them."""
    if "%" in text:
        pieces = re.findall(r"%[-:]?.?|[^%]+", text)
    else:
        if "M" not in text:
            text = text.replace("mm", "MM", 1)  # dd/mm/yyyy, as spreadsheets write it
        pieces = [piece[0] for piece in re.finditer(r"'[^']*'|MON|([A-Za-z])\1*|.", text)]
    parts = []
    for piece in pieces:
        is_field = "%" in piece or ("%" not in text and piece.isalpha() and piece != "T")
        if is_field and piece not in _DIRECTIVES:
            raise ValueError(f"`{piece}` is not part of a date format such as dd/MM/yyyy")
        parts.append(_DIRECTIVES[piece] if is_field else piece.strip("'"))
    fields = [{"%y": "%Y", "%b": "%m"}.get(part, part) for part in parts if part.startswith("%")]
    if len(set(fields)) < len(fields) or not {"%Y", "%m", "%d"} <= set(fields):
        raise ValueError("a date format names day, month and year once each, as dd/MM/yyyy does")
    return parts


class TrailerSettings(Protocol):
    """How to find a control record, at the end or the start of a file, and its fields."""

    match: str

    @property
    def columns(self) -> Collection[str]:
        """The names of its fields, in order."""

    @property
    def formats(self) -> Mapping[str, "ColumnFormat"]:
        """Where each field is in a fixed-width record, and how it is written."""

    @property
    def declared(self) -> Mapping[str, str]:
        """The types of the fields that state one."""


@dataclass(frozen=True, repr=False)
class PgpKeys:
    """The content of the key files, so that Spark's executors need no copy of them."""

    private: bytes
    passphrase: str
    signers: bytes | None


class DecryptSettings(Protocol):
    """The OpenPGP keys that open a file, and that must have signed it."""

    signed_by: str | None

    @property
    def keys(self) -> PgpKeys: ...


@dataclass(frozen=True)
class ColumnFormat:
    """How one column's values are written, where that differs from the rest of the file."""

    at: tuple[int, int] | None = None
    """Its first and last character in a fixed-width line, counted from 1."""
    date_format: str | None = None
    strip: str = ""
    scale: int = 0
    null_values: tuple[str, ...] = ()


@dataclass(frozen=True)
class ReadSettings:
    """What a file cannot tell about itself. It needs no Pydantic, which is slow to import."""

    format: str | None = None
    """By default a file's name and first bytes tell."""
    decrypt: DecryptSettings | None = None
    """The keys for files that are encrypted with OpenPGP."""
    manifest: str | None = None
    """A control file beside each delivery, or inside it, such as `{stem}.ctl`."""
    name: str | None = None
    """A regular expression, sought in each file's path. Its named groups become columns."""
    member: str | None = None
    """A glob that chooses files in a zip or tar. One with a single data file needs none."""
    records: str | None = None
    """In JSON and XML, the path to the rows, such as `data.items`. It may pass through lists."""
    carry: tuple[str, ...] = field(default_factory=tuple)
    """Fields of the enclosing records, repeated on each row."""
    header: bool | None = None
    """`false` takes names and order from `columns`. By default true, and false for `dms`."""
    delimiter: str | None = None
    """Any text, `tab` or `whitespace`. By default the file's comma, semicolon, tab or pipe."""
    quote: str = '"'
    """The character that quotes a field, or `none`."""
    escape: str | None = None
    """The character that makes a quote, delimiter or line end plain text, such as a backslash."""
    comment: str | None = None
    """Lines that start with this are left out."""
    header_rows: int | None = None
    """Rows that together name the columns: Actual over Amount is `actual_amount`. By default 1."""
    skip_rows_after_header: int = 0
    """Rows to leave out directly below the header, such as one of units."""
    blank_lines: Literal["skip", "keep"] | None = None
    """In a file of one column, `keep` reads a blank line as NULL, and `skip` leaves it out."""
    multiline: bool = False
    """`true` accepts a quoted cell even when its lines look like rows of the file."""
    encoding: str = "utf-8"
    """A Python codec name, such as `cp1252`."""
    null_values: tuple[str, ...] = field(default_factory=tuple)
    """Spellings of NULL, besides an empty field."""
    date_format: str | None = None
    """Settles day and month order: `dd/MM/yyyy` or `%d/%m/%Y`."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark. It settles numbers such as `1,234`."""
    timezone: str = "UTC"
    """The zone of timestamps that name none."""
    sheet: str | None = None
    """The worksheet to read, or a glob: each row then has its sheet's name in `sheet`."""
    skip_rows: int | None = None
    """Lines above the header. By default a title is found and skipped."""
    trailer: TrailerSettings | None = None
    """A control record at the end of each file."""
    header_record: TrailerSettings | None = None
    """A control record at the start of each fixed-width file. Rules see it as `header`."""
    record_length: int | None = None
    """The characters in a fixed-width record, if it has filler at its end or no line end."""
    unchanged: str | None = None
    """In a keyed feed, the marker that means "keep this column's old value"."""
