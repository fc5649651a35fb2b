"""How a delimited file is laid out, told from its first lines and the feed's settings."""

import re
from dataclasses import replace
from itertools import islice, pairwise

import polars as pl

from lake_assets.errors import Unreadable
from lake_assets.reading import limits
from lake_assets.reading.file_format import OpenFile
from lake_assets.reading.text import boundaries, header, stray_quotes
from lake_assets.reading.text.dialect import Dialect
from lake_assets.reading.text.encoding import count_lines, decoded
from lake_assets.reading.text.header import Row
from lake_assets.schema.names import LINE

_DELIMITERS = ",;\t|"
_CONFIRMING_LINES = 4
_HEADERLESS_ROWS = 10
_QUOTED = re.compile(rb'"[^"]*"')
_LINE = re.compile(rb"([^\r\n]*)(?:\r\n|\r|\n|\Z)")


class Sniffer:
    """Finds a file's dialect."""

    def __init__(self, file: OpenFile) -> None:
        self._file, self._namer = file, file.namer
        # Remembering plain headers makes the thousandth file with one cost almost nothing.
        self._plain: dict[tuple[bytes, str], Dialect | None] = file.cache.setdefault(Sniffer, {})

    def sniff(self, head: bytes) -> tuple[Dialect, int]:
        """The dialect, and the offset at which the data starts."""
        dialect, start = self._sniff(head)
        return replace(dialect, multiline=True) if self._file.settings.multiline else dialect, start

    def _sniff(self, head: bytes) -> tuple[Dialect, int]:
        settings = self._file.settings
        stated = settings.delimiter or self._file.defaults.delimiter
        delimiters = stated or _DELIMITERS
        lines = _LINE.finditer(head)
        start, skipped = 0, 0
        for line in islice(lines, settings.skip_rows or 0):
            start, skipped = line.end(), skipped + 1
        has_header = self._file.has_header
        if has_header and not skipped:
            first, *following = islice(lines, _CONFIRMING_LINES + 1)
            dialect = self._plain_header(first[1], delimiters)
            if dialect and all(_fits(line[1], dialect) for line in following if line[0]):
                return dialect, first.end()
        sample = head[start : start + limits.SAMPLE_BYTES]
        if len(sample) == limits.SAMPLE_BYTES:
            sample = (
                sample[: boundaries.last_boundary(sample, None)] or head[start:].splitlines()[0]
            )
        text = decoded(sample, skipped + 1)
        count = header.SAMPLE_ROWS if has_header else _HEADERLESS_ROWS
        tried = [each for each in delimiters if each == delimiters[0] or each in text]
        samples = {each: _rows(text, each, count) for each in tried}
        delimiter = max(tried, key=lambda each: self._fit(samples[each][0]))
        rows, ends = samples[delimiter]
        if has_header:
            self._refuse_tie({each: rows for each, (rows, _) in samples.items()}, delimiter)
        if not any(map(any, rows)):
            return Dialect(delimiter, (), 0), start
        if not has_header:
            names = header.positional_names(self._file, rows)
            return Dialect(delimiter, names, _width(len(names), rows), (), skipped), start
        at = self._header_index(rows)
        if (top := header.doubtful_title(rows, at, self._namer)) is not None:
            raise _title_or_header(*(text[: ends[index]] for index in (top, at - 1)))
        if not settings.multiline:
            _refuse_stray_quote(text, ends[: at + 1], skipped + 1, delimiter, len(rows[at]))
        names = header.header_names(rows[at], rows[at + 1 :], self._namer)
        above = text[: ends[at]].encode()
        width = max(len(rows[at]), _width(len(names), rows[at + 1 :]))
        lines_above = skipped + _lines_in(above)
        cells = tuple(rows[at][: len(names)])
        spaced = _is_spaced(text[ends[at - 1] if at else 0 : ends[at]], delimiter)
        return Dialect(delimiter, names, width, cells, lines_above, spaced), start + len(above)

    def _refuse_tie(self, samples: dict[str, list[Row]], chosen: str) -> None:
        """Two separators may each split every line evenly, and neither give more known names."""
        evenly = {
            delimiter: self._namer.matches(rows[0])
            for delimiter, rows in samples.items()
            if len(rows) > 1 and len(rows[0]) > 1
            if all(len(row) == len(rows[0]) for row in rows if any(row))
        }
        tied = [each for each, matches in evenly.items() if matches == evenly.get(chosen)]
        if len(tied) > 1:
            both = " and ".join(map(repr, tied))
            raise Unreadable(f"{both} could each be its separator; set source.delimiter")

    def _header_index(self, rows: list[Row]) -> int:
        if self._file.settings.skip_rows is None:
            return header.find_header(rows, self._namer)
        return next(index for index, row in enumerate(rows) if any(row))

    def _fit(self, rows: list[Row]) -> tuple[float, ...]:
        """How well a delimiter splits the sample into a table. Greater is better."""
        if not any(map(any, rows)):
            return (2,)  # nothing but this separator
        if not self._file.has_header:
            source = self._file.source
            wanted = len(source.positions)
            return (
                sum(wanted - source.optional_positions <= len(row) <= wanted + 1 for row in rows)
                / len(rows),
            )
        at = self._header_index(rows)
        top, table = rows[at], [row for row in rows[at:] if any(row)]
        regular = sum(len(row) == len(top) for row in table)
        return (1, self._namer.matches(top), regular, len(top)) if len(top) > 1 else (0,)

    def _plain_header(self, line: bytes, delimiters: str) -> Dialect | None:
        """The dialect that a first line implies, if it is beyond doubt a header."""
        if (line, delimiters) not in self._plain:
            text = decoded(line, 1)
            present = [each for each in delimiters if each in text]
            dialect = None
            if len(present) == 1 and not boundaries.ends_in_quotes(line, present[0]):
                cells = _rows(text, present[0], 1)[0][0]
                namer = self._namer
                is_known = not namer.known or namer.matches(cells)
                if is_known and all(cells) and not header.may_be_no_header(cells):
                    names = header.header_names(cells, [], namer)
                    dialect = Dialect(
                        present[0], names, len(names), tuple(cells), 1, _is_spaced(text, present[0])
                    )
            self._plain[line, delimiters] = dialect
        return self._plain[line, delimiters]


