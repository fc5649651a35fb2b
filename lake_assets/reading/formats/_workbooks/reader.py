"""The tables on the sheets of a workbook, of whichever kind."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cache, partial
from typing import BinaryIO

import polars as pl

from lake_assets.errors import Unreadable
from lake_assets.reading import limits
from lake_assets.reading.chunk import Chunk, with_lines
from lake_assets.reading.file_format import OpenFile
from lake_assets.reading.formats._workbooks import ods_sheets, xls_sheets, xlsx_sheets
from lake_assets.reading.formats._workbooks.cells import CellType, Sheet, SheetCells
from lake_assets.reading.formats._workbooks.choice import choose_sheets
from lake_assets.reading.formats._workbooks.stacking import stacked
from lake_assets.reading.inference.convert import convert
from lake_assets.reading.inference.number_parsing import EXACT_INTEGERS
from lake_assets.reading.inference.traits import NOTHINGS
from lake_assets.reading.inference.typed_columns import to_lake_types
from lake_assets.reading.outputs import Layout
from lake_assets.reading.text import blank_lines, header, trailer
from lake_assets.schema.names import LINE, PROBLEM
from lake_assets.schema.types import is_numeric

_FRACTION = r"^-?[0-9]+(?:\.[0-9]{1,9})?$"
_DECIMAL_COMMA = r"[0-9],[0-9]{1,2}[^0-9,]*$"
_PADDED_MOMENT = r"^1899-12-31 | 00:00:00$"
Opener = Callable[[BinaryIO, int], AbstractContextManager[Mapping[str, Sheet]]]


def read(format: str, opened: Opener, file: OpenFile) -> Iterator[Chunk]:
    """Yields the rows of the chosen sheets. A row's line is its number in its sheet."""
    limits.check_workbook(file.raw.size)
    with opened(file.stream, file.raw.size) as sheets:
        choice = choose_sheets(sheets, file.settings.sheet)
        if choice.by_glob:
            chunks = stacked(choice.read, partial(_read_sheet, file=file))
        else:
            chunks = [chunk for each in choice.read if (chunk := _read_sheet(*each, file))]
    unread = choice.unread
    del choice, sheets
    for chunk in chunks:
        chunk = replace(chunk, layout=replace(chunk.layout, format=format, unread_sheets=unread))
        rows = max(1, chunk.frame.height * limits.BLOCK_BYTES // max(1, chunk.size))
        for start in range(0, max(1, chunk.frame.height), rows):
            control = None if start else chunk.trailer
            yield replace(chunk, frame=chunk.frame.slice(start, rows), trailer=control)


read_xlsx = partial(read, "xlsx", xlsx_sheets.opened)
read_xls = partial(read, "xls", xls_sheets.opened)
read_ods = partial(read, "ods", ods_sheets.opened)


def _read_sheet(sheet: Sheet, cells: SheetCells, file: OpenFile) -> Chunk | None:
    settings, namer = file.settings, file.namer
    if not cells.width:
        return None
    is_used = cells.any_in_row(_is_filled)
    used = [at for at in is_used.arg_true().to_list() if at >= (settings.skip_rows or 0)]
    control = None
    if settings.trailer:
        last = cells.part(range(used[-1], used.pop() + 1)).rows()[0] if used else []
        trailer.checked(",".join(last), settings.trailer)
        control = trailer.trailer_row(last, settings.trailer)
    if not used:
        return None
    start, end = used[0], used[-1] + 1
    sample = cells.part(range(start, min(end, start + header.SAMPLE_ROWS)))
    rows = [[cell.strip() for cell in row] for row in sample.rows()]
    margin = 0
    if file.has_header:
        found = header.find_header(rows, range(start + 1, start + len(rows) + 2), file)
        table = cells.part(range(start + found.at, end))
        start, skipped = start + found.body, found.skipped_lines
        margin = next(place for place, column in enumerate(table) if _is_filled(column).any())
        body = [row[margin:] for row in rows[found.body :]]
        names = header.header_names(found.cells[margin:], body, namer)
    else:
        names = header.positional_names(file, rows)
        skipped = ((1, start),) if settings.skip_rows else ()
        if cells.width < len(names):
            raise Unreadable(f"its sheet has {cells.width} columns, not {len(names)}")
    body_rows, edge = range(start, end), margin + len(names)
    texts = cells.part(body_rows, slice(margin, edge))
    columns = _typed(sheet, start, texts, margin, settings.timezone)
    numbers = cache(lambda: sheet.are_numbers(body_rows)[margin:])
    for place, name in enumerate(names):
        if _mixes_decimal_marks(name, columns[place], file):
            commas = columns[place].str.replace(".", ",", literal=True)
            columns[place] = commas.zip_with(numbers()[place], columns[place])
    frame = with_lines(pl.DataFrame(dict(zip(names, columns, strict=True))), start + 1)
    if cells.width > edge:
        stray = cells.part(body_rows, slice(edge, None)).any_in_row(lambda column: column != "")
        problem = pl.when(stray).then(pl.lit("the row has a value to the right of the last column"))
        frame = frame.select(pl.when(~stray).then(pl.col(names)), LINE, problem.alias(PROBLEM))
    layout = Layout("xlsx", header_lines=start, skipped_lines=skipped)
    blanks = settings.blank_lines if len(names) == 1 else "skip"
    return Chunk(blank_lines.settled(frame, ~is_used[start:end], blanks), layout, trailer=control)


def _mixes_decimal_marks(name: str, cells: pl.Series, file: OpenFile) -> bool:
    """Whether its text is numbers with decimal commas, beside number cells spelled with a point."""
    stated, declared = file.settings.decimal, file.expectation.declared.get(name)
    if cells.dtype != pl.String or stated == "." or (declared and not is_numeric(declared)):
        return False
    if not (stated or cells.str.contains(_DECIMAL_COMMA).any()):
        return False
    values = cells.filter(~cells.is_in([*NOTHINGS, *file.settings.null_values]))
    has_words = values.str.contains(r"\p{L}{2}").any()
    is_numbers = bool(declared) or name in file.expectation.formats or not has_words
    return is_numbers and values.str.contains(r"^-?[0-9]+\.[0-9]").any()


def _is_filled(cells: pl.Series) -> pl.Series:
    return cells.str.strip_chars() != ""


def _typed(sheet: Sheet, start: int, texts: SheetCells, margin: int, zone: str) -> list[pl.Series]:
    """Columns of one kind of cell keep their type; the others are text, with every digit."""
    if not texts.height:
        return list(texts)

    @cache
    def load(dtype: CellType | None) -> list[pl.Series]:
        return sheet.values(range(start, start + texts.height), dtype)[margin:][: texts.width]

    columns = []
    for position, (text, typed) in enumerate(zip(texts, load(None), strict=True)):
        has_booleans = typed.dtype.is_numeric() and text.is_in(["true", "false"]).any()
        if (
            typed.dtype != pl.String
            and not has_booleans
            and typed.null_count() <= text.null_count()
        ):
            columns.append(_narrowed(typed, zone))
            continue
        if text.str.contains(_FRACTION).any():
            # As text, a number comes rounded to nine places.
            exact = load("float")[position]
            rounded = text.str.contains(_FRACTION) & (text.cast(pl.Float64, strict=False) != exact)
            text = convert(exact, "string").zip_with(rounded.fill_null(False), text)
        if (padded := text.str.contains(_PADDED_MOMENT)).any():
            # As text, a date comes with a midnight, and a time with day zero.
            padded &= load("datetime")[position].is_not_null()
            text = text.str.replace(_PADDED_MOMENT, "").zip_with(padded.fill_null(False), text)
        columns.append(text.set(text == "", None))
    return columns


def _narrowed(cells: pl.Series, zone: str) -> pl.Series:
    """Excel stores whole numbers as doubles, and dates as midnights."""
    if cells.dtype.is_float() and ((cells % 1 == 0) & (cells.abs() <= EXACT_INTEGERS)).all():
        return cells.cast(pl.Int64)
    if cells.dtype == pl.Datetime:
        if (cells.dt.year() < 1900).all():
            cells = cells.dt.time()  # a time of day alone falls on Excel's day zero
        elif (cells.dt.truncate("1d") == cells).all():
            return cells.cast(pl.Date)
    return to_lake_types(cells, zone)
