"""Writes the same sheets as xlsx, xls and ods. A sheet whose name starts with `_` is hidden."""

import io
import zipfile
from datetime import date, datetime, time
from xml.sax.saxutils import escape

import xlsxwriter
import xlwt

_NAMESPACES = " ".join(
    f'xmlns:{part}="urn:oasis:names:tc:opendocument:xmlns:{part}:1.0"'
    for part in ("office", "table", "text", "style")
)
_HIDDEN = (
    '<style:style style:name="hidden"><style:table-properties table:display="false"/></style:style>'
)


def xlsx(**sheets):
    buffer = io.BytesIO()
    options = {"in_memory": True, "default_date_format": "yyyy-mm-dd hh:mm"}
    with xlsxwriter.Workbook(buffer, options) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            if name.startswith("_"):
                sheet.hide()
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return buffer.getvalue()


def xls(**sheets):
    book, dated = xlwt.Workbook(), xlwt.easyxf(num_format_str="yyyy-mm-dd hh:mm")
    for name, rows in sheets.items():
        sheet = book.add_sheet(name)
        sheet.visibility = int(name.startswith("_"))
        for number, row in enumerate(rows):
            for place, value in enumerate(row):
                sheet.write(number, place, value, *[dated] * isinstance(value, date | time))
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def ods(**sheets):
    """A row or a cell may be given as its XML, in bytes."""
    tables = "".join(
        f'<table:table table:name="{name}" table:style-name="{"hidden" * name.startswith("_")}">'
        f"{''.join(map(_row, rows))}</table:table>"
        for name, rows in sheets.items()
    )
    return ods_of(
        f"<office:document-content {_NAMESPACES}>"
        f"<office:automatic-styles>{_HIDDEN}</office:automatic-styles><office:body>"
        f"<office:spreadsheet>{tables}</office:spreadsheet></office:body></office:document-content>"
    )


def ods_of(content, kind="spreadsheet"):
    return zip_of(
        {"mimetype": f"application/vnd.oasis.opendocument.{kind}", "content.xml": content}
    )


def zip_of(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def _row(row):
    if isinstance(row, bytes):
        return row.decode()
    return f"<table:table-row>{''.join(map(_cell, row))}</table:table-row>"


def _cell(value):
    match value:
        case bytes():
            return value.decode()
        case None:
            return "<table:table-cell/>"
        case str():
            return f"<table:table-cell><text:p>{escape(value)}</text:p></table:table-cell>"
        case bool():
            stated = f'"boolean" office:boolean-value="{str(value).lower()}"'
        case date() | datetime():
            stated = f'"date" office:date-value="{value.isoformat()}"'
        case time():
            stated = f'"time" office:time-value="{value:PT%HH%MM%SS}"'
        case _:
            stated = f'"float" office:value="{value}"'
    return f"<table:table-cell office:value-type={stated}><text:p>?</text:p></table:table-cell>"
