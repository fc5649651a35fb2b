"""A table's header: where it is, that it is one, and the names that it gives the columns."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from lake_assets.errors import Unreadable, as_setting
from lake_assets.reading.column_names import ColumnNamer
from lake_assets.reading.file_format import OpenFile
from lake_assets.reading.path_columns import name_columns
from lake_assets.reading.text import cells
from lake_assets.reading.text.cells import Row, extent, filled
from lake_assets.reading.text.titles import HeaderPlace, TitleFinder
from lake_assets.schema.names import OP

SAMPLE_ROWS = 100
_USUAL_HEADER_ROWS = 4
_UNIT = re.compile(
    r"[(\[].+[)\]]|[%$€£°].{0,3}|\w{1,4}/\w{1,4}|[kcmµn]?[gmlsWV]|k?Wh|[hk]?Pa|EUR|USD|GBP"
    r"|(?i:lbs?|oz|ft|mph|ppm|pcs|units?|percent|min|hours|days|years|deg ?[cf]?|count)"
)
_ODD_VALUE = re.compile(r"[<>~≤≥]?\s*\d|#[A-Z]")
_NO_HEADER = f"no header, set {as_setting('source.header', False)} and declare its `columns`"


@dataclass(frozen=True, slots=True)
class Header:
    """A header that was found among a table's first rows."""

    cells: Row
    """With several rows, each column's cells joined."""
    at: int
    body: int
    """The index of the first row of data."""
    skipped_lines: tuple[tuple[int, int], ...]
    """The first and last of each run of lines that is neither header nor data."""


def locate(rows: Sequence[Row], file: OpenFile, sentences: Collection[int] = ()) -> HeaderPlace:
    """Returns the likeliest place of the header. Some row must hold something."""
    settings = file.settings
    if settings.skip_rows is not None:
        return HeaderPlace(next(index for index, row in enumerate(rows) if any(row)))
    finder = TitleFinder(rows, file.namer, sentences)
    height = (settings.header_rows or 1) + settings.skip_rows_after_header
    return finder.find_tall(height) if height > 1 else finder.find()


def find_header(
    rows: Sequence[Row], lines: Sequence[int], file: OpenFile, place: HeaderPlace | None = None
) -> Header:
    """Returns the header. Raises Unreadable, quoting nothing, unless it is sure.

    `lines` has the line on which each row starts, and then the line after the last.
    """
    settings = file.settings
    at, rival = place or locate(rows, file)
    if rival is not None:
        raise _title_or_header(rows, lines, at, rival)
    end = min(at + (settings.header_rows or 1), len(rows))
    body = min(end + settings.skip_rows_after_header, len(rows))
    names = _joined(rows[at:end])
    _refuse_data(names, rows[body:], lines[at], file)
    if settings.header_rows is None and not settings.skip_rows_after_header:
        _refuse_more_header(rows, lines, at, file)
    has_title = settings.skip_rows or any(map(any, rows[:at]))
    skipped = [(1, lines[at] - 1)] if has_title else []
    skipped += [(lines[end], lines[body] - 1)] if end < body else []
    return Header(names, at, body, tuple(skipped))


def header_names(header: Row, body: Sequence[Row], namer: ColumnNamer) -> tuple[str, ...]:
    """Returns the column names. Blank cells at the end name no column, unless it has values."""
    blanks = range(extent(header) + 1, len(header) + 1)
    known = [position for position in blanks if namer.matches([f"column_{position}"])]
    past = (row for row in body if any(row[blanks.start - 1 :]))
    used = [end for end in map(extent, past) if end <= len(header)]
    return namer.header_names(header[: max([extent(header), *known, *used])])


def _joined(rows: Sequence[Row]) -> Row:
    """One name a column. A blank above a name continues the heading to its left, as if merged."""
    if len(rows) == 1:
        return rows[0]
    names, left = [], [""] * len(rows)
    for position in range(max(map(len, rows))):
        parts = [row[position] if position < len(row) else "" for row in rows]
        first = next((level for level, part in enumerate(parts) if part), 0)
        # A name with nothing below it is merged downwards, and heads no other column.
        parts[:first] = left[:first] if any(left[first:]) else parts[:first]
        names.append(" ".join(dict.fromkeys(filter(None, parts))))
        left = parts
    return names


def _title_or_header(rows: Sequence[Row], lines: Sequence[int], at: int, rival: int) -> Unreadable:
    first = lines[at]
    if len(rows[at]) == 1 < len(rows[rival]):
        lacked = next((c for c in "|;^~" if not any(c in "".join(row) for row in rows)), "\x1f")
        as_header = f"the header of one column, set {as_setting('source.delimiter', lacked)}"
    else:
        as_header = f"the header, set {as_setting('source.skip_rows', first - 1)}"
    height = rival - at + 1
    if height <= _USUAL_HEADER_ROWS and all(map(any, rows[at:rival])) and len(rows[at]) > 1:
        if cells.words_at(rows[rival], cells.value_columns(rows[rival + 1 :])):
            as_header += f" and {as_setting('source.header_rows', 1)}"
        as_header += ". If it starts a taller one, set " + as_setting("source.header_rows", height)
    return Unreadable(
        f"line {first} could be a title or the header. If the header is line {lines[rival]}, set "
        f"{as_setting('source.skip_rows', lines[rival] - 1)}. If line {first} is {as_header}"
    )


