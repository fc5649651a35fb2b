"""A feed file."""

import re
from datetime import timedelta
from itertools import pairwise
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from lake_assets.config.base import (
    ColumnName,
    ColumnNames,
    FieldPath,
    Headers,
    OneOrMany,
    Regex,
    SettingError,
    Settings,
    Shorthand,
    Texts,
    shorthand_for,
)
from lake_assets.config.control_records import DateFormatText, SpanText, ends_of
from lake_assets.config.cron import is_cron
from lake_assets.config.fetch import Fetch
from lake_assets.config.project import EngineOption, Location
from lake_assets.config.read_options import ReadOptions
from lake_assets.load_modes import LOAD_MODES, LoadMode
from lake_assets.reading.path_columns import name_columns
from lake_assets.reading.settings import ColumnFormat
from lake_assets.schema.field_paths import column_of, is_within
from lake_assets.schema.names import OP, normalise, spell_out
from lake_assets.schema.types import MAX_PRECISION, canonical, is_numeric

Mask = Literal["redact", "last4", "hash", "domain", "year", "drop", "keep"]
if TYPE_CHECKING:
    LoadModeName = str
else:
    LoadModeName = Literal[tuple(LOAD_MODES)]
_SPAN = re.compile(r"([1-9]\d*) *(minute|hour|day|week)s?")


def _owner(text: str) -> str:
    if not re.fullmatch(r"team:\w+|[\w.%+-]+@[\w.-]+\.\w+", text, re.ASCII):
        raise ValueError("an owner is an e-mail address or `team:name`")
    return text


def _hook_name(text: str) -> str:
    if not re.fullmatch(r".+\.py:[A-Za-z_]\w*", text):
        raise ValueError("name a Python file and a function in it, such as `hooks.py:clean`")
    return text


HookName = Annotated[str, AfterValidator(_hook_name)]


class FullLoad(Settings):
    """A snapshot that is kept apart from the changes."""

    path: Location
    """Its folder or S3 prefix."""
    header: bool = True
    """Whether its files have a header."""
    pattern: Texts = ()
    """Globs that choose its files."""


class Source(ReadOptions):  # type: ignore[misc]
    """Where files arrive, and how they are written."""

    path: Location | None = None
    """A folder or an S3 prefix. By default `<landing>/<feed>`."""
    fetch: Fetch | None = None
    """An SFTP folder whose finished files are copied into `path`, once each."""
    pattern: Texts = ()
    """Globs that choose files. By default, every file that is not hidden or temporary."""
    full_load: FullLoad | None = None
    """For `cdc`: a snapshot that is kept apart from the changes."""
    reader: HookName | None = None
    """Your own function from a binary stream to data frames, such as `hooks.py:read_edi`."""
    order: Literal["name", "time"] = "name"
    """What makes one delivery later than another."""
    identity: Regex | None = None
    """Files whose names give the same capture are versions of one delivery. By default the path."""
    overwrites: Literal["hold", "replace", "append"] = "hold"
    """What a new version of a loaded delivery does, in an append feed."""
    archive: Location | None = None
    """Loaded files are moved here. By default they stay."""
    checksum: ColumnName | None = None
    """The manifest's field with a checksum, or `none`. By default one such as `md5` or `sha256`."""
    queue: str | None = None
    """The URL of an SQS queue that gets this source's S3 events."""
    wait_for_success: bool | None = None
    """Whether files wait for a `_SUCCESS` marker. By default, those named `part-00000...` do."""

    @model_validator(mode="before")
    @classmethod
    def _reader_is_custom(cls, data: object) -> object:
        return (
            {"format": "custom", **data} if isinstance(data, dict) and data.get("reader") else data
        )

    @model_validator(mode="after")
    def _custom_has_reader(self) -> Self:
        if bool(self.reader) != (self.format == "custom"):
            raise SettingError(
                "`reader` and `format: custom` go together; `reader` alone is enough"
            )
        return self


class ColumnSettings(Settings):
    """A declared column. A bare type is short for `{type: ...}`."""

    type: Annotated[str, AfterValidator(canonical)] | None = None
    """A Glue type name. A value that will not cast whole makes a bad row."""
    headers: Headers = Field(default=(), alias="from")
    """Other headers that mean this column."""
    required: bool = True
    """`false`: its absence is no drift."""
    at: SpanText | None = None
    """Its characters in a fixed-width line, from 1 and with both ends included: `11-20`."""
    format: DateFormatText | None = None
    """How its dates are written, such as `yyyyMMdd`."""
    strip: str = ""
    """Characters to take off both ends of a value, such as currency signs."""
    scale: int = Field(default=0, ge=0, le=MAX_PRECISION)
    """Implied decimals: with 2, `1250` is 12.50."""
    null_values: Texts = ()
    """Spellings of NULL in this column alone."""

    @property
    def aliases(self) -> tuple[str, ...]:
        """Its `from` headers, as column names."""
        return tuple(map(normalise, self.headers))

    @property
    def exact_aliases(self) -> tuple[str, ...]:
        """As `aliases`, with the symbols spelled out that tell `Margin %` from `Margin`."""
        return tuple(map(spell_out, self.headers))

    @property
    def written_as(self) -> ColumnFormat:
        at = ends_of(self.at) if self.at else None
        return ColumnFormat(at, self.format, self.strip, self.scale, self.null_values)

    @model_validator(mode="after")
    def _fits_type(self) -> Self:
        if self.format and (self.scale or self.type not in (None, "date", "timestamp")):
            raise SettingError("this is for a column of dates or timestamps", "format")
        if self.scale and self.type and not is_numeric(self.type):
            raise SettingError("this is for a column of numbers", "scale")
        return self


