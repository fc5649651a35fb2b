"""The control record at the end of a delimited file."""

import re
from collections.abc import Callable

import polars as pl

from lake_assets.errors import Unreadable
from lake_assets.reading.settings import TrailerSettings
from lake_assets.reading.text import boundaries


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
