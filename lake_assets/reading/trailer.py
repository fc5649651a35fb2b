"""The control record at the end of a delimited file."""

import re
from typing import TYPE_CHECKING

import polars as pl

from lake_assets.errors import Unreadable
from lake_assets.reading import records

if TYPE_CHECKING:
    from lake_assets.config.read_options import Trailer


def cut_trailer(data: bytes, trailer: "Trailer") -> tuple[bytes, str]:
    """The end of a file without its trailer, and the trailer."""
    data = data.rstrip(b"\r\n \x1a")
    start = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
    return data[:start], checked(data[start:].decode(errors="replace"), trailer)


def checked(line: str, trailer: "Trailer") -> str:
    if not (re.search(trailer.match, line) or re.search(trailer.match, line.replace('"', ""))):
        raise Unreadable(
            "its last line does not match source.trailer, so the file may have been cut short"
        )
    return line


def trailer_frame(line: str, delimiter: str, trailer: "Trailer") -> pl.DataFrame:
    fields = next(records.split(line, delimiter), ([], 0))[0]
    return trailer_row([records.unquoted(field) for field in fields], trailer)


def trailer_row(cells: list[str], trailer: "Trailer") -> pl.DataFrame:
    wanted = len(trailer.columns)
    if len(cells) < wanted or any(cells[wanted:]):
        raise Unreadable(
            f"its trailer has {len(cells)} fields, but source.trailer.columns names {wanted}"
        )
    row = {name: [cell or None] for name, cell in zip(trailer.columns, cells, strict=False)}
    return pl.DataFrame(row, schema=dict.fromkeys(row, pl.String))