class DriftPolicy(Settings):
    """What a change of schema does. One word sets all three."""

    added: Literal["evolve", "hold", "ignore"] | None = None
    """By default `evolve`, but `hold` in a feed that masks anything."""
    dropped: Literal["evolve", "hold"] = "hold"
    """`evolve` loads NULL for it."""
    retyped: Literal["evolve", "hold"] = "hold"
    """`evolve` widens the table."""


class FeedWarehouse(Settings):
    """The feed's table in the warehouse."""

    table: str | None = None
    """By default the feed's name."""
    via: Literal["copy", "snowpipe"] = "copy"
    """`snowpipe` suits an append feed on Snowflake."""


def _whole_policy(value: object) -> object:
    if value == "ignore":
        return {"added": value, "dropped": "evolve", "retyped": "evolve"}
    return dict.fromkeys(DriftPolicy.model_fields, value) if isinstance(value, str) else value


def with_flat_names(masks: dict[str, Mask]) -> dict[str, Mask]:
    """A CSV header `customer.email` names the column `customer_email`, so the mask covers both."""
    flat = {normalise(path): mask for path, mask in masks.items() if "." in path}
    return masks | {name: mask for name, mask in flat.items() if name not in masks}


class FeedSettings(Settings):
    """One feed. Every key is optional."""

    description: str | None = None
    """Shown in the Dagster UI and in reports."""
    owners: Annotated[tuple[Annotated[str, AfterValidator(_owner)], ...], OneOrMany] = ()
    """E-mail addresses or `team:name`. Alerts can be routed by them."""
    source: Source = Field(default_factory=Source)
    """Where files arrive, and how they are written."""
    columns: dict[ColumnName, Annotated[ColumnSettings, shorthand_for("type")]] = {}
    """Declare some, all or none."""
    transform: HookName | None = None
    """Your own function from a Polars frame to another, such as `hooks.py:clean`."""
    derive: dict[ColumnName, str] = {}
    """New columns, in Spark SQL, computed before the rules."""
    where: str | None = None
    """A Spark SQL filter. Rows left out are counted."""
    load: LoadModeName = "append"
    """How a delivery changes the table."""
    key: ColumnNames = ()
    """The columns that identify a row, for `upsert` and `cdc`."""
    order_by: ColumnName | None = None
    """Which of two rows with one key is newer. By default the later delivery, then row."""
    history: bool = False
    """Also keep every version of a row (SCD type 2) in `<feed>_history`."""
    partition_by: ColumnNames = ()
    """Partition columns of the Delta table."""
    mask: Annotated[dict[FieldPath, Mask], AfterValidator(with_flat_names)] = {}
    """How personal data is masked, by column or by a field inside one: `customer.email`."""
    rules: str | None = None
    """DQDL, inline or as the path of a `.dqdl` file."""
    composite_rules: Literal["column", "row"] = "column"
    """Whether `and` and `or` combine verdicts on whole columns, or row by row."""
    references: dict[str, str] = {}
    """An alias for rules, and the feed or file that it stands for."""
    on_failure: Literal["hold", "quarantine"] = "hold"
    """Whether bad rows hold their delivery, or are set aside while the rest load."""
    quarantine_limit: float = Field(default=0.5, ge=0, le=1)
    """A larger share of bad rows holds the delivery."""
    drift: Annotated[DriftPolicy, Shorthand(_whole_policy, like="added")] = Field(
        default_factory=DriftPolicy
    )
    """What a change of schema does."""
    expect: str | None = None
    """When a delivery is due: a cron schedule in UTC, or a span such as `1 day`."""
    warehouse: FeedWarehouse = Field(default_factory=FeedWarehouse)
    """The feed's table in the warehouse."""
    engine: EngineOption | None = None
    """By default the project's."""

    @property
    def mode(self) -> LoadMode:
        return LOAD_MODES[self.load]

    @property
    def row_key(self) -> tuple[str, ...]:
        """`key`, where it takes effect."""
        return self.key if self.mode.keyed else ()

    @property
    def sent_columns(self) -> list[str]:
        """The declared columns that a delivery has: all but those that only `derive` makes."""
        made: set[str] = set()
        replaced: set[str] = set()
        for name, expression in self.derive.items() if self.columns else ():
            from lake_assets.quality.sql.row_sql import columns_read

            replaced |= columns_read(expression) - made
            made.add(name)
        return [name for name in self.columns if name not in made - replaced]

    @property
    def positions(self) -> tuple[str, ...]:
        """The names of a file's fields, in order, where it has no header."""
        elsewhere = {*name_columns(self.source.name), *[OP] * self.mode.has_operations}
        sent = self.sent_columns
        return tuple(n for i, n in enumerate(sent) if n not in elsewhere or (n == OP and i))

    @property
    def optional_columns(self) -> frozenset[str]:
        return frozenset(name for name, column in self.columns.items() if not column.required)

    @property
    def column_formats(self) -> dict[str, ColumnFormat]:
        formats = {name: column.written_as for name, column in self.columns.items()}
        return {name: each for name, each in formats.items() if each != ColumnFormat()}

    @property
    def masks(self) -> dict[str, Mask]:
        """The masks that hide something, but for those inside what another hides."""
        hiding = {path: mask for path, mask in self.mask.items() if mask != "keep"}
        return {
            p: mask for p, mask in hiding.items() if not is_within(p.rpartition(".")[0], hiding)
        }

    @property
    def masked_columns(self) -> set[str]:
        """The columns that are masked, or have a masked field."""
        return set(map(column_of, self.masks))

    @property
    def expected_within(self) -> timedelta | None:
        span = _SPAN.fullmatch(self.expect or "")
        return timedelta(**{f"{span[2]}s": int(span[1])}) if span else None

    @field_validator("expect")
    @classmethod
    def _span_or_cron(cls, text: str) -> str:
        if not (_SPAN.fullmatch(text) or is_cron(text)):
            raise ValueError('give a span such as `1 day`, or a cron schedule such as "0 7 * * *"')
        return text

    @model_validator(mode="before")
    @classmethod
    def _dms_is_cdc(cls, data: object) -> object:
        source = data.get("source") if isinstance(data, dict) else None
        if isinstance(data, dict) and isinstance(source, dict) and source.get("format") == "dms":
            return {"load": "cdc", **data}
        return data

    @model_validator(mode="after")
    def _positions_agree(self) -> Self:
        spans = sorted((ends_of(c.at), name) for name, c in self.columns.items() if c.at)
        if spans and self.source.format != "fixed":
            raise SettingError("this needs `source.format: fixed`", "columns", spans[0][1], "at")
        # A character in two columns could carry a masked value out in clear.
        for ((_, end), before), ((start, _), name) in pairwise(spans):
            if start <= end:
                message = f"it overlaps {before}. For a part of a column, use `derive`"
                raise SettingError(message, "columns", name, "at")
        if spans and (length := self.source.record_length) and spans[-1][0][1] > length:
            message = f"it ends after `source.record_length`, which is {length}"
            raise SettingError(message, "columns", spans[-1][1], "at")
        return self

    @model_validator(mode="after")
    def _settings_agree(self) -> Self:
        names = [name for name, mode in reversed(LOAD_MODES.items()) if mode.keyed]
        keyed = " or ".join(f"`load: {name}`" for name in names)
        if self.mode.keyed and not self.key:
            raise SettingError(f"`load: {self.load}` needs a `key`, such as `key: [id]`", "load")
        for setting in ("order_by", "history"):
            if getattr(self, setting) and not self.mode.keyed:
                raise SettingError(f"this needs {keyed}", setting)
        if self.key and not self.mode.keyed and "load" not in self.model_fields_set:
            raise SettingError(f"a key needs {keyed} to take effect", "key")
        if self.source.unchanged and not self.mode.keyed:
            raise SettingError(f"this needs {keyed}", "source", "unchanged")
        if self.source.unchanged and self.derive:
            raise SettingError(
                "cannot be computed from values that `source.unchanged` omits", "derive"
            )
        if self.source.unchanged and self.transform:
            raise SettingError("cannot work on values that `source.unchanged` omits", "transform")
        if self.source.full_load and not self.mode.has_operations:
            raise SettingError("this needs `load: cdc`", "source", "full_load")
        if self.source.checksum and not self.source.manifest:
            raise SettingError("this needs `source.manifest`", "source", "checksum")
        if self.source.manifest and "manifest" in self.references:
            raise SettingError("`source.manifest` has this name", "references", "manifest")
        if self.source.header is False and not self.columns:
            raise SettingError("files with no header need `columns`, in order", "source", "header")
        if self.warehouse.via == "snowpipe" and self.mode.ordered:
            raise SettingError("Snowpipe can only append; use `via: copy`", "warehouse", "via")
        for column, mask in self.masks.items():
            if column in self.key and mask != "hash":
                raise SettingError("a key allows only `hash` or `keep`", "mask", column)
            if column == self.order_by or (column == OP and self.mode.has_operations):
                raise SettingError(
                    "this column orders the changes, so it must stay", "mask", column
                )
            if column in self.partition_by and mask == "drop":
                raise SettingError("a partition column cannot be dropped", "mask", column)
        return self
