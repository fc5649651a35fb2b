"""Finds the header among a table's first rows, and names the columns."""

import re
from collections import Counter
from collections.abc import Sequence

from lake_assets.errors import Unreadable
from lake_assets.reading import limits
from lake_assets.reading.column_names import PERSONAL_DATA, ColumnNamer
from lake_assets.reading.file_format import OpenFile
from lake_assets.schema.names import OP

Row = Sequence[str]
"""Trimmed cells."""

SAMPLE_ROWS = 100
_TITLE_ROWS = 30
_WORDS_IN_A_NAME = 3
_VALUE = re.compile(r"[-+$€£(]*\d[\d\s.,:/TZ+()-]*%?|\d{1,2}[- ][A-Za-z]{3}[- ]\d{2,4}")
_DATED_TEXT = re.compile(r"[A-Za-z] .*\b(?:19|20)\d\d\b")
_NAME = re.compile(r"(?!(?i:n/?a|null|none|nan|unknown|missing|tbd)$)[^\W\d]")
_NOTE = re.compile(r"[#`]|sep=|[^:]*:(?: |$)")
_PERIOD = re.compile(r"(?:19|20)\d\d(?:[-/](?:\d\d|(?:19|20)\d\d))?")


def filled(row: Row) -> int:
    return sum(map(bool, row))


def _extent(row: Row) -> int:
    return max((position for position, cell in enumerate(row, 1) if cell), default=0)


def looks_like_data(row: Row) -> bool:
    return any(
        PERSONAL_DATA.search(cell) or (_VALUE.fullmatch(cell) and not _PERIOD.fullmatch(cell))
        for cell in (cell[: limits.MAX_NAME_LENGTH] for cell in row)
    )


def may_be_no_header(row: Row) -> bool:
    return looks_like_data(row) or any(map(_DATED_TEXT.search, row))


def usual_width(rows: Sequence[Row]) -> int:
    widths = Counter(len(row) for row in rows if any(row))
    return max(widths, key=lambda width: (widths[width], width), default=0)


def find_header(rows: Sequence[Row], namer: ColumnNamer) -> int:
    """The index of the header, which a title may precede. Some row must hold something."""
    candidates = [index for index, row in enumerate(rows) if any(row)][:_TITLE_ROWS]
    usual = usual_width(rows)
    width = max(_extent(row) for row in rows if len(row) == usual)
    by_shape = candidates[0]
    for index in candidates:
        if not _could_be_title(rows, index, width):
            by_shape = by_shape if looks_like_data(rows[index]) else index
            break
    by_name = max(candidates, key=lambda index: (namer.matches(rows[index]), -index))
    matches = namer.matches(rows[by_name])
    is_clear = matches > 1 or (matches and (by_name < by_shape or looks_like_data(rows[by_shape])))
    return by_name if is_clear and matches > namer.matches(rows[by_shape]) else by_shape


def doubtful_title(rows: Sequence[Row], at: int, namer: ColumnNamer) -> int | None:
    """The index of a narrower row that could as well be the header, with row `at` its data."""
    top = max((index + 1 for index in range(at) if not any(rows[index])), default=0)
    if top == at or len(rows[top]) >= len(rows[at]) or namer.matches(rows[at]):
        return None
    is_prose = any(len(cell.split()) > _WORDS_IN_A_NAME for cell in rows[top])
    notes = [row for row in rows[top:at] if may_be_no_header(row) or _NOTE.match(row[0])]
    return None if is_prose or notes or _unlike_its_columns(rows[at], rows[at + 1 :]) else top


def _unlike_its_columns(row: Row, body: Sequence[Row]) -> bool:
    """Some cell is of another sort than most of those below it, as a name above numbers is."""

    def sort(cell: str) -> tuple[bool, ...]:
        digits = any(map(str.isdigit, cell))
        return looks_like_data([cell]), digits, cell.lower() in ("true", "false")

    for position, cell in enumerate(row):
        below = [sort(other[position]) for other in body if any(other[position : position + 1])]
        if cell and 2 * below.count(sort(cell)) < len(below):
            return True
    return False


def _could_be_title(rows: Sequence[Row], index: int, width: int) -> bool:
    row = rows[index]
    count = filled(row)
    if not row[0] and count == width - 1 and len(row) >= width:
        return False  # only the corner is blank, as over a data frame's index
    stands_apart = index + 1 < len(rows) and not any(rows[index + 1])
    is_note = looks_like_data(row) or row[0].endswith(":") or row[0].startswith("#")
    if (stands_apart or count < width or may_be_no_header(row)) and _names_follow(
        rows, index, width
    ):
        return True
    if count >= width:
        return stands_apart and is_note and row[0] != "#"
    if any(not any(later) for later in rows[index + 1 : index + 4]) and _extent(row) < width:
        return True
    return count * 2 <= width or count == 1 or is_note or (len(row) < width and " " in row[0])


def _names_follow(rows: Sequence[Row], index: int, width: int) -> bool:
    """The next row is all words, directly above a column of nothing but numbers or dates."""
    at = next((i for i in range(index + 1, len(rows)) if any(rows[i])), len(rows))
    if at + 1 >= len(rows) or not any(rows[at + 1]):
        return False
    if (
        filled(rows[at]) < width
        or looks_like_data(rows[at])
        or not all(map(_NAME.match, rows[at][:width]))
    ):
        return False
    body = [row for row in rows[at + 1 :] if len(row) >= width and any(row)]
    return bool(body) and any(all(_VALUE.fullmatch(row[c]) for row in body) for c in range(width))


def header_names(header: Row, body: Sequence[Row], namer: ColumnNamer) -> tuple[str, ...]:
    """Returns the column names. Raises Unreadable, quoting nothing, if the row is really data."""
    recognised = namer.matches(header)
    is_foreign = namer.expectation.secretive and namer.known and not recognised
    is_data = looks_like_data(header) and recognised < 2 and not namer.matches(header[:1])
    no_header = "no header; set source.header: false and declare columns"
    if is_data:
        raise Unreadable(f"it seems to have {no_header}")
    if is_foreign:
        raise Unreadable(
            f"none of the feed's columns, masked ones included, is in its first row: "
            f"{', '.join(sorted(namer.known)[:10])}. Check the names in the feed file, or list "
            f"new ones under a column's `from`. Or else it has {no_header}"
        )
    # Past the last name are trailing separators, unless most rows have values there.
    extents = sorted(min(_extent(row), len(header)) for row in body if any(row))
    usual = extents[(len(extents) - 1) // 2] if extents else 0
    return namer.names(header[: max(_extent(header), usual)])


def positional_names(file: OpenFile, rows: Sequence[Row]) -> tuple[str, ...]:
    """Returns the names for a file with no header. An old one may lack the last, optional ones."""
    if not (positions := file.source.positions):
        raise Unreadable("it has no header, so declare its `columns`, in the file's order")
    width = usual_width(rows)
    leading: tuple[str, ...] = ()
    is_changes = file.defaults.has_operations or OP in file.namer.known
    if is_changes and OP not in positions:
        marked = all(row[0] in ("I", "U", "D") for row in rows if any(row))
        leading = (OP,) if marked or width == len(positions) + 1 else ()
    fewest = len(positions) - file.source.optional_positions
    return (*leading, *positions[: max(fewest, width - len(leading))])
