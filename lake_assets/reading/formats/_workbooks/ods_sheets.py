"""The sheets of an OpenDocument spreadsheet, parsed as a stream.

Such a file may say that a row or cell repeats a billion times. Readers that make room for those
abort the process, so here repeats stay as counts until the sheet's size has been checked.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import BinaryIO
from xml.parsers import expat

from lake_assets.errors import Unreadable
from lake_assets.reading.formats._workbooks.cells import Sheet, SizeBudget
from lake_assets.reading.formats._workbooks.value_sheets import DAY_ZERO, Value, ValueSheet
from lake_assets.reading.formats._workbooks.zipped import DAMAGE, checked_archive

_NOT_A_WORKBOOK = (
    "it is not a whole ods workbook: it is cut short or has a password; ask for it again, "
    "with no password"
)
_OFFICE, _TABLE, _TEXT, _STYLE, _DRAWING = (
    f"urn:oasis:names:tc:opendocument:xmlns:{part}:1.0 "
    for part in ("office", "table", "text", "style", "drawing")
)
_CALC_TYPE = "urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0 value-type"
_SHEET, _ROW = f"{_TABLE}table", f"{_TABLE}table-row"
_CELLS = (f"{_TABLE}table-cell", f"{_TABLE}covered-table-cell")
_PARAGRAPHS = (f"{_TEXT}p", f"{_TEXT}h")
_SPACES = {f"{_TEXT}s": " ", f"{_TEXT}tab": "\t", f"{_TEXT}line-break": "\n"}
_NOT_DATA = (_DRAWING, f"{_OFFICE}annotation", f"{_TABLE}tracked-changes", f"{_TABLE}dde-links")
_DURATION = re.compile(r"(-?)P(?:(\d+)D)?T?(?:(\d+)H)?(?:(\d+)M)?(?:([\d.]+)S)?")
_DEEPEST = 256
_MOST_REPEATS = 1 << 31


@contextmanager
def opened(stream: BinaryIO, size: int) -> Iterator[dict[str, Sheet]]:
    """Gives the sheets by name."""
    content = _ContentHandler()
    parser = expat.ParserCreate(namespace_separator=" ")
    parser.buffer_text = True
    parser.StartElementHandler, parser.EndElementHandler = content.start, content.end
    parser.CharacterDataHandler = content.text
    parser.StartDoctypeDeclHandler = _refuse_entities
    try:
        with checked_archive(stream, size) as archive, archive.open("content.xml") as xml:
            while piece := xml.read(1 << 22):
                parser.Parse(piece)
            parser.Parse(b"", True)
    except (expat.ExpatError, ValueError, OverflowError, LookupError, *DAMAGE):
        raise Unreadable(_NOT_A_WORKBOOK) from None
    yield content.sheets


def _refuse_entities(*_: object) -> None:
    raise Unreadable("its XML declares a document type, which no spreadsheet program writes")


class _ContentHandler:
    """Fills sheets from the events of `content.xml`. Raises ValueError for what cannot be one."""

    def __init__(self) -> None:
        self.sheets: dict[str, Sheet] = {}
        self._budget = SizeBudget()
        self._sheet = ValueSheet("", False, self._budget)
        self._style = ""
        self._hidden_styles: set[str] = set()
        self._row = self._column = self._rows = 0
        self._cell: dict[str, str] | None = None
        self._paragraphs: list[list[str]] = []
        self._in_paragraph = False
        self._depth = 0
        self._skipping_from = 0

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self._depth += 1
        if self._depth > _DEEPEST:
            raise ValueError
        if self._skipping_from:
            return
        if tag.startswith(_NOT_DATA):
            self._skipping_from = self._depth
        elif self._cell is not None:
            self._start_in_cell(tag, attributes)
        elif tag in _CELLS:
            self._cell, self._paragraphs = attributes, []
        elif tag == _ROW:
            self._column, self._rows = 0, _count(attributes, f"{_TABLE}number-rows-repeated")
        elif tag == _SHEET:
            self._start_sheet(attributes)
        elif tag == f"{_STYLE}style":
            self._style = attributes.get(f"{_STYLE}name", "")
        elif tag == f"{_STYLE}table-properties" and attributes.get(f"{_TABLE}display") == "false":
            self._hidden_styles.add(self._style)

    def _start_sheet(self, attributes: dict[str, str]) -> None:
        name = attributes.get(f"{_TABLE}name", f"Sheet{len(self.sheets) + 1}")
        if name in self.sheets:
            raise ValueError
        is_visible = attributes.get(f"{_TABLE}style-name") not in self._hidden_styles
        self.sheets[name] = self._sheet = ValueSheet(name, is_visible, self._budget)
        self._row = 0

    def _start_in_cell(self, tag: str, attributes: dict[str, str]) -> None:
        if tag in _PARAGRAPHS:
            self._paragraphs.append([])
            self._in_paragraph = True
        elif tag in _SPACES:
            self._budget.add_text(count := _count(attributes, f"{_TEXT}c"))
            self.text(_SPACES[tag] * count)
        elif tag in (_SHEET, *_CELLS):
            raise ValueError

    def text(self, text: str) -> None:
        if self._in_paragraph and not self._skipping_from:
            self._paragraphs[-1].append(text)

    def end(self, tag: str) -> None:
        if self._skipping_from:
            if self._depth == self._skipping_from:
                self._skipping_from = 0
        elif tag in _PARAGRAPHS:
            self._in_paragraph = False
        elif tag in _CELLS and self._cell is not None:
            columns = _count(self._cell, f"{_TABLE}number-columns-repeated")
            value = _value(self._cell, self._paragraphs)
            self._sheet.add(self._row, self._column, value, self._rows, columns)
            self._column += columns
            self._cell = None
        elif tag == _ROW:
            self._row += self._rows
        self._depth -= 1


def _count(attributes: dict[str, str], name: str) -> int:
    if (count := int(attributes.get(name, 1))) < 1:
        raise ValueError
    return min(count, _MOST_REPEATS)


def _value(cell: dict[str, str], paragraphs: list[list[str]]) -> Value:
    """Returns what the cell holds, not what it shows. An error is its text, such as `#N/A`."""
    kind = None if cell.get(_CALC_TYPE) == "error" else cell.get(f"{_OFFICE}value-type")
    if kind in ("float", "percentage", "currency") and (number := cell.get(f"{_OFFICE}value")):
        return float(number)
    if kind == "boolean":
        return cell[f"{_OFFICE}boolean-value"].lower() in ("true", "1")
    if kind == "date":
        return _moment(cell[f"{_OFFICE}date-value"])
    if kind == "time":
        return _time(cell[f"{_OFFICE}time-value"])
    return cell.get(f"{_OFFICE}string-value") or "\n".join(map("".join, paragraphs))


def _moment(text: str) -> Value:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return text
    return text if moment.tzinfo else moment


def _time(text: str) -> Value:
    if not (found := _DURATION.fullmatch(text)):
        return text
    days, hours, minutes, seconds = (float(part or 0) for part in found.groups()[1:])
    span = timedelta(days, seconds, minutes=minutes, hours=hours) * (-1 if found[1] else 1)
    return span if span.days else DAY_ZERO + span
