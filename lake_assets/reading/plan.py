"""From evidence to types."""

import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from lake_assets.config.reading import ReadSettings
from lake_assets.errors import Unreadable
from lake_assets.reading import flags as f
from lake_assets.reading.evidence import Evidence
from lake_assets.reading.model import Expectation
from lake_assets.reading.moments import stated_day_first
from lake_assets.reading.numbers import EXACT_INTEGERS
from lake_assets.reading.quoting import show
from lake_assets.schema import types
from lake_assets.schema.columns import Column

_MOMENTS = ("date", "timestamp")
_INTEGER_BITS = {"tinyint": 7, "smallint": 15, "int": 31}
_FLOAT_DIGITS = 6


class Cast(NamedTuple):
    """All that decides a block's values. While it stays the same, work already done stands."""

    type: str
    mark: str = "."
    day_first: bool = True


class Plan(NamedTuple):
    column: Column
    cast: Cast
    settled: bool = False
    """No further text could change the plan."""
    flags: int = 0
    """What the values have shown, which tells the quick casts what to expect."""


@dataclass(frozen=True, slots=True)
class Rules:
    """What typing needs to know besides the values."""

    expectation: Expectation
    settings: ReadSettings
    needed: Callable[[str], bool] | None = None

    def skips(self, name: str) -> bool:
        return self.needed is not None and not self.needed(name)


def casts(plans: Mapping[str, Plan]) -> Hashable:
    return tuple((name, plan.cast) for name, plan in plans.items())


def read_as(plans: Mapping[str, Plan]) -> dict[str, str]:
    return {name: plan.cast.type for name, plan in plans.items()}


class _Ambiguous(Exception):
    """Its argument is what cannot be told, and the setting that tells it."""


_WHICH_MARK = "could have a decimal mark or a thousands mark; set source.decimal to `.` or `,`"
_WHICH_ORDER = (
    "could have the day or the month first; set source.date_format to dd/MM/yyyy or MM/dd/yyyy"
)
_WHICH_YEAR = "has a two-digit year; set source.date_format, such as dd/MM/yy"


def decide(profile: Mapping[str, Evidence], rules: Rules) -> dict[str, Plan]:
    """Raises Unreadable when a column can be read in two ways."""
    expectation, settings = rules.expectation, rules.settings
    stated = (settings.decimal, settings.date_format)
    plans = {}
    for name, evidence in profile.items():
        declared, agreed = expectation.declared.get(name), expectation.agreed.get(name)
        if rules.skips(name):
            plans[name] = Plan(Column(name, "string"), Cast("string"), settled=True)
            continue
        # Sizes are rounded up, so that similar files share one cached decision.
        size = _size_class(evidence.largest)
        try:
            plans[name] = _plan(
                name,
                evidence.flags,
                size,
                evidence.scale,
                evidence.native,
                declared,
                agreed,
                *stated,
            )
        except _Ambiguous as doubt:
            raise Unreadable(_ask(name, evidence, str(doubt), expectation)) from None
    commas = expectation.decimal_commas or any(plan.cast.mark == "," for plan in plans.values())
    if settings.decimal is None and commas:
        for name, plan in plans.items():
            marks = profile[name].flags & (f.POINT_OR_GROUP | f.POINT | f.COMMA)
            if marks == f.POINT_OR_GROUP and types.is_numeric(plan.column.type):
                question = f"{_WHICH_MARK} (other values have decimal commas)"
                raise Unreadable(_ask(name, profile[name], question, expectation))
    return plans


def _ask(name: str, evidence: Evidence, question: str, expectation: Expectation) -> str:
    where = f"column {name}: a value"
    if evidence.doubt:
        line, cell = evidence.doubt
        where = f"column {name}, line {line}: {show(cell, expectation.secretive)}"
    return f"{where} {question}, or declare the column `string`"


class _Size(NamedTuple):
    digits: int
    bits: int


def _size_class(largest: float) -> _Size:
    whole = int(largest) if math.isfinite(largest) else 10**400
    return _Size(len(str(whole)) if whole else 0, whole.bit_length())


@lru_cache(maxsize=16384)
def _plan(
    name: str,
    flags: int,
    size: _Size,
    scale: int,
    native: str,
    declared: str | None,
    agreed: str | None,
    decimal: str | None,
    date_format: str | None,
) -> Plan:
    blank = not flags & f.VALUE and native == types.VOID
    values = _Values(flags, size, scale, decimal, stated_day_first(date_format))
    if declared or blank:
        kind = declared or agreed or "string"
        settled = declared == "string" and not blank
        cast = values.cast(kind)
        return Plan(_column(name, kind, cast, flags, blank=blank), cast, settled, flags)
    if native == types.VOID:
        kind = values.type_given(agreed)
        digits = kind == "string" and values.are_digits
    else:
        kind = _native_type(native, values, agreed)
        digits = kind == "string" and native in types.INTEGER_DIGITS and not flags & f.VALUE
    wide = types.widen(agreed, kind) if agreed else kind
    if wide != kind and "double" in wide and values.beyond_doubles:
        wide = "string"
    if native == types.VOID and wide != "string":
        kind = wide
    hopeless = values.has_all(f.TEXT) or (agreed == "string" and not digits)
    settled = hopeless and kind == "string"
    cast = values.cast(wide)
    return Plan(_column(name, kind, cast, flags, digits=digits), cast, settled, flags)


def _column(name: str, kind: str, cast: Cast, flags: int, **facts: bool) -> Column:
    shows_order = cast.type in _MOMENTS and flags & (f.DAY_FIRST | f.MONTH_FIRST)
    day_first = cast.day_first if shows_order else None
    return Column(name, kind, commas=cast.mark == ",", day_first=day_first, **facts)


