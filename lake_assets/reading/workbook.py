"""One worksheet of an Excel workbook."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, BinaryIO

import polars as pl

from lake_assets.errors import Unreadable, did_you_mean
from lake_assets.reading import header, limits, trailer
from lake_assets.reading.chunk import Chunk, with_lines
from lake_assets.reading.convert import convert
from lake_assets.reading.header import Naming
from lake_assets.reading.model import Input, Layout
from lake_assets.reading.native import to_lake_types
from lake_assets.reading.numbers import EXACT_INTEGERS
from lake_assets.schema.names import LINE, PROBLEM

if TYPE_CHECKING:
    from fastexcel import ExcelReader

_NOT_A_WORKBOOK = (
    "it is not a whole xlsx workbook; a zip archive, an old .xls file or a workbook with a "
    "password must be sent as xlsx or CSV"
)
_DIMENSION = re.compile(rb'<(?:\w+:)?dimension ref="(?:\w+:)?([A-Z]+)([0-9]+)"')
_ERRORS = {
    "(NA)": "#N/A",
    "(Div0)": "#DIV/0!",
    "(Name)": "#NAME?",
    "(Null)": "#NULL!",
    "(Num)": "#NUM!",
    "(Ref)": "#REF!",
    "(Value)": "#VALUE!",
}
_FRACTION = r"^-?[0-9]+(?:\.[0-9]{1,9})?$"


def read(stream: BinaryIO, size: int, source: Input, naming: Naming) -> Iterator[Chunk]:
    """A row's line is its number in the sheet."""
    import fastexcel

    limits.check_workbook(size)
    data = stream.read()
    try:
        _check_size(data)
        book = fastexcel.read_excel(data)
        chosen = _choose_sheet(book, source.settings.sheet)
        chunk = chosen and _read_sheet(book, *chosen, source, naming)
    except (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error, RuntimeError, EOFError):
        raise Unreadable(_NOT_A_WORKBOOK) from None
    if chunk:
        yield chunk


def _check_size(data: bytes) -> None:
    """A sheet is held in memory whole, with its empty cells."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        size = sum(member.file_size for member in archive.infolist())
        limits.check_unpacked(size, len(data))
        limits.check_workbook(size)
        for name in archive.namelist():
            if "worksheets/" in name and (last := _DIMENSION.search(archive.open(name).read(4096))):
                columns = 0
                for letter in last[1]:
                    columns = columns * 26 + letter - ord("A") + 1
                limits.check_cells(int(last[2]), columns)


def _as_text(book: "ExcelReader", sheet: str) -> pl.DataFrame:
    """Error cells, which would else pass for empty ones, are spelled as Excel shows them."""
    loaded = book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="string")
    batch, faults = loaded.to_arrow_with_errors()
    columns = pl.DataFrame(batch).get_columns()
    errors: dict[tuple[int, str], list[int]] = {}
    for fault in faults.errors if faults else ():
        row, column = fault.offset_position
        spelling = next((text for key, text in _ERRORS.items() if key in fault.detail), "#ERROR!")
        errors.setdefault((column, spelling), []).append(row)
    for (column, spelling), rows in errors.items():
        columns[column].scatter(rows, spelling)
    return pl.DataFrame(columns)


def _choose_sheet(book: "ExcelReader", wanted: str | None) -> tuple[str, pl.DataFrame] | None:
    names = book.sheet_names
    if wanted is not None:
        if wanted not in names:
            raise Unreadable(
                f"it has no sheet `{wanted}`.{did_you_mean(wanted, names)} "
                f"Its sheets: {', '.join(names)}"
            )
        return wanted, _as_text(book, wanted)
    visible = (
        [name for name in names if book.load_sheet(name, n_rows=0).visible == "visible"]
        if len(names) > 1
        else names
    )
    used = [(name, cells) for name in visible if (cells := _as_text(book, name)).width]
    # Beside a table, a sheet with one column is a page of notes.
    tables = [(name, cells) for name, cells in used if cells.width > 1] or used
    if len(tables) > 1:
        choices = ", ".join(name for name, _ in tables)
        raise Unreadable(f"several sheets hold data ({choices}); set source.sheet to one of them")
    return tables[0] if tables else None


def _read_sheet(
    book: "ExcelReader", sheet: str, cells: pl.DataFrame, source: Input, naming: Naming
) -> Chunk | None:
    settings = source.settings
    if not cells.width:
        return None
    is_used = cells.select(pl.any_horizontal(pl.all().str.strip_chars() != "")).to_series()
    used = [at for at in is_used.arg_true().to_list() if at >= (settings.skip_rows or 0)]
    control = None
    if settings.trailer:
        last = [cell or "" for cell in cells.row(used.pop())] if used else []
        trailer.checked(",".join(last), settings.trailer)
        control = trailer.trailer_row(last, settings.trailer)
    if not used:
        return None
    start, end = used[0], used[-1] + 1
    sample = cells[start : min(end, start + header.SAMPLE_ROWS)]
    rows = [[(cell or "").strip() for cell in row] for row in sample.iter_rows()]
    margin = 0
    if header.has_header(settings):
        at = header.find_header(rows, naming) if settings.skip_rows is None else 0
        start += at + 1
        while not cells[start - 1 : end, margin].str.strip_chars().ne("").any():
            margin += 1
        body = [row[margin:] for row in rows[at:]]
        names = header.header_names(body[0], body[1:], naming)
    else:
        names = header.positional_names(source, rows, naming)
        if cells.width < len(names):
            raise Unreadable(f"its sheet has {cells.width} columns, not {len(names)}")
    texts = cells[start:end, margin:]
    columns = _typed(book, sheet, start, texts[:, : len(names)], margin, settings.timezone)
    frame = with_lines(pl.DataFrame(dict(zip(names, columns, strict=True))), start + 1)
    if texts.width > len(names):
        stray = texts[:, len(names) :].select(pl.any_horizontal(pl.all() != "")).to_series()
        problem = pl.when(stray).then(pl.lit("the row has a value to the right of the last column"))
        frame = frame.select(
            pl.when(~stray.fill_null(False)).then(pl.col(names)), LINE, problem.alias(PROBLEM)
        )
    layout = Layout("xlsx", header_lines=start)
    return Chunk(frame.filter(is_used[start:end]), layout, trailer=control)


def _typed(
    book: "ExcelReader", sheet: str, start: int, texts: pl.DataFrame, margin: int, zone: str
) -> list[pl.Series]:
    """Columns of one kind of cell keep their type; the others are text, with every digit."""
    if not texts.height:
        return texts.get_columns()

    def load(dtypes: str | None) -> list[pl.Series]:
        loaded = book.load_sheet(
            sheet,
            header_row=None,
            skip_rows=start,
            n_rows=texts.height,
            schema_sample_rows=None,
            dtypes=dtypes,  # type: ignore[arg-type]
        )
        return loaded.to_polars().get_columns()[margin : margin + texts.width]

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
