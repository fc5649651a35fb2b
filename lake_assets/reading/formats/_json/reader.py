"""JSON Lines, JSON arrays, and objects that simply follow one another."""

import json
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import polars as pl

from lake_assets.errors import Unreadable
from lake_assets.reading import limits
from lake_assets.reading.chunk import Chunk, draining, with_lines
from lake_assets.reading.column_names import ColumnNamer
from lake_assets.reading.file_format import OpenFile, Section, TextSection
from lake_assets.reading.formats._json.template import LineTemplate
from lake_assets.reading.inference import json_values
from lake_assets.reading.inference.traits import NOTHINGS
from lake_assets.reading.inference.typed_columns import to_lake_types
from lake_assets.reading.outputs import Layout
from lake_assets.reading.settings import ReadSettings
from lake_assets.reading.text import boundaries
from lake_assets.reading.text.encoding import as_text, count_lines, decoded
from lake_assets.schema.names import LINE, PROBLEM

Record = tuple[int, Any]
"""A line number, and the value that starts there or the error that it gave."""

_SPACE = re.compile(r"\s*")
_TEMPLATE_SAMPLE_BYTES = 65536


def read(file: OpenFile, section: Section | None = None) -> Iterator[Chunk]:
    """Yields the records of a file, or of a section of JSON Lines."""
    settings, namer, head = file.settings, file.namer, [next(file.pieces, b"")]
    by_line = section or _is_lines(head[0])
    pieces = draining(head, file.pieces)
    try:
        if by_line:
            yield from _read_lines(pieces, settings, namer, section.first_line if section else 1)
        else:
            for found in _Document(as_text(pieces)).batches():
                yield _chunk(found, "json", settings, namer)
    except RecursionError:
        limits.check_nesting(limits.MAX_NESTING + 1)
    except UnicodeEncodeError:
        raise Unreadable("a \\u escape in it is only half of a character") from None


def split(file: OpenFile, size: int) -> list[Section]:
    """Returns JSON Lines as one section. An array cannot be split."""
    lines = TextSection(file.raw.name, file.raw.size, file.raw.open, read, first_line=1, start=0)
    return [lines] if _is_lines(next(file.pieces)) else []


def _is_lines(head: bytes) -> bool:
    """True when one of the first two lines is a whole object, and no array is open."""
    lines = head[: limits.SAMPLE_BYTES].lstrip().splitlines()[:2]
    if not lines or lines[0].startswith(b"[") or b"}{" in lines[0].replace(b" ", b""):
        return False
    return any(line.startswith(b"{") and line.rstrip().endswith(b"}") for line in lines)


def _read_lines(
    pieces: Iterator[bytes], settings: ReadSettings, namer: ColumnNamer, first_line: int
) -> Iterator[Chunk]:
    line, template = first_line, None
    try:
        for data, *_ in boundaries.blocks(pieces, None):
            if line == first_line and len(data) > _TEMPLATE_SAMPLE_BYTES:
                template = LineTemplate.of(
                    v for _, v in _decoded_lines(data[:_TEMPLATE_SAMPLE_BYTES], line)
                )
            if template and (frame := template.parse(data)) is not None:
                yield _from_template(frame, line, settings, namer)
                line += frame.height
                continue
            decoded(data, line)  # a wrong encoding is the file's fault, not one row's
            found: list[Record] = []
            for found in _in_batches(_decoded_lines(data, line)):
                yield _chunk(found, "jsonl", settings, namer)
            line += count_lines(data)
            template = (
                LineTemplate.of(v for _, v in found) if len(data) > _TEMPLATE_SAMPLE_BYTES else None
            )
    except boundaries.RecordTooLong:
        raise boundaries.too_long(line) from None


def _markers(settings: ReadSettings) -> list[str]:
    """Text that stands for no value, and so does not make the numbers around it text."""
    unchanged = [] if settings.unchanged is None else [settings.unchanged]
    return [*NOTHINGS, *settings.null_values, *unchanged]


def _from_template(
    frame: pl.DataFrame, line: int, settings: ReadSettings, namer: ColumnNamer
) -> Chunk:
    frame = pl.DataFrame(
        [
            to_lake_types(series.alias(name), settings.timezone)
            for series, name in zip(frame, namer.names(frame.columns), strict=True)
        ]
    )
    texts = (series for series in frame if series.dtype == pl.String)
    strings = frozenset(each.name for each in texts if not each.is_in(_markers(settings)).all())
    return Chunk(with_lines(frame, line), Layout("jsonl", omits_nulls=True), strings)


