"""Chooses each column's type from its statistics, and from what the feed declares."""

import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

from lake_assets.reading.inference import traits
from lake_assets.reading.inference.column_stats import ColumnStats
from lake_assets.reading.inference.date_parsing import stated_day_first
from lake_assets.reading.inference.doubts import Doubt, refusal
from lake_assets.reading.inference.number_parsing import EXACT_INTEGERS
from lake_assets.reading.inputs import Expectation
from lake_assets.reading.settings import ReadSettings
from lake_assets.schema import field_paths, types
from lake_assets.schema.columns import Column

_DATETIMES = ("date", "timestamp")
_INTEGER_BITS = {"tinyint": 7, "smallint": 15, "int": 31}
_FLOAT_DIGITS = 6


class Cast(NamedTuple):
    """All that decides a block's values. While it stays the same, work already done stands."""

    type: str
    mark: str = "."
    day_first: bool = True


class TypeChoice(NamedTuple):
    """The type chosen for a column, and how to cast its text."""

    column: Column
    cast: Cast
    final: bool = False
    """No further text could change the choice."""
    flags: int = 0
    """What the values have shown, which tells the quick casts what to expect."""
    nulled: int = 0
    """How many values such as `N/A` it reads as NULL."""


@dataclass(frozen=True, slots=True)
class InferenceContext:
    """What inference needs to know besides the values."""

    expectation: Expectation
    settings: ReadSettings
    needed: Callable[[str], bool] | None = None

    def skips(self, name: str) -> bool:
        return self.needed is not None and not self.needed(name)


def casts(choices: Mapping[str, TypeChoice]) -> Hashable:
    """Returns a key that is equal for choices that give the same values."""
    return tuple((name, choice.cast) for name, choice in choices.items())


def read_as(choices: Mapping[str, TypeChoice]) -> dict[str, str]:
    """Returns the type that each column is cast to."""
    return {name: choice.cast.type for name, choice in choices.items()}


def nulls_nothings(kind: str) -> bool:
    """Returns whether values such as `N/A` are NULL in a column of this type."""
    return types.is_numeric(kind) or kind in _DATETIMES


class _Ambiguous(Exception):
    """Its argument is the `Doubt`."""


def choose_types(
    profile: Mapping[str, ColumnStats], context: InferenceContext
) -> dict[str, TypeChoice]:
    """Returns each column's type. Raises Unreadable when one can be read in two ways."""
    expectation, settings = context.expectation, context.settings
    stated = (settings.decimal, settings.date_format)
    shown = (settings.date_format, expectation.secretive)
    choices = {}
    for name, stats in profile.items():
        declared, agreed = expectation.declared.get(name), expectation.agreed.get(name)
        if context.skips(name):
            choices[name] = TypeChoice(Column(name, "string"), Cast("string"), final=True)
            continue
        if agreed and expectation.masked and types.is_nested(stats.stated_type):
            agreed = _with_masked_parts(name, agreed, stats.stated_type, expectation)
        # Sizes are rounded up, so that similar files share one cached decision.
        size = _size_class(stats.largest)
        try:
            choices[name] = _choose(
                name,
                stats.flags,
                size,
                stats.scale,
                stats.stated_type,
                declared,
                agreed,
                *stated,
            )
        except _Ambiguous as ambiguous:
            raise refusal(name, stats, ambiguous.args[0], *shown) from None
        if stats.nothings and nulls_nothings(choices[name].cast.type):
            choices[name] = choices[name]._replace(nulled=stats.nothings)
    commas = expectation.decimal_commas or any(
        choice.cast.mark == "," for choice in choices.values()
    )
    if settings.decimal is None and commas:
        for name, choice in choices.items():
            marks = profile[name].flags & (traits.POINT_OR_GROUP | traits.POINT | traits.COMMA)
            if marks == traits.POINT_OR_GROUP and types.is_numeric(choice.column.type):
                raise refusal(name, profile[name], Doubt.MARK_BESIDE_COMMAS, *shown)
    return choices


