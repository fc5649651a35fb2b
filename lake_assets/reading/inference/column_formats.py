"""Applies what single columns state about their values: `null_values`, `strip`, `scale`, `format`.

It works on the chunks of every file format, before types are chosen.
"""

from dataclasses import replace
from decimal import Decimal

import polars as pl

from lake_assets.reading.chunk import Chunk
from lake_assets.reading.inference import date_parsing
from lake_assets.reading.inference.casting import by_distinct, failures, problem_of, with_problems
from lake_assets.reading.inference.convert import convert
from lake_assets.reading.inference.traits import NOTHING_PATTERN
from lake_assets.reading.inference.type_choice import InferenceContext
from lake_assets.reading.settings import ColumnFormat
from lake_assets.schema import types
from lake_assets.schema.dtypes import from_polars
from lake_assets.schema.names import DELIVERY

_SIGNED = r"^(?:[+]\s*([0-9]+)|([0-9]+)\s*[+])$"
_NEGATIVE = r"^(?:[-−]\s*([0-9]+)|([0-9]+)\s*-|\(([0-9]+)\))$"


def with_column_formats(chunk: Chunk, context: InferenceContext) -> Chunk:
    """Returns the chunk with each column read as it states. A value that cannot be is a bad row."""
    expectation, frame = context.expectation, chunk.frame
    columns, problems = [], []
    nulled: dict[int, dict[str, int]] = {}
    for name, written in expectation.formats.items():
        if name not in frame or replace(written, at=None) == ColumnFormat():
            continue
        cells = _cleaned(frame[name], written)
        declared = expectation.declared.get(name)
        if written.scale:
            typed, wanted = _scaled(cells, written.scale, declared)
        elif written.date_format and cells.dtype not in (pl.Date, pl.Datetime):
            typed = _dated(cells, written.date_format, declared, context.settings.timezone)
            wanted = f"a date written as {written.date_format}"
        else:
            columns.append(cells.alias(name))
            continue
        columns.append(typed.alias(name))
        if typed.null_count() > cells.null_count():
            text = _as_text(cells)
            nothings = frame[DELIVERY].filter(text.str.contains(NOTHING_PATTERN))
            for delivery, count in nothings.value_counts().iter_rows():
                nulled.setdefault(delivery, {})[name] = count
            failed = failures(text, typed, from_polars(typed.dtype))
            problems.append(problem_of(name, failed, wanted, expectation.secretive))
    if not columns:
        return chunk
    return replace(chunk, frame=with_problems(frame.with_columns(columns), problems), nulled=nulled)


def _cleaned(cells: pl.Series, written: ColumnFormat) -> pl.Series:
    cells = _without(cells, written.null_values)
    if written.strip and cells.dtype == pl.String:
        cells = _without(_stripped(cells, written.strip), ("", *written.null_values))
    return cells


def _without(cells: pl.Series, spellings: tuple[str, ...]) -> pl.Series:
    """Returns NULL for those values. A cell that is the number 0 also matches `00000000`."""
    if not spellings or cells.dtype.is_nested():
        return cells
    markers = pl.Series(spellings, dtype=pl.String).str.strip_chars()
    if cells.dtype.is_numeric():
        # A cast to a decimal rounds, which must not make a match.
        numbers = markers.cast(cells.dtype, strict=False)
        if cells.dtype == pl.Decimal:
            numbers = numbers.filter(numbers.cast(pl.Float64) == markers.cast(float, strict=False))
        is_marker = cells.is_in(numbers.drop_nulls().implode())
    else:
        is_marker = _as_text(cells).str.strip_chars().is_in(markers.implode())
    return pl.select(pl.when(~is_marker).then(cells)).to_series()


def _stripped(text: pl.Series, characters: str) -> pl.Series:
    """Takes the characters and spaces off both ends, also inside a sign: `-£5`, `(5 €)`."""
    some = rf"(?:{'|'.join(map(pl.escape_regex, characters))})"
    if marks := "".join(mark for mark in ".," if mark in characters):
        # The point of `Rs.5` ends a word, but that of `.5` or `Rs .5` is part of the number.
        lead = rf"(?:[-+−(\s]|{some})*"
        fraction = rf"^((?:{lead}[^\pL0-9])?)([{marks}][0-9]+(?:[-+)\s]|{some})*)$"
        text = text.str.replace(fraction, "${1}0${2}")
    text = text.str.strip_chars(characters + " \t\u00a0\u202f")
    if not text.str.contains(r"^[-+−(]|[-+)]$").any():
        return text
    text = text.str.replace(rf"^([-+−(])\s*(?:{some}\s*)+([0-9.,])", "${1}${2}")
    return text.str.replace(rf"([0-9])(?:\s*{some})+\s*([-+)])$", "${1}${2}")


def _as_text(cells: pl.Series) -> pl.Series:
    """Returns the cells as text, in which a whole number has no point."""
    text = convert(cells, "string")
    return text.str.replace(r"\.0+$", "") if cells.dtype.is_numeric() else text


def _scaled(cells: pl.Series, scale: int, declared: str | None) -> tuple[pl.Series, str]:
    """Returns whole numbers with their point moved left, and what a value has to be for that."""
    written = cells if cells.dtype.is_integer() else _as_text(cells)
    whole = written.cast(pl.Int128, strict=False)
    if whole.null_count() > written.null_count():
        text = written.str.strip_chars().str.replace(_SIGNED, "$1$2")
        whole = text.str.replace(_NEGATIVE, "-$1$2$3").cast(pl.Int128, strict=False)
    exact = pl.Decimal(types.MAX_PRECISION, scale)
    digits = whole.cast(pl.Decimal(types.MAX_PRECISION, 0), strict=False)
    value = digits * pl.Series([Decimal(1).scaleb(-scale)], dtype=exact)
    wanted = f"a whole number with {scale} implied decimal{'s' * (scale > 1)}"
    shape = types.decimal_shape(declared or "")
    if shape and shape[1] >= scale:  # far quicker than the general conversion
        return value.cast(pl.Decimal(*shape), strict=False), f"{wanted} that fits {declared}"
    return value, wanted


def _dated(cells: pl.Series, date_format: str, declared: str | None, zone: str) -> pl.Series:
    text = _as_text(cells)
    if cells.dtype.is_numeric():  # as a number, 06052024 has lost its zero
        text = text.str.zfill(date_parsing.digits_in(date_format))
    implied = "timestamp" if date_parsing.has_clock(date_format) else "date"
    kind = declared if declared in ("date", "timestamp") else implied
    return by_distinct(text, lambda values: date_parsing.parse_as(values, kind, date_format, zone))