def _native_type(native: str, values: "_Values", agreed: str | None) -> str:
    kind = types.fill_voids(native, agreed)
    if values.has(f.VALUE):
        kind = types.widen(kind, values.type_given(None))
    if "double" in kind and values.beyond_doubles and not types.is_nested(kind):
        return "string"
    if agreed is None:
        return kind
    if kind in types.INTEGER_DIGITS:
        fits = agreed == "string" or (types.is_numeric(agreed) and values.fit_number(agreed))
    else:
        fits = agreed != "string" and types.widen(agreed, kind) == agreed
        fits &= not ("double" in agreed and agreed != kind and values.beyond_doubles)
    return agreed if fits else kind


@dataclass(frozen=True, slots=True)
class _Values:
    flags: int
    size: _Size
    scale: int
    stated_mark: str | None
    stated_day_first: bool | None

    def has(self, flags: int) -> bool:
        return bool(self.flags & flags)

    def has_all(self, flags: int) -> bool:
        return self.flags & flags == flags

    @property
    def are_digits(self) -> bool:
        return not self.has(f.NOT_NUMBER | f.SPELLED)

    @property
    def beyond_doubles(self) -> bool:
        is_native = not self.has(f.VALUE)
        return self.has(f.LOSSY) or (is_native and self.size.bits >= EXACT_INTEGERS.bit_length())

    def cast(self, kind: str) -> Cast:
        if types.is_numeric(kind):
            return Cast(kind, mark=self._mark())
        return Cast(kind, day_first=self._day_first()) if kind in _MOMENTS else Cast(kind)

    def type_given(self, agreed: str | None) -> str:
        """The agreed type if every value fits it, else the narrowest type that they do fit."""
        if agreed == "string":
            return agreed
        if not self.has(f.NOT_BOOLEAN | f.STRING):
            return "boolean"
        numeric_before = agreed is not None and types.is_numeric(agreed)
        are_numbers = self._are_numbers(numeric_before)
        are_moments = not self.has(f.NOT_MOMENT) and not self.has_all(f.DAY_FIRST | f.MONTH_FIRST)
        if are_moments and not (are_numbers and numeric_before):
            if agreed == "timestamp" or (agreed == "date" and not self.has(f.NOT_MIDNIGHT)):
                return agreed
            return "timestamp" if self.has(f.TIME) else "date"
        if not are_numbers:
            return "string"
        return (
            agreed
            if agreed and numeric_before and self.fit_number(agreed)
            else self._number(agreed)
        )

    def _are_numbers(self, numeric_before: bool) -> bool:
        if self.has(f.NOT_NUMBER | f.LABEL | f.STRING) or self.has_all(f.POINT | f.COMMA):
            return False
        if numeric_before:
            return True
        return self.has(f.FINITE) and (self.has(f.FRACTION) or not self.has(f.MAYBE_LABEL))

    def _mark(self) -> str:
        if self.stated_mark:
            return self.stated_mark
        shown = self.flags & (f.POINT | f.COMMA)
        if self.has(f.COMMA_OR_GROUP) and shown not in (f.POINT, f.COMMA):
            raise _Ambiguous(_WHICH_MARK)
        return "," if shown == f.COMMA else "."

    def _day_first(self) -> bool:
        if self.has(f.SHORT_YEAR):
            raise _Ambiguous(_WHICH_YEAR)
        if self.stated_day_first is not None:
            return self.stated_day_first
        shown = self.flags & (f.DAY_FIRST | f.MONTH_FIRST)
        if shown == f.DAY_FIRST | f.MONTH_FIRST or (self.has(f.EITHER_ORDER) and not shown):
            raise _Ambiguous(_WHICH_ORDER)
        return shown != f.MONTH_FIRST

    def _shape(self) -> tuple[_Size, int]:
        """Size and scale. `1.234` and `1,234` were measured as if the mark were a point."""
        if self._mark() == ".":
            return self.size, self.scale
        size = max(self.size, _size_class(999_999)) if self.has(f.POINT_OR_GROUP) else self.size
        return size, max(self.scale, 3 if self.has(f.COMMA_OR_GROUP) else 0)

    def fit_number(self, kind: str) -> bool:
        size, scale = self._shape()
        if kind == "double":
            return not self.beyond_doubles
        if kind == "float":
            return size.digits + scale <= _FLOAT_DIGITS
        if self.has(f.NOT_FINITE):
            return False
        if shape := types.decimal_shape(kind):
            return scale <= shape[1] and size.digits <= shape[0] - shape[1]
        in_range = kind == "bigint" or size.bits <= _INTEGER_BITS[kind]
        return in_range and not scale and not self.has(f.HUGE)

    def _number(self, agreed: str | None) -> str:
        size, scale = self._shape()
        open_fraction = f.POINT_OR_GROUP if self._mark() == "." else f.COMMA_OR_GROUP
        fractional = self.has(f.FRACTION | f.NOT_FINITE | open_fraction)
        if not fractional and not self.has(f.HUGE):
            return "bigint"
        stays_exact = types.decimal_shape(agreed or "") and not self.has(f.NOT_FINITE)
        if fractional and not self.has(f.LOSSY) and not stays_exact:
            return "double"
        if size.digits + scale > types.MAX_PRECISION or self.has(f.NOT_FINITE):
            return "string"
        if stays_exact:
            return f"decimal({max(size.digits + scale, 1)},{scale})"
        return types.roomy_decimal(size.digits, scale)
