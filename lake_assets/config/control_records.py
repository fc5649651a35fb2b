"""Trailers and header records, as a feed file declares them."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field, TypeAdapter, field_validator

from lake_assets.config.base import ColumnName, ColumnNames, Regex, Settings, shorthand_for
from lake_assets.reading.settings import ColumnFormat, date_format_parts
from lake_assets.schema.types import MAX_PRECISION, canonical

LONGEST_RECORD = 1_000_000


def ends_of(span: str) -> tuple[int, int]:
    """Returns the first and last character of a span such as `11-20`."""
    first, _, last = span.partition("-")
    return int(first), int(last or first)


def _span(text: str) -> str:
    if not re.fullmatch(r"[1-9][0-9]*(-[0-9]+)?", text) or ends_of(text)[0] > ends_of(text)[1]:
        raise ValueError("give the first and last character, counted from 1, such as `11-20`")
    if ends_of(text)[1] > LONGEST_RECORD:
        raise ValueError(f"a record has at most {LONGEST_RECORD:,} characters")
    return text


def _date_format(text: str) -> str:
    date_format_parts(text)
    return text


SpanText = Annotated[str, AfterValidator(_span)]
DateFormatText = Annotated[str, AfterValidator(_date_format)]


class ControlField(Settings):
    """A field of a fixed-width control record. A bare span is short for `{at: ...}`."""

    at: SpanText
    """Its characters, from 1 and with both ends included: `2-9`."""
    type: Annotated[str, AfterValidator(canonical)] | None = None
    """A Glue type name. By default digits are a number, with or without leading zeros."""
    format: DateFormatText | None = None
    """How its date is written, such as `yyyyMMdd`."""
    scale: int = Field(default=0, ge=0, le=MAX_PRECISION)
    """Implied decimals: with 2, `1250` is 12.50."""


_PlacedFields = dict[ColumnName, Annotated[ControlField, shorthand_for("at")]]


class ControlRecord(Settings):
    """A line that describes its file. Rules see it as the reference `trailer` or `header`."""

    match: Regex
    """A regular expression that finds the record."""
    columns: ColumnNames | _PlacedFields
    """Names for its fields, in order. In a fixed-width file, each name with its characters."""

    @property
    def formats(self) -> dict[str, ColumnFormat]:
        return {
            name: ColumnFormat(ends_of(field.at), field.format, scale=field.scale)
            for name, field in self._placed.items()
        }

    @property
    def declared(self) -> dict[str, str]:
        return {name: field.type for name, field in self._placed.items() if field.type}

    @property
    def _placed(self) -> dict[str, ControlField]:
        return self.columns if isinstance(self.columns, dict) else {}

    def __hash__(self) -> int:
        return hash((self.match, *self.columns))

    @field_validator("columns", mode="before")
    @classmethod
    def _as_written(cls, value: object) -> object:
        """Checks only the form that was used, so that a mistake gets one message."""
        kind = _PlacedFields if isinstance(value, dict) else ColumnNames
        return TypeAdapter(kind).validate_python(value)
