"""The reading settings as people write them, and what makes them valid."""

import codecs
import re
from typing import TYPE_CHECKING, Literal, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import ValidationInfo, field_validator, model_validator

from lake_assets.config.base import SettingError, Settings, Texts, valid_regex
from lake_assets.config.control_records import LONGEST_RECORD, ControlRecord
from lake_assets.config.decrypt import Decrypt
from lake_assets.reading.formats import FORMATS
from lake_assets.reading.path_columns import name_columns
from lake_assets.reading.settings import NO_QUOTE, WHITESPACE, ReadSettings, date_format_parts

if TYPE_CHECKING:
    FormatName = str
else:
    FormatName = Literal[tuple(FORMATS)]
_PATH = re.compile(r"[^./\[\]*]+(\.[^./\[\]*]+)*")

_MOST_HEADER_ROWS = 20


class ReadOptions(Settings, ReadSettings):  # type: ignore[misc]
    """`ReadSettings`, validated from a feed file or from options."""

    format: FormatName | None = None
    # A subclass loses what is added here to a field that has a plain default in the dataclass.
    null_values: Texts = ()
    carry: Texts = ()
    header_record: ControlRecord | None = None
    trailer: ControlRecord | None = None
    decrypt: Decrypt | None = None

    @field_validator("manifest")
    @classmethod
    def _manifest_name(cls, text: str | None) -> str | None:
        fixed = re.sub(r"\{(?:stem|name)\}", "", text or "")
        if text is not None and (not fixed.strip(".") or set(fixed) & set("/\\{}*?")):
            raise ValueError(
                'give a file name with no folder or glob, such as "{stem}.ctl", "{name}.md5" or '
                "manifest.json"
            )
        return text

    @field_validator("name")
    @classmethod
    def _named_groups(cls, text: str | None) -> str | None:
        if text is not None and not name_columns(valid_regex(text)):
            raise ValueError("give each column a named group, such as (?P<day>[0-9]{8})")
        return text

    @field_validator("skip_rows")
    @classmethod
    def _not_negative(cls, count: int | None) -> int | None:
        if count is not None and count < 0:
            raise ValueError("this is a number of lines, so 0 or more")
        return count

    @field_validator("header_rows", "skip_rows_after_header")
    @classmethod
    def _a_few_rows(cls, count: int | None, info: ValidationInfo) -> int | None:
        fewest = int(info.field_name == "header_rows")
        if count is not None and not fewest <= count <= _MOST_HEADER_ROWS:
            raise ValueError(f"this is a number of rows, from {fewest} to {_MOST_HEADER_ROWS}")
        return count

    @field_validator("delimiter", "comment")
    @classmethod
    def _within_a_line(cls, text: str | None) -> str | None:
        if text is not None and not re.fullmatch(r"[^\r\n]+", text):
            raise ValueError("this is one or more characters, with no line end")
        return "\t" if text in ("tab", "\\t") else text

    @field_validator("quote", "escape")
    @classmethod
    def _one_symbol(cls, text: str | None, info: ValidationInfo) -> str | None:
        is_quote = info.field_name == "quote"
        if text is None or (is_quote and text == NO_QUOTE):
            return text
        if len(text) != 1 or text.isspace() or (text.isascii() and text.isalnum()):
            raise ValueError("this is one symbol" + ", or the word `none`" * is_quote)
        return text

    @field_validator("records")
    @classmethod
    def _path_of_names(cls, text: str | None) -> str | None:
        if text not in (None, ".") and not _PATH.fullmatch(str(text)):
            raise ValueError("give names with dots between them, such as `data.items`, or `.`")
        return text

    @field_validator("carry")
    @classmethod
    def _enclosing_fields(cls, names: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
        if names and info.data.get("records", "invalid") in (None, "."):
            raise ValueError("this needs `records`, the path to the rows")
        if not all(map(_PATH.fullmatch, names)):
            raise ValueError("give the names of fields, such as `order_id` or `customer.id`")
        return names

    @model_validator(mode="after")
    def _distinct_marks(self) -> Self:
        delimiter = "" if self.delimiter == WHITESPACE else self.delimiter or ""
        for key, mark in (("quote", self.quote), ("escape", self.escape)):
            if mark and mark != NO_QUOTE and mark in delimiter:
                raise SettingError(f"the delimiter cannot hold the {key} character", "delimiter")
        if self.comment and self.comment[0] == self.quote:
            raise SettingError("a comment cannot start with the quote character", "comment")
        return self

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

    @model_validator(mode="after")
    def _positions_go_with_fixed_width(self) -> Self:
        is_fixed = self.format == "fixed"
        for key in ("header_record", "record_length"):
            if getattr(self, key) is not None and not is_fixed:
                raise SettingError("this needs `format: fixed`", key)
        if self.record_length is not None and not 0 < self.record_length <= LONGEST_RECORD:
            raise SettingError(f"this is from 1 to {LONGEST_RECORD:,}", "record_length")
        for key, record in (("header_record", self.header_record), ("trailer", self.trailer)):
            if record and is_fixed and not record.formats:
                message = "give each field's characters, such as `{rows: 2-9}`"
                raise SettingError(message, key, "columns")
            if record and not is_fixed and isinstance(record.columns, dict):
                raise SettingError("without `format: fixed`, list the names", key, "columns")
        return self