def _with_masked_parts(name: str, agreed: str, found: str, expectation: Expectation) -> str:
    """Returns the agreed type with the masked nested values as found, since it has them as text."""
    parts = {path: field_paths.type_at({name: found}, path) or "" for path in expectation.masked}
    nested = {path: types.fill_voids(k, None) for path, k in parts.items() if types.is_nested(k)}
    return field_paths.with_types({name: agreed}, nested)[name]


class _Size(NamedTuple):
    digits: int
    bits: int


def _size_class(largest: float) -> _Size:
    whole = int(largest) if math.isfinite(largest) else 10**400
    return _Size(len(str(whole)) if whole else 0, whole.bit_length())


@lru_cache(maxsize=16384)
def _choose(
    name: str,
    flags: int,
    size: _Size,
    scale: int,
    stated_type: str,
    declared: str | None,
    agreed: str | None,
    decimal: str | None,
    date_format: str | None,
) -> TypeChoice:
    values = _Values(flags, size, scale, decimal, stated_day_first(date_format))
    choice = _choose_by(name, values, stated_type, declared, agreed)
    if flags & traits.MISFIT and choice.cast.type in _DATETIMES and not declared:
        raise _Ambiguous(Doubt.MISFIT)
    if flags & traits.NOTHING and not nulls_nothings(choice.cast.type):
        # `N/A` is text here. But while it is all that has come, numbers may yet follow.
        as_text = replace(values, flags=flags | traits.TEXT)
        text = _choose_by(name, as_text, stated_type, declared, agreed)
        is_open = not (choice.final or "string" in (declared, agreed) or flags & traits.LABEL)
        return text._replace(final=False) if is_open else text
    return choice


def _choose_by(
    name: str, values: "_Values", stated_type: str, declared: str | None, agreed: str | None
) -> TypeChoice:
    flags = values.flags
    blank = not flags & traits.VALUE and stated_type == types.VOID
    if declared or blank:
        kind = declared or agreed or "string"
        final = declared == "string" and not blank
        cast = values.cast(kind)
        return TypeChoice(_column(name, kind, cast, flags, blank=blank), cast, final, flags)
    if stated_type == types.VOID:
        kind = values.type_given(agreed)
        digits = kind == "string" and values.are_digits
    else:
        kind = _from_stated_type(stated_type, values, agreed)
        digits = (
            kind == "string" and stated_type in types.INTEGER_DIGITS and not flags & traits.VALUE
        )
    wide = types.widen(agreed, kind) if agreed else kind
    if wide != kind and "double" in wide and values.beyond_doubles:
        wide = "string"
    if stated_type == types.VOID and wide != "string":
        kind = wide
    hopeless = values.has_all(traits.TEXT) or (agreed == "string" and not digits)
    final = hopeless and kind == "string"
    cast = values.cast(wide)
    return TypeChoice(_column(name, kind, cast, flags, digits=digits), cast, final, flags)


def _column(name: str, kind: str, cast: Cast, flags: int, **facts: bool) -> Column:
    shows_order = cast.type in _DATETIMES and flags & (traits.DAY_FIRST | traits.MONTH_FIRST)
    day_first = cast.day_first if shows_order else None
    return Column(name, kind, commas=cast.mark == ",", day_first=day_first, **facts)


