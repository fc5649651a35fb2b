"""One worksheet of an Excel workbook."""

import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Literal
from xml.etree.ElementTree import ParseError

import polars as pl

from lake_assets.errors import Unreadable, did_you_mean
from lake_assets.escaping import one_line
from lake_assets.reading import limits
from lake_assets.reading.chunk import Chunk, with_lines
from lake_assets.reading.file_format import OpenFile
from lake_assets.reading.formats._xlsx.sheets import Sheet, SheetCells, Workbook
from lake_assets.reading.inference.convert import convert
from lake_assets.reading.inference.number_parsing import EXACT_INTEGERS
from lake_assets.reading.inference.typed_columns import to_lake_types
from lake_assets.reading.outputs import Layout
from lake_assets.reading.text import blank_lines, header, trailer
from lake_assets.schema.names import LINE, PROBLEM

_NOT_A_WORKBOOK = (
    "it is not a whole xlsx workbook; a zip archive, an old .xls file or a workbook with a "
    "password must be sent as xlsx or CSV"
)
_DAMAGE = (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, KeyError, ParseError)
_FRACTION = r"^-?[0-9]+(?:\.[0-9]{1,9})?$"


def read(file: OpenFile) -> Iterator[Chunk]:
    """Yields the rows of the chosen sheet. A row's line is its number in the sheet."""
    import fastexcel

    limits.check_workbook(size := file.raw.size)
    try:
        with zipfile.ZipFile(file.stream) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
            limits.check_unpacked(unpacked, size)
            limits.check_workbook(unpacked)
            chosen = _choose_sheet(Workbook(archive), file.settings.sheet)
            chunk = chosen and _read_sheet(*chosen, file)
    except (fastexcel.FastExcelError, *_DAMAGE):
        raise Unreadable(_NOT_A_WORKBOOK) from None
    del chosen
    if chunk:
        rows = max(1, chunk.frame.height * limits.BLOCK_BYTES // max(1, chunk.size))
        for start in range(0, max(1, chunk.frame.height), rows):
            control = None if start else chunk.trailer
            yield replace(chunk, frame=chunk.frame.slice(start, rows), trailer=control)


def _choose_sheet(book: Workbook, wanted: str | None) -> tuple[Sheet, SheetCells] | None:
    """The sheet to read, and its cells as text."""
    sheets = book.sheets
    if wanted is not None:
        if wanted not in sheets:
            raise Unreadable(
                f"it has no sheet `{wanted}`.{did_you_mean(wanted, sheets)} "
                f"Its sheets: {one_line(', '.join(sheets))}"
            )
        return sheets[wanted], sheets[wanted].texts()
    visible = (sheet for sheet in sheets.values() if sheet.is_visible or len(sheets) == 1)
    used = [(sheet, cells) for sheet in visible if (cells := sheet.texts()).width]
    # Beside a table, a sheet with one column is a page of notes.
    tables = [(sheet, cells) for sheet, cells in used if cells.width > 1] or used
    if len(tables) > 1:
        choices = one_line(", ".join(sheet.name for sheet, _ in tables))
        raise Unreadable(f"several sheets hold data ({choices}); set source.sheet to one of them")
    return tables[0] if tables else None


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
    frame = with_lines(pl.DataFrame(dict(zip(names, columns, strict=True))), start + 1)
    if cells.width > edge:
        stray = cells.part(body_rows, slice(edge, None)).any_in_row(lambda column: column != "")
        problem = pl.when(stray).then(pl.lit("the row has a value to the right of the last column"))
        frame = frame.select(pl.when(~stray).then(pl.col(names)), LINE, problem.alias(PROBLEM))
    layout = Layout("xlsx", header_lines=start, skipped_lines=skipped)
    blanks = settings.blank_lines if len(names) == 1 else "skip"
    return Chunk(blank_lines.settled(frame, ~is_used[start:end], blanks), layout, trailer=control)


def _is_filled(cells: pl.Series) -> pl.Series:
    return cells.str.strip_chars() != ""


def _typed(sheet: Sheet, start: int, texts: SheetCells, margin: int, zone: str) -> list[pl.Series]:
    """Columns of one kind of cell keep their type; the others are text, with every digit."""
    if not texts.height:
        return list(texts)

    def load(dtype: Literal["float"] | None) -> list[pl.Series]:
        return sheet.values(range(start, start + texts.height), dtype)[margin:][: texts.width]

    columns, numbers = [], None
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
            numbers = numbers or load("float")
            exact = numbers[position]
            rounded = text.str.contains(_FRACTION) & (text.cast(pl.Float64, strict=False) != exact)
            text = convert(exact, "string").zip_with(rounded.fill_null(False), text)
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
