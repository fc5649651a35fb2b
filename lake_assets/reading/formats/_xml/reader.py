"""XML files, a batch of records at a time."""

import re
from collections.abc import Iterator
from typing import Any

from lake_assets.errors import Unreadable
from lake_assets.reading import limits
from lake_assets.reading.chunk import Chunk, draining
from lake_assets.reading.file_format import OpenFile
from lake_assets.reading.formats._records.advice import KeyPath, ask_for_records, lists_of_records
from lake_assets.reading.formats._records.chunks import ChunkMaker, Record
from lake_assets.reading.formats._xml.elements import ElementParser
from lake_assets.reading.formats.xml import UTF16_MARKS
from lake_assets.reading.text import encoding

_DECLARED = re.compile(rb"""\s*<\?xml[^>]*?encoding\s*=\s*["']([\w.-]{1,40})["']""")
_FEED_BYTES = 65536


def read(file: OpenFile) -> Iterator[Chunk]:
    """Yields the records at `source.records`. Without that, raises Unreadable and names it."""
    settings, head = file.settings, [next(file.pieces, b"")]
    if not head[0].strip():
        return
    name = _stated_encoding(head[0]) if encoding.is_utf8(settings.encoding) else "utf-8"
    pieces = encoding.as_utf8(draining(head, file.pieces), name)
    if settings.records is None:
        raise _ask_for_records(next(pieces))
    parser, maker = ElementParser(settings.records, settings.carry), ChunkMaker(file, "xml")
    found: list[Record] = []
    taken = 0
    for piece in pieces:
        for start in range(0, len(piece), _FEED_BYTES):
            found += parser.feed(piece[start : start + _FEED_BYTES])
            taken += _FEED_BYTES
            if found and (taken >= limits.PIECE_BYTES or len(found) >= limits.JSON_RECORDS):
                yield maker.chunk(found)
                found, taken = [], 0
    if found := found + parser.finish():
        yield maker.chunk(found)


def _stated_encoding(head: bytes) -> str:
    if head.startswith(UTF16_MARKS):
        return "utf-16"
    name = match[1].decode().lower() if (match := _DECLARED.match(head)) else "utf-8"
    try:
        # Some writers declare UTF-16 and send UTF-8, in which alone the declaration can be read.
        return name if "<".encode(name) == b"<" else "utf-8"
    except (LookupError, UnicodeError):
        raise Unreadable(
            "it declares an unknown encoding; set source.encoding to the sender's, such as cp1252"
        ) from None


def _ask_for_records(head: bytes) -> Unreadable:
    parser = ElementParser(".", ())
    [(_, root)] = parser.feed(head[: limits.SAMPLE_BYTES]) or parser.close_elements()
    document = {parser.root: root}
    lists = list(lists_of_records(document))
    paths = [*lists, *(other for path in lists for other in _like_siblings(document, path))]
    return ask_for_records("it is XML", document, paths or _lone_records(document))


def _like_siblings(element: dict[str, Any], path: KeyPath) -> Iterator[KeyPath]:
    """Yields the single elements beside a list that have its records' fields, as rows would."""
    *above, name = path
    for step in above:
        element = element[step]
    fields = {key for item in element[name] if isinstance(item, dict) for key in item}
    for key, value in element.items():
        if isinstance(value, dict) and len(fields.intersection(value)) * 2 > len(value):
            yield (*above, key)


def _lone_records(element: dict[str, Any]) -> list[KeyPath]:
    """Returns what may be the row where nothing repeats, past elements that only wrap another."""
    inner = [key for key, value in element.items() if not isinstance(value, str | None)]
    if len(element) != 1 or not inner:
        return [(), *((key,) for key in inner)]
    child = element[inner[0]]
    below = _lone_records(child) if isinstance(child, dict) else [()]
    return [(inner[0], *path) for path in below]
