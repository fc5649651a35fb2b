"""Where the records and fields of delimited text begin and end.

A quote opens a field only as its first character; elsewhere it is an inch mark.
"""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from lake_assets.errors import Unreadable
from lake_assets.reading import limits

BLANK = b"\r\n\t\f \x1a"
OPEN_QUOTE = b'"\n'
"""Put before lines that start inside a quoted field."""
_SOMETHING = re.compile(b"[^" + BLANK + b"]")
_ODD_RUN_OF_QUOTES = re.compile(rb'"(?<!"")(?:"")*+(?!")')


class RecordTooLong(Unreadable):
    """A record is past the limit. Its line is known only to the reader of the earlier blocks."""


def _quote_marks(data: bytes, end: int, delimiter: str) -> list[int]:
    """Positions before `end`: one outside any quotes, then each place where they open or close.

    An even run of quotes changes nothing. An odd run at the start of a field opens or closes one,
    and any other odd run leaves none open, so only the text after the last of those matters.
    """
    starters = b"\r\n" + delimiter.encode()
    end = data.rfind(b'"', 0, end) + 1
    marks, window = [], 256
    while end:
        start = max(0, end - window)
        while start and data[start - 1] == ord('"'):
            start = max(0, start - window)
        for run in reversed(list(_ODD_RUN_OF_QUOTES.finditer(data, start, end))):
            marks.append(run.start())
            if run.start() and data[run.start() - 1] not in starters:
                return marks[::-1]
        end, window = start, min(window * 8, limits.MEGABYTE)
    return [0, *reversed(marks)]


def ends_in_quotes(data: bytes, delimiter: str) -> bool:
    """Returns whether a quoted field is still open at the end."""
    return len(_quote_marks(data, len(data), delimiter)) % 2 == 0


def last_boundary(data: bytes, delimiter: str | None) -> int:
    """The end of the last whole record, or 0. With no delimiter, a record is a line.

    `data` must start at the start of a record.
    """
    end = len(data) - data.endswith(b"\r") - data.endswith(b"\r\r")  # a line feed may follow
    while end:
        marks = _quote_marks(data, end, delimiter) if delimiter else [0]
        outside = zip(marks[::2], [*marks[1::2], end], strict=False)
        for start, stop in reversed(list(outside)):
            feed = data.rfind(b"\n", start, stop)
            if cut := max(feed, data.rfind(b"\r", max(feed, start), stop)) + 1:
                return cut
        end = marks[0]
    return 0


class RecordBlock(NamedTuple):
    """The bytes of some whole records."""

    data: bytes
    quoted: bool
    """It holds a quote."""
    is_last: bool = False


def blocks(pieces: Iterable[bytes], delimiter: str | None) -> Iterator[RecordBlock]:
    """Whole records, about a piece at a time."""
    # The last block that holds anything stays back, because it may end in a trailer.
    ready, rest = RecordBlock(b"", False), b""
    for piece in pieces:
        # Without quotes a piece can be cut by itself, which saves copying it once more.
        if (quoted := b'"' in piece or b'"' in rest) or rest.endswith(b"\r"):
            piece, rest = rest + piece, b""
        cut = last_boundary(piece, delimiter if quoted else None)
        if cut and _SOMETHING.search(piece, 0, cut):
            if ready.data:
                yield ready
            data = b"".join((rest, memoryview(piece)[:cut])) if rest else piece[:cut]
            ready, rest = RecordBlock(data, quoted and b'"' in data), piece[cut:]
            continue
        rest += piece
        if len(rest) > limits.MAX_RECORD_BYTES:
            yield ready
            raise RecordTooLong("a record is too long")
    yield RecordBlock(ready.data + rest, ready.quoted or b'"' in rest, is_last=True)


def in_small_blocks(data: bytes, delimiter: str | None) -> Iterator[bytes]:
    """Whole records, few enough to be split one by one."""
    step = limits.SLOW_PIECE_BYTES
    start, end = 0, step
    while end < len(data):
        if cut := last_boundary(data[start:end], delimiter):
            yield data[start : start + cut]
            start += cut
        end = start + (step if cut else 2 * (end - start))
    yield data[start:]


def too_long(line: int) -> Unreadable:
    return Unreadable(
        f"line {line} starts a record of more than {limits.MAX_RECORD_BYTES >> 20} MB, "
        "which is the limit; look there for a quote that never closes"
    )


def escaped(delimiter: str) -> str:
    return "".join(f"\\x{ord(character):02x}" for character in delimiter)


def field_pattern(delimiter: str, end_of_text: str) -> str:
    """Any field, however badly quoted. Python and Rust spell the end of the text differently."""
    rest = rf"[^{escaped(delimiter)}\r\n]*"
    return rf'(?:"[^"]*(?:""[^"]*)*(?:"{rest}|{end_of_text})|{rest})'


@lru_cache
def _field(delimiter: str) -> re.Pattern[str]:
    field = field_pattern(delimiter, r"\Z")
    return re.compile(rf"({field})({escaped(delimiter)}|\r\r\n|\r\n|\r|\n|\Z)")


def split(text: str, delimiter: str) -> Iterator[tuple[list[str], int]]:
    """Each record's fields as they are written, and where the record ends."""
    fields: list[str] = []
    for match in _field(delimiter).finditer(text):
        if match[0] or fields:
            fields.append(match[1])
            limits.check_columns(len(fields) // 4)  # leaves room for trailing separators
            if match[2] != delimiter:
                yield fields, match.end()
                fields = []


def is_well_quoted(field: str) -> bool:
    return (
        len(field) > 1 and field[0] == field[-1] == '"' and '"' not in field[1:-1].replace('""', "")
    )


def unquoted(field: str) -> str:
    return field[1:-1].replace('""', '"') if is_well_quoted(field) else field
