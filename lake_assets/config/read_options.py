"""The reading settings as people write them, and what makes them valid."""

import codecs
import re
from typing import TYPE_CHECKING, Literal, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import field_validator, model_validator

from lake_assets.config.base import SettingError, Settings, Texts
from lake_assets.config.control_records import LONGEST_RECORD, ControlRecord
from lake_assets.config.decrypt import Decrypt
from lake_assets.reading.formats import FORMATS
from lake_assets.reading.settings import ReadSettings, date_format_parts

if TYPE_CHECKING:
    FormatName = str
else:
    FormatName = Literal[tuple(FORMATS)]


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

    @field_validator("skip_rows")
    @classmethod
    def _not_negative(cls, count: int | None) -> int | None:
        if count is not None and count < 0:
            raise ValueError("this is a number of lines, so 0 or more")
        return count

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
