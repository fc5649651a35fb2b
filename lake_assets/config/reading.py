"""What a file cannot tell about itself."""

import codecs
import re
from typing import Annotated, Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import AfterValidator, Field, field_validator

from lake_assets.config.base import ColumnNames, Settings, Texts


def _regex(text: str) -> str:
    try:
        re.compile(text)
    except re.error as error:
        raise ValueError(f"this is not a regular expression: {error}") from None
    return text


Regex = Annotated[str, AfterValidator(_regex)]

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


class Trailer(Settings):
    """A control record at the end of a file. Rules see it as the reference `trailer`."""

    match: Regex
    """A regular expression that finds the record."""
    columns: ColumnNames
    """Names for its fields, in order."""


class ReadSettings(Settings):
    format: Literal["csv", "tsv", "jsonl", "json", "parquet", "xlsx", "dms"] | None = None
    """By default a file's name and first bytes tell."""
    header: bool | None = None
    """`false` takes names and order from `columns`. By default true, and false for `dms`."""
    delimiter: str | None = None
    """One character. By default comma, semicolon, tab or pipe, whichever the file uses."""
    encoding: str = "utf-8"
    """A Python codec name, such as `cp1252`."""
    null_values: Texts = ()
    """Spellings of NULL, besides an empty field."""
    date_format: str | None = None
    """Settles day and month order: `dd/MM/yyyy` or `%d/%m/%Y`."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark. It settles numbers such as `1,234`."""
    timezone: str = "UTC"
    """The zone of timestamps that name none."""
    sheet: str | None = None
    """The worksheet to read, when a workbook has several with data."""
    skip_rows: int | None = Field(default=None, ge=0)
    """Lines above the header. By default a title is found and skipped."""
    trailer: Trailer | None = None
    """A control record at the end of each file."""
    unchanged: str | None = None
    """In a keyed feed, the marker that means "keep this column's old value"."""

    @field_validator("delimiter")
    @classmethod
    def _one_character(cls, text: str | None) -> str | None:
        if text is None:
            return None
        text = {"tab": "\t", "\\t": "\t"}.get(text, text)
        if len(text.encode()) != 1 or text in '"\r\n':
            raise ValueError("a delimiter is one ASCII character, or the word `tab`")
        return text

    @field_validator("date_format")
    @classmethod
    def _whole_date(cls, text: str | None) -> str | None:
        if text is not None:
            date_format_parts(text)
        return text

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            "a".encode(name)  # refuses codecs such as base64, which do not make text
            return codecs.lookup(name).name
        except LookupError:
            raise ValueError(f"`{name}` is not an encoding; try cp1252 or utf-16") from None

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError(f"`{name}` is not a time zone such as Europe/Oslo") from None
        return name
