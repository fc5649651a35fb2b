"""Whole lines of fixed-width text, cut into text columns."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from lake_assets.reading import limits
from lake_assets.reading.chunk import with_lines
from lake_assets.reading.formats._fixed.guessing import Span
from lake_assets.reading.text.encoding import as_text, decoded
from lake_assets.reading.text.trailer import PADDING
from lake_assets.schema.names import LINE, PROBLEM

_TEXT = "#text"


@dataclass(frozen=True, slots=True)
class RecordLayout:
    """Where a file's columns are, and how long its lines may be."""

    spans: tuple[tuple[str, Span], ...]
    length: int
    """Of a whole line."""
    may_end: range
    """Other good lengths, of lines that leave out only optional columns or padding."""
    blank_after: int | None
    """Text past this character is in no column, and nobody has said that it may be left out."""
    comment: str | None
    controls: tuple[tuple[str, str], ...] = ()
    """The setting and pattern of each control record that can be told from a row."""
    is_even_in_bytes: bool = False
    """The sender trims no line, so one that is whole only in bytes has shifted fields."""


def parse(data: bytes, layout: RecordLayout, first_line: int) -> tuple[pl.DataFrame, int]:
    """Returns the rows, with `_line` and `#problem`, and the number of the line that follows."""
    lines = _lines(data, first_line)
    frame, text = with_lines(lines.to_frame(_TEXT), first_line), pl.col(_TEXT)
    if (lines < "!").any():
        frame = frame.filter(text.str.strip_chars(PADDING + "\t\x1a") != "")
    if layout.comment:
        frame = frame.filter(~text.str.starts_with(layout.comment))
    limits.check_cells(frame.height, len(layout.spans))
    length = text.str.len_chars()
    fits = length == layout.length
    if layout.may_end:
        fits |= length.is_between(layout.may_end[0], layout.may_end[-1])
    if layout.is_even_in_bytes:
        fits &= (length == layout.length) | (text.str.len_bytes() != layout.length)
    for _, pattern in layout.controls:
        fits &= ~_matches(pattern)
    if layout.blank_after is not None and layout.blank_after < layout.length:
        fits &= text.str.slice(layout.blank_after).str.strip_chars(PADDING) == ""
    if not frame.select(fits.all()).item():
        frame = frame.with_columns(
            pl.when(fits).then(text), pl.when(~fits).then(_problem(layout)).alias(PROBLEM)
        )
    padding = PADDING if b"\0" in data else " "  # one character is trimmed twice as fast
    cells = (
        text.str.slice(first - 1, last - first + 1)
        .str.strip_chars(padding)
        .replace("", None)
        .alias(name)
        for name, (first, last) in layout.spans
    )
    return frame.select(*cells, LINE, PROBLEM), first_line + len(lines)


def with_line_ends(pieces: Iterable[bytes], length: int) -> Iterator[bytes]:
    """Yields text that has no line ends, with one after every `length` characters."""
    rest, step = "", limits.SLOW_PIECE_BYTES
    parts = (piece[at : at + step] for piece in pieces for at in range(0, len(piece), step))
    for part in as_text(parts):
        text = rest + part
        whole = len(text) - len(text) % length
        records = np.frombuffer(text[:whole].encode("utf-32-le"), "<u4").reshape(-1, length)
        lines = np.pad(records, ((0, 0), (0, 1)), constant_values=ord("\n"))
        yield lines.tobytes().decode("utf-32-le").encode()
        rest = text[whole:]
    yield rest.encode()


def _lines(data: bytes, first_line: int) -> pl.Series:
    if not data:
        return pl.Series(dtype=pl.String)
    try:
        text = pl.Series([data]).cast(pl.String)
    except pl.exceptions.PolarsError:
        text = pl.Series([decoded(data, first_line)])
    if b"\r" in data:
        text = text.str.replace_all("\r\n", "\n", literal=True)
        text = text.str.replace_all("\r", "\n", literal=True)
    lines = text.str.split("\n").explode()
    return lines[:-1] if data.endswith((b"\n", b"\r")) else lines


def _matches(pattern: str) -> pl.Expr:
    try:
        pl.Series([""]).str.contains(pattern)
    except pl.exceptions.PolarsError:  # it has no look-arounds or back-references
        search = re.compile(pattern).search
        return pl.col(_TEXT).map_elements(lambda line: bool(search(line)), pl.Boolean)
    return pl.col(_TEXT).str.contains(pattern)


def _problem(layout: RecordLayout) -> pl.Expr:
    text = pl.col(_TEXT)
    wrong = pl.format(f"the line has {{}} characters, not {layout.length}", text.str.len_chars())
    problem = (
        pl.when(text.str.len_chars() == layout.length)
        .then(pl.lit(f"the line has text after character {layout.blank_after}, in no column"))
        .when(text.str.len_bytes() == layout.length)
        .then(wrong + "; the sender padded it to that many bytes, but `at` counts characters")
        .otherwise(wrong)
    )
    for setting, pattern in layout.controls:
        misplaced = (
            f"the line matches source.{setting} but is among the rows, as when files are joined; "
            "if it is a row, make `match` narrower"
        )
        problem = pl.when(_matches(pattern)).then(pl.lit(misplaced)).otherwise(problem)
    return problem