def _from_stated_type(stated_type: str, values: "_Values", agreed: str | None) -> str:
    kind = types.fill_voids(stated_type, agreed)
    if values.has(traits.VALUE):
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
        return not self.has(traits.NOT_NUMBER | traits.SPELLED)

    @property
    def beyond_doubles(self) -> bool:
        came_typed = not self.has(traits.VALUE)
        return self.has(traits.LOSSY) or (
            came_typed and self.size.bits >= EXACT_INTEGERS.bit_length()
        )

    def cast(self, kind: str) -> Cast:
        if types.is_numeric(kind):
            return Cast(kind, mark=self._mark())
        return Cast(kind, day_first=self._day_first()) if kind in _DATETIMES else Cast(kind)

    def type_given(self, agreed: str | None) -> str:
        """The agreed type if every value fits it, else the narrowest type that they do fit."""
        if agreed == "string":
            return agreed
        if not self.has(traits.NOT_BOOLEAN | traits.STRING):
            return "boolean"
        numeric_before = agreed is not None and types.is_numeric(agreed)
        are_numbers = self._are_numbers(numeric_before)
        are_datetimes = not self.has(traits.NOT_DATETIME) and not self.has_all(
            traits.DAY_FIRST | traits.MONTH_FIRST
        )
        if are_datetimes and not (are_numbers and numeric_before):
            if agreed == "timestamp" or (agreed == "date" and not self.has(traits.NOT_MIDNIGHT)):
                return agreed
            return "timestamp" if self.has(traits.TIME) else "date"
        if not are_numbers:
            return "string"
        return (
            agreed
            if agreed and numeric_before and self.fit_number(agreed)
            else self._number(agreed)
        )

    def _are_numbers(self, numeric_before: bool) -> bool:
        if self.has(traits.NOT_NUMBER | traits.LABEL | traits.STRING) or self.has_all(
            traits.POINT | traits.COMMA
        ):
            return False
        if numeric_before:
            return True
        return self.has(traits.FINITE) and (
            self.has(traits.FRACTION) or not self.has(traits.MAYBE_LABEL)
        )

    def _mark(self) -> str:
        if self.stated_mark:
            return self.stated_mark
        shown = self.flags & (traits.POINT | traits.COMMA)
        if self.has(traits.COMMA_OR_GROUP) and shown not in (traits.POINT, traits.COMMA):
            raise _Ambiguous(Doubt.MARK)
        return "," if shown == traits.COMMA else "."

    def _day_first(self) -> bool:
        if self.has(traits.SHORT_YEAR):
            raise _Ambiguous(Doubt.YEAR)
        if self.stated_day_first is not None:
            return self.stated_day_first
        shown = self.flags & (traits.DAY_FIRST | traits.MONTH_FIRST)
        if shown == traits.DAY_FIRST | traits.MONTH_FIRST or (
            self.has(traits.EITHER_ORDER) and not shown
        ):
            raise _Ambiguous(Doubt.ORDER)
        return shown != traits.MONTH_FIRST

    def _shape(self) -> tuple[_Size, int]:
        """Size and scale. `1.234` and `1,234` were measured as if the mark were a point."""
        if self._mark() == ".":
            return self.size, self.scale
        size = (
            max(self.size, _size_class(999_999)) if self.has(traits.POINT_OR_GROUP) else self.size
        )
        return size, max(self.scale, 3 if self.has(traits.COMMA_OR_GROUP) else 0)

    def fit_number(self, kind: str) -> bool:
        size, scale = self._shape()
        if kind == "double":
            return not self.beyond_doubles
        if kind == "float":
            return size.digits + scale <= _FLOAT_DIGITS
        if self.has(traits.NOT_FINITE):
            return False
        if shape := types.decimal_shape(kind):
            return scale <= shape[1] and size.digits <= shape[0] - shape[1]
        in_range = kind == "bigint" or size.bits <= _INTEGER_BITS[kind]
        return in_range and not scale and not self.has(traits.HUGE)

    def _number(self, agreed: str | None) -> str:
        size, scale = self._shape()
        open_fraction = traits.POINT_OR_GROUP if self._mark() == "." else traits.COMMA_OR_GROUP
        fractional = self.has(traits.FRACTION | traits.NOT_FINITE | open_fraction)
        if not fractional and not self.has(traits.HUGE):
            return "bigint"
        stays_exact = types.decimal_shape(agreed or "") and not self.has(traits.NOT_FINITE)
        if fractional and not self.has(traits.LOSSY) and not stays_exact:
            return "double"
        if size.digits + scale > types.MAX_PRECISION or self.has(traits.NOT_FINITE):
            return "string"
        if stays_exact:
            return f"decimal({max(size.digits + scale, 1)},{scale})"
        return types.roomy_decimal(size.digits, scale)