def _in_batches(records: Iterator[Record]) -> Iterator[list[Record]]:
    while batch := list(islice(records, limits.JSON_RECORDS)):
        yield batch


def _decoded_lines(data: bytes, first_line: int) -> Iterator[Record]:
    lines = chain.from_iterable(map(bytes.splitlines, boundaries.in_small_blocks(data, None)))
    for number, line in enumerate(lines, first_line):
        if text := line.strip().decode(errors="replace"):
            if len(text) > limits.MAX_RECORD_PARTS:
                limits.check_record_parts(text.count(","), "values", number)
            try:
                yield number, json_values.DECODER.decode(text)
            except (ValueError, ArithmeticError) as error:
                yield number, error.with_traceback(None)


def _problem(value: object) -> str | None:
    if isinstance(value, dict):
        return None
    if isinstance(value, json_values.RepeatedKey):
        return "an object has the same key twice"
    return "it is not valid JSON" if isinstance(value, Exception) else "it is not a JSON object"


def _chunk(found: list[Record], kind: str, settings: ReadSettings, namer: ColumnNamer) -> Chunk:
    cells = json_values.CellCount()
    by_key = json_values.members([v if isinstance(v, dict) else None for _, v in found], cells)
    markers = _markers(settings)
    columns, strings = [], set()
    for name, values in zip(namer.names(list(by_key)), by_key.values(), strict=True):
        columns.append(json_values.to_series(values, cells).alias(name))
        if columns[-1].dtype == pl.String and (
            not markers or any(isinstance(v, str) and v not in markers for v in values)
        ):
            strings.add(name)
    lines = pl.Series(LINE, [line for line, _ in found], pl.Int64)
    problems = pl.Series(PROBLEM, [_problem(value) for _, value in found], pl.String)
    return Chunk(
        pl.DataFrame([*columns, lines, problems]),
        Layout(kind, omits_nulls=True),
        frozenset(strings),
    )


class _Document:
    """The elements of a top-level array, or top-level values, without holding all the text."""

    def __init__(self, pieces: Iterator[str]) -> None:
        self._pieces = pieces
        self._text, self._at, self._line = "", 0, 1
        self._taken = 0

    def batches(self) -> Iterator[list[Record]]:
        found: list[Record] = []
        for record in self._records():
            found.append(record)
            if self._taken >= limits.PIECE_BYTES or len(found) >= limits.JSON_RECORDS:
                yield found
                found, self._taken = [], 0
        if found:
            yield found

    def _records(self) -> Iterator[Record]:
        while start := self._peek():
            if start != "[":
                line, value = self._value()
                if not isinstance(value, dict):
                    raise self._invalid()
                yield line, value
                continue
            self._at += 1
            while self._peek() != "]":
                yield self._value()
                if (following := self._peek()) == ",":
                    self._at += 1
                elif following != "]":
                    raise self._invalid()
            self._at += 1

    def _more(self) -> bool:
        if len(self._text) - self._at > limits.MAX_RECORD_BYTES:
            raise boundaries.too_long(self._line)
        limits.check_record_parts(self._text.count(",", self._at), "values", self._line)
        piece = next(self._pieces, None)
        if piece is not None:
            self._text, self._at = self._text[self._at :] + piece, 0
        return piece is not None

    def _advance(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._taken += to - self._at
        self._at = to

    def _peek(self) -> str:
        """The next character that is not a space; empty at the end."""
        while True:
            if spaces := _SPACE.match(self._text, self._at):
                self._advance(spaces.end())
            if self._at < len(self._text) or not self._more():
                return self._text[self._at : self._at + 1]

    def _value(self) -> Record:
        while True:
            try:
                value, end = json_values.DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                if self._more():
                    continue
                self._advance(max(error.pos, self._at))
                raise self._invalid() from None
            except (ValueError, ArithmeticError) as error:
                raise Unreadable(f"line {self._line}: {_problem(error)}") from None
            if end < len(self._text) or not self._more():
                line = self._line
                self._advance(end)
                return line, value

    def _invalid(self) -> Unreadable:
        return Unreadable(f"line {self._line} is not valid JSON; the file may have been cut short")
