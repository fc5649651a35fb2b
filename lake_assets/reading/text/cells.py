"""What the cells of a table's first rows look like: values, names or notes."""

import re
from collections import Counter
from collections.abc import Sequence

from lake_assets.reading import limits
from lake_assets.reading.column_names import PERSONAL_DATA
from lake_assets.schema.names import normalise

Row = Sequence[str]
"""Trimmed cells."""

VALUE = re.compile(r"[-+$€£(]*\d[\d\s.,:/TZ+()-]*%?|\d{1,2}[- ][A-Za-z]{3}[- ]\d{2,4}")
PERIOD = re.compile(r"(?:19|20)\d\d(?:[-/](?:\d\d|(?:19|20)\d\d))?")
NOTHING = re.compile(r"(?i)#?n/?a|null|none|nan|-?inf|unknown|missing|tbd|\\N|[-.?]*")
TIME_OF_DAY = re.compile(r"\d\d:\d\d:\d\d")
_DASHES = re.compile(r":?[-=]{2,}:?")
_DATED_TEXT = re.compile(r"[A-Za-z] .*\b(?:19|20)\d\d\b")
_COMMON_NAME = re.compile(
    r"(?:^|_)(?:id|key|code|sku|ref|name|first|last|title|label|type|kind|category|status|state"
    r"|description|notes?|comment|date|time|day|year|amount|price|qty|quantity|value|number|units?"
    r"|address|street|city|town|region|country|email|phone|url)$"
)


def filled(row: Row) -> int:
    return sum(map(bool, row))


def extent(row: Row) -> int:
    """The position of the last cell that holds anything, from 1."""
    end = len(row)
    while end and not row[end - 1]:
        end -= 1
    return end


def usual_width(rows: Sequence[Row]) -> int:
    widths = Counter(len(row) for row in rows if any(row))
    return max(widths, key=lambda width: (widths[width], width), default=0)


def column(rows: Sequence[Row], position: int) -> list[str]:
    """Returns the cells in that position that hold anything."""
    return [row[position] for row in rows if position < len(row) and row[position]]


def looks_like_data(row: Row) -> bool:
    return any(
        PERSONAL_DATA.search(cell) or (VALUE.fullmatch(cell) and not PERIOD.fullmatch(cell))
        for cell in (cell[: limits.MAX_NAME_LENGTH] for cell in row)
    )


def is_underline(row: Row) -> bool:
    """Whether it is the dashes that SQL clients and Markdown put below a header."""
    return filled(row) > 1 and all(map(_DASHES.fullmatch, filter(None, row)))


def may_be_no_header(row: Row) -> bool:
    starts = (cell[: limits.MAX_NAME_LENGTH] for cell in row)
    return looks_like_data(row) or any(map(_DATED_TEXT.search, starts))


def is_common_name(cell: str) -> bool:
    """Whether it ends in a word that often names a column, as `Order date` does."""
    return bool(_COMMON_NAME.search(normalise(cell[: limits.MAX_NAME_LENGTH])))


def has_common_names(row: Row) -> bool:
    return 2 * sum(map(is_common_name, row)) >= filled(row) > 0


def value_columns(body: Sequence[Row]) -> list[int]:
    """Returns the positions that hold only numbers or dates. A last row may be one of totals."""
    width = usual_width(body)
    rows = [row for row in body if len(row) >= width and any(row)]
    rows = rows[:-1] if len(rows) > 2 else rows
    return [position for position in range(width) if _are_values(column(rows, position))]


def _are_values(cells: Sequence[str]) -> bool:
    present = [cell for cell in cells if not NOTHING.fullmatch(cell)]
    return bool(present) and all(map(VALUE.fullmatch, present))


def words_at(row: Row, positions: Sequence[int]) -> list[str]:
    """Returns the cells in those positions that are neither values nor spellings of nothing."""
    found = (row[position] for position in positions if position < len(row))
    return [cell for cell in found if not (VALUE.fullmatch(cell) or NOTHING.fullmatch(cell))]


def is_unlike_its_columns(row: Row, body: Sequence[Row]) -> bool:
    """Whether some cell is of another sort than most below it, as a name above codes is."""

    def sort(cell: str) -> tuple[bool, ...]:
        digits = any(map(str.isdigit, cell))
        return looks_like_data([cell]), digits, cell.lower() in ("true", "false")

    for position, cell in enumerate(row):
        below = [sort(other) for other in column(body, position)]
        if not NOTHING.fullmatch(cell) and 2 * below.count(sort(cell)) < len(below):
            return True
    return False


def are_surely_names(row: Row) -> bool:
    """Whether the row alone shows that it is a header: by a common name, or as `q1,q2` does."""
    stems = Counter(re.sub(r"\d+$", "", cell) for cell in set(row) if cell[-1:].isdigit())
    return any(map(is_common_name, row)) or max(stems.values(), default=0) > 1


def is_like_the_rest(row: Row, body: Sequence[Row]) -> bool:
    """Whether a row is plainly one of those below it: some cell recurs, or is a code like them."""
    body = [other for other in body if any(other) and other != row]
    if len(body) < 2 or are_surely_names(row) or is_unlike_its_columns(row, body):
        return False
    alike = False
    for position, cell in enumerate(row):
        if cell and (below := column(body, position)):
            if all(other[0].isupper() != cell[0].isupper() for other in below):
                return False
            shape = code_shape(cell)
            is_code = shape and len(below) > 1 and all(code_shape(c) == shape for c in below)
            alike = alike or cell in below or bool(is_code)
    return alike


def code_shape(cell: str) -> str | None:
    """The pattern of a code, a year or a link, such as `AA-9`. None for words."""
    if PERIOD.fullmatch(cell):
        return "year"
    if "://" in cell:
        return "link"
    if not (any(map(str.isdigit, cell)) or (cell.isupper() and 1 < len(cell) <= 3)):
        return None
    return re.sub("[A-Z]", "A", re.sub("[a-z]+", "a", re.sub(r"\d+", "9", cell)))
