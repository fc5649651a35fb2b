"""Where the records and fields of delimited text begin and end.

A quote opens a field only as its first character; elsewhere it is an inch mark.
"""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from lake_assets.errors import Unreadable
from lake_assets.reading import limits

_QUOTE_RUN = re.compile(rb'"+')


class RecordTooLong(Unreadable):
    """Raised without a line number, which only the reader of the earlier blocks knows."""


def open_quote(data: bytes, end: int, delimiter: str) -> int | None:
    """Where the quoted field that is still open at `end` began. `data` starts a record.

    An even run of quotes changes nothing. An odd run at the start of a field opens or closes one,
    and any other odd run leaves none open, so only the text after the last of those matters.
    """
    starters = b"\r\n" + delimiter.encode()
    end = data.rfind(b'"', 0, end) + 1
    toggles, latest, window = 0, None, 256
    while end:
        start = max(0, end - window)
        while start and data[start - 1] == ord('"'):
            start = max(0, start - window)
        for run in reversed(list(_QUOTE_RUN.finditer(data, start, end))):
            at = run.start()
            if (run.end() - at) % 2:
                if at and data[at - 1] not in starters:
                    return latest if toggles % 2 else None
                toggles, latest = toggles + 1, at if latest is None else latest
        end, window = start, min(window * 8, limits.MEGABYTE)
    return latest if toggles % 2 else None


def last_boundary(data: bytes, delimiter: str | None) -> int:
    """The end of the last whole record, or 0. With no delimiter, a record is a line."""
    end = len(data) - data.endswith(b"\r")  # its line feed may be yet to come
    while True:
        feed = data.rfind(b"\n", 0, end)
        cut = max(feed, data.rfind(b"\r", feed + 1, end)) + 1
        opened = open_quote(data, cut, delimiter) if delimiter else None
        if opened is None:
            return cut
        end = opened


def blocks(pieces: Iterable[bytes], delimiter: str | None) -> Iterator[tuple[bytes, bool]]:
    """Whole records, about a piece at a time, and whether they are the last."""
    held = b""
    for piece in pieces:
        # The last line that holds anything stays back, because it may be a trailer.
        cut = last_boundary(held, delimiter) if piece.strip(b"\r\n\t \x1a") else 0
        if cut:
            block, held = held[:cut], held[cut:] + piece
            yield block, False
        elif len(held) > limits.MAX_RECORD_BYTES:
            raise RecordTooLong
        else:
            held += piece
    yield held, True


def too_long(line: int) -> Unreadable:
    return Unreadable(
        f"line {line} starts a record of more than {limits.MAX_RECORD_BYTES >> 20} MB, "
        "which is the limit; look there for a quote that never closes"
    )


def escaped(delimiter: str) -> str:
    return f"\\x{ord(delimiter):02x}"


def field_pattern(delimiter: str, end_of_text: str) -> str:
    """Any field, however badly quoted. Python and Rust spell the end of the text differently."""
    rest = rf"[^{escaped(delimiter)}\r\n]*"
    return rf'(?:"[^"]*(?:""[^"]*)*(?:"{rest}|{end_of_text})|{rest})'


@lru_cache
def _field(delimiter: str) -> re.Pattern[str]:
    field = field_pattern(delimiter, r"\Z")
    return re.compile(rf"({field})({escaped(delimiter)}|\r\n|\r|\n|\Z)")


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