def _refuse_data(header: Row, body: Sequence[Row], line: int, file: OpenFile) -> None:
    """Raises Unreadable if what would name the columns may be a row of data."""
    namer, is_stated = file.namer, bool(file.settings.header)
    recognised = namer.matches(header)
    expected = namer.known.difference(name_columns(file.settings.name))
    is_foreign = bool(expected) and not recognised
    is_data = cells.looks_like_data(header) and recognised < 2 and not namer.matches(header[:1])
    if is_foreign and (namer.expectation.secretive or (is_data and is_stated)):
        raise Unreadable(
            f"none of the feed's columns, masked ones included, is in its first row: "
            f"{', '.join(sorted(expected)[:10])}. Check the names in the feed file, or list "
            f"new ones under a column's `from`. If it has {_NO_HEADER}"
        )
    if not is_stated and (is_data or (not recognised and cells.is_like_the_rest(header, body))):
        stated = f"set {as_setting('source.header', True)}"
        remedy = "list its names under the columns' `from`" if is_foreign and is_data else stated
        raise Unreadable(
            f"line {line} looks like a row of data. If it is the header, {remedy}. "
            f"If the file has {_NO_HEADER}"
        )


def _refuse_more_header(rows: Sequence[Row], lines: Sequence[int], at: int, file: OpenFile) -> None:
    """Raises Unreadable if the rows below the header may hold more names, or units."""
    if at + 1 < len(rows) and cells.is_underline(rows[at + 1]):
        raise Unreadable(
            f"line {lines[at + 1]} only underlines the header. To leave it out, set "
            f"{as_setting('source.skip_rows_after_header', 1)}. If it is data, set "
            f"{as_setting('source.header_rows', 1)}"
        )
    end = at + 1
    while (
        end < min(len(rows), at + _USUAL_HEADER_ROWS)
        and any(rows[end])
        and not cells.looks_like_data(rows[end])
    ):
        end += 1
    counts = reversed(range(1, end - at))
    below = next((count for count in counts if _are_headings(rows, at, count, file)), 0)
    if not below:
        return
    which = (
        f"line {lines[at + 1]}" if below == 1 else f"lines {lines[at + 1]} to {lines[at + below]}"
    )
    title = as_setting("source.skip_rows", lines[at + below] - 1)
    raise Unreadable(
        f"{which} could be part of the header. If so, set "
        f"{as_setting('source.header_rows', below + 1)}. To leave out units, set "
        f"{as_setting('source.skip_rows_after_header', below)}. If line {lines[at]} is a title, "
        f"set {title}. If the rows are all data, set {as_setting('source.header_rows', 1)}"
    )


def _are_headings(rows: Sequence[Row], at: int, count: int, file: OpenFile) -> bool:
    """Whether so many rows below the header have words where the rest have values."""
    header, body = rows[at], rows[at + count + 1 :]
    expected, settings = file.expectation, file.settings
    # Where the feed has a type for a column, words in it are bad rows or plain text.
    settled = {*expected.declared, *(n for n, kind in expected.agreed.items() if kind == "string")}
    values = [
        position
        for position in cells.value_columns(body)
        if position >= len(header) or file.namer.name(header[position]) not in settled
    ]

    markers = {*settings.null_values, settings.unchanged}

    def is_heading(row: Row) -> bool:
        words = [
            w for w in cells.words_at(row, values) if not (w in markers or _ODD_VALUE.match(w))
        ]
        if len(words) > 1 or any(map(_UNIT.fullmatch, words)):
            return True
        spanned = header[: extent(row)]
        is_merged = len({*spanned} - {""}) < len(spanned)  # blanks or repeats above its cells
        if words:
            lacks_first = cells.NOTHING.fullmatch(row[0]) and all(r[0] for r in body if any(r))
            return is_merged or bool(lacks_first) or cells.is_common_name(words[0])
        are_names = count == 1 and filled(row) > 1 and cells.has_common_names(row)
        is_new = not file.namer.matches(header)
        return is_merged and (_has_years_above(row, body, values) or (are_names and is_new))

    *upper, last = below = rows[at + 1 : at + count + 1]
    if not body or header in below or not is_heading(last):
        return False
    return all(is_heading(row) or not all(row) for row in upper)


def _has_years_above(row: Row, body: Sequence[Row], values: Sequence[int]) -> bool:
    """Whether the row has years above columns of other numbers."""
    years = [at for at in values if at < len(row) and cells.PERIOD.fullmatch(row[at])]
    return len(years) > 1 and not any(map(cells.PERIOD.fullmatch, cells.column(body, years[0])))


def positional_names(file: OpenFile, rows: Sequence[Row]) -> tuple[str, ...]:
    """Returns the names for a file with no header. An old one may lack the last, optional ones."""
    if not (positions := file.source.positions):
        raise Unreadable("it has no header, so declare its `columns`, in the file's order")
    width = cells.usual_width(rows)
    leading: tuple[str, ...] = ()
    is_changes = file.defaults.has_operations or OP in file.namer.known
    if is_changes and OP not in positions:
        marked = all(row[0] in ("I", "U", "D") for row in rows if any(row))
        leading = (OP,) if marked or width == len(positions) + 1 else ()
    fewest = len(positions) - file.source.optional_positions
    return (*leading, *positions[: max(fewest, width - len(leading))])
