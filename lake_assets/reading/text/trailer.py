"""Control records: the trailer at the end of a file, and a fixed-width file's header record."""

import re
from collections.abc import Callable

import polars as pl

from lake_assets.errors import Unreadable
from lake_assets.reading.settings import TrailerSettings
from lake_assets.reading.text import boundaries

PADDING = " \0"
"""What fills a fixed-width field."""


def cut_trailer(
    data: bytes, trailer: TrailerSettings | None, as_sent: Callable[[str], str] = str
) -> tuple[bytes, str]:
    """Returns the end of a file without its trailer or end-of-file mark, and the trailer's line."""
    if not trailer:
        return data.removesuffix(b"\x1a"), ""
    data = data.rstrip(b"\r\n\f \x1a")
    start = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
    line = data[start:].decode(errors="replace")
    checked(as_sent(line), trailer)
    return data[:start], line


def checked(line: str, trailer: TrailerSettings) -> str:
    """Returns the line. Raises Unreadable if it is not the trailer."""
    if not (re.search(trailer.match, line) or re.search(trailer.match, line.replace('"', ""))):
        raise Unreadable(
            "its last line does not match source.trailer, so the file may have been cut short"
        )
    return line


def trailer_frame(
    line: str, delimiter: str, trailer: TrailerSettings, as_sent: Callable[[str], str] = str
) -> pl.DataFrame:
    """Returns a delimited trailer as one row of text."""
    fields = next(boundaries.split(line, delimiter), ([], 0))[0]
    return trailer_row([as_sent(boundaries.unquoted(field)) for field in fields], trailer)


def trailer_row(cells: list[str], trailer: TrailerSettings) -> pl.DataFrame:
    """Returns a trailer's cells as one row of text."""
    wanted = len(trailer.columns)
    if len(cells) < wanted or any(cells[wanted:]):
        raise Unreadable(
            f"its trailer has {len(cells)} fields, but source.trailer.columns names {wanted}"
        )
    row = {name: [cell or None] for name, cell in zip(trailer.columns, cells, strict=False)}
    return pl.DataFrame(row, schema=dict.fromkeys(row, pl.String))


def control_row(line: str, record: TrailerSettings, setting: str) -> pl.DataFrame:
    """Returns a fixed-width control record as one row of text. It may lack its last padding."""
    spans = {name: each.at for name, each in record.formats.items() if each.at}
    line, (start, end) = line.rstrip(PADDING), max(spans.values())
    # Only text is padded on the right, so a padded number that stops early has been cut.
    last = line[start - 1 : end]
    if len(line) < end and (not last or re.fullmatch(r" +[-+\d.,]+|[-+]?0[\d.,]+", last)):
        raise Unreadable(
            f"its {setting.replace('_', ' ')} has {len(line)} characters, "
            f"but source.{setting}.columns end at {end}"
        )
    row = {name: [line[a - 1 : b].strip(PADDING) or None] for name, (a, b) in spans.items()}
    return pl.DataFrame(row, schema=dict.fromkeys(row, pl.String))
