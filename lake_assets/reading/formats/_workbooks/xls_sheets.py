"""The sheets of an Excel 97-2003 workbook."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, BinaryIO

from lake_assets.errors import Unreadable
from lake_assets.reading.formats._workbooks.cells import Sheet, SizeBudget
from lake_assets.reading.formats._workbooks.value_sheets import DAY_ZERO, Value, ValueSheet

_NOT_A_WORKBOOK = (
    "it is not a whole xls workbook: it is cut short, has a password, or is another kind of "
    "Office file; ask for it again, as a workbook with no password or as CSV"
)
_ELAPSED_TIME = re.compile(r"\[(?:h+|m+|s+)\]", re.IGNORECASE)


@contextmanager
def opened(stream: BinaryIO, size: int) -> Iterator[dict[str, Sheet]]:
    """Gives the sheets by name."""
    data = stream.read()
    try:
        sheets = {sheet.name: sheet for sheet in _sheets(data)}
    except (Unreadable, MemoryError):
        raise
    except Exception:  # xlrd meets damage with whatever error its next step raises
        raise Unreadable(_NOT_A_WORKBOOK) from None
    del data
    yield sheets


def _sheets(data: bytes) -> Iterator[Sheet]:
    import xlrd

    _refuse_endless_streams(data)
    book = xlrd.open_workbook(
        file_contents=data,
        logfile=io.StringIO(),
        formatting_info=True,
        on_demand=True,
        ragged_rows=True,
    )
    budget, walked = SizeBudget(), SizeBudget()
    for index in range(book.nsheets):
        source = book.sheet_by_index(index)
        sheet = ValueSheet(source.name, not source.visibility, budget)
        walked.add_cells(sum(map(source.row_len, range(source.nrows))) + source.nrows)
        for row in range(source.nrows):
            cells = zip(source.row_types(row), source.row_values(row), strict=True)
            for column, (kind, value) in enumerate(cells):
                if kind == xlrd.XL_CELL_DATE:
                    value = _moment(book, source.cell_xf_index(row, column), value)
                elif kind == xlrd.XL_CELL_BOOLEAN:
                    value = bool(value)
                elif kind == xlrd.XL_CELL_ERROR:
                    value = xlrd.error_text_from_code.get(value, "#ERROR!")
                if value != "":
                    sheet.add(row, column, value)
        book.unload_sheet(index)
        yield sheet


def _moment(book: Any, style: int, days: float) -> Value:
    """Returns what a number stands for in a cell that is formatted as a date or time."""
    import xlrd

    try:
        if _ELAPSED_TIME.search(book.format_map[book.xf_list[style].format_key].format_str):
            return timedelta(days)
        if days < 0:
            return days
        moment = xlrd.xldate_as_datetime(days, book.datemode)
    except (OverflowError, ValueError):
        return days
    return moment if days >= 1 else DAY_ZERO.combine(DAY_ZERO, moment.time())


def _refuse_endless_streams(data: bytes) -> None:
    """Raises ValueError if the sectors of a short workbook form a ring, which xlrd never leaves."""
    from xlrd.compdoc import CompDoc

    document = CompDoc(data, logfile=io.StringIO())
    for entry in document.dirlist:
        is_short = entry.tot_size < document.min_size_std_stream
        if is_short and entry.name.lower() in ("workbook", "book"):
            sector, seen = entry.first_SID, set()
            while sector >= 0:
                if sector in seen:
                    raise ValueError
                seen.add(sector)
                sector = document.SSAT[sector]