def _refuse_stray_quote(text: str, ends: list[int], line: int, delimiter: str, width: int) -> None:
    """In the header, or above it, one would turn rows into a name or a title."""
    for start, end in pairwise([0, *ends]):
        record = text[start:end].encode()
        if b'"' in record and (breaks := _lines_in(record) - 1):
            span = pl.DataFrame({LINE: [line], stray_quotes.BREAKS: [breaks]})
            stray_quotes.refuse(record, line, span, Dialect(delimiter, ("",) * width, width))
        line += count_lines(record)


def _title_or_header(up_to_first: str, up_to_last: str) -> Unreadable:
    first, last = (_lines_in(text.encode()) for text in (up_to_first, up_to_last))
    return Unreadable(
        f"line {first} could be a title or the header, since the wider rows below it are all text. "
        f"If it is a title, set source.skip_rows to {last}. If it is the header, its rows have too "
        "many separators: for one column, set source.delimiter to a character that they lack"
    )


def _lines_in(rows: bytes) -> int:
    return count_lines(rows.rstrip(b"\r\n")) + 1


def _fits(line: bytes, dialect: Dialect) -> bool:
    return _QUOTED.sub(b"", line).count(dialect.delimiter.encode()) + 1 == dialect.width


def _is_spaced(header_line: str, delimiter: str) -> bool:
    return 0 < header_line.count(delimiter) == header_line.count(delimiter + " ")


def _rows(text: str, delimiter: str, count: int) -> tuple[list[Row], list[int]]:
    """The first records, past any number of blank lines, and where each ends."""
    start = len(text) - len(text.lstrip("\r\n"))
    found = list(islice(boundaries.split(text[start:], delimiter), count))
    rows: list[Row] = [[boundaries.unquoted(f.strip()).strip() for f in row] for row, _ in found]
    return rows, [start + end for _, end in found]


def _width(named: int, body: list[Row]) -> int:
    """One row that ends in a spare separator may have shifted; when all do, it is a habit."""
    rows = [row for row in body if any(row)]
    padded = sum(len(row) > named and not any(row[named:]) for row in rows)
    return max(named, header.usual_width(rows)) if padded > 0.9 * len(rows) else named
