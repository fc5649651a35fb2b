"""Cuts large inputs into shares. Every read is a task, so that other machines can do it."""

import codecs
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice, pairwise
from typing import Any, BinaryIO, NamedTuple, Protocol, TypeVar

from lake_assets.errors import Unreadable
from lake_assets.reading import json_rows, limits, parquet, records, streams
from lake_assets.reading.formats import Formats, binary_format, is_json, is_text
from lake_assets.reading.model import Expectation, Input, RawFile
from lake_assets.reading.sections import ParquetSection, TextSection

T = TypeVar("T")
Map = Callable[[Callable[[Any], Any], Sequence[Any]], list[Any]]

# Each file costs a request, however small it is.
FILES_A_SHARE = 100
_LINE_END = re.compile(rb"\r\n|\n|\r(?=[^\n])")
_OPEN_QUOTE = b'"\n'
_SEEK_BYTES = 64 << 10


class Sized(Protocol):
    @property
    def size(self) -> int: ...


class _Cut(NamedTuple):
    offset: int
    lines: int
    """From the start of its stretch."""


class _Stretch(NamedTuple):
    """Whole lines, worked out both ways: as starting inside a quoted field, and outside."""

    lines: int
    is_blank: bool
    last_cut: dict[bool, _Cut | None]
    ends_quoted: dict[bool, bool]


def shares_of(
    inputs: Sequence[Input], expectation: Expectation, size: int, run: Map
) -> dict[int, list[Input]]:
    """Each input as inputs of about `size` bytes, which end to end hold the same rows."""
    large = {
        (source.id, file.name): (file, replace(source, files=()))
        for source in inputs
        for file in source.files
        if file.size > size
    }
    opened = run(partial(_opened, expectation, size), list(large.values()))
    files: dict[tuple[int, str], list[RawFile]] = dict(zip(large, opened, strict=True))
    ranges = {
        key: _ranges(body, size)
        for key, (body, *_) in files.items()
        if isinstance(body, TextSection)
    }
    stretches = iter(run(_stretch, [job for jobs in ranges.values() for job in jobs]))
    for key, jobs in ranges.items():
        files[key] = _sections(jobs[0][0], list(islice(stretches, len(jobs))))
    shares = {}
    for source in inputs:
        parts = (
            part for file in source.files for part in files.get((source.id, file.name), [file])
        )
        runs = in_runs(parts, lambda part: [part], size)
        shares[source.id] = [replace(source, files=tuple(some)) for some in runs]
    return shares


def in_runs(
    items: Iterable[T], files_of: Callable[[T], Sequence[Sized]], size: int
) -> Iterator[list[T]]:
    """Neighbours that together are one task's work."""
    held: list[T] = []
    filled = 0.0
    for item in items:
        weight = sum(max(file.size, size / FILES_A_SHARE) for file in files_of(item))
        if held and filled + weight > size:
            yield held
            held, filled = [], 0
        held.append(item)
        filled += weight
    if held:
        yield held


def _opened(expectation: Expectation, size: int, job: tuple[RawFile, Input]) -> list[RawFile]:
    """Parquet's sections; text's body, to be cut further; else the file, faults and all."""
    file, source = job
    settings = source.settings
    with file.open() as stream:
        head = stream.read(limits.PIECE_BYTES + limits.SAMPLE_BYTES)
        try:
            if streams.is_packed(head):
                return [file]
            if kind := binary_format(head, file.name, settings.format):
                splits = kind == "parquet" and not settings.trailer
                return list(_row_groups(file, stream, size) if splits else ()) or [file]
            if not (streams.is_utf8(settings.encoding) and is_text(head)):
                return [file]
            text = head.removeprefix(codecs.BOM_UTF8)
            dialect, start, line = None, 0, 1
            if not is_json(text, file.name, settings.format):
                dialect, start = Formats(expectation).sniffer.sniff(text, source)
                line += dialect.header_lines
            elif settings.trailer or not json_rows.is_lines(text):
                return [file]
        except Unreadable:
            return [file]
    start += len(head) - len(text)
    if (dialect and not dialect.names) or start == file.size:
        return [file]
    return [TextSection(file.name, file.size - start, file.open, start, line, dialect, True)]


def _row_groups(file: RawFile, stream: BinaryIO, size: int) -> Iterator[RawFile]:
    groups = parquet.row_groups(stream)
    first, line, rows, filled = 0, 1, 0, 0
    for end, (group_rows, group_bytes) in enumerate(groups, 1):
        rows, filled = rows + group_rows, filled + group_bytes
        if filled >= size or end == len(groups):
            yield ParquetSection(file.name, filled, file.open, range(first, end), line)
            first, line, rows, filled = end, line + rows, 0, 0


def _ranges(body: TextSection, size: int) -> list[tuple[TextSection, int, int]]:
    count = math.ceil(body.size / size)
    edges = [body.start + body.size * step // count for step in range(count + 1)]
    return [(body, start, end) for start, end in pairwise(edges)]


def _stretch(job: tuple[TextSection, int, int]) -> _Stretch | None:
    """Of the lines that start within a range of bytes. None if one of them is past all limits."""
    body, start, end = job
    with body.open() as stream:
        first = start if start == body.start else _line_start(stream, start)
        last = _line_start(stream, end)
        if first is None or last is None:
            return None
        stream.seek(first)
        data = stream.read(last - first)
    delimiter = body.dialect.delimiter if body.dialect else None
    lines = streams.count_lines(data)
    stretch = _Stretch(lines, not data.strip(records.BLANK), {}, {})
    for quoted in (False, True) if delimiter else (False,):
        text = _OPEN_QUOTE + data if quoted else data
        cut = records.last_boundary(text, delimiter) - (len(text) - len(data))
        above = lines - streams.count_lines(data[cut:]) if cut > 0 else 0
        stretch.last_cut[quoted] = _Cut(first + cut, above) if cut > 0 else None
        stretch.ends_quoted[quoted] = bool(delimiter and records.ends_in_quotes(text, delimiter))
    return stretch


def _line_start(stream: BinaryIO, offset: int) -> int | None:
    """The first at or after `offset`, or else the end of the file."""
    at = stream.seek(offset - 1)
    data = b""
    while at - offset < limits.MAX_RECORD_BYTES:
        if not (more := stream.read(_SEEK_BYTES)):
            return at + len(data)
        at, data = at + len(data[:-1]), data[-1:] + more
        if found := _LINE_END.search(data):
            return at + found.end()
    return None


def _sections(body: TextSection, stretches: Sequence[_Stretch | None]) -> list[RawFile]:
    """The last line that holds anything stays in the last section, because it may be a trailer."""
    known = [stretch for stretch in stretches if stretch]
    if len(known) < len(stretches):
        return [body]
    while known and known.pop().is_blank:
        pass
    starts, line, quoted = [(body.start, body.first_line)], body.first_line, False
    for stretch in known:
        if cut := stretch.last_cut[quoted]:
            starts.append((cut.offset, line + cut.lines))
        line, quoted = line + stretch.lines, stretch.ends_quoted[quoted]
    ends = [*(start for start, _ in starts[1:]), body.start + body.size]
    return [
        replace(body, start=start, size=end - start, first_line=first, is_last=end == ends[-1])
        for (start, first), end in zip(starts, ends, strict=True)
    ]
