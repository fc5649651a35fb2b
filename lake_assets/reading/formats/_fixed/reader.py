"""Reads a fixed-width file as chunks, and refuses one whose columns the feed does not place."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice, takewhile

import polars as pl

from lake_assets.errors import Unreadable, as_setting
from lake_assets.reading import limits
from lake_assets.reading.chunk import Chunk, UnparsedLines, draining
from lake_assets.reading.file_format import OpenFile, Section, TextSection
from lake_assets.reading.formats import csv
from lake_assets.reading.formats._fixed import records
from lake_assets.reading.formats._fixed.guessing import Span, guess_layout, is_rule
from lake_assets.reading.formats._fixed.records import RecordLayout
from lake_assets.reading.outputs import Layout
from lake_assets.reading.text import boundaries
from lake_assets.reading.text.trailer import PADDING, control_row, cut_trailer
from lake_assets.reading.thread_pool import map_one_ahead

_LINE = re.compile(rb"(?!\Z)([^\r\n]*)(?:\r\n|\r|\n|\Z)")
_NEXT_LINE = "\x85".encode()
"""What EBCDIC's line end decodes to."""
_SAMPLE_LINES = 100
_COLUMNS_IN_ADVICE = 40


@dataclass(frozen=True)
class _Top:
    """What lies above the rows."""

    size: int
    lines: int
    header_record: pl.DataFrame | None


def read(file: OpenFile) -> Iterator[Chunk | UnparsedLines]:
    """Yields the rows between the header and trailer records."""
    head = _peek(file)
    if file.settings.format != "fixed" and _is_known_as_delimited(file, head):
        yield from csv.FORMAT.read(file)
        return
    if not head.strip(boundaries.BLANK):
        if not any(piece.strip(boundaries.BLANK) for piece in file.pieces):
            cut_trailer(b"", file.settings.trailer)  # refuses the file if it should have one
            return
        raise Unreadable("it starts with more than a megabyte of blank lines")
    if not _has_line_ends(head) and _NEXT_LINE in head:
        file.pieces = (piece.replace(_NEXT_LINE, b"\n") for piece in file.pieces)
    elif not _has_line_ends(head) and (length := file.settings.record_length):
        file.pieces = records.with_line_ends(file.pieces, length)
    head = next(file.pieces)
    if file.settings.format != "fixed" or not _spans(file):
        raise _undeclared(file, head)
    top = _top(file, head)
    layout = _record_layout(file, head, top)
    file.pieces = draining([head[top.size :]], file.pieces)
    del head
    yield from _chunks(file, layout, top, top.lines + 1, is_last=True)


def split(file: OpenFile, size: int) -> list[Section]:
    """Returns the lines below the header, as one section."""
    head = _peek(file)
    if file.settings.format != "fixed":
        is_delimited = _is_known_as_delimited(file, head)
        return list(csv.FORMAT.split(file, size)) if is_delimited and csv.FORMAT.split else []
    if not (_spans(file) and _has_line_ends(head)):
        return []
    raw, top = file.raw, _top(file, head)
    read = partial(_read_section, _record_layout(file, head, top), top)
    return [TextSection(raw.name, raw.size - top.size, raw.open, read, top.lines + 1, top.size)]


def _read_section(
    layout: RecordLayout, top: _Top, file: OpenFile, section: TextSection
) -> Iterator[Chunk]:
    if section.first_line > top.lines + 1:
        top = replace(top, header_record=None)
    return _chunks(file, layout, top, section.first_line, section.is_last)


def _chunks(
    file: OpenFile, layout: RecordLayout, top: _Top, line: int, is_last: bool
) -> Iterator[Chunk]:
    trailer, header_record = file.settings.trailer if is_last else None, top.header_record

    def parse(block: boundaries.RecordBlock) -> Chunk:
        nonlocal line, header_record
        data, control = block.data, None
        if block.is_last:
            data, last_line = cut_trailer(data, trailer)
            control = control_row(last_line, trailer, "trailer") if trailer else None
        frame, line = records.parse(data, layout, line)
        first, header_record = header_record, None
        shape = Layout("fixed", header_lines=top.lines)
        return Chunk(frame, shape, trailer=control, header_record=first)

    try:
        yield from map_one_ahead(parse, boundaries.blocks(file.pieces, None))
    except boundaries.RecordTooLong:
        raise boundaries.too_long(line) from None


def _peek(file: OpenFile) -> bytes:
    """Returns a sample of the text, which is still to be read."""
    head = next(file.pieces)
    file.pieces = draining([head], file.pieces)
    return head[: limits.SAMPLE_BYTES]


def _has_line_ends(head: bytes) -> bool:
    return re.search(rb"[\r\n][^\r\n\x1a]", head) is not None


def _spans(file: OpenFile) -> dict[str, Span]:
    return {name: each.at for name, each in file.expectation.formats.items() if each.at}


def _is_known_as_delimited(file: OpenFile, head: bytes) -> bool:
    """Whether the feed accounts for a file that only looks fixed-width."""
    settings = file.settings
    if settings.delimiter or (settings.header is False and file.source.positions):
        return True
    first = next(islice(_LINE.finditer(head), settings.skip_rows or 0, None), None)
    return bool(first and file.namer.matches([first[1].decode(errors="replace")]))


