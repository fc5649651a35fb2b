"""Cuts large inputs into splits. Every read is a task, so that other machines can do it."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice, pairwise
from typing import Any, BinaryIO, NamedTuple, Protocol, TypeVar

from lake_assets.errors import Unreadable
from lake_assets.reading import limits
from lake_assets.reading.file_format import TextSection
from lake_assets.reading.file_reader import FileReader
from lake_assets.reading.inputs import Expectation, Input, RawFile
from lake_assets.reading.text import boundaries, encoding
from lake_assets.reading.text.syntax import Syntax

T = TypeVar("T")
Map = Callable[[Callable[[Any], Any], Sequence[Any]], list[Any]]

# Each file costs a request, however small it is.
FILES_PER_SPLIT = 100
_LINE_END = re.compile(rb"\r\n|\n|\r(?=[^\r\n])")
_SEEK_BYTES = 64 << 10


class HasSize(Protocol):
    """A file of any kind, with its size in bytes."""

    @property
    def size(self) -> int: ...


class _Cut(NamedTuple):
    offset: int
    lines: int
    """From the start of its range of lines."""


class _LineRange(NamedTuple):
    """Whole lines, worked out both ways: as starting inside a quoted field, and outside."""

    lines: int
    is_blank: bool
    last_cut: dict[bool, _Cut | None]
    ends_quoted: dict[bool, bool]


def splits_of(
    inputs: Sequence[Input], expectation: Expectation, size: int, run: Map
) -> dict[int, list[Input]]:
    """Each input as inputs of about `size` bytes, which end to end hold the same rows."""
    large = {
        (source.id, file.name): (file, replace(source, files=()))
        for source in inputs
        for file in source.files
        if file.size > size and not source.transform
    }
    opened = run(partial(_sections_of, expectation, size), list(large.values()))
    files: dict[tuple[int, str], list[RawFile]] = dict(zip(large, opened, strict=True))
    ranges = {
        key: _ranges(body, size)
        for key, (body, *_) in files.items()
        if isinstance(body, TextSection)
    }
    line_ranges = iter(run(_line_range, [job for jobs in ranges.values() for job in jobs]))
    for key, jobs in ranges.items():
        files[key] = _cut_up(jobs[0][0], list(islice(line_ranges, len(jobs))))
    splits = {}
    for source in inputs:
        parts = (
            part for file in source.files for part in files.get((source.id, file.name), [file])
        )
        runs = [source.files] if source.transform else in_task_groups(parts, lambda p: [p], size)
        splits[source.id] = [replace(source, files=tuple(some)) for some in runs]
    return splits


def in_task_groups(
    items: Iterable[T], files_of: Callable[[T], Sequence[HasSize]], size: int
) -> Iterator[list[T]]:
    """Yields neighbouring items whose files are together one task's work."""
    held: list[T] = []
    filled = 0.0
    for item in items:
        weight = sum(max(file.size, size / FILES_PER_SPLIT) for file in files_of(item))
        if held and filled + weight > size:
            yield held
            held, filled = [], 0
        held.append(item)
        filled += weight
    if held:
        yield held


def _sections_of(expectation: Expectation, size: int, job: tuple[RawFile, Input]) -> list[RawFile]:
    """Returns what the file's format divides it into, or else the file itself."""
    return [*FileReader(expectation).split(*job, size)] or [job[0]]


def _ranges(body: TextSection, size: int) -> list[tuple[TextSection, int, int]]:
    count = math.ceil(body.size / size)
    edges = [body.start + body.size * step // count for step in range(count + 1)]
    return [(body, start, end) for start, end in pairwise(edges)]


def _line_range(job: tuple[TextSection, int, int]) -> _LineRange | None:
    """Of the lines that start within a range of bytes. None if one of them is past all limits."""
    body, start, end = job
    with body.open() as stream:
        escape = body.syntax.escape if body.syntax else None
        first = start if start == body.start else _unescaped_line_start(stream, start, escape)
        last = _unescaped_line_start(stream, end, escape)
        if first is None or last is None:
            return None
        stream.seek(first)
        data = stream.read(last - first)
    if body.syntax:
        return _rewritten_range(data, last, body.syntax)
    delimiter = body.delimiter
    lines = encoding.count_lines(data)
    line_range = _LineRange(lines, not data.strip(boundaries.BLANK), {}, {})
    for quoted in (False, True) if delimiter else (False,):
        text = boundaries.OPEN_QUOTE + data if quoted else data
        cut = boundaries.last_boundary(text, delimiter) - (len(text) - len(data))
        above = lines - encoding.count_lines(data[cut:]) if cut > 0 else 0
        line_range.last_cut[quoted] = _Cut(first + cut, above) if cut > 0 else None
        line_range.ends_quoted[quoted] = bool(
            delimiter and boundaries.ends_in_quotes(text, delimiter)
        )
    return line_range


def _rewritten_range(data: bytes, end: int, syntax: Syntax) -> _LineRange | None:
    """Rewriting moves every offset, so such a range can be cut only at its end."""
    lines = encoding.count_lines(data)
    try:
        texts = {quoted: syntax.rewrite(data, in_quotes=quoted) for quoted in (False, True)}
    except Unreadable:
        return None  # whoever reads the file whole can name the line
    ends_quoted = {
        q: boundaries.ends_in_quotes(text, syntax.separator) for q, text in texts.items()
    }
    cuts = {q: None if ends or not data else _Cut(end, lines) for q, ends in ends_quoted.items()}
    return _LineRange(lines, not texts[False].strip(boundaries.BLANK), cuts, ends_quoted)


def _unescaped_line_start(stream: BinaryIO, offset: int, escape: str | None) -> int | None:
    """As `_line_start`, but past any line that ends in the escape character."""
    start = _line_start(stream, offset)
    if not escape:
        return start
    endings = tuple((escape + end).encode() for end in ("\r\n", "\n", "\r"))
    while start is not None and start - offset < limits.MAX_RECORD_BYTES:
        before = stream.seek(max(0, start - len(endings[0])))
        if not stream.read(start - before).endswith(endings) or not stream.read(1):
            return start
        start = _line_start(stream, start + 1)
    return None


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


def _cut_up(body: TextSection, line_ranges: Sequence[_LineRange | None]) -> list[RawFile]:
    """The last line that holds anything stays in the last section, because it may be a trailer."""
    known = [line_range for line_range in line_ranges if line_range]
    if len(known) < len(line_ranges):
        return [body]
    while known and known.pop().is_blank:
        pass
    starts, line, quoted = [(body.start, body.first_line)], body.first_line, False
    for line_range in known:
        if cut := line_range.last_cut[quoted]:
            starts.append((cut.offset, line + cut.lines))
        line, quoted = line + line_range.lines, line_range.ends_quoted[quoted]
    ends = [*(start for start, _ in starts[1:]), body.start + body.size]
    return [
        replace(body, start=start, size=end - start, first_line=first, is_last=end == ends[-1])
        for (start, first), end in zip(starts, ends, strict=True)
    ]
