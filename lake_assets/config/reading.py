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
    skip_rows: int | None = Field(None, ge=0)
    """Lines above the header. By default a title is found and skipped."""
    trailer: Trailer | None = None
    """A control record at the end of each file."""
    unchanged: str | None = None
    """In a keyed feed, the marker that means "keep this column's old value"."""

    @field_validator("delimiter")
    @classmethod
    def _one_character(cls, text: str) -> str:
        text = {"tab": "\t", "\\t": "\t"}.get(text, text)
        if len(text.encode()) != 1 or text in '"\r\n':
            raise ValueError("a delimiter is one ASCII character, or the word `tab`")
        return text

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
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