def _undeclared(file: OpenFile, head: bytes) -> Unreadable:
    guess = guess_layout(head, names=not file.expectation.secretive)
    stated = {key for key in guess.source if getattr(file.settings, key)}
    settings = [as_setting(f"source.{k}", v) for k, v in guess.source.items() if k not in stated]
    columns = islice(guess.columns.items(), _COLUMNS_IN_ADVICE)
    settings += [as_setting(f"columns.{name}.at", at) for name, at in columns]
    advice = (
        "Give each column's characters as the sender's layout has them. "
        f"A guess from its first lines is {', '.join(settings)}"
    )
    otherwise = "If it is one column, set source.format to csv"
    cause = f"it looks like fixed-width text. {advice}. {otherwise}"
    if file.settings.format:
        cause = f"source.format is fixed, but no column has an `at`. {advice}"
    named = guess_layout(head)
    spans = {name: {"at": at} for name, at in named.columns.items()}
    return Unreadable(cause, guess={"source": named.source, "columns": spans})


def _top(file: OpenFile, head: bytes) -> _Top:
    """Finds the skipped lines, then the header record, then the line of names."""
    settings, found = file.settings, _LINE.finditer(head)
    above = list(islice(found, settings.skip_rows or 0))
    lines = (line for line in found if _is_record(line[1], file))

    def take() -> str:
        above.extend(taken := list(islice(lines, 1)))
        return taken[0][1].decode(errors="replace") if taken else ""

    control = None
    if record := settings.header_record:
        if not re.search(record.match, line := take()):
            raise Unreadable("its first line does not match source.header_record")
        control = control_row(line, record, "header_record")
    if file.has_header:
        for _ in range((settings.header_rows or 1) + settings.skip_rows_after_header):
            take()
        above += [line for line in islice(lines, 1) if is_rule(line[1].decode(errors="replace"))]
    elif settings.header is None and (row := next(lines, None)):
        _refuse_names(file, row[1].decode(errors="replace"))
    size = above[-1].end() if above else 0
    return _Top(size, len(head[:size].splitlines()), control)


def _is_record(line: bytes, file: OpenFile) -> bool:
    comment = file.settings.comment
    is_comment = comment and line.startswith(comment.encode())
    return bool(line.strip(boundaries.BLANK + b"\0")) and not is_comment


def _refuse_names(file: OpenFile, line: str) -> None:
    cells = [line[first - 1 : last].strip() for first, last in _spans(file).values()]
    if 2 * file.namer.matches(cells) > len(cells):
        raise Unreadable("its first row holds the columns' names", advice={"header": True})


def _record_layout(file: OpenFile, head: bytes, top: _Top) -> RecordLayout:
    """Lines of one length prove that no field has shifted, so the usual length binds them all."""
    spans, stated = _spans(file), file.settings.record_length
    width = max(last for _, last in spans.values())
    by_end = sorted(spans, key=lambda name: -spans[name][1])
    optional = len([*takewhile(file.source.optional.__contains__, by_end)])
    shortest = spans[by_end[optional]][1] if optional < len(spans) else 1
    may_end = range(shortest, width + 1) if optional or not stated else range(0)
    found = (line[1] for line in _LINE.finditer(head, top.size) if _is_record(line[1], file))
    sample = [line.decode(errors="replace") for line in islice(found, _SAMPLE_LINES)]
    if file.settings.trailer:
        del sample[-1:]
    layout = RecordLayout(
        tuple(spans.items()),
        stated or width,
        may_end,
        None,
        file.settings.comment,
        _distinct_controls(file, sample),
        is_even_in_bytes=len({len(line.encode()) for line in sample}) == 1,
    )
    if stated:
        return layout
    usual = max([width, *(length for length, _ in Counter(map(len, sample)).most_common(1))])
    if 2 * sum(bool(line[width:].strip(PADDING)) for line in sample) > len(sample):
        raise _too_long(usual, width, _has_line_ends(head))
    return replace(layout, length=usual, blank_after=width)


def _distinct_controls(file: OpenFile, rows: list[str]) -> tuple[tuple[str, str], ...]:
    """Returns the control records' patterns, but for one so loose that most rows match it."""
    controls = {"header_record": file.settings.header_record, "trailer": file.settings.trailer}
    return tuple(
        (setting, record.match)
        for setting, record in controls.items()
        if record and 2 * sum(bool(re.search(record.match, row)) for row in rows) <= len(rows)
    )


def _too_long(length: int, width: int, has_line_ends: bool) -> Unreadable:
    if not has_line_ends and length >= 2 * width:
        return Unreadable(
            "it has no line ends. Give the length of a record: if the last column ends it, "
            f"that is {as_setting('source.record_length', width)}"
        )
    return Unreadable(
        f"its lines have {length} characters, but the columns end at {width}. Declare the rest, "
        f"or to leave it out set {as_setting('source.record_length', length)}"
    )
